"""The excess risk of `mixture_lda` on a pattern mixture (arXiv 2405.09196v2, Theorem 5.10).

With τ = √(d/n) and r_m = max_k ‖μ_mk‖/√λmin(Σ_m), the mean excess is at most

    Σ_m (4/√(2π) + 8·r_m/√π)·min(τ, p_m) + Σ_{p_m ≥ τ} √(2/π)·r_m·p_m·(1 − p_m)^(n/2).

The bound is linear in r_m, so for random means its expectation takes E r_m.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.special import chndtr, ndtr

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Cell
from mcengine.engine.cell_table import CellTable
from mcengine.engine.claims.base import Assumptions, Claim, Reference, columns, is_built_in
from mcengine.engine.mechanisms.base import listed_patterns
from mcengine.engine.methods.base import Method
from mcengine.engine.models.gaussian import GaussianShape

# Beyond this many spreads from 0, a norm is normal to within 1e-6 of its size.
_FAR = 1000.0


class MixtureEstimation(Claim):
    name = "mixture_estimation"
    description = "The mean excess risk of mixture_lda is at most of order Σ_m min(√(d/n), p_m)."
    source = "arXiv 2405.09196v2, Theorem 5.10"
    why_no_bound = "needs gaussian or pattern_mixture, and blind gaps with few patterns"

    def concerns(self, method: Method) -> bool:
        return is_built_in(method, "mixture_lda")

    def assumptions(self, cells: CellTable, method: Method) -> Assumptions:
        return {"a built-in model with prior = 0.5": cells.equals("prior", 0.5)}

    def bound(self, cells: CellTable, rows: Array, method: Method) -> Array:
        return np.array([_bound(cells[row]) for row in rows.tolist()], float)

    def rate(self, cells: CellTable, rows: Array) -> Reference:
        d, n = columns(cells, rows, "d", "n")
        return Reference("rate", "√(d/n)", np.sqrt(d / n))


def _bound(cell: Cell) -> float:
    if (law := _sizes(replace(cell, n=None))) is None:
        return np.nan
    (p, r), n = law, cell.get("n")
    tau = np.sqrt(cell.d / n)
    thresholded = (4 / np.sqrt(2 * np.pi) + 8 * r / np.sqrt(np.pi)) @ np.minimum(tau, p)
    return float(thresholded + np.sqrt(2 / np.pi) * (p >= tau) @ (r * p * (1 - p) ** (n / 2)))


@lru_cache(maxsize=64)
def _sizes(cell: Cell) -> tuple[Array, Array] | None:
    """p_m and E r_m."""
    if not isinstance(cell.model, GaussianShape):
        return None
    classes = cell.model.classes(cell)
    if (listed := listed_patterns(cell)) is None:
        return None
    (masks, p), covariance = listed, classes.covariance
    seen, norms = masks.sum(axis=1), np.sqrt(masks @ classes.means.T**2)
    smallest = np.full(len(masks), covariance.variances.min())
    if not covariance.spherical:
        matrix = covariance.times(np.eye(cell.d))
        for m in np.flatnonzero(seen):
            smallest[m] = np.linalg.eigvalsh(matrix[np.ix_(masks[m], masks[m])])[0]
    larger = norms.max(axis=1)
    if spread := cell.model.options.get("spread"):
        larger[seen > 0] = spread * _mean_of_larger(seen[seen > 0], norms[seen > 0] / spread)
    return p, larger / np.sqrt(smallest)


def _mean_of_larger(seen: Array, norms: Array) -> Array:
    """E max_k ‖μ_k + Z_k‖ = ∫ (1 − F₁·F₂), for ‖μ_k‖ (P, 2) in `seen` (P,) dimensions.

    A norm lies within 8 of √(‖μ‖² + seen), but for a chance of 1e-11.
    """
    laws, position = np.unique(np.column_stack([seen, norms]), axis=0, return_inverse=True)
    seen, norms = laws[:, :1, None], laws[:, 1:, None]
    typical, (nodes, weights) = np.sqrt(norms**2 + seen), np.polynomial.legendre.leggauss(64)
    low = np.maximum(typical.max(axis=1, keepdims=True) - 8, 0)
    t = low + 8 * (nodes + 1)
    near = chndtr(np.minimum(t, 2 * _FAR) ** 2, seen, np.minimum(norms, _FAR) ** 2)
    below = np.where(norms < _FAR, near, ndtr(t - typical)).prod(axis=1)
    means: Array = low.ravel() + 8 * (1 - below) @ weights
    return means[position.ravel()]
