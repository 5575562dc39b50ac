"""Covariances between the user's arrays and the engine's forms."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcengine.engine.arrays import Array
from mcengine.engine.component import Mistake, sealed
from mcengine.engine.covariances import AR1, Covariance, Dense, Diagonal, Equicorrelated, Factor
from mcengine.usercode import checks

MOST_ROWS = 10_000


@sealed
class FactorCovariance:
    """The covariance loadings·loadingsᵀ + diag(variances), which is never formed as a matrix.

    Parameters
    ----------
    loadings : (d, r), a column for each of r common factors, or (d,) for one factor.
    variances : what each feature has of its own: one positive number for all, or d numbers.

    Examples
    --------
    >>> np.array(FactorCovariance([1, 2], variances=0.5))
    array([[1.5, 2. ],
           [2. , 4.5]])
    """

    def __init__(self, loadings: ArrayLike, variances: ArrayLike) -> None:
        if (columns := checks.numbers(loadings, "loadings")).ndim not in (1, 2) or not columns.size:
            raise Mistake(f"loadings must have the shape (d, r) or (d,), not {columns.shape}")
        own = _diagonal(checks.one_per_feature(variances, len(columns), "variances")).variances
        self.loadings = checks.read_only(columns.reshape(len(columns), -1))
        # Woodbury's formula would lose all its digits.
        if (own < 1e-10 * (self.loadings**2).sum(axis=1)).any():
            raise Mistake("variances are next to nothing beside the loadings; give the full matrix")
        self.variances = checks.read_only(own)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.loadings @ self.loadings.T + np.diag(self.variances), dtype)


def covariance_from(value: ArrayLike | FactorCovariance, d: int, shared: bool = True) -> Covariance:
    """In the cheapest form that has these very entries. Several rules use a `shared` one."""
    if isinstance(value, FactorCovariance):
        checks.shaped(value.loadings, (d, value.loadings.shape[1]), "loadings", "(d, r)")
        return Factor(value.loadings, value.variances)
    if np.ndim(value) < 2:
        return _diagonal(checks.one_per_feature(value, d, "covariance"))
    if d > MOST_ROWS:
        raise Mistake(f"a covariance matrix may have at most {MOST_ROWS:,} rows; give d variances")
    given = checks.shaped(np.asarray(value), (d, d), "a covariance matrix", "(d, d)")
    if np.count_nonzero(given) == np.count_nonzero(given.diagonal()):
        return _diagonal(checks.numbers(given.diagonal(), "covariance"))
    matrix = checks.numbers(given, "covariance")
    if reason := why_no_covariance(matrix):
        raise Mistake(f"the covariance matrix {reason}")
    return _with_one_correlation(matrix) or Dense((matrix + matrix.T) / 2, shared)


def _diagonal(variances: Array) -> Covariance:
    if variances.min() <= 0:
        raise Mistake(f"covariance must hold positive variances, not {variances.min():g}")
    return Diagonal(variances)


def why_no_covariance(matrix: Array) -> str | None:
    """It is judged as a matrix of correlations, so that the features' units do not matter."""
    from scipy.linalg.lapack import dpotrf

    if (variances := matrix.diagonal()).min() <= 0:
        return f"is not positive definite: it has the variance {variances.min():.3g}"
    spread = np.sqrt(variances)
    # In place, since each copy of the largest matrix takes 800 MB.
    work = np.subtract(matrix, matrix.T, order="C")
    work /= spread
    work /= spread[:, None]
    i, j = np.unravel_index(np.abs(work, out=work).argmax(), work.shape)
    if work[i, j] > 1e-6:
        i, j = sorted((i, j))
        return (
            f"is not symmetric: row {i + 1}, column {j + 1} holds {matrix[i, j]:g}, "
            f"and its mirror image {matrix[j, i]:g}"
        )
    np.divide(matrix, spread, out=work)
    work /= spread[:, None]
    np.fill_diagonal(work, 1 - 1e-12)
    if dpotrf(work.T, overwrite_a=True)[1]:
        smallest = np.linalg.eigvalsh(matrix)[0]
        return f"is not positive definite: its smallest eigenvalue is {smallest:.3g}"
    return None


def _with_one_correlation(matrix: Array) -> Covariance | None:
    d, variance = len(matrix), matrix[0, 0]
    correlation, lags = matrix[0, 1] / variance, np.arange(d)
    if abs(correlation) >= 1:  # the variances differ
        return None
    first_rows = {AR1: correlation**lags, Equicorrelated: np.where(lags, correlation, 1.0)}
    for form, first in first_rows.items():
        close = {"rtol": 0, "atol": 1e-14 * variance}
        if np.allclose(matrix[0], variance * first, **close) and np.allclose(
            matrix, variance * first[np.abs(lags - lags[:, None])], **close
        ):
            return form(d, float(np.sqrt(variance)), float(correlation))
    return None


@lru_cache(maxsize=1)
def matrix_of(covariance: Covariance) -> Array:
    """Read-only, since the repetitions of a cell share it."""
    if (d := len(covariance.variances)) > MOST_ROWS:
        raise Mistake(f"covariance is a matrix, which may have at most {MOST_ROWS:,} rows")
    matrix = covariance.times(np.eye(d))
    matrix.flags.writeable = False
    return matrix
