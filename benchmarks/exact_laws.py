"""Formulas in place of draws: the exact mean, class means without rows, and a factor covariance."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.timing import cpu_seconds, print_table, time_text, times
from mcengine.engine import training
from mcengine.engine.block import Job, compute
from mcengine.engine.cell import Cell
from mcengine.engine.covariances import Covariance, Dense, Factor
from mcengine.engine.mechanisms.mcar import MCAR
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.engine.models.gaussian import Gaussian
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.problem import Problem
from mcengine.engine.theory import expected
from mcengine.engine.theory.quadrature import counts_rule, sizes_rule

CELL = Cell(1000, 10, model=Gaussian(), mechanism=MCAR(), n=1000, eta=0.3, separation=3.0)


def exact_means() -> Iterator[list[object]]:
    """The reference starts from long rules, and settles to a tolerance ten times smaller."""
    for method in (LDA(), SparseLDA()):
        for n in (10, 100, 1000, 10**5, 10**7):
            seconds, errors = [], []
            for d in (10, 1000, 100_000):
                mean = partial(method.expected_excess, replace(CELL, d=d, n=n))
                counts_rule.cache_clear()
                sizes_rule.cache_clear()
                seconds.append(cpu_seconds(mean, 1))
                with patch.multiple(expected, _LADDER=expected._LADDER[3:], _TOLERANCE=1e-6):
                    reference = mean()
                errors.append(abs(mean() / reference - 1))
            yield [method.name, f"{n:,}", *map(time_text, seconds), f"{np.max(errors):.0e}"]


def repetition(problem: Problem, method: Method, rounds: int = 3) -> float:
    return cpu_seconds(lambda: compute(problem, [Job(method)], [0]), rounds)


def both_ways(problem: Problem, method: Method) -> tuple[float, float]:
    """Without rows and with them, in turn, so that a busy moment hits both alike."""
    ours = repetition(problem, method, 1)
    with patch.object(training, "sampler_of", return_value=None):
        return ours, repetition(problem, method, 1)


def class_means() -> Iterator[list[object]]:
    from_rows = LDA(impute="mean", covariance_estimate="diagonal")
    for name, correlation in (("ar1", 0.3), ("ar1", 0.6), ("ar1", 0.8), ("equicorrelated", 0.5)):
        cell, line = replace(CELL, covariance=name, correlation=correlation), []
        for method, n in ((LDA(), 30_000), (LDA(), 100_000), (from_rows, 10_000)):
            problem = Problem(replace(cell, n=n), 0)
            ours, plain = np.median([both_ways(problem, method) for _ in range(7)], axis=0)
            line.append(f"{time_text(ours)}, {times(plain / ours)}")
        yield [f"{name}, {correlation}", *line]


def factors(d: int = 3000, rank: int = 5) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    factor = Factor(rng.standard_normal((d, rank)), rng.uniform(0.5, 1.5, d))
    delta = rng.standard_normal(d) * 3 / d**0.5

    def seconds(covariance: Covariance, n: int, rounds: int) -> float:
        classes = GaussianClasses(np.zeros(d), delta, covariance, 0.5)
        with patch.object(Problem, "population", return_value=classes):
            return repetition(Problem(replace(CELL, d=d, n=n), 0), LDA(), rounds)

    dense = Dense(factor.times(np.eye(d)))
    seconds(dense, 1, 1)  # Its repetitions share the factors of the whole matrix.
    for n in (1000, 10_000):
        ours, plain = seconds(factor, n, 3), seconds(dense, n, 1)
        yield [f"{n:,}", time_text(ours), time_text(plain), times(plain / ours)]


def main() -> None:
    columns = ["exact mean of", "n", "d = 10", "d = 1,000", "d = 100,000", "largest error"]
    print_table(columns, exact_means())
    columns = ["lda, n = 30,000", "lda, n = 100,000", "lda on filled rows, n = 10,000"]
    print_table(["a repetition at d = 1,000, and its gain over rows", *columns], class_means())
    print_table(["lda at d = 3,000 and rank 5, n", "factors", "dense Σ", "gain"], factors())
