"""Covariances between the user's arrays and the engine's forms."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from mcengine.engine.arrays import Array
from mcengine.engine.component import Mistake
from mcengine.engine.covariances import AR1, Covariance, Dense, Diagonal, Equicorrelated
from mcengine.usercode import checks

MOST_ROWS = 10_000


def covariance_from(value: ArrayLike, d: int) -> Covariance:
    """In the cheapest form that has these very entries."""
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
    return _with_one_correlation(matrix) or Dense((matrix + matrix.T) / 2)


def _diagonal(variances: Array) -> Covariance:
    if variances.min() <= 0:
        raise Mistake(f"covariance must hold positive variances, not {variances.min():g}")
    return Diagonal(variances)


def why_no_covariance(matrix: Array) -> str | None:
    """It is judged as a matrix of correlations, so that the features' units do not matter."""
    if (variances := matrix.diagonal()).min() <= 0:
        return f"is not positive definite: it has the variance {variances.min():.3g}"
    spread = np.sqrt(variances)
    correlations = matrix / spread / spread[:, None]
    if (difference := np.abs(correlations - correlations.T)).max() > 1e-6:
        i, j = np.unravel_index(difference.argmax(), difference.shape)
        return (
            f"is not symmetric: row {i + 1}, column {j + 1} holds {matrix[i, j]:g}, "
            f"and its mirror image {matrix[j, i]:g}"
        )
    try:
        np.fill_diagonal(correlations, 1 - 1e-12)
        np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:
        smallest = np.linalg.eigvalsh(matrix)[0]
        return f"is not positive definite: its smallest eigenvalue is {smallest:.3g}"
    return None


def _with_one_correlation(matrix: Array) -> Covariance | None:
    d, variance = len(matrix), matrix[0, 0]
    correlation, lags = matrix[0, 1] / variance, np.arange(d)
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
