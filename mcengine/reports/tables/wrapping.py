"""Fitting a table into the 345 points of a LaTeX article's line. Widths are counted in digits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.reports.tables.sheet import Entry, Sheet

# Unicode's zero-width space: a line may end here.
BREAK = "\u200b"
# The line and the gap between two columns, in \small and in \scriptsize.
_SMALL_LINE, _SMALL_GAP = 70, 2.6
_LINE, _GAP = 86, 1.6
# A column of text is not wrapped to less than this.
_NARROWEST = 12
_THIN, _BROAD = re.compile(r"[ .,;:()fijlrt]"), re.compile(r"[^ .,;:()0-9a-ln-vx-z_]")
_PIECE = re.compile(r"[^ _(=]{1,14}[_(=]*|[_(=]+")


@lru_cache(4096)
def _width(text: str, bold: bool = False) -> float:
    digits = 1.05 * len(text) - 0.35 * len(_THIN.findall(text)) + 0.6 * len(_BROAD.findall(text))
    digits += 0.4 * (text.count("W") + text.count("M"))
    return digits * (1.15 if bold else 1)


def _widths(lines: Sequence[Sequence[Entry]]) -> Array:
    columns = zip(*lines, strict=True)
    return np.array([max(_width(e.text, e.bold) for e in column) for column in columns])


def is_wide(sheet: Sheet) -> bool:
    spread = [
        [e if e.span == 1 else Entry("") for e in h for _ in range(e.span)] for h in sheet.head
    ]
    return bool((_widths([*spread, *sheet.body]) + _SMALL_GAP).sum() > _SMALL_LINE)


def _breakable(entry: Entry) -> Entry:
    """Long names may be broken, best after an underscore, a bracket or an equals sign."""
    text = re.sub(r"\S{13,}", lambda word: BREAK.join(_PIECE.findall(word[0])), entry.text)
    return entry if text == entry.text else replace(entry, text=text)


def _longest_word(column: Sequence[Entry]) -> float:
    words = " ".join(entry.text for entry in column).replace(BREAK, " ").split()
    return max(map(_width, set(words)), default=0)


def parts(sheet: Sheet) -> Iterator[tuple[Sheet, Array]]:
    """The table, cut between columns if wrapping is not enough, and each column's share of a line.

    Every part repeats the columns that name the rows.
    """
    head, count = [Entry(text) for text in sheet.headings()], len(sheet.head[-1])
    body = [[*map(_breakable, line[: sheet.stubs]), *line[sheet.stubs :]] for line in sheet.body]
    lines = [list(map(_breakable, head)), *body]
    whole, of_body = _widths([head, *sheet.body]) + _GAP, _widths(sheet.body)
    of_body[: sheet.stubs] = np.minimum(of_body[: sheet.stubs], _NARROWEST)
    words = [_longest_word(column) for column in zip(*lines, strict=True)]
    least = np.minimum(np.maximum(words, of_body) + _GAP, whole)

    names = list(range(sheet.naming or sheet.stubs))
    groups = [list(names)]
    for column in range(len(names), count):
        if groups[-1] != names and least[[*groups[-1], column]].sum() > _LINE:
            groups.append(list(names))
        groups[-1].append(column)
    for number, group in enumerate(groups, 1):
        lack, spare = (whole - least)[group], max(_LINE - least[group].sum(), 0)
        widths = least[group] + lack * min(spare / max(lack.sum(), 1), 1)
        first, *rest = ([line[column] for column in group] for line in lines)
        caption = sheet.caption if number == 1 else "Further columns of the table above."
        stubs = sum(column < sheet.stubs for column in group)
        shares = np.floor(1000 * widths / max(widths.sum(), _LINE)) / 1000
        yield Sheet([first], rest, stubs, caption, sheet.breaks), shares
