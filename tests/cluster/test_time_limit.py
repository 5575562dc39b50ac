"""Users' code that hangs or crashes costs its own rows, and no more."""

import pandas as pd
import pytest

from mcengine.study.checking import check
from mcengine.study.planning import plan
from tests.support.plugins import plugin_grid
from tests.support.runs import cli, run_here, start, stored, wait_until

# With the seed 2, only the first of three repetitions has more rows of class −1 than of class 1.
TROUBLE = """
import ctypes, time

@plugin.method
def moody(means, sizes, trouble="none"):
    if sizes[0] > sizes[1] and trouble == "hang":
        ctypes.PyDLL(None).sleep(600)  # in C, and with the GIL held
    if sizes[0] > sizes[1] and trouble == "crash":
        ctypes.string_at(0)
    return plugin.LinearRule(means[1] - means[0], centre=means.mean(axis=0))

@plugin.method
def stuck(X):
    time.sleep(600)

@plugin.method
def fatal(X):
    ctypes.string_at(0)
"""


@pytest.mark.parametrize(
    ("trouble", "cause", "options"),
    [
        ("hang", "passed the time limit of 1.5 s", {"workers": 2, "timeout": 1.5}),
        ("crash", "crashed", {"workers": 1, "timeout": 60}),
        ("crash", "died", {"workers": 2}),
    ],
)
def test_only_the_rows_at_fault_fail(tmp_path, monkeypatch, trouble, cause, options):
    monkeypatch.setattr("mcengine.study.running._FIRST_TRIAL_SECONDS", 2)
    methods = ["lda", {"name": "moody", "trouble": trouble}]
    grid = plugin_grid(tmp_path, TROUBLE, methods=methods, seed=2, repetitions=3)
    study = run_here(grid, tmp_path / "out", **options)
    rows, failures = study.rows(), study.failures()
    assert failures.repetition.tolist() == [0]
    assert failures.error.str.contains(cause).all()
    own, built_in = rows[rows.method != "lda"], rows[rows.method == "lda"]
    assert len(built_in) == 3
    expected = built_in.risk[1:]
    pd.testing.assert_series_equal(own.risk, expected, check_index=False, rtol=1e-7)


def test_built_in_rows_are_stored_while_users_code_hangs(tmp_path):
    (tmp_path / "m.py").write_text(
        "import time\nclass Stuck:\n    def fit(self, X, y): time.sleep(600)\n    predict = fit"
    )
    methods = [{"name": "stuck", "estimator": "m.py:Stuck"}, "lda", "perceptron"]
    grid = plugin_grid(tmp_path, "", plugins=None, methods=methods, d=[3, 4, 5])
    process = start("run", grid, "--out", tmp_path / "out", "--workers", 2)
    try:
        wait_until(
            lambda: (
                any(tmp_path.glob("out/risk/part-000001*")) and len(stored(tmp_path / "out")) == 24
            )
        )
    finally:
        process.terminate()
        process.communicate()
    assert process.returncode == 130


def test_a_model_that_hangs_leaves_the_other_models_their_rows(tmp_path, monkeypatch):
    for name in ("TRIAL_SECONDS", "_FIRST_TRIAL_SECONDS"):
        monkeypatch.setattr(f"mcengine.study.running.{name}", 3)
    source = "import time\n@plugin.model\ndef stuck(d):\n    time.sleep(600)"
    grid = plugin_grid(tmp_path, source, model=["stuck", "gaussian"], repetitions=1)
    study = run_here(grid, tmp_path / "out", timeout=1)
    assert (study.rows().model.tolist(), len(study.failures())) == (["gaussian"], 1)


def test_plan_and_check_name_code_that_hangs_or_crashes(tmp_path):
    grid = plugin_grid(tmp_path, TROUBLE, methods=["lda", "stuck", "fatal"])
    notices = "\n".join(plan(grid, tmp_path / "out", timeout=3).notices)
    problems = "\n".join(each.tried.problem for each in check(grid, timeout=3)[0])
    for text in (notices, problems):
        assert "method stuck did not finish within 3 s" in text
        assert "method fatal crashed its process" in text


def test_a_file_that_crashes_on_import_is_named(tmp_path):
    done = cli("plan", plugin_grid(tmp_path, "import ctypes\nctypes.string_at(0)"))
    assert (done.returncode, 'plugin "mine.py" crashed its process' in done.stderr) == (2, True)
