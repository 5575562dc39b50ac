"""The options that `run`, `plan` and `check` share."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from mcengine.errors import UsageError
from mcengine.messages import with_home
from mcengine.store.folder import Folder

GridSource: TypeAlias = str | PathLike[str] | Mapping[str, Any]

# How long `plan` and `check` wait for one call into users' code, unless they are told otherwise.
TRIAL_SECONDS = 30.0


def results_path(grid: GridSource, out: str | PathLike[str] | None) -> Path:
    if out is not None:
        return with_home(out)
    if isinstance(grid, Mapping):
        return Path("results", "grid")
    # The grid of a results folder continues that folder, wherever it has been copied to.
    return Path(grid).parent if Folder.of_grid(Path(grid)) else Path("results", Path(grid).stem)


def memory_bytes(size: str | float) -> float:
    """From a number of bytes, or from text such as 2GB, 512M or 1.5 GiB."""
    if isinstance(size, str):
        if not (match := re.fullmatch(r"(\d+\.?\d*)\s*([kmgt])(i?)b?", size.strip().lower())):
            raise UsageError(f"The memory budget {size!r} must be a size such as 2GB or 500MB.")
        return float(match[1]) * float((1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1))
    return float(size)


def check_workers(workers: int | None) -> None:
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise UsageError(f"workers = {workers!r} must be a whole number from 1 up.")


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise UsageError(f"timeout = {timeout!r} must be a positive number of seconds.")
