"""`cells.parquet`: the options of models and mechanisms as typed columns, by `cell`.

The stored tables hold options only inside their stored names, since their columns may never change.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mcengine.engine.cell import cell_name, column_of
from mcengine.grid.experiment import Experiment
from mcengine.grid.option_types import option_column, option_types
from mcengine.store.folder import Folder
from mcengine.store.parts import arrow_file

CELL_FILE = "cells.parquet"


def write_cell_file(folder: Folder, experiments: list[Experiment]) -> None:
    """Cells of earlier grids stay in it, as their rows stay in the tables."""
    types, pieces = option_types(part for each in experiments for part in each.labelled_parts), []
    for cells in (each.cells for each in experiments):
        columns = {"cell": pa.array(map(cell_name, cells.ids.tolist()), pa.string())}
        for name, kind in types.items():
            key = name.partition("_")[0]
            values = option_column(cells.components(key), name, kind)
            columns[name] = values.take(np.ascontiguousarray(cells.codes[column_of(key)]))
        pieces.append(pa.table(columns))
    pieces += _earlier(folder)
    table = _joined(pieces)
    _, first = np.unique(
        pc.dictionary_encode(table["cell"].combine_chunks()).indices, return_index=True
    )
    sink = pa.BufferOutputStream()
    pq.write_table(table.take(first), sink)
    folder.write(CELL_FILE, sink.getvalue())


def _earlier(folder: Folder) -> list[pa.Table]:
    try:
        with arrow_file(folder.path / CELL_FILE) as file:
            return [pq.ParquetFile(file).read()]
    except (FileNotFoundError, pa.ArrowInvalid):
        return []


def _joined(pieces: list[pa.Table]) -> pa.Table:
    """An option whose type has changed between grids becomes a real number, or else text."""
    types: dict[str, set[pa.DataType]] = {}
    for field in (field for piece in pieces for field in piece.schema):
        types.setdefault(field.name, set()).add(field.type)

    def common(name: str) -> pa.DataType:
        if len(types[name]) == 1:
            return next(iter(types[name]))
        return pa.float64() if types[name] == {pa.int64(), pa.float64()} else pa.string()

    cast = [piece.cast(pa.schema((n, common(n)) for n in piece.column_names)) for piece in pieces]
    return pa.concat_tables(cast, promote_options="default")
