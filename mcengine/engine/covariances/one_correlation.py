"""Covariances that one correlation describes. Drawing a row or solving on a pattern costs O(d)."""

from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from mcengine.engine.arrays import Array, row_dot
from mcengine.engine.covariances.base import GridCovariance, Keys


class _OneCorrelation(GridCovariance):
    keys = ("correlation",)

    def __init__(self, d: int, sigma: float, correlation: float) -> None:
        self.d, self.sigma, self.correlation = d, sigma, correlation
        self.variances = np.full(d, sigma**2)

    @classmethod
    def of(cls, cell: Keys) -> Self:
        return cls(cell.get("d"), cell.get("sigma"), cell.get("correlation"))


_SCAN = 16


@lru_cache(maxsize=64)
def _decay(phi: float) -> Array:
    lags = np.arange(_SCAN) - np.arange(_SCAN)[:, None]
    powers = np.where(lags >= 0, phi ** np.abs(lags), 0.0)
    # Subnormal numbers would slow the matrix product down many times.
    return np.where(np.abs(powers) < 1e-100, 0.0, powers)


def _recursion(x: Array, phi: float, scale: float = 1.0) -> Array:
    """scale·y, where y_j = x_j + φ·y_(j−1) along the rows of x, 16 steps per matrix product."""
    rows, d = x.shape
    if not rows:
        return x
    decay = _decay(phi)
    if d <= _SCAN:
        return x @ (scale * decay[:d, :d])
    padded = np.empty((rows, -(-d // _SCAN) * _SCAN))
    padded[:, :d], padded[:, d:] = x, 0.0
    runs = padded.reshape(-1, _SCAN)
    ends = _recursion((runs @ decay[:, -1].copy()).reshape(rows, -1), phi**_SCAN, phi)
    padded[:, _SCAN::_SCAN] += ends[:, :-1]
    return (runs @ (scale * decay)).reshape(rows, -1)[:, :d]


class AR1(_OneCorrelation):
    """C_ij = correlation^|i−j|. The observed coordinates are again a Markov chain."""

    @cached_property
    def eigenvalue_range(self) -> tuple[float, float]:
        from scipy.linalg import eigvalsh_tridiagonal

        d, phi = self.d, self.correlation
        if d == 1:
            return self.sigma**2, self.sigma**2
        # (1 − φ²)·C⁻¹ is tridiagonal.
        diagonal = np.concatenate([[1.0], np.full(d - 2, 1 + phi**2), [1.0]])
        top, bottom = (
            eigvalsh_tridiagonal(diagonal, np.full(d - 1, -phi), select="i", select_range=(i, i))[0]
            for i in (d - 1, 0)
        )
        scale = self.sigma**2 * (1 - phi**2)
        return float(scale / top), float(scale / bottom)

    @property
    def chain_correlation(self) -> float:
        return self.correlation if self.d > 1 else 0.0

    @property
    def common_correlation(self) -> float | None:
        return self.chain_correlation if self.d <= 2 or not self.correlation else None

    def draw(self, rng: np.random.Generator, rows: int) -> Array:
        innovation = np.sqrt(1 - self.correlation**2)
        noise = rng.standard_normal((rows, self.d))
        noise[:, 0] /= innovation
        return _recursion(noise, self.correlation, self.sigma * innovation)

    @cached_property
    def _links(self) -> Array:
        """correlation^gap, and 0 at gap 0, which marks the start of a pattern."""
        links = self.correlation ** np.arange(self.d)
        links[0] = 0.0
        return np.where(np.abs(links) < 1e-100, 0.0, links)

    def solve(self, vector: Array, observed: Array) -> Array:
        seen = np.flatnonzero(observed)
        columns = seen % self.d
        values = (vector[columns] if vector.ndim == 1 else vector.ravel()[seen]) / self.sigma**2
        gaps = seen[1:] - seen[:-1]
        gaps *= gaps <= columns[1:]
        phi = self._links[gaps]
        values[1:] = (values[1:] - phi * values[:-1]) / (1 - phi * phi)
        values[:-1] -= phi * values[1:]
        solved = np.zeros(observed.size)
        solved[seen] = values
        return solved.reshape(observed.shape)

    def times(self, vectors: Array) -> Array:
        forward = _recursion(vectors, self.correlation)
        backward = _recursion(vectors[:, ::-1], self.correlation)[:, ::-1]
        product: Array = self.sigma**2 * (forward + backward - vectors)
        return product

    def quadratic(self, vectors: Array) -> Array:
        lower = row_dot(vectors, _recursion(vectors, self.correlation))
        value: Array = self.sigma**2 * np.maximum(2 * lower - row_dot(vectors, vectors), 0.0)
        return value


class Equicorrelated(_OneCorrelation):
    """C = (1 − r)·I + r·11ᵀ, inverted on each pattern by a rank-one update."""

    @staticmethod
    def impossible(d: Array, correlation: Array) -> tuple[Array, str]:
        reason = "an equicorrelated matrix is positive definite only for correlation > −1/(d − 1)"
        return 1 + (d - 1) * correlation <= 1e-12, reason

    @property
    def eigenvalue_range(self) -> tuple[float, float]:
        along = 1 + (self.d - 1) * self.correlation
        across = 1 - self.correlation if self.d > 1 else along
        return self.sigma**2 * min(along, across), self.sigma**2 * max(along, across)

    @property
    def common_correlation(self) -> float:
        return self.correlation if self.d > 1 else 0.0

    @property
    def chain_correlation(self) -> float | None:
        return self.common_correlation if self.d <= 2 or not self.correlation else None

    def draw(self, rng: np.random.Generator, rows: int) -> Array:
        # The symmetric square root, which serves negative correlations too.
        along, across = np.sqrt([1 + (self.d - 1) * self.correlation, 1 - self.correlation])
        noise = rng.standard_normal((rows, self.d))
        shift = self.sigma * (along - across) * noise.mean(axis=1, keepdims=True)
        noise *= self.sigma * across
        noise += shift
        return noise

    def solve(self, vector: Array, observed: Array) -> Array:
        r, seen = self.correlation, observed.sum(axis=1, keepdims=True)
        shift = r * (observed * vector).sum(axis=1, keepdims=True) / (1 + (seen - 1) * r)
        solved: Array = observed * (vector - shift) / (self.sigma**2 * (1 - r))
        return solved

    def times(self, vectors: Array) -> Array:
        r = self.correlation
        product: Array = self.sigma**2 * ((1 - r) * vectors + r * vectors.sum(1, keepdims=True))
        return product
