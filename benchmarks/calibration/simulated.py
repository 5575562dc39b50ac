"""Intervals on Gaussian classes, against the exact means of `theory.expected_excess`."""

from collections.abc import Iterator
from typing import Any, Literal

from benchmarks.calibration.measuring import Figure, copies, coverage, study_of
from mcengine import theory

_CELL = {"d": 10, "n": 1000, "eta": 0.3, "separation": 3}
_SPARSE = {"d": 100, "s": 10}
# The keys of each case, and its number of studies.
_LDA: dict[str, tuple[dict[str, Any], int]] = {
    "d = 50": ({"d": 50}, 5000),
    "d = 2, which is skewed": ({"d": 2}, 1000),
    "d = 2, 20 repetitions": ({"d": 2, "repetitions": 20}, 2000),
    "5 repetitions": ({"repetitions": 5}, 2000),
    "on a test set, 20 repetitions": (
        {"evaluation": "test_set", "n_test": 500, "repetitions": 20},
        500,
    ),
    "stopped at `precision = 0.1`": ({"precision": 0.1, "repetitions": 20}, 1000),
    "d = 50, from 5 repetitions to that precision": (
        {"d": 50, "precision": 0.1, "repetitions": 5},
        2000,
    ),
}


def _truth(method: Literal["lda", "sparse_lda"], grid: dict[str, Any]) -> float:
    keys = {key: grid[key] for key in _CELL}
    return float(theory.expected_excess(method=method, s=grid.get("s", grid["d"]), **keys))


def figures(effort: float) -> Iterator[Figure]:
    for name, (keys, studies) in _LDA.items():
        grid = _CELL | keys | {"methods": ["lda"]}
        with study_of(grid | copies(studies * effort), effort) as study:
            lines = study.summary().query("metric == 'excess_risk'")
        yield coverage(f"`lda`, {name}", lines, _truth("lda", grid))
    grid = _CELL | _SPARSE | {"methods": ["lda", "sparse_lda"]}
    with study_of(grid | copies(600 * effort), effort) as study:
        lines = study.summary().query("metric == 'excess_risk' and method == 'sparse_lda'")
        truth = _truth("sparse_lda", grid)
        yield coverage("`sparse_lda`, d = 100, s = 10", lines, truth)
        gaps = study.compare("lda", "sparse_lda")
        yield coverage("its difference from `lda`", gaps, _truth("lda", grid) - truth)
