"""The processor time of one fit, from rows that are drawn already."""

import time
from dataclasses import dataclass

import numpy as np

from mcengine.engine.metrics.base import Metric, TestSet
from mcengine.engine.risk.fit import Fit
from mcengine.engine.rules import TruePosterior
from mcengine.engine.training import HeldRows, draw_training


@dataclass(frozen=True)
class FitSeconds(Metric):
    name = "fit_seconds"
    description = "the processor time of its fit"
    heading = "seconds to fit"
    better = "lower"
    limits = (0.0, np.inf)
    repeatable = False
    holds_training_rows = True
    needs = "a method that is fitted"

    def measure(self, fit: Fit, test: TestSet) -> float | None:
        """A block fits many repetitions at once and shares work between methods, so fit again."""
        if fit.fitted_by is None or isinstance(fit.rule, TruePosterior):
            return None
        drawn = draw_training(fit.problem, [fit.repetition])
        training = HeldRows(fit.problem, drawn, drawn.rows)
        start = time.process_time()
        fit.fitted_by.fit(training)
        return time.process_time() - start
