import errno
import json
import os
import shutil
import stat

import pandas as pd
import pytest

import mcengine
from mcengine.engine.cell import DEFAULTS
from mcengine.errors import UsageError
from mcengine.reports.analysis import precision
from mcengine.study.replaying import replay
from tests.support.runs import run_here, stored, write_grid

PLUGIN = """
from mcengine import plugin

BIAS = 0.25

@plugin.method
def centroids(means, shrink=1.0):
    return plugin.LinearRule(shrink * (means[1] - means[0]), centre=means.mean(axis=0), bias=BIAS)

@plugin.claim(method="centroids")
def rate(d, n):
    return d / n
"""
GRID = {
    "plugins": ["mine.py"],
    "methods": ["lda", {"name": "centroids", "shrink": [0.5, 1], "label": "Mine"}],
    "d": [3, 6],
    "n": ["10 * d", 45],
    "eta": 0.3,
    "test": {"eta": [0.1, 0.3]},
    "snr": 1,
    "metrics": ["auc"],
    "repetitions": 3,
}


@pytest.fixture
def study(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    return run_here(write_grid(tmp_path, GRID), tmp_path / "out")


def test_load_needs_neither_the_grid_nor_the_code_nor_the_defaults(study, monkeypatch):
    before = (
        study.rows(),
        study.summary(),
        study.claims(),
        str(study.table("risk", ["method", "d", "n"], "test_eta")),
    )
    (study.path / "grid.toml").write_text("this is no grid")
    (study.path / "mine.py").write_text("raise SystemExit")
    monkeypatch.setitem(DEFAULTS, "evaluation", "test_set")
    again = mcengine.load(study.path)
    for ours, theirs in zip((again.rows(), again.summary(), again.claims()), before, strict=False):
        pd.testing.assert_frame_equal(ours, theirs)
    assert str(again.table("risk", ["method", "d", "n"], "test_eta")) == before[3]
    assert again.complete and len(again.rows()) == len(stored(study.path))


def test_the_record_holds_the_options_that_the_grid_left_at_their_defaults(study):
    (experiment,) = json.loads((study.path / "study.json").read_text())["experiments"]
    assert experiment["methods"][0]["options"]["covariance_estimate"] == "known"


def test_a_damaged_record_is_named_and_a_run_writes_it_anew(study, tmp_path):
    (study.path / "study.json").write_text("{")
    with pytest.raises(UsageError, match="The rows are safe"):
        mcengine.load(study.path)
    run_here(tmp_path / "grid.toml", study.path)
    assert mcengine.load(study.path).complete


def test_an_edit_of_the_folders_own_plugin_counts(study, tmp_path, capsys):
    before = study.rows()
    sent = shutil.copytree(study.path, tmp_path / "elsewhere/sent")
    (tmp_path / "mine.py").unlink()
    assert (sent / "mine.py").read_text() == PLUGIN
    (sent / "mine.py").write_text(PLUGIN.replace("0.25", "2.5"))
    assert replay(sent, None, None, 100).mismatches
    after = mcengine.run(sent / "grid.toml", workers=1, report=False).rows()
    ours = before.method == "lda"
    assert (after.risk[ours] == before.risk[ours]).all()
    assert (after.risk[~ours] != before.risk[~ours]).all()
    assert "centroids has changed since the last run" in capsys.readouterr().err


def test_an_edit_in_the_folder_is_not_lost_to_a_run_of_the_original(study, tmp_path):
    (study.path / "mine.py").write_text(PLUGIN + "# my note\n")
    run_here(tmp_path / "grid.toml", study.path)
    (aside,) = (study.path / "superseded").glob("*mine.py")
    assert aside.read_text().endswith("# my note\n")
    assert (study.path / "mine.py").read_text() == PLUGIN


@pytest.mark.parametrize("place", ["../common code/mine.py", "metrics/mine.py", "ABSOLUTE"])
def test_a_plugin_from_anywhere_travels_with_the_folder(place, tmp_path):
    (home := tmp_path / "home/work").mkdir(parents=True)
    place = place.replace("ABSOLUTE", str(tmp_path / "home/mine.py"))
    (home / place).parent.mkdir(exist_ok=True)
    (home / place).write_text(PLUGIN)
    before = run_here(write_grid(home, GRID | {"plugins": [place]}), tmp_path / "out").rows()
    shutil.rmtree(tmp_path / "home")
    pd.testing.assert_frame_equal(run_here(tmp_path / "out/grid.toml", None).rows(), before)
    assert len(pd.read_parquet(tmp_path / "out/metrics")) == len(before)


@pytest.mark.parametrize("code", [errno.EINVAL, errno.EACCES, errno.ENOTSUP])
def test_a_share_that_cannot_sync_a_folder_takes_a_run(code, tmp_path, monkeypatch):
    def sync(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", sync)
    assert run_here({"methods": ["lda"], "d": 3, "n": 20, "eta": 0.3, "snr": 1}, tmp_path).complete


def test_a_stricter_stopping_rule_leaves_a_finished_study_whole(tmp_path, monkeypatch):
    keys = {"methods": ["lda"], "d": 5, "n": 50, "eta": 0.3, "snr": 1, "repetitions": 10}
    rows = len(run_here(keys | {"precision": 0.2}, tmp_path).rows())
    assert rows > 10
    monkeypatch.setattr(precision, "_precise_enough", lambda finding, _: finding.mean < 0)
    again = mcengine.load(tmp_path)
    assert again.complete and len(again.rows()) == rows


def test_a_folder_that_has_lost_its_record_is_not_called_empty(tmp_path):
    run_here({"methods": "bayes", "d": 1, "eta": 0, "snr": 1, "repetitions": 1}, tmp_path)
    (tmp_path / "study.json").unlink()
    with pytest.raises(UsageError, match="The rows are safe"):
        mcengine.load(tmp_path)
