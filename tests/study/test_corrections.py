"""A later release is a copy of the package in which `sparse_lda` really computes something else."""

import os
import shutil
from itertools import count
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import mcengine
from mcengine.errors import UsageError
from mcengine.store.folder import Folder
from mcengine.store.superseding import set_aside
from mcengine.study.archive.corrections import correction_of
from tests.support.runs import KEY, ROOT, assert_same_bits, cli, run_here, stored, write_grid

GRID = {
    "methods": ["lda", "sparse_lda"],
    "metrics": ["brier"],
    "d": [10, 30],
    "s": 3,
    "n": 100,
    "eta": 0.3,
    "snr": 1,
    "repetitions": 5,
}
CORRECTION = """
CORRECTIONS.append(
    Correction("9.0.0", "it keeps more", lambda row: row.has("method", "sparse_lda"))
)
"""


@pytest.fixture
def later_release(tmp_path):
    package = shutil.copytree(ROOT / "mcengine", tmp_path / "later/mcengine")
    (package / "version.py").write_text('__version__ = "9.0.0"\n')
    kernel = package / "engine/methods/sparse_lda.py"
    kernel.write_text(kernel.read_text().replace("self.scale**2", "self.scale"))
    with (package / "study/archive/corrections.py").open("a") as file:
        file.write(CORRECTION)
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    return lambda *arguments: cli(*arguments, env=environment, cwd=tmp_path)


def test_a_later_release_computes_the_corrected_rows_again_and_no_others(later_release, tmp_path):
    out, options = tmp_path / "out", ("--workers", 1, "--no-report")
    run_here(GRID | {"d": 50}, out)  # an earlier grid, whose rows stay in the folder
    run_here(grid := write_grid(tmp_path, GRID), out)
    before = stored(out)

    replayed = later_release("replay", out, "--sample", 100)
    assert replayed.returncode == 0
    assert f"20 rows from an earlier definition, of {mcengine.__version__}" in replayed.stdout
    assert "To do: 20 rows" in later_release("plan", grid, "--out", out).stdout
    pd.testing.assert_frame_equal(stored(out), before)

    told = later_release("run", grid, "--out", out, *options).stderr
    assert "30 rows: since 9.0.0, it keeps more" in told and "Computing 20 rows" in told
    after, ours = stored(out), before.method == "lda"
    pd.testing.assert_frame_equal(
        after.query("method == 'lda'").reset_index(drop=True), before[ours].reset_index(drop=True)
    )
    aside = pd.read_parquet(out / "superseded/risk").sort_values(KEY, ignore_index=True)
    pd.testing.assert_frame_equal(
        aside.drop(columns="reason"), before[~ours].reset_index(drop=True), check_dtype=False
    )
    for table in ("risk", "metrics"):
        assert set(pd.read_parquet(out / table).query("method == 'sparse_lda'").version) == {
            "9.0.0"
        }
    both = aside.merge(after, on=KEY)
    assert len(both) == 10 and (both.n_selected_y > both.n_selected_x).any()

    assert "All 40 rows are stored" in later_release("run", grid, "--out", out, *options).stderr
    with pytest.raises(UsageError, match="Upgrade mcengine"):
        run_here(grid, out)
    assert mcengine.load(out).complete


@pytest.mark.parametrize(
    ("keys", "former"),
    [({"snr": 1}, None), ({"model": "logistic", "beta": 1, "evaluation": "integrate"}, 64)],
)
def test_a_row_whose_keys_have_changed_is_corrected_although_its_risk_stays(keys, former, tmp_path):
    grid = {"methods": "bayes", "d": 2, "eta": 0, "mechanism": "mar", "repetitions": 1}
    run_here(grid | keys, tmp_path)
    (row,) = pq.read_table(tmp_path / "risk").to_pylist()
    assert row["patterns"] != former
    assert correction_of(row | {"patterns": former, "version": "1.1.0", "metric": None})


def test_a_crash_at_any_step_loses_and_doubles_no_row(tmp_path, monkeypatch):
    whole = run_here(GRID, tmp_path / "whole").path
    before = stored(whole)

    def reason(row):
        return "corrected" if row["method"] == "sparse_lda" else None

    for steps in count():
        out, left = shutil.copytree(whole, tmp_path / str(steps)), iter(range(steps))

        def rename(self, target, left=left, real=Path.replace):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return real(self, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", rename)
            try:
                set_aside(Folder(out), reason)
                break
            except KeyboardInterrupt:
                pass
        assert not any(table.faults for table in Folder(out).tables().values())
        assert len(stored(out).query("method == 'lda'")) == 10
        set_aside(Folder(out), reason)
        rows = pd.concat([stored(out), stored(out / "superseded")]).drop(columns="reason")
        pd.testing.assert_frame_equal(rows.sort_values(KEY, ignore_index=True), before)
        assert len(pd.read_parquet(out / "superseded/metrics")) == 10
    assert steps >= 6
    assert_same_bits(run_here(GRID, out).path, whole)


PLUGIN = """
import os
import numpy as np
from mcengine import plugin

@plugin.model
def shifted(d):
    return plugin.GaussianClasses([[0] * d, [float(os.environ.copy()["SHIFT"])] * d])

@plugin.method
def biased(means):
    bias = float(os.environ.copy()["BIAS"])
    return plugin.LinearRule(means[1] - means[0], means.mean(axis=0), bias)

@plugin.method
def steady(means):
    return plugin.LinearRule(means[1] - means[0], means.mean(axis=0))
"""


@pytest.mark.parametrize(
    ("variable", "recomputed"), [("BIAS", {"biased"}), ("SHIFT", {"biased", "steady"})]
)
def test_a_resume_catches_what_no_hash_can_see(variable, recomputed, tmp_path, monkeypatch, capsys):
    (tmp_path / "mine.py").write_text(PLUGIN)
    keys = {"plugins": ["mine.py"], "model": "shifted", "methods": ["biased", "steady"]}
    grid = write_grid(tmp_path, keys | {"d": [2, 4], "n": 30, "eta": 0.2, "repetitions": 4})
    for name in ("BIAS", "SHIFT"):
        monkeypatch.setenv(name, "1")
    run_here(grid, out := tmp_path / "out")
    run_here(grid, out)
    assert not (out / "superseded").exists()
    monkeypatch.setenv(variable, "2")
    # In this process a model's population is kept between runs, unless the run forgets it.
    run_here(grid, out)
    assert "no longer gives the value that is stored" in capsys.readouterr().err
    assert {name.partition("@")[0] for name in stored(out / "superseded").method} == recomputed
    assert_same_bits(out, run_here(grid, tmp_path / "fresh").path)


OUTSIDE = """
import sys
import numpy as np
from mcengine import plugin

@plugin.method
def from_file(d, means, bias=0.0):
    with open(sys.outside["file"]) as file:
        return plugin.LinearRule(np.ones(d), means.mean(axis=0), bias + float(file.read()))

class FromMemory:
    def __init__(self, bias):
        self.bias = bias

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.where(X[:, 0] + self.bias + sys.outside["shift"] > 0, 1, -1)
"""
FREE = {"bias": {"from": 0.0, "to": 3.0}}


@pytest.mark.parametrize(
    "method",
    [
        {"name": "from_file", **FREE},
        {"name": "from_memory", "estimator": "mine.py:FromMemory", "sweep": FREE},
    ],
)
def test_a_search_meets_no_stale_row_in_a_later_round(method, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(OUTSIDE)
    keys = {"plugins": ["mine.py"], "methods": [method], "d": 1, "n": 200, "eta": 0, "snr": 3}
    find = {"largest": "bias", "target": 0.05, "tolerance": 0.1}
    grid = write_grid(tmp_path, keys | {"find": find, "max_repetitions": 8, "n_test": 500})
    for shift in (0.0, 0.03):
        (file := tmp_path / "shift").write_text(str(shift))
        monkeypatch.setattr("sys.outside", {"file": file, "shift": shift}, raising=False)
        run_here(grid, tmp_path / "out")
    assert_same_bits(tmp_path / "out", run_here(grid, tmp_path / "fresh").path)
