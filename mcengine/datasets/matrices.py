"""A square matrix from a text or Parquet file, with or without names for rows and columns."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from mcengine.datasets.dialects import Dialect, advice
from mcengine.datasets.files import Misshapen, is_parquet, numbers_in, opened
from mcengine.datasets.words import USUAL_GAPS
from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import plural, shown


def read_square(path: Path, dialect: Dialect) -> Array:
    """The text of a BadValue follows the file's name."""
    try:
        with opened(path, dialect) as sheet:
            batches = [[column.cast(pa.string()) for column in batch] for batch in sheet.batches]
        columns = [
            pa.chunked_array([[first], *below], pa.string()).fill_null("")
            for first, *below in zip(sheet.header, *batches, strict=True)
        ]
        if is_parquet(path):
            return _square(columns, ".", has_header=True)
        return _square(columns, dialect.decimal, has_header=False)
    except Misshapen as error:
        if is_parquet(path):
            raise
        mend = advice(path, dialect, _has_several_values, example=True)
        raise BadValue(mend or str(error)) from None


def _has_several_values(row: list[str]) -> bool:
    return sum(map(bool, row)) > 1


def _square(columns: list[pa.ChunkedArray], decimal: str, has_header: bool) -> Array:
    columns = [column for column in columns if column.unique().to_pylist() != [""]]
    if not columns:
        raise Misshapen("is empty")
    numbers = np.column_stack([numbers_in(column, decimal) for column in columns])
    # R and pandas leave the corner empty, and number the rows and columns that have no names.
    numbered = columns[0][0].as_py() == "" and (
        _count(numbers[1:, 0], 0) or _count(numbers[1:, 0], 1)
    )
    left = int(numbered or _are_names(numbers[1:, 0]))
    head = numbers[0, left:]
    top = int(has_header or numbered or _are_names(head) or _count(head, 0))
    matrix = numbers[top:, left:]
    if matrix.shape[0] != matrix.shape[1] or not matrix.size:
        rows, width = plural(len(matrix), "row"), plural(matrix.shape[1], "column")
        raise Misshapen(f"must hold a square matrix, and has {rows} and {width} of numbers")
    if np.isnan(matrix).any():
        i, j = np.argwhere(np.isnan(matrix))[0].tolist()
        text, where = columns[j + left][i + top].as_py(), f"in row {i + 1}, column {j + 1}"
        if text in USUAL_GAPS:
            raise BadValue(f"has a gap {where}; give all entries, on both sides of the diagonal")
        mend = ""
        if decimal == "." and "," in text:
            mend = '; if that is a decimal comma, set decimal = ","'
        raise Misshapen(f"holds {shown(text)} {where}, which is no number{mend}")
    return matrix


def _count(numbers: Array, start: int) -> bool:
    return np.array_equal(numbers, start + np.arange(len(numbers)))


def _are_names(numbers: Array) -> bool:
    return bool(numbers.size and np.isnan(numbers).all())
