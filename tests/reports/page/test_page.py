import csv
import re
import shutil
import warnings
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

import mcengine
from mcengine.cli import main
from mcengine.grid.reading import read_grid
from mcengine.reports.figures.layout import choose_layout
from mcengine.reports.page.comparisons import side_by_side
from mcengine.reports.view.dimensions import Selection
from tests.support.runs import ROOT, run_here, write_grid

CELL = {"methods": ["lda"], "d": 4, "n": 50, "eta": 0.3, "snr": 1, "repetitions": 3}
NAMES = ["=1+1", "../../<script>alert(1)</script>", "$x_1^{$ é/研究"]
QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-sync"


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    shutil.copy(ROOT / "tests/data/format_1/own.py", folder)
    methods = ["lda", *({"name": n, "estimator": "own.py:Sum"} for n in ("_$a^{$", "@SUM(<b>)"))]
    experiments = [
        {"name": NAMES[0], "methods": methods, "n": [10, 50], "n_test": 50},
        {"name": NAMES[1], "methods": ["bayes"], "d": [3, 2000], "snr": [0.1, 9], "eta": [0, 0.4]},
        {"name": NAMES[2], "methods": ["perceptron"], "d": 20},
        {"model": "logistic", "methods": ["logistic"], "coefficients": [2, 1]},
        {"model": "balls", "measure": "separability", "centers": ["gaussian", "diagonal"]},
        {"d": [2, 9], "covariance": ["identity", "ar1"], "correlation": [0.1, 0.2, 0.3]},
    ]
    settings = dict(mpl.rcParams)
    study = run_here(write_grid(folder, CELL | {"experiment": experiments}), folder / "out")
    with warnings.catch_warnings(action="error"):
        page = study.report()
    assert dict(mpl.rcParams) == settings
    return page


def test_names_stay_text(awkward):
    report = awkward.parent
    assert "<script" not in awkward.read_text(encoding="utf-8")
    files = [path.name for path in (report / "figures").iterdir()]
    assert all(re.fullmatch(r"[a-z0-9-]+\.(svg|pdf)", name) for name in files)
    assert {name[:2] for name in files} == {f"{number:02d}" for number in range(1, 7)}
    assert "<!-- _$a^{$ -->" in (report / "figures/01-1-1-1.svg").read_text(encoding="utf-8")
    with (report / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(row[key].startswith(("=", "@")) for row in rows for key in row)
    assert {"'=1+1", *NAMES[1:]} < {row["experiment"] for row in rows}
    table = pd.read_parquet(report / "summary.parquet")
    assert set(NAMES) < set(table.experiment)
    assert [float(row["mean"]) for row in rows] == table["mean"].tolist()


def test_cautions_are_shown(awkward):
    text = awkward.read_text(encoding="utf-8")
    assert "Values below 1e−300" in text
    assert "fall back to the majority class" in text


def test_the_words_tell_a_baseline_from_its_pattern_by_pattern_rule(tmp_path):
    methods = [
        {"name": "lda", "impute": ["none", "zero"]},
        {"name": "lda", "covariance_estimate": "diagonal"},
        {"name": "perceptron", "impute": ["none", "mean"]},
    ]
    study = run_here(CELL | {"methods": methods, "d": 8, "n": 100}, tmp_path)
    text = study.report().read_text(encoding="utf-8")
    assert "discriminant analysis [lda(covariance_estimate=diagonal)]" in text
    assert re.search(r"a single LDA after filling each gap with zero[^[]*\[lda\(impute=zero", text)
    assert "per pattern [perceptron]" in text
    assert "the training mean of its column [perceptron(impute=mean)]" in text
    assert re.search(r"majority class in 1 cell \([^)]*\) for perceptron, and up to", text)


def test_a_bound_that_all_lines_share_is_drawn_once(tmp_path):
    grid = {"d": 5000, "s": 10, "n": [1000, 100_000], "eta": [0.1, 0.5, 0.9]}
    plot = {"x": "n", "color": "eta", "curves": ["bound"]}
    run_here(CELL | grid | {"snr": [0.9486833, 1.2649111], "plot": plot}, tmp_path, report=True)
    figure = next(Path(tmp_path, "report/figures").glob("*.svg")).read_text(encoding="utf-8")
    dashed = re.findall(r'clip-path="[^"]*" style="[^"]*dasharray[^"]*stroke: (#\w+)', figure)
    assert dashed == ["#000000"] * 2


def test_the_page_loads_with_no_request_and_no_error(awkward):
    browser_names = ("chromium", "chromium-browser", "google-chrome")
    if not (chromium := next(filter(None, map(shutil.which, browser_names)), None)):
        pytest.skip("needs Chromium on the PATH; .ci/run installs it")
    requests, complaints = [], []
    with sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in (*QUIET.split(), "disable-component-update")]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: complaints.append(message))
        page.goto(awkward.as_uri())
        assert page.locator("main h2").all_inner_texts()[:3] == NAMES
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth > 0).length") >= 6
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for width in (1200, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [awkward.as_uri()]
    assert not complaints


def test_one_cell_one_repetition_and_a_study_with_rows_missing(tmp_path):
    study = run_here(CELL | {"repetitions": 1}, tmp_path)
    assert ">Complete<" in study.report().read_text(encoding="utf-8")
    assert study.summary().query("metric == 'risk'").se.isna().all()
    kept = set(tmp_path.glob("risk/*"))
    more = {"n": [50, 60], "methods": ["lda", "sparse_lda"]}
    for keys, text in ((more, "1 of 12 rows"), ({"n": 70}, "0 of 3 rows")):
        run_here(CELL | keys, tmp_path)
        for part in set(tmp_path.glob("risk/*")) - kept:
            part.unlink()
        assert text in mcengine.load(tmp_path).report().read_text(encoding="utf-8")
    assert not list((tmp_path / "report/figures").iterdir())


def test_plot_changes_the_figure_and_recomputes_nothing(tmp_path):
    grid = CELL | {"n": [10, 50, 90], "eta": [0.1, 0.2]}
    run_here(grid, tmp_path)
    parts = sorted((tmp_path / "risk").iterdir())
    run_here(grid | {"plot": {"x": "eta", "facet": "n", "y": "risk"}}, tmp_path, report=True)
    assert sorted((tmp_path / "risk").iterdir()) == parts
    figure = next(Path(tmp_path, "report/figures").glob("*.svg")).read_text(encoding="utf-8")
    assert all(f"<!-- {text} -->" in figure for text in ("missing share η", "risk", "n = 90"))


@pytest.mark.parametrize(
    ("example", "roles"),
    [
        ("flagship", ("n", "method", "separation", "eta", 3)),
        ("compare", ("n", "method", "mechanism", None, 1)),
    ],
)
def test_the_automatic_layout(example, roles):
    (experiment,) = read_grid(ROOT / f"examples/{example}.toml").experiments
    layout = choose_layout(experiment, experiment.plot, Selection.whole(experiment))
    assert (layout.x, layout.color, layout.column, layout.row, layout.pages.total) == roles


def test_an_experiment_shows_no_metric_that_only_its_neighbour_has(tmp_path):
    run_here(CELL | {"methods": ["lda", "sparse_lda"]}, tmp_path)  # so that they share a part
    experiments = [{"name": "dense"}, {"name": "sparse", "methods": ["sparse_lda"]}]
    study = run_here(CELL | {"experiment": experiments}, tmp_path)
    assert 2 in {pd.read_parquet(part).method.nunique() for part in tmp_path.glob("risk/part-*")}
    assert ["n_selected" in each.findings for each in study._analysis.summaries] == [False, True]


@pytest.mark.parametrize(
    ("keys", "columns", "left_out"),
    [
        ({"n": [10, 20], "methods": ["lda", {"name": "sparse_lda", "scale": [1, 2]}]}, "n = 10", 0),
        ({"eta": {"from": 0.1, "to": 0.9, "points": 7}, "n": list(range(10, 40))}, "lda", 10),
    ],
)
def test_the_methods_stand_side_by_side_in_a_table_of_bounded_size(
    tmp_path, keys, columns, left_out
):
    study = run_here(CELL | {"methods": ["lda", "sparse_lda"], "repetitions": 2} | keys, tmp_path)
    (outcome,) = study._analysis.outcomes
    sheet, rest = side_by_side(outcome.summary, outcome)
    assert (sheet.headings()[sheet.stubs], rest) == (columns, left_out)
    entries = [entry.text for line in sheet.body for entry in line[sheet.stubs :]]
    assert all("±" in text for text in entries)
    assert len(entries) == len(study.ranking()) - 2 * left_out


HUGE = """
from mcengine import plugin

@plugin.metric
def huge(y, eta):
    return 1.79e308 * (0.9 + 0.1 * (y == 1).mean()) * (1 if eta < 0.2 else -1)
"""


def test_huge_values_and_control_characters_stay_out_of_the_way(tmp_path):
    (tmp_path / "huge.py").write_text(HUGE)
    grid = CELL | {"plugins": ["huge.py"], "metrics": ["huge"], "eta": [0.1, 0.3], "n": 500}
    grid |= {"title": "\x1b[2J", "experiment": [{"name": "red\x1b[31m", "plot": {"y": "huge"}}]}
    command = ["run", str(write_grid(tmp_path, grid)), "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(main, [*command, "--workers", "1"], color=True)
    assert done.exit_code == 0 and r"red\x1b[31m" in done.output and "overflow" not in done.output
    report, study = tmp_path / "out/report", mcengine.load(tmp_path / "out")
    files = [report / "index.html", *report.glob("*/*.svg"), *report.glob("*/*.tex")]
    texts = [done.output, study._repr_html_(), *(x.read_text(encoding="utf-8") for x in files)]
    assert not any("\x1b" in text for text in texts) and "<table>" in study._repr_html_()
    assert study.plot().axes[0].get_ylabel() == "huge / 10³⁰⁰"
    assert "×10³⁰⁸" in str(study.table("huge", "eta"))


def test_a_claim_that_is_open_in_some_cells_is_not_said_to_hold(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from mcengine import plugin\n"
        "@plugin.claim(method='logistic', metric='risk')\n"
        "def mine(n):\n"
        "    return 0.45 if n > 100 else 0.01\n"
    )
    grid = {"plugins": ["mine.py"], "methods": ["logistic"], "d": 2, "n": [100, 200]}
    grid |= {"eta": 0.3, "separation": 3, "repetitions": 5, "test": {"eta": [0.1, 0.2]}}
    page = run_here(write_grid(tmp_path, grid), tmp_path / "out").report().read_text("utf-8")
    assert ">inconclusive in part<" in page and "n = 100, test η = 0.2" in page


def test_tuned_values_are_counted(tmp_path):
    tuned = {"name": "sparse_lda", "tune": {"scale": [1, 50, 60]}, "tune_by": "oracle"}
    study = run_here(CELL | {"methods": [tuned], "n": 500}, tmp_path)
    text = study.report().read_text(encoding="utf-8")
    assert "<td>scale</td><td>1</td><td>1: 100%</td>" in text and "A wider range may" in text
