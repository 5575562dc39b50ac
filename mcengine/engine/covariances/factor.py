"""Low rank plus a diagonal: Σ = L·Lᵀ + D, with r columns in L. No d×d matrix is formed.

With W = D^(−1/2)·L and u = D^(−1/2)·v on the observed coordinates, Woodbury's identity gives

    Σ_obs⁻¹·v = D^(−1/2)·(u − W·(I + WᵀW)⁻¹·Wᵀu),

so a pattern costs O(d·r²). It loses as many digits as the largest entry of W² has before its point.
"""

import numpy as np

from mcengine.engine.arrays import Array, row_dot, slices
from mcengine.engine.covariances.base import Covariance


class Factor(Covariance):
    """`loadings` is L, (d, r). `variances` is the positive diagonal of D, kept as `specific`."""

    chain_correlation = common_correlation = None

    def __init__(self, loadings: Array, variances: Array) -> None:
        self.loadings, self.specific = loadings, variances
        self.variances = variances + row_dot(loadings, loadings)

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
