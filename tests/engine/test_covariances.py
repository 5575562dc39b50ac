import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcengine.engine.block import Job, compute
from mcengine.engine.covariances import AR1, Dense, Diagonal, Equicorrelated, Factor
from mcengine.engine.methods.lda import LDA
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.problem import Problem
from tests.support.kernels import cell_of


def pair(kind, d, correlation, sigma=1.7):
    """A covariance, and its matrix written out."""
    lags = np.abs(np.subtract.outer(np.arange(d), np.arange(d)))
    if kind == "identity":
        return Diagonal(np.full(d, sigma**2)), sigma**2 * np.eye(d)
    if kind == "equicorrelated":
        correlation /= max(d - 1, 1) if correlation < 0 else 1
        matrix = sigma**2 * np.where(lags, correlation, 1.0)
        return Equicorrelated(d, sigma, correlation), matrix
    if kind == "factor":
        rng = np.random.default_rng(d)
        loadings, variances = rng.standard_normal((d, 3)), 1 - correlation * rng.random(d) ** 0.1
        return Factor(loadings, variances), loadings @ loadings.T + np.diag(variances)
    matrix = sigma**2 * correlation**lags
    return (AR1(d, sigma, correlation) if kind == "ar1" else Dense(matrix)), matrix


KINDS = ["identity", "ar1", "equicorrelated", "file"]


@given(
    st.sampled_from([*KINDS, "factor"]),
    st.sampled_from([1, 2, 5, 16, 17, 40, 300]),
    st.sampled_from([-0.99, -0.5, 0.0, 0.3, 0.9, 0.999]),
    st.sampled_from([0.0, 0.3, 0.9, 1.0]),
)
def test_solvers_match_dense_linear_algebra(kind, d, correlation, eta):
    covariance, matrix = pair(kind, d, correlation)
    rng = np.random.default_rng(d)
    vectors, masks = rng.standard_normal((6, d)), rng.random((6, d)) >= eta
    for right in (vectors, vectors[0]):
        expected = np.zeros((6, d))
        for out, vector, seen in zip(expected, np.broadcast_to(right, (6, d)), masks, strict=True):
            out[seen] = np.linalg.solve(matrix[np.ix_(seen, seen)], vector[seen])
        np.testing.assert_allclose(covariance.solve(right, masks), expected, rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(covariance.times(vectors), vectors @ matrix, atol=1e-10)
    quadratic = np.diag(vectors @ matrix @ vectors.T)
    np.testing.assert_allclose(covariance.quadratic(vectors), quadratic, rtol=1e-9)
    np.testing.assert_allclose(covariance.variances, matrix.diagonal())
    if kind in KINDS:
        spectrum = np.linalg.eigvalsh(matrix)[[0, -1]]
        np.testing.assert_allclose(covariance.eigenvalue_range, spectrum, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("correlation", [-0.8, 0.95])
@pytest.mark.parametrize("d", [1, 7, 290])
def test_draws_have_exactly_the_covariance(kind, correlation, d):
    class UnitVectors:
        def standard_normal(self, shape):
            return np.eye(*shape)

    covariance, matrix = pair(kind, d, correlation)
    root = covariance.draw(UnitVectors(), d)
    np.testing.assert_allclose(root.T @ root, matrix, atol=1e-10)


@pytest.mark.parametrize("kind", ["identity", "ar1", "equicorrelated"])
@pytest.mark.parametrize("correlation", [0.0, -0.4, 0.9])
@pytest.mark.parametrize("d", [1, 2, 6])
def test_a_matrix_offers_the_structure_that_its_entries_have(kind, correlation, d):
    covariance, matrix = pair(kind, d, correlation)
    scales = np.arange(1.0, d + 1)
    written = Dense(matrix * np.outer(scales, scales))
    assert written.chain_correlation == pytest.approx(covariance.chain_correlation)
    assert written.common_correlation == pytest.approx(covariance.common_correlation)
    if d == 6:
        matrix[4, 5] = matrix[5, 4] = matrix[4, 5] + 1e-9
        assert Dense(matrix).chain_correlation is Dense(matrix).common_correlation is None


def test_rows_of_a_factor_covariance_have_its_matrix():
    covariance, matrix = pair("factor", 5, 0.5)
    white = covariance.draw(np.random.default_rng(0), 40_000) @ np.linalg.inv(
        np.linalg.cholesky(matrix).T
    )
    np.testing.assert_allclose(white.T @ white / 40_000, np.eye(5), atol=4 * (2 / 40_000) ** 0.5)


@pytest.mark.parametrize("mechanism", ["mcar", "mar", "mnar"])
def test_a_factor_covariance_never_becomes_a_matrix(mechanism, monkeypatch):
    d, rng = 4000, np.random.default_rng(0)
    covariance = Factor(rng.standard_normal((d, 2)), np.ones(d))
    classes = GaussianClasses(np.zeros(d), rng.standard_normal(d) / 20, covariance, 0.5)
    monkeypatch.setattr(Problem, "population", lambda *_: classes)
    cell = cell_of(d, mechanism=mechanism, n=30, eta=0.3, snr=1.0, n_test=100, patterns=8)
    tracemalloc.start()
    [[row]] = compute(Problem(cell, 0), [Job(LDA())], [0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < row["risk"] < 1
    assert peak < 8 * d**2 / 2


def test_unequal_variances_are_not_taken_for_a_growing_chain():
    matrix = np.eye(200)
    matrix[:2, :2] = [[0.01, 0.9], [0.9, 100]]
    assert Dense(matrix).chain_correlation is None
