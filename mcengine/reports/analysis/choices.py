"""The values that tuned methods chose: as columns of the rows, and counted by cell."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mcengine.engine.arrays import Array
from mcengine.engine.block import Choice
from mcengine.engine.component import option_text
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.tuned import stored_numbers
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.stored import stored_values
from mcengine.store.table import StoredTable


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
