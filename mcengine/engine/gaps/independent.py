"""Each entry is missing independently of all else: with probability η, or at its feature's rate."""

import numpy as np
from scipy.special import xlog1py, xlogy

from mcengine.engine.arrays import Array
from mcengine.engine.component import sealed
from mcengine.engine.gaps.base import MOST_ENUMERATED, KnownGaps, log_choose
from mcengine.engine.patterns import all_masks


def _log_bernoulli(seen: Array, total: int, eta: float) -> Array:
    value: Array = xlog1py(seen, -eta) + xlogy(total - seen, eta)
    return value


def pattern_kinds(d: int, eta: float) -> tuple[Array, Array]:
    """By the number of entries seen: the probability of all such patterns, and that of one."""
    seen = np.arange(d + 1)
    log_each = _log_bernoulli(seen, d, eta)
    return np.exp(log_choose(d, seen) + log_each), np.exp(log_each)


@sealed
class IndependentGaps(KnownGaps):
    def __init__(self, d: int, eta: float) -> None:
        self.d, self.eta, self.rates = d, eta, np.full(d, float(eta))

    @property
    def hides_nothing(self) -> bool:
        return self.eta == 0

    def masks(self, rng: np.random.Generator, count: int) -> Array:
        return rng.random((count, self.d)) >= self.eta

    @property
    def listed(self) -> int | None:
        if self.eta in (0, 1):
            return 1
        return 1 << self.d if self.d < MOST_ENUMERATED.bit_length() else None

    def _every_mask(self) -> Array:
        return np.full((1, self.d), self.eta == 0) if self.eta in (0, 1) else all_masks(self.d)

    def log_probability(self, observed: Array) -> Array:
        return _log_bernoulli(observed.sum(axis=1), self.d, self.eta)

    def count_law(self, s: int) -> tuple[Array, Array]:
        seen = np.arange(s + 1)
        mass = np.exp(log_choose(s, seen) + _log_bernoulli(seen, s, self.eta))
        return seen, mass / mass.sum()


@sealed
class PerFeatureGaps(KnownGaps):
    def __init__(self, rates: Array) -> None:
        self.d, self.rates = len(rates), rates

    def masks(self, rng: np.random.Generator, count: int) -> Array:
        return rng.random((count, self.d)) >= self.rates

    @property
    def listed(self) -> int | None:
        count = 1 << int(self.varying.sum())
        return count if count * max(self.d, 16) <= 16 * MOST_ENUMERATED else None

    def _every_mask(self) -> Array:
        varying = all_masks(int(self.varying.sum()))
        masks = np.tile(self.rates == 0, (len(varying), 1))
        masks[:, self.varying] = varying
        return masks

    def log_probability(self, observed: Array) -> Array:
        with np.errstate(divide="ignore"):
            logs = np.where(observed, np.log1p(-self.rates), np.log(self.rates))
        total: Array = logs.sum(axis=1)
        return total
