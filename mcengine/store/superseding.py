"""Setting rows aside whose definition has changed. They move to `superseded/`, with the reason.

A row is copied there before it leaves its table, so a crash may leave it in both but never in
neither. Doing the step again writes the same file.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcengine.engine.arrays import Array
from mcengine.engine.cell import KEYS
from mcengine.store.folder import SUPERSEDED, Folder
from mcengine.store.parts import Part, encode, part_number
from mcengine.store.table import StoredTable

# Says why a row must go, or gives None. It gets the row's cell keys and `_KIND`.
Reason = Callable[[Mapping[str, Any]], str | None]

_CELL_KEYS = [key for key in KEYS if key != "coefficients"]
_KIND = ("cell", "method", "metric", "version", "evaluated_by")
_KEYLESS = ("metrics", "folds")


def _distinct(rows: pa.Table) -> tuple[pa.Table, Array]:
    """One row of each kind, and each row's position among those."""
    kind = np.zeros(rows.num_rows, np.int64)
    for name in set(_KIND).intersection(rows.column_names):
        encoded = pc.dictionary_encode(rows[name].combine_chunks(), null_encoding="encode")
        combined = kind * len(encoded.dictionary) + encoded.indices.to_numpy()
        _, first, kind = np.unique(combined, return_index=True, return_inverse=True)
    return rows.take(first), kind


def keys_by_cell(tables: Mapping[str, StoredTable]) -> Callable[[str], dict[str, Any]]:
    """Metrics and folds have no keys of their own, so they borrow those of `risk`."""
    found: dict[str, tuple[pa.Table, int]] = {}
    for part in tables["risk"].parts if any(tables[name].row_count for name in _KEYLESS) else ():
        cells = _distinct(part.read(["cell", *_CELL_KEYS]))[0]
        found |= {cell: (cells, row) for row, cell in enumerate(cells["cell"].to_pylist())}

    def keys(cell: str) -> dict[str, Any]:
        cells, row = found.get(cell, (None, 0))
        return {key: cells and cells[key][row].as_py() for key in _CELL_KEYS}

    return keys


def _marked(tables: Mapping[str, StoredTable], reason: Reason) -> Iterator[tuple[Part, Array]]:
    """The parts that have such rows, each with the reason of every row or None."""
    keys_of = keys_by_cell(tables)
    # Those go first, so that the rows which hold their keys outlast them.
    for name in (*_KEYLESS, "risk", "separability"):
        for part in tables[name].parts:
            kinds, position = _distinct(part.read([*_KIND, *_CELL_KEYS]))
            reasons = np.empty(len(kinds), object)
            for index, row in enumerate(kinds.to_pylist()):
                keys = keys_of(row["cell"]) if name in _KEYLESS else {}
                reasons[index] = reason({"method": "", "metric": None, **keys, **row})
            if reasons.any():
                yield part, reasons[position]


def set_aside(folder: Folder, reason: Reason) -> Counter[str]:
    """Under the folder's lock. Returns the number of rows for each reason."""
    counts: Counter[str] = Counter()
    for part, reasons in _marked(folder.tables(), reason):
        rows, going = part.read(), reasons.astype(bool)
        aside = rows.filter(going).append_column("reason", pa.array(reasons[going], pa.string()))
        file, content = encode(aside, part_number(part.path) or 0)
        folder.write(f"{SUPERSEDED}/{part.path.parent.name}/{file}", content)
        folder.remove_rows(part, rows.filter(~going))
        counts.update(reasons[going].tolist())
    return counts


def without(folder: Folder, reason: Reason) -> tuple[dict[str, StoredTable], Counter[str]]:
    """The tables as `set_aside` would leave them, and its counts. Nothing is written."""
    tables, counts, thinned = folder.tables(), Counter[str](), []
    for part, reasons in _marked(tables, reason):
        thinned.append(replace(part, kept=~reasons.astype(bool)))
        counts.update(filter(None, reasons.tolist()))
    return {
        n: StoredTable(folder.path / n, each.parts + thinned) for n, each in tables.items()
    }, counts
