"""A metric's estimates, with what is known about its range and about how it was computed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcengine.engine.arrays import SMALLEST_RISK, Array
from mcengine.engine.metrics.base import Evidence, Quantity
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.intervals import Estimate
from mcengine.reports.analysis.real_tables import Splits
from mcengine.store.schema import EVALUATORS

EXACT, PATTERNS, TEST_SET = range(len(EVALUATORS))
# A cell stops at a precision sooner if its values happen to agree. That makes up to a quarter more
# intervals miss, so their tails are this much smaller.
_AFTER_STOPPING = 0.8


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
    # The values themselves decided how many repetitions there are.
    stopped: bool
    estimate: Estimate
    # The value has no randomness in it, so one repetition gives it up to rounding.
    certain: Array
    # The independent tries in which a value other than the mean could have shown.
    tries: Array
    # The rows of the real table, or NaN for a simulated model.
    table_rows: Array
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
        folds: Estimate | None = None,
        doubtful: Array | None = None,
    ) -> "Finding":
        """`evaluator` is the least exact one among each cell and method's rows, and `doubtful`
        marks the heavy tails that the values themselves do not show. On a real table the estimate
        gains the table's own error, which is sharper if its `folds` are given."""
        table, rows = experiment.cells, np.broadcast_to(np.nan, evaluator.shape)
        tries = estimate.count
        if quantity.is_chance:
            no_event = (evaluator == TEST_SET) & (estimate.mean == 0)
            tries = tries * np.where(no_event, table.numbers("n_test")[cells, None], 1)
        if splits := Splits.of(experiment, cells):
            estimate = splits.widened(estimate, quantity, folds, quantity.share_of_rows)
            tries, rows = np.fmin(tries, splits.rows), np.fmin(rows, splits.rows)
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
        underflow = (estimate.mean < SMALLEST_RISK) & (evaluator != TEST_SET) & (evidence.eta != 1)
        underflow &= quantity.may_underflow(evidence)
        stopped = bool(experiment.precision)
        return cls(quantity, stopped, estimate, certain, tries, rows, heavy & ~certain, underflow)

    def __getitem__(self, index: Any) -> "Finding":
        arrays = (self.certain, self.tries, self.table_rows, self.heavy_tail, self.underflow)
        estimate, parts = self.estimate[index], (each[index] for each in arrays)
        return Finding(self.quantity, self.stopped, estimate, *parts)

    @property
    def mean(self) -> Array:
        return self.estimate.mean

    @property
    def se(self) -> Array:
        return np.where(self.certain & (self.estimate.count > 0), 0.0, self.estimate.se)

    def interval(self, tail: float = 0.025) -> tuple[Array, Array]:
        estimate, (bottom, top) = self.estimate, self.quantity.limits
        tail *= _AFTER_STOPPING if self.stopped else 1
        ends = estimate.hall(tail)
        on_table = (self.table_rows > 0) & (self.mean > 0) & (self.mean < 1)
        if (bottom, top) == (0, 1) and on_table.any():
            ends = tuple(np.where(on_table, estimate.wilson(tail), ends))
        wider = estimate.with_unseen(ends, (bottom, top), tail, self.tries)
        low, high = np.where(self.certain, self.mean, np.where(self.underflow, ends, wider))
        high = np.where(self.underflow, np.maximum(high, SMALLEST_RISK), high)
        return np.clip(low, np.minimum(bottom, self.mean), top), np.clip(high, bottom, top)
