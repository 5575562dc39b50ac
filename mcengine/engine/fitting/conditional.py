"""The law of a normal row's gaps, given its observed entries.

With P = Σ⁻¹, o the observed and m the missing coordinates, and r = x − μ:

    r_m | r_o ~ N(−C·P_mo·r_o, C)      C = (P_mm)⁻¹      log|Σ_oo| = log|Σ| + log|P_mm|

So a pattern needs one inverse of the size of its gaps. Patterns with about as many gaps are padded
to one width, by spare coordinates of variance 1, and become one stack of matrices.

A pattern that shows fewer coordinates than it lacks has the smaller inverse K = (Σ_oo)⁻¹:

    r | r_o ~ N(Σ_·o·K·r_o, Σ − Σ_·o·K·Σ_o·)

That difference loses digits on nearly collinear features, so they keep to the first form.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array, row_dot, slices
from mcengine.engine.patterns import Groups

_STACK_ENTRIES = 1 << 16
# Patterns with up to this many gaps share one width.
_NARROW = 6
# Beyond this width, padding costs more than further stacks do.
_FINELY_PADDED = 32
# Up to this width, one call for a stack beats a Cholesky call for each matrix.
_WIDEST_STACKED = 12
# The second form is used while no Σ_jj·P_jj, the variance inflation of a column, exceeds this.
_MOST_INFLATION = 1e3


@dataclass(frozen=True)
class _Stack:
    """The chosen columns (P, w) and weights (P,) of some patterns; their rows, and their places."""

    columns: Array
    weights: Array
    rows: Array
    places: Array

    def times(self, blocks: Array, vectors: Array) -> Array:
        """Each row's vector (rows, w) times the block (P, w, w) of its pattern."""
        if len(vectors) == len(blocks):
            return (blocks @ vectors[:, :, None])[:, :, 0]
        products = np.empty(vectors.shape)
        for part in slices(len(vectors), blocks[0].size, _STACK_ENTRIES):
            own = blocks.take(self.places[part], axis=0)
            np.einsum("pij,pj->pi", own, vectors[part], out=products[part])
        return products


@dataclass(frozen=True)
class Completion:
    """What the E-step of a normal model yields. Sums run over the rows, with their weights."""

    # E[r | r_o], (n, d).
    residuals: Array
    # Σ_i Cov[r | r_o], (d, d).
    spread: Array
    # Σ_i log density of r_o, without the terms in 2π.
    log_likelihood: float
    precision: Array
    log_determinant: float
    # Cov[r | r_o]·direction for each row, (n, d), if a direction was given.
    pulls: Array


class GapLayout:
    """The patterns of one data set, sorted once for all the steps of a fit."""

    def __init__(self, observed: Array, weights: Array) -> None:
        (self.n, self.d), self.weights = observed.shape, weights
        self._missing = ~observed
        self._groups = Groups.of(observed)
        self._gaps = self._missing[self._groups.first_rows]
        self._totals = np.bincount(self._groups.group_of_row, weights)
        counts = self._gaps.sum(axis=1)
        self._shows_few = counts > max(self.d / 2, _WIDEST_STACKED)
        self._few_rows = np.flatnonzero(self._shows_few[self._groups.group_of_row])
        self._size = self.d + int(counts.max().clip(1, _NARROW))

    @cached_property
    def _stacks(self) -> list[_Stack]:
        return self._stacks_of(self._gaps)

    @cached_property
    def _smaller_stacks(self) -> tuple[list[_Stack], list[_Stack]]:
        """The gaps of the patterns that show many coordinates, and what the others show."""
        few = self._shows_few[:, None]
        return self._stacks_of(self._gaps & ~few), self._stacks_of(~self._gaps & few)

    def _stacks_of(self, marked: Array) -> list[_Stack]:
        """`marked` (P, d) chooses each pattern's columns. A pattern without any is left out."""
        groups, counts, stacks = self._groups, marked.sum(axis=1), []
        step = np.where(counts > _FINELY_PADDED, 2, 4)
        widths = np.where(counts > _NARROW, -(-counts // step) * step, min(counts.max(), _NARROW))
        widths[counts == 0] = 0
        for width in np.unique(widths[widths > 0]).tolist():
            same = np.flatnonzero(widths == width)
            for part in slices(len(same), width * width, _STACK_ENTRIES):
                chosen = same[part]
                spare = np.arange(self._size - self.d) < (width - counts[chosen])[:, None]
                columns = np.nonzero(np.hstack([marked[chosen], spare]))[1].reshape(-1, width)
                sizes = groups.sizes[chosen]
                places = np.repeat(np.arange(len(chosen)), sizes)
                shifts = groups.starts[chosen] - (np.cumsum(sizes) - sizes)
                rows = groups.order[np.arange(len(places)) + shifts[places]]
                stacks.append(_Stack(columns, self._totals[chosen], rows, places))
        return stacks

    def complete(
        self, residuals: Array, covariance: Array, direction: Array | None = None
    ) -> Completion:
        """`residuals` (n, d) are 0 at the gaps. An indefinite Σ raises LinAlgError."""
        log_determinant = 2 * float(np.log(np.linalg.cholesky(covariance).diagonal()).sum())
        inverse = np.linalg.inv(covariance)
        precision = (inverse + inverse.T) / 2
        pushed = residuals @ precision
        if direction is None and np.array_equal(covariance, np.eye(self.d)):
            # A fit starts here, where the observed entries say nothing of the gaps.
            spread = np.diag(self.weights @ self._missing).astype(float)
            log_likelihood = -float(self.weights @ row_dot(residuals, residuals)) / 2
            return Completion(residuals, spread, log_likelihood, precision, 0.0, residuals[:0])
        inflation = (covariance.diagonal() * precision.diagonal()).max()
        if direction is None and self._shows_few.any() and inflation < _MOST_INFLATION:
            by_gaps, by_seen = self._smaller_stacks
        else:
            by_gaps, by_seen = self._stacks, None
        shifts, spread, logs, pulls = self._solve(by_gaps, precision, pushed, direction)
        completed = residuals - shifts
        logs += log_determinant * self.weights.sum()
        if by_seen is not None:
            solved, inverses, seen_logs, _ = self._solve(by_seen, covariance, residuals, None)
            total = self._totals @ self._shows_few
            few = self._few_rows
            completed[few] += solved[few] @ covariance * self._missing[few]
            spread += total * covariance - covariance @ inverses @ covariance
            logs += seen_logs - total * log_determinant
        # P·r vanishes at the gaps of a completed row, so rᵀPr needs only its observed part.
        log_likelihood = -float(logs + self.weights @ row_dot(completed, pushed)) / 2
        return Completion(completed, spread, log_likelihood, precision, log_determinant, pulls)

    def _solve(
        self, stacks: list[_Stack], matrix: Array, vectors: Array, direction: Array | None
    ) -> tuple[Array, Array, float, Array]:
        """With B each row's block of `matrix`: B⁻¹·vector, Σ B⁻¹, Σ log|B| and B⁻¹·direction."""
        d, size = self.d, self._size
        vectors, solved = np.ascontiguousarray(vectors), np.zeros((self.n, size))
        pulls = np.zeros((0 if direction is None else self.n, size))
        total, logs = np.zeros(size * size), 0.0
        for stack, entries, blocks, block_logs in self._inverses(stacks, matrix):
            logs += stack.weights @ block_logs
            weighted = blocks * stack.weights[:, None, None]
            np.add.at(total, entries.ravel(), weighted.ravel())
            rows, columns = stack.rows[:, None], stack.columns.take(stack.places, axis=0)
            # What a spare coordinate reads stays in that coordinate, which is dropped.
            own, cells = vectors.take(rows * d + np.minimum(columns, d - 1)), rows * size + columns
            solved.put(cells, stack.times(blocks, own))
            if direction is not None:
                at_gaps = np.append(direction, np.zeros(size - d))[stack.columns]
                pulls.put(cells, row_dot(blocks, at_gaps[:, None]).take(stack.places, axis=0))
        return solved[:, :d], total.reshape(size, size)[:d, :d], logs, pulls[:, :d]

    def spread(self, precision: Array, weights: Array) -> Array:
        """Σ_i weights_i·Cov[r | r_o], (d, d), for other weights (n,) than those of the rows."""
        total = np.zeros(self._size**2)
        for stack, entries, blocks, _ in self._inverses(self._stacks, precision):
            blocks *= np.bincount(stack.places, weights[stack.rows])[:, None, None]
            total += np.bincount(entries.ravel(), blocks.ravel(), len(total))
        return total.reshape(self._size, self._size)[: self.d, : self.d]

    def _inverses(
        self, stacks: list[_Stack], matrix: Array
    ) -> Iterator[tuple[_Stack, Array, Array, Array]]:
        """Each stack, its blocks' places in the padded matrix, their inverses and log|block|."""
        padded = np.eye(self._size)
        padded[: self.d, : self.d] = matrix
        for stack in stacks:
            entries = stack.columns[:, :, None] * self._size + stack.columns[:, None, :]
            yield stack, entries, *_invert(padded.take(entries, mode="wrap"))


def _invert(matrices: Array) -> tuple[Array, Array]:
    """The inverses (P, w, w) and log determinants (P,) of definite matrices, which it spoils."""
    if matrices.shape[1] <= _WIDEST_STACKED:
        roots = np.linalg.cholesky(matrices)
        return np.linalg.inv(matrices), 2 * np.log(np.einsum("pii->pi", roots)).sum(axis=1)
    from scipy.linalg.lapack import dpotrf, dtrtri

    # LAPACK works in place on a transpose, and leaves L⁻ᵀ where the matrix L·Lᵀ was.
    roots = np.ascontiguousarray(matrices)
    for root in roots.transpose(0, 2, 1):
        if dpotrf(root, lower=True, overwrite_a=True)[1]:
            raise np.linalg.LinAlgError("a matrix is not positive definite")
        dtrtri(root, lower=True, overwrite_c=True)
    inverses = roots @ roots.transpose(0, 2, 1)
    return inverses, -2 * np.log(np.einsum("pii->pi", roots)).sum(axis=1)
