"""The square of numbers in a sheet, with or without a title and names for rows and columns."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcengine.datasets.files import Sheet, is_blank
from mcengine.datasets.words import USUAL_GAPS, numbers_in, text_of
from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import plural, shown

_SET_DECIMAL = 'write { path = "…", decimal = "," }, with separator too unless it is ";"'


def square_in(sheet: Sheet, decimal: str) -> Array:
    """The text of a BadValue follows the file's name."""
    if sheet.typed:
        cells, top = sheet.frame, 0
        left = int(cells.shape[1] > 1 and cells.dtypes.iloc[0].kind not in "iuf")
        numbers = cells.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    else:
        cells, numbers = _filled(sheet.frame, decimal)
        top, left = _margins(cells, numbers)
    last = " ".join(map(text_of, cells.iloc[-2:, :2].to_numpy().ravel()))
    if decimal == "." and "." not in last and re.search(r"\d,\d|\d[;\t|]-?\d", last):
        raise BadValue(f"has decimal commas: {_SET_DECIMAL}")
    if not (filled := np.flatnonzero(~np.isnan(numbers).all(axis=1))).size:
        raise BadValue(f"has no column of numbers: {sheet.mend}")
    # The rows after the last number are notes.
    matrix: Array = numbers[top : filled[-1] + 1, left:]
    if matrix.shape[0] != matrix.shape[1] or not matrix.size:
        rows, width = plural(len(matrix), "row"), plural(matrix.shape[1], "column")
        mend = "; if a title holds a number, set skip" * (len(matrix) > matrix.shape[1])
        raise BadValue(f"must hold a square matrix, and has {rows} and {width} of numbers{mend}")
    if np.isnan(matrix).any():
        i, j = np.argwhere(np.isnan(matrix))[0].tolist()
        text, where = text_of(cells.iloc[i + top, j + left]), f"in row {i + 1}, column {j + 1}"
        if text in USUAL_GAPS:
            raise BadValue(f"has a gap {where}; give all entries, on both sides of the diagonal")
        mend = f"; for decimal commas, {_SET_DECIMAL}" * bool(re.fullmatch(r"-?\d+,\d+", text))
        raise BadValue(f"holds {shown(text)} {where}, which is no number{mend}")
    return matrix


def _filled(cells: pd.DataFrame, decimal: str) -> tuple[pd.DataFrame, Array]:
    """Without empty columns, and as numbers too."""
    if cells.empty:
        raise BadValue("is empty")
    numbers = np.empty(cells.shape, order="F")
    for k, (_, column) in enumerate(cells.items()):
        numbers[:, k] = numbers_in(pc.utf8_trim_whitespace(pa.array(column)), decimal)
    wordy = np.flatnonzero(np.isnan(numbers).all(axis=0))
    if empty := [k for k in wordy.tolist() if is_blank(cells.iloc[:, [k]]).all()]:
        return cells.drop(columns=cells.columns[empty]), np.delete(numbers, empty, axis=1)
    return cells, numbers


def _margins(cells: pd.DataFrame, numbers: Array) -> tuple[int, int]:
    """How many rows at the top, and columns at the left, hold titles and names."""
    top = int(np.argmin(np.isnan(numbers).all(axis=1)))
    first, corner = numbers[top:, 0], cells.iloc[top, 0]
    # R and pandas leave the corner empty, and number the rows and columns that have no names.
    if text_of(corner) == "" and (_count(first[1:], 0) or _count(first[1:], 1)):
        return top + 1, 1
    numbered = (
        len(first) == numbers.shape[1] - 1 and top > 0 and (_count(first, 0) or _count(first, 1))
    )
    left = int(numbered or (len(first) > 1 and np.isnan(first[1:]).all()))
    names = numbers[top, left:]
    return top + int(_count(names, 0) or (_count(names, 1) and len(first) > len(names))), left


def _count(numbers: Array, start: int) -> bool:
    return np.array_equal(numbers, start + np.arange(len(numbers)))
