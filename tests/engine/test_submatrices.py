"""Solves through the gaps, against LU on the observed part and against 50 digits."""

import mpmath
import numpy as np
import pytest
from scipy.linalg import lapack

from mcengine.engine.covariances import dense
from mcengine.engine.covariances.dense import PatternSolver


def matrix_with(condition, d, small, rng):
    """`small` eigenvalues are 1/condition, and the variances span eight orders of magnitude."""
    basis = np.linalg.qr(rng.standard_normal((d, d)))[0]
    root = basis * np.sqrt(np.where(np.arange(d) < small, 1 / condition, rng.uniform(0.5, 1, d)))
    root *= 10 ** rng.uniform(-2, 2, (d, 1))
    return root @ root.T


def worst_error(solved, matrix, vectors, masks):
    errors, scale = [], np.sqrt(matrix.diagonal())
    for found, vector, seen in zip(solved, vectors, masks, strict=True):
        assert not found[~seen].any()
        block = (matrix / scale / scale[:, None])[np.ix_(seen, seen)]
        expected = np.linalg.solve(block, (vector / scale)[seen])
        errors.append(np.abs((found * scale)[seen] - expected).max() / np.abs(expected).max())
    return max(errors)


@pytest.mark.parametrize("condition", [1, 100, 1e4, 1e8, 1e12, 1e15, 1e18])
@pytest.mark.parametrize("eta", [0.15, 0.4, 0.6])
def test_a_well_conditioned_part_of_an_ill_conditioned_matrix_stays_accurate(condition, eta):
    rng = np.random.default_rng(0)
    matrix, masks = matrix_with(condition, 90, 2, rng), rng.random((12, 90)) >= eta
    vectors = rng.standard_normal((12, 90)) * np.sqrt(matrix.diagonal())
    solver = PatternSolver(matrix, remembers=True)
    assert worst_error(solver.solve(vectors, masks), matrix, vectors, masks) < 1e-11
    same = np.tile(vectors[0], (12, 1))
    assert worst_error(solver.solve(vectors[0], masks), matrix, same, masks) < 1e-11
    if condition == 1e12:
        unchecked = solver._through_gaps(vectors * masks, masks)
        assert worst_error(unchecked, matrix, vectors, masks) > 1e-7


@pytest.mark.parametrize("rest", [0.0, 1e-12])
def test_a_vector_that_lies_in_the_gaps_leaves_no_rounding_behind(rest):
    matrix, masks = matrix_with(1, 90, 0, np.random.default_rng(3)), np.arange(90)[None] >= 30
    vector = np.where(masks[0], rest, 1.0) * np.sqrt(matrix.diagonal())
    (found,) = PatternSolver(matrix, remembers=True).solve(vector, masks)
    np.testing.assert_allclose(found[30:], np.linalg.solve(matrix[30:, 30:], vector[30:]), 1e-9)


def test_an_ill_conditioned_part_loses_no_more_than_its_condition_number():
    rng = np.random.default_rng(1)
    matrix, masks = matrix_with(1e8, 28, 12, rng), np.arange(28)[None] >= 4
    vector = rng.standard_normal((1, 28)) * np.sqrt(matrix.diagonal())
    with mpmath.workdps(50):
        expected = mpmath.lu_solve(mpmath.matrix(matrix[4:, 4:].tolist()), vector[0, 4:].tolist())
    expected, scale = np.array(list(expected), float), np.sqrt(matrix.diagonal()[4:])
    found = PatternSolver(matrix, remembers=False).solve(vector, masks)[0, 4:]
    assert np.abs((found - expected) * scale).max() < 1e-7 * np.abs(expected * scale).max()


@pytest.mark.parametrize(("budget", "again"), [(64e6, 0), (0, 10)])
def test_a_second_solve_shares_the_factors_and_gives_the_same_bits(budget, again, monkeypatch):
    rng, calls, factorise = np.random.default_rng(2), [], lapack.dpotrf
    matrix, masks = matrix_with(10, 120, 5, rng), rng.random((10, 120)) >= 0.5
    first, second = rng.standard_normal((2, 10, 120))
    alone = PatternSolver(matrix, remembers=False).solve(second, masks)
    monkeypatch.setattr(dense, "REMEMBERED_BYTES", budget)
    solver = PatternSolver(matrix, remembers=True)
    solver.solve(first, masks)
    monkeypatch.setattr(lapack, "dpotrf", lambda *a, **k: calls.append(1) or factorise(*a, **k))
    np.testing.assert_array_equal(solver.solve(second, masks), alone)
    assert len(calls) == again
