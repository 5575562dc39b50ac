"""Commits rows as they arrive, from a thread of its own.

So rows reach the disk on time while the main thread computes or waits, and Ctrl-C, which lands in
the main thread, never cuts a commit short.
"""

import threading
from collections import defaultdict
from types import TracebackType
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcengine.store.folder import Folder
from mcengine.store.parts import COMMIT_MEMORY, encode
from mcengine.store.schema import SCHEMAS
from mcengine.tasks.blocks import Failure, Outcome, Packed
from mcengine.version import __version__

_COMMIT_SECONDS = 8.0
_FIRST_COMMIT_SECONDS = 1.0
_PART_ROWS = 250_000


def unpack(batches: list[Packed]) -> pa.Table:
    shared = pa.Table.from_batches([batch.shared for batch in batches])
    measured = pa.Table.from_batches([batch.measured for batch in batches])
    lengths = [length for batch in batches for length in batch.lengths]
    owner = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    owners = pa.Array.from_buffers(pa.int32(), len(owner), [None, pa.py_buffer(owner)])
    columns = dict(zip(measured.column_names, measured.columns, strict=True))
    for name, column in zip(shared.column_names, shared.columns, strict=True):
        if column.null_count == len(column):
            columns[name] = pa.nulls(len(owner), column.type, COMMIT_MEMORY)
            continue
        values = pa.concat_arrays(column.chunks, COMMIT_MEMORY)
        if column.type == pa.string():
            # Parquet stores text by dictionary anyway: this spares hashing it row by row.
            values = pc.dictionary_encode(values, memory_pool=COMMIT_MEMORY)
        columns[name] = pc.take(values, owners, boundscheck=False, memory_pool=COMMIT_MEMORY)
    return pa.table({name: columns[name] for name in SCHEMAS[batches[0].table].names})


def _failure_table(failures: list[Failure]) -> pa.Table:
    rows = [
        {
            "cell": failure.cell,
            "seed": failure.seed,
            "method": failure.method,
            "repetition": repetition,
            "error": failure.error.encode(errors="replace").decode(),
            "traceback": failure.traceback.encode(errors="replace").decode(),
            "version": __version__,
        }
        for failure in failures
        for repetition in failure.repetitions
    ]
    return pa.Table.from_pylist(rows, SCHEMAS["failures"])


class Writer:
    """A context: leaving it, for whatever reason, commits all that was added."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._number = folder, folder.next_part_number()
        self._changed = threading.Condition()
        self._waiting: list[Outcome] = []
        self._load = 0
        self._closing = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._work, name="mcengine-writer")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        if error is not self._error:
            self.check()

    def check(self) -> None:
        if self._error:
            raise self._error

    def add(self, outcome: Outcome) -> None:
        with self._changed:
            # A slow disk holds the launcher back, rather than filling its memory.
            self._changed.wait_for(lambda: self._load < 2 * _PART_ROWS or self._error)
            self._waiting.append(outcome)
            for batch in outcome.rows:
                # A vector of coefficients is repeated on each row, and weighs accordingly.
                width = 0
                if "coefficients" in batch.shared.schema.names:
                    width = len(batch.shared["coefficients"].values) // len(batch.lengths)
                self._load += batch.measured.num_rows * (1 + width // 30)
            if self._load >= _PART_ROWS:
                self._changed.notify_all()

    def _work(self) -> None:
        closing, patience = False, _FIRST_COMMIT_SECONDS
        while not closing:
            with self._changed:
                self._changed.wait_for(lambda: self._closing or self._load >= _PART_ROWS, patience)
                outcomes, self._waiting, self._load, closing = self._waiting, [], 0, self._closing
                self._changed.notify_all()
            patience = _COMMIT_SECONDS if outcomes else _FIRST_COMMIT_SECONDS
            try:
                self._commit(outcomes)
            except BaseException as error:
                with self._changed:
                    self._error, closing = error, True
                    self._changed.notify_all()

    def _commit(self, outcomes: list[Outcome]) -> None:
        batches = defaultdict(list)
        for outcome in outcomes:
            for batch in outcome.rows:
                batches[batch.table].append(batch)
        tables = {name: unpack(each) for name, each in batches.items()}
        if failures := [failure for outcome in outcomes for failure in outcome.failures]:
            tables["failures"] = _failure_table(failures)
        for name, table in tables.items():
            file, content = encode(table, self._number)
            self._folder.write(f"{name}/{file}", content)
            self._number += 1
