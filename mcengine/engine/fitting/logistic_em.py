"""The maximum likelihood fit of X ~ N(μ, Σ) and P(Y = 1 | X) = sigmoid(b + βᵀX), with gaps in X.

This is the model of Jiang, Josse and Lavielle (2020), who fit it by sampling. None is needed. Given
x_obs, X is N(m, C), so the score is N(a, v) with a = b + βᵀm and v = βᵀCβ, and the label has the
likelihood L(a) = E sigmoid(±score). It tilts X along Cβ alone:

    E[X | x_obs, y] = m + Cβ·(log L)′      Cov[X | x_obs, y] = C + Cβ·(Cβ)ᵀ·(log L)″

An update takes the EM step in (μ, Σ), with the prior of `normal_em`, and a step of Fisher scoring
in (b, β) on Σ log L − ridge·‖β‖²/2. The heat equation ∂L/∂v = L″/2 gives the derivatives. Scoring
overshoots on nearly separated classes, so a fit that is slow goes on with Newton's dearer steps.
"""

from dataclasses import dataclass
from functools import partial
from math import comb

import numpy as np
from scipy.special import ndtr

from mcengine.engine.arrays import Array, slices
from mcengine.engine.fitting.ascent import MOST_UPDATES, maximise
from mcengine.engine.fitting.conditional import GapLayout
from mcengine.engine.fitting.newton import NO_RIDGE, SEPARATED_STEP
from mcengine.engine.fitting.normal_em import TOLERANCE, RidgePrior, fit_normal_classes
from mcengine.engine.fitting.units import Units
from mcengine.engine.sigmoid import VARIANCES, WEIGHTS

_MOST_SCORING_STEPS = 25
# A fit to separated rows has some score beyond this. `newton` explains the test that follows.
_MODERATE_SCORE = 4.0
# From the derivatives of f(−a) to those of exp(a)·f(−a), over exp(a).
_LEIBNIZ = np.array([[(-1.0) ** j * comb(k, j) for j in range(5)] for k in range(5)])


@dataclass(frozen=True)
class LogisticFit:
    """β (d,), b, μ (d,) and Σ (d, d)."""

    coefficients: Array
    intercept: float
    mean: Array
    covariance: Array
    converged: bool
    # Whether the likelihood has no maximum, so that only a negligible ridge keeps β finite.
    separated: bool = False


def fit_normal_logistic(
    x: Array,
    observed: Array,
    positive: Array,
    ridge: float = NO_RIDGE,
    weights: Array | None = None,
) -> LogisticFit:
    """x and observed are (n, d), with anything at the gaps; positive (n,) is True for label +1.

    A row of weight 2 counts as two rows. A column that is empty or constant gets the coefficient 0,
    and so do all columns if a class is absent.
    """
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    x = np.where(observed, x, 0.0)
    units, sizes = Units.of(x, observed, weights), np.array([positive, ~positive]) @ weights
    log_odds = float(np.subtract(*np.log(np.maximum(sizes, 1e-12))))
    if not (sizes.all() and units.varies.any()):
        only = fit_normal_classes(x, observed, np.zeros(len(x), np.intp), 1, weights)
        nothing = np.zeros(x.shape[1])
        return LogisticFit(nothing, log_odds, only.means[0], only.covariance, only.converged)
    z, seen = units.standardise(x, observed)[:, units.varies], observed[:, units.varies]
    d, scale = z.shape[1], units.scale[units.varies]
    likelihood = _Likelihood(z, seen, positive, weights, ridge / scale**2)
    start = np.concatenate([np.zeros(d), [log_odds], np.zeros(d), np.eye(d).ravel()])
    result = maximise(likelihood.update, start, TOLERANCE, _MOST_SCORING_STEPS)
    if not result.converged:
        newton = partial(likelihood.update, newton=True)
        result = maximise(newton, result.point, TOLERANCE, MOST_UPDATES - _MOST_SCORING_STEPS)
    fit, mean, covariance = likelihood.unpack(result.point)
    separated = False
    if ridge <= NO_RIDGE and np.abs(z @ fit[:d]).max() > _MODERATE_SCORE:
        step = likelihood.update(result.point, shrink=False)[1][: d + 1] - fit
        separated = bool(np.abs(z @ step[:d] + step[d]).max() > SEPARATED_STEP)
    coefficients = np.zeros(x.shape[1])
    coefficients[units.varies] = fit[:d] / scale
    return LogisticFit(
        coefficients,
        float(fit[d] - coefficients @ units.centre),
        units.means(mean[None])[0],
        units.covariance(covariance),
        result.converged,
        separated,
    )


class _Likelihood:
    def __init__(self, z: Array, seen: Array, positive: Array, weights: Array, ridges: Array):
        self.z, self.seen, self.positive, self.weights = z, seen, positive, weights
        self.penalty = np.append(ridges, 0.0)
        self.layout, self.prior = GapLayout(seen, weights), RidgePrior.of(seen, weights, 1)

    def unpack(self, point: Array) -> tuple[Array, Array, Array]:
        """(β, b), μ and Σ."""
        d = self.z.shape[1]
        return point[: d + 1], point[d + 1 : 2 * d + 1], point[2 * d + 1 :].reshape(d, d)

    def update(
        self, point: Array, newton: bool = False, shrink: bool = True
    ) -> tuple[float, Array]:
        """Without `shrink`, the ridge only damps the step, and does not pull it towards 0."""
        (fit, mean, covariance), weights = self.unpack(point), self.weights
        beta = fit[:-1]
        given = self.layout.complete((self.z - mean) * self.seen, covariance, beta)
        score = given.residuals @ beta + (mean @ beta + fit[-1])
        # q is the probability of the less likely label, whose digits 1 − q would lose.
        variance = (given.pulls @ beta).clip(0)
        log_q, ratios = log_mean_sigmoid(-np.abs(score), variance, order=4 if newton else 2)
        ratios[::2] *= np.where(score > 0, -1.0, 1.0)
        q, surprising = np.exp(log_q), self.positive != (score > 0)
        odds = q / (1 - q)
        labels = weights @ np.where(surprising, log_q, np.log1p(-q))
        # These are L′/L, L″/L and so on.
        factor = np.where(surprising, 1.0, -odds)
        first, second, *higher = factor * ratios

        # The gradient of q in (β, b) is q′·(m, 1) + q″·(Cβ, 0).
        rows, pulls = np.ones((len(score), len(fit))), np.zeros((len(score), len(fit)))
        rows[:, :-1], pulls[:, :-1] = given.residuals + mean, given.pulls
        gradients = ratios[0, :, None] * rows + ratios[1, :, None] * pulls
        if newton:
            third, fourth = weights * higher
            cross = (rows.T * third) @ pulls
            information = (gradients.T * (weights * factor**2)) @ gradients - cross - cross.T
            information -= (rows.T * (weights * second)) @ rows + (pulls.T * fourth) @ pulls
            information[:-1, :-1] -= self.layout.spread(given.precision, weights * second)
        else:
            information = (gradients.T * (weights * odds)) @ gradients
        slope = (weights * factor) @ gradients - shrink * self.penalty * fit
        step = _uphill(information + np.diag(self.penalty), slope)

        tilted = given.residuals + first[:, None] * given.pulls
        shift = weights @ tilted / self.prior.total
        scatter = given.spread + (tilted.T * weights) @ tilted
        scatter += (given.pulls.T * (weights * (second - first**2))) @ given.pulls
        scatter -= self.prior.total * np.outer(shift, shift)
        objective = given.log_likelihood + self.prior.log_density(given)
        objective += labels - self.penalty @ fit**2 / 2
        following = [fit + step, mean + shift, self.prior.covariance(scatter).ravel()]
        return objective, np.concatenate(following)


def _uphill(information: Array, slope: Array) -> Array:
    """information⁻¹·slope, with each eigenvalue made positive so that the step cannot descend."""
    scale = 1 / np.sqrt(np.abs(information.diagonal()) + 1e-100)
    values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
    step: Array = scale * (vectors @ ((scale * slope) @ vectors / (np.abs(values) + 1e-13)))
    return step


def log_mean_sigmoid(mean: Array, variance: Array, order: int = 0) -> tuple[Array, Array]:
    """log q (n,), and q′/q, q″/q, … (order, n), for q = E sigmoid(S) and S ~ N(mean, variance).

    The mixture of `sigmoid` has small absolute errors. In the lower tail, the identity
    q(a) = exp(a + v/2)·q(−a − v) makes the relative ones small too.
    """
    tail = mean < -variance / 2
    mirrored, values = np.where(tail, -mean - variance, mean), np.empty((order + 1, len(mean)))
    for part in slices(len(mean), len(WEIGHTS)):
        inverse = 1 / np.sqrt(variance[part, None] + VARIANCES)
        z = (mirrored[part, None] * inverse).clip(-35, 35)
        # The derivatives of Φ follow the recursion of the Hermite polynomials.
        terms = [ndtr(z)]
        if order:
            terms.append(np.exp(-z * z / 2) * inverse / np.sqrt(2 * np.pi))
            terms.append(-inverse * z * terms[1])
        for k in range(2, order):
            terms.append(-inverse * (z * terms[k] + (k - 1) * inverse * terms[k - 1]))
        values[:, part] = [term @ WEIGHTS for term in terms[: order + 1]]
    ratios = values / values[0]
    ratios = np.where(tail, _LEIBNIZ[: order + 1, : order + 1] @ ratios, ratios)
    return np.log(values[0]) + np.where(tail, mean + variance / 2, 0.0), ratios[1:]
