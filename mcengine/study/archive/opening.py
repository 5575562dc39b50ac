"""Opening a results folder, or its own grid, in whichever format it has."""

import zlib
from collections.abc import Mapping
from pathlib import Path

from mcengine.errors import UsageError
from mcengine.grid.inputs import Caller, in_this_process
from mcengine.grid.reading import Grid, read_grid
from mcengine.store.folder import RECORD, Folder
from mcengine.study.archive import migration
from mcengine.study.archive.record import Record
from mcengine.study.arguments import GridSource


def open_record(folder: Folder) -> Record:
    """The study of the folder's last run. Reading it runs nobody's code."""
    if migration.is_needed(folder):
        return migration.record_of(folder)
    if folder.manifest() is None:
        raise UsageError(f"{folder.path} holds no results. Run a grid first.")
    file = folder.path / RECORD
    try:
        return Record.from_bytes(file.read_bytes(), folder.path / "inputs")
    except (OSError, ValueError, LookupError, TypeError, zlib.error) as error:
        raise UsageError(
            f"{file} cannot be read: {error}. The rows are safe, and a run writes it anew."
        ) from None


def open_grid(source: GridSource, caller: Caller = in_this_process) -> Grid:
    home = None if isinstance(source, Mapping) else Folder.of_grid(Path(source))
    if home and migration.is_needed(home):
        return migration.grid_of(home, caller)
    return read_grid(source, caller)
