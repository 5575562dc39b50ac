"""Where a results folder keeps the user's source files.

They lie beside the folder's grid.toml as they lay beside the original, so that people can read and
edit them there. Only where that cannot be do they go under `inputs/`.
"""

from collections.abc import Iterable
from pathlib import PurePath

from mcengine.store.schema import SCHEMAS

_TAKEN = {
    *SCHEMAS,
    *("report", "inputs", "damaged", "superseded"),
    *("manifest.json", "study.json", "grid.toml", "cells.parquet"),
}


def _is_elsewhere(path: PurePath) -> bool:
    return bool(path.anchor) or path.parts[0].startswith("~") or ".." in path.parts


class Placement:
    def __init__(self, references: Iterable[str]) -> None:
        paths = [path for path in map(PurePath, references) if not _is_elsewhere(path)]
        clash = any(path.parts[0].lower() in _TAKEN or path.parts[0][0] == "." for path in paths)
        # Modules import each other, so they move together.
        self.root = "inputs/sources" if clash else ""

    def of(self, reference: str) -> str:
        if not _is_elsewhere(path := PurePath(reference)):
            return PurePath(self.root, path).as_posix()
        parts = ("_up" if part == ".." else part for part in path.parts[bool(path.anchor) :])
        return PurePath("inputs/elsewhere", *parts).as_posix()
