"""What a run would take, from a short calibration. It writes nothing."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from typing import Any

import numpy as np

from mcengine.cluster.pool import usable_cores
from mcengine.cluster.sandbox import Sandbox
from mcengine.errors import BadValue
from mcengine.grid.inputs import Caller, in_this_process
from mcengine.grid.reading import Grid
from mcengine.messages import headline, plural
from mcengine.store.folder import Folder, fault_notices
from mcengine.store.superseding import without
from mcengine.study.archive.opening import open_grid
from mcengine.study.archive.stale import known_causes, listed_causes
from mcengine.study.arguments import (
    TRIAL_SECONDS,
    GridSource,
    check_workers,
    memory_bytes,
    results_path,
)
from mcengine.study.checking import refuse_mistakes
from mcengine.study.strategies.choice import rounds_of
from mcengine.tasks.backlog import Backlog
from mcengine.tasks.blocks import Block
from mcengine.tasks.forecast import check_memory, fallback_warnings
from mcengine.tasks.worker import run_task

_CALIBRATION_SECONDS = 4.0
_LONGEST_TRIAL_SECONDS = 3.0
_MOST_TRIALS = 64
_START_SECONDS = 0.6


@dataclass(frozen=True)
class Plan:
    # Name, cells, rows stored and rows to do. A shared cell's rows count once.
    experiments: list[tuple[str, int, int, int]]
    rows_to_do: int
    seconds: float
    workers: int
    peak_bytes: float
    notices: list[str]


def plan(
    grid: GridSource,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    memory: str | float = "2GB",
    timeout: float | None = None,
) -> Plan:
    """`timeout` limits each trial of users' code, which runs in a process of its own."""
    check_workers(workers)
    with Sandbox(timeout or TRIAL_SECONDS) as caller:
        folder = Folder(results_path(grid, out))
        return _plan(open_grid(grid, caller), folder, workers, memory, caller)


def _plan(
    parsed: Grid, folder: Folder, workers: int | None, memory: str | float, caller: Caller
) -> Plan:
    budget = memory_bytes(memory)
    check_memory(parsed.without_searches, budget)
    tables, stale = folder.tables(), Counter[str]()
    if reason := known_causes(folder, parsed.experiments):
        tables, stale = without(folder, reason)
    # The rounds that are stored lead to the first that is not.
    for asked in rounds_of(parsed, lambda: tables, budget):
        if (backlog := Backlog(asked.experiments, asked.repetitions, tables)).rows_missing:
            break
    peak = check_memory(replace(parsed, experiments=list(asked.experiments)), budget)
    notices = [
        *parsed.notices(),
        *fallback_warnings(parsed.without_searches),
        *fault_notices(tables),
    ]
    if stale:
        notices.append(
            f"{plural(stale.total(), 'stored row')} will be set aside:{listed_causes(stale)}"
        )
    if backlog.rows_unused:
        notices.append(f"this grid does not ask for {plural(backlog.rows_unused, 'stored row')}")
    if asked.unfinished:
        notices.append("only the next round is counted, since the later ones depend on its rows")
    counts: dict[str, Any] = defaultdict(int)
    for each, wanted, missing in zip(
        asked.experiments, backlog.wanted, backlog.missing, strict=True
    ):
        counts[each.name] += np.array([len(each.cells), (wanted - missing).sum(), missing.sum()])
    lines: list[Any] = [(name, *map(int, numbers)) for name, numbers in counts.items()]
    workers = workers or usable_cores()
    notices += refuse_mistakes(parsed, tables, caller)
    seconds, trials = 0.0, _Trials(caller)
    if backlog.rows_missing:
        seconds = _START_SECONDS + _core_seconds(backlog, trials) / workers
    notices += [f"{method} failed in a trial: {error}" for method, error in trials.errors.items()]
    return Plan(lines, backlog.rows_missing, seconds, workers, peak, notices)


def _core_seconds(backlog: Backlog, trials: "_Trials") -> float:
    """Times cells drawn in proportion to their rough cost, and scales the rough total by that."""
    owners, positions, work = backlog.open_cells
    cumulative, ratios, began = np.cumsum(work), [], time.perf_counter()

    @cache
    def ratio(index: int) -> float:
        paces, cost = {}, 0.0
        for block in backlog.blocks_of(owners[index], positions[index], work[index]):
            if block.jobs not in paces:
                paces[block.jobs] = trials.pace(block)
            cost += paces[block.jobs] * block.seconds
        return float(cost / work[index])

    for trial in range(_MOST_TRIALS):
        # Golden-ratio steps spread the trials evenly, however early they stop.
        place = (0.5 + trial * 0.6180339887) % 1 * cumulative[-1]
        ratios.append(ratio(int(np.searchsorted(cumulative, place))))
        if time.perf_counter() - began > _CALIBRATION_SECONDS and trial >= 3:
            break
    return float(np.mean(ratios) * cumulative[-1])


class _Trials:
    """Times blocks. `errors` gets the cause of each job that fails, hangs or crashes."""

    def __init__(self, caller: Caller) -> None:
        self.errors: dict[str, str] = {}
        self._guard = caller
        self._warm: set[object] = set()
        self._stopped: set[object] = set()

    def pace(self, block: Block) -> float:
        """Measured over estimated seconds. A block that cannot be tried counts as estimated."""
        kind = block.cell.model, block.cell.mechanism, block.jobs
        if block.seconds > _LONGEST_TRIAL_SECONDS or kind in self._stopped:
            return 1.0
        call = self._guard if block.user_code else in_this_process
        try:
            if kind not in self._warm:  # the first call pays for imports
                self._warm.add(kind)
                first = block.repetitions[:1]
                small = replace(block, repetitions=first, wanted=(first,) * len(block.jobs))
                call("a trial", run_task, [small])
            outcome = call("a trial", run_task, [block])
        except BadValue as error:
            self._stopped.add(kind)
            self._warm.clear()
            self.errors[" or ".join(job.stored_name for job in block.jobs)] = f"it {error}"
            return 1.0
        self.errors.update({each.method: headline(each.error) for each in outcome.failures})
        return outcome.seconds[0] / block.seconds
