"""LDA with hard thresholding, for a difference of means with few non-zero coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.cell import Cell
from mcengine.engine.methods.lda import FromClassMeans
from mcengine.engine.rules import Discriminant, LinearRule
from mcengine.engine.theory import expected
from mcengine.engine.training import Training


@dataclass(frozen=True)
class SparseLDA(FromClassMeans):
    """Keeps an estimate where its size exceeds scale·√(log d) of its standard errors."""

    name = "sparse_lda"
    description = "pattern-by-pattern LDA with hard-thresholded means"
    sparse = True

    scale: float = field(default=2.0, metadata={"range": (0, 1e6)})
    target: Literal["means", "difference"] = "means"

    def direction(self, training: Training, variances: Array) -> tuple[Array, Array]:
        counts, means = training.moments.counts, training.moments.means
        level = self.scale**2 * np.log(means.shape[-1]) * variances
        if self.target == "means" and training.arbitrary_units:
            # Such a column's 0 means nothing, so a class mean is set against the overall one.
            origin = ratio((counts * means).sum(axis=1), counts.sum(axis=1))
            delta, centre = _thresholded(means - origin[:, None], counts, level)
            return delta, origin + centre
        if self.target == "means":
            return _thresholded(means, counts, level)
        delta, centre = super().direction(training, variances)
        precision = ratio(counts[:, 0] * counts[:, 1], counts[:, 0] + counts[:, 1])
        return np.where(delta**2 * precision > level, delta, 0.0), centre

    def has_expected_excess(self, cell: Cell) -> bool:
        return self.covariance_estimate == "known" and expected.has_expected_excess(cell)

    def expected_excess(self, cell: Cell) -> float:
        if not self.has_expected_excess(cell):
            return math.nan
        return expected.expected_excess(cell, expected.Threshold(self.scale, self.target))

    def fit(self, training: Training) -> Sequence[LinearRule]:
        rules = self.discriminants(training)
        for rule in rules:
            kept = rule.delta if isinstance(rule, Discriminant) else rule.weights
            rule.facts["n_selected"] = int(np.count_nonzero(kept))
        return rules


def _thresholded(means: Array, counts: Array, level: Array) -> tuple[Array, Array]:
    """δ̂ and ĉ of the class means that differ clearly from 0."""
    evidence = means * means
    evidence *= counts
    kept = np.where(evidence > level[..., None, :], means, 0.0)
    return kept[:, 0] - kept[:, 1], (kept[:, 0] + kept[:, 1]) / 2
