"""What travels between the launcher and its workers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from mcengine.engine.block import Job
from mcengine.engine.cell import Cell
from mcengine.engine.component import Component
from mcengine.store.schema import MEASURED, SHARED
from mcengine.usercode.data_files import DataFile
from mcengine.usercode.files import Code
from mcengine.usercode.plugins.functions import UserComponent


@dataclass(frozen=True, slots=True)
class Block:
    """Repetitions of one cell that a kernel computes together.

    A block is always computed whole, so that its bits do not depend on what is stored already.
    `wanted` lists, for each job, the repetitions to keep.
    """

    cell: Cell
    seed: int
    jobs: tuple[Job, ...]
    repetitions: range
    wanted: tuple[range | tuple[int, ...], ...]
    seconds: float
    # The limit in seconds on one repetition of users' code.
    timeout: float | None = None

    @property
    def rows(self) -> int:
        return sum(map(len, self.wanted))

    @property
    def user_code(self) -> bool:
        """Whether it runs users' code. Its jobs all do, or none."""
        return self.cell.user_code or self.jobs[0].user_code

    def _owned_parts(self) -> list[tuple[Component, Component]]:
        """Each component that it runs, after the one whose stored name stands for it."""
        parts: list[tuple[Component, Component]] = [(each, each) for each in self.cell.parts]
        for job in self.jobs:
            parts += [(job.method, each) for each in job.method.candidates]
            parts += [(job.metric, job.metric)] if job.metric else []
        return parts

    @property
    def user_components(self) -> list[Component]:
        return [part for _, part in self._owned_parts() if part.user_code] if self.user_code else []

    @property
    def codes(self) -> set[Code]:
        parts = (part for part in self.user_components if isinstance(part, UserComponent))
        return {code for part in parts for code in part.codes}

    @property
    def data_files(self) -> set[DataFile]:
        return {file for part in (self.cell.model, *self.user_components) for file in part.files}

    def reads(self) -> set[tuple[str, str, str]]:
        """What this process has read for its users' code: stored names, paths and digests."""
        return {
            (owner.stored_name, *read)
            for owner, part in self._owned_parts()
            if isinstance(part, UserComponent)
            for read in part.reads()
        }

    def by_job(self) -> list["Block"]:
        share = self.seconds / len(self.jobs)
        return [
            replace(self, jobs=(job,), wanted=(wanted,), seconds=share)
            for job, wanted in zip(self.jobs, self.wanted, strict=True)
        ]

    def parts(self) -> list["Block"]:
        """Its jobs, or the repetitions of its one job. A single row has no parts."""
        if len(self.jobs) > 1:
            return self.by_job()
        singles = [range(each, each + 1) for each in self.wanted[0]]
        if len(self.repetitions) == 1:
            return []
        share = self.seconds / len(singles)
        return [replace(self, repetitions=one, wanted=(one,), seconds=share) for one in singles]

    def failure(self, error: str, detail: str) -> "Failure":
        """Of a block with one job."""
        name, repetitions = self.jobs[0].stored_name, tuple(self.wanted[0])
        return Failure(self.cell.id, self.seed, name, repetitions, error, detail)

    def without(self, dropped: list[bool]) -> "Block | None":
        kept = [index for index, drop in enumerate(dropped) if not drop]
        jobs, wanted = tuple(self.jobs[i] for i in kept), tuple(self.wanted[i] for i in kept)
        return replace(self, jobs=jobs, wanted=wanted) if kept else None


@dataclass(frozen=True, eq=False)
class Task:
    blocks: Sequence[Block]
    # How often this very task has lost its worker.
    losses: int = 0
    # How often it was lost and not blamed.
    excused: int = 0


@dataclass(frozen=True, slots=True)
class Failure:
    cell: str
    seed: int
    method: str
    repetitions: tuple[int, ...]
    error: str
    traceback: str


@dataclass(frozen=True)
class Packed:
    """Rows with their repeated columns said once: `lengths[i]` rows share `shared[i]`."""

    table: str
    shared: Any
    lengths: list[int]
    measured: Any

    def __reduce__(self) -> tuple[Any, ...]:
        # Two buffers cost the launcher far less to read than a pickle of each column and its type.
        shared, measured = self.shared.serialize(), self.measured.serialize()
        return _read_packed, (self.table, shared, self.lengths, measured)


def _read_packed(table: str, shared: pa.Buffer, lengths: list[int], measured: pa.Buffer) -> Packed:
    read = pa.ipc.read_record_batch
    return Packed(table, read(shared, SHARED[table]), lengths, read(measured, MEASURED[table]))


@dataclass
class Outcome:
    """What a worker did with the first `len(seconds)` blocks of a task."""

    rows: list[Packed] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    # How often each (name, warning) was raised.
    warnings: Counter[tuple[str, str]] = field(default_factory=Counter)
    reads: set[tuple[str, str, str]] = field(default_factory=set)
