"""Users' classifiers, populations and mechanisms get what their values allow."""

import pandas as pd
import pytest

from tests.support.integrals import AR1, assert_like_a_test_set, rows_of

CLASSIFIERS = '''
import numpy as np
from sklearn.experimental import enable_iterative_imputer
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

def simple(indicator=False):
    return make_pipeline(SimpleImputer(add_indicator=indicator), LogisticRegression())

def iterative():
    return make_pipeline(IterativeImputer(max_iter=2, tol=1e9), LogisticRegression())

def ridge():
    return make_pipeline(SimpleImputer(), RidgeClassifier())

def kernel():
    return make_pipeline(SimpleImputer(), SVC())

class Sum:
    """The sum of the observed entries, with one twist."""

    def __init__(self, twist=None):
        self.twist = twist

    def fit(self, X, y):
        self.first = np.isnan(X[0])

    def decision_function(self, X):
        gaps, total = np.isnan(X), np.nansum(X, axis=1)
        if self.twist == "refuses empty rows" and gaps.all(axis=1).any():
            raise ValueError("an empty row")
        if self.twist == "clips":
            return np.nansum(np.clip(X, -6, 6), axis=1)
        if self.twist == "knows a pattern":
            return np.where((gaps == self.first).all(axis=1), -total, total)
        return total * 1e155 if self.twist == "is huge" else total

    def predict(self, X):
        threshold = 0.001 if self.twist == "moves its threshold" else 0
        return np.where(self.decision_function(X) > threshold, 1, -1)

class Linked(Sum):
    def predict_proba(self, X):
        p = 0.5 + np.arctan(self.decision_function(X)) / np.pi
        return np.column_stack([1 - p, p])
'''

PLUGINS = """
import numpy as np
from mcengine import plugin

@plugin.model
def uneven(d, link=0.0):
    spreads, half = np.linspace(0.5, 2, d), np.sin(np.arange(d) + 1) / np.sqrt(d) * 1.5
    matrix = link ** np.abs(np.subtract.outer(range(d), range(d))) * np.outer(spreads, spreads)
    return plugin.GaussianClasses([3 - half, 3 + half], matrix, prior=0.3)

@plugin.mechanism
def dropout(rng, rows, d, eta):
    return (rng.random((rows, 1)) < eta) & (np.arange(d) >= rng.integers(0, d, (rows, 1)))
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "mine.py").write_text(CLASSIFIERS)

    def method(name, **params):
        return {"name": name.lower(), "estimator": f"{tmp_path}/mine.py:{name}", "params": params}

    return method


@pytest.mark.parametrize("keys", [AR1, {"mechanism": "mar"} | AR1, {"mechanism": "mnar"}])
def test_imputers_before_a_linear_classifier_are_exact_at_a_small_d(own, keys):
    methods = [own("simple", indicator=True), own("iterative"), own("ridge")]
    assert_like_a_test_set("exact", 100_000, methods=methods, d=4, **keys)


def test_mean_imputation_gets_the_risk_of_the_built_in_method_at_a_large_d(own):
    built_in = {"name": "logistic", "impute": "mean", "ridge": 1}
    for mechanism in ("mcar", "mnar"):
        ours, theirs = rows_of(methods=[built_in, own("simple")], d=60, mechanism=mechanism)
        assert theirs.evaluated_by[0] == "exact"
        # scikit-learn stops at a gradient of 1e-4.
        assert theirs.risk[0] == pytest.approx(ours.risk[0], rel=1e-3)


def test_other_patterns_are_sampled_while_probing_beats_a_test_set(own):
    keys = {"methods": [own("iterative")], "d": 18}
    assert_like_a_test_set("patterns", 30_000, patterns=500, **keys)
    assert rows_of(n_test=300, **keys)[0].evaluated_by[0] == "test_set"


def test_a_tie_goes_where_predict_sends_it(own):
    assert_like_a_test_set("exact", methods=[own("Sum")], d=2, eta=0.7, prior=0.1)


def test_a_rule_with_one_pattern_of_its_own_is_not_taken_for_fixed_weights(own):
    method = own("Sum", twist="knows a pattern")
    assert_like_a_test_set("exact", methods=[method], d=4)
    assert rows_of(methods=[method], d=40)[0].evaluated_by[0] == "patterns"


@pytest.mark.parametrize("twist", ["kernel", "clips", "moves its threshold", "is huge"])
def test_what_is_not_affine_gets_the_test_set(own, twist):
    method = own("kernel") if twist == "kernel" else own("Sum", twist=twist)
    keys = {"methods": [method], "d": 5, "n_test": 500}
    pd.testing.assert_frame_equal(rows_of(**keys)[0], rows_of(**keys, evaluation="test_set")[0])


@pytest.mark.parametrize(("d", "name"), [(4, "simple"), (30, "simple"), (4, "Linked")])
def test_the_default_keeps_the_error_of_a_linear_classifiers_probabilities(own, d, name):
    keys = {"methods": [own(name)], "d": d, "n_test": 30_000}
    (ours,), (tested,) = (rows_of(**keys, evaluation=each) for each in ("auto", "test_set"))
    assert ours.evaluated_by[0] == "exact"
    assert ours.probability_mse[0] == pytest.approx(tested.probability_mse[0], rel=0.1)


def test_a_classifier_may_refuse_rows_that_never_occur(own):
    method = own("Sum", twist="refuses empty rows")
    assert_like_a_test_set("exact", 50_000, methods=[method], d=4, mechanism="fixed")


@pytest.mark.parametrize(
    ("how", "link", "keys"),
    [
        ("exact", 0.5, {"d": 14, "methods": ["bayes"]}),
        ("exact", 0.5, {"d": 6, "mechanism": "mar"}),
        ("exact", 0.0, {"d": 14, "mechanism": "mnar"}),
        ("patterns", 0.5, {"d": 6, "mechanism": "dropout", "patterns": 4000}),
    ],
)
def test_own_classes_and_blind_mechanisms_get_what_applies(own, tmp_path, how, link, keys):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    grid = {"plugins": [str(tmp_path / "plugins.py")], "model": {"name": "uneven", "link": link}}
    grid |= {"methods": ["bayes", "lda", own("simple")], "separation": None, "prior": None}
    assert_like_a_test_set(how, 60_000, **grid | keys)
