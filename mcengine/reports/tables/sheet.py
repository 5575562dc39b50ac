"""A table's content, as plain text that each format escapes in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcengine.messages import printable


@dataclass(frozen=True)
class Entry:
    text: str
    bold: bool = False
    # The columns that a heading spans.
    span: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", printable(self.text))


@dataclass(frozen=True)
class Sheet:
    head: Sequence[Sequence[Entry]]
    body: Sequence[Sequence[Entry]]
    # The leading columns, which name the rows. The others hold numbers.
    stubs: int
    caption: str
    # The rows that start a new group.
    breaks: frozenset[int] = frozenset()
    # In a table of text alone: the leading columns that are enough to name a row.
    naming: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "caption", printable(self.caption))

    def headings(self) -> list[str]:
        """One for each column, for formats that have a single line of them."""
        lines = [[each.text for each in line for _ in range(each.span)] for line in self.head]
        return [", ".join(filter(None, column)) for column in zip(*lines, strict=True)]
