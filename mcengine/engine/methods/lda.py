"""Pattern-by-pattern linear discriminant analysis.

Class means come from all the observed values of each coordinate, so every pattern borrows from
every row. On a pattern the score is δ̂ᵀΣ_obs⁻¹(x − ĉ) + log(π₁/π₋₁).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcengine.engine.arrays import Array, stacked
from mcengine.engine.cell import Cell
from mcengine.engine.covariances import Covariance, Dense, Diagonal
from mcengine.engine.fitting.pooled import (
    log_odds_of,
    pairwise_covariance,
    pooled_variances,
    varying,
)
from mcengine.engine.methods.base import Imputing, Method, Needs
from mcengine.engine.rules import Discriminant, FixedWeights, LinearRule
from mcengine.engine.theory import expected
from mcengine.engine.training import GivenSamples, Training


@dataclass(frozen=True)
class UsesCovariance(Method):
    covariance_estimate: Literal["known", "estimated", "diagonal"] = "known"

    def estimate(self, has_truth: bool) -> str:
        """Where the model has no Σ to hand over, `known` means `estimated`."""
        unknown = self.covariance_estimate == "known" and not has_truth
        return "estimated" if unknown else self.covariance_estimate

    def oracle_inputs(self, cell: Cell) -> tuple[str, ...]:
        known = self.estimate(cell.model.outline(cell).gaussian_classes) == "known"
        return ("Σ",) if known else ()

    def holds_matrix(self, cell: Cell) -> bool:
        return self.estimate(cell.model.outline(cell).gaussian_classes) == "estimated"


@dataclass(frozen=True)
class FromClassMeans(UsesCovariance):
    def oracle_inputs(self, cell: Cell) -> tuple[str, ...]:
        return ("Σ", "prior") if super().oracle_inputs(cell) else ()

    def needs(self, cell: Cell) -> Needs:
        return Needs.ROWS if self.holds_matrix(cell) else Needs.MOMENTS

    @property
    def knowledge(self) -> str:
        """Its oracle inputs in words. Other methods must learn them."""
        given = ", given the true covariance and prior where the model has them, and else estimates"
        return given if self.estimate(has_truth=True) == "known" else ""

    @property
    def in_words(self) -> str:
        return self.description + self.knowledge

    def direction(self, training: Training, variances: Array) -> tuple[Array, Array]:
        """δ̂ and ĉ, each (R, d)."""
        means = training.moments.means
        return means[:, 0] - means[:, 1], (means[:, 0] + means[:, 1]) / 2

    def discriminants(self, training: Training) -> list[Discriminant | FixedWeights]:
        truth, estimate = training.truth, self.estimate(training.truth is not None)
        covariances: Sequence[Covariance]
        if truth is not None and estimate == "known":
            covariances = truth.covariances
            variances = stacked([each.variances for each in covariances])
            delta, centre = self.direction(training, variances)
            biases = np.log(truth.priors / (1 - truth.priors))
        else:
            if estimate == "estimated":
                # The rows are needed anyway, so the means need not draw them a second time.
                training = GivenSamples(training.rows, None, training.arbitrary_units)
            estimator = _pairwise if estimate == "estimated" else _diagonal
            covariances, variances, used = estimator(training)
            delta, centre = self.direction(training, variances)
            # With an estimated prior, an absent class is never predicted.
            delta *= training.moments.sizes.all(axis=1, keepdims=True) & used
            biases = log_odds_of(training.moments.sizes)
        return [
            FixedWeights(each / covariance.variances, middle, bias)
            if isinstance(covariance, Diagonal)
            else Discriminant(each, middle, bias, covariance)
            for each, middle, bias, covariance in zip(
                delta, centre, biases.tolist(), covariances, strict=True
            )
        ]


def _diagonal(training: Training) -> tuple[Sequence[Covariance], Array, Array]:
    """Each repetition's Σ, its pooled variances (R, d), and the columns that may get a weight."""
    counts, means = training.moments.counts, training.moments.means
    freedom = np.maximum(counts - 1, 0).sum(axis=1)
    gap, squares = means[:, 0] - means[:, 1], training.squares.sum(axis=1)
    used = varying(squares, gap, means[:, 0], freedom + 2)
    variances = pooled_variances(squares * used, freedom, gap * used)
    if training.arbitrary_units:
        # 0 is no guess for the mean of no values.
        used &= counts.all(axis=1)
    return [Diagonal(each) for each in variances], variances, used


def _pairwise(training: Training) -> tuple[Sequence[Covariance], Array, Array]:
    """The same. A column that a class never shows gets no correlations, and so no weight."""
    moments, covariances = training.moments, []
    shown, n = moments.counts.min(axis=1) > 0, moments.sizes.sum(axis=1, keepdims=True)
    for rows, own in zip(training.rows, shown, strict=True):
        x = rows.x if own.all() else rows.x * own
        covariances.append(
            Dense(pairwise_covariance(x, rows.observed, rows.positive), shared=False)
        )
    variances = np.array([each.variances for each in covariances]) * n / np.maximum(n - 2, 1)
    gap = moments.means[:, 0] - moments.means[:, 1]
    return covariances, variances, shown & varying(np.zeros(1), gap, moments.means[:, 0], n)


@dataclass(frozen=True)
class LDA(Imputing, FromClassMeans):
    name = "lda"
    rule_name = "LDA"
    description = "pattern-by-pattern linear discriminant analysis"

    @property
    def in_words(self) -> str:
        return super().in_words + self.knowledge

    def estimate(self, has_truth: bool) -> str:
        """The model's Σ is that of complete rows, which filled rows do not have."""
        return super().estimate(has_truth and self.impute in ("none", "drop"))

    def has_expected_excess(self, cell: Cell) -> bool:
        plain = self.covariance_estimate == "known" and self.impute == "none"
        return plain and expected.has_expected_excess(cell)

    def expected_excess(self, cell: Cell) -> float:
        return expected.expected_excess(cell) if self.has_expected_excess(cell) else math.nan

    def fit_as_given(self, training: Training) -> Sequence[LinearRule]:
        return self.discriminants(training)
