"""Low rank plus a diagonal: Σ = L·Lᵀ + D, with r columns in L. No d×d matrix is formed.

With W = D^(−1/2)·L and u = D^(−1/2)·v on the observed coordinates, Woodbury's identity gives

    Σ_obs⁻¹·v = D^(−1/2)·(u − W·(I + WᵀW)⁻¹·Wᵀu),

so a pattern costs O(d·r²). It loses as many digits as the largest entry of W² has before its point.
"""

from functools import cached_property
from typing import Self

import numpy as np

from mcengine.engine.arrays import Array, row_dot, slices
from mcengine.engine.covariances.base import GridCovariance, Keys


class Factor(GridCovariance):
    """`loadings` is L, (d, r). `variances` is the positive diagonal of D, kept as `specific`."""

    chain_correlation = common_correlation = None

    def __init__(self, loadings: Array, variances: Array) -> None:
        self.loadings, self.specific = loadings, variances
        self.variances = variances + row_dot(loadings, loadings)

    @classmethod
    def of(cls, cell: Keys) -> Self:
        """The cell's `matrix` has D in its first column, and L in the others."""
        columns, sigma = cell.get("matrix"), cell.get("sigma")
        return cls(sigma * columns[:, 1:], sigma**2 * columns[:, 0])

    @cached_property
    def eigenvalue_range(self) -> tuple[float, float]:
        return self._eigenvalue(1), self._eigenvalue(len(self.specific))

    def _eigenvalue(self, place: int) -> float:
        """By bisection. Haynsworth's formula counts those below a value from an r×r matrix."""
        low, high = self.specific.min(), self.variances.sum()
        while high > low * (1 + 1e-14):
            above = self.specific - (middle := np.sqrt(low * high))
            above[above == 0] = 1e-16 * middle
            inner = np.linalg.eigvalsh(self.loadings.T / above @ self.loadings) + 1
            enough = np.sum(above < 0) - np.sum(inner < 0) >= place
            low, high = (low, middle) if enough else (middle, high)
        return float(high)

    def draw(self, rng: np.random.Generator, rows: int) -> Array:
        return self.draw_given(rng, rng.standard_normal((rows, self.loadings.shape[1])))

    def draw_given(self, rng: np.random.Generator, factors: Array) -> Array:
        """One row for each row of factors, (rows, r)."""
        x = rng.standard_normal((len(factors), len(self.specific)))
        x *= np.sqrt(self.specific)
        x += np.dot(factors, self.loadings.T)
        return x

    def solve(self, vector: Array, observed: Array) -> Array:
        spreads = np.sqrt(self.specific)
        w = np.ascontiguousarray(self.loadings.T / spreads)
        solved: Array = observed * (vector / spreads)
        for part in slices(len(observed), w.size, 1 << 17):
            seen, u = observed[part], solved[part]
            inner = (w * seen[:, None]) @ w.T + np.eye(len(w))
            u -= np.linalg.solve(inner, (u @ w.T)[..., None])[..., 0] @ w
            u *= seen / spreads
        return solved

    def times(self, vectors: Array) -> Array:
        product: Array = vectors * self.specific + vectors @ self.loadings @ self.loadings.T
        return product
