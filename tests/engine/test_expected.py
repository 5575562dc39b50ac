from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from mcengine import theory
from mcengine.engine.block import Job, compute
from mcengine.engine.cell import Shift
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.engine.problem import Problem
from mcengine.grid.catalog import Catalog
from tests.support.kernels import cell_of, errors_from

METHODS = [LDA(), SparseLDA(scale=1.0), SparseLDA(scale=1.0, target="difference")]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.stored_name)
@pytest.mark.parametrize(
    "keys",
    [
        {"d": 6, "s": 3, "n": 4, "prior": 0.25, "offset": 1.5, "sigma": 2, "signs": "alternating"},
        {"d": 40, "s": 4, "n": 150, "test": Shift(eta=0.1)},
    ],
)
def test_it_is_the_mean_of_the_repetitions(method, keys):
    cell = cell_of(eta=0.4, separation=2.0, **keys)
    [rows] = compute(Problem(cell, 0), [Job(method)], range(3000 if cell.d < 10 else 500))
    excess, expected = (
        [row["risk"] - row["bayes_risk"] for row in rows],
        method.expected_excess(cell),
    )
    assert errors_from(excess, expected) < 3
    assert errors_from(excess, 1.15 * expected) > 3


def by_enumeration(n, eta, delta, prior, offset):
    """`lda` with one feature: a sum over both counts, and an integral over the two means.

    Given their difference a, the midpoint is normal, so the error of each class is one Φ.
    """
    chances = [prior * (1 - eta), (1 - prior) * (1 - eta), eta]
    means, bias = offset + np.array([delta, -delta]) / 2, np.log(prior / (1 - prior))
    (points, weights), total = np.polynomial.legendre.leggauss(100), 0.0
    for counts in product(range(n + 1), repeat=2):
        if sum(counts) > n:
            continue
        seen = np.array(counts) > 0
        (m1, m2), (v1, v2) = means * seen, seen / np.maximum(counts, 1)
        risk = min(prior, 1 - prior)
        if seen.any():
            sd = np.sqrt(v1 + v2)
            ends = np.array([[min(m1 - m2 - 12 * sd, 0)], [max(m1 - m2 + 12 * sd, 0)]])
            a = ends * (points + 1) / 2
            mass = np.abs(ends) / 2 * weights * stats.norm.pdf(a, m1 - m2, sd)
            centre = (m1 + m2) / 2 + (v1 - v2) / (2 * sd**2) * (a - m1 + m2)
            spread = np.abs(a) * np.sqrt(1 + v1 * v2 / sd**2) + 1e-300
            plus, minus = ((a * (mean - centre) + bias) / spread for mean in means)
            risk = (mass * (prior * ndtr(-plus) + (1 - prior) * ndtr(minus))).sum()
        total += stats.multinomial.pmf([*counts, n - sum(counts)], n, chances) * risk
    bayes = prior * ndtr(-delta / 2 - bias / delta) + (1 - prior) * ndtr(-delta / 2 + bias / delta)
    return (1 - eta) * (total - bayes)


@pytest.mark.parametrize(
    ("n", "eta", "delta", "prior", "offset"),
    [(1, 0.2, 1, 0.5, 0), (10, 0.3, 1, 0.5, 0), (25, 0.5, 2, 0.2, -3), (25, 0.1, 14, 0.5, 0)],
)
def test_one_feature_matches_enumeration(n, eta, delta, prior, offset):
    keys = {"n": n, "eta": eta, "separation": delta, "prior": prior, "offset": offset}
    found = theory.expected_excess(method="lda", d=1, **keys)
    assert found == pytest.approx(by_enumeration(n, eta, delta, prior, offset), rel=2e-5, abs=0)


@pytest.mark.parametrize("separation", [1, 6, 30])
@pytest.mark.parametrize(("method", "fitted"), [("lda", 20), ("sparse_lda", 3)])
def test_a_large_sample_pays_for_each_fitted_mean(method, fitted, separation):
    """To first order in 1/n, the excess is φ(Δ/2)·(fitted − 1 + Δ²/4)/(Δ·n)."""
    n, keys = 10**7, {"d": 20, "s": 3, "eta": 0, "separation": separation, "scale": 5}
    first_order = stats.norm.pdf(separation / 2) * (fitted - 1 + separation**2 / 4) / separation
    found = theory.expected_excess(method=method, n=n, **keys)
    assert found == pytest.approx(first_order / n, rel=5e-5, abs=0)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ({"method": "lda", "d": 1000, "s": 1000}, 0.0587333),
        ({"method": "sparse_lda", "d": 100, "s": 10}, 0.000772076),
    ],
)
def test_reference_values(keys, value):
    found = theory.expected_excess(n=1000, eta=0.3, separation=3, **keys)
    assert found == pytest.approx(value, rel=1e-5)


def test_a_tiny_excess_that_rare_class_sizes_cause_is_found():
    """Two short rules agree on 1.3982e-10. The value below sums over every size of the class."""
    keys = {"d": 12_544, "s": 628, "n": 440, "eta": 0.9, "separation": 1, "prior": 0.05}
    found = theory.expected_excess(method="lda", **keys)
    assert found == pytest.approx(1.40310e-10, rel=1e-4, abs=0)


def test_edges_and_arrays():
    keys = {"d": 4, "s": 2, "n": 200}
    found = theory.expected_excess(method="lda", eta=[[0.3], [1]], separation=[0, 2], **keys)
    np.testing.assert_array_equal(found == 0, [[True, False], [True, True]])
    keys |= {"eta": 0.3, "separation": 2}
    assert theory.expected_excess(method="sparse_lda", scale=0, **keys) == found[0, 1]
    nothing_kept = theory.expected_excess(method="sparse_lda", scale=1e3, **keys)
    assert nothing_kept == pytest.approx(0.5 - theory.bayes_risk(2, 0.3, 2**0.5))


def test_an_excess_that_rounding_would_swamp_is_nan():
    keys = {"d": 2, "n": 10**7, "eta": 0.3, "separation": 0.2, "prior": 0.1}
    assert np.isnan(theory.expected_excess(method="lda", **keys))


@pytest.mark.parametrize(
    "wrong",
    [{"method": "qda"}, {"s": 5}, {"n": 0.5}, {"eta": 2}, {"separation": np.nan}, {"target": "x"}],
)
def test_bad_arguments_are_named(wrong):
    keys = {"method": "lda", "d": 4, "n": 50, "eta": 0.3, "separation": 2}
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))} m"):
        theory.expected_excess(**keys | wrong)


@pytest.mark.parametrize(
    ("method", "keys"),
    [
        (LDA(covariance_estimate="diagonal"), {}),
        (SparseLDA(covariance_estimate="estimated"), {}),
        (LDA(impute="mean"), {}),
        (LDA(), {"covariance": "ar1", "correlation": 0.5}),
        (LDA(), {"mechanism": "fixed"}),
        (LDA(), {"mechanism": "mnar"}),
        (LDA(), {"model": "pattern_mixture"}),
        (LDA(), {"model": "logistic", "beta": 1.0}),
        (LDA(), {"test": Shift(mechanism=Catalog().find("mechanism", "mar"))}),
    ],
)
def test_it_is_unknown_elsewhere(method, keys):
    cell = cell_of(d=4, n=50, eta=0.3, separation=2.0, **keys)
    assert not method.has_expected_excess(cell)
    assert np.isnan(method.expected_excess(cell))
