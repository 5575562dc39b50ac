"""Stopping at a precision.

A cell doubles its repetitions until every method's interval is narrow enough. Each decision reads
only the first r repetitions, and only when all of them are stored, so the number of repetitions is
a function of the rows: the same on every backend, and after a crash.
"""

from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.findings import Finding
from mcengine.reports.analysis.intervals import Estimate
from mcengine.reports.analysis.stored import stored_values
from mcengine.store.table import StoredTable


@dataclass(frozen=True)
class Targets:
    """For each cell: the repetitions that it asks for now, and whether they are precise enough."""

    repetitions: Array
    reached: Array


def precise_enough(finding: Finding, precision: float) -> Array:
    low, high = finding.interval()
    narrow: Array = (high - low) / 2 <= precision * finding.mean
    # More repetitions cannot sharpen a value that is stored as 0.
    return narrow | finding.underflow


def targets_of(experiment: Experiment, table: StoredTable, most_doublings: int = 64) -> Targets:
    count = len(experiment.cells)
    targets = Targets(np.full(count, experiment.repetitions), np.zeros(count, bool))
    if not experiment.precision or not most_doublings:
        return targets
    metrics = ["risk", "excess_risk"] if experiment.measure == "risk" else ["separable"]
    limits = np.full(count, experiment.max_repetitions)
    for cells, values in stored_values(experiment, table, limits, [*metrics, "evaluated_by"]):
        size, growing = experiment.repetitions, np.ones(cells.stop - cells.start, bool)
        for _ in range(most_doublings if "evaluated_by" in values else 0):
            growing &= (np.isfinite(values[metrics[0]][..., :size]).sum(axis=2) == size).all(axis=1)
            evaluator = np.fmax.reduce(values["evaluated_by"][..., :size], axis=2)
            enough = np.zeros(evaluator.shape, bool)
            # The excess decides, or the risk where no Bayes rule is known.
            for metric in filter(values.__contains__, metrics):
                estimate = Estimate.of(values[metric][..., :size])
                finding = Finding.of(
                    experiment.quantities[metric], estimate, experiment, cells, evaluator
                )
                verdict = precise_enough(finding, experiment.precision)
                enough = np.where(estimate.count > 0, verdict, enough)
            targets.reached[cells] |= growing & enough.all(axis=1)
            growing &= ~enough.all(axis=1)
            if size == experiment.max_repetitions or not growing.any():
                break
            size = min(2 * size, experiment.max_repetitions)
            targets.repetitions[cells][growing] = size
    return targets
