"""A covariance matrix that is written out."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.covariances.base import GridCovariance, Keys
from mcengine.engine.patterns import Groups
from mcengine.engine.submatrices import PatternSolver

# From this d on, it pays to skip the zeros of a Cholesky factor.
_SMALLEST_TRIANGLE = 128


class Dense(GridCovariance):
    """Any positive definite matrix: one factorisation per distinct pattern.

    A `shared` matrix serves Bayes and several rules in turn, so it keeps its latest factors.
    """

    dense = True

    def __init__(self, matrix: Array, shared: bool = True) -> None:
        self.matrix, self.variances = matrix, np.diag(matrix)
        self._solver = PatternSolver(matrix, remembers=shared)

    @classmethod
    def of(cls, cell: Keys) -> Self:
        return cls(cell.get("sigma") ** 2 * cell.get("matrix"))

    @cached_property
    def eigenvalue_range(self) -> tuple[float, float]:
        eigenvalues = np.linalg.eigvalsh(self.matrix)
        return float(eigenvalues[0]), float(eigenvalues[-1])

    @cached_property
    def chain_correlation(self) -> float | None:
        return self._one_correlation(lambda first, lags: first**lags)

    @cached_property
    def common_correlation(self) -> float | None:
        return self._one_correlation(lambda first, lags: np.where(lags, first, 1.0))

    def _one_correlation(self, form: Callable[[float, Array], Array]) -> float | None:
        """The first pair's correlation, if all others follow from it and their lags."""
        spreads, places = np.sqrt(self.variances), np.arange(len(self.matrix))
        first = float(self.matrix[0, 1] / spreads[:2].prod()) if len(places) > 1 else 0.0
        by_lag = form(first, places)
        # Row by row, since the first nearly always settles it. Only rounding may differ.
        for row, spread, place in zip(self.matrix, spreads, places, strict=True):
            if np.abs(row / (spread * spreads) - by_lag[np.abs(places - place)]).max() > 1e-14:
                return None
        return first

    @cached_property
    def _root(self) -> Array:
        return np.linalg.cholesky(self.matrix).T

    def draw(self, rng: np.random.Generator, rows: int) -> Array:
        return self.colour(rng.standard_normal((rows, len(self.matrix))))

    def colour(self, noise: Array) -> Array:
        """Gives standard normal rows the covariance Σ. It may overwrite them."""
        if len(self.matrix) < _SMALLEST_TRIANGLE:
            x: Array = noise @ self._root
            return x
        from scipy.linalg.blas import dtrmm

        x = dtrmm(1.0, self._root, noise.T, trans_a=True, overwrite_b=True).T
        return x

    def solve(self, vector: Array, observed: Array) -> Array:
        if vector.ndim == 2:
            return self._solver.solve(vector, observed)
        groups = Groups.of(observed)
        distinct = observed[groups.first_rows]
        solved = self._solver.solve(vector, distinct)
        return solved.take(groups.group_of_row, axis=0)

    def times(self, vectors: Array) -> Array:
        product: Array = vectors @ self.matrix
        return product
