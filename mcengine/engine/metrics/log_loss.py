"""The log loss: −E log(the probability that the rule gives to the true label), in nats."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from mcengine.engine.arrays import CLASS_SIGNS, Array
from mcengine.engine.metrics.base import OnNewRows, TestSet
from mcengine.engine.metrics.normal_scores import ClassScores, has_linear_log_odds
from mcengine.engine.populations.logistic import LogisticRows
from mcengine.engine.risk.fit import Fit
from mcengine.engine.risk.pieces import pieces_of
from mcengine.engine.sigmoid import mean_sigmoid, mean_softplus, mean_squared_sigmoid

# A probability of 0 may be mere rounding, and would make the mean infinite. It counts as this.
_SMALLEST = float(np.finfo(float).eps)


@dataclass(frozen=True)
class LogLoss(OnNewRows):
    name = "log_loss"
    description = "minus the mean logarithm of its probability for the true label"
    heading = "log loss"
    limits = (0.0, np.inf)
    needs = "a method that gives probabilities"

    def by_formula(self, fit: Fit) -> float | None:
        if not fit.rule.gives_probability:
            return None
        if law := ClassScores.of(fit):
            return float(np.sum(law.mass * mean_softplus(-CLASS_SIGNS * law.mean, law.variance)))
        pieces = pieces_of(fit) if has_linear_log_odds(fit.rule) else []
        losses = [
            given.mass @ _on_logistic_rows(given.population, weights, biases)
            for given, weights, biases in pieces
            if isinstance(given.population, LogisticRows)
        ]
        return float(sum(losses)) if losses and len(losses) == len(pieces) else None

    def on_test_set(self, fit: Fit, test: TestSet) -> float | None:
        if (probability := test.probabilities(fit)) is None:
            return None
        if fit.rule.scores_are_log_odds:
            logs = log_expit(CLASS_SIGNS[:, None] * test.decisions(fit))
        else:
            logs = np.log(np.maximum([probability, 1 - probability], _SMALLEST))
        weights = np.array(test.class_weights)
        counted = weights > 0
        return float(-weights[counted] @ logs[counted] / len(probability))


def _on_logistic_rows(rows: LogisticRows, weights: Array, biases: Array) -> Array:
    """E softplus(S) − E S·sigmoid(U), U being the log-odds of the complete row.

    By Stein's lemma the second term is E S·E sigmoid(U) + Cov(S, U)·E sigmoid′(U).
    """
    (mean, variance, shared), label = rows.score_law(weights, biases), np.array(rows.label_mean)
    share = mean_sigmoid(label, rows.total_variance)
    slope = share - mean_squared_sigmoid(label, np.array(rows.total_variance))
    loss: Array = mean_softplus(mean, variance) - (mean * share + shared * slope)
    return loss
