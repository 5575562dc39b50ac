"""LDA with class means and shares of each pattern's own, for gaps that carry information."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import row_dot
from mcengine.engine.covariances import Covariance, Dense, Diagonal
from mcengine.engine.fitting.per_pattern import PatternPlan, class_totals
from mcengine.engine.fitting.pooled import (
    log_odds_of,
    pooled_variances,
    repaired_covariance,
    varying,
)
from mcengine.engine.fitting.units import Units
from mcengine.engine.methods.base import PerPattern
from mcengine.engine.methods.lda import UsesCovariance
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import PatternTable
from mcengine.engine.training import Training


@dataclass(frozen=True)
class SplitLDA(PerPattern, UsesCovariance):
    """An estimated covariance pools the deviations of all fitted patterns from their own means."""

    name = "split_lda"
    description = "LDA with class means and shares from the rows of each pattern alone"

    def fit(self, training: Training) -> Sequence[PatternTable]:
        truth = training.truth
        return [
            self._table(rows, truth.covariances[index] if truth else None)
            for index, rows in enumerate(training.rows)
        ]

    def _table(self, rows: Sample, covariance: Covariance | None) -> PatternTable:
        plan, d = PatternPlan.of(rows, self.min_count), rows.x.shape[1]
        if len(plan.sizes) == 0:
            return PatternTable(
                plan.patterns, np.zeros((0, d)), np.zeros(0), None, plan.fallback_score
            )
        x, positive = rows.x[plan.order], rows.positive[plan.order]
        starts = np.cumsum(plan.sizes) - plan.sizes
        sizes, sums = class_totals(x, positive, starts)
        means = sums / sizes[..., None]
        delta = means[:, 0] - means[:, 1]

        estimate = self.estimate(covariance is not None)
        if covariance is None or estimate != "known":
            group = 2 * np.repeat(np.arange(len(starts)), plan.sizes) + ~positive
            deviations = x - means.reshape(-1, d)[group]
            freedom = (plan.sizes - 2) @ plan.patterns
            widest_gap, squares = np.abs(delta).max(axis=0), (deviations**2).sum(axis=0)
            used = varying(squares, widest_gap, np.abs(means).max(axis=(0, 1)), len(x))
            deviations[:, ~used] = delta[:, ~used] = 0.0
            variances = pooled_variances(squares * used, freedom, widest_gap * used)
            covariance = Diagonal(variances)
            if estimate == "estimated":
                observed, groups = rows.observed[plan.order], np.repeat(plan.patterns, 2, axis=0)
                ones, overall = np.ones(len(x)), Units.of(x, observed).scale ** 2
                matrix = repaired_covariance(deviations, observed, ones, groups, variances, overall)
                covariance = Dense(matrix, shared=False)
        weights = covariance.solve(delta, plan.patterns)
        biases = log_odds_of(sizes) - row_dot(weights, means.mean(axis=1))
        return PatternTable(plan.patterns, weights, biases, None, plan.fallback_score)
