"""A simulation: the real scheduler and store, fed by 1,000 imagined workers.

A task takes its estimated time times a log-normal factor, and one in a hundred takes five times as
long. The workers' clock is virtual. It advances by the CPU time that the launcher really spends,
pickling included, plus 1 ms a task for Ray.
"""

import heapq
import pickle
import random
import time
import tomllib
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from benchmarks.flagship import GRID
from benchmarks.timing import print_table, time_text
from benchmarks.workloads import USUAL, blocks_of, outcomes_of
from mcengine.cluster.executor import Executor, Lost
from mcengine.grid.reading import read_grid
from mcengine.store.buffers import column
from mcengine.store.folder import Folder
from mcengine.study.console import Console
from mcengine.study.launching import Launch
from mcengine.study.session import Session
from mcengine.study.strategies.choice import rounds_of
from mcengine.tasks.backlog import Backlog
from mcengine.tasks.blocks import Outcome, Packed, Task

WORKERS = 1000
_DISPATCH_SECONDS = 1e-3


class Simulated(Executor):
    description = "a simulation"
    capacity = WORKERS

    def __init__(self) -> None:
        (outcome,) = outcomes_of(blocks_of(USUAL | {"d": 100, "repetitions": 1}))
        (self._template,) = outcome.rows
        self._rng, self._order = random.Random(0), count()
        self._running: list[tuple[float, int, Task, bytes]] = []
        self._mark = time.process_time()
        self.now = self.busy = self.launcher = self.last_submit = 0.0

    def charge(self, extra: float = 0.0) -> None:
        spent, self._mark = time.process_time() - self._mark + extra, time.process_time()
        self.now, self.launcher = self.now + spent, self.launcher + spent

    def _rows(self, task: Task) -> Packed:
        """With true keys, and with risks as hard to compress as real ones."""
        series = [
            (block.cell.id, job.stored_name, wanted)
            for block in task.blocks
            for job, wanted in zip(block.jobs, block.wanted, strict=True)
        ]
        cells, labels, spans = zip(*series, strict=True)
        repetitions = np.concatenate([np.arange(span[0], span[-1] + 1) for span in spans])
        risks = np.random.default_rng(self._rng.getrandbits(32)).random(len(repetitions))
        shared = _like(self._template.shared, cell=cells, method=labels)
        measured = _like(
            self._template.measured, repetition=repetitions, risk=risks, excess_risk=risks / 3
        )
        return Packed("risk", shared, list(map(len, spans)), measured)

    def submit(self, task: Task) -> None:
        pickle.dumps(task.blocks)
        self.charge(_DISPATCH_SECONDS)
        own = time.thread_time()
        pace = self._rng.lognormvariate(0, 0.3) * (5 if self._rng.random() < 0.01 else 1)
        seconds = [block.seconds * pace for block in task.blocks]
        answer = pickle.dumps(Outcome([self._rows(task)], seconds=seconds))
        heapq.heappush(self._running, (self.now + sum(seconds), next(self._order), task, answer))
        self.busy, self.last_submit = self.busy + sum(seconds), self.now
        self._mark += time.thread_time() - own  # imagining the rows is not the launcher's work

    def wait(self, timeout: float) -> list[tuple[Task, Outcome | Lost]]:
        self.charge()
        self.now, ended = max(self.now, self._running[0][0]), []
        while self._running and self._running[0][0] <= self.now:
            *_, task, answer = heapq.heappop(self._running)
            ended.append((task, pickle.loads(answer)))
        return ended

    def close(self) -> None:
        self._running.clear()


class _Silent(Console):
    def notice(self, text: str) -> None:
        """Tasks run on the virtual clock, so the real one would call them overdue."""


def _like(template: pa.RecordBatch, **columns: object) -> pa.RecordBatch:
    (length,) = {len(values) for values in columns.values()}
    batch = template.take(np.zeros(length, int))
    for name, values in columns.items():
        index = batch.schema.get_field_index(name)
        batch = batch.set_column(index, name, column(values, batch.schema.field(name).type))
    return batch


def _simulate(name: str, keys: dict[str, object]) -> list[str]:
    grid = read_grid(keys)
    with TemporaryDirectory() as out, (folder := Folder(Path(out))).locked():
        console, first = _Silent(progress=False), next(rounds_of(grid, folder.tables))
        Session(folder, console).begin(grid, first)
        tables, executor = folder.tables(), Simulated()
        backlog = Backlog(first.experiments, first.repetitions, tables)
        Launch(folder, console).execute(backlog, executor)
        executor.charge()
        assert folder.tables()["risk"].row_count == backlog.rows_missing
    return [
        name,
        f"{backlog.rows_missing:,}",
        time_text(executor.now),
        f"{executor.busy / WORKERS / executor.now:.0%}",
        time_text(executor.now - executor.last_submit),
        f"{backlog.rows_missing / executor.launcher:,.0f}",
        f"{executor.busy / executor.launcher:,.0f}",
    ]


def main() -> None:
    flagship = tomllib.loads(GRID.read_text(encoding="utf-8"))
    correlated = USUAL | {"d": [100, 1000], "n": [1000, 10_000], "covariance": "ar1"}
    correlated |= {"correlation": {"from": 0.0, "to": 0.9, "points": 100}}
    studies = {
        "flagship, 40,000 repetitions": flagship | {"repetitions": 40_000},
        "`ar1`, d and n to 1000 and 10,000": correlated | {"repetitions": 4000},
    }
    columns = ["study", "rows", "time", "workers busy", "idle tail", "launcher's rows/s"]
    print_table([*columns, "cores it can feed"], (_simulate(*each) for each in studies.items()))
