"""The rows that a release computes differently from those before it.

To change how any row is computed, add a `Correction` here and a line to CHANGELOG.md. The earlier
kernel then leaves the source. A condition reads the stored columns, since a folder also holds rows
that its present grid does not ask for.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mcengine.errors import UsageError
from mcengine.store.folder import Folder
from mcengine.version import __version__


class Row:
    """A stored row's keys as attributes. `metric` is None, except in the table `metrics`."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._columns = columns

    def __getattr__(self, column: str) -> Any:
        return self._columns[column]

    def has(self, column: str, *names: str) -> bool:
        """Whether the column holds one of these built-in components, with any options."""
        stored = self._columns[column] or ""
        return stored.partition("(")[0] in names and not re.search(r"\)@\w+$", stored)

    def option(self, name: str) -> str | None:
        """Of the method, as text. None stands for the default."""
        found = re.search(rf"[( ]{name}=([^,)]*)", self.method)
        return found[1] if found else None


@dataclass(frozen=True)
class Correction:
    release: str
    # It reads on from "because".
    reason: str
    applies: Callable[[Row], bool]


CORRECTIONS: list[Correction] = []


def _number(release: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", release)[:3]))


def correction_of(columns: Mapping[str, Any]) -> str | None:
    """Why this release would not compute a stored row as it was computed."""
    computed, row = _number(columns["version"]), Row(columns)
    later = (each for each in CORRECTIONS if computed < _number(each.release))
    return next(
        (f"since {each.release}, {each.reason}" for each in later if each.applies(row)), None
    )


def are_pending(folder: Folder) -> bool:
    """Whether it may hold corrected rows. Refuses one to which this release would add such rows."""
    if (manifest := folder.manifest()) is None:
        return False
    if _number(applied := manifest.get("definitions", "0")) > _number(__version__):
        raise UsageError(
            f"{folder.path} follows the definitions of mcengine {applied}, and this is "
            f"{__version__}. Upgrade mcengine to add rows to it; nothing was changed."
        )
    return any(_number(each.release) > _number(applied) for each in CORRECTIONS)
