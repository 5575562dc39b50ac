"""Entry j is missing with the probability rates_j, independently of all else."""

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.component import sealed
from mcengine.engine.gaps.base import MOST_ENUMERATED, KnownGaps
from mcengine.engine.patterns import all_masks


@sealed
class PerFeatureGaps(KnownGaps):
    def __init__(self, rates: Array) -> None:
        self.d, self.rates = len(rates), rates

    def masks(self, rng: np.random.Generator, count: int) -> Array:
        masks: Array = rng.random((count, self.d)) >= self.rates
        return masks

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
