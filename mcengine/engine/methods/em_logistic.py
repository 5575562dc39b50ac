"""Logistic regression with normal features, fitted by maximum likelihood on the rows with gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import Array, row_dot
from mcengine.engine.cell import Cell
from mcengine.engine.covariances import Dense
from mcengine.engine.fitting.logistic_em import LogisticFit, fit_normal_logistic, log_mean_sigmoid
from mcengine.engine.fitting.newton import NO_RIDGE
from mcengine.engine.fitting.units import in_standard_units
from mcengine.engine.methods.base import Effort, Method
from mcengine.engine.methods.em_lda import em_effort
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import LinearRule
from mcengine.engine.training import Training


@dataclass
class AveragedLogistic(LinearRule):
    """P(Y = 1) = E[sigmoid(b + βᵀX) | x_obs], which exceeds ½ where E[b + βᵀX | x_obs] > 0."""

    fit: LogisticFit

    @cached_property
    def _covariance(self) -> Dense:
        return Dense(self.fit.covariance, shared=False)

    def coefficients(self, observed: Array) -> tuple[Array, Array]:
        beta, mean = self.fit.coefficients, self.fit.mean
        weights = self._covariance.solve(self.fit.covariance @ beta, observed)
        return weights, self.fit.intercept + (beta - weights) @ mean

    def predict(self, x: Array, observed: Array) -> tuple[Array, Array]:
        """The scores are the log odds, so that they rank rows of different patterns rightly."""
        weights, biases = self.coefficients(observed)
        mean = row_dot(weights, x) + biases
        variance = self._covariance.quadratic(self.fit.coefficients - weights)
        log_q = log_mean_sigmoid(-np.abs(mean), variance)[0]
        log_odds = np.sign(mean) * np.abs(np.log1p(-np.exp(log_q)) - log_q)
        return log_odds, expit(log_odds)


@dataclass(frozen=True)
class EMLogistic(Method):
    name = "em_logistic"
    description = "logistic regression with normal features, fitted by EM, averaged over the gaps"

    ridge: float = field(default=NO_RIDGE, metadata={"range": (1e-12, 1e12)})

    def holds_matrix(self, cell: Cell) -> bool:
        return True

    def effort(self, cell: Cell) -> Effort:
        return em_effort(cell, updates=40, row_seconds=4e-7)

    def fit(self, training: Training) -> Sequence[LinearRule]:
        return in_standard_units(lambda given: list(map(self._fit, given.rows)), training)

    def _fit(self, rows: Sample) -> AveragedLogistic:
        fit = fit_normal_logistic(rows.x, rows.observed, rows.positive, self.ridge)
        unconverged = fit.separated or not fit.converged
        return AveragedLogistic(fit, facts={"unconverged_share": float(unconverged)})
