"""The one encoder of grids and estimators: from a column as people have it to numbers.

A column becomes its numbers, or the codes 0, 1, … of its sorted categories, with NaN at the gaps.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcengine.datasets.doubts import Ambiguous, Doubt, doubt_of_words
from mcengine.datasets.words import AMBIGUOUS_GAPS, USUAL_GAPS, numbers_in, text_of
from mcengine.engine.arrays import Array

Series: TypeAlias = "pd.Series[Any]"
MOST_LEVELS = 1000
_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")
_BOOLEANS = {"false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class Reading:
    """What is known of a column beside its values."""

    # Texts and numbers that stand for a gap, beside the usual ones.
    marks: Collection[str | float] = ()
    decimal: str = "."
    # The user says that it holds categories, or that it holds numbers.
    categorical: bool = False
    numeric: bool = False
    # Its source tells a gap from the text "NA".
    typed: bool = True


@dataclass(frozen=True)
class Column:
    name: str
    # A column of numbers has none.
    levels: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        """The first category has no feature: it is what all the others' zeros say."""
        return max(len(self.levels) - 1, 1)


@dataclass(frozen=True)
class Cells:
    """Each cell is a number, or has a place among the different `words`, or is a gap."""

    numbers: Array
    words: list[str]
    # −1 where the cell is no word.
    places: Array

    def as_words(self) -> "Cells":
        is_number = ~np.isnan(self.numbers)
        distinct, inverse = np.unique(self.numbers[is_number], return_inverse=True)
        places = self.places.copy()
        places[is_number] = len(self.words) + inverse
        words = [*self.words, *map(text_of, distinct)]
        return Cells(np.full(len(places), np.nan), words, places)

    def by_word(self, values: Sequence[float]) -> Array:
        return np.asarray(np.append(values, np.nan)[self.places])

    def codes(self, levels: Sequence[str]) -> Array:
        """A word that is none of the levels is a gap."""
        known = {level: code for code, level in enumerate(levels)}
        return self.by_word([known.get(word, np.nan) for word in self.words])

    def as_numbers(self) -> Array | None:
        """None, if some cells are words other than true and false."""
        if not self.words:
            return self.numbers
        if _BOOLEANS.keys() >= set(self.words) and np.isnan(self.numbers).all():
            return self.by_word([_BOOLEANS[word] for word in self.words])
        return None


def is_declared(column: Series) -> bool:
    kind = getattr(column.dtype, "pyarrow_dtype", pa.null())
    return isinstance(column.dtype, pd.CategoricalDtype) or pa.types.is_dictionary(kind)


def _texts(column: Series) -> pa.Array:
    if column.dtype.type is str:
        return pc.utf8_trim_whitespace(pa.chunked_array(pa.array(column)).combine_chunks())
    try:
        places, values = column.factorize()
    except (TypeError, pa.ArrowException):
        raise Ambiguous(Doubt("holds lists or other objects", ("objects",))) from None
    return pa.array(list(map(text_of, values)), pa.string()).take(pa.array(places, mask=places < 0))


def _is_marked(numbers: Array, reading: Reading, stored_as: Any = float) -> Array:
    """The marks are rounded as the column was: in 32 bits, −99.9 is −99.90000153."""
    texts = [mark for mark in reading.marks if isinstance(mark, str)]
    typed = [mark for mark in reading.marks if not isinstance(mark, str)]
    with np.errstate(over="ignore"):
        marks = np.array([*typed, *numbers_in(texts, reading.decimal)], stored_as)
    return np.isin(numbers, marks)


def split(column: Series, reading: Reading) -> Cells:
    column = column.infer_objects() if column.dtype == object else column
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(float, na_value=np.nan)
        stored_as = column[:0].to_numpy().dtype
        marked = _is_marked(numbers, reading, stored_as if stored_as.kind == "f" else float)
        return Cells(np.where(marked, np.nan, numbers), [], np.full(len(numbers), -1))
    texts = _texts(column)
    marks = ["", *(mark for mark in reading.marks if isinstance(mark, str))]
    gaps = pc.is_in(texts, pa.array([*marks, *USUAL_GAPS]))
    numbers = numbers_in(plain := pc.if_else(gaps, None, texts), reading.decimal)
    is_word, marked = np.isnan(numbers), _is_marked(numbers, reading)
    has_words = np.count_nonzero(is_word) > plain.null_count
    if is_declared(column) and not reading.numeric:
        plain = pc.if_else(pc.is_in(texts, pa.array(marks)), None, texts)
    elif has_words and (reading.typed or reading.categorical):
        marks += [each for each in USUAL_GAPS if each not in AMBIGUOUS_GAPS]
        plain = pc.if_else(pc.is_in(texts, pa.array(marks)), None, texts)
    # As codes, 250.1 and 250.10 are two categories.
    is_word = ~marked if reading.categorical else is_word
    encoded = pc.if_else(is_word, plain, None).dictionary_encode()
    merged, words = pd.factorize(np.array(list(map(text_of, encoded.dictionary.tolist())), object))
    places = np.append(merged, -1)[encoded.indices.fill_null(-1).to_numpy()]
    return Cells(np.where(is_word | marked, np.nan, numbers), words.tolist(), places)


def in_order(levels: Collection[str], decimal: str) -> tuple[str, ...]:
    """Numbers by size, and then texts by the alphabet, so that the order of rows has no say."""
    sizes = np.nan_to_num(numbers_in([each.replace(decimal, ".") for each in levels]), nan=np.inf)
    keys = zip(sizes.tolist(), map(str.lower, levels), levels, strict=True)
    return tuple(level for *_, level in sorted(keys))


def encode(name: str, column: Series, reading: Reading) -> tuple[Column, Array]:
    """It raises Ambiguous where the column could be read in more than one way."""
    if is_declared(column) and not reading.numeric:
        reading = Reading(reading.marks, reading.decimal, categorical=True)
    if not reading.categorical and (
        column.dtype.kind in "mM" or pd.api.types.infer_dtype(column) in _TIMES
    ):
        raise Ambiguous(Doubt("holds dates or times", ("dates", "drop", "categories")))
    cells = split(column, reading)
    if reading.categorical:
        cells = cells.as_words()
    elif (numbers := cells.as_numbers()) is not None:
        return Column(name), numbers
    else:
        distinct = np.unique(cells.numbers[~np.isnan(cells.numbers)])
        beside = distinct if reading.numeric or len(distinct) else None
        if doubt := doubt_of_words(cells.words, int(np.sum(cells.places >= 0)), beside):
            raise Ambiguous(doubt)
    if len(cells.words) > MOST_LEVELS:
        raise Ambiguous(Doubt(f"has over {MOST_LEVELS:,} categories, the limit", ("merge", "drop")))
    levels = in_order(cells.words, reading.decimal)
    return Column(name, levels), cells.codes(levels)
