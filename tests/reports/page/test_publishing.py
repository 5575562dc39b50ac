import shutil
from pathlib import Path

import pytest

import mcengine
from mcengine.engine.methods.lda import LDA
from mcengine.reports.page import building, publishing
from mcengine.study import analysis, exact_means
from tests.support.runs import run_here

CELL = {"methods": ["lda"], "d": 4, "n": 500, "eta": 0.3, "snr": 1, "repetitions": 3}


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_report_is_drawn_again_only_if_it_would_change(tmp_path, monkeypatch):
    built, out = [], tmp_path / "out"

    def write_report(staged, *_):
        built.append(staged)
        (staged / "index.html").write_text("page")

    def is_drawn(grid):
        built.clear()
        run_here(grid, out).report()
        return bool(built)

    monkeypatch.setattr(building, "write_report", write_report)
    assert is_drawn(CELL) and not is_drawn(CELL)
    grid = CELL | {"n": [500, 600]}
    assert is_drawn(grid) and is_drawn(CELL) and is_drawn(CELL | {"plot": {"y": "risk"}})
    assert is_drawn(CELL | {"title": "Mine"}) and is_drawn(grid)
    (out / "report/index.html").write_text("torn")
    assert is_drawn(grid) and not is_drawn(grid)
    shutil.rmtree(out / "report")
    assert is_drawn(grid)

    earlier = mcengine.load(out)
    run_here(CELL, out)
    earlier.report()
    assert is_drawn(CELL)

    monkeypatch.setattr(LDA, "expected_excess", None)
    assert mcengine.load(out).summary().expected.notna().any()
    monkeypatch.setattr(LDA, "expected_excess", lambda *_: 0.1)
    monkeypatch.setattr(analysis, "_software", lambda: "another release")
    assert is_drawn(CELL) and 0.1 in mcengine.load(out).summary().expected.tolist()


def test_workers_write_the_same_report(tmp_path, monkeypatch):
    run_here(CELL | {"n": [500, 600, 700]}, tmp_path)
    monkeypatch.setattr(analysis, "usable_cores", lambda: 2)
    monkeypatch.setattr(analysis, "_HELPERS_COST", 0)
    monkeypatch.setattr(exact_means, "_BATCH", 1)
    reports = []
    for workers in (1, 2):
        analysis.Analysis.of_folder(tmp_path).build_report(workers)
        reports.append(contents(tmp_path / "report"))
        shutil.rmtree(tmp_path / "report")
    assert reports[0] == reports[1]


@pytest.mark.parametrize("held", ["summary.csv", "figures/01-a-1.pdf", "figures/01-a-2.pdf"])
def test_a_file_that_a_viewer_holds_leaves_the_old_report_whole(tmp_path, monkeypatch, held):
    def publish(text, *names):
        (staged := tmp_path / text).mkdir(exist_ok=True)
        for name in ("index.html", "summary.csv", "figures/01-a-1.pdf", *names):
            for room in publishing.ROOMS:
                (staged / room).mkdir(exist_ok=True)
            (staged / name).write_text(text)
        publishing.publish(staged, report, text, text)

    def as_on_windows(source, target, replace=Path.replace):
        if report / held in (source, target):
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    report = tmp_path / "report"
    publish("old", "figures/01-a-2.pdf")
    (report / "figures/mine.pdf").write_text("mine")
    before = contents(report)
    with (
        monkeypatch.context() as patched,
        pytest.raises(mcengine.Error, match="has this file open"),
    ):
        patched.setattr(Path, "replace", as_on_windows)
        publish("new", "figures/01-a-0.pdf")
    assert contents(report) == before and publishing.stamped_note(report, "old") == "old"
    publish("new")
    names = {path.name: text for path, text in contents(report).items() if path.suffix == ".pdf"}
    assert names == {"01-a-1.pdf": b"new", "mine.pdf": b"mine"}
