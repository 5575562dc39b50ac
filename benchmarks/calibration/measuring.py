"""Many independent studies in one run, and the share of them in which something happens."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import binom

import mcengine

PLUGINS = [str(Path(__file__).with_name("known.py"))]
# With this grid, `draw` and `value` of known.py give repetitions of any law.
DRAWN = {"plugins": PLUGINS, "metrics": ["value"], "d": 1, "n": 2, "eta": 0, "separation": 1}


@dataclass(frozen=True)
class Figure:
    case: str
    event: str
    # For each study, whether it happened.
    happened: ArrayLike
    at_least: float = 0.0
    at_most: float = 1.0

    @property
    def share(self) -> float:
        return float(np.mean(np.asarray(self.happened)))

    @property
    def sound(self) -> bool:
        """Not on the wrong side of its limit by more than chance explains, at the level 0.1%."""
        studies, hits = np.size(self.happened), np.count_nonzero(self.happened)
        too_few = binom.cdf(hits, studies, self.at_least)
        return bool(min(too_few, binom.sf(hits - 1, studies, self.at_most)) > 0.001)

    @property
    def line(self) -> list[str]:
        studies = np.size(self.happened)
        error = math.sqrt(self.share * (1 - self.share) / studies)
        measured = f"{100 * self.share:.1f} ± {error:.1%}" if error else f"{self.share:.0%}"
        limit = f"≥ {self.at_least:.0%}" if self.at_least else f"≤ {self.at_most:.1%}"
        limit = limit.replace(".0", "") if self.at_least or self.at_most < 1 else ""
        mark = "" if self.sound else " **missed**"
        return [self.case, self.event, measured + mark, limit, f"{studies:,}"]


def copies(count: float) -> dict[str, Any]:
    """σ changes a cell's random streams and not its risks' law, so each value is a study."""
    return {"sigma": {"from": 1, "to": 2, "points": max(round(count), 2)}}


@contextmanager
def study_of(grid: dict[str, Any], effort: float) -> Iterator[mcengine.Study]:
    # A run's notes, such as one for each table that it reads, would bury the figures.
    with TemporaryDirectory() as out, redirect_stderr(StringIO()):
        workers = None if effort >= 1 else 1
        # Every copy of a cell would work out the same exact mean, which no figure here needs.
        with patch("mcengine.grid.experiment.MOST_EXACT_MEANS", 0):
            yield mcengine.run(grid, out, workers=workers, report=False, progress=False)


def coverage(case: str, lines: pd.DataFrame, truth: ArrayLike) -> Figure:
    """Of lines of `summary` or `compare`. A flagged interval promises nothing."""
    covered, flagged = (lines.low <= truth) & (truth <= lines.high), lines.heavy_tail
    event = "the interval covers"
    if flagged.mean() >= 0.005:
        event += f", or is flagged ({flagged.mean():.0%} are)"
    return Figure(case, event, covered | flagged, at_least=0.95)


def beaten(ranking: pd.DataFrame, method: str = "") -> "pd.Series[bool]":
    """For each cell: whether a method whose stored name has this text is not among the best."""
    chosen = ranking[ranking.method.str.contains(method, regex=False)]
    return ~chosen.groupby("cell").best.all()


def false_winners(case: str, ranking: pd.DataFrame) -> Figure:
    return Figure(case, "an equal method is beaten", beaten(ranking), at_most=0.05)
