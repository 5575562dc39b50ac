"""One repetition of each kind of cell, in CPU time on one core.

The default evaluation stands beside a test set of 10,000 rows on the same rules, a plain script and
a floor. A cell is set up before the clock starts, and a time is the median of 3 turns.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.kernels import Work, plain, rows_floor, statistics_floor
from benchmarks.timing import cpu_seconds, print_table, time_text, times
from benchmarks.workloads import USUAL, blocks_of, outcomes_of

_USER_METHOD = """
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

def imputed():
    return make_pipeline(SimpleImputer(), LogisticRegression())
"""


def scored_in(grid: dict[str, Any]) -> tuple[float, str]:
    """The time of one repetition, and its evaluator."""
    blocks = blocks_of(grid)
    how = outcomes_of(blocks)[0].rows[0].measured["evaluated_by"][0]
    return cpu_seconds(partial(outcomes_of, blocks)) / grid["repetitions"], str(how)


def pipeline_in(folder: Path) -> dict[str, str]:
    (folder / "mine.py").write_text(_USER_METHOD, "utf-8")
    return {"name": "imputed", "estimator": f"{folder / 'mine.py'}:imputed"}


def _each(work: Work) -> float:
    return cpu_seconds(work[0]) / work[1]


def _kinds(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    root = np.random.default_rng(0).standard_normal((300, 600))
    np.save(folder / "matrix.npy", root @ root.T / 600)
    from_file = {"d": 300, "covariance": str(folder / "matrix.npy")}
    estimated = {"name": "lda", "covariance_estimate": "estimated"}
    yield "identity", {"repetitions": 256}
    dearest = {"d": 2000, "eta": 0.99, "separation": 40, "repetitions": 32}
    yield "identity, d = 2000, η = 0.99, separation 40", dearest
    yield "`ar1` 0.6", {"covariance": "ar1", "correlation": 0.6, "repetitions": 4}
    yield "`fixed`", {"mechanism": "fixed", "repetitions": 4}
    yield "`mar`", {"mechanism": "mar", "repetitions": 4}
    yield "`mnar`", {"mechanism": "mnar", "repetitions": 4}
    yield "Σ from a file, d = 300", from_file
    yield "`mar`, Σ from a file, d = 300", from_file | {"mechanism": "mar"}
    yield "estimated Σ, d = 300", {"d": 300, "methods": [estimated]}
    yield "a user's imputer and logistic regression", {"methods": [pipeline_in(folder)]}


def _kind_lines(folder: Path) -> Iterator[list[str]]:
    for name, keys in _kinds(folder):
        # With two repetitions in turn, no factorisation is left over from the turn before.
        grid = USUAL | {"d": 1000, "repetitions": 2} | keys
        (ours, how), d = scored_in(grid), grid["d"]
        tested, _ = scored_in(grid | {"evaluation": "test_set", "repetitions": 1})
        floor = statistics_floor(d) if name.startswith("identity") else rows_floor(grid["n"] * d, 1)
        ratios = tested / ours, _each(plain("lda", d=d)) / ours, ours / _each(floor)
        yield [name, f"`{how}`", time_text(ours), *map(times, ratios)]


def _bayes_lines() -> Iterator[list[str]]:
    grid = {"methods": ["bayes"], "d": 5000, "s": 2500, "signs": "alternating", "separation": 3}
    grid |= {"prior": 0.3, "repetitions": 1}
    for covariance in ("ar1", "equicorrelated"):
        cases = ({"correlation": 0.6, "eta": 0.3}, {"correlation": 0.999, "eta": 0.99})
        cells = [blocks_of(grid | case | {"covariance": covariance}) for case in cases]
        spent = [cpu_seconds(partial(outcomes_of, blocks), 1) for blocks in cells]
        yield [f"`{covariance}`", *map(time_text, spent)]


def main() -> None:
    columns = ["cell", "scored", "time", "faster than a test set", "faster than the plain script"]
    with TemporaryDirectory() as folder:
        print_table([*columns, "times its floor"], _kind_lines(Path(folder)))
    columns = ["exact Bayes risk at d = 5000", "correlation 0.6, η = 0.3", "0.999, η = 0.99"]
    print_table(columns, _bayes_lines())
