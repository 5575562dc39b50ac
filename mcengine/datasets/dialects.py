"""The options that say how a file is laid out, where its reader cannot tell."""

from dataclasses import dataclass
from typing import Any

from mcengine.engine.component import Option
from mcengine.errors import BadValue

SEPARATORS = (",", ";", "\t", "|", " ")


@dataclass(frozen=True)
class Dialect:
    # The reader finds the separator and the quote by itself, unless they are given.
    separator: str = ""
    decimal: str = "."
    # The lines to leave out at the top.
    skip: int = 0
    encoding: str = "utf-8"
    quote: str = "auto"
    # Of a workbook. Without a name, it is the first.
    sheet: str = ""


def _separator(value: Any) -> str:
    if value not in SEPARATORS:
        raise BadValue('must be ",", ";", "\\t" for a tab, "|" or " "')
    return str(value)


def _encoding(value: Any) -> str:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        raise BadValue('must name an encoding, such as "cp1252" or "utf-16"') from None
    return str(value)


DIALECT_OPTIONS = {
    "separator": Option("", read=_separator),
    "decimal": Option(".", choices=(".", ",")),
    "skip": Option(0, limits=(0, 10_000)),
    "encoding": Option("utf-8", read=_encoding),
    "quote": Option("auto", choices=("auto", '"', "'", "none")),
    "sheet": Option("", read=str),
}
