"""A table as the model, from the grid to the report."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import mcengine
from mcengine.cluster.node import Order
from mcengine.engine.block import Job
from mcengine.engine.metrics.base import Metric
from mcengine.engine.populations.base import concatenate
from mcengine.engine.problem import Problem
from mcengine.errors import UsageError
from mcengine.grid.catalog import Catalog
from mcengine.grid.reading import read_grid
from mcengine.tasks.blocks import Block
from mcengine.tasks.forecast import check_memory
from tests.support.runs import ROOT, assert_same_bits, cli, run_here, stored, write_grid

ROWS = 300
MODEL = {"name": "table", "path": "t.csv", "target": "y"}
GRID = {"model": MODEL, "methods": ["lda"], "n": 100, "repetitions": 3}


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """The column `key` tells the rows apart."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y = np.sort(rng.random(ROWS) < 0.4)
    frame = pd.DataFrame(
        {
            "key": np.arange(ROWS) + 0.5,
            "size": np.where(rng.random(ROWS) < 0.2, np.nan, rng.normal(y)),
            "colour": rng.choice(np.array(["red", "green", "blue", "pink", None]), ROWS),
            "flag": rng.random(ROWS) < 0.3 + 0.3 * y,
            "y": np.where(y, "yes", "no"),
        }
    )
    frame.to_csv("t.csv", index=False)
    return frame


def cell_with(**keys):
    return read_grid(GRID | keys).experiments[0].cells[0]


def split(repetition=0, cell=None, **keys):
    problem = Problem(cell or cell_with(**keys), 0)
    setting = problem.setting(repetition)
    parts = (
        problem.training_chunks(setting, repetition),
        problem.test_chunks(problem.at_test_time(setting), repetition),
    )
    return [concatenate(list(chunks)) for chunks in parts]


def positions(rows):
    return rows.x[:, 0].astype(int)


def test_each_repetition_splits_all_rows_anew(table):
    trained, cell = np.zeros(ROWS), cell_with()
    for repetition in range(40):
        training, test = map(positions, split(repetition, cell))
        assert len(training) == 100
        assert sorted([*training, *test]) == list(range(ROWS))
        trained[training] += 1
    # Each row trains Bin(40, 1/3) times.
    assert trained.var() == pytest.approx(40 * 2 / 9, rel=0.3)
    training, test = map(positions, split(n_test=50))
    assert (len(test), len({*training, *test})) == (50, 150)


def test_the_encoding_is_that_of_pandas(table):
    rows = concatenate(split())
    rows = rows.take(np.argsort(positions(rows)))
    indicators = pd.get_dummies(table.colour, drop_first=True, dtype=float)
    indicators[table.colour.isna()] = np.nan
    expected = np.column_stack([table.key, table["size"], indicators, table.flag]).astype(float)
    np.testing.assert_array_equal(np.where(rows.observed, rows.x, np.nan), expected)
    np.testing.assert_array_equal(rows.positive, table.y == "yes")
    assert not rows.x[~rows.observed].any()


@pytest.mark.parametrize("mechanism", ["mcar", "fixed", "mar", "mnar"])
def test_a_mechanism_adds_gaps_to_whole_columns(table, mechanism):
    cell = cell_with(eta=0.25, mechanism=mechanism)
    samples = [concatenate(split(k, cell)) for k in range(10)]
    rows = concatenate(samples)
    assert (rows.observed[:, 2:5] == rows.observed[:, [2]]).all()
    seen = rows.observed[:, [0, 1, 2, 5]]
    before = table.drop(columns="y").notna().to_numpy()
    assert 1 - seen.mean() / before.mean() == pytest.approx(0.25, abs=0.02)
    assert not (seen[seen[:, 0]] & ~before[positions(rows)[seen[:, 0]]]).any()
    assert mechanism != "fixed" or not seen.all(axis=1).any()


def test_the_risk_is_scikit_learns_on_the_same_split(table):
    table.dropna().drop(columns="key").assign(key=lambda t: np.sin(t.index)).to_csv("t.csv")
    rows = run_here(GRID, "out").rows()
    for repetition, row in rows.iterrows():
        training, test = split(repetition)
        oracle = LinearDiscriminantAnalysis().fit(training.x, training.positive)
        assert row.risk == pytest.approx(1 - oracle.score(test.x, test.positive), abs=1e-12)
        assert (row.d, row.eta, row.n_test) == (6, 0, len(table.dropna()) - 100)
    assert rows.excess_risk.isna().all()


SPIES = """
import numpy as np
from mcengine import plugin

@plugin.mechanism
def above(X, d, eta):
    assert X.shape in ((300, 4), (1000, 4)) and d == 4 and np.isfinite(X).all()
    assert len(X) == 1000 or len(set(X[:, 0])) == len(X)
    return (X > np.quantile(X, 1 - eta, axis=0)) & (np.arange(d) > 0)

class Memory:
    classes_ = np.array([-1, 1])
    def __init__(self, keys):
        self.keys = keys
    def predict(self, X):
        return np.where(np.isin(X[:, 0], self.keys), 1, -1)

@plugin.method
def memory(X):
    return Memory(X[:, 0])

@plugin.metric
def met(rule, X):
    return len({*rule.keys, *X[:, 0]})

@plugin.metric
def peek(population):
    return 1
"""


def test_users_code_never_meets_a_training_row_in_the_test_set(tmp_path, table):
    (tmp_path / "spies.py").write_text(SPIES)
    own = {"mechanism": "above", "methods": ["memory"], "metrics": ["met", "peek"], "eta": 0.3}
    assert run_here(GRID | own | {"plugins": ["spies.py"]}, "out").complete
    metrics = pd.read_parquet("out/metrics")
    assert list(metrics.value[metrics.metric.str.startswith("met")]) == [ROWS] * 3
    assert metrics.value[metrics.metric.str.startswith("peek")].isna().all()


def test_every_method_that_needs_no_truth_runs_beside_a_simulated_model():
    methods = ["lda", "sparse_lda", "split_lda", "perceptron", "logistic", "em_lda", "em_logistic"]
    keys = {"model": [MODEL, "gaussian"], "d": 3, "separation": 2, "eta": 0.1, "n": [50, 100]}
    study = run_here(GRID | keys | {"methods": methods, "repetitions": 2}, "out")
    assert study.complete
    sizes = study.rows()[["d", "n", "n_test"]].drop_duplicates().to_numpy().tolist()
    assert sorted(sizes) == [[3, 50, 10_000], [3, 100, 10_000], [6, 50, 250], [6, 100, 200]]


@pytest.mark.parametrize("mechanism", ["mcar", "mar", "mnar"])
def test_neither_origin_nor_unit_changes_a_risk(table, mechanism):
    rare = np.where(np.arange(ROWS) % 25, np.nan, np.cos(table.key))
    plain = table.assign(key=np.sin(table.key), rare=rare)
    moved = plain.assign(key=plain.key * 1e3 - 5, size=plain["size"] / 2.54 + 37, rare=rare + 37)
    methods = ["lda", "sparse_lda", "perceptron", {"name": "logistic", "impute": "mean"}]
    grid = GRID | {"methods": methods, "n": 20, "eta": 0.2, "mechanism": mechanism}
    risks = []
    for name, each in ("plain", plain), ("moved", moved):
        each.to_csv("t.csv", index=False)
        risks.append(run_here(grid, name).rows().sort_values(["method", "repetition"]).risk)
    np.testing.assert_array_equal(*risks)


def test_majority_errs_on_the_rows_of_the_other_class():
    rows = run_here(GRID | {"methods": ["majority"], "n": 5, "repetitions": 8}, "out").rows()
    cell, answers = cell_with(n=5), set()
    for row in rows.itertuples():
        training, test = split(row.repetition, cell)
        answers.add(answer := training.positive.mean() > 0.5)
        assert row.risk == pytest.approx(np.mean(test.positive != answer))
    assert len(answers) == 2


def test_rates_by_column_and_other_gaps_at_test_time():
    rates = {"name": "per_feature", "rates": [0, 0, 1, 0.5]}
    training, test = split(test={"mechanism": rates})
    assert training.observed[:, 5].all()
    assert sorted([*positions(training), *positions(test)]) == list(range(ROWS))
    assert not test.observed[:, 2:5].any()
    assert test.observed[:, 5].mean() == pytest.approx(0.5, abs=0.15)


def test_every_metric_has_a_value_or_is_null():
    names = [each.name for each in Catalog().every(Metric)]
    assert run_here(GRID | {"metrics": names, "repetitions": 1, "eta": 0.2}, "out").complete
    values = pd.read_parquet("out/metrics").set_index("metric").value
    assert set(values.index) >= set(names)
    assert 0.5 < values["auc"] < 1
    assert np.isnan(values["probability_mae"])


def test_sizes_that_follow_from_the_table_are_no_axes():
    grid = read_grid(GRID | {"n": [50, 100, 299, 1000]})
    assert grid.experiments[0].cells.axes == ["n"]
    assert "2 cells skipped, since n and the test rows must fit into the 300" in grid.notices()[0]
    assert read_grid(GRID | {"n_test": [20, 30], "d": 6}).experiments[0].cells.axes == ["n_test"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": "table"}, 'needs target: write { name = "table", target = …'),
        ({"model": MODEL | {"path": "u.csv"}}, "cannot be read: No such file"),
        ({"d": 4}, "d must be left out, since the data have d = 6"),
        ({"n": 300}, "must fit into the 300 rows"),
        ({"n": None}, "n is required"),
        ({"n": {"from": 1, "to": 250, "points": 250}}, "more than 200 values"),
        ({"separation": 2}, "separation means nothing"),
        ({"methods": ["bayes"]}, "no Bayes rule is known"),
    ],
)
def test_mistakes_are_named(keys, cause):
    with pytest.raises(UsageError) as caught:
        read_grid(GRID | keys)
    assert cause in str(caught.value)


def test_it_counts_by_content_and_the_folder_needs_no_original(tmp_path, table):
    run_here(GRID, "first")
    table.rename(columns={"size": "Size"}).to_parquet("other.parquet")
    run_here(GRID | {"model": MODEL | {"path": "other.parquet"}}, "second", workers=2)
    assert_same_bits("first", "second")

    table.loc[7, "size"] = 0.123
    table.to_csv("t.csv", index=False)
    run_here(GRID, "first")
    assert stored("first").cell.nunique() == 2

    (tmp_path / "other.parquet").unlink()
    moved = shutil.move("second", "moved")
    grid = tmp_path / moved / "grid.toml"
    grid.write_text(grid.read_text().replace("repetitions = 3", "repetitions = 5"))
    assert len(run_here(grid, moved).rows()) == 5
    assert cli("replay", moved).returncode == 0
    # Loading reads none of the table's rows, so it is quick for any size.
    next(tmp_path.glob("moved/inputs/*.npy")).unlink()
    assert mcengine.load(moved).complete


def test_a_worker_gets_the_rows_once_apart_from_its_tasks_and_needs_no_pandas():
    grid = read_grid(GRID)
    experiment = grid.experiments[0]
    block = Block(experiment.cells[0], 0, (Job(experiment.methods[0]),), range(1), (range(1),), 0)
    (file,) = block.data_files
    task = pickle.dumps(block)
    assert len(task) < 4000 < len(file.content())
    # As on another machine, the launcher's file is out of reach.
    parcel = pickle.dumps((Order.of([block]), [file.content()]))
    script = (
        "import pickle, sys\n"
        "order, contents = pickle.load(sys.stdin.buffer)\n"
        "object.__setattr__(*order.blocks[0].data_files, 'source', None)\n"
        "outcomes = [order.fulfil(lambda digest: contents.pop()) for _ in range(2)]\n"
        "assert all(each.rows and not each.failures for each in outcomes)\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], input=parcel, check=True, cwd=ROOT)
    assert check_memory(grid, 2e9) < 3e8


def test_the_report_describes_the_table_as_text(tmp_path, table):
    table.rename(columns={"size": "<b>size"}).to_csv("t.csv", index=False)
    run_here(write_grid(tmp_path, GRID), "out", report=True)
    page = (tmp_path / "out/report/index.html").read_text(encoding="utf-8")
    gaps = table.drop(columns="y").isna()
    assert "300 rows and, beside the target, 4 columns, which give d = 6" in page
    assert f"{gaps.to_numpy().mean():.1%} are gaps, and {gaps.any(axis=1).mean():.1%}" in page
    assert f"<td>{(table.y == 'yes').mean():.1%}</td>" in page
    assert f"<td>&lt;b&gt;size, colour</td><td>{(gaps['size'] & gaps.colour).sum()}</td>" in page
    assert "<b>size" not in page


def test_the_example_needs_only_what_init_writes(tmp_path):
    assert cli("init", "table").returncode == 0
    grid = tmp_path / "grid.toml"
    grid.write_text(grid.read_text().replace("repetitions = 100", "repetitions = 2"))
    rows = run_here(grid, "out").rows()
    risks = rows.query("n == 240 and eta == 0").groupby("method").risk.mean()
    assert risks.pop("majority") > 0.4
    assert risks.mean() < 0.15


@pytest.mark.parametrize("eta", [0, 0.2])
def test_the_methods_paragraph_names_a_mechanism_only_if_it_hid_something(tmp_path, eta):
    page = run_here(GRID | {"eta": eta}, tmp_path / "out").report().read_text(encoding="utf-8")
    assert ("[mcar]" in page) == (eta > 0)
