"""The results folder: whose it is, its manifest, its lock, and writes that are all or nothing."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa

from mcengine.errors import Error, UsageError
from mcengine.store.lock import LOCK_FILES, take_lock
from mcengine.store.parts import encode, part_number
from mcengine.store.schema import FORMAT_VERSION, MEASURED, SCHEMAS, SINCE
from mcengine.store.table import StoredTable
from mcengine.version import __version__

_LITTER = {*LOCK_FILES, ".staging", ".DS_Store"}


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"Cannot write to {path}: {error.strerror or error}. The rows stored so far are safe. "
            "Free some space or mend the permissions, then run the same command again."
        ) from error


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._tables: dict[str, StoredTable] = {}

    def manifest(self) -> dict[str, Any] | None:
        """None for a folder that is new or empty. Refuses any that this version may not touch."""
        file = self.path / "manifest.json"
        if not file.exists():
            if self.path.exists() and not self.path.is_dir():
                raise UsageError(f"{self.path} is a file, where a results folder is needed.")
            if self.path.is_dir() and set(os.listdir(self.path)) - _LITTER:
                raise UsageError(
                    f"{self.path} holds other files and no mcengine manifest.json, "
                    "so it is left alone. Choose a results folder, or a new or empty one."
                )
            return None
        try:
            manifest: dict[str, Any] = json.loads(file.read_bytes())
            version = int(manifest["format_version"]) if manifest["tool"] == "mcengine" else None
        except (OSError, ValueError, KeyError, TypeError):
            version = None
        if version is None:
            raise UsageError(f"{file} is not a readable mcengine manifest; nothing was changed.")
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{self.path} has format {version}, and mcengine {__version__} knows formats up to "
                f"{FORMAT_VERSION}. Upgrade mcengine; nothing was changed."
            )
        return manifest

    @classmethod
    def of_grid(cls, grid: Path) -> "Folder | None":
        """The results folder whose own grid.toml this is."""
        folder = cls(grid.parent)
        try:
            return folder if grid.name == "grid.toml" and folder.manifest() else None
        except UsageError:
            return None

    def copies(self) -> dict[str, Path]:
        """The stored inputs, by the reference that a grid made to each."""
        stored = (self.manifest() or {}).get("inputs", {})
        return {reference: self.path / "inputs" / name for reference, name in stored.items()}

    def runs(self) -> list[dict[str, Any]]:
        runs: list[dict[str, Any]] = (self.manifest() or {}).get("runs", [])
        return runs

    def tables(self) -> dict[str, StoredTable]:
        """As they are on disk now. Parts seen before are not read again."""
        self._tables = {
            name: StoredTable(self.path / name, self._tables[name].parts if self._tables else ())
            for name in SCHEMAS
        }
        return self._tables

    def write(self, name: str, content: Any) -> None:
        """Readers see the whole file or none of it, even after a power cut."""
        # Polars and DuckDB read every file of a table's folder, so unfinished ones stay outside it.
        target, staged = self.path / name, self.path / ".staging" / uuid4().hex
        with writing_to(self.path):
            target.parent.mkdir(exist_ok=True)
            try:
                with staged.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                staged.replace(target)
            finally:
                staged.unlink(missing_ok=True)
            if os.name == "posix":
                directory = os.open(target.parent, os.O_RDONLY)
                try:
                    os.fsync(directory)
                finally:
                    os.close(directory)

    def next_part_number(self) -> int:
        numbers = (part_number(path) or 0 for path in self.path.glob("*/part-*"))
        return max(numbers, default=0) + 1

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.manifest()
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = take_lock(self.path)
        try:
            yield
        finally:
            lock.release()

    def begin_run(
        self,
        grid: str,
        inputs: Mapping[str, tuple[str, Callable[[], bytes]]],
        format_version: int,
        record: Mapping[str, Any],
    ) -> list[str]:
        """Records the run and readies the tables, under the lock. Returns what was set aside."""
        manifest = self.manifest() or {"tool": "mcengine", "inputs": {}, "runs": []}
        manifest["format_version"] = max(format_version, manifest.get("format_version", 1))
        manifest["runs"].append(record)
        with writing_to(self.path):
            shutil.rmtree(self.path / ".staging", ignore_errors=True)
            (self.path / ".staging").mkdir()
        # The manifest comes first, since it is what makes the folder ours.
        self._write_manifest(manifest)
        for reference, (name, content) in inputs.items():
            self.write(f"inputs/{name}", content())
            manifest["inputs"][reference] = name
        if inputs:
            self._write_manifest(manifest)
        self.write("grid.toml", grid.encode())

        notices = []
        with writing_to(self.path):
            # Every failed row is tried again, so the old causes no longer count.
            for path in self.path.glob("failures/part-*"):
                path.unlink()
            for name, table in self.tables().items():
                for path, reason in table.faults.items():
                    aside = self.path / "damaged" / f"{name}-{uuid4().hex[:6]}-{path.name}"
                    aside.parent.mkdir(exist_ok=True)
                    path.replace(aside)
                    notices.append(
                        f"{path} {reason}. It is now {aside}; missing rows are computed again."
                    )
        for name, schema in SCHEMAS.items():
            # A part of no rows gives an empty table its schema.
            in_format = manifest["format_version"] >= SINCE.get(name, 1)
            if in_format and not any(self.path.glob(f"{name}/part-000000-*")):
                file, empty = encode(pa.Table.from_batches([], schema), 0)
                self.write(f"{name}/{file}", empty)
        return notices

    def add_to_run(self, record: Mapping[str, Any]) -> None:
        """Completes the manifest's entry for the run that holds the lock."""
        manifest = self.manifest() or {}
        manifest["runs"][-1] |= record
        self._write_manifest(manifest)

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        self.write("manifest.json", json.dumps(manifest, indent=2).encode() + b"\n")


def fault_notices(tables: dict[str, StoredTable]) -> list[str]:
    return [
        f"{path} {reason}, and is left out. Run the grid again to set it aside and recompute."
        for name in MEASURED
        for path, reason in tables[name].faults.items()
    ]
