"""The error on a pattern under `mar`, against adaptive quadrature."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import comb, expit

from mcengine.engine.integrals.mar import Scores, SumLaw, brier_loss, error_loss
from tests.support.kernels import errors_from

SHARES = np.array([0.3, 0.7])


def law_of(slope, intercept, free, floor):
    centres = np.array([0.6, -0.6])
    return SumLaw(SHARES, centres, intercept + slope * centres, slope, free, floor)


def by_quadrature(loss, law, gaps, margins, shared):
    total, rest = 0.0, np.array(1 - shared**2)
    for sign, share, alpha, margin in zip((1, -1), SHARES, law.intercepts, margins, strict=True):

        def integrand(u, sign=sign, alpha=alpha, margin=margin):
            logit, mean = alpha + law.slope * u, np.array(margin + sign * shared * u)
            pattern = expit(logit) ** gaps * expit(-logit) ** (law.free - gaps)
            return np.exp(-u * u / 2) * pattern * loss(mean, rest)

        near = np.array([-8, -2, 0, 2, 8]) * np.sqrt(rest)
        crossing = (near - margin) / (sign * shared) if shared else []
        points = np.unique(np.clip([*range(-36, 37, 4), *crossing], -39, 39))
        found = quad(integrand, -40, 40, points=points, epsabs=0, epsrel=1e-10, limit=400)[0]
        total += share * found / np.sqrt(2 * np.pi)
    return total


@settings(max_examples=60)
@given(
    st.sampled_from([0.0, 0.3, -1.0, 4.0, 12.0]),
    st.sampled_from([-20.0, -1.0, 3.0]),
    st.sampled_from([(1, 0), (1, 1), (3, 1), (12, 0), (12, 5), (12, 12), (700, 3)]),
    st.sampled_from([0.0, 0.2, -0.7, 0.89, 0.9, -0.999, 1 - 1e-9, 1.0]),
    st.sampled_from([-1.0, 0.0, 1.5, 6.0, 25.0]),
    st.sampled_from([error_loss, error_loss, brier_loss]),
)
def test_a_pattern_matches_adaptive_quadrature(slope, intercept, counts, shared, margin, loss):
    (free, gaps), margins = counts, np.array([margin, margin + 0.4])
    expected = by_quadrature(loss, law_of(slope, intercept, free, 1), gaps, margins, shared)
    law = law_of(slope, intercept, free, floor=expected)
    assume(law.integrable)
    scores = Scores(margins[None], np.ones(1), np.array([shared]))
    (found,) = law.on_patterns(loss, np.array([gaps]), scores)
    assert found == pytest.approx(expected, rel=1e-7, abs=1e-290)


def test_the_patterns_of_each_class_add_up_to_its_share():
    mass = law_of(2.0, -1.0, 12, 0.01).class_mass(np.arange(13))
    np.testing.assert_allclose(comb(12, np.arange(13)) @ mass, SHARES, rtol=1e-11)


def test_a_link_too_steep_for_the_grid_is_declined():
    assert not law_of(100.0, 0.0, 12, 0.01).integrable


def test_weighted_draws_of_the_sum_are_unbiased_and_unweighted_ones_are_not():
    law, rng = law_of(1.0, -1.0, 30, 1e-4), np.random.default_rng(0)
    proposal, truth = (
        law.proposal(4.0, 50.0),
        law_of(1.0, -1.0, 1, 1e-4).class_mass(np.ones(1)).sum(),
    )
    draws = [law.draw(rng, 16, *proposal) for _ in range(500)]
    assert errors_from([law.gap_rate(u) @ weights.sum(axis=1) for u, weights in draws], truth) < 4
    assert errors_from([law.gap_rate(u).mean() for u, _ in draws], truth) > 4
