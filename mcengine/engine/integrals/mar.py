"""Gaussian classes whose gaps depend on one always observed sum T.

On class k write T = t_k + τ·u, with u standard normal. Each of f coordinates is missing with
probability r(u) = sigmoid(α_k + γ·u), and given u a linear score is normal. So the chance of a
pattern with g gaps together with an error is one integral for each class:

    π_k·∫ φ(u)·r(u)^g·(1 − r(u))^(f−g)·Φ(−(margin_k + k·shared·u)/√(variance − shared²)) du

The integrand is analytic, so the trapezoid rule converges geometrically.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, ndtr

from mcengine.engine.arrays import CLASS_SIGNS, Array, ratio, slices, z_score
from mcengine.engine.sigmoid import mean_squared_sigmoid

# The expected loss of a signed normal score, from its mean and variance.
Loss = Callable[[Array, Array], Array]

# A score whose slope in u is at most this many of its remaining spreads needs no nodes of its own.
_GENTLE = 2.0
_STEEPEST = 1e7
_MOST_NODES = 2000
_CELLS = 1000


def error_loss(mean: Array, variance: Array) -> Array:
    error: Array = ndtr(-z_score(mean, variance))
    return error


def brier_loss(mean: Array, variance: Array) -> Array:
    return mean_squared_sigmoid(-mean, variance)


@dataclass(frozen=True)
class Scores:
    """P linear scores: signed class means (P, 2), variance (P,) and covariance with u (P,)."""

    margins: Array
    variance: Array
    shared: Array

    def take(self, rows: Array) -> "Scores":
        return Scores(self.margins[rows], self.variance[rows], self.shared[rows])

    @property
    def remaining(self) -> Array:
        remaining: Array = np.maximum(
            self.variance - self.shared**2, (self.shared / _STEEPEST) ** 2
        )
        return remaining

    def given(self, u: Array) -> tuple[Array, Array]:
        """The mean and the variance at u, which broadcasts with (P, 2, N)."""
        slopes = (self.shared[:, None] * CLASS_SIGNS)[..., None]
        return self.margins[..., None] + slopes * u, self.remaining[:, None, None]


@dataclass(frozen=True)
class SumLaw:
    """π, t/τ and α by class, γ and f. `floor` is a lower bound on the risks that it will give."""

    shares: Array
    centres: Array
    intercepts: Array
    slope: float
    free: int
    floor: float

    @property
    def _reach(self) -> float:
        """Beyond this |u| lies under 1e-10 of the floor, even among the rows that have a gap."""
        reach = np.sqrt(2 * (23 - np.log(max(self.floor, 1e-300)))) + min(abs(self.slope), 5)
        return float(reach)

    def _step(self, steepness: float) -> float:
        """It resolves the curvature of the integrand's logarithm, and the poles of the sigmoid."""
        curvature = 1 + self.free * self.slope**2 / 4 + steepness**2
        return float((curvature / 0.55 + self.slope**2 / 0.36) ** -0.5)

    @property
    def integrable(self) -> bool:
        return 2 * self._reach / self._step(_GENTLE) <= _MOST_NODES

    def _density(self, gaps: Array, u: Array) -> Array:
        """Of class, u and a pattern with so many gaps (P,), as (P, 2, N)."""
        logit = self.intercepts[:, None] + self.slope * u
        log_rest = np.log(self.shares / np.sqrt(2 * np.pi))[:, None] - u * u / 2
        log_rest = log_rest + self.free * log_expit(-logit)
        density: Array = np.exp(log_rest + gaps[:, None, None] * logit)
        return density

    def _even_nodes(self, steepness: float) -> tuple[Array, float]:
        step = self._step(steepness)
        count = int(self._reach / step) + 1
        return step * np.arange(-count, count + 1), step

    def _crowded_nodes(self, scores: Scores, steepness: Array) -> tuple[Array, Array]:
        """Even far from the u at which the score changes sign, and ever closer towards it."""
        step, reach = self._step(_GENTLE), self._reach
        bend = step * max(5, 0.6 * reach)
        count = int((2 * reach + bend * np.log(2 * steepness.max())) / step) + 1
        v, squeeze = np.arange(-count, count + 1) * (step / bend), 1 / steepness[:, None, None]
        crossing = -scores.margins / (scores.shared[:, None] * CLASS_SIGNS)
        inner = squeeze * np.sinh(v)
        u = np.clip(crossing, -reach, reach)[..., None] + bend * np.arcsinh(inner)
        return u, step * squeeze * np.cosh(v) / np.hypot(1, inner)

    def class_mass(self, gaps: Array) -> Array:
        """P(class and pattern), (P, 2), for patterns with so many gaps."""
        (u, step), (counts, index) = self._even_nodes(_GENTLE), np.unique(gaps, return_inverse=True)
        mass: Array = step * self._density(counts, u).sum(axis=2)[index]
        return mass

    def on_patterns(self, loss: Loss, gaps: Array, scores: Scores) -> Array:
        """E[loss; the pattern], (P,)."""
        steepness = ratio(np.abs(scores.shared), np.sqrt(scores.remaining))
        total, gentle = np.empty(len(gaps)), steepness <= _GENTLE
        even, step = self._even_nodes(steepness[gentle].max(initial=0))
        for chosen, crowded in ((np.flatnonzero(gentle), False), (np.flatnonzero(~gentle), True)):
            for part in slices(len(chosen), len(even) * (8 if crowded else 2)):
                rows = chosen[part]
                some = scores.take(rows)
                u, width = self._crowded_nodes(some, steepness[rows]) if crowded else (even, step)
                values = self._density(gaps[rows], u) * width
                mean, variance = np.broadcast_arrays(*some.given(u))
                matters = values > 1e-14 * self.floor * values.max(axis=(1, 2), keepdims=True)
                values[matters] *= loss(mean[matters], variance[matters])
                total[rows] = values.sum(axis=(1, 2), where=matters)
        return total

    def _joint(self, totals: Array) -> tuple[Array, Array]:
        """u and the density of class and T/τ, each (N, 2)."""
        u = totals[:, None] - self.centres
        return u, self.shares * np.exp(-u * u / 2) / np.sqrt(2 * np.pi)

    def gap_rate(self, u: Array) -> Array:
        rate: Array = expit(self.intercepts[0] + self.slope * u[:, 0])
        return rate

    def proposal(self, least: float, most: float) -> tuple[Array, Array]:
        """The edges and the distribution function of a law from which to draw T/τ.

        Half of it is the true law. The other half follows the Bayes error, as if the squared
        distance moved evenly from `most` without gaps to `least` with nothing but gaps.
        """
        offsets = np.linspace(-self._reach, self._reach, _CELLS + 1)
        edges = np.unique(self.centres[:, None] + offsets)
        u, joint = self._joint((edges[1:] + edges[:-1]) / 2)
        joint *= np.diff(edges)[:, None]
        apart = self.centres[0] - self.centres[1]
        beyond = np.maximum(most - self.gap_rate(u) * (most - least) - apart**2, 0)[:, None]
        log_odds = np.log(self.shares[0] / self.shares[1]) + apart * u.mean(axis=1, keepdims=True)
        errors = (joint * error_loss(beyond / 2 + CLASS_SIGNS * log_odds, beyond)).sum(axis=1)
        mass = joint.sum(axis=1) / joint.sum() + ratio(errors, errors.sum())
        return edges, np.append(0, np.cumsum(mass)) / mass.sum()

    def draw(
        self, rng: np.random.Generator, count: int, edges: Array, cumulative: Array
    ) -> tuple[Array, Array]:
        """One u (count, 2) from each of equally likely strata, and its weights (count, 2)."""
        levels = (np.arange(count) + rng.random(count)) / count * cumulative[-1]
        cell = np.clip(cumulative.searchsorted(levels, "right") - 1, 0, len(edges) - 2)
        density = np.diff(cumulative)[cell] / np.diff(edges)[cell]
        u, joint = self._joint(edges[cell] + (levels - cumulative[cell]) / density)
        return u, joint / (count * density[:, None])
