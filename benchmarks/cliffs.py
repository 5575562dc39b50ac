"""CPU microseconds per repetition of `lda` at n = 1000, in search of cells that cost far more
than their neighbours. Each entry is the median of 3 calls, at the slowest separation.

A second table gives the time of the default evaluation over that of a test set, on each side of
the sizes at which it changes its evaluator. Each cell has 10 repetitions, and its set-up counts.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.kinds import pipeline_in, scored_in
from benchmarks.timing import cpu_seconds, print_table, times
from benchmarks.workloads import USUAL, worker_path

DIMENSIONS = (2, 5, 11, 12, 20, 50, 100, 200, 500, 1000, 2000, 5000)
ETAS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
SEPARATIONS = (0.3, 3, 10, 40)
_REPETITIONS = 64
_SWITCHES = (4, 5, 10, 11, 12, 13, 17)
_METHODS = {
    "`lda`": "lda",
    "estimated Σ": {"name": "lda", "covariance_estimate": "estimated"},
    "`logistic`": "logistic",
}


def _against_test_sets(folder: Path) -> Iterator[list[str]]:
    methods = _METHODS | {"a user's linear pipeline": pipeline_in(folder)}
    for mechanism, (name, method) in product(("mcar", "mar", "mnar"), methods.items()):
        grid = USUAL | {"methods": [method], "mechanism": mechanism, "repetitions": 10}
        pairs = (
            [scored_in(grid | {"d": d, "evaluation": each})[0] for each in ("auto", "test_set")]
            for d in _SWITCHES
        )
        yield [f"`{mechanism}`", name, *(f"{ours / tested:.2f}" for ours, tested in pairs)]


def main() -> None:
    axes = {"d": DIMENSIONS, "eta": ETAS, "separation": SEPARATIONS}
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    paths = (worker_path(USUAL | cell | {"repetitions": _REPETITIONS}, 3) for cell in cells)
    cost = np.array([cpu_seconds(path) / _REPETITIONS * 1e6 for path in paths])
    cost = cost.reshape([len(values) for values in axes.values()])
    rows = (
        [d, *(f"{each:,.0f}" for each in row)]
        for d, row in zip(DIMENSIONS, cost.max(axis=2), strict=True)
    )
    print_table(["d", *(f"η = {eta}" for eta in ETAS)], rows)
    usual = cost[:, ETAS.index(0.3), SEPARATIONS.index(3)]
    relative = (cost / usual[:, None, None]).ravel()
    print("\nThe dearest cells, against η = 0.3 and separation 3 at the same d:")
    for index in np.argsort(-relative)[:5]:
        print(f"- {cells[index]}: {cost.flat[index]:,.0f} µs, {times(relative[index])}")
    with TemporaryDirectory() as folder:
        columns = ["gaps", "method", *(f"d = {d}" for d in _SWITCHES)]
        print_table(columns, _against_test_sets(Path(folder)))
