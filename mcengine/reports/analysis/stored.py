"""An experiment's stored values as arrays (cell, method, repetition), a bounded piece at a time.

A value's place does not depend on the part that holds it, so every summary is the same whatever
order the rows arrived in.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcengine.engine.arrays import Array, slices
from mcengine.engine.block import Job
from mcengine.engine.folds import FOLD_COLUMNS
from mcengine.engine.metrics.base import Metric, Quantity
from mcengine.engine.problem import FOLDS
from mcengine.grid.experiment import Experiment
from mcengine.store.schema import EVALUATORS
from mcengine.store.table import StoredTable

_VALUES_AT_ONCE = 1 << 21


def stored_values(
    experiment: Experiment,
    table: StoredTable,
    targets: Array,
    columns: Sequence[str],
    metric: Metric | None = None,
) -> Iterator[tuple[slice, dict[str, Array]]]:
    """NaN marks an absent value; a column with none is left out. Evaluators become 0, 1 and 2.

    With a `metric`, the table is that of the further metrics.
    """
    labels = experiment.job_names(metric)
    width = _width(experiment, table, labels, targets)
    for cells in pieces_of(experiment, width):
        widest = min(width, int(targets[cells].max()))
        yield cells, _piece(experiment, table, labels, targets, columns, cells, widest)


def pieces_of(experiment: Experiment, repetitions: int) -> Iterator[slice]:
    depth = len(experiment.methods) * (len(FOLD_COLUMNS) if experiment.by_fold else 1)
    return slices(len(experiment.cells), repetitions * depth, _VALUES_AT_ONCE)


def _width(experiment: Experiment, table: StoredTable, labels: list[str], targets: Array) -> int:
    stops = (table.coverage(experiment.seed, label).stops.max(initial=1) for label in labels)
    return int(min(max(stops), targets.max()))


def _piece(
    experiment: Experiment,
    table: StoredTable,
    labels: list[str],
    targets: Array,
    columns: Sequence[str],
    cells: slice,
    width: int,
) -> dict[str, Array]:
    ids, values = experiment.cells.ids[cells], dict[str, Array]()
    shape = (len(ids), len(labels), width)
    for part, rows, *place in table.locate(experiment.seed, ids, labels, targets[cells]):
        flat = np.ravel_multi_index(place, shape)
        read = part.read(columns)
        for name in columns:
            # The part's other rows may belong to an experiment with other metrics.
            column = read[name].take(rows)
            if column.null_count < len(column):
                if name == "evaluated_by":
                    column = pc.index_in(column, pa.array(EVALUATORS))
                if name not in values:
                    values[name] = np.full(shape, np.nan)
                values[name].put(flat, column.cast(pa.float64()).to_numpy())
    return values or {columns[0]: np.full((*shape[:2], 1), np.nan)}


def source_of(experiment: Experiment, quantity: Quantity) -> tuple[str, str, Metric | None]:
    """The table and the column that hold a quantity, and the `metric` for `stored_values`."""
    if isinstance(quantity, Metric):
        return "metrics", "value", quantity
    return experiment.measure, quantity.name, None


def folds_of(
    experiment: Experiment, table: StoredTable, targets: Array, quantity: Quantity, cells: slice
) -> Array | None:
    """Its rows of `folds/`, if it has any: (cell, method, column, repetition)."""
    metric = source_of(experiment, quantity)[2]
    if not experiment.by_fold or not (metric or quantity.name == "risk"):
        return None
    labels = [Job(method, metric, by_fold=True).stored_name for method in experiment.methods]
    width = _width(experiment, table, labels, targets[cells])
    values = _piece(experiment, table, labels, targets, FOLD_COLUMNS, cells, width)
    absent = np.full_like(values["fold_0"], np.nan)
    folds = np.stack([values.get(name, absent) for name in FOLD_COLUMNS], axis=2)
    # A fit on a third of the rows that was not made changes nothing, and leaves a rival's to count.
    np.copyto(folds[:, :, FOLDS:], 0 * folds[:, :, :1], where=np.isnan(folds[:, :, FOLDS:]))
    return folds
