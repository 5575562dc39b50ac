import pandas as pd
import pytest

import mcengine
from tests.support.runs import run_here, write_grid

CLAIM = """
from mcengine import plugin

@plugin.claim(method="lda")
def tiny(n):
    "The excess is next to nothing."
    return 1e-3 / n
"""
SHARED = {"d": 20, "s": 4, "eta": 0.3, "separation": 3, "plugins": ["claim.py"]}
SIZES = {"from": 200, "to": 100_000, "scale": "log"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("answers")).joinpath("claim.py").write_text(CLAIM)
    rows = {"name": "<rows>", "methods": ["lda", "sparse_lda"], "n": SIZES}
    rows["find"] = {"smallest": "n", "target": 0.001}
    worst = {"name": "worst", "methods": ["lda"], "n": SIZES, "eta": {"from": 0.1, "to": 0.5}}
    worst["find"] = {"worst": "tiny", "cells": 30}
    return run_here(write_grid(folder, SHARED | {"experiment": [rows, worst]}), folder / "out")


def test_the_page_gives_each_answer_with_its_figure_and_counterexample(study):
    report, answers = study.report().parent, study.answers()
    text = (report / "index.html").read_text(encoding="utf-8")
    assert answers.verdict.tolist() == ["found", "found", "violated"]
    assert study.experiments == ["<rows>", "worst"] and "<rows>" not in text
    assert all(each in text and each in study._repr_html_() for each in answers.sentence)
    assert "The grid that shows it" in text and "Who won" not in text
    assert {path.stem for path in report.glob("figures/*")} == {"01-rows-1", "02-worst-1"}
    assert pd.read_parquet(report / "answers.parquet").equals(answers)
    assert study.answers("<rows>").eval("n == value").all()


def test_the_cells_of_a_search_can_be_plotted(study):
    with pytest.raises(mcengine.Error, match="one with methods=, from lda, sparse_lda"):
        study.plot(experiment="<rows>")
    (marks,) = study.plot("n * eta", experiment="worst").axes[0].lines[:1]
    cells = study.rows("worst").query("seed == 0").drop_duplicates("cell")
    assert marks.get_linestyle() == "None"
    assert marks.get_xdata() == pytest.approx(sorted(cells.n * cells.eta))
