"""Logistic regression on many columns and rows, and on rows that a direction separates."""

import numpy as np
import pytest
from sklearn import linear_model

from mcengine.engine.fitting.logistic_em import fit_normal_logistic
from mcengine.engine.fitting.quasi_newton import fit_large_logistic
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.populations.base import Sample
from tests.support.kernels import is_separated


def fitted(x, y, ridge=1e-6):
    (table,) = LogisticRegression(ridge=ridge).tables([Sample(x, np.ones(x.shape, bool), y > 0)])
    return np.append(table.weights, table.biases), not table.unconverged[0]


@pytest.mark.parametrize("n", [450, 1200], ids=["separated", "overlapping"])
@pytest.mark.parametrize("kind", ["independent", "random walk", "uneven scales"])
def test_wide_fits_match_scikit_learn(n, kind):
    rng, d = np.random.default_rng(0), 200
    x, y = rng.standard_normal((n, d)), rng.choice([-1.0, 1.0], n)
    if kind == "random walk":
        x = x.cumsum(axis=1)
    x += y[:, None] * 1.5 / np.sqrt(d)
    if kind == "uneven scales":
        x *= 10 ** rng.uniform(-2, 2, d)
    fit, converged = fitted(x, y, ridge=1e-3)
    oracle = linear_model.LogisticRegression(C=1e3, solver="newton-cholesky", tol=1e-14).fit(x, y)
    scores = oracle.decision_function(x)
    assert converged
    np.testing.assert_allclose(x @ fit[:-1] + fit[-1], scores, atol=1e-7 * np.abs(scores).max())


@pytest.mark.parametrize(
    ("n", "d", "origin", "ridge"),
    [(30_000, 10, 0, 1e-6), (3000, 100, 0, 1e-6), (6000, 50, 1e4, 1e-6), (3000, 100, 0, 500.0)],
)
def test_a_large_fit_is_within_a_hundredth_of_a_standard_error_of_the_maximum(n, d, origin, ridge):
    rng = np.random.default_rng(0)
    y = rng.choice([-1.0, 1.0], n)
    x = rng.standard_normal((n, d)) + 0.3 * rng.standard_normal((n, 1)) + y[:, None] / np.sqrt(d)
    fit = fit_large_logistic(Sample(x + origin, np.ones(x.shape, bool), y > 0), ridge)
    oracle = linear_model.LogisticRegression(C=1 / ridge, solver="newton-cholesky", tol=1e-12)
    errors = (x + origin) @ fit[:-1] + fit[-1] - oracle.fit(x, y).decision_function(x)
    assert np.sqrt(oracle.predict_proba(x).prod(axis=1) @ errors**2) < 0.01
    np.testing.assert_array_equal(fitted(x + origin, y, ridge)[0], fit)


def test_a_large_fit_that_declines_keeps_its_place_among_the_others():
    rng = np.random.default_rng(0)
    x, seen = rng.standard_normal((30_000, 10)), np.ones((30_000, 10), bool)
    labels = [x[:, j] + noise * rng.logistic(size=len(x)) > 0 for j, noise in enumerate((1, 0, 1))]
    tables = LogisticRegression().tables([Sample(x, seen, each) for each in labels])
    assert [table.weights.argmax() for table in tables] == [0, 1, 2]
    assert [table.unconverged[0] for table in tables] == [False, True, False]


@pytest.mark.parametrize(
    ("n", "d", "count"), [(8, 2, 32), (25, 4, 32), (200, 5, 12), (3000, 30, 6), (8000, 40, 4)]
)
def test_exactly_the_separated_fits_count_as_not_converged(n, d, count):
    """One column marks up to three rows, which separates them if they share their label."""
    rng, seen = np.random.default_rng(n), set()
    for turn in range(count):
        y = np.where(np.arange(n) % 3 == 2, -1.0, 1.0)
        x = rng.standard_normal((n, d)) + y[:, None] * rng.uniform(0, 1.5) / np.sqrt(d)
        x[:, 0] = np.arange(n) < turn % 4
        separated = is_separated(x, y) if n < 1000 else turn % 4 in (1, 2)
        assert fitted(x, y)[1] != separated
        if n < 1000 and turn < 8:
            assert fit_normal_logistic(x, np.ones(x.shape, bool), y > 0).separated == separated
            assert fitted(x, y, ridge=1.0)[1]
        seen.add(separated)
    assert seen == {False, True}


@pytest.mark.parametrize("n", [8000, 30_000])
@pytest.mark.parametrize("width", [1e-1, 1e-2, 1e-3, 1e-5])
def test_a_signal_in_the_difference_of_twin_columns_is_found(n, width):
    rng = np.random.default_rng(0)
    y = rng.choice([-1.0, 1.0], n)
    x = rng.standard_normal((n, 10)) + 0.2 * y[:, None]
    oracle = linear_model.LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(x, y)
    twins = np.column_stack([x[:, :9], x[:, 8] + width * x[:, 9]])
    fit, converged = fitted(twins, y, ridge=1e-12)
    assert converged
    np.testing.assert_allclose(twins @ fit[:-1] + fit[-1], oracle.decision_function(x), atol=1e-3)
