"""The mean of (ŵ_j − w_j)² over the d weights that a rule and Bayes give to a complete row."""

from dataclasses import dataclass, replace

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.metrics.base import Evidence, Metric, TestSet
from mcengine.engine.risk.fit import Fit
from mcengine.engine.rules import TruePosterior


@dataclass(frozen=True)
class CoefficientMSE(Metric):
    name = "coefficient_mse"
    description = "the mean squared error of its weights on a complete row"
    heading = "coefficient MSE"
    better = "lower"
    limits = (0.0, np.inf)
    zero_for_bayes = True
    # A large logistic fit works in single precision, whose rounding differs between processors.
    absolute_tolerance = 1e-9
    needs = "a rule that is linear on complete rows, and a model with true weights"

    def certain(self, evidence: Evidence) -> Array:
        return evidence.optimal

    def measure(self, fit: Fit, test: TestSet) -> float | None:
        ours, true = fit.complete_weights(), replace(fit, rule=TruePosterior()).complete_weights()
        return None if ours is None or true is None else float(np.mean((ours - true) ** 2))
