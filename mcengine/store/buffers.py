"""Arrow columns built from their buffers.

`pyarrow.array` imports pandas wherever that is installed, which would double the time and the
memory that a worker needs to start.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mcengine.engine.arrays import Array


def _assemble(kind: pa.DataType, valid: Array, *parts: Any, child: pa.Array = None) -> pa.Array:
    buffers = map(pa.py_buffer, (np.packbits(valid, bitorder="little"), *parts))
    children = None if child is None else [child]
    return pa.Array.from_buffers(kind, len(valid), list(buffers), children=children)


def column(values: Sequence[Any] | Array, kind: pa.DataType) -> pa.Array:
    """None and NaN become null. Whole numbers must be below 2^53, as all stored ones are."""
    if kind in (pa.float64(), pa.int64()):
        numbers = np.array(values, float)
        valid = ~np.isnan(numbers)
        if kind == pa.int64():
            numbers = np.where(valid, numbers, 0).astype(np.int64)
        return _assemble(kind, valid, numbers)
    valid = np.array([value is not None for value in values], bool)
    text = kind == pa.string()
    items: list[Any] = [(value or "").encode() if text else value or () for value in values]
    offsets = np.cumsum([0, *map(len, items)], dtype=np.int32)
    if text:
        return _assemble(kind, valid, offsets, b"".join(items))
    return _assemble(kind, valid, offsets, child=column(list(chain(*items)), kind.value_type))
