"""From a file to one array of numbers: the columns that give features, and then the label."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcengine.datasets.dialects import Dialect, advice
from mcengine.datasets.encoding import Column
from mcengine.datasets.files import Misshapen, Sheet, is_parquet, opened
from mcengine.datasets.words import level_of
from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import nearest, plural, shown

MOST_FEATURES = 100_000
# A column is rare if it shows less than this share of its entries.
_RARE = 0.2


@dataclass(frozen=True)
class Recipe:
    target: str
    positive: str = ""
    drop: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
    # A mark for a gap holds in every column, or is paired with the name of its column.
    missing: Sequence[str | float | tuple[str, str | float]] = ()
    dialect: Dialect = field(default_factory=Dialect)

    def marks_in(self, name: str) -> list[str | float]:
        """A number holds in the target only if it is named there, since 0 is usually a class."""
        named = [mark[1] for mark in self.missing if isinstance(mark, tuple) and mark[0] == name]
        texts = [mark for mark in self.missing if isinstance(mark, str)]
        numbers = [mark for mark in self.missing if isinstance(mark, int | float)]
        return [*named, *texts, *(() if name == self.target else numbers)]


@dataclass(frozen=True)
class Parsed:
    # Of the shape (rows, columns + 1), with NaN at the gaps. The last column is 1 for class +1.
    values: Array
    columns: list[Column]
    # The negative class, and the positive one.
    classes: tuple[str, str]
    notices: list[str]


def parse_table(path: Path, recipe: Recipe) -> Parsed:
    """The text of a BadValue follows the file's name."""
    try:
        with opened(path, recipe.dialect) as sheet:
            columns = _columns(sheet.header, recipe)
            values = _read(sheet, columns)
    except Misshapen as error:
        if is_parquet(path):
            raise
        mend = advice(path, recipe.dialect, lambda row: recipe.target in row)
        raise BadValue(mend or str(error)) from None
    *features, target = columns.values()
    notices = []
    if unlabelled := int(np.count_nonzero(no_label := np.isnan(values[:, -1]))):
        # A row that is empty altogether is no row, as in a text file.
        if rows := unlabelled - int(np.isnan(values[no_label]).all(axis=1).sum()):
            notices.append(f"{plural(rows, 'row')} with a gap in {shown(target.name)} left out.")
        values = values[~no_label]
    classes = _label(values[:, -1], target, recipe.positive)
    filled = np.array([not np.isnan(each).all() for each in values.T])
    if not filled.all():
        empty = [shown(each.name) for each, k in zip(features, filled, strict=False) if not k]
        notices.append(f"{plural(len(empty), 'empty column')} left out: {', '.join(empty[:20])}.")
        features = [each for each, kept in zip(features, filled, strict=False) if kept]
        values = values.compress(filled, axis=1)
    for column, entries in zip(features, values.T, strict=False):
        column.finish(entries)
        notices += filter(None, [column.check_for_ids(entries), column.check_for_gaps()])
    notices += _rare_columns(features, values)
    if not features:
        raise BadValue("has no column beside the target")
    if (d := sum(each.width for each in features)) > MOST_FEATURES:
        raise BadValue(f"gives {d:,} features; the limit is {MOST_FEATURES:,}")
    return Parsed(values, features, classes, notices)


def _rare_columns(features: list[Column], values: Array) -> list[str]:
    shares = (np.mean(~np.isnan(entries)) for entries in values.T)
    rare = [shown(each.name) for each, seen in zip(features, shares, strict=False) if seen < _RARE]
    if len(rare) < 2:
        return []
    return [
        f"{len(rare):,} columns are over {1 - _RARE:.0%} gaps, such as {rare[0]} and {rare[1]}. "
        "Their correlations rest on few rows, which can mislead a method that estimates a "
        'covariance. Compare it with estimator = "mcengine.estimators:PatternLDA", or drop them.'
    ]


def _columns(header: list[str], recipe: Recipe) -> dict[int, Column]:
    """Those to read, by their position in the file. The target comes last."""
    header = [unicodedata.normalize("NFC", name) for name in header]
    names = [name for name in header if name]
    named = {
        "target": [recipe.target],
        "drop": recipe.drop,
        "categories": recipe.categories,
        "numbers": recipe.numbers,
        "missing": [mark[0] for mark in recipe.missing if isinstance(mark, tuple)],
    }
    for option, wanted in named.items():
        for name in wanted:
            if name not in names:
                guess = nearest(name, names)[:300]
                raise Misshapen(f"has no column {shown(name)}, which {option} names: {guess}")
    if recipe.target in recipe.drop:
        raise BadValue(f"needs its target {shown(recipe.target)}; take it out of drop")
    if both := set(recipe.categories) & set(recipe.numbers):
        raise BadValue(f"cannot have {shown(min(both))} both in categories and in numbers")
    for name, count in Counter(names).items():
        if count > 1 and name not in recipe.drop:
            raise BadValue(f"has {count} columns named {shown(name)}; give each its own name")
    positions = [k for k, name in enumerate(header) if name and name not in recipe.drop]
    positions.sort(key=lambda k: header[k] == recipe.target)
    return {
        k: Column(
            header[k],
            recipe.marks_in(header[k]),
            recipe.dialect.decimal,
            categorical=header[k] in (recipe.target, *recipe.categories),
            numeric=header[k] in recipe.numbers,
            is_target=header[k] == recipe.target,
        )
        for k in positions
    }


def _read(sheet: Sheet, columns: dict[int, Column]) -> Array:
    values, rows = np.empty((sheet.most_rows, len(columns))), 0
    # R and pandas put row names into a first column that has no name.
    unnamed = [k for k, name in enumerate(sheet.header) if not name and k > min(columns)]
    for batch in sheet.batches:
        for k in unnamed:
            if pc.any(pc.not_equal(batch[k].cast(pa.string()), "")).as_py():
                raise Misshapen(f"has values in column {k + 1}, which has no name; give it one")
        read = np.array([column.read(batch[k]) for k, column in columns.items()])
        values[rows : rows + len(batch[0])] = read.T + 0.0  # −0 is 0
        rows += len(batch[0])
    return values[:rows]


def _label(codes: Array, target: Column, positive: str) -> tuple[str, str]:
    """Turns the target's codes into 1 for the positive class, which by default sorts last."""
    if not len(codes):
        raise BadValue(f"has no row with a value in {shown(target.name)}")
    target.finish(codes)
    if len(target.levels) != 2:
        raise target.not_two_classes()
    first, last = target.levels
    if positive and level_of(positive) not in target.levels:
        raise BadValue(
            f"has no class {shown(positive)}, which positive names: "
            f"its classes are {shown(first)} and {shown(last)}"
        )
    if positive and level_of(positive) == first:
        codes[:] = 1 - codes
        return last, first
    return first, last
