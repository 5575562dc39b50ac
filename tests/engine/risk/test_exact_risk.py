"""The O(d) path against sums over patterns that share no code with it."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import ndtr
from scipy.stats import binom

from mcengine.engine.block import Job, compute
from mcengine.engine.integrals import independent
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.engine.metrics.auc import AUC
from mcengine.engine.metrics.balanced_error import BalancedError
from mcengine.engine.problem import Problem
from mcengine.engine.rules import FixedWeights
from mcengine.engine.training import draw_training
from tests.support.kernels import cell_of, errors_apart, rows_of

ETAS = st.sampled_from([0, 1e-9, 0.01, 0.1, 0.3, 0.5, 0.9, 0.99, 1 - 1e-6, 1])
SNRS = st.sampled_from([0, 0.01, 0.3, 1, 3, 10, 50])
SIZES = st.sampled_from([1, 2, 5, 30, 1000, 10**6, 10**9])
PRIORS = st.sampled_from([0.5, 0.5, 0.2, 0.9, 0.001])
METHODS = st.sampled_from([LDA(), SparseLDA(scale=0.5), LDA(covariance_estimate="diagonal")])


def summed_risk(counts, probability, weights, centre, bias, means, sigma, prior):
    """`counts` says how many coordinates of each kind are seen in each pattern."""
    sd, risk = sigma * np.sqrt(counts @ weights**2), 0.0
    for sign, mean, share in ((1, means[0], prior), (-1, means[1], 1 - prior)):
        margin = sign * (bias + counts @ (weights * (mean - centre)))
        error = np.where(sd > 0, ndtr(-margin / np.where(sd > 0, sd, 1)), (1 - np.sign(margin)) / 2)
        risk += share * probability @ error
    return risk


def fitted(method, seed, **keys):
    problem = Problem(cell_of(**keys), seed)
    rules = method.fit(draw_training(problem, range(3)))
    arrays = [np.array([getattr(r, f) for r in rules]) for f in ("weights", "centre", "bias")]
    return *arrays, problem.population(0).means


@settings(max_examples=150)
@given(
    METHODS, st.integers(1, 14), st.integers(1, 14), ETAS, SNRS, SIZES, PRIORS, st.integers(0, 1)
)
# One strong coordinate among weak ones oscillates too fast for two steps alike.
@example(LDA(), 14, 1, 0.01, 50, 1000, 0.001, 0)
@example(SparseLDA(scale=0.5), 12, 10, 0.01, 50, 30, 0.9, 1)
@example(LDA(covariance_estimate="diagonal"), 14, 1, 0.9, 50, 1000, 0.5, 0)
def test_rows_match_enumeration(method, d, s, eta, snr, n, prior, offset):
    keys = {"d": d, "s": min(s, d), "eta": eta, "snr": snr, "n": n, "prior": prior}
    keys |= {"offset": 3.0 * offset, "sigma": 1.0 + offset}
    *rules, means = fitted(method, 0, **keys)
    masks = np.array(list(itertools.product([0, 1], repeat=d)))
    probability = np.where(masks, 1 - eta, eta).prod(axis=1)
    expected = [
        summed_risk(masks, probability, *rule, means, keys["sigma"], prior)
        for rule in zip(*rules, strict=True)
    ]
    rows = rows_of(method, 3, **keys)
    assert (rows.evaluated_by == "exact").all()
    np.testing.assert_allclose(rows.risk, expected, rtol=1e-7, atol=1e-300)


@settings(max_examples=150)
@given(st.sampled_from([40, 150, 1000, 3000]), ETAS, PRIORS, st.integers(0, 10**6))
def test_large_d_matches_a_triple_binomial_sum(d, eta, prior, seed):
    """Three kinds of coordinate, with weights over five orders of magnitude."""
    rng = np.random.default_rng(seed)
    sizes = np.array([rng.integers(1, 4), rng.integers(1, 12), d])
    weights = 10 ** rng.uniform([-1, -2, -4], [1, 0.5, 0]) * rng.choice([1, 1, 1, -1], 3)
    means = np.outer([1, -1], np.abs(weights) * rng.uniform(0, 1, 3))
    centre, bias = rng.normal(0, 0.02, 3), np.log(prior / (1 - prior))
    counts = np.array(list(itertools.product(*(range(size + 1) for size in sizes))))
    laws = [binom.pmf(np.arange(size + 1)[::-1], size, eta) for size in sizes]
    probability = np.prod([law[column] for law, column in zip(laws, counts.T, strict=True)], axis=0)
    expected = summed_risk(counts, probability, weights, centre, bias, means, 1.0, prior)
    wide = [np.repeat(each, sizes, axis=-1) for each in (weights[None], centre[None], means)]
    risk = independent.independent_risk(*wide[:2], np.array([bias]), wide[2], 1.0, prior, eta)
    np.testing.assert_allclose(risk, expected, rtol=1e-7, atol=1e-300)


@settings(max_examples=40)
@given(METHODS, st.sampled_from([60, 200, 500]), ETAS, SNRS, SIZES, PRIORS, st.booleans())
def test_the_series_matches_the_full_product(method, d, eta, snr, n, prior, sparse):
    arrays = fitted(method, 1, d=d, s=5 if sparse else d, eta=eta, snr=snr, n=n, prior=prior)
    fast = independent.independent_risk(*arrays, 1.0, prior, eta)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(independent, "_SERIES", ())
        full = independent.independent_risk(*arrays, 1.0, prior, eta)
    np.testing.assert_allclose(fast, full, rtol=1e-7, atol=1e-300, equal_nan=False)


@pytest.mark.parametrize(
    "keys",
    [
        {"d": 2000, "eta": 0.99, "separation": 40.0},
        {"d": 701, "eta": 0.99, "separation": 3.0, "prior": 0.2},
        {"d": 450, "eta": 0.93, "separation": 10.0, "s": 100, "offset": 0.2},
        {"d": 900, "eta": 0.998, "separation": 15.0, "n": 10**5},
    ],
)
def test_bands_certify_rows_that_show_few_of_many_terms(keys, monkeypatch):
    arrays, found = fitted(LDA(), 2, **{"n": 1000} | keys), []
    arguments = *arrays, 1.0, keys.get("prior", 0.5), keys["eta"]
    banded = independent._with_few_seen
    monkeypatch.setattr(independent, "_with_few_seen", lambda s: found.extend(banded(s)) or np.nan)
    full = independent.independent_risk(*arguments)
    np.testing.assert_allclose(found, full, rtol=1e-8, equal_nan=False)


def test_an_integral_that_cannot_be_certified_is_not_called_exact():
    # With one row and a huge offset the score is all but a lattice variable.
    rows = rows_of(LDA(), 40, d=60, n=3, eta=0.6, snr=1.0, offset=1e6)
    assert "patterns" in set(rows.evaluated_by)
    assert rows.risk.between(0, 1).all()


def plain_risks(repetitions, d, s, n, eta, snr, prior, threshold):
    """Draws every row, and counts errors on a test set: (repetitions, 2), right and wrong."""
    rng, risks = np.random.default_rng(5), []
    half = snr / 2 * (np.arange(d) < s)

    def draw(rows):
        y = np.where(rng.random(rows) < prior, 1, -1)
        return y[:, None] * half + rng.standard_normal((rows, d)), rng.random((rows, d)) >= eta, y

    def risk(x, seen, y, test):
        means = []
        for label in (1, -1):
            count = np.maximum(seen[y == label].sum(axis=0), 1)
            mean = (x * seen)[y == label].sum(axis=0) / count
            means.append(mean * (np.abs(mean) > threshold * np.sqrt(np.log(d) / count)))
        x, seen, y = test
        score = (seen * (x - (means[0] + means[1]) / 2)) @ (means[0] - means[1])
        return np.mean((1 - y * np.sign(score + np.log(prior / (1 - prior)))) / 2)

    for _ in range(repetitions):
        training, test = draw(n), draw(400)
        # The wrong estimator loses a third of its rows.
        risks.append([risk(*(each[:rows] for each in training), test) for rows in (n, 2 * n // 3)])
    return np.array(risks)


@pytest.mark.parametrize(
    ("method", "threshold", "keys"),
    [
        (LDA(), 0, {"d": 30, "s": 30, "n": 40, "eta": 0.5, "snr": 0.5, "prior": 0.25}),
        (LDA(), 0, {"d": 300, "s": 20, "n": 150, "eta": 0.6, "snr": 0.9, "prior": 0.3}),
        (SparseLDA(), 2, {"d": 40, "s": 4, "n": 130, "eta": 0.4, "snr": 1.4, "prior": 0.5}),
    ],
)
def test_mean_risk_matches_a_plain_simulation_and_a_wrong_estimator_does_not(
    method, threshold, keys
):
    ours = rows_of(method, 1500, **keys).risk
    right, wrong = plain_risks(600, **keys, threshold=threshold).T
    assert errors_apart(ours, right) < 4 < errors_apart(ours, wrong)


@dataclass(frozen=True)
class Scaled(Method):
    name, description = "scaled", "a rule without probabilities, at any scale"
    scale: float = 1.0

    def fit(self, training):
        return [
            FixedWeights(self.scale * (a - b), (a + b) / 2, self.scale / 9, gives_probability=False)
            for a, b in training.moments.means
        ]


@pytest.mark.parametrize(
    "keys",
    [
        {"d": 3},
        {"d": 30},
        {"d": 30, "mechanism": "fixed"},
        {"d": 3, "mechanism": "mar"},
        {"d": 3, "mechanism": "mnar"},
        {"d": 3, "model": "pattern_mixture"},
        {"d": 3, "model": "logistic", "beta": 1.0, "separation": None},
        {"d": 3, "evaluation": "test_set"},
    ],
)
def test_the_scale_of_the_weights_changes_nothing(keys):
    problem = Problem(cell_of(**{"n": 50, "eta": 0.3, "separation": 2.0, "n_test": 500} | keys), 0)

    def values(scale):
        jobs = [Job(Scaled(scale), metric) for metric in (None, AUC(), BalancedError())]
        return [row.get("risk", row.get("value")) for (row,) in compute(problem, jobs, [0])]

    for scale in (1e155, 1e-170, 1e305):
        assert values(scale) == pytest.approx(values(1.0), rel=1e-7)
