"""X ~ N(mean, Σ) and P(Y = 1 | X) = sigmoid(intercept + βᵀX).

Y is the sign of U = intercept + βᵀX + L with L logistic, a mixture of centred normals. On each
component U and a linear score are jointly normal, so every error is a sum of Owen's T functions.
"""

import numpy as np
from scipy.special import expit, owens_t

from mcengine.engine.arrays import Array, ratio, row_dot, slices, z_score
from mcengine.engine.component import sealed
from mcengine.engine.covariances import Covariance
from mcengine.engine.gaps.base import Gaps
from mcengine.engine.populations.base import (
    NormalPopulation,
)
from mcengine.engine.sigmoid import VARIANCES, WEIGHTS, mean_sigmoid, mean_squared_sigmoid


def _disagreement(
    mean: Array, variance: Array, shared: Array, label_mean: float, label_variance: Array
) -> Array:
    """P(S·U < 0) for jointly normal S and U of covariance `shared`. S = 0 counts as ½."""
    apart = np.sqrt(np.maximum(variance * label_variance - shared**2, 0))
    h, slope = np.clip(z_score(mean, variance), -40, 40), ratio(shared, apart)
    if label_mean == 0:
        centred: Array = 0.5 - 2 * owens_t(h, slope)
        return centred
    # Owen's formula for the bivariate normal law, with slope = ρ/√(1 − ρ²).
    k, stretch = label_mean / np.sqrt(label_variance), np.hypot(1, slope)
    with np.errstate(divide="ignore", over="ignore"):
        both = owens_t(h, stretch * k / h - slope) + owens_t(k, stretch * h / k - slope)
    error: Array = 2 * both + (np.sign(h) != np.sign(k))
    np.copyto(error, 0.5 - 2 * owens_t(k, slope), where=h == 0)
    return error


def pattern_probability(mean: Array, variance: Array) -> Array:
    """P(Y = 1) where the log-odds have this mean and variance given the observed part."""
    return np.where(variance > 0, mean_sigmoid(mean, variance), expit(mean))


@sealed
class LogisticRows(NormalPopulation):
    def __init__(
        self, beta: Array, covariance: Covariance, mean: Array, intercept: float = 0.0
    ) -> None:
        self.d, self.beta, self.covariance = len(beta), beta, covariance
        self.mean, self.intercept = mean, intercept
        self.pull = covariance.times(beta[None])[0]
        self.label_mean = intercept + float(beta @ mean)
        self.total_variance = float(self.pull @ beta)
        self.label_variances = self.total_variance + VARIANCES
        self.shares, self.means = np.full(2, 0.5), np.vstack([mean, mean])

    @property
    def bayes_weights(self) -> Array:
        return self.beta

    def sign_error(self, mean: Array, variance: Array, shared: Array) -> Array:
        """P(sign S ≠ Y) for normal scores S whose covariance with βᵀX is `shared`."""
        laws = (each[..., None] for each in np.broadcast_arrays(mean, variance, shared))
        mean, variance, shared = laws
        terms = _disagreement(mean, variance, shared, self.label_mean, self.label_variances)
        error: Array = np.maximum(terms @ WEIGHTS, 1e-300)
        return error

    def log_bayes(self, signals: Array) -> Array:
        """A pattern's signal is the variance of E(βᵀX | the observed part)."""
        if self.label_mean:
            error = self.sign_error(np.array(self.label_mean), signals, signals)
        else:
            hidden = np.maximum(self.total_variance - signals, 0)[..., None] + VARIANCES
            error = np.arctan2(np.sqrt(hidden), np.sqrt(signals)[..., None]) @ WEIGHTS / np.pi
        return np.log(error)

    def bayes_brier(self, signals: Array) -> Array:
        """Half the chance that two labels drawn for the same observed part differ."""
        if self.label_mean:
            mean = np.array(self.label_mean)
            differ = [self.sign_error(mean, each, signals) for each in self.label_variances]
            half: Array = WEIGHTS @ np.array(differ) / 2
            return half
        scales = np.sqrt(np.outer(self.label_variances, self.label_variances)).ravel()
        weights, brier = np.outer(WEIGHTS, WEIGHTS).ravel(), np.empty(len(signals))
        for part in slices(len(signals), len(scales)):
            angles = np.arccos(np.minimum(signals[part, None] / scales, 1))
            brier[part] = angles @ weights / (2 * np.pi)
        return brier

    def draw(self, rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        x = np.ascontiguousarray(self.covariance.draw(rng, rows))
        positive = rng.random(rows) < expit(x @ self.beta + self.label_mean)
        if self.mean.any():
            x += self.mean
        return x, positive

    def log_odds(self, x: Array, observed: Array, gaps: Gaps) -> Array:
        weights, biases = self.bayes_rule(observed)
        mean = row_dot(weights, x) + biases
        hidden = np.maximum(self.total_variance - weights @ self.pull, 0)
        smaller = np.minimum(pattern_probability(-np.abs(mean), hidden), 0.5)
        with np.errstate(divide="ignore"):
            log_odds: Array = np.sign(mean) * (np.log1p(-smaller) - np.log(smaller))
        return log_odds

    def bayes_rule(self, observed: Array) -> tuple[Array, Array]:
        weights = self.covariance.solve(self.pull, observed)
        return weights, self.label_mean - weights @ self.mean

    def score_law(self, weights: Array, biases: Array) -> tuple[Array, Array, Array]:
        """The mean and the variance of the score, and its covariance with βᵀX."""
        return biases + weights @ self.mean, self.covariance.quadratic(weights), weights @ self.pull

    def log_error(self, weights: Array, biases: Array) -> Array:
        return np.log(self.sign_error(*self.score_law(weights, biases)))

    def brier(self, weights: Array, biases: Array) -> Array:
        mean, variance, shared = self.score_law(weights, biases)
        # sigmoid(S) is the chance that S plus logistic noise is positive, so
        # E(p̂ − 1{Y = 1})² = P(that sign is wrong) − E p̂(1 − p̂).
        wrong = [self.sign_error(mean, variance + noise, shared) for noise in VARIANCES]
        spread = mean_sigmoid(mean, variance) - mean_squared_sigmoid(mean, variance)
        brier: Array = WEIGHTS @ np.array(wrong) - spread
        return brier
