"""Gaussian self-masking (Le Morvan and others, 2020), with its Bayes rule."""

import numpy as np

from mcengine import plugin


@plugin.mechanism
def self_masking(population, peak=0.8, at=1.0, width=1.0):
    """An entry x is missing with probability peak·exp(−(x − at)²/(2·width²))."""

    def draw(rng, X, y):
        return rng.random(X.shape) < peak * np.exp(-((X - at) ** 2) / (2 * width**2))

    def posterior(X):
        # A gap tells as much as the value `at`, measured with noise of variance width².
        gaps, (low, high), prior = np.isnan(X), population.means, population.prior
        noisy = population.covariance + gaps[:, None] * np.eye(len(low)) * width**2
        weights = np.linalg.solve(noisy, high - low)
        scores = (weights * (np.where(gaps, at, X) - (low + high) / 2)).sum(axis=1)
        return 1 / (1 + np.exp(-scores) * (1 - prior) / prior)

    return plugin.Gaps(draw, posterior)
