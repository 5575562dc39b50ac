"""An entry is missing with probability sigmoid(b + strength·z), z a standardised statistic of X.

b is solved so that a share η of all entries is missing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.component import sealed
from mcengine.engine.gaps.base import Gaps
from mcengine.engine.sigmoid import mean_sigmoid


@dataclass(frozen=True)
class Link:
    """P(gap) = sigmoid(intercept + slope·(statistic − centre)), for each of m statistics."""

    intercept: float
    slope: Array
    centre: Array

    def __call__(self, statistic: Array) -> Array:
        probability: Array = expit(self.intercept + self.slope * (statistic - self.centre))
        return probability


def _intercept(rate: Callable[[float], float], target: float, reach: float) -> float:
    from scipy.optimize import brentq

    goal = min(target, 1 - 1e-12)
    return float(brentq(lambda b: rate(b) - goal, -reach, reach, xtol=1e-13, maxiter=500))


@dataclass(frozen=True)
class NormalStatistics:
    """Class shares (2,), and the class means (2, m) and variances (m,) of m statistics."""

    shares: Array
    means: Array
    variances: Array

    def calibrate(self, strength: float, target: float) -> Link:
        centre = self.shares @ self.means
        slope = strength / np.sqrt(self.variances + self.shares @ (self.means - centre) ** 2)
        mean, variance = slope * (self.means - centre), slope**2 * self.variances
        laws, counts = np.unique(np.vstack([mean, variance]), axis=1, return_counts=True)

        def rate(b: float) -> float:
            return float(self.shares @ mean_sigmoid(b + laws[:2], laws[2]) @ counts / counts.sum())

        reach = 800 + np.abs(mean).max() + 40 * abs(strength)
        return Link(_intercept(rate, target, reach), slope, centre)

    def class_rates(self, link: Link) -> Array:
        mean = link.intercept + link.slope * (self.means - link.centre)
        return mean_sigmoid(mean, link.slope**2 * self.variances)


@dataclass(frozen=True)
class PilotStatistics:
    """Draws (rows, m) of the statistics. One that never varies gets the slope 0."""

    values: Array

    def calibrate(self, strength: float, target: float) -> Link:
        centre, varies = self.values.mean(axis=0), np.ptp(self.values, axis=0) > 0
        slope = ratio(np.full(len(centre), strength), self.values.std(axis=0) * varies)
        shifts = slope * (self.values - centre)
        reach = 800 + np.abs(shifts).max()
        return Link(_intercept(lambda b: expit(b + shifts).mean(), target, reach), slope, centre)

    def class_rates(self, link: Link) -> None:
        """A pilot sample gives them too roughly for a Bayes rule."""


Statistics = NormalStatistics | PilotStatistics


def always_seen(d: int) -> int:
    return -(-d // 4)


@sealed
class GapsBySum(Gaps):
    """The statistic is the sum of the first `always` coordinates, which are never hidden."""

    ignorable = True

    def __init__(
        self, d: int, total: Statistics, strength: float, eta: float, units: Array | float = 1.0
    ) -> None:
        self.d, self.always = d, always_seen(d)
        self._units = np.broadcast_to(units, d)[: self.always]
        self.link = total.calibrate(strength, eta * d / (d - self.always))

    def observe(self, rng: np.random.Generator, x: Array, positive: Array) -> Array:
        total = (x[:, : self.always] / self._units).sum(axis=1, keepdims=True)
        observed = rng.random(x.shape) >= self.link(total)
        observed[:, : self.always] = True
        return observed


@sealed
class GapsByOwnValue(Gaps):
    """The statistic of an entry is its own value."""

    def __init__(self, d: int, entries: Statistics, strength: float, eta: float) -> None:
        self.d, self.link = d, entries.calibrate(strength, eta)
        self._class_rates = entries.class_rates(self.link)

    @property
    def class_rates(self) -> Array | None:
        return self._class_rates

    def observe(self, rng: np.random.Generator, x: Array, positive: Array) -> Array:
        return rng.random(x.shape) >= self.link(x)
