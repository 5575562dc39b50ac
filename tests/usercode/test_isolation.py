"""Two users' files, or two versions of one, never meet; and what a row depends on is recorded."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import mcengine
from mcengine.cli import main
from mcengine.store import provenance
from tests.support.runs import run_here, write_grid

KEYS = {"d": 5, "n": 200, "eta": 0.3, "separation": 3, "repetitions": 2, "n_test": 500}
CENTROID = """
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

SIGN = 1

class Centroid(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        low, high = (np.nanmean(X[y == label], axis=0) for label in self.classes_)
        self.weights_, self.centre_ = SIGN * (high - low), (high + low) / 2
        return self

    def predict(self, X):
        return self.classes_[(np.nan_to_num(X - self.centre_) @ self.weights_ > 0).astype(int)]
"""
VOTE = """
from sklearn.ensemble import VotingClassifier

def build():
    return VotingClassifier([("p", Centroid()), ("q", Centroid())], n_jobs=2)
"""
# It insists on child processes, and its class lives in a module that both files call `helper`.
CHILDREN = """
from joblib.externals.loky import get_reusable_executor
from helper import Centroid

class build(Centroid):
    def fit(self, X, y):
        vars(self).update(vars(get_reusable_executor(1).submit(Centroid().fit, X, y).result()))
"""


def run(folder, *methods, **keys):
    return run_here(write_grid(folder, KEYS | {"methods": list(methods)} | keys), folder / "out")


@pytest.mark.parametrize("way", ["n_jobs", "children"])
def test_each_file_runs_its_own_code_also_in_child_processes(tmp_path, way):
    for name, sign in (("first", "1"), ("second", "-1")):
        (tmp_path / name).mkdir()
        centroid = CENTROID.replace("SIGN = 1", f"SIGN = {sign}")
        (tmp_path / name / "helper.py").write_text(
            centroid.replace("ClassifierMixin, BaseEstimator)", ")").replace("from sklearn", "# ")
        )
        (tmp_path / name / "m.py").write_text(centroid + VOTE if way == "n_jobs" else CHILDREN)
    methods = [{"name": name, "estimator": f"{name}/m.py:build"} for name in ("first", "second")]
    first, second = run(tmp_path, *methods, repetitions=1).rows().risk
    assert first < 0.15
    assert first + second == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("table", "cause"),
    [("7.0", "between 0 and 1"), ("np.nan", "holds NaN"), ("0.9", "must sum to 1")],
)
def test_invalid_probabilities_fail_the_row(tmp_path, table, cause):
    bad = f"\n    def predict_proba(self, X):\n        return np.full((len(X), 2), {table})"
    (tmp_path / "m.py").write_text(CENTROID + bad)
    study = run(tmp_path, "lda", {"name": "bad", "estimator": "m.py:Centroid"})
    assert study.failures().error.str.contains(cause).tolist() == [True, True]
    assert set(study.rows().method) == {"lda"}


def test_warnings_are_counted_by_method_and_shown(tmp_path, capsys):
    (tmp_path / "m.py").write_text(
        "from sklearn.impute import SimpleImputer\n"
        "from sklearn.linear_model import LogisticRegression\n"
        "from sklearn.pipeline import make_pipeline\n"
        "def build(max_iter):\n"
        "    return make_pipeline(SimpleImputer(), LogisticRegression(max_iter=max_iter))\n"
    )
    method = {"name": "m", "estimator": "m.py:build", "sweep": {"max_iter": [1, 100]}}
    study = run(tmp_path, method, repetitions=7)
    for text in (capsys.readouterr().err, study.report().read_text("utf-8")):
        assert text.count(" gave ") == 1
        assert f"{study.rows().method[0]} gave 7 warnings: ConvergenceWarning" in text


BOOSTERS = """
from lightgbm import LGBMClassifier
from sklearn.model_selection import GridSearchCV
from xgboost import XGBClassifier
from mcengine import plugin

def search():
    trees = XGBClassifier(n_estimators=8, n_jobs=4)
    return GridSearchCV(trees, {"max_depth": [1, 2]}, cv=2, n_jobs=2)

@plugin.method
def xgb(X, y):
    return XGBClassifier(n_estimators=8).fit(X, y > 0)

@plugin.method
def lgbm(X, y):
    return LGBMClassifier(n_estimators=8, verbose=-1).fit(X, y)

@plugin.metric
def threads(rule):
    rule = getattr(rule, "best_estimator_", rule)
    if isinstance(rule, LGBMClassifier):
        return rule.booster_.params["num_threads"]
    return rule.n_jobs or 1
"""


def test_the_boosting_libraries_work_as_they_are_with_one_thread(tmp_path):
    (tmp_path / "m.py").write_text(BOOSTERS)
    few = {"n_estimators": 8}
    methods = [
        {"name": "a", "estimator": "xgboost:XGBClassifier", "params": few},
        {"name": "b", "estimator": "lightgbm:LGBMClassifier", "params": few | {"verbose": -1}},
        {"name": "c", "estimator": "m.py:search"},
    ]
    study = run(tmp_path, *methods, "xgb", "lgbm", plugins="m.py", metrics="threads", repetitions=1)
    rows = study.rows()
    assert study.complete, study.failures().error.tolist()
    assert (rows.risk < 0.25).all()
    assert (rows.probability_mse < 0.1).all()
    assert set(rows.threads) == {1}
    assert rows.risk[0] == rows.risk[3]
    libraries = json.loads((study.path / "manifest.json").read_text())["runs"][0]["libraries"]
    assert {"lightgbm", "scikit-learn"} < set(libraries)


@pytest.mark.parametrize(("module", "seeded"), [("catboost.core", False), ("mine", True)])
def test_only_catboost_is_spared_a_second_seed(tmp_path, module, seeded):
    """Its classifier is too large to install for the tests, so this one poses as it."""
    members = (
        f"\n    __module__ = {module!r}"
        "\n    def __init__(self, random_state=None, random_seed=None):"
        f"\n        assert (random_state is not None) == {seeded}"
        "\n    def get_params(self, deep):\n        return {}"
    )
    (tmp_path / "m.py").write_text(CENTROID + members)
    method = {"name": "m", "estimator": "m.py:Centroid", "params": {"random_seed": 3}}
    assert run(tmp_path, method).complete


def test_a_parameter_called_literal_and_half_precision_are_taken(tmp_path):
    members = (
        "\n    def __init__(self, literal):\n        self.literal = literal"
        "\n    def predict_proba(self, X):"
        "\n        return np.tile(np.float16([0.3, 0.7]), (len(X), 1))"
    )
    (tmp_path / "m.py").write_text(CENTROID + members)
    method = {"name": "m", "estimator": "m.py:Centroid", "params": {"literal": "abc"}}
    assert run(tmp_path, method).complete


def other_samplers(monkeypatch):
    monkeypatch.setattr(provenance, "sampler_fingerprint", lambda: "another")
    return "the random samplers of NumPy"


def other_library(monkeypatch):
    for module in ("session", "replaying"):
        monkeypatch.setattr(
            f"mcengine.study.{module}.library_versions", lambda _: {"scikit-learn": "9"}
        )
    return "and then 9, which your code imports"


@pytest.mark.parametrize("change", [other_samplers, other_library])
def test_a_resume_under_another_installation_says_so(tmp_path, monkeypatch, capsys, change):
    (tmp_path / "m.py").write_text(CENTROID)
    methods = "lda", {"name": "m", "estimator": "m.py:Centroid"}
    out = run(tmp_path, *methods).path
    run(tmp_path, *methods, repetitions=3)
    cause = change(monkeypatch)
    run(tmp_path, *methods, repetitions=3)  # which computes nothing, and so mixes nothing
    assert "mixes rows" not in capsys.readouterr().err

    with monkeypatch.context() as patch:
        patch.setattr(np.random, "SFC64", np.random.PCG64)
        result = CliRunner().invoke(main, ["replay", str(out)])
    assert (result.exit_code, "A likely cause" in result.stderr) == (1, True)
    assert cause in result.stderr

    run(tmp_path, *methods, repetitions=4)
    for text in (capsys.readouterr().err, mcengine.load(out).report().read_text("utf-8")):
        assert "This folder mixes rows" in text
        assert cause in text
