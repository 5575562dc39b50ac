"""What the tasks so far say about the rest: the time left, and which task is overdue."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from mcengine.cluster.executor import Executor
from mcengine.tasks.blocks import Block, Task

# A task is overdue once it has taken this long, and this many times its estimate.
_OVERDUE_SECONDS = 30.0
_OVERDUE_FACTOR = 10.0
_FADE = 0.95


@dataclass(frozen=True)
class Overdue:
    task: Task
    seconds: float
    expected: float


@dataclass(slots=True)
class _Tally:
    """Sums over the finished blocks of a job, with the past fading."""

    rows: float = 0.0
    estimated: float = 0.0
    measured: float = 0.0


class Watch:
    """The scheduler tells it of each task, and another thread may ask at any time.

    `rows` counts the rows to do by stored name, and `work` is their estimated seconds.
    """

    def __init__(
        self,
        executor: Executor,
        rows: Mapping[str, int],
        work: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._executor, self._work, self._clock = executor, work, clock
        self._lock = threading.Lock()
        self._rows_left = Counter(rows)
        self._tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
        # The seconds expected of each task, and for those at work also when they began.
        self._queued: dict[Task, float] = {}
        self._running: dict[Task, tuple[float, float]] = {}
        # Seconds for which tasks held a core, and seconds for which they computed.
        self._held = self._computed = 0.0

    def submitted(self, task: Task, expected: float) -> None:
        with self._lock:
            self._queued[task] = expected
            self._promote()

    def _promote(self) -> None:
        """Ray does not say when a task begins, so the oldest count as those at work."""
        while self._queued and len(self._running) < self._executor.cores:
            task = next(iter(self._queued))
            self._running[task] = self._queued.pop(task), self._clock()

    def ended(self, task: Task, seconds: Sequence[float]) -> None:
        """`seconds` has an entry for each block that was finished."""
        with self._lock:
            self._queued.pop(task, None)
            now = self._clock()
            _, began = self._running.pop(task, (0.0, now))
            self._promote()
            # A worker's first task also pays for its start, which says nothing about the rest.
            if seconds and self._tallies:
                self._held = _FADE * self._held + now - began
                self._computed = _FADE * self._computed + sum(seconds)
            for block, measured in zip(task.blocks, seconds, strict=False):
                self._settle(block)
                for job, wanted in zip(block.jobs, block.wanted, strict=True):
                    tally = self._tallies[job.stored_name]
                    tally.rows = _FADE * tally.rows + len(wanted)
                    tally.estimated = _FADE * tally.estimated + block.seconds / len(block.jobs)
                    tally.measured = _FADE * tally.measured + measured / len(block.jobs)

    def given_up(self, block: Block) -> None:
        with self._lock:
            self._settle(block)

    def _settle(self, block: Block) -> None:
        self._work -= block.seconds
        for job, wanted in zip(block.jobs, block.wanted, strict=True):
            self._rows_left[job.stored_name] -= len(wanted)

    def work_left(self) -> float:
        """In seconds of one core. A method that has not been timed is taken at its estimate.

        A timed method's rows cost what its last rows did. Costly cells go first, so that is too
        much wherever it exceeds the estimate of all that is left, and is then scaled down.
        """
        with self._lock:
            estimated = measured = 0.0
            for name, tally in self._tallies.items():
                share = max(self._rows_left[name], 0) / tally.rows
                estimated += share * tally.estimated
                measured += share * tally.measured
            work = max(self._work, 0.0)
        return measured * work / estimated if estimated > work else measured + work - estimated

    def seconds_left(self) -> float | None:
        """None while a method is at work that has never been timed, or a task is overdue."""
        if self.overdue():
            return None
        work = self.work_left()
        with self._lock:
            jobs = {job.stored_name for task in self._running for job in task.blocks[-1].jobs}
            if not jobs or not jobs <= self._tallies.keys():
                return None
            now, overhead = self._clock(), self._held / self._computed if self._computed else 1.0
            done = sum(min(now - began, expected) for expected, began in self._running.values())
            rows = self._rows_left.total()
        return max(work * max(overhead, 1.0) - done, 0.0) / max(min(self._executor.cores, rows), 1)

    def overdue(self) -> list[Overdue]:
        with self._lock:
            # A cluster may have gained cores, or lost those that the tasks were on.
            while len(self._running) > self._executor.cores:
                task, (expected, _) = self._running.popitem()
                self._queued = {task: expected} | self._queued
            self._promote()
            now = self._clock()
            return [
                Overdue(task, now - began, expected)
                for task, (expected, began) in self._running.items()
                if now - began > max(_OVERDUE_SECONDS, _OVERDUE_FACTOR * expected)
            ]
