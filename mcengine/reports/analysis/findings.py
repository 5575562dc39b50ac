"""A metric's estimates, with what is known about its range and about how it was computed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcengine.engine.arrays import SMALLEST_RISK, Array
from mcengine.engine.metrics.base import Evidence, Metric, Quantity
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.intervals import Estimate
from mcengine.store.schema import EVALUATORS

EXACT, PATTERNS, TEST_SET = range(len(EVALUATORS))


def _settled_guess(experiment: Experiment) -> Array:
    """With unequal classes, a method that is not told the prior may guess the wrong majority."""
    cells, methods = experiment.cells, experiment.methods
    if not (cells.calibrated_eta == 1).any():
        return np.broadcast_to(False, (len(cells), len(methods)))
    told = [
        [m.optimal or bool(m.oracle_inputs(each.corner())) for m in methods]
        for each in cells.products
    ]
    balanced = cells.equals("prior", 0.5, None) & ~cells.by_product(lambda p: p.model.user_code)
    settled: Array = np.repeat(told, cells.sizes, axis=0) | balanced[:, None]
    return settled


@dataclass(frozen=True)
class Finding:
    """Arrays (cell, method)."""

    quantity: Quantity
    estimate: Estimate
    # The value has no randomness in it, so one repetition gives it up to rounding.
    certain: Array
    # Test rows per repetition, or 1 where none were drawn.
    trials: Array
    heavy_tail: Array
    underflow: Array

    @classmethod
    def of(
        cls,
        quantity: Quantity,
        estimate: Estimate,
        experiment: Experiment,
        cells: slice,
        evaluator: Array,
        doubtful: Array | None = None,
    ) -> "Finding":
        """`evaluator` is the least exact one among each cell and method's rows, and `doubtful`
        marks the heavy tails that the values themselves do not show."""
        table = experiment.cells
        evidence = Evidence(
            table,
            cells,
            estimate.mean,
            steady=estimate.se == 0,
            exact=evaluator == EXACT,
            by_masks=evaluator == PATTERNS,
            doubtful=np.zeros(evaluator.shape, bool) if doubtful is None else doubtful,
            optimal=np.array([method.optimal for method in experiment.methods]),
            random_model=table.random_model[cells, None],
            settled_guess=_settled_guess(experiment)[cells],
            eta=table.calibrated_eta[cells, None],
        )
        certain = np.broadcast_to(quantity.certain(evidence), evaluator.shape)
        heavy = (estimate.few_matter & quantity.may_have_tail) | evidence.doubtful
        trials = np.where(evaluator == TEST_SET, table.numbers("n_test")[cells, None], 1.0)
        underflow = (estimate.mean < SMALLEST_RISK) & (evaluator != TEST_SET) & (evidence.eta != 1)
        underflow &= quantity.may_underflow(evidence)
        return cls(quantity, estimate, certain, trials, heavy & ~certain, underflow)

    def __getitem__(self, index: Any) -> "Finding":
        arrays = (self.certain, self.trials, self.heavy_tail, self.underflow)
        return Finding(self.quantity, self.estimate[index], *(each[index] for each in arrays))

    @property
    def mean(self) -> Array:
        return self.estimate.mean

    @property
    def se(self) -> Array:
        return np.where(self.certain & (self.estimate.count > 0), 0.0, self.estimate.se)

    def interval(self, tail: float = 0.025) -> tuple[Array, Array]:
        estimate, (bottom, top) = self.estimate, self.quantity.limits
        low, high = estimate.hall(tail)
        bounded_metric = isinstance(self.quantity, Metric) and np.isfinite(top - bottom)
        if self.quantity.is_chance or bounded_metric:
            # Equal values do not show that there is no spread: an event missed in N tries may
            # still have a chance of about −log(tail)/N.
            tries = np.maximum(estimate.count, 1) * np.where(self.mean == 0, self.trials, 1)
            unseen = np.where((estimate.se == 0) & ~self.underflow, 1 - tail ** (1 / tries), 0)
            low, high = low - unseen * (self.mean - bottom), high + unseen * (top - self.mean)
        low, high = (np.where(self.certain, self.mean, end) for end in (low, high))
        high = np.where(self.underflow, np.maximum(high, SMALLEST_RISK), high)
        return np.clip(low, np.minimum(bottom, self.mean), top), np.clip(high, bottom, top)
