"""The Brier score: E(p̂ − 1{Y = 1})², for the rule's probability p̂."""

from dataclasses import dataclass

import numpy as np

from mcengine.engine.metrics.base import OnNewRows, TestSet
from mcengine.engine.metrics.normal_scores import has_linear_log_odds
from mcengine.engine.risk.fit import Fit
from mcengine.engine.risk.pieces import pieces_of
from mcengine.engine.rules import TruePosterior


@dataclass(frozen=True)
class Brier(OnNewRows):
    name = "brier"
    description = "the mean squared distance between its probability and the label"
    heading = "Brier score"
    limits = (0.0, 1.0)
    needs = "a method that gives probabilities"

    def by_formula(self, fit: Fit) -> float | None:
        if not (fit.rule.gives_probability and (pieces := pieces_of(fit))):
            return None
        if isinstance(fit.rule, TruePosterior):
            return float(sum(each.given.bayes_brier.sum() for each in pieces))
        if not has_linear_log_odds(fit.rule):
            return None
        return float(sum(given.brier(weights, biases).sum() for given, weights, biases in pieces))

    def on_test_set(self, fit: Fit, test: TestSet) -> float | None:
        if (probability := test.probabilities(fit)) is None:
            return None
        positive, negative = test.class_weights
        return float(np.mean(positive * (1 - probability) ** 2 + negative * probability**2))
