"""Two Gaussian classes: X | Y = k ~ N(centre + k·δ/2, Σ)."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.special import log_ndtr

from mcengine.engine.arrays import CLASS_SIGNS, Array, row_dot, z_score
from mcengine.engine.component import sealed
from mcengine.engine.covariances import Covariance, Dense, Diagonal
from mcengine.engine.gaps.base import BlindGaps, Gaps
from mcengine.engine.populations.base import (
    NormalPopulation,
    Sample,
)
from mcengine.engine.sigmoid import mean_squared_sigmoid


def _log_error(margins: Array, variance: Array, prior: Array | float) -> Array:
    """log Σ_k π_k·Φ(−margin_k/sd), with the class on the last axis of `margins`."""
    tails = log_ndtr(-z_score(margins, variance[..., None]))
    total: Array = np.logaddexp(np.log(prior) + tails[..., 0], np.log1p(-prior) + tails[..., 1])
    return total


def _bayes_margins(squared_distance: Array, prior: Array | float) -> Array:
    log_odds = np.asarray(np.log(prior / (1 - prior)))
    margins: Array = squared_distance[..., None] / 2 + CLASS_SIGNS * log_odds[..., None]
    return margins


def log_bayes_error(squared_distance: Array, prior: Array | float) -> Array:
    """The log of the Bayes risk of two classes at a given squared Mahalanobis distance."""
    return _log_error(_bayes_margins(squared_distance, prior), squared_distance, prior)


@sealed
class GaussianClasses(NormalPopulation):
    """δ is kept beside the means, since a large centre would leave their difference few digits.

    A pattern's signal is the squared Mahalanobis distance between the classes.
    """

    def __init__(self, centre: Array, delta: Array, covariance: Covariance, prior: float) -> None:
        self.d, self.centre, self.delta, self.prior = len(delta), centre, delta, prior
        self.covariance = self.class_covariance = covariance
        self.means = centre + CLASS_SIGNS[:, None] * delta / 2
        self.shares, self.pull = np.array([prior, 1 - prior]), delta
        self.prior_log_odds = float(np.log(prior / (1 - prior)))

    @cached_property
    def bayes_weights(self) -> Array:
        return self.covariance.solve_complete(self.delta)

    def draw(self, rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        positive = rng.random(rows) < self.prior
        x = self.means.take(~positive, axis=0)
        x += self.covariance.draw(rng, rows)
        return x, positive

    def samples(
        self, rng: np.random.Generator, sizes: Iterator[int], gaps: Gaps
    ) -> Iterator[Sample]:
        """The same draws, but several small samples share one pass over a large matrix."""
        if not (isinstance(self.covariance, Dense) and isinstance(gaps, BlindGaps)):
            yield from super().samples(rng, sizes, gaps)
            return
        while some := list(islice(sizes, min(1 + self.d // 100, 32))):
            draws = [
                (rng.random(rows), rng.standard_normal((rows, self.d)), gaps.masks(rng, rows))
                for rows in some
            ]
            coloured = self.covariance.colour(np.concatenate([noise for _, noise, _ in draws]))
            for x, (uniform, _, observed) in zip(
                np.split(coloured, np.cumsum(some)[:-1]), draws, strict=True
            ):
                positive = uniform < self.prior
                x += self.means.take(~positive, axis=0)
                x *= observed
                yield Sample(x, observed, positive)

    def knows_posterior(self, gaps: Gaps) -> bool:
        return gaps.ignorable or (gaps.class_rates is not None and self._uncorrelated)

    @cached_property
    def _uncorrelated(self) -> bool:
        if isinstance(self.covariance, Diagonal):
            return True
        # Row by row, since the first nearly always settles it.
        rows = (self.covariance.times(np.eye(1, self.d, j))[0] for j in range(self.d))
        return all(np.count_nonzero(row) == 1 for row in rows)

    def log_odds(self, x: Array, observed: Array, gaps: Gaps) -> Array:
        total = row_dot(self.covariance.solve(self.delta, observed), x - self.centre)
        total += self.prior_log_odds
        if (rates := gaps.class_rates) is not None:
            # Each gap adds the log ratio of its chances in the two classes.
            log_rates = np.log(np.maximum(rates, 1e-300))
            total += ~observed @ (log_rates[0] - log_rates[1])
        return total

    def bayes_rule(self, observed: Array) -> tuple[Array, Array]:
        weights = self.covariance.solve(self.delta, observed)
        return weights, self.prior_log_odds - weights @ self.centre

    def log_bayes(self, signals: Array) -> Array:
        return log_bayes_error(signals, self.prior)

    def bayes_brier(self, signals: Array) -> Array:
        return self._brier(_bayes_margins(signals, self.prior), signals)

    def score_law(self, weights: Array, biases: Array) -> tuple[Array, Array]:
        """The mean of the score times the label in each class (P, 2), and its variance (P,)."""
        margins = CLASS_SIGNS * (weights @ self.means.T + biases[:, None])
        return margins, self.covariance.quadratic(weights)

    def log_error(self, weights: Array, biases: Array) -> Array:
        return _log_error(*self.score_law(weights, biases), self.prior)

    def brier(self, weights: Array, biases: Array) -> Array:
        return self._brier(*self.score_law(weights, biases))

    def _brier(self, margins: Array, variance: Array) -> Array:
        return mean_squared_sigmoid(-margins, variance[..., None]) @ self.shares
