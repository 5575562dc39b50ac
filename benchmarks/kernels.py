"""One repetition on one core, beside its baseline. Medians of 7 turns taken side by side."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import linear_model

from benchmarks.plain import plain_risks
from benchmarks.sweep import by_pattern
from benchmarks.timing import medians, print_table, time_text, times
from benchmarks.workloads import USUAL, worker_path
from mcengine.engine.cell import Cell
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.methods.perceptron import Perceptron
from mcengine.engine.problem import Problem
from mcengine.engine.training import GivenSamples, draw_training
from mcengine.tasks.costs import block_size
from tests.support.kernels import cell_of

# What to time, and how many repetitions one call does.
Work = tuple[Callable[[], object], int]


def ours(repetitions: int = 512, **keys: Any) -> Work:
    return worker_path(USUAL | keys | {"repetitions": repetitions}), repetitions


def plain(method: str, **keys: Any) -> Work:
    rng, cell = np.random.default_rng(0), cell_of(n=1000, eta=0.3, separation=3.0, **keys)
    return lambda: plain_risks(rng, cell, [method]), 1


def _repeated(draw: Callable[[np.random.Generator], object], count: int) -> Work:
    rng = np.random.Generator(np.random.SFC64(0))  # the engine's generator, NumPy's fastest

    def work() -> None:
        for _ in range(count):
            draw(rng)

    return work, count


def statistics_floor(d: int) -> Work:
    return _repeated(lambda rng: (rng.binomial(500, 0.7, 2 * d), rng.standard_normal(2 * d)), 512)


def rows_floor(entries: int, count: int = 16) -> Work:
    out = np.empty(entries)
    return _repeated(lambda rng: (rng.standard_normal(out=out), rng.random(out=out)), count)


def fits(method: Method, oracle: Callable[[], Any], cell: Cell) -> tuple[Work, Work]:
    """Our fit of one block, and scikit-learn's of each pattern of its first two data sets."""
    data = draw_training(Problem(cell, 0), range(block_size(cell, method))).rows

    def one_by_one() -> None:
        for rows in data[:2]:
            by_pattern(oracle().fit, rows)

    return (lambda: method.fit(GivenSamples(data)), len(data)), (one_by_one, 2)


def comparisons() -> Iterator[tuple[str, str, Work, Work]]:
    for d in (100, 1000, 5000):
        yield f"`lda`, d = {d}", "plain script", ours(d=d), plain("lda", d=d)
    sparse = ours(d=5000, s=10, methods=["sparse_lda"])
    yield (
        "`sparse_lda`, d = 5000, s = 10",
        "plain script",
        sparse,
        plain("sparse_lda", d=5000, s=10),
    )
    for d in (1000, 5000):
        yield f"`lda`, d = {d}", "2d binomials and 2d normals", ours(d=d), statistics_floor(d)
    yield "`lda`, d = 1000, n = 10⁷", "itself at n = 1000", ours(d=1000, n=10**7), ours(d=1000)
    yield "`lda`, d = 50,000", "itself at d = 5000", ours(64, d=50_000), ours(d=5000)
    correlated = ours(16, d=1000, covariance="ar1", correlation=0.6)
    yield "`lda`, `ar1` 0.6, d = 1000", "n·d normals and uniforms", correlated, rows_floor(10**6)

    def perceptron() -> Any:
        # Left to its own stopping rule, which ends sooner than 50 full epochs would.
        return linear_model.Perceptron(max_iter=50, shuffle=False)

    for d in (10, 5):
        pair = fits(Perceptron(), perceptron, cell_of(d, model="balls", n=10_000, eta=0.3))
        yield f"`perceptron` fit, `balls`, n = 10,000, d = {d}", "scikit-learn per pattern", *pair
    cell = cell_of(10, n=10_000, eta=0.3, separation=3.0)
    pair = fits(LogisticRegression(), lambda: linear_model.LogisticRegression(C=1e6), cell)
    yield "`logistic` fit, n = 10,000, d = 10", "scikit-learn per pattern", *pair


def _lines() -> Iterator[list[str]]:
    for work, baseline, (mine, my_count), (theirs, their_count) in comparisons():
        with warnings.catch_warnings(action="ignore"):
            own, other = np.divide(medians(mine, theirs), [my_count, their_count])
        faster = f"{times(other / own)} faster" if own < other else f"{times(own / other)} its time"
        yield [work, time_text(own), baseline, time_text(other), faster]


def main() -> None:
    print_table(["work", "time", "against", "its time", "ratio"], _lines())
