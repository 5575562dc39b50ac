"""The means and the common covariance of normal classes with gaps, by EM.

Dempster, Laird and Rubin (1977). The likelihood is sure to have a maximum only if d + K rows are
complete, for K classes. Each row short of that is made up by an imagined row whose features are
uncorrelated, with their observed variances. That is Schafer's ridge prior (1997, section 5.2.3):

    Σ = (expected scatter + ν·diag(variances))/(n + ν)      ν = max(d + K − complete rows, 0)
"""

from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.fitting.ascent import maximise
from mcengine.engine.fitting.conditional import Completion, GapLayout
from mcengine.engine.fitting.units import Units

TOLERANCE = 1e-6
# A share of the rows that is always imagined, which keeps Σ invertible on collinear features.
_LEAST_PRIOR = 1e-8


@dataclass(frozen=True)
class NormalFit:
    """means (K, d) and covariance (d, d)."""

    means: Array
    covariance: Array
    converged: bool


@dataclass(frozen=True)
class RidgePrior:
    """ν imagined rows beside `total` real ones, in units where each variance is 1."""

    rows: float
    total: float

    @classmethod
    def of(cls, observed: Array, weights: Array, classes: int) -> "RidgePrior":
        short = observed.shape[1] + classes - weights @ observed.all(axis=1)
        return cls(max(float(short), _LEAST_PRIOR * weights.sum()), weights.sum())

    def log_density(self, given: Completion) -> float:
        return -self.rows * float(given.log_determinant + np.trace(given.precision)) / 2

    def covariance(self, scatter: Array) -> Array:
        symmetric = (scatter + scatter.T) / 2
        pooled: Array = (symmetric + self.rows * np.eye(len(scatter))) / (self.total + self.rows)
        return pooled


def fit_normal_classes(
    x: Array, observed: Array, labels: Array, classes: int, weights: Array | None = None
) -> NormalFit:
    """x and observed are (n, d), with anything at the gaps; labels (n,) lie in range(classes).

    A row of weight 2 counts as two rows. An absent class gets the overall means. A column that is
    empty or constant gets equal means, variance 1 and no correlation, so that no rule uses it.
    """
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    x = np.where(observed, x, 0.0)
    units, labels = Units.of(x, observed, weights), np.asarray(labels, np.intp)
    if not units.varies.any():
        means = np.tile(units.centre, (classes, 1))
        return NormalFit(means, np.eye(x.shape[1]), True)
    z, seen = units.standardise(x, observed)[:, units.varies], observed[:, units.varies]
    member = (labels == np.arange(classes)[:, None]) * weights
    sizes, counts, d = member.sum(axis=1, keepdims=True), member @ seen, z.shape[1]
    first_means = ratio(member @ z, counts)
    z = (z - first_means[labels]) * seen
    freedom = np.maximum(counts - 1, 0).sum(axis=0)
    within = np.sqrt(np.where(freedom > 0, ratio(weights @ z**2, freedom), 1.0).clip(1e-12))
    z /= within
    layout = GapLayout(seen, weights)
    prior = RidgePrior.of(seen, weights, int(np.count_nonzero(sizes)))

    def unpack(point: Array) -> tuple[Array, Array]:
        return point[: classes * d].reshape(classes, d), point[classes * d :].reshape(d, d)

    def update(point: Array) -> tuple[float, Array]:
        means, covariance = unpack(point)
        given = layout.complete((z - means.take(labels, axis=0)) * seen, covariance)
        shifts = ratio(member @ given.residuals, sizes)
        scatter = (given.residuals.T * weights) @ given.residuals - shifts.T @ (sizes * shifts)
        following = np.append(means + shifts, prior.covariance(scatter + given.spread))
        return given.log_likelihood + prior.log_density(given), following

    result = maximise(update, np.append(np.zeros(classes * d), np.eye(d)), TOLERANCE)
    means, covariance = unpack(result.point)
    covariance = units.covariance(covariance * np.outer(within, within))
    return NormalFit(units.means(first_means + within * means), covariance, result.converged)
