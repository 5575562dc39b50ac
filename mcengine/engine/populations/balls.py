"""Two disjoint balls, one for each of two equally likely classes.

A point is c + r·U with r ~ U(0, R) and U uniform on the sphere: not uniform in the ball.
"""

import numpy as np
from scipy.special import betaincc

from mcengine.engine.arrays import Array, row_dot
from mcengine.engine.component import sealed
from mcengine.engine.gaps.base import Gaps
from mcengine.engine.populations.base import Population


@sealed
class TwoBalls(Population):
    """`exchangeable` is set if the centres differ by one amount on that many first coordinates."""

    complete_risk = 0.0

    def __init__(self, centres: Array, radii: Array, norm: float, exchangeable: int | None) -> None:
        self.centres, self.radii, self.norm, self.exchangeable = centres, radii, norm, exchangeable
        self.d = centres.shape[1]

    def draw(self, rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        positive = rng.random(rows) < 0.5
        x = rng.standard_normal((rows, self.d))
        x *= (self.radii.take(~positive) * rng.random(rows) / np.sqrt(row_dot(x, x)))[:, None]
        x += self.centres.take(~positive, axis=0)
        return x, positive

    def log_odds(self, x: Array, observed: Array, gaps: Gaps) -> Array:
        offsets = x - observed * self.centres[:, None]
        depth = row_dot(offsets, offsets) / self.radii[:, None] ** 2
        log_odds = np.where(depth[0] < depth[1], np.inf, -np.inf)
        seen = observed.sum(axis=1)
        log_odds[depth.max(axis=0) == 0] = 0.0
        shared = np.flatnonzero((depth.max(axis=0) < 1) & (seen < self.d) & (log_odds != 0))
        k, u = seen[shared], np.maximum(depth[:, shared], 1e-300)
        # The density is R^−k·u^((1−k)/2) times an upper incomplete beta integral. At k = 1 its
        # first parameter is 0; a tiny one changes the ratio of two densities by 1e-11 at most.
        upper = betaincc(np.maximum((k - 1) / 2, 1e-13), (self.d - k) / 2, u)
        with np.errstate(divide="ignore"):
            log_density = np.log(upper) + (1 - k) / 2 * np.log(u) - k * np.log(self.radii[:, None])
        log_odds[shared] = log_density[0] - log_density[1]
        return log_odds

    def separation_terms(self) -> Array:
        """The projected balls are disjoint where the terms of the seen coordinates sum past 1."""
        gap = np.abs(self.centres[0] - self.centres[1]) / self.radii.sum()
        # A term past 1 decides alone, so capping it changes nothing and no power overflows.
        with np.errstate(divide="ignore"):
            terms: Array = np.exp(np.minimum(self.norm * np.log(gap), 1.0))
        return terms
