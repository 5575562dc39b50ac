"""The stored rows that some experiments ask for, as one table, and what tuned methods chose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mcengine.engine.arrays import Array
from mcengine.engine.block import Choice
from mcengine.engine.component import option_text
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.tuned import stored_numbers
from mcengine.engine.metrics.base import Metric
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.precision import targets_of
from mcengine.reports.analysis.stored import stored_values
from mcengine.store.schema import SCHEMAS
from mcengine.store.table import StoredTable

_KEY = ["seed", "cell", "method", "repetition"]


def asked_rows(experiments: Sequence[Experiment], tables: dict[str, StoredTable]) -> pa.Table:
    """Each row once, by cell, method and repetition, with a column for each further metric."""
    targets = [targets_of(each, tables).repetitions for each in experiments]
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


@dataclass(frozen=True)
class Choices:
    """How often the method at this position chose each value of one option, by (cell, value)."""

    method: int
    option: str
    values: Sequence[Any]
    counts: Array


def tuned_options(methods: Iterable[Method]) -> list[str]:
    return list(dict.fromkeys(option for each in methods for option in each.tuned))


def count_choices(experiment: Experiment, table: StoredTable, targets: Array) -> Iterator[Choices]:
    """`table` is that of the further metrics."""
    for option in tuned_options(experiment.methods):
        found = {
            index: Choices(index, option, values, np.zeros((len(targets), len(values)), np.int64))
            for index, method in enumerate(experiment.methods)
            if (values := method.tuned.get(option))
        }
        for cells, read in stored_values(experiment, table, targets, ["value"], Choice(option)):
            for each in found.values():
                for position, number in enumerate(stored_numbers(each.values)):
                    each.counts[cells, position] = (read["value"][:, each.method] == number).sum(1)
        yield from found.values()


def chosen_column(rows: pa.Table, option: str, methods: Iterable[Method]) -> pa.Array:
    """From the columns `method` and `value`: numbers if all values are numbers, and else text."""
    meaning = {
        (each.stored_name, number): value
        for each in methods
        if (values := each.tuned.get(option))
        for number, value in zip(stored_numbers(values), values, strict=True)
    }
    numeric = all(type(value) in (int, float) for value in meaning.values())
    if not numeric:
        meaning = {key: v if isinstance(v, str) else option_text(v) for key, v in meaning.items()}
    keys = zip(rows["method"].to_pylist(), rows["value"].to_pylist(), strict=True)
    return pa.array(map(meaning.get, keys), pa.float64() if numeric else pa.string())
