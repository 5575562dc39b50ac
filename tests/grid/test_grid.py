import resource
import subprocess
import sys

import numpy as np
import pytest

from mcengine.engine.cell import cell_name
from mcengine.errors import UsageError
from mcengine.grid.reading import read_grid
from mcengine.tasks.forecast import check_memory, fallback_warnings
from tests.support.kernels import cell_of
from tests.support.runs import ROOT, write_grid

BASE = {"methods": ["lda"], "d": 10, "n": 100, "eta": 0.3, "snr": 1}


def cells(grid, index=0):
    table = read_grid(grid).experiments[index].cells
    listed = [table[i] for i in range(len(table))]
    assert [cell.id for cell in listed] == list(map(cell_name, table.ids.tolist()))
    return listed


def refusal(grid):
    with pytest.raises(UsageError) as caught:
        read_grid(grid)
    return str(caught.value)


@pytest.mark.parametrize(
    "same",
    [
        {"snr": 1.0, "d": 10.0, "n": 1e2},
        {"snr": None, "lambda": 1},
        {"eta": [0.3, 0.1 + 0.2, 0.3]},
        {"eta": {"from": 0.3, "to": 0.3, "points": 4}},
        {"s": 10, "sigma": 1, "prior": 0.5, "offset": -0.0, "patterns": 64, "n_test": 1e4},
        {"model": "Gaussian", "mechanism": "MCAR", "methods": "LDA", "evaluation": "auto"},
        {"d": np.int64(10), "eta": np.array([0.3]), "n": range(100, 101)},
    ],
)
def test_equal_values_are_one_cell(same):
    assert [cell.id for cell in cells(BASE | same)] == [cell_of(10, n=100, eta=0.3, snr=1.0).id]


def test_ranges_and_close_values():
    etas = [cell.eta for cell in cells(BASE | {"eta": {"from": 0, "to": 0.9, "points": 10}})]
    assert etas == [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
    sizes = {"from": 100, "to": 100_000, "points": 7, "scale": "log"}
    assert [c.n for c in cells(BASE | {"n": sizes})] == [100, 316, 1000, 3162, 10**4, 31623, 10**5]
    assert [c.d for c in cells(BASE | {"d": {"from": 1, "to": 4, "points": 3}})] == [1, 3, 4]
    assert [c.d for c in cells(BASE | {"d": {"from": 1, "to": 3, "points": 50}})] == [1, 2, 3]
    offsets = {"from": -0.1, "to": 0.2, "points": 4}
    assert [cell.offset for cell in cells(BASE | {"offset": offsets})] == [-0.1, 0, 0.1, 0.2]
    assert len({cell.id for cell in cells(BASE | {"eta": [1e-5, 1.4e-5]})}) == 2


def test_a_key_multiplies_only_the_cells_that_it_applies_to():
    found = cells(BASE | {"covariance": ["identity", "ar1"], "correlation": [0.2, 0.5]})
    pairs = [(cell.covariance, cell.correlation) for cell in found]
    assert pairs == [("identity", None), ("ar1", 0.2), ("ar1", 0.5)]


def test_defaults_and_the_signal_that_replaces_its_rival():
    experiments = [{"separation": 2}, {"model": "balls"}, {"methods": ["bayes"]}]
    grid = BASE | {"correlation": 0.5, "n": [10, 20], "experiment": experiments}
    assert (cells(grid)[0].snr, cells(grid)[0].separation) == (None, 2)
    assert cells(grid, 1)[0].snr is None
    assert [cell.n for cell in cells(grid, 2)] == [None]


def test_impossible_combinations_are_skipped_and_counted():
    grid = read_grid(BASE | {"d": [4, 10], "s": [3, 8], "eta": [0.3, 0.72], "mechanism": "mar"})
    assert len(grid.experiments[0].cells) == 4
    first, second = grid.notices()
    assert "2 cells skipped, since s cannot exceed d" in first
    assert "2 cells skipped, since mar reaches only" in second


def test_method_options_are_axes_and_labels_name_what_differs():
    methods = ["sparse_lda", {"name": "sparse_lda", "scale": [2, 1.5, 1]}]
    methods += [{"name": "perceptron", "impute": ["none", "mean"], "min_count": 5}]
    assert read_grid(BASE | {"methods": methods}).experiments[0].stored_methods == [
        "sparse_lda",
        "sparse_lda(scale=1.5)",
        "sparse_lda(scale=1)",
        "perceptron(min_count=5)",
        "perceptron(impute=mean)",
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("eta = 30", "eta = 30 must be a number from 0 to 1; it is a share, so 30% is 0.3"),
        ("eta = 0,3", "write decimals with a point"),
        ("eta = .3", "a digit before the point"),
        ('eta = "0,3"', "written like 0.25"),
        ("eta = nan", "eta = nan must be a number"),
        ("eta = []", "empty list"),
        ("eta = [0.1, [0.2]]", "holds [0.2]"),
        ("d = 10.5", "d = 10.5 must be a whole number"),
        ("d = 100_001", "from 1 to 100,000"),
        ("n = true", "n = true must be a whole number"),
        ("n = 1e10", "from 1 to 1,000,000,000"),
        (f"n = {10**400}", "from 1 to 1,000,000,000"),
        ("n = 2024-01-01", "must be a whole number"),
        ("seed = -1", "seed = -1 must be"),
        ("seed = [1, 2]", "takes one value"),
        ("repetition = 5", "did you mean repetitions?"),
        ("separation = 2", "snr and separation both set the signal"),
        ("lambda = 2", "the same key"),
        ('eta = { from = 0, to = 1, points = 3, scale = "log" }', "cannot reach 0"),
        ('n = { from = 0, to = 9, points = 3, scale = "log" }', "cannot reach 0"),
        ("n = { from = 1, to = 9, step = 3 }", 'unknown key "step"'),
        ("correlation = 0.5", "correlation means nothing for any cell"),
        ('covariance = "ar1"', "correlation is required"),
        ('covariance = "equicorrelated"\ncorrelation = -0.5', "positive definite"),
        ("mechanism = mcar", "put text in quotes"),
        ("mechanism = “mcar”", "straight quotes"),
        ('methods = ["sparse-lda"]', "did you mean sparse_lda?"),
        ('methods = [{ name = "lda", scale = 2 }]', 'has no option "scale"'),
        ('methods = [{ name = "logistic", ridge = 0 }]', "has ridge = 0"),
        ('methods = ["bayes"]\nmechanism = "mnar"\ncovariance = "ar1"\ncorrelation = 0.5', "Bayes"),
        ('measure = "separability"', "needs the model balls"),
        ('plot = { x = "beta" }', "plot uses beta"),
        ('plot = { curves = ["bound", "slope"] }', 'has curves = "slope", which is not known'),
        ("s = 11", "no cell is possible: s cannot exceed d"),
        ("precision = 0.1\nmax_repetitions = 5", "below repetitions"),
    ],
)
def test_mistakes_are_named(tmp_path, line, cause):
    lines = {key: f"{key} = {value!r}" for key, value in BASE.items()} | {line.split()[0]: line}
    assert cause in refusal(write_grid(tmp_path, "\n".join(lines.values())))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            {"mechanism": "mnar", "measure": "separability", "methods": None, "n": None},
            "needs gaps that ignore X",
        ),
        ({"norm": 3}, 'only measure = "separability" takes a norm'),
        ({"norm": 0.5}, "below 1 there is no norm"),
    ],
)
def test_pairings_that_make_no_sense(keys, cause):
    assert cause in refusal(BASE | {"snr": None, "model": "balls"} | keys)


def test_all_problems_come_at_once_with_their_experiment():
    experiments = [{"name": "a", "eta": 2, "dd": 1}, {"name": "b", "n": 0}, {"name": "b"}]
    lines = refusal(BASE | {"seed": 0.5, "experiment": experiments}).splitlines()
    assert [line.split(":")[0].strip() for line in lines[1:]] == [
        "top level",
        *['experiment "a"'] * 2,
        *['experiment "b"'] * 2,
    ]


def test_a_file_as_windows_saves_it(tmp_path):
    text = (ROOT / "examples/paper.toml").read_text(encoding="utf-8")
    path = tmp_path / "mon étude.toml"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert cells(path, 3) == cells(ROOT / "examples/paper.toml", 3)
    path.write_bytes(text.encode("utf-16"))
    assert "Save it again as UTF-8" in refusal(path)


def test_a_matrix_counts_by_its_content(tmp_path):
    matrix = np.array([[2, 1], [1, 2]])
    np.save(tmp_path / "une matrice é.npy", matrix)
    np.save(tmp_path / "b.npy", np.asfortranarray(matrix, ">f4"))
    np.save(tmp_path / "c.npy", matrix + np.eye(2))
    grid = BASE | {"d": 2, "covariance": ["une matrice é.npy", "b.npy", "c.npy"]}
    assert len(cells(write_grid(tmp_path, grid))) == 2


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ([[1, 2], [2, 1]], "not positive definite: its smallest eigenvalue is -1"),
        ([[1, 0.5], [0, 1]], "not symmetric"),
        ([[1, np.nan], [np.nan, 1]], "NaN"),
        ([1, 2], "square matrix"),
        (np.eye(3), "the covariance matrix has d = 3"),
        (np.array([[None]]), "not an array of numbers"),
    ],
)
def test_bad_matrices(tmp_path, matrix, cause):
    np.save(tmp_path / "c.npy", matrix)
    assert cause in refusal(write_grid(tmp_path, BASE | {"d": 2, "covariance": "c.npy"}))


def test_memory_is_checked_beforehand_and_streaming_needs_none():
    huge = BASE | {"d": 1000, "n": 10**8, "covariance": "ar1", "correlation": 0.5}
    assert check_memory(read_grid(huge), 2e9) < 3e8
    with pytest.raises(UsageError, match=r"perceptron at d = 1,000, n = 100,000,000 needs .* GB"):
        check_memory(read_grid(huge | {"methods": ["lda", "perceptron"]}), 2e9)


def test_a_warning_where_most_rows_would_fall_back():
    grid = BASE | {"methods": ["perceptron"], "n": 10_000}
    (warning,) = fallback_warnings(read_grid(grid | {"d": 20}))
    assert "98% at d = 20" in warning
    assert "impute" in warning
    assert not fallback_warnings(read_grid(grid | {"d": 5}))


MILLION = {"from": 0.001, "to": 0.999, "points": 10**6}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"eta": MILLION, "snr": MILLION}, "1,000,000,000,000 cells; the limit is 1,000,000"),
        ({"eta": MILLION, "experiment": [{}] * 500}, "500,000,000 cells"),
        ({"eta": MILLION | {"points": 10**12}}, "the limit on cells"),
        ({"eta": MILLION, "repetitions": 2000}, "2,000,000,000 rows"),
        ({"name": "x" * 2**20}, "larger than 1 MiB"),
        ({"methods": [{"name": "sparse_lda", "scale": MILLION}]}, "more than 200"),
        ({"d": 100_000, "n": 10**9, "methods": ["logistic"]}, "memory budget"),
    ],
)
def test_limits_are_refused_within_a_gigabyte(tmp_path, keys, cause):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))

    command = [sys.executable, "-m", "mcengine", "run", write_grid(tmp_path, BASE | keys)]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "results").exists()


def test_a_default_that_applies_nowhere_gets_a_notice():
    top = BASE | {"correlation": [0.1, 0.9]}
    (notice,) = read_grid(top | {"experiment": [{}]}).notices()
    assert notice.startswith("correlation")
    assert not read_grid(top | {"experiment": [{}, {"covariance": "ar1"}]}).notices()


def test_misplaced_and_absent_parts_of_a_method_are_named():
    assert '{ name = "lda", impute' in refusal(BASE | {"impute": "mean"})
    assert "has no name" in refusal(BASE | {"methods": [{"estimator": "m.py:C"}]})
