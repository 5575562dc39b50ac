"""The time limit on users' code.

Nothing inside a process can stop C code that does not return. So a worker runs such blocks in a
child, which notes the deadline of each call in a shared file, and ends the child when one passes.
"""

import atexit
import math
import mmap
import struct
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from mcengine.cluster.sandbox import Sandbox, Stopped
from mcengine.tasks.blocks import Block, Outcome
from mcengine.tasks.worker import LONGEST_TASK, run_task
from mcengine.usercode import calls
from mcengine.usercode.data_files import DataFile

# The deadline, and the stored name of the code that it is for.
_NOTE = struct.Struct("d200s")


def _open(path: Path) -> mmap.mmap:
    with path.open("r+b") as file:
        return mmap.mmap(file.fileno(), _NOTE.size)


def _in_child(block: Block, path: Path, files: list[tuple[DataFile, Path]]) -> Outcome:
    for file, copy in files:
        if not file.received:
            file.receive(copy.read_bytes())
    with _open(path) as shared:

        def note(name: str, deadline: float) -> None:
            shared[:] = _NOTE.pack(deadline, name.encode())

        with calls.time_limit(block.timeout or math.inf, note):
            return run_task([block])


class _Supervisor:
    def __init__(self) -> None:
        self._sandbox, self._folder = Sandbox(None), TemporaryDirectory(prefix="mcengine-")
        self._path = Path(self._folder.name, "deadline")
        self._path.write_bytes(bytes(_NOTE.size))
        self._shared = _open(self._path)

    def attempt(self, block: Block, outcome: Outcome) -> None:
        """A block that is stopped is taken apart, so that only the rows at fault are lost."""

        def complaint() -> str | None:
            # Twice, since a note that is being written may read as anything.
            first, second = (_NOTE.unpack(self._shared[:]) for _ in range(2))
            if first != second or time.monotonic() <= first[0]:
                return None
            name = first[1].rstrip(b"\0").decode(errors="ignore")
            return f"was stopped, since {name} passed the time limit of {block.timeout:g} s"

        self._shared[:] = _NOTE.pack(math.inf, b"")
        files = [(file, file.path()) for file in block.data_files]
        try:
            done = self._sandbox.watched(complaint, _in_child, block, self._path, files)
        except Stopped as error:
            if not (parts := block.parts()):
                outcome.failures.append(block.failure(f"this repetition {error}", ""))
            for part in parts:
                self.attempt(part, outcome)
        else:
            outcome.rows += done.rows
            outcome.failures += done.failures
            outcome.warnings.update(done.warnings)
            outcome.reads |= done.reads

    def close(self) -> None:
        self._sandbox.close()
        self._shared.close()
        self._folder.cleanup()


@cache
def _supervisor() -> _Supervisor:
    atexit.register(end_supervision)
    return _Supervisor()


def end_supervision() -> None:
    if _supervisor.cache_info().currsize:
        _supervisor().close()
        _supervisor.cache_clear()


def run_within_limit(blocks: Sequence[Block]) -> Outcome:
    outcome, began = Outcome(), time.perf_counter()
    for block in blocks:
        start = time.perf_counter()
        _supervisor().attempt(block, outcome)
        outcome.seconds.append(time.perf_counter() - start)
        if time.perf_counter() - began > LONGEST_TASK:
            break
    return outcome
