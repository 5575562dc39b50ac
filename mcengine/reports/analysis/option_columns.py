"""Adding the options of components to a table, as typed columns such as `model_df`."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from mcengine.engine.cell import column_of
from mcengine.grid.experiment import Experiment
from mcengine.grid.option_types import option_column, option_types

_KINDS = ("model", "mechanism", "test", "method")


class OptionColumns:
    def __init__(self, experiments: Sequence[Experiment]) -> None:
        every = [part for each in experiments for part in (*each.labelled_parts, *each.methods)]
        self._types = option_types(every)
        self._by_label = {
            kind: {part.stored_name: part for part in every if part.kind == kind} for kind in _KINDS
        }

    def added(self, table: pa.Table) -> pa.Table:
        """Each option follows from the label in the column of its kind, if the table has that."""
        for name, column_type in self._types.items():
            kind = name.partition("_")[0]
            if (labels := column_of(kind)) in table.column_names:
                components = self._by_label[kind]
                values = option_column(list(components.values()), name, column_type)
                position = pc.index_in(table[labels], pa.array(list(components), pa.string()))
                table = table.append_column(name, pc.take(values, position))
        return table
