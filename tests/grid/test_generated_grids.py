"""Any grid is either refused with a message or runs to finite risks in [0, 1]."""

import tempfile

from hypothesis import event, given, settings
from hypothesis import strategies as st

from mcengine.errors import UsageError
from tests.support.runs import ROOT, run_here


def axis(*values):
    return st.sampled_from(values) | st.lists(st.sampled_from(values), min_size=1, max_size=2)


METHODS = [
    *("bayes", "lda", "sparse_lda", "split_lda", "perceptron", "logistic"),
    {"name": "lda", "covariance_estimate": ["estimated", "diagonal"]},
    {"name": "sparse_lda", "target": "difference", "scale": 0.3},
    {"name": "split_lda", "covariance_estimate": "estimated"},
    {"name": "lda", "impute": "mean"},
    {"name": "logistic", "impute": "zero", "ridge": 1e-12},
    *("majority", "centroids", "guess"),
    {"name": "sparse_lda", "tune": {"scale": [0.5, 2]}},
]
# Its plugins and its table never change.
FILES = ROOT / "tests/data/format_2"
TABLE = {"name": "table", "path": str(FILES / "table.csv"), "target": "answer"}
MODELS = ["gaussian", "gaussian", "logistic", "balls", "pattern_mixture", "drawn", "heavy", TABLE]
MECHANISMS = ["mcar", "mcar", "fixed", "mar", "mnar", "last", "largest"]
MECHANISMS += [{"name": "per_feature", "rates": rates} for rates in ([0, 1], [0.5] * 5)]
SOUND = st.fixed_dictionaries(
    {
        "methods": st.lists(st.sampled_from(METHODS), min_size=1, max_size=3),
        "d": axis(1, 2, 5, 13, 70),
        "n": axis(1, 2, 7, 60, "3 * d"),
        "eta": axis(0, 1e-300, 1e-12, 0.05, 0.5, 0.999999, 1),
        "snr": axis(0, 1e-200, 1e-9, 0.5, 30, 1e4),
        "beta": st.sampled_from([0, 1e-200, -2, 1e4]),
        "correlation": st.sampled_from([-0.999999, -0.01, 0, 0.5, 0.999999]),
        "model": st.sampled_from(MODELS),
        "covariance": st.sampled_from(["identity", "identity", "ar1", "equicorrelated"]),
        "mechanism": st.sampled_from(MECHANISMS),
    },
    optional={
        "s": st.sampled_from([1, 2]),
        "sigma": st.sampled_from([1e-6, 3, 1e6]),
        "prior": st.sampled_from([1e-9, 0.3, 0.999]),
        "offset": st.sampled_from([-1e6, 1, 50]),
        "signs": st.just("alternating"),
        "strength": st.sampled_from([-100, 0, 3]),
        "centers": st.sampled_from(["diagonal", "one_axis"]),
        "evaluation": st.sampled_from(["test_set", "integrate"]),
        "test": st.just({"eta": 0.5}),
        "metrics": st.just(["auc", "brier"]),
    },
)
JUNK = st.recursive(
    st.booleans() | st.floats() | st.integers(-2, 3) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["from", "to", "points", "name", "x", "worst"]), inner)
    ),
    max_leaves=4,
)
KEYS = "d n eta s methods model covariance coefficients plot name seed measure precision experiment"
KEYS += " find test mechanism metrics"


def check(grid):
    # As defaults, keys that do not apply are no error, so that most sound grids run.
    grid = {"repetitions": 2, "n_test": 30, "patterns": 3, "experiment": [{}]} | grid
    grid["plugins"] = [str(FILES / "own.py")]
    with tempfile.TemporaryDirectory() as out:
        try:
            study = run_here(grid | {"max_repetitions": 4}, out)
        except UsageError as error:
            event("refused")
            assert len(str(error)) > 20
            return
        assert study.complete, study.failures().traceback[0]
        rows = study.rows()
        assert rows.risk.between(0, 1).all()
        assert study.summary()["mean"].notna().all()
        claims = study.claims()
        assert not any((claims.verdict == "violated") & (claims.claim != "approximation_short"))


@settings(max_examples=150)
@given(SOUND)
def test_extreme_values(grid):
    check(grid)


@settings(max_examples=200)
@given(SOUND, st.sampled_from(KEYS.split()), JUNK)
def test_junk(grid, key, value):
    check(grid | {key: value})
