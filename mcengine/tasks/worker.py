"""What a worker runs: blocks in, Arrow batches out. It touches no results folder."""

import time
import traceback
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from mcengine.engine.arrays import SMALLEST_RISK
from mcengine.engine.block import Job, compute
from mcengine.engine.cell import KEYS, Cell
from mcengine.engine.metrics.columns import COLUMN_BY_NAME
from mcengine.engine.problem import Problem
from mcengine.engine.risk.fit import Measurement
from mcengine.engine.threads import one_thread
from mcengine.engine.warned import WARNINGS
from mcengine.store.buffers import column
from mcengine.store.schema import MEASURED, SHARED
from mcengine.tasks.blocks import Block, Outcome, Packed
from mcengine.usercode import calls, reads
from mcengine.usercode.plugins.functions import error_text
from mcengine.version import __version__

# A task that was packed too full hands the rest of its blocks back after this long.
LONGEST_TASK = 3.0


@lru_cache(maxsize=1)
def _prepared(cell: Cell, seed: int, _edits: int) -> tuple[Problem, dict[str, Any]]:
    """The problem, and the columns that all its rows share. An edit of a user's file ends it."""
    columns = {key: cell.stored(key) for key in KEYS} | cell.model.implied(cell)
    return Problem(cell, seed), columns | {"cell": cell.id, "seed": seed, "version": __version__}


def forget_prepared_cells() -> None:
    _prepared.cache_clear()


class _Collector:
    def __init__(self) -> None:
        self.shared: list[dict[str, Any]] = []
        self.lengths: list[int] = []
        self.repetitions: list[int] = []
        self.rows: list[Measurement] = []

    def add(
        self, job: Job, columns: dict[str, Any], wanted: Sequence[int], rows: list[Measurement]
    ) -> None:
        self.shared.append(columns | {"method": job.method.stored_name, "metric": job.metric_name})
        self.lengths.append(len(wanted))
        self.repetitions += wanted
        self.rows += rows

    def pack(self, table: str) -> Packed:
        present = set().union(*self.rows)
        columns = [column(self.repetitions, pa.int64())]
        for field in list(MEASURED[table])[1:]:
            if field.name not in present:
                columns.append(pa.nulls(len(self.rows), field.type))
                continue
            name = field.name
            values: Any = [row.get(name) for row in self.rows]
            if field.type == pa.float64():
                values = _tidy(name, np.array(values, float))
            columns.append(column(values, field.type))
        measured = pa.RecordBatch.from_arrays(columns, schema=MEASURED[table])
        columns = [
            column([each[name] for each in self.shared], kind)
            for name, kind in zip(SHARED[table].names, SHARED[table].types, strict=True)
        ]
        shared = pa.RecordBatch.from_arrays(columns, schema=SHARED[table])
        return Packed(table, shared, self.lengths, measured)


def _tidy(name: str, values: Any) -> Any:
    """Rounding may not carry a probability out of its range, and tiny values are stored as 0."""
    if quantity := COLUMN_BY_NAME.get(name):
        low, high = quantity.limits
        values = np.clip(values, -high if quantity.estimate_may_be_negative else low, high)
    return np.where(np.abs(values) < SMALLEST_RISK, 0.0, values)


def _attempt(block: Block, collectors: dict[str, _Collector], outcome: Outcome, edits: int) -> None:
    """A block that raises is taken apart, so that only the rows at fault are lost."""
    calls.begin_block(len(block.repetitions))
    try:
        problem, columns = _prepared(block.cell, block.seed, edits)
        computed = compute(problem, block.jobs, block.repetitions)
    except (Exception, SystemExit) as error:
        if not (parts := block.parts()):
            outcome.failures.append(block.failure(error_text(error), traceback.format_exc()))
    else:
        for job, wanted, rows in zip(block.jobs, block.wanted, computed, strict=True):
            kept = [rows[repetition - block.repetitions.start] for repetition in wanted]
            collectors[job.table].add(job, columns, wanted, kept)
        outcome.warnings.update(WARNINGS)
        return
    for part in parts:
        _attempt(part, collectors, outcome, edits)


def run_task(blocks: Sequence[Block]) -> Outcome:
    outcome, collectors = Outcome(), defaultdict[str, _Collector](_Collector)
    began, edits = time.perf_counter(), reads.generation()
    with one_thread(), warnings.catch_warnings(record=True) as caught:
        for block in blocks:
            start = time.perf_counter()
            _attempt(block, collectors, outcome, edits)
            outcome.seconds.append(time.perf_counter() - start)
            if time.perf_counter() - began > LONGEST_TASK:
                break
    outcome.warnings.update(("the engine", calls.warning_text(each)) for each in caught)
    outcome.rows = [each.pack(table) for table, each in collectors.items()]
    outcome.reads = {read for block in blocks for read in block.reads()}
    return outcome
