"""Stopping at a precision.

A cell doubles its repetitions until every method's interval is narrow enough. Each decision reads
only the first r repetitions, and only when all of them are stored, so the number of repetitions is
a function of the rows: the same on every backend, and after a crash.

On a real table a cell also stops once nearly all of its error is the table's own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcengine.engine.arrays import Array, ratio
from mcengine.grid.experiment import Experiment
from mcengine.messages import plural
from mcengine.reports.analysis.findings import Finding
from mcengine.reports.analysis.intervals import Estimate
from mcengine.reports.analysis.real_tables import Splits
from mcengine.reports.analysis.stored import folds_of, stored_values
from mcengine.store.table import StoredTable

if TYPE_CHECKING:
    from mcengine.reports.analysis.summary import Summary

# Once this share of a standard error is the table's own, more splits are not worth their time.
_NEAR_FLOOR = 0.97


@dataclass(frozen=True)
class Targets:
    """For each cell: the repetitions that it asks for now, and whether they are precise enough."""

    repetitions: Array
    reached: Array
    # It stopped short, since its table has too few rows for the precision.
    at_floor: Array | bool = False


def _precise_enough(finding: Finding, precision: float) -> Array:
    low, high = finding.interval()
    # More repetitions cannot sharpen a value that is stored as 0.
    return np.asarray((high / 2 - low / 2 <= precision * finding.mean) | finding.underflow)


def _at_floor(finding: Finding) -> Array:
    flawless = (finding.mean == 0) & (finding.tries >= finding.table_rows)
    return np.asarray(flawless | (finding.estimate.floor > _NEAR_FLOOR * finding.estimate.se))


def targets_of(
    experiment: Experiment, tables: Mapping[str, StoredTable], most_doublings: int = 64
) -> Targets:
    count = len(experiment.cells)
    at_floor = np.zeros(count, bool)
    targets = Targets(experiment.cell_repetitions, np.zeros(count, bool), at_floor)
    if not experiment.precision or not most_doublings:
        return targets
    metrics = ["risk", "excess_risk"] if experiment.measure == "risk" else ["separable"]
    limits = np.full(count, experiment.max_repetitions)
    table, quantities = tables[experiment.measure], experiment.quantities
    for cells, values in stored_values(experiment, table, limits, [*metrics, "evaluated_by"]):
        folds = folds_of(experiment, tables["folds"], limits, quantities[metrics[0]], cells)
        size, growing = experiment.repetitions, np.ones(cells.stop - cells.start, bool)
        for _ in range(most_doublings if "evaluated_by" in values else 0):
            growing &= (np.isfinite(values[metrics[0]][..., :size]).sum(axis=2) == size).all(axis=1)
            by_fold = None if folds is None else Estimate.of(folds[..., :size])
            if by_fold and (splits := Splits.of(experiment, cells)):
                growing &= (np.isnan(splits.rows) | (by_fold.count[..., 0] == size)).all(axis=1)
            evaluator = np.fmax.reduce(values["evaluated_by"][..., :size], axis=2)
            enough = stuck = np.zeros(evaluator.shape, bool)
            # The excess decides, or the risk where no Bayes rule is known.
            for metric in filter(values.__contains__, metrics):
                estimate, quantity = Estimate.of(values[metric][..., :size]), quantities[metric]
                finding = Finding.of(quantity, estimate, experiment, cells, evaluator, by_fold)
                verdict = _precise_enough(finding, experiment.precision)
                enough = np.where(estimate.count > 0, verdict, enough)
                stuck = stuck | _at_floor(finding)
            targets.reached[cells] |= growing & enough.all(axis=1)
            growing &= ~enough.all(axis=1)
            at_floor[cells] |= growing & (enough | stuck).all(axis=1)
            growing &= ~at_floor[cells]
            if size == experiment.max_repetitions or not growing.any():
                break
            size = min(2 * size, experiment.max_repetitions)
            targets.repetitions[cells][growing] = size
    if experiment.recorded is not None:
        targets.repetitions[:] = experiment.recorded
    return targets


def precision_notices(summaries: Sequence["Summary"]) -> list[str]:
    """Why cells stopped at their table's floor, and what precision they did reach."""
    notices = []
    for summary in summaries:
        experiment, stopped = summary.experiment, np.flatnonzero(summary.targets.at_floor)
        if stopped.size and experiment.precision:
            finding = summary.findings["risk"][stopped]
            low, high = finding.interval()
            widest = ratio(high - low, 2 * finding.mean).max()
            reached = f" (the widest interval is ±{widest:.0%} of its mean)" if widest else ""
            notices.append(
                f"In {plural(len(stopped), 'cell')} of {experiment.name}, the table has too few "
                f"rows for a precision of {100 * experiment.precision:g}%{reached}. The "
                "repetitions stopped there: they all split the same rows, so more would not help."
            )
    return notices
