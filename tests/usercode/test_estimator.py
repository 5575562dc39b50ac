import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import mcengine
from mcengine.errors import UsageError
from mcengine.grid.reading import read_grid
from mcengine.study.planning import plan
from mcengine.study.replaying import replay
from tests.support.runs import assert_same_bits, run_here, stored, write_grid

KEYS = {"d": 4, "n": 80, "eta": 0.3, "separation": 2, "repetitions": 4, "n_test": 300}
CENTROID = """
import numpy as np

class Centroid:
    def fit(self, X, y):
        self.means = [np.nanmean(X[y == label], axis=0) for label in (-1, 1)]
        return self

    def predict(self, X):
        far, near = (np.nansum((X - mean) ** 2, axis=1) for mean in self.means)
        return np.where(near < far, 1, -1)
"""
VANDAL = """
import random
import numpy as np

class Vandal:
    def fit(self, X, y):
        self.shift = np.random.normal() + random.random()
        X[:], y[:] = 0, 1
        np.random.seed(0)
        random.seed(0)

    def predict(self, X):
        labels = np.where(np.nansum(X, axis=1) > self.shift, 1, -1)
        X[:] = 0
        return labels
"""
SEARCH, TREE = "sklearn.model_selection:GridSearchCV", "sklearn.tree:DecisionTreeClassifier"


def own(name, estimator, /, **params):
    return {"name": name, "estimator": estimator, "params": params}


def run(folder, methods, out="out", **keys):
    return run_here(write_grid(folder, KEYS | {"methods": methods} | keys), folder / out)


def test_it_sees_the_same_training_and_test_rows_as_the_built_in_methods(tmp_path):
    # With identity covariance and equal priors, the nearest centroid is lda.
    (tmp_path / "mes méthodes.py").write_text(CENTROID)
    methods = ["lda", own("mine", "mes méthodes.py:Centroid")]
    paired = run(tmp_path, methods, evaluation="test_set").compare("mine", "lda")
    assert (paired.difference[0], paired.se[0], paired.pairs[0]) == (0, 0, 4)


def test_changing_x_or_the_global_generators_touches_nothing_else(tmp_path):
    (tmp_path / "m.py").write_text(CENTROID + VANDAL)
    others = [own("mine", "m.py:Centroid"), "logistic"]
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    rows = stored(run(tmp_path, [own("vandal", "m.py:Vandal"), *others], "a").path)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    vandal = rows.method.str.startswith("vandal")
    clean = stored(run(tmp_path, others, "b").path)
    pd.testing.assert_frame_equal(rows[~vandal].reset_index(drop=True), clean, check_exact=True)
    alone = stored(run(tmp_path, [own("vandal", "m.py:Vandal")], "c").path)
    assert rows[vandal].risk.tolist() == alone.risk.tolist()
    assert alone.risk.is_unique


def test_random_state_comes_from_the_row_also_inside_a_pipeline(tmp_path):
    (tmp_path / "m.py").write_text(
        "from sklearn.pipeline import make_pipeline\n"
        "from sklearn.tree import ExtraTreeClassifier\n"
        "class Tree(ExtraTreeClassifier):\n"
        "    def fit(self, X, y):\n"
        "        print(self.random_state, file=open(__import__('os').environ['SEEDS'], 'a'))\n"
        "        return super().fit(X, y)\n"
        "def build(depth):\n"
        "    return make_pipeline(Tree(max_depth=depth))\n"
    )
    methods = [own("tree", "m:build", depth=3)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEEDS", str(tmp_path / "seeds"))
        first, second = (run(tmp_path, methods, out).path for out in "ab")
    assert_same_bits(first, second)
    seeds = [int(seed) for seed in (tmp_path / "seeds").read_text().split()]
    assert seeds[:4] == seeds[4:]
    assert len(set(seeds)) == 4
    assert stored(first).probability_mse.between(0.01, 0.3).all()


def test_an_edit_makes_a_new_method_but_comments_and_line_ends_do_not(tmp_path):
    code, helper = tmp_path / "m.py", tmp_path / "helper.py"
    code.write_text("from helper import Centroid  # é\n", encoding="utf-8")
    helper.write_text(CENTROID)
    methods = [own("mine", "m.py:Centroid")]
    first = run(tmp_path, methods).rows()
    helper.write_bytes(CENTROID.replace("\n", "\r\n").encode("utf-8-sig"))
    code.write_text("from helper import Centroid  # è\n", encoding="utf-8")
    assert run(tmp_path, methods).rows().equals(first)
    helper.write_text(CENTROID.replace("near < far", "near > far"))
    second = run(tmp_path, methods).rows()
    assert set(first.method).isdisjoint(second.method)
    np.testing.assert_allclose(first.risk + second.risk, 1, atol=0.03)
    assert len(stored(tmp_path / "out")) == 8


def test_loading_results_needs_no_file_and_runs_no_code(tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "m.py").write_text(f"open({str(marker)!r}, 'w').close()\n{CENTROID}")
    out = run(tmp_path, [own("mine", "m.py:Centroid")]).path
    marker.unlink()
    (tmp_path / "m.py").unlink()
    assert len(mcengine.load(out).rows()) == 4
    assert not marker.exists()


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (own("a", "sklearn.tre:Tree"), "No module named 'sklearn.tre'"),
        (own("a", "absent.py:build"), "No such file"),
        (own("a", "m.py:Centriod"), "has no attribute 'Centriod'"),
        (own("a", "m.py:Centroid", depth=2), "takes no arguments"),
        (own("a", "broken.py:build"), "SyntaxError"),
        (own("a", "collections:OrderedDict"), "cannot be built"),
        (own("a", "m.py"), "must look like"),
        (own("a", 3), "file.py:function"),
        (own("a", SEARCH, estimator=TREE, param_grid={}), "mere text. To nest an estimator"),
        (own("a", SEARCH, estimator={"estimator": "m.py:Nothing"}), "has no attribute 'Nothing'"),
    ],
)
def test_a_wrong_reference_fails_before_any_work(tmp_path, monkeypatch, method, cause):
    (tmp_path / "m.py").write_text(CENTROID)
    (tmp_path / "broken.py").write_text("def build(:")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=cause):
        run_here(KEYS | {"methods": [method]}, "out")
    assert not (tmp_path / "out").exists()


def test_labels_of_zero_and_one_are_a_failure_not_a_risk(tmp_path):
    (tmp_path / "m.py").write_text(CENTROID.replace("1, -1)", "1, 0)"))
    study = run(tmp_path, [own("mine", "m.py:Centroid")])
    assert study.failures().error.str.contains("−1 or 1 as in y").tolist() == [True] * 4


@pytest.mark.parametrize(
    "value", [None, (0, 1), ((1,), [None]), {-1: 1, 1: 3}, {"a": (np.inf,)}, [(1, 2)]], ids=repr
)
def test_params_arrive_as_given_also_after_the_grid_is_stored(tmp_path, monkeypatch, value):
    check = "def build(value, text):\n    assert repr(value) == text\n    return Centroid()"
    (tmp_path / "m.py").write_text(CENTROID + check)
    monkeypatch.chdir(tmp_path)
    method = own("mine", "m.py:build", value=value, text=repr(value))
    assert run_here(KEYS | {"methods": [method]}, "out").complete
    assert not replay("out", None, None, 1).mismatches


def test_sweep_makes_an_axis_of_a_parameter(tmp_path):
    tree = own(
        "tree", "sklearn.tree:DecisionTreeClassifier", class_weight={"literal": "{-1: 1, 1: 3}"}
    )
    rows = run(tmp_path, [tree | {"sweep": {"max_depth": [1, 3, {"literal": "None"}]}}]).rows()
    assert rows.method.str.partition("@")[0].unique().tolist() == [
        f"tree(max_depth={depth})" for depth in (1, 3, None)
    ]
    assert rows.method_max_depth.fillna(0).tolist() == [1] * 4 + [3] * 4 + [0] * 4
    tree["params"]["max_depth"] = 3
    assert run(tmp_path, [tree]).rows().risk.tolist() == rows.risk[4:8].tolist()


def test_a_script_that_names_itself_gets_one_error(tmp_path):
    grid = KEYS | {"methods": [own("mine", "script.py:Centroid")]}
    (tmp_path / "script.py").write_text(f"{CENTROID}\nimport mcengine\nmcengine.run({grid})")
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stderr.count("starts a run of mcengine when it is imported") == 1, done.stderr
    assert "RecursionError" not in done.stderr


def test_a_package_without_a_version_counts_by_all_its_files(tmp_path, monkeypatch):
    package = tmp_path / "elsewhere/unversioned"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(CENTROID)
    monkeypatch.syspath_prepend(package.parent)
    labels = []
    for text in ("k = 1", "k = 2", "k = 1"):
        (package / "helper.py").write_text(text)
        grid = read_grid(KEYS | {"methods": [own("mine", "unversioned:Centroid")]})
        labels += grid.experiments[0].stored_methods
    assert labels[0] == labels[2] != labels[1]


def test_plan_names_a_method_that_fails(tmp_path):
    (tmp_path / "m.py").write_text(CENTROID + "    def predict_proba(self, X): return X[:, 0]")
    grid = write_grid(tmp_path, KEYS | {"methods": ["lda", own("mine", "m.py:Centroid")]})
    (notice,) = (each for each in plan(grid, tmp_path / "out").notices if "failed" in each)
    assert notice.startswith("mine@") and "a column per class" in notice


def test_tiny_probabilities_still_rank_the_rows(tmp_path):
    scored = (
        "\n    def total(self, X):\n        return np.nansum(X, axis=1)\n"
        "\nclass Scores(Centroid):\n    decision_function = Centroid.total\n"
        "\nclass Timid(Centroid):\n    def predict_proba(self, X):"
        "\n        p = np.exp(self.total(X) - 100)\n        return np.column_stack([1 - p, p])\n"
    )
    (tmp_path / "m.py").write_text(CENTROID + scored)
    methods = [own(name, f"m.py:{name}") for name in ("Scores", "Timid")]
    by_scores, by_probabilities = (
        run(tmp_path, methods, metrics="auc").rows().auc.values.reshape(2, 4)
    )
    assert by_probabilities == pytest.approx(by_scores) and by_scores.min() > 0.7


def test_an_estimator_nests_in_params_and_in_a_sweep(tmp_path):
    stump = {"estimator": TREE, "params": {"max_depth": 1, "random_state": 0}}
    search = own("search", SEARCH, param_grid={"min_samples_leaf": [1]}, cv=2)
    methods = [stump | {"name": "stump"}, search | {"sweep": {"estimator": [stump]}}]
    study = run(tmp_path, methods, repetitions=2)
    rows = mcengine.load(study.path).rows()
    assert rows.risk[:2].tolist() == rows.risk[2:].tolist()
    assert rows.method_estimator[2] == "DecisionTreeClassifier(max_depth=1, random_state=0)"


@pytest.mark.parametrize("sign", ["", "-"], ids=["scores of class 1", "of the second class"])
def test_the_order_of_the_classes_changes_no_ranking(tmp_path, sign):
    (tmp_path / "m.py").write_text(
        CENTROID + "\nclass Usual(Centroid):\n    classes_ = [-1, 1]"
        "\n    def decision_function(self, X): return np.nansum(X, axis=1)"
        "\nclass Turned(Centroid):\n    classes_ = [1, -1]"
        f"\n    def decision_function(self, X): return {sign}np.nansum(X, axis=1)"
    )
    methods = [own(name, f"m.py:{name}") for name in ("Usual", "Turned")]
    usual, turned = run(tmp_path, methods, metrics="auc").rows().auc.values.reshape(2, 4)
    assert turned == pytest.approx(usual) and usual.min() > 0.7


SEMI_SUPERVISED = """
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from mcengine import plugin

def self_training():
    return SelfTrainingClassifier(LogisticRegression())

@plugin.method
def by_hand(X, y, low=0):
    return LabelSpreading("knn").fit(X, y.clip(low))
"""


def test_a_classifier_that_reads_minus_one_as_no_label_gets_zero(tmp_path):
    (tmp_path / "m.py").write_text(SEMI_SUPERVISED)
    spreading = own("spreading", "sklearn.semi_supervised:LabelSpreading", kernel="knn")
    methods = [spreading, "by_hand", own("self_training", "m.py:self_training")]
    keys = {"plugins": "m.py", "eta": 0, "separation": 4, "repetitions": 1}
    risks = run(tmp_path, methods, **keys).rows().risk
    assert risks[0] == risks[1] and len(risks) == 3 and risks.max() < 0.1
    with pytest.raises(UsageError, match='reads −1 as "no label"'):
        run(tmp_path, {"name": "by_hand", "low": -1}, **keys)
