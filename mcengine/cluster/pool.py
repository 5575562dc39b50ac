"""Local worker processes, each with one task at a time, so that a death names its task."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from importlib import import_module
from typing import Any, TypeVar

from loky import cpu_count

from mcengine.cluster.executor import Executor, Lost, perform
from mcengine.cluster.guard import Guard
from mcengine.cluster.sandbox import Worker
from mcengine.messages import plural
from mcengine.tasks.blocks import Outcome, Task

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def usable_cores() -> int:
    """Within the affinity mask, the cgroup's quota and Slurm's allocation."""
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    cores: int = cpu_count()
    return max(1, min(cores, int(slurm))) if slurm.isdecimal() else cores


class Pool(Executor):
    def __init__(self, workers: int) -> None:
        self.description = plural(workers, "local worker")
        self._size, self._guard = workers, Guard()
        self._started: list[Worker] = []
        self._idle: list[Worker] = []
        self._busy: dict[Future[Outcome], tuple[Task, Worker]] = {}

    @property
    def capacity(self) -> int:
        return self._size

    def submit(self, task: Task) -> None:
        while self._idle and not self._idle[-1].alive:
            self._idle.pop().end()
        worker = self._idle.pop() if self._idle else self._start_worker()
        self._busy[worker.submit(perform, task.blocks)] = task, worker

    def _start_worker(self) -> Worker:
        self._started.append(worker := Worker(self._guard))
        return worker

    def wait(self, timeout: float) -> list[tuple[Task, Outcome | Lost]]:
        ended: list[tuple[Task, Outcome | Lost]] = []
        for future in wait(self._busy, timeout, FIRST_COMPLETED).done:
            task, worker = self._busy.pop(future)
            if (error := future.exception()) is None:
                ended.append((task, future.result()))
                self._idle.append(worker)
            else:
                ended.append((task, Lost(f"{type(error).__name__}: {error}")))
                worker.end()
        return ended

    def close(self) -> None:
        self._guard.close()  # which ends them all in one search
        while self._started:
            self._started.pop().end()


class Helpers:
    """Processes for a report. They start at once, and import `module` while the caller goes on."""

    def __init__(self, workers: int, module: str) -> None:
        self._slots: list[tuple[Future[Any], Worker]] = []
        with ExitStack() as held:
            guard = held.enter_context(closing(Guard()))
            for _ in range(workers):
                held.callback((worker := Worker(guard)).end)
                self._slots.append((worker.submit(_load, module), worker))
            self._slots *= 2  # so that each has a next item while the caller is busy
            self._held = held.pop_all()

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """Items are drawn as work proceeds, and done here when no helper is free."""
        results: list[Future[_Result]] = []
        for item in items:
            if free := next((slot for slot in self._slots if slot[0].done()), None):
                self._slots.remove(free)
                results.append(free[1].submit(function, item))
                self._slots.append((results[-1], free[1]))
            else:
                results.append(Future())
                results[-1].set_result(function(item))
        return [future.result() for future in results]

    def close(self) -> None:
        self._held.close()


def _load(module: str) -> None:
    import_module(module)
