"""An experiment's stored values as arrays (cell, method, repetition), a bounded piece at a time.

A value's place does not depend on the part that holds it, so every summary is the same whatever
order the rows arrived in.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcengine.engine.arrays import Array, slices
from mcengine.engine.metrics.base import Metric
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
    seed, labels, ids = experiment.seed, experiment.job_names(metric), experiment.cells.ids
    stored = max(int(table.coverage(seed, label).stops.max(initial=1)) for label in labels)
    width = min(stored, int(targets.max()))
    for cells in slices(len(ids), len(labels) * width, _VALUES_AT_ONCE):
        shape = (cells.stop - cells.start, len(labels), min(width, int(targets[cells].max())))
        values: dict[str, Array] = {}
        for part, rows, *place in table.locate(seed, ids[cells], labels, targets[cells]):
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
        if not values:
            values[columns[0]] = np.full((*shape[:2], 1), np.nan)
        yield cells, values


def values_of(
    experiment: Experiment, tables: Mapping[str, StoredTable], targets: Array, name: str
) -> Iterator[Array]:
    """Those of one of the experiment's quantities, from whichever table holds it."""
    quantity = experiment.quantities[name]
    metric = quantity if isinstance(quantity, Metric) else None
    table, column = (tables["metrics"], "value") if metric else (tables[experiment.measure], name)
    return (each[column] for _, each in stored_values(experiment, table, targets, [column], metric))


def sharpest(values: Mapping[str, Array], methods: Sequence[int]) -> tuple[Array, Array]:
    """These methods' excess risks in the cells where all their rows have one, and else their risks.

    Both differ alike between methods, but the excess is free of most of a test set's noise. The
    second array marks the cells with the excess.
    """
    risk = values["risk"][:, list(methods)]
    if "excess_risk" not in values:
        return risk, np.zeros(len(risk), bool)
    excess = values["excess_risk"][:, list(methods)]
    absent = np.isnan(excess)
    whole = (absent == np.isnan(risk)).all(axis=(1, 2)) & ~absent.all(axis=(1, 2))
    return np.where(whole[:, None, None], excess, risk), whole
