"""Gaps at a rate of each feature's own, against sums over all patterns and a plain simulation."""

import itertools

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binom

from mcengine.engine.integrals.independent import independent_risk
from mcengine.engine.mechanisms.per_feature import PerFeature
from mcengine.engine.methods.bayes import Bayes
from mcengine.engine.methods.lda import LDA
from mcengine.engine.patterns import all_masks
from mcengine.errors import UsageError
from mcengine.grid.reading import read_grid
from tests.support.kernels import errors_apart, rows_of
from tests.support.runs import run_here

RATES = [0.1, 0.2, 0.3, 0.4, 0.5]
GRID = {"methods": ["lda"], "d": 5, "n": 50, "snr": 1.5, "repetitions": 3}


def keys_for(rates, **keys):
    mechanism = PerFeature(tuple(rates))
    return {"d": len(rates), "mechanism": mechanism, "eta": mechanism.own_eta} | keys


@pytest.mark.parametrize("seed", range(12))
def test_the_integral_equals_the_sum_over_all_patterns(seed):
    rng, d = np.random.default_rng(seed), 17
    rates = rng.beta(*rng.uniform(0.3, 3, 2), d)
    rates[: seed % 3] = rng.integers(0, 2, seed % 3)
    means = rng.normal(size=(2, d)) * [0.3, 1, 3][seed % 3]
    weights = (means[0] - means[1] + rng.normal(size=d)) * rng.lognormal(0, seed % 2, d)
    centre, bias, masks = means.mean(axis=0), rng.normal() * (seed % 4), all_masks(d)
    mass = np.where(masks, 1 - rates, rates).prod(axis=1)
    margins = (bias + masks @ (weights * (means - centre)).T) * [1, -1]
    spread = 1.3 * np.sqrt(np.maximum(masks @ weights**2, 1e-300))
    expected = mass @ ndtr(-margins / spread[:, None]) @ [0.3, 0.7]
    (risk,) = independent_risk(
        weights[None], centre[None], np.array([bias]), means, 1.3, 0.3, rates
    )
    assert risk == pytest.approx(expected, rel=1e-7)


def test_the_bayes_risk_at_a_large_d_is_a_sum_over_two_counts():
    rates, seen = [0.2] * 300 + [0.9] * 700 + [0.0] * 5 + [1.0] * 5, np.arange(1001)
    mass = np.convolve(binom.pmf(seen[:301], 300, 0.8), binom.pmf(seen[:701], 700, 0.1))
    row = rows_of(Bayes(), **keys_for(rates, snr=0.4)).iloc[0]
    assert row.evaluated_by == "exact"
    assert row.risk == pytest.approx(mass @ ndtr(-0.4 * np.sqrt(seen + 5) / 2), rel=1e-7)
    even = rows_of(Bayes(), d=len(rates), eta=np.mean(rates), snr=0.4).risk[0]
    assert even != pytest.approx(row.risk, rel=1e-3)


def test_lda_has_the_risk_of_a_plain_simulation():
    rng, rates = np.random.default_rng(0), np.repeat([0.0, 0.95], 10)
    delta = 0.8 * (np.arange(20) < 12)

    def draw(rows):
        y = rng.choice([-1, 1], rows)
        x = rng.normal(size=(rows, 20)) + np.outer(y, delta / 2)
        return np.ma.array(x, mask=rng.random(x.shape) < rates), y

    def risk():
        (x, y), (new, truth) = draw(60), draw(500)
        plus, minus = (x[y == k].mean(axis=0).filled(0) for k in (1, -1))
        return np.mean((new - (plus + minus) / 2).filled(0) @ (plus - minus) * truth < 0)

    plain, shared = [risk() for _ in range(300)], {"n": 60, "s": 12, "snr": 0.8}
    ours = rows_of(LDA(), 200, **keys_for(rates.tolist(), **shared))
    assert set(ours.evaluated_by) == {"exact"}
    assert errors_apart(ours.risk, plain) < 4
    assert errors_apart(rows_of(LDA(), 200, d=20, eta=rates.mean(), **shared).risk, plain) > 4


def test_a_grid_takes_eta_from_the_rates(tmp_path):
    mechanism = {"name": "per_feature", "rates": [RATES, [0.5] * 5]}
    rows = run_here(GRID | {"mechanism": mechanism}, tmp_path).rows()
    expected = sum(
        np.where(seen, 1 - np.array(RATES), RATES).prod() * ndtr(-0.75 * np.sqrt(sum(seen)))
        for seen in itertools.product([False, True], repeat=5)
    )
    assert set(rows.eta) == {0.3, 0.5}
    assert rows.bayes_risk[rows.eta == 0.3].tolist() == pytest.approx([expected] * 3)


def test_long_lists_of_rates_have_short_labels_that_tell_them_apart():
    first, second = (PerFeature((0.1,) * 999 + (last,)).stored_name for last in (0.2, 0.3))
    assert first != second
    assert len(first) < 80


@pytest.mark.parametrize(
    ("rates", "keys", "message"),
    [
        (None, {}, "needs rates"),
        (0.3, {}, "must be a list of numbers"),
        ([], {}, "must be a list of numbers"),
        ([10, 20], {}, "holds 10, which must be a number from 0 to 1"),
        ([0.1, 0.2], {}, "one rate for each feature, and has 2"),
        (RATES, {"eta": 0.3}, "eta means nothing"),
        (RATES, {"test": {"eta": 0.1}}, "test has eta, which the mechanism per_feature ignores"),
    ],
)
def test_mistakes_are_named(rates, keys, message):
    with pytest.raises(UsageError, match=message):
        read_grid(GRID | {"mechanism": {"name": "per_feature", "rates": rates}} | keys)
