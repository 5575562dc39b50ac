"""Grids as people type them."""

import pytest

from mcengine.errors import UsageError
from mcengine.grid.reading import read_grid
from tests.support.runs import write_grid

LINES = {
    "methods": 'methods = [{ name = "sparse_lda", scale = 1.5 }]',
    "d": "d = 4",
    "n": "n = 100",
    "eta": "eta = 0.3",
    "separation": "separation = 3",
}


@pytest.fixture
def read(tmp_path):
    return lambda **lines: read_grid(write_grid(tmp_path, "\n".join((LINES | lines).values())))


def identity(grid):
    (experiment,) = grid.experiments
    return experiment.cells.ids.tolist(), experiment.stored_methods


@pytest.mark.parametrize(
    "lines",
    [
        {"methods": 'methods = [{\n  name = "sparse_lda",  # thresholds\n  scale = 1.5,\n}]'},
        {"methods": 'Methods = [{ name = "sparse_lda", scale = "1.5" }]'},
        {"n": "N = 100", "d": "D = 4"},
        {"eta": '"η" = 0.3', "separation": '"Δ" = 3'},
        {"n": 'n = "100"', "eta": 'eta = [" .3"]', "d": 'd = "4e0"'},
        {"n": 'n = { from = "100", to = 100, points = 1, }'},
        {"separation": "[[Experiment]]\nSEPARATION = 3"},
    ],
)
def test_these_are_the_same_grid(read, lines):
    assert identity(read(**lines)) == identity(read())


@pytest.mark.parametrize(
    ("key", "line", "cause"),
    [
        ("d", "d = 4,", "a line is key = value"),
        ("d", "d = 4, 8", "a line is key = value"),
        ("d", "d: 4", "a line is key = value"),
        ("d", "d = c(4, 8)", "a line is key = value"),
        ("d", "d = range(4, 8)", "a line is key = value"),
        ("n", "n = 10^5", "put arithmetic in quotes"),
        ("n", "n = [10**2]", "put arithmetic in quotes"),
        ("n", "n = 10,000", "10_000"),
        ("n", 'n = "10,000"', "written like 1000 or 1e3"),
        ("n", "n = 100\nN = 200", "n and N are the same key"),
        ("n", "n = None", "a line is key = value"),
        ("eta", "η = 0.3", "a line is key = value"),
        ("x", "plot = { log_x = False }", "true and false in small letters"),
        ("x", "offset = −1", "hyphen"),
        ("x", r'covariance = "data\new.npy"', r"holds \n, which stands for a control character"),
        ("x", r'covariance = "data\sigma.npy"', "write paths with /"),
        ("x", r'plugins = ["code\forest.py"]', "write paths with /"),
        ("x", r'model = { name = "table", path = "data\t.csv", target = "y" }', "paths with /"),
        ("x", 'target = "y"', '{ name = "table", target = … } in model'),
        ("x", 'target = "means"', '{ name = "sparse_lda", target = … } in methods'),
        ("x", "repetitons = 5", "did you mean repetitions?"),
    ],
)
def test_the_cause_and_the_mend_are_named(read, key, line, cause):
    with pytest.raises(UsageError) as caught:
        read(**{key: line})
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("eta_test", "test = { eta"),
        ("test_mechanism", "test = { eta"),
        ("test_size", "the number of test rows is n_test"),
        ("n_train", "the number of training rows is n"),
        ("means", "separation or snr"),
        ("variance", "sigma is the standard deviation"),
        ('"Σ"', "set by covariance"),
        ("theta", "choose from"),
        ("separability", "choose from"),
    ],
)
def test_no_guess_would_change_the_study(read, key, hint):
    with pytest.raises(UsageError) as caught:
        read(x=f"{key} = 1")
    assert hint in str(caught.value)
    assert "did you mean" not in str(caught.value)


def test_a_share_that_fixed_cannot_reach_gets_a_notice(read):
    fixed = 'mechanism = "fixed"'
    (notice,) = read(eta="eta = [0.1, 0.25, 0.3]", x=fixed).notices()
    assert "at d = 4 and eta = 0.1, fixed hides a share of 0, since" in notice
    assert "1 other cell too" in notice
    assert not read(eta="eta = [0, 0.25, 0.251, 1]", x=fixed).notices()
    assert not read(eta="eta = 0.1").notices()
