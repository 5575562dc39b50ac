"""The error under `mnar`, against quadrature, sums over patterns and the path for blind gaps."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import expit, log_expit

from mcengine.engine.integrals.independent import independent_risk
from mcengine.engine.integrals.mnar import mnar_loss
from mcengine.engine.integrals.selection import Selection, log_decay, psi_parts
from mcengine.engine.patterns import all_masks

SLOPES = st.sampled_from([0.0, 0.4, 1.0, -1.0, 3.0])
INTERCEPTS = st.sampled_from([-15.0, -1.0, 0.0, 4.0])
SIGNALS = st.sampled_from([0.0, 0.1, 1.0, 4.0, 12.0])
BIASES = st.sampled_from([0.0, 0.0, 0.7, -3.0])
SEEDS = st.integers(0, 10**6)
SHARES = np.array([[0.3, 0.7]])


def case(d, slope, intercept, signal, seed):
    """Weights over two orders of magnitude, on classes `signal` apart in each coordinate."""
    rng = np.random.default_rng(seed)
    w, half = 10 ** rng.uniform(-1.5, 0.5, d), np.array([[0.5], [-0.5]]) * signal
    alpha = intercept + slope * half / np.hypot(1, signal / 2) + np.zeros(d)
    selection = Selection.of(alpha, np.full(d, slope))
    return selection, (w * (half - rng.normal(0, 0.2, d)))[None], w[None]


def panels(low, high, count):
    """Gauss–Legendre nodes and weights between arrays of limits, on a new last axis."""
    nodes, weights = np.polynomial.legendre.leggauss(12)
    nodes = ((np.arange(count)[:, None] + (nodes + 1) / 2) / count).ravel()
    width = np.asarray(high - low)[..., None]
    return np.asarray(low)[..., None] + width * nodes, width * np.tile(weights, count) / (2 * count)


def two_coordinates(selection, b, a, w):
    """All four patterns by nested quadrature, with the larger weight inside."""
    (outer, inner), total = np.argsort(w), 0.0
    for k, sign in enumerate((1, -1)):

        def density(e, j, missing=False, k=k):
            logit = selection.alpha[k, j] + selection.gamma[k, j] * e
            return np.exp(log_expit(logit if missing else -logit) - e * e / 2) / np.sqrt(2 * np.pi)

        def wrong(rest, j, k=k, sign=sign):
            edge = np.clip(-(rest + a[k, j]) / w[j], -30, 30)
            e, width = panels(*((0 * edge - 30, edge) if sign > 0 else (edge, 0 * edge + 30)), 50)
            return (density(e, j) * width).sum(axis=-1)

        e, width = panels(-18.0, 18.0, 30)
        gone = [density(e, j, missing=True) @ width for j in (0, 1)]
        both = density(e, outer) * width @ wrong(b + a[k, outer] + w[outer] * e, inner)
        single = gone[0] * wrong(np.array(b), 1) + gone[1] * wrong(np.array(b), 0)
        total += SHARES[0, k] * (both + single + gone[0] * gone[1] * (1 - np.sign(sign * b)) / 2)
    return total


@settings(max_examples=60)
@given(SLOPES, INTERCEPTS, SIGNALS, BIASES, SEEDS)
def test_two_coordinates_match_nested_quadrature(slope, intercept, signal, bias, seed):
    selection, a, w = case(2, slope, intercept, signal, seed)
    ((found,),) = mnar_loss(selection, np.array([bias]), a, w, SHARES)
    assert found == pytest.approx(two_coordinates(selection, bias, a[0], w[0]), rel=1e-7, abs=0)


@settings(max_examples=30)
@given(SLOPES, INTERCEPTS, SIGNALS, BIASES, SEEDS, st.booleans())
@example(1.0, -1.0, 12.0, 0.7, 132, True)
def test_the_product_is_the_sum_over_patterns(slope, intercept, signal, bias, seed, brier):
    (selection, a, w), masks = case(4, slope, intercept, signal, seed), all_masks(4)
    shares = SHARES * np.exp(masks @ selection.log_seen.T + ~masks @ selection.log_missing.T)
    rules = np.full(16, bias), a * masks[:, None], w * masks
    each = mnar_loss(selection, *rules, shares, given_pattern=True, with_brier=brier)[-1]
    (found,) = mnar_loss(selection, np.array([bias]), a, w, SHARES, with_brier=brier)[-1]
    # The Brier score of a pattern may decline where it is too small to count in the sum.
    assert found == pytest.approx(np.nansum(each) if brier else each.sum(), rel=1e-7, abs=0)


@settings(max_examples=30)
@given(st.sampled_from([30, 400]), INTERCEPTS, st.sampled_from([0.1, 1.0, 3.0]), BIASES, SEEDS)
def test_a_flat_link_gives_the_risk_under_blind_gaps(d, intercept, signal, bias, seed):
    (selection, a, w), b = case(d, 0.0, intercept, signal, seed), np.array([bias])
    expected = independent_risk(w, 0 * w, b, a[0] / w, 1.0, 0.3, expit(intercept))
    (found,) = mnar_loss(selection, b, a, w, SHARES)
    np.testing.assert_allclose(found, expected, rtol=1e-7, equal_nan=False)


@pytest.mark.parametrize(("slope", "bias"), [(1.0, 0.5), (-3.0, 0.0), (10.0, -2.0)])
def test_the_brier_score_of_one_coordinate(slope, bias):
    (selection, a, w), (e, width) = case(1, slope, -1.0, 2.0, 0), panels(-12.0, 12.0, 100)
    gap, signs = expit(selection.alpha + slope * e), np.array([[1], [-1]])
    loss = gap * expit(-signs * bias) ** 2 + (1 - gap) * expit(-signs * (bias + a[0] + w * e)) ** 2
    expected = SHARES @ loss @ (width * np.exp(-e * e / 2)) / np.sqrt(2 * np.pi)
    _, found = mnar_loss(selection, np.array([bias]), a, w, SHARES, with_brier=True)
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@given(SLOPES, INTERCEPTS, st.floats(-30, 30), st.floats(0, 9))
def test_the_decay_is_a_bound(slope, intercept, x, y):
    _, turned = psi_parts(np.array([intercept]), np.array([slope]), np.array([x + 1j * y]))
    assert np.abs(turned) <= np.exp(log_decay(np.array(slope), np.array(y))) + 1e-12
