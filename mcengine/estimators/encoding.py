"""From a table as people load it to a matrix of numbers, with NaN at the gaps."""

from dataclasses import dataclass
from typing import Any
from warnings import warn

import numpy as np
import pandas as pd

from mcengine.datasets.doubts import Ambiguous, Doubt, explained, gap_codes, possible_gaps
from mcengine.datasets.encoding import Column, Reading, Series, encode, is_declared, split
from mcengine.datasets.words import USUAL_GAPS
from mcengine.engine.arrays import Array

_MENDS = {
    "drop": "drop it",
    "objects": "each cell of the argument must be a string or a number",
    "categories": 'if it holds categories, say so with .astype("category")',
    "missing": "if that is a gap, replace it by NaN",
    "missing here": "if that is a gap, replace it by NaN",
    "plain": "convert it to plain numbers",
    "dates": "turn them into numbers, such as the days since a start",
    "spell": "spell them alike",
    "merge": "merge the rare ones",
}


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
    """The levels of each column of categories, by its position."""

    levels: dict[int, tuple[str, ...]]
    # The columns that were empty in training are ignored, whatever they hold later.
    empty: frozenset[int] = frozenset()

    @classmethod
    def of(cls, table: Any, weights: Array) -> "Encoding":
        """Rows of weight 0 add no level."""
        if not isinstance(table, pd.DataFrame):
            return cls({})
        levels, empty, faults, remarks = {}, set(), [], []
        for place, (name, cells) in enumerate(table[weights > 0].items()):
            try:
                column, values = _encoded(str(name), cells)
            except Ambiguous as error:
                faults.append((str(name), error.doubt))
                continue
            if column.levels:
                levels[place] = column.levels
            elif np.isnan(values).all():
                empty.add(place)
            remark = possible_gaps(column.levels) if column.levels else gap_codes(values)
            if remark and not is_declared(cells):
                remarks.append((column.name, remark))
        if faults:
            kind = TypeError if "objects" in faults[0][1].mends else ValueError
            raise kind(_message(faults))
        if remarks:
            warn(_message(remarks), stacklevel=3)
        return cls(levels, frozenset(empty))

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
        if not self.levels and all(each.kind in "biufc" for each in table.dtypes):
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


def _message(doubts: list[tuple[str, Doubt]]) -> str:
    return "X has " + ";\nand ".join(explained(doubts, _MENDS)) + "."


def _encoded(name: str, cells: Series) -> tuple[Column, Array]:
    """scikit-learn itself refuses complex numbers."""
    if cells.dtype.kind == "c":
        return Column(name), np.zeros(len(cells))
    return encode(name, cells, Reading())


def _codes(column: Series, levels: tuple[str, ...]) -> Array:
    # As declared categories, the words are read as they stand, and so "NA" finds its level.
    cells = split(column.astype("category"), Reading(categorical=True))
    unseen = (cells.places >= 0) & np.isnan(codes := cells.codes(levels))
    unseen &= cells.by_word([word not in USUAL_GAPS for word in cells.words]) == 1
    if unseen.sum() > np.sum(~np.isnan(codes)):
        warn(
            f"Most values in the column {column.name!r} were not seen in training, such as "
            f"{cells.words[cells.places[unseen][0]]!r}. They count as gaps.",
            stacklevel=2,
        )
    return codes


def _numbers(column: Series) -> Array:
    cells = split(column, Reading(numeric=True))
    if (numbers := cells.as_numbers()) is None:
        raise ValueError(
            f"X holds {cells.words[0]!r} in the column {column.name!r}, which had only numbers in "
            "training. Use NaN for a gap."
        )
    return numbers
