"""No row may come from other code or other inputs than those that it is stored under."""

import importlib
import os
import sys
import time

import numpy as np
import pytest

from mcengine.usercode import helpers
from mcengine.usercode.files import Code
from tests.support.plugins import CENTROIDS, HEADER, KEYS, run_plugin
from tests.support.runs import run_here

SIGNED = CENTROIDS.replace("means[1] - means[0]", "lab.SIGN * (means[1] - means[0])")


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A folder on the path, and a process that has met none of its modules."""
    (folder := tmp_path / "library").mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(helpers, "_RUNNING", {})
    yield folder
    for name in ("lab", "lab.signs", "signs", "theirs"):
        sys.modules.pop(name, None)


def write_sign(path, sign):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"SIGN = {sign}")
    importlib.invalidate_caches()


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        ("import lab" + SIGNED, "lab.py"),
        ("import lab" + SIGNED, "signs.py"),
        (SIGNED.replace("    return", "    import lab\n    return"), "lab.py"),
        ("from lab import signs as lab" + SIGNED, "lab/signs.py"),
        (None, "lab.py"),
    ],
    ids=["direct", "in turn", "inside the function", "no __init__", "of a module on the path"],
)
def test_an_edited_helper_gives_new_rows(tmp_path, library, source, edited):
    if edited == "signs.py":
        (library / "lab.py").write_text("from signs import SIGN")
    (library / "theirs.py").write_text(HEADER + "import lab" + SIGNED)
    risks = []
    for sign in (1, -1):
        write_sign(library / edited, sign)
        if source:
            study = run_plugin(tmp_path, source, methods="centroids")
        else:
            study = run_here(KEYS | {"plugins": "theirs", "methods": "centroids"}, tmp_path / "out")
        risks.append(study.rows().risk)
    np.testing.assert_allclose(risks[0] + risks[1], 1)


def test_a_helper_that_was_imported_and_then_edited_runs_as_it_is_now(tmp_path, library):
    write_sign(library / "lab.py", -1)
    earlier = time.time() - 60
    os.utime(importlib.import_module("lab").__cached__, (earlier, earlier))
    write_sign(library / "lab.py", 1)
    assert (
        run_plugin(tmp_path, "import lab" + SIGNED, methods="centroids").rows().risk < 0.5
    ).all()


def test_a_process_with_another_helper_refuses_to_compute(library):
    write_sign(library / "lab.py", 1)
    code = Code("user", "", {"user.py": "import lab"}, helpers={"lab": "the launcher's"})
    with pytest.raises(ImportError, match="lab here is not the one"), code.imported():
        pass


def test_a_helper_may_share_its_name_with_a_folder(tmp_path):
    (tmp_path / "lab").mkdir()
    write_sign(tmp_path / "lab.py", 1)
    assert run_plugin(tmp_path, "import lab" + SIGNED, methods="centroids").complete


def test_a_default_that_is_read_at_import_counts(tmp_path, monkeypatch):
    source = SIGNED.replace("(means)", "(means, sign=int(os.environ['SIGN']))").replace(
        "lab.SIGN", "sign"
    )
    risks = []
    for sign in ("1", "-1"):
        monkeypatch.setenv("SIGN", sign)
        monkeypatch.setattr("mcengine.usercode.files._UNPACKED", {})
        risks.append(run_plugin(tmp_path, "import os" + source, methods="centroids").rows().risk)
    np.testing.assert_allclose(risks[0] + risks[1], 1)


def test_a_file_that_is_passed_as_text_gets_a_notice(tmp_path, capsys):
    (tmp_path / "b.txt").write_text("1")
    source = CENTROIDS.replace("(means)", "(means, data=None)")
    run_plugin(tmp_path, source, methods={"name": "centroids", "data": "b.txt"})
    assert 'Give data a default such as Path("b.txt")' in capsys.readouterr().err


def test_options_that_a_call_changes_are_new_in_the_next(tmp_path):
    source = """
    @plugin.method
    def own(means, w=np.ones(6), seen=[]):
        assert w[0] == 1 and not seen
        w *= means[1] - means[0]
        seen.append(1)
        return plugin.LinearRule(w)

    @plugin.mechanism
    def gaps(rng, rows, eta, w=np.ones(6)):
        assert w[0] == 1
        w *= eta
        return rng.random((rows, 6)) < w
    """
    method, mechanism = ({"name": name, "w": [[1] * 6, [1, 2] * 3]} for name in ("own", "gaps"))
    assert run_plugin(tmp_path, source, methods=method, mechanism=mechanism).complete


def test_a_metric_that_fits_the_rule_again_changes_no_other_metric(tmp_path):
    source = """
    from sklearn.tree import DecisionTreeClassifier

    @plugin.method
    def tree(X, y):
        return DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y)

    @plugin.metric
    def refitted(rule, X, y):
        return rule.fit(X, y).score(X, y)
    """
    alone, after = (
        run_plugin(tmp_path, source, out, methods="tree", metrics=metrics).rows().auc.tolist()
        for out, metrics in (("alone", ["auc"]), ("after", ["refitted", "auc"]))
    )
    assert alone == after
