"""From a sheet to one array of numbers: the columns that give features, and then the label."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcengine.datasets import doubts
from mcengine.datasets.doubts import Ambiguous, Doubt, explained, listed
from mcengine.datasets.encoding import Column, Reading, Series, encode, in_order, is_declared, split
from mcengine.datasets.files import Sheet
from mcengine.datasets.header import no_column, place_of, with_names
from mcengine.datasets.words import may_be_gap, numbers_in, text_of, twins
from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import plural, shown

if TYPE_CHECKING:
    from mcengine.datasets.model import TableModel

MOST_FEATURES = 100_000
_LARGEST = 1e100
_MENDS = {
    "drop": "leave it out with drop = [{names}]",
    "objects": "leave it out with drop = [{names}]",
    "categories": "encode it with categories = [{names}]",
    "numbers": "keep it as it is with numbers = [{names}]",
    "missing": "if that is a gap, add missing = [{marks}]",
    "missing here": "if that is a gap, add missing = [{{ {pairs} }}]",
    "comma": 'if those are decimal commas, set decimal = "," (and separator, unless it is ";")',
    "point": 'if that is a decimal point, leave out decimal = ","',
    "plain": "write it without units and without a mark between thousands",
    "dates": "turn them into numbers",
    "spell": "spell them alike",
    "merge": "merge the rare ones",
    "correct": "correct it",
}


@dataclass(frozen=True)
class Parsed:
    # Of the shape (rows, columns + 1), with NaN at the gaps. The last column is 1 for class +1.
    values: Array
    columns: list[Column]
    # The negative class, and the positive one.
    classes: tuple[str, str]
    notices: list[str]


def parse_table(sheet: Sheet, model: "TableModel") -> Parsed:
    """The text of a BadValue follows the file's name."""
    if sheet.typed:
        frame, notices = _with_text_names(sheet.frame, model), list[str]()
    else:
        frame, notices = with_names(sheet, model.target, model.header, model.subheaders)
    readings = _readings(list(frame.columns), model, sheet.typed)
    target, reading = readings.popitem()
    labels, classes = _labels(frame[target], reading, model.positive, sheet.labels.get(target, {}))
    kept = ~np.isnan(labels)
    if count := int(np.sum(~kept)):
        notices.append(f"{plural(count, 'row')} with a gap in {shown(target)} left out.")
    values, columns, empty = np.empty((int(kept.sum()), len(readings) + 1)), list[Column](), []
    faults, remarks = [], []
    for name, reading in readings.items():
        cells = frame[name][kept] if count else frame[name]
        try:
            if name in sheet.labels:
                cells, reading = _labelled(cells, reading, sheet.labels[name])
            column, entries = encode(name, cells, reading)
            if np.isnan(entries).all():
                empty.append(name)
                continue
            if remark := _checked(column, entries, reading, cells):
                remarks.append((name, remark))
        except Ambiguous as error:
            faults.append((name, error.doubt))
            continue
        values[:, len(columns)] = entries + 0.0  # −0 is 0
        columns.append(column)
    if faults:
        raise BadValue("has " + ";\n    and ".join(explained(faults, _MENDS)))
    if not columns:
        raise BadValue("has no column beside the target")
    if (d := sum(each.width for each in columns)) > MOST_FEATURES:
        raise BadValue(f"gives {d:,} features; the limit is {MOST_FEATURES:,}")
    if empty:
        notices.append(f"{plural(len(empty), 'empty column')} left out: {listed(empty[:20])}.")
    notices += [f"Check {line}." for line in explained(remarks, _MENDS)]
    values[:, len(columns)] = labels[kept]
    return Parsed(np.ascontiguousarray(values[:, : len(columns) + 1]), columns, classes, notices)


def _with_marked_labels(reading: Reading, labels: Mapping[Any, str]) -> Reading:
    """A gap may be named by its label as well as by its number."""
    codes = [code for code, label in labels.items() if text_of(label) in reading.marks]
    return replace(reading, marks=[*reading.marks, *codes])


def _labelled(cells: Series, reading: Reading, labels: Mapping[Any, str]) -> tuple[Series, Reading]:
    """A column of Stata or SPSS holds categories if all its values have labels."""
    reading = _with_marked_labels(reading, labels)
    cells = cells.mask(cells.isin(["", *reading.marks]))
    values = cells.dropna().unique().tolist()
    named = {value: labels[value] for value in sorted(values) if value in labels}
    if reading.numeric or not named:
        return cells, reading
    if len(named) < len(values) and not reading.categorical:
        some = ", ".join(f"{text_of(k)} = {shown(label)}" for k, label in list(named.items())[:5])
        cause = f"has labels for only some of its values, {some}"
        raise Ambiguous(Doubt(cause, ("missing here", "numbers", "categories"), tuple(named)))
    return cells.astype(object).replace(named).astype("category"), reading


def _checked(column: Column, entries: Array, reading: Reading, cells: Series) -> Doubt | None:
    """Refuses numbers that are no measurements, and returns what is worth only a notice."""
    if column.levels:
        if reading.categorical or is_declared(cells):
            return None
        are_codes = all(len(each) == 2 and each.isupper() for each in column.levels)
        if are_codes and not (reading.typed or "NA" in reading.marks) and cells.eq("NA").any():
            return Doubt('counts "NA" as a gap, beside codes', ("missing", "categories"), ("NA",))
        return doubts.possible_gaps(column.levels)
    if (huge := entries[np.abs(entries) > _LARGEST]).size:
        raise Ambiguous(Doubt(f"holds {huge[0]}", ("correct", "missing"), (huge[0],)))
    if reading.numeric:
        return None
    doubt = doubts.gap_codes(entries) or doubts.certain_ids(column.name, entries)
    if doubt := doubt or (None if reading.typed else doubts.misread_thousands(entries)):
        raise Ambiguous(doubt)
    return doubts.possible_ids(entries)


def _with_text_names(frame: pd.DataFrame, model: "TableModel") -> pd.DataFrame:
    """An index holds the names of the rows, unless the grid names it as a column."""
    named = {model.target, *model.drop, *model.categories, *model.numbers}
    levels = [each for each in frame.index.names if each in named and each not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return frame.iloc[model.subheaders :].set_axis(list(map(text_of, frame.columns)), axis=1)


def _readings(names: list[str], model: "TableModel", typed: bool) -> dict[str, Reading]:
    """For the columns to read, in their order. The target comes last."""

    def found(name: str, option: str) -> str:
        if (place := place_of(name, names)) is None:
            raise BadValue(no_column(name, option, names))
        return names[place]

    target = found(model.target, "target")
    drop, categories, numbers = (
        {found(name, option) for name in getattr(model, option)}
        for option in ("drop", "categories", "numbers")
    )
    paired = [(found(m[0], "missing"), m[1]) for m in model.missing if isinstance(m, tuple)]
    if target in drop:
        raise BadValue(f"needs its target {shown(target)}; take it out of drop")
    if both := categories & numbers:
        raise BadValue(f"cannot have {shown(min(both))} both in categories and in numbers")
    kept = [name for name in names if name and name not in drop]
    name, count = Counter(kept).most_common(1)[0]
    if count > 1:
        raise BadValue(f"has {count} columns named {shown(name)}; give each its own name")
    readings = {}
    for name in sorted(kept, key=target.__eq__):
        # A number holds in the target only if it is named there, since 0 is usually a class.
        kinds = str if name == target else (str, float)
        marks = [mark for mark in model.missing if isinstance(mark, kinds)]
        marks += [mark for column, mark in paired if column == name]
        readings[name] = Reading(marks, model.decimal, name in categories, name in numbers, typed)
    return readings


def _labels(
    target: Series, reading: Reading, positive: str | Sequence[str], labels: Mapping[Any, str]
) -> tuple[Array, tuple[str, str]]:
    """1 for the positive class, which by default sorts last, and the names of the two classes."""
    name, is_list = shown(target.name), not isinstance(positive, str)
    wanted = list(map(text_of, positive if is_list else filter(None, [positive])))
    words = {text_of(code): text_of(label) for code, label in labels.items()}
    wanted = [code for x in wanted for code in [k for k in words if words[k] == x] or [x]]
    reading = _with_marked_labels(reading, labels)
    keeps_na = reading.categorical or "NA" in wanted
    try:
        raw = split(target, replace(reading, categorical=False, typed=keeps_na))
    except Ambiguous as error:
        raise BadValue(f"has the target {name}, which {error.doubt.cause}") from None
    cells = raw.as_words()
    if not (levels := in_order(cells.words, ".")):
        raise BadValue(f"has no row with a value in {name}")
    known = [words.get(each, each) for each in levels]
    unknown = [each for each in wanted if each not in levels]
    # A grade of a scale may well be absent, but an absent word is misspelt.
    if unknown and (unknown == wanted or np.isnan(numbers_in(unknown)).any()):
        raise BadValue(
            f"has no class {shown(unknown[0])}, which positive names: "
            f"its classes are {listed(known[:10])}"
        )
    gaps = [each for each in levels if may_be_gap(each) and each.lower() != "none"]
    has_slip = bool(gaps or twins(levels)) and not reading.categorical
    if len(levels) != 2 and (has_slip or not is_list):
        keep = f"categories = [{name}]" if is_list else "a list such as positive = [1, 2]"
        mend = (
            f". Correct a misspelt one, leave out its rows with missing = "
            f"{{ {name} = {listed(gaps[:1]) or '…'} }}, or keep them all with {keep}"
        )
        cause = f"must hold two classes and holds {listed(known[:6])}" + ", …" * (len(levels) > 6)
        raise BadValue(f"has the target {name}, which {cause}{mend * (len(levels) > 2)}")
    if is_list and not reading.categorical and (doubt := doubts.gap_codes(raw.numbers)):
        doubt = replace(doubt, mends=("missing here", "categories"))
        raise BadValue(f"has {explained([(str(target.name), doubt)], _MENDS)[0]}")
    wanted = [each for each in levels if each in wanted] or [levels[-1]]
    if not (others := [each for each in levels if each not in wanted]):
        raise BadValue(f"has no class beside those that positive names, {listed(known[:10])}")
    sides = [[words.get(each, each) for each in side] for side in (others, wanted)]
    classes = [" or ".join(each[:6]) + " or …" * (len(each) > 6) for each in sides]
    return cells.by_word([word in wanted for word in cells.words]), (classes[0], classes[1])
