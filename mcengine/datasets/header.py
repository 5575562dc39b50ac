"""Naming the columns of a sheet whose cells are all text. The header is the row with the target."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mcengine.datasets.files import TOO_FEW_NAMES, Sheet, is_blank
from mcengine.datasets.words import may_be_gap, numbers_in, text_of
from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import nearest, plural, shown

_MOST_TITLE_ROWS, _MOST_SUBHEADERS, _SAMPLE_ROWS = 100, 5, 200
_NO_HEADER = "set header = false, and name the columns by their numbers, from 1"


def place_of(name: str, names: Sequence[str]) -> int | None:
    """The letter case counts only where it tells two columns apart."""
    if name in names:
        return names.index(name)
    alike = [k for k, each in enumerate(names) if each.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def no_column(name: str, option: str, names: Sequence[str]) -> str:
    guess = nearest(name, filter(None, names))[:300]
    return f"has no column {shown(name)}, which {option} names: {guess}"


def _texts(cells: pd.DataFrame) -> list[list[str]]:
    rows = cells.to_numpy(object, na_value="").tolist()
    return [list(map(text_of, row)) for row in rows]


def _is_number(texts: list[str]) -> Array:
    return np.asarray(~np.isnan(numbers_in([text.replace(",", ".") for text in texts])))


def _header_row(sheet: Sheet, target: str, declared: bool) -> tuple[int, Array]:
    """Its place, and True for each row that repeats it, as where files were joined."""
    cells, mend, fullest = sheet.frame, sheet.mend, list[str]()
    for place in range(min(len(cells), _MOST_TITLE_ROWS)):
        (row,) = _texts(cells.iloc[[place]])
        filled = sum(map(bool, row))
        # A title may be the target's name alone.
        if (k := place_of(target, row)) is not None and (filled > 1 or len(row) == 1):
            break
        fullest = row if filled > sum(map(bool, fullest)) else fullest
    else:
        if sum(map(bool, fullest)) < 2:
            raise BadValue(f"has no rows of several columns: {mend}")
        looks_bare = target.isdigit() or any(_is_number(fullest))
        raise BadValue(
            no_column(target, "target", fullest)
            + f"\n    If its first row is data, {_NO_HEADER}." * looks_bare
            + f"\n    If those are not its columns, {mend}."
        )
    repeats = cells.iloc[:, k].eq(str(cells.iat[place, k])).to_numpy(bool, na_value=False)
    repeats = repeats & (np.arange(len(cells)) >= place)
    # In rows that differ, or as a number, the target's name is a class.
    if _is_number(row)[k] or (repeats.sum() > 1 and len(cells[repeats].drop_duplicates()) > 1):
        repeats = np.zeros(len(cells), bool)
    if declared or row in ([str(j + start) for j in range(len(row))] for start in (0, 1)):
        return place, repeats
    sample = slice(place + 1, place + _SAMPLE_ROWS)
    below = cells.iloc[sample][~repeats[sample]]
    values = [set(column) for column in zip(*_texts(below), strict=True)] or [set()] * len(row)
    numbers = _is_number(row)
    like_data = [numbers[j] or may_be_gap(name) or name in values[j] for j, name in enumerate(row)]
    if like_data[k] and 2 * sum(like_data) > len(row):
        raise BadValue(
            f"has no header, since line {cells.index[place]} looks like the rows below it: "
            f"{_NO_HEADER}. If that line does hold the names, set header = true"
        )
    if any(each[k] and each[k] in values[k] for each in _texts(cells.iloc[:place])):
        raise BadValue(
            f"has rows of data above its header in line {cells.index[place]}: move the header to "
            f"the top, or leave them out with skip = {cells.index[place] - 1}"
        )
    return place, repeats


def _check_subheaders(rows: pd.DataFrame, given: int) -> None:
    """Survey tools put the questions under the header, and laboratories the units."""
    sample = _texts(rows.iloc[: 4 * _MOST_SUBHEADERS, :_SAMPLE_ROWS])
    numbers = np.array([_is_number(row) for row in sample]).reshape(len(sample), -1)
    worded = ~numbers & [[bool(t) and not may_be_gap(t) for t in row] for row in sample]
    numeric = numbers[_MOST_SUBHEADERS:].any(axis=0) & ~worded[_MOST_SUBHEADERS:].any(axis=0)
    are_labels = ~numbers.any(axis=1) & (worded[:, numeric].sum(axis=1) > numeric.sum() / 2)
    if count := int(np.argmin(are_labels)):
        example = next(text for text, each in zip(sample[0], numeric, strict=True) if each and text)
        raise BadValue(
            f"has {plural(count, 'row')} of labels under its header, such as {shown(example)}: "
            f"skip them with subheaders = {given + count}"
        )


def _without_notes(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A note is a text that stands alone in a row above or below the others, such as a source."""
    first, lone = rows.iloc[:, 0], is_blank(rows.iloc[:, 1:])
    if not lone.any():
        return rows, []
    texts = first[lone].tolist()
    # Not so a number, a class that other rows have too, or a whole row with another separator.
    lone[lone] = (
        ~_is_number(texts)
        & ~first.duplicated(keep=False).to_numpy()[lone]
        & [max(map(text.count, ",;\t|")) < rows.shape[1] - 1 for text in texts]
    )
    outer = np.minimum.accumulate(lone) | np.minimum.accumulate(lone[::-1])[::-1]
    return rows[~outer], first[outer].tolist()


def _check_lengths(rows: pd.DataFrame, names: list[str]) -> None:
    """A row with a cell too few or too many would have its values under the wrong names."""
    named = np.flatnonzero(np.array(names) != "")
    if len(short := rows[rows.iloc[:, named[-1]].isna()]):
        values = short.iloc[0].dropna().tolist()
        raise BadValue(
            f"has {plural(len(values), 'column')} in line {short.index[0]}, {shown(values)}, "
            f"where {named[-1] + 1} are expected: complete that line, or remove it"
        )
    # R and pandas put row names into a first column that has no name.
    for k in sorted(set(range(named[0], len(names))) - set(named)):
        if not (blank := is_blank(rows.iloc[:, [k]])).all():
            row = rows[~blank].iloc[0].dropna()
            raise BadValue(
                f"has a value in line {row.name}, column {k + 1}, which has no name. Correct that "
                f"line, {shown(row.tolist())}, or name the column; {TOO_FEW_NAMES}"
            )


def with_names(
    sheet: Sheet, target: str, header: bool | None, subheaders: int
) -> tuple[pd.DataFrame, list[str]]:
    """The rows of data under their names, and notices for what stood around them."""
    cells, repeats = sheet.frame, 0
    if header is False:
        if cells.shape[1] < 2:
            raise BadValue(f"has no rows of several columns: {sheet.mend}")
        names, place = [str(k + 1) for k in range(cells.shape[1])], -1
    else:
        place, is_header = _header_row(sheet, target, declared=bool(header))
        (names,) = _texts(cells.iloc[[place]])
        again = is_header & (np.arange(len(cells)) > place + subheaders)
        cells = cells[~again] if (repeats := int(again.sum())) else cells
    rows, notes = _without_notes(cells.iloc[place + 1 + subheaders :])
    if len(rows) > _MOST_SUBHEADERS and header is not False:
        _check_subheaders(rows, subheaders)
    _check_lengths(rows, names)
    notices = [f"{plural(place, 'row')} above the header left out."] * (place > 0)
    notices += [f"{plural(len(notes), 'note')} left out: {shown(notes)}."] * bool(notes)
    notices += [f"{plural(repeats, 'repeat')} of the header left out."] * bool(repeats)
    if not names[0] and not is_blank(rows.iloc[:, :1]).all():
        notices.append("The first column has no name, and is left out as the names of the rows.")
    return rows.set_axis(names, axis=1), notices
