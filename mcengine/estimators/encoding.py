"""From a table as people load it to a matrix of numbers, with NaN at the gaps."""

import datetime
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any
from warnings import warn

import numpy as np
import pandas as pd

from mcengine.datasets.words import is_date, is_formatted_number, may_be_gap, twins
from mcengine.engine.arrays import Array

_MOST_LEVELS = 1000
# Up to this many different texts are categories, however short the table is.
_FEW_LEVELS = 20
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, pd.Period)


def as_table(X: Any) -> Any:
    """A DataFrame, if X is one or may hold more than numbers. Anything else is for scikit-learn."""
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, np.ma.MaskedArray):
        values = X.data if X.dtype.kind in "biuf" else X.data.astype(object)
        X = np.where(np.ma.getmaskarray(X), np.nan, values)
    if isinstance(X, list | np.ndarray) and np.ndim(X) == 2 and np.asarray(X).dtype.kind in "OUS":
        X = pd.DataFrame(np.asarray(X, object))
    return X


@dataclass(frozen=True)
class Encoding:
    """The levels of each column of categories, by its position.

    The first level is the commonest. It gets no indicator, since the others imply it.
    """

    levels: dict[int, pd.Index]
    # The columns that were empty in training are ignored, whatever they hold later.
    empty: frozenset[int] = frozenset()

    @classmethod
    def of(cls, table: Any, weights: Array) -> "Encoding":
        """Rows of weight 0 add no level."""
        if not isinstance(table, pd.DataFrame):
            return cls({})
        table, weights = table[weights > 0], weights[weights > 0]
        found = [_levels(column, weights) for _, column in table.items()]
        levels = {place: each for place, each in enumerate(found) if each is not None}
        return cls(levels, frozenset(np.flatnonzero(table.isna().all()).tolist()))

    def names(self, columns: list[str]) -> list[str]:
        names = []
        for place, name in enumerate(columns):
            if place in self.levels:
                names += [f"{name}={level}" for level in self.levels[place][1:]]
            else:
                names.append(name)
        return names

    def coded(self, table: Any) -> Any:
        """The table with numbers alone: a category is replaced by its place among the levels."""
        if not isinstance(table, pd.DataFrame):
            return table
        if not self.levels and all(map(_is_numeric, table.dtypes)):
            return table
        columns = {}
        for place, (_, column) in enumerate(table.items()):
            if place in self.levels:
                columns[place] = _codes(column, self.levels[place])
            elif place in self.empty:
                columns[place] = np.full(len(table), np.nan)
            else:
                columns[place] = _numbers(column)
        return pd.DataFrame(columns).set_axis(table.columns, axis=1)

    def expanded(self, coded: Array) -> Array:
        """One indicator for each level but the first. A gap stays a gap in all of them."""
        if not self.levels:
            return coded
        blocks = np.hsplit(coded, coded.shape[1])
        for place, levels in self.levels.items():
            codes = blocks[place]
            blocks[place] = np.where(np.isnan(codes), np.nan, codes == np.arange(1, len(levels)))
        return np.hstack(blocks)


def _is_numeric(dtype: Any) -> bool:
    return dtype.kind in "biufc"


@dataclass(frozen=True)
class _Cells:
    """A column as its distinct `values`, and each row's place among them, which is −1 at a gap."""

    name: Hashable
    values: "pd.Series[Any]"
    places: Array

    @classmethod
    def of(cls, column: "pd.Series[Any]") -> "_Cells":
        """Spaces around a text do not count, and a blank is a gap."""
        try:
            places, values = column.factorize()
        except TypeError as error:
            raise TypeError(
                f"X has an {error} in the column {column.name!r}. Each cell of the argument must "
                "be a string or a number."
            ) from None
        trimmed = [(each.strip() or None) if isinstance(each, str) else each for each in values]
        merged, values = pd.Series(trimmed, dtype=object).factorize()
        return cls(column.name, pd.Series(values, dtype=object), np.append(merged, -1)[places])

    def of_type(self, kinds: tuple[type, ...]) -> "pd.Series[Any]":
        return self.values[[isinstance(value, kinds) for value in self.values]]

    @property
    def words(self) -> list[Any]:
        """The values that are text or a bin, and do not spell a number."""
        texts = self.of_type((str, bytes, pd.Interval))
        return texts[pd.to_numeric(texts.astype(str), errors="coerce").isna()].tolist()

    @property
    def counts(self) -> Array:
        return np.bincount(self.places + 1, minlength=len(self.values) + 1)[1:]

    def by_row(self, numbers: Array) -> Array:
        """From one number for each value to one for each row, with NaN at the gaps."""
        return np.asarray(np.append(numbers, np.nan)[self.places])


def _levels(column: "pd.Series[Any]", weights: Array) -> pd.Index | None:
    """None, if the column holds numbers."""
    if _is_numeric(column.dtype):
        return None
    cells = _Cells.of(column)
    if len(cells.of_type(_TIMES)):
        raise ValueError(
            f"X holds dates or times in the column {cells.name!r}. Turn them into numbers, such "
            "as the days since a start, or drop the column."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        if all(isinstance(value, Real | Decimal) for value in cells.values):
            return None
    elif cells.words:
        _check_that_text_is_categories(cells)
    else:
        return None
    if len(cells.values) > _MOST_LEVELS:
        raise ValueError(
            f"X has {len(cells.values)} categories in the column {cells.name!r}, and the limit is "
            f"{_MOST_LEVELS}. Merge the rare ones, or drop the column."
        )
    totals = np.bincount(cells.places + 1, weights)[1:]
    # Ties go by name, so that the order of the rows does not matter.
    order = np.lexsort((np.array([str(value) for value in cells.values]), -totals))
    levels: pd.Index = pd.Index(cells.values.iloc[order], dtype=object)
    return levels


def _check_that_text_is_categories(cells: _Cells) -> None:
    words, distinct, filled = cells.words, len(cells.values), cells.counts.sum()
    texts = [each for each in words if isinstance(each, str)]
    marks = list(filter(may_be_gap, texts))
    declare = 'If the values are categories, say so with .astype("category").'
    if odd := next((each for each in texts if is_date(each) or is_formatted_number(each)), None):
        raise ValueError(
            f"X holds text such as {odd!r} in the column {cells.name!r}. Convert numbers and "
            f"dates to plain numbers. {declare}"
        )
    if len(words) < distinct / 2 or len(marks) == len(words) < distinct:
        raise ValueError(
            f"X holds numbers in the column {cells.name!r}, but also {words[:5]}. Use NaN for a "
            f"gap. {declare}"
        )
    if distinct > max(filled / 2, _FEW_LEVELS):
        raise ValueError(
            f"X has {distinct} different texts in {filled} cells of the column {cells.name!r}, "
            f"such as {words[0]!r}. Drop it if it holds ids, and convert it if it holds numbers "
            f"or dates. {declare}"
        )
    if pair := twins(texts):
        doubt = f"{pair[0]!r} and {pair[1]!r} count as two categories. Spell them alike"
    elif marks:
        doubt = f"{marks[0]!r} counts as a category. Use NaN for a gap"
    else:
        return
    warn(f"In the column {cells.name!r}, {doubt}. {declare}", stacklevel=2)


def _codes(column: "pd.Series[Any]", levels: pd.Index) -> Array:
    cells = _Cells.of(column)
    codes = levels.get_indexer(pd.Index(cells.values, dtype=object))
    if cells.counts[codes < 0].sum() > cells.counts.sum() / 2:
        warn(
            f"Most values in the column {cells.name!r} were not seen in training, such as "
            f"{cells.values[codes < 0].iloc[0]!r}. They count as gaps.",
            stacklevel=2,
        )
    return cells.by_row(np.where(codes < 0, np.nan, codes))


def _numbers(column: "pd.Series[Any]") -> Array:
    if _is_numeric(column.dtype):
        return column.to_numpy(float, na_value=np.nan)
    cells = _Cells.of(column)
    if strays := [*cells.words, *cells.of_type(_TIMES)]:
        raise ValueError(
            f"X holds {strays[0]!r} in the column {cells.name!r}, which had only numbers in "
            "training. Use NaN for a gap."
        )
    return cells.by_row(cells.values.to_numpy(float))
