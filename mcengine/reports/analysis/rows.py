"""The stored rows that some experiments ask for, as one table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from mcengine.engine.arrays import Array
from mcengine.engine.block import Choice
from mcengine.engine.metrics.base import Metric
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.choices import chosen_column, tuned_options
from mcengine.reports.analysis.precision import targets_of
from mcengine.store.schema import SCHEMAS
from mcengine.store.table import StoredTable

_KEY = ["seed", "cell", "method", "repetition"]


def asked_rows(experiments: Sequence[Experiment], tables: dict[str, StoredTable]) -> pa.Table:
    """Each row once, by cell, method and repetition, with a column for each further metric."""
    targets = [targets_of(each, tables[each.measure]).repetitions for each in experiments]
    rows = _collect(experiments, targets, tables, None)
    methods = [method for each in experiments for method in each.methods]
    choices: dict[Metric, str] = {Choice(option): option for option in tuned_options(methods)}
    if metrics := dict.fromkeys([*(m for each in experiments for m in each.metrics), *choices]):
        keys = rows.select(_KEY).append_column("place", pa.array(np.arange(len(rows))))
        for metric in metrics:
            values = _collect(experiments, targets, tables, metric).select([*_KEY, "value"])
            joined = keys.join(values, _KEY).sort_by("place")
            option = choices.get(metric)
            column = chosen_column(joined, option, methods) if option else joined["value"]
            rows = rows.append_column(metric.title, column)
    return rows


def _collect(
    experiments: Sequence[Experiment],
    targets: Sequence[Array],
    tables: dict[str, StoredTable],
    metric: Metric | None,
) -> pa.Table:
    names = ["metrics" if metric else each.measure for each in experiments]
    pieces = [SCHEMAS[name].empty_table() for name in dict.fromkeys(names)]
    taken: dict[Path, Array] = {}
    keys = [np.zeros((4, 0), np.int64)]
    for number, each in enumerate(experiments):
        table, labels = tables[names[number]], each.job_names(metric)
        for part, rows, *place in table.locate(each.seed, each.cells.ids, labels, targets[number]):
            used = taken.setdefault(part.path, np.zeros(part.runs.lengths.sum(), bool))
            fresh, used[rows] = ~used[rows], True
            pieces.append(part.read().take(rows[fresh]))
            keys.append(np.array([np.full(len(rows), number), *place])[:, fresh])
    whole = pa.concat_tables(pieces, promote_options="default")
    return whole.take(np.lexsort(np.hstack(keys)[::-1]))
