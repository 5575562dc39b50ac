"""The results folder: whose it is, its manifest, its lock, and writes that are all or nothing."""

import errno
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
from mcengine.store.parts import Part, checksum, encode, part_number
from mcengine.store.schema import FORMAT_VERSION, MEASURED, SCHEMAS
from mcengine.store.sources import Placement
from mcengine.store.table import StoredTable
from mcengine.version import __version__

_LITTER = {*LOCK_FILES, ".staging", ".DS_Store"}
RECORD = "study.json"
SUPERSEDED = "superseded"


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"Cannot write to {path}: {error.strerror or error}. The rows stored so far are safe. "
            "Free some space or mend the permissions, then run the same command again."
        ) from error


def _sync_folder(path: Path) -> None:
    """Windows, and some SMB and WSL shares, cannot sync a folder. The files are synced anyway."""
    try:
        directory = os.open(path, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise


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
        manifest = self.manifest() or {}
        copies = {key: f"inputs/{name}" for key, name in manifest.get("inputs", {}).items()}
        copies |= {key: place for key, (place, _) in manifest.get("sources", {}).items()}
        return {reference: self.path / place for reference, place in copies.items()}

    def source_root(self) -> Path:
        """Where its own grid finds the user's modules."""
        return self.path / str((self.manifest() or {}).get("source_root", ""))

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
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with staged.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                staged.replace(target)
            finally:
                staged.unlink(missing_ok=True)
            _sync_folder(target.parent)

    def remove_rows(self, part: Part, kept: pa.Table) -> None:
        """Leaves only `kept` in a part. Readers never miss a kept row, or see it twice."""
        with writing_to(self.path):
            if not kept.num_rows:
                part.path.unlink()
                return
            number, content = part_number(part.path), encode(kept, 0)[1]
            name = (
                f"part-{number:06d}-{checksum(part.path.read_bytes())}-{checksum(content)}.parquet"
            )
            part.path.replace(part.path.with_name(name))
            _sync_folder(part.path.parent)
        self.write(f"{part.path.parent.name}/{name}", content)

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

    def begin_run(self, run: Mapping[str, Any]) -> None:
        """Under the lock. The manifest comes first, since it is what makes the folder ours."""
        new = {"tool": "mcengine", "format_version": FORMAT_VERSION, "definitions": __version__}
        manifest: dict[str, Any] = self.manifest() or new | {"inputs": {}, "runs": []}
        with writing_to(self.path):
            shutil.rmtree(self.path / ".staging", ignore_errors=True)
            (self.path / ".staging").mkdir()
        self._write_manifest(manifest | {"runs": [*manifest["runs"], run]})

    def keep_study(
        self,
        record: bytes,
        grid: str,
        inputs: Mapping[str, tuple[str, Callable[[], bytes]]],
        sources: Mapping[str, bytes],
    ) -> list[str]:
        """Each file is written after those that it refers to. Returns notices."""
        manifest, placement = self.manifest() or {}, Placement(sources)
        for name, content in inputs.values():
            self.write(f"inputs/{name}", content())
        written, notices = dict(manifest.get("sources", {}).values()), list[str]()
        for reference, text in sources.items():
            notices += self._keep_source(placement.of(reference), text, written)
        self.write(RECORD, record)
        self.update_manifest(
            format_version=FORMAT_VERSION,
            inputs=manifest["inputs"] | {key: name for key, (name, _) in inputs.items()},
            sources={key: (placement.of(key), checksum(text)) for key, text in sources.items()},
            source_root=placement.root,
        )
        self.write("grid.toml", grid.encode())
        return notices

    def _keep_source(self, place: str, text: bytes, written: Mapping[str, str]) -> list[str]:
        """An edit of the folder's copy is the user's work, so it is never overwritten."""
        path, notices = self.path / place, []
        with writing_to(self.path):
            present = path.read_bytes() if path.is_file() else None
        if present is not None and present != text and checksum(present) != written.get(place):
            aside = f"{SUPERSEDED}/{checksum(present)}-{path.name}"
            self.write(aside, present)
            notices.append(
                f"{path} differs from the grid's own file. It is now {self.path / aside}."
            )
        if present != text:
            self.write(place, text)
        return notices

    def ready_tables(self) -> list[str]:
        """Clears the failures and sets damaged parts aside. Returns notices."""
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
            if not any(self.path.glob(f"{name}/part-000000-*")):
                file, empty = encode(pa.Table.from_batches([], schema), 0)
                self.write(f"{name}/{file}", empty)
        return notices

    def add_to_run(self, record: Mapping[str, Any]) -> None:
        """Completes the manifest's entry for the run that holds the lock."""
        manifest = self.manifest() or {}
        manifest["runs"][-1] |= record
        self._write_manifest(manifest)

    def update_manifest(self, **entries: Any) -> None:
        self._write_manifest((self.manifest() or {}) | entries)

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        self.write("manifest.json", json.dumps(manifest, indent=2).encode() + b"\n")


def fault_notices(tables: dict[str, StoredTable]) -> list[str]:
    return [
        f"{path} {reason}, and is left out. Run the grid again to set it aside and recompute."
        for name in MEASURED
        for path, reason in tables[name].faults.items()
    ]
