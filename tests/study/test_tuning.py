"""Tuning: against scikit-learn's search, against the candidates' own rows, and its bad input."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import mcengine
from mcengine import plugin
from mcengine.engine.arrays import with_nan
from mcengine.engine.methods.tuned import folds_of
from mcengine.engine.problem import Problem
from mcengine.engine.training import draw_training
from mcengine.grid.reading import read_grid
from tests.support.plugins import run_plugin
from tests.support.runs import ROOT, run_here, stored

SCALES = [0.25, 0.5, 1, 1.5]
KEYS = {"d": 30, "s": 3, "n": 60, "eta": 0.2, "separation": 3, "repetitions": 12}
TUNED = {"name": "sparse_lda", "tune": {"scale": SCALES}}
TREE = {"name": "tree", "estimator": "sklearn.tree:DecisionTreeClassifier"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    methods = [{"name": "sparse_lda", "scale": SCALES}, TUNED | {"tune_by": ["cv", "oracle"]}]
    return run_here(KEYS | {"methods": methods}, tmp_path_factory.mktemp("tuned"))


def risks_by_scale(rows):
    plain = rows[rows.tuned_scale.isna()]
    return plain.pivot(index="repetition", columns="method_scale", values="risk")


class Thresholded(ClassifierMixin, BaseEstimator):
    """sparse_lda for Σ = I, written plainly."""

    def __init__(self, scale=2.0):
        self.scale = scale

    def fit(self, X, y):
        means = np.array([np.nanmean(X[y == label], axis=0) for label in (1, -1)])
        counts = np.array([(~np.isnan(X[y == label])).sum(axis=0) for label in (1, -1)])
        self.means_ = means * (np.abs(means) > self.scale * np.sqrt(np.log(X.shape[1]) / counts))
        return self

    def score(self, X, y):
        scores = np.nansum((X - self.means_.mean(axis=0)) * (self.means_[0] - self.means_[1]), 1)
        return np.sign(scores * y).sum()


def test_cross_validation_chooses_as_scikit_learn_does(study):
    cell = read_grid(KEYS | {"methods": [TUNED]}).experiments[0].cells[0]
    expected = []
    for rows in draw_training(Problem(cell, 0), range(12)).rows:
        folds = folds_of(rows.positive)
        assert np.ptp(np.bincount(folds[rows.positive])) <= 1
        search = GridSearchCV(Thresholded(), {"scale": SCALES}, cv=PredefinedSplit(folds))
        search.fit(with_nan(rows.x, rows.observed), np.where(rows.positive, 1, -1))
        expected.append(search.best_params_["scale"])
    assert len(set(expected)) > 1
    assert study.rows().query("method_tune_by == 'cv'").tuned_scale.tolist() == expected


def test_a_tuned_rule_has_the_exact_risk_of_the_value_that_it_chose(study):
    rows = study.rows()
    risks, tuned = risks_by_scale(rows), rows[rows.tuned_scale.notna()]
    assert (len(tuned), set(tuned.evaluated_by), study.complete) == (24, {"exact"}, True)
    chosen = [risks.loc[row.repetition, row.tuned_scale] for row in tuned.itertuples()]
    np.testing.assert_allclose(tuned.risk, chosen, rtol=1e-9)
    oracle = tuned[tuned.method_tune_by == "oracle"]
    np.testing.assert_allclose(oracle.risk, risks.min(axis=1), rtol=1e-9)


def test_the_choices_are_stored_and_the_oracle_is_marked(study):
    values = stored(study.path, "metrics")
    assert (len(values), set(values.metric)) == (24, {"tuned_scale"})
    assert set(values.value) <= set(SCALES)
    pd.testing.assert_frame_equal(mcengine.load(study.path).rows(), study.rows())
    experiment = read_grid(KEYS | {"methods": [TUNED, TUNED | {"tune_by": "oracle"}]}).experiments[
        0
    ]
    told = [method.oracle_inputs(experiment.cells[0]) for method in experiment.methods]
    assert told == [("Σ", "prior"), ("Σ", "prior", "risk")]


COIN = """
class Coin:
    def __init__(self, seed):
        self.seed = seed
    def predict(self, X):
        return np.where(np.sin(1e4 * (self.seed + 1) * np.nansum(X, axis=1) + 1) > 0, 1, -1)

@plugin.method
def coin(sizes, seed=0):
    return Coin(seed)
"""


def test_the_oracle_is_not_flattered_by_a_noisy_risk(tmp_path):
    """Every candidate guesses, so the least of their stored risks lies far below the true ½."""
    seeds = list(range(8))
    methods = [
        {"name": "coin", "seed": seeds},
        {"name": "coin", "tune": {"seed": seeds}, "tune_by": "oracle"},
    ]
    rows = run_plugin(tmp_path, COIN, methods=methods, n_test=30, repetitions=40).rows()
    least = rows[rows.tuned_seed.isna()].groupby("repetition").risk.min()
    oracle = rows[rows.tuned_seed.notna()].risk
    assert least.mean() < 0.5 - 4 * oracle.sem() < oracle.mean()


def test_a_users_method_sees_four_folds_and_text_is_chosen_too(tmp_path):
    source = """
    @plugin.method
    def signed(X, y, n, means, sizes, way="up", shift=0):
        assert len(X) == len(y) == n == sizes.sum() and n in (64, 80)
        weights = (means[1] - means[0]) * (1 if way == "up" else -1)
        return plugin.LinearRule(weights, centre=means.mean(axis=0), bias=shift)
    """
    method = {"name": "signed", "tune": {"way": ["down", "up"], "shift": [0, 99]}}
    study = run_plugin(tmp_path, source, methods=[method, "lda"])
    assert study.complete, study.failures().error[0]
    chosen = study.rows()[["tuned_way", "tuned_shift"]]
    assert chosen[:4].to_numpy().tolist() == [["up", 0]] * 4
    assert chosen[4:].isna().all(axis=None)


def test_a_tuned_function_is_checked_for_stale_rows_like_any_other(tmp_path, monkeypatch):
    @plugin.method
    def scaled(means, factors=(1.0, 1.0)):
        from os import environ

        sign = float(environ.copy()["SIGN"])
        return plugin.LinearRule(sign * min(factors) * (means[1] - means[0]))

    methods = [{"name": scaled, "tune": {"factors": [(1.0, 2.0), (3.0, 2.0)]}}]
    risks = []
    for sign in ("1", "-1"):
        monkeypatch.setenv("SIGN", sign)
        risks.append(run_here(KEYS | {"methods": methods, "repetitions": 2}, tmp_path).rows().risk)
    np.testing.assert_allclose(risks[0], 1 - risks[1])


def test_an_estimators_parameters_are_tuned(tmp_path):
    # No leaf can hold 1,000 rows, so that tree is a constant.
    tune = {"min_samples_leaf": [1000, 5], "max_depth": [None, 1]}
    methods = [TREE | {"tune": tune, "sweep": {"criterion": ["gini", "entropy"]}}]
    keys = KEYS | {"d": 3, "repetitions": 1, "n_test": 100, "methods": methods}
    rows = run_here(keys, tmp_path).rows()
    assert rows.method_criterion.tolist() == ["gini", "entropy"]
    assert rows.tuned_min_samples_leaf.tolist() == [5, 5]
    assert set(rows.tuned_max_depth) <= {"None", "1"}
    pd.testing.assert_frame_equal(mcengine.load(tmp_path).rows(), rows)


def test_the_steps_of_a_live_pipeline_are_tuned_and_an_edited_step_starts_new_rows(tmp_path):
    def rows(weight):
        """Both steps print alike. The first hides every feature, unless its weight is 1."""
        steps = [FunctionTransformer(lambda X, w=w: w * np.nan_to_num(X)) for w in (weight, 1)]
        pipeline = Pipeline([("fill", steps[0]), ("fit", RidgeClassifier())])
        method = {"name": "piped", "estimator": pipeline, "tune": {"fill": steps}}
        keys = KEYS | {"d": 3, "repetitions": 1, "n_test": 100, "methods": [method]}
        return run_here(keys, tmp_path).rows()

    assert rows(0).method[0] != rows(1).method[0]
    assert sorted(stored(tmp_path, "metrics").value) == [0, 1]
    assert (stored(tmp_path).risk < 0.25).all()


def test_an_option_that_only_some_candidates_use_is_kept():
    method = {"name": "lda", "mask": True, "tune": {"impute": ["none", "mean"]}}
    (tuned,) = read_grid(KEYS | {"methods": [method]}).experiments[0].methods
    assert tuned.stored_name == "lda(impute=tuned[none, mean], mask=true)"


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (TUNED | {"tune": {"scal": [1, 2]}}, 'no option "scal".*scale'),
        (TUNED | {"tune": {"scale": [1, -1]}}, r"has scale = \[1, -1\], which holds -1"),
        (TUNED | {"tune": {"scale": 1}}, "over one value"),
        (TUNED | {"tune": {"scale": {"from": 1, "to": 2, "points": 5000}}}, "the limit"),
        (TUNED | {"tune": {"scale": {"from": 1, "to": 2}}}, "without points"),
        (TUNED | {"tune": {"scale": ["d", "2 * d"]}}, "must be a number"),
        (TUNED | {"tune": [1, 2]}, "tune as a table"),
        (TUNED | {"tune": {}}, "tune as a table"),
        (TUNED | {"scale": 1}, "both sets and tunes scale"),
        (TUNED | {"tune_by": "best"}, "cv.*oracle"),
        ({"name": "lda", "tune_by": "cv"}, "nothing to tune"),
        ({"name": "lda", "tune": {"mask": [True, False]}}, "mask, which means nothing"),
        (TREE | {"tune": {"depth": [1, 2]}}, "depth"),
        (TREE | {"tune": {"max_depth": [1, 2]}, "params": {"max_depth": 1}}, "sets and tunes"),
    ],
)
def test_bad_input_names_its_cause(method, cause):
    with pytest.raises(ValueError, match=cause):
        read_grid(KEYS | {"methods": [method]})


def test_a_table_is_tuned_by_folds_and_has_no_oracle(tmp_path):
    table = {"name": "table", "path": str(ROOT / "examples/penguins.csv"), "target": "sex"}
    method = {"name": "lda", "tune": {"covariance_estimate": ["diagonal", "estimated"]}}
    keys = {"model": table, "n": 100, "eta": 0.1, "repetitions": 2}
    assert run_here(keys | {"methods": [method]}, tmp_path).complete
    with pytest.raises(ValueError, match="a table has no true risk"):
        read_grid(keys | {"methods": [method | {"tune_by": "oracle"}]})
