"""Functions and estimators of a notebook, given in a dict grid."""

import importlib
import pickle
import random
import sys
import threading
from functools import partial, singledispatch
from types import ModuleType

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import loguniform
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline

import mcengine
from mcengine.errors import UsageError
from mcengine.study.replaying import replay
from mcengine.usercode.live import frozen
from tests.support.plugins import HEADER, KEYS, run_plugin
from tests.support.runs import assert_same_bits, run_here

CELL = '''
import functools
from dataclasses import dataclass

SIGN = 1
TABLE = {"scale": np.ones(6), "names": {"a", "b"}}
UNUSED = 1

@functools.cache
def shrink():
    return 1.0

@dataclass
class Rule:
    weights: object

    def predict(self, X):
        return np.where(SIGN * np.nan_to_num(X) @ self.weights > 0, 1, -1)

@plugin.method
def centroids(means, power=1):
    """Its words."""
    return Rule(weights=shrink() * TABLE["scale"] * (means[1] - means[0]) ** power)

@plugin.metric
def is_mine(rule):
    return isinstance(rule, Rule)

@plugin.mechanism
def last(rng, rows, d, eta):
    return (rng.random((rows, 1)) < eta) & (np.arange(d) == d - 1)

@plugin.claim(method=centroids)
def modest(n):
    return 0.4
'''


def notebook(source=CELL, cell="<cell 1>"):
    names = {"__name__": "__main__"}
    exec(compile(HEADER + source, cell, "exec"), names)
    return names


def grid_of(names, **keys):
    live = {"methods": ["lda", names["centroids"]], "metrics": names["is_mine"], "n_test": 300}
    return KEYS | live | {"mechanism": names["last"], "plugins": [names["modest"]]} | keys


def fingerprint(source, cell="<cell 1>"):
    return frozen(notebook(source, cell)["centroids"], "").library


def test_functions_give_the_rows_of_a_file_also_on_the_pool_and_outlive_the_notebook(tmp_path):
    here = run_here(grid_of(notebook()), tmp_path / "here")
    assert_same_bits(here.path, run_here(grid_of(notebook()), tmp_path / "pool", workers=2).path)
    keys = {"methods": ["lda", "centroids"], "mechanism": "last"}
    rows = mcengine.load(here.path).rows()
    assert rows.risk.tolist() == run_plugin(tmp_path, CELL, **keys).rows().risk.tolist()
    assert rows.is_mine.tolist() == [0] * 4 + [1] * 4
    assert "modest" in set(mcengine.load(here.path).claims().claim)
    assert not replay(here.path, None, None, 1).mismatches


def test_a_changed_global_gives_new_rows_and_the_notebook_stays_as_it_was(tmp_path):
    names, rows = notebook(), []
    for names["SIGN"] in (1, -1, 1):
        grid = KEYS | {"methods": {"name": names["centroids"], "power": 3}, "n_test": 300}
        rows.append(run_here(grid, tmp_path).rows())
    np.testing.assert_allclose(rows[0].risk + rows[1].risk, 1, atol=0.03)
    assert rows[0].equals(rows[2])
    assert names["Rule"].predict.__globals__ is names


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("import functools", "\n\n# a remark\nimport functools", False),
        ('"""Its words."""', "", False),
        ("UNUSED = 1", "UNUSED = 2", False),
        ('{"a", "b"}', '{"b", "a"}', False),
        ("SIGN = 1", "SIGN = 1.0", True),
        ("np.ones(6)", "np.ones(6) + np.eye(6)[3]", True),
        ("return 1.0", "return 0.5", True),
        ("> 0, 1", ">= 0, 1", True),
        ("power=1", "power=3", True),
        ("Rule(weights=", "Rule(other=", True),
        ("np.where", "np.select", True),
    ],
)
def test_a_function_counts_by_all_that_it_uses(old, new, counts):
    assert old in CELL
    assert (fingerprint(CELL.replace(old, new), "<cell 9>") != fingerprint(CELL)) == counts


@pytest.mark.parametrize(
    ("top", "noise"),
    [
        ("from scipy.stats import norm", "norm.rvs()"),
        ("from numpy.random import normal", "normal()"),
        ("from random import gauss", "gauss(0, 1)"),
    ],
)
def test_a_global_generator_is_that_of_the_process_and_its_state_does_not_count(top, noise):
    source = f"{top}\ndef centroids(): return {noise}"
    before, original = fingerprint(source), notebook(source)["centroids"]
    copy, draws = pickle.loads(frozen(original, "").payload.content()), []
    for function in (original, copy):
        np.random.seed(1)  # noqa: NPY002
        random.seed(1)
        draws.append(function())
    assert draws[0] == draws[1]
    assert fingerprint(source) == before


def test_a_random_search_counts_by_its_distributions_and_leaves_the_global_generator_alone():
    def of(high):
        search = RandomizedSearchCV(LogisticRegression(), {"C": loguniform(1, high)})
        return frozen(search, "").library, loguniform(1, 2).rvs()

    hashes, draws = zip(of(10), of(10), of(20), strict=True)
    assert hashes[0] == hashes[1] != hashes[2]
    assert len(set(draws)) == 3


def test_a_study_takes_a_function_for_its_name_and_a_tuned_method_by_its_bare_name(tmp_path):
    names = notebook(CELL.replace("power=1", "power=None").replace("** power", "** (power or 1)"))
    method, metric, claim = names["centroids"], names["is_mine"], names["modest"]
    tuned = {"name": method, "tune": {"power": [2, None]}, "tune_by": "oracle"}
    study = run_here(grid_of(names, methods=["lda", tuned], n=[40, 80]), tmp_path)
    assert study.rows().tuned_power.dropna().tolist() == ["None"] * 8
    assert study.compare(method, "lda", metric=metric).difference.tolist() == [1, 1]
    by_name = study.table("is_mine", n=40, methods=["centroids"])
    assert str(study.table(metric, n=40, methods=[method])) == str(by_name)
    (axes,) = study.plot(x="n", curves=[claim]).axes
    assert any(list(line.get_ydata()) == [0.4, 0.4] for line in axes.lines)


def test_the_report_names_a_tuned_estimator(tmp_path):
    tuned = {"name": "guess", "estimator": DummyClassifier(), "tune": {"random_state": [1, 2]}}
    page = run_here(KEYS | {"methods": tuned, "n_test": 100}, tmp_path).report().read_text()
    assert "DummyClassifier(), with random_state chosen by five-fold" in page


def test_a_cached_property_travels_and_counts():
    source = """import functools
class Truth:
    sign = functools.cached_property(lambda self: 1)
def centroids(): return Truth().sign"""
    assert pickle.loads(frozen(notebook(source)["centroids"], "").payload.content())() == 1
    assert fingerprint(source) != fingerprint(source.replace(": 1", ": -1"))


def test_an_imported_function_counts_as_it_is_in_memory(tmp_path, monkeypatch):
    (tmp_path / "imported.py").write_text(HEADER + CELL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "imported", module := importlib.import_module("imported"))
    (tmp_path / "imported.py").unlink()
    risks = []
    for module.SIGN in (1, -1):
        grid = KEYS | {"methods": module.centroids, "n_test": 300}
        risks.append(run_here(grid, tmp_path / "out").rows().risk)
    del sys.modules["imported"]
    np.testing.assert_allclose(risks[0] + risks[1], 1, atol=0.03)


def search(values):
    pipeline = make_pipeline(SimpleImputer(), LogisticRegression())
    return GridSearchCV(pipeline, {"logisticregression__C": values}, cv=2)


def test_an_estimator_counts_by_its_parameters_and_not_by_its_fit(tmp_path):
    fitted = search([1]).fit(np.eye(4), [0, 1, 0, 1])
    methods = [{"name": "a", "estimator": each} for each in (search([1]), fitted, search([1e-4]))]
    nested = {"estimator": fitted.estimator, "param_grid": fitted.param_grid, "cv": 2}
    methods += [{"name": "b", "estimator": GridSearchCV, "params": nested}, fitted.estimator]
    rows = run_here(KEYS | {"methods": methods, "repetitions": 1, "n_test": 300}, tmp_path).rows()
    assert rows.method.str.partition("@")[0].tolist() == ["a", "a", "b", "Pipeline"]
    assert rows.risk[0] == rows.risk[2] == rows.risk[3] != rows.risk[1]
    assert fitted.n_features_in_ == 4 and not hasattr(fitted.estimator, "classes_")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda names: names.update(SIGN=threading.Lock()), "line 21 of predict uses SIGN.*lock"),
        (
            lambda names: names.update(SIGN=singledispatch(lambda x: x)),
            "line 21 of predict uses SIGN",
        ),
        (lambda names: names.update(centroids=lambda X: X), "Put @plugin.method"),
        (lambda names: names.update(centroids=partial(names["centroids"])), "beside the name"),
        (
            lambda names: names.update(centroids={"name": names["centroids"], "power": abs}),
            "an option takes numbers",
        ),
        (
            lambda names: names.update(centroids={"name": names["centroids"], "powr": 2}),
            'has no option "powr": did you mean power',
        ),
    ],
)
def test_bad_objects_get_the_real_cause(tmp_path, change, cause):
    change(names := notebook())
    with pytest.raises(UsageError, match=cause):
        run_here(grid_of(names), tmp_path)


def test_a_message_speaks_of_an_object_as_the_user_knows_it(tmp_path):
    twins = [notebook(CELL.replace("1.0", each))["centroids"] for each in ("1.0", "2.0")]
    with pytest.raises(UsageError, match="centroids in the notebook names two different functions"):
        run_here(KEYS | {"methods": twins}, tmp_path)
    with pytest.raises(UsageError, match="covariance is not positive definite"):
        run_here(KEYS | {"methods": "lda", "covariance": -np.eye(6)}, tmp_path)


def test_an_error_names_its_line_in_the_cell(tmp_path):
    names = notebook(CELL.replace("return 1.0", "return 1 / 0"))
    errors = run_here(KEYS | {"methods": names["centroids"]}, tmp_path).failures().error
    assert errors[0].startswith("method centroids in the notebook, line 14, raised ZeroDivision")


def test_a_module_that_a_function_imports_when_called_counts_by_its_file(tmp_path, monkeypatch):
    (file := tmp_path / "late.py").write_text("BIAS = 0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "late", importlib.import_module("late"))
    source = """
@plugin.method
def biased(means, n):
    import late
    return plugin.LinearRule(means[1] - means[0], bias=late.BIAS * (n > 20))
"""
    grid = KEYS | {"methods": notebook(source)["biased"], "n": [20, 40]}
    assert run_here(grid, tmp_path / "out").rows().query("n == 40").risk.max() < 0.4
    file.write_text("BIAS = 1e6")
    np.testing.assert_allclose(run_here(grid, tmp_path / "out").rows().query("n == 40").risk, 0.5)
    del sys.modules["late"]


def test_two_instances_of_one_class_are_told_apart_by_their_parameters(tmp_path):
    methods = [DummyClassifier(strategy="uniform"), DummyClassifier(strategy="stratified")]
    table = str(run_here(KEYS | {"methods": methods, "n_test": 100}, tmp_path).table())
    assert "uniform" in table and "stratified" in table


def test_a_ufunc_is_sent_under_the_name_of_its_library_and_not_of_the_notebook(monkeypatch):
    main = ModuleType("__main__")
    main.expit = expit
    with monkeypatch.context() as patch:
        # multiprocessing gives the notebook this second name, which may precede SciPy's modules.
        patch.setitem(sys.modules, "__mp_main__", main)
        for name in list(sys.modules):
            if name != "__mp_main__":
                sys.modules[name] = sys.modules.pop(name)
        payload = frozen([expit], "").payload.content()
    assert pickle.loads(payload) == [expit]


def test_the_environment_is_read_where_the_function_runs_and_is_not_stored(tmp_path, monkeypatch):
    from os import environ

    @mcengine.plugin.method
    def signed(means):
        return mcengine.plugin.LinearRule(float(environ["SIGN"]) * (means[1] - means[0]))

    rows = []
    for sign in ("1", "-1"):
        monkeypatch.setenv("SIGN", sign)
        monkeypatch.setenv("PRIVATE", f"not for others {sign}")
        rows.append(run_here(KEYS | {"methods": signed}, tmp_path).rows())
    assert rows[0].method[0] == rows[1].method[0]
    np.testing.assert_allclose(rows[0].risk + rows[1].risk, 1)
    assert not any(b"not for others" in x.read_bytes() for x in tmp_path.rglob("*.pickle"))
