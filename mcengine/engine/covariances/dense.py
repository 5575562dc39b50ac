"""A covariance matrix that is written out, and solving Σ_oo·w = v_o on many of its patterns.

With P = Σ⁻¹, o the observed and m the missing coordinates, and v set to 0 on m:

    u = P·v      t = (P_mm)⁻¹·u_m      (Σ_oo)⁻¹·v_o = (u − P_·m·t)_o

So a pattern needs one factorisation of the size of its gaps or of its observed part, whichever is
smaller. An ill-conditioned Σ loses digits through P. Its residuals show that, and such a
pattern is refined once or else solved on its observed part.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from mcengine.engine.arrays import Array, row_dot, slices
from mcengine.engine.covariances.base import GridCovariance, Keys
from mcengine.engine.patterns import Groups

# From this d on, it pays to skip the zeros of a Cholesky factor.
_SMALLEST_TRIANGLE = 128
# Up to this size, one call for a stack of blocks beats a Cholesky call for each.
_LARGEST_STACKED = 20
# Half for the factors of observed parts, and half for those of gaps.
REMEMBERED_BYTES = 128e6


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


class _Blocks:
    """The principal submatrices of one matrix. It keeps the factors of its latest call."""

    def __init__(self, matrix: Array, budget: float) -> None:
        self.matrix, self.budget = np.ascontiguousarray(matrix), budget
        self._factors: dict[bytes, Array] = {}

    def solve(self, vectors: Array, chosen: Array) -> Array:
        """Each row of `vectors` (P, d) against the block of its `chosen` entries; 0 elsewhere."""
        solved, sizes = np.zeros(chosen.shape), chosen.sum(axis=1)
        small = sizes <= _LARGEST_STACKED
        for size in np.unique(sizes[small & (sizes > 0)]).tolist():
            same_size = np.flatnonzero(sizes == size)
            for part in slices(len(same_size), size * size, 1 << 18):
                rows = same_size[part, None]
                columns = np.nonzero(chosen[same_size[part]])[1].reshape(-1, size)
                blocks = self.matrix[columns[:, :, None], columns[:, None, :]]
                right = vectors[rows, columns][..., None]
                solved[rows, columns] = np.linalg.solve(blocks, right)[..., 0]
        if not small.all():
            solved[~small] = self._one_by_one(vectors[~small], chosen[~small])
        return solved

    def _one_by_one(self, vectors: Array, chosen: Array) -> Array:
        from scipy.linalg.lapack import dpotrf, dpptrs, dtrttp

        keys = [row.tobytes() for row in np.packbits(chosen, axis=1)]
        earlier = self._factors
        self._factors = kept = {key: earlier[key] for key in keys if key in earlier}
        del earlier
        room = self.budget - sum(factor.nbytes for factor in kept.values())
        columns, values = np.nonzero(chosen)[1], vectors[chosen]
        ends = np.cumsum(chosen.sum(axis=1)).tolist()
        for key, start, end in zip(keys, [0, *ends], ends, strict=False):
            if (factor := kept.get(key)) is None:
                block = self._block(columns[start:end])
                root, failed = dpotrf(block.T, lower=True, clean=False, overwrite_a=True)
                if failed:  # Rounding has cost the block its definiteness.
                    block = self._block(columns[start:end])
                    values[start:end] = np.linalg.solve(block, values[start:end])
                    continue
                factor = dtrttp(root, uplo="L")[0]
                if (room := room - factor.nbytes) >= 0:
                    kept[key] = factor
            values[start:end] = dpptrs(end - start, factor, values[start:end], lower=True)[0]
        solved = np.zeros(chosen.shape)
        solved[chosen] = values
        return solved

    def _block(self, columns: Array) -> Array:
        # The indices are valid, and "clip" spares NumPy the check.
        return self.matrix.take(columns, axis=0).take(columns, axis=1, mode="clip")


class PatternSolver:
    """If it `remembers`, a second call with the same patterns factorises nothing."""

    def __init__(self, matrix: Array, remembers: bool) -> None:
        self.matrix, self._budget = matrix, REMEMBERED_BYTES / 2 if remembers else 0.0
        self._observed_side = _Blocks(matrix, self._budget)

    def solve(self, vectors: Array, observed: Array) -> Array:
        """Σ_oo⁻¹·v_o for each row of (P, d), with 0 at the gaps. v is (d,) or (P, d)."""
        each = np.broadcast_to(vectors, observed.shape)
        seen, d = observed.sum(axis=1), len(self.matrix)
        by_gaps = (2 * seen > d) & (seen > _LARGEST_STACKED)
        # Complete rows alone do not repay the inverse.
        if not (by_gaps & (seen < d)).any() or self._gap_side is None:
            return self._observed_side.solve(each, observed)
        solved, direct = np.empty(observed.shape), ~by_gaps
        own = vectors if vectors.ndim == 1 else vectors[by_gaps]
        solved[by_gaps], direct[by_gaps] = self._checked(own, observed[by_gaps])
        if direct.any():
            solved[direct] = self._observed_side.solve(each[direct], observed[direct])
        return solved

    @cached_property
    def _gap_side(self) -> _Blocks | None:
        from scipy.linalg.lapack import dpotrf, dpotri

        root, failed = dpotrf(self.matrix.T, lower=True)
        if failed:
            return None
        lower = dpotri(root, lower=True, overwrite_c=True)[0]
        precision = lower + lower.T
        np.fill_diagonal(precision, lower.diagonal())
        return _Blocks(precision, self._budget)

    def _through_gaps(self, vectors: Array, observed: Array) -> Array:
        assert self._gap_side is not None
        precision = self._gap_side.matrix
        pushed = np.broadcast_to(vectors @ precision, observed.shape)
        solved: Array = pushed - self._gap_side.solve(pushed, ~observed) @ precision
        solved *= observed
        return solved

    def _checked(self, vectors: Array, observed: Array) -> tuple[Array, Array]:
        """The solutions through the gaps, and True for those that stay inaccurate."""
        # What v holds at the gaps cancels, so one product P·v serves all patterns of one v.
        seen = vectors * observed
        solved = self._through_gaps(vectors if vectors.ndim == 1 else seen, observed)
        sizes = vectors**2 / self.matrix.diagonal()
        mostly_seen = row_dot(sizes, observed) >= 0.1 * sizes.sum(axis=-1)
        poor = ~(mostly_seen & self._well_conditioned)
        if poor.any():
            solved[~seen.any(axis=1)] = 0.0
            residuals, still = self._residuals(solved[poor], seen[poor], observed[poor])
            poor[poor] = still
        if poor.any():
            solved[poor] += self._through_gaps(residuals[still], observed[poor])
            poor[poor] = self._residuals(solved[poor], seen[poor], observed[poor])[1]
        return solved, poor

    @cached_property
    def _well_conditioned(self) -> bool:
        """By the 1-norm of the correlations. Even its square then leaves nine digits."""
        assert self._gap_side is not None
        spreads = np.sqrt(self.matrix.diagonal())
        forward = np.abs(self.matrix) @ (1 / spreads) / spreads
        backward = np.abs(self._gap_side.matrix) @ spreads * spreads
        return bool(forward.max() * backward.max() < 3e3)

    @cached_property
    def _rounding(self) -> float:
        """The squared residual that a stable solver may leave, in units of the variances."""
        inverse = 1 / self.matrix.diagonal()
        return 1e-30 * float(inverse @ self.matrix**2 @ inverse)

    def _residuals(self, solved: Array, vectors: Array, observed: Array) -> tuple[Array, Array]:
        variances = self.matrix.diagonal()
        residuals = (vectors - solved @ self.matrix) * observed
        allowed = self._rounding * row_dot(solved * variances, solved)
        return residuals, ~(row_dot(residuals / variances, residuals) <= allowed)
