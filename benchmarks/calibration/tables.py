"""Real tables: each study splits a table of its own, and the truth is that of new data.

The tables hold Gaussian classes. Features 0 to 3 are alike, so methods that use two of them are
equally good, and feature 4 is noise. The true means come from fresh training and test sets.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.calibration.measuring import (
    PLUGINS,
    Figure,
    beaten,
    coverage,
    false_winners,
    study_of,
)
from mcengine import Study

_SHIFTS = np.array([0.6, 0.6, 0.6, 0.6, 0])
_POPULATION = {"d": 5, "s": 4, "snr": 1.2, "n_test": 500}
# The method, the table's rows, n, the share of gaps that is added, and the metric.
_CASES = (
    ("centroid", 300, 240, 0.0, "risk"),
    ("centroid", 1000, 30, 0.0, "risk"),
    ("centroid", 300, 150, 0.3, "risk"),
    ("neighbour", 300, 240, 0.0, "risk"),
    ("shrunk", 300, 240, 0.0, "risk"),
    ("centroid", 1000, 30, 0.0, "auc"),
)


@contextmanager
def _split(grid: dict[str, Any], rows: int, tables: int, effort: float) -> Iterator[Study]:
    with TemporaryDirectory() as folder:
        paths = [f"{folder}/{number}.parquet" for number in range(round(tables * effort))]
        for number, path in enumerate(paths):
            rng = np.random.default_rng([rows, number])
            y = rng.choice([-1, 1], rows)
            x = rng.standard_normal((rows, 5)) + y[:, None] * _SHIFTS
            pd.DataFrame(x, columns=list("abcde")).assign(y=y).to_parquet(path)
        model = {"name": "table", "path": paths, "target": "y"}
        with study_of(grid | {"model": model, "repetitions": 20}, effort) as study:
            yield study


def _hard_cases(effort: float) -> Iterator[Figure]:
    """A rule with nothing to learn, and one that a table's own chance switches on or off."""
    grid = {"plugins": PLUGINS, "n": [30, 150, 240, 285], "eta": 0}
    with _split(grid | {"methods": ["majority"]}, 300, 150, effort) as study:
        for n, lines in study.summary().query("metric == 'risk'").groupby("n"):
            yield coverage(f"300 rows, n = {n}, `majority` of equal classes", lines, 0.5)
    grid |= {"methods": [{"name": "borderline", "first": [0, 1]}]}
    with study_of(grid | _POPULATION | {"repetitions": round(10_000 * effort)}, effort) as study:
        truth = study.summary().query("metric == 'risk'").groupby("n")["mean"].mean()
    with _split(grid, 300, 150, effort) as study:
        summary = study.summary().query("metric == 'risk' and method_first == 0")
        for n, lines in summary.groupby("n"):
            case = f"300 rows, n = {n}, `borderline`"
            yield coverage(case, lines, truth[n])
            yield false_winners(case, study.ranking("risk", n=n))


def figures(effort: float) -> Iterator[Figure]:
    for method, rows, n, eta, metric in _CASES:
        grid = {
            "plugins": PLUGINS,
            "methods": [{"name": method, "first": [0, 2, 3]}],
            "metrics": [] if metric == "risk" else [metric],
            "n": n,
            "eta": eta,
        }
        population = _POPULATION | {"repetitions": round(3000 * effort)}
        with study_of(grid | population, effort) as study:
            fresh = study.summary().query(f"metric == '{metric}'").groupby("method_first")["mean"]
        truth, worse = fresh.mean()[[0, 2]].mean(), fresh.mean()[3]
        with _split(grid, rows, 150 if metric == "risk" else 80, effort) as study:
            lines = study.summary().query(f"metric == '{metric}' and method_first == 0")
            gaps = study.compare(f"{method}(first=3)", method, metric=metric)
            equal, apart = (study.ranking(metric, method_first=[0, k]) for k in (2, 3))
        case = f"{rows:,} rows, n = {n}, η = {eta:g}, `{method}`, {metric}"
        yield coverage(case, lines, truth)
        yield coverage(f"{case}, a difference", gaps, worse - truth)
        yield false_winners(case, equal)
        # No test at this level does better than one that knows the spread between tables.
        best = (gaps.difference.abs() > 1.96 * gaps.difference.std()).mean()
        event = f"a gap of {abs(worse - truth):.2f} is found (at best {best:.0%})"
        yield Figure(case, event, beaten(apart, "first=3"))
    yield from _hard_cases(effort)
