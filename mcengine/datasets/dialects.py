"""How a text file is laid out: the options that say so, and advice where they seem wrong."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mcengine.engine.component import Option
from mcengine.errors import BadValue

SEPARATORS = (",", ";", "\t", "|", " ")
_LINES_LOOKED_AT = 40


@dataclass(frozen=True)
class Dialect:
    # Without one, it follows from `decimal` and from the file's name.
    separator: str = ""
    decimal: str = "."
    # The lines above the header.
    skip: int = 0

    def separator_for(self, path: Path) -> str:
        usual = ";" if self.decimal == "," else ","
        return self.separator or ("\t" if path.suffix.lower() == ".tsv" else usual)


def _separator(value: object) -> str:
    if value not in SEPARATORS:
        raise BadValue('must be ",", ";", "\\t" for a tab, "|" or " "')
    return str(value)


DIALECT_OPTIONS = {
    "separator": Option("", read=_separator),
    "decimal": Option(".", choices=(".", ",")),
    "skip": Option(0, limits=(0, 10_000)),
}


def advice(
    path: Path, dialect: Dialect, starts: Callable[[list[str]], bool], example: bool = False
) -> str | None:
    """For a message: other options under which a line passes `starts`, as the first should.

    With `example`, it also shows how to give options to a path that stands alone.
    """
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(iter(lambda: file.readline(1 << 20), ""), _LINES_LOOKED_AT))
    used = dialect.separator_for(path)
    for separator in dict.fromkeys([";", "\t", used, *SEPARATORS]):
        rows = [
            next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
            for line in lines
        ]
        rows = [[cell.strip() for cell in row] for row in rows]
        first = next((k for k, row in enumerate(rows) if len(row) > 1 and starts(row)), None)
        if first is None:
            continue
        causes = {}
        if separator != used:
            shown = separator.replace("\t", "\\t")
            causes[f'separator = "{shown}"'] = f'has "{shown}" between its columns'
            has_commas = any(re.search(r"\d,\d", line) for line in lines[first:])
            if separator == ";" and has_commas and not dialect.separator:
                causes = {'decimal = ","': 'has ";" between its columns, and decimal commas'}
        if first < dialect.skip or any(map(any, rows[dialect.skip : first])):
            causes[f"skip = {first}"] = f"starts only in line {first + 1}"
        mend = f"set {' and '.join(causes)}"
        if example:
            mend += f', as in {{ path = "{path.name}", {", ".join(causes)} }}'
        return f"{' and '.join(causes.values())}: {mend}" if causes else None
    return None
