"""`cells.parquet`: the options of models and mechanisms as typed columns, by `cell`.

The stored tables hold options only inside their stored names, since their columns may never change.
"""

from binascii import hexlify

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mcengine.engine.arrays import Array
from mcengine.engine.cell import cell_name, cell_number, column_of
from mcengine.grid.experiment import Experiment
from mcengine.grid.option_types import option_column, option_types
from mcengine.store.folder import Folder
from mcengine.store.parts import COMMIT_MEMORY, arrow_file

CELL_FILE = "cells.parquet"


def write_cell_file(folder: Folder, experiments: list[Experiment]) -> None:
    """Cells of earlier grids stay in it, as their rows stay in the tables."""
    types, pieces = option_types(part for each in experiments for part in each.labelled_parts), []
    for cells in (each.cells for each in experiments):
        columns = {"cell": _numbers(cells.ids)}
        for name, kind in types.items():
            key = name.partition("_")[0]
            values = option_column(cells.components(key), name, kind)
            columns[name] = values.take(np.ascontiguousarray(cells.codes[column_of(key)]))
        pieces.append(pa.table(columns))
    table = _joined(pieces + _earlier(folder))
    ids, first = np.unique(np.from_dlpack(table["cell"].combine_chunks()), return_index=True)
    table = table.take(_numbers(first)).set_column(0, "cell", _names(ids))
    sink = pa.BufferOutputStream(COMMIT_MEMORY)
    pq.write_table(table, sink, use_dictionary=table.column_names[1:], memory_pool=COMMIT_MEMORY)
    folder.write(CELL_FILE, sink.getvalue())


def _numbers(values: Array) -> pa.Array:
    return pa.Array.from_buffers(
        pa.uint64(), len(values), [None, pa.py_buffer(values.astype("u8"))]
    )


def _names(ids: Array) -> pa.Array:
    """`cell_name` of each, without a Python string for any."""
    text = b"c" + hexlify(ids.astype(">u8").tobytes(), b"c", 8)
    offsets = len(cell_name(0)) * np.arange(len(ids) + 1, dtype=np.int32)
    return pa.StringArray.from_buffers(len(ids), pa.py_buffer(offsets), pa.py_buffer(text))


def _earlier(folder: Folder) -> list[pa.Table]:
    """With numbers for names, which are far cheaper to compare."""
    try:
        with arrow_file(folder.path / CELL_FILE) as file:
            pieces = []
            for batch in pq.ParquetFile(file).iter_batches(use_threads=False):
                ids = np.array(list(map(cell_number, batch["cell"].to_pylist())), np.uint64)
                pieces.append(pa.Table.from_batches([batch.set_column(0, "cell", _numbers(ids))]))
            return pieces
    except (FileNotFoundError, ValueError):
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
