"""A fixed number of entries is missing in each row, chosen uniformly."""

from itertools import combinations
from math import comb

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.component import sealed
from mcengine.engine.gaps.base import MOST_ENUMERATED, KnownGaps, log_choose


def gap_count(d: Array | int, eta: Array | float) -> Array:
    """⌊η·d + ½⌋, with η read as the decimal that was typed: 0.29·50 is 14.5, not 14.4999…"""
    gaps: Array = np.floor(np.round(np.multiply(eta, d), 9) + 0.5)
    return gaps


@sealed
class FixedGaps(KnownGaps):
    def __init__(self, d: int, gaps: int) -> None:
        self.d, self.gaps, self.rates = d, gaps, np.full(d, gaps / d)

    def masks(self, rng: np.random.Generator, count: int) -> Array:
        return rng.permuted(np.tile(np.arange(self.d) >= self.gaps, (count, 1)), axis=1)

    @property
    def listed(self) -> int | None:
        if min(self.gaps, self.d - self.gaps) > 7:
            return None
        count = comb(self.d, self.gaps)
        return count if count * max(self.d, 16) <= 16 * MOST_ENUMERATED else None

    def _every_mask(self) -> Array:
        few = min(self.gaps, self.d - self.gaps)
        chosen = np.array(list(combinations(range(self.d), few)), np.intp)
        observed = np.full((len(chosen), self.d), few == self.gaps)
        np.put_along_axis(observed, chosen, few != self.gaps, axis=1)
        return observed

    def log_probability(self, observed: Array) -> Array:
        possible = (~observed).sum(axis=1) == self.gaps
        return np.where(possible, -log_choose(self.d, self.gaps), -np.inf)

    def count_law(self, s: int) -> tuple[Array, Array]:
        kept = self.d - self.gaps
        seen = np.arange(max(0, s - self.gaps), min(s, kept) + 1)
        log_mass = log_choose(s, seen) + log_choose(self.d - s, kept - seen)
        mass = np.exp(log_mass - log_mass.max())
        return seen, mass / mass.sum()
