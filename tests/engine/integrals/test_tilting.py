"""Tilted masks, against the exact sum along a chain."""

import numpy as np
import pytest
from scipy.special import ndtr

from mcengine.engine.covariances import AR1
from mcengine.engine.integrals.chain import chain_approximation_error
from mcengine.engine.integrals.tilting import FixedCountMasks, TiltedMasks, fit_tilt
from mcengine.engine.patterns import all_masks
from tests.support.kernels import errors_from


def test_weighted_draws_have_the_true_law_among_masks_with_a_gap():
    rng, eta = np.random.default_rng(0), np.array([0.2, 0.2, 0.05, 0.6])
    law = TiltedMasks(eta, rng.normal(0, 1.5, (3, 4)), np.array([0.2, 0.3, 0.5]))
    masks, log_weights = map(np.concatenate, zip(*law.draw(rng, 40_000), strict=True))
    assert not masks.all(axis=1).any()
    for pattern in all_masks(4)[:-1]:
        hits = np.exp(log_weights) * (masks == pattern).all(axis=1)
        assert errors_from(hits, np.where(pattern, 1 - eta, eta).prod()) < 4


def test_weighted_draws_of_a_fixed_count_have_the_uniform_law():
    rng, every = np.random.default_rng(0), all_masks(5)
    law = FixedCountMasks(np.full(5, 0.4), rng.normal(0, 1.5, (2, 5)), np.array([0.3, 0.7]))
    masks, log_weights = map(np.concatenate, zip(*law.draw(rng, 20_000), strict=True))
    assert (masks.sum(axis=1) == 3).all()
    for pattern in every[every.sum(axis=1) == 3]:
        assert errors_from(np.exp(log_weights) * (masks == pattern).all(axis=1), 1 / 10) < 4


@pytest.mark.parametrize(("d", "count"), [(30, 1), (60, 30), (3000, 900), (500, 495)])
def test_the_true_law_of_a_fixed_count_has_weights_of_one(d, count):
    law = FixedCountMasks.untilted(np.full(d, count / d))
    assert law.log_weights(np.arange(d)[None] >= count) == pytest.approx(0, abs=1e-9)


def estimates(d, s, phi, separation, eta):
    """Tilted and plain values of the approximation error over its truth, and the pilot's spread."""
    covariance, rng, signal = AR1(d, 1.0, phi), np.random.default_rng(1), 1.0 * (np.arange(d) < s)
    signal *= separation / np.sqrt(signal @ covariance.solve_complete(signal))
    truth = chain_approximation_error(signal, phi, eta, 0.5)

    def loss(masks):
        error = ndtr(-np.sqrt(covariance.solve(signal, masks) @ signal) / 2)
        return np.maximum(error - ndtr(-separation / 2), 1e-300) / truth

    importance = covariance.solve_complete(signal) ** 2
    true = TiltedMasks.untilted(np.full(d, eta))
    law, spread = fit_tilt(lambda masks: np.log(loss(masks)), true, importance)
    law = law or true
    tilted = np.concatenate(
        [np.exp(weights) * loss(masks) for masks, weights in law.draw(rng, 6400)]
    )
    return tilted, loss(rng.random((6400, d)) >= eta), spread


@pytest.mark.parametrize(
    "keys", [(14, 14, 0.3, 22, 0.01), (60, 6, 0.5, 24, 0.001), (200, 200, 0.1, 60, 0.3)]
)
def test_tilted_masks_find_a_risk_that_plain_ones_miss(keys):
    tilted, plain, _ = estimates(*keys)
    assert errors_from(tilted, 1) < 4
    assert tilted.mean() == pytest.approx(1, rel=0.1)
    assert not 0.5 < plain.mean() < 2


def test_the_pilot_owns_up_where_independent_gaps_cannot_follow_the_risk():
    assert estimates(200, 200, -0.6, 40, 0.3)[2] > 3 > estimates(200, 200, -0.6, 10, 0.3)[2] + 2
