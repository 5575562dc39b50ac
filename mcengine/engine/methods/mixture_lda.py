"""LDA for a pattern mixture: each pattern's own class means, dropped where they rest on few rows.

With τ = √(d/n), a class mean of a pattern is 0 unless more than τ·n rows gave it. The score is
δ̂ᵀΣ_m⁻¹(x − ĉ) with the true Σ_m and no prior term (arXiv 2405.09196v2, before Theorem 5.10).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array, ratio, row_dot
from mcengine.engine.cell import Cell
from mcengine.engine.fitting.per_pattern import class_totals
from mcengine.engine.methods.base import Method
from mcengine.engine.patterns import Groups
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import PatternTable
from mcengine.engine.training import Training


@dataclass(frozen=True)
class MixtureLDA(Method):
    name = "mixture_lda"
    description = "LDA with each pattern’s own class means, set to 0 where they rest on few rows"

    def refusal(self, cell: Cell) -> str | None:
        outline = cell.model.outline(cell)
        if outline.gaussian_classes or outline.own_gaps:
            return None
        return f"it needs the true Σ within a class, and the model {cell.model.name} has none"

    def oracle_inputs(self, cell: Cell) -> tuple[str, ...]:
        return ("Σ",)

    def has_fixed_weights(self, cell: Cell) -> bool:
        return False

    def fit(self, training: Training) -> Sequence[PatternTable]:
        tables = []
        for index, rows in enumerate(training.rows):
            patterns, means = _kept_means(rows)
            weights = np.zeros(patterns.shape)
            for out, pattern, (plus, minus) in zip(weights, patterns, means, strict=True):
                covariance = training.covariance_on(index, pattern)
                out[:] = covariance.solve(plus - minus, pattern[None])[0]
            biases = -row_dot(weights, means.mean(axis=1))
            # Where both means are 0 the score is 0, which is a toss of a coin.
            tables.append(PatternTable(patterns, weights, biases, None, 0.0))
        return tables


def _kept_means(rows: Sample) -> tuple[Array, Array]:
    """The patterns (P, d) that keep a mean, and their class means (P, 2, d)."""
    groups, threshold = Groups.of(rows.observed), np.sqrt(rows.x.size)
    sizes, sums = class_totals(rows.x[groups.order], rows.positive[groups.order], groups.starts)
    sizes[sizes <= threshold] = 0
    kept = sizes.any(axis=1)
    return rows.observed[groups.first_rows[kept]], ratio(sums[kept], sizes[kept, :, None])
