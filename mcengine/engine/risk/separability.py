"""The share of masks under which the projections of two balls stay disjoint."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.gaps.base import BlindGaps, KnownGaps
from mcengine.engine.populations.balls import TwoBalls
from mcengine.engine.risk.fit import Fit, Scored
from mcengine.engine.rules import DisjointBalls


# The balls change with each repetition, and the masks' law does not.
@lru_cache(maxsize=1)
def _count_law(gaps: BlindGaps, coordinates: int | None) -> tuple[Array, Array] | None:
    return gaps.count_law(coordinates) if coordinates and isinstance(gaps, KnownGaps) else None


def disjoint_balls(fits: Sequence[Fit]) -> Scored:
    """Exact if only the number of coordinates seen matters or patterns are few; else sampled."""
    for fit in fits:
        if not isinstance(fit.rule, DisjointBalls):
            continue
        balls, gaps = fit.setting.population, fit.setting.gaps
        assert isinstance(balls, TwoBalls) and isinstance(gaps, BlindGaps)
        terms, way = balls.separation_terms(), "exact"
        if law := _count_law(gaps, balls.exchangeable):
            share = law[1] @ (law[0] * terms[0] > 1)
        elif isinstance(gaps, KnownGaps) and (every := gaps.every):
            share = every[1] @ (every[0] @ terms > 1)
        else:
            rng, count = fit.mask_draws()
            if gaps.one_call:
                gaps = fit.problem.mask_pool(fit.setting, fit.repetition)
            chunks = gaps.mask_chunks(rng, count)
            share, way = sum(np.sum(masks @ terms > 1) for masks in chunks) / count, "patterns"
        yield fit, {"separable": share, "evaluated_by": way}
