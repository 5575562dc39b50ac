"""Local worker processes.

Each worker has an executor to itself. One shared executor would fail every task in flight when any
worker dies, and nobody could tell which task was to blame.
"""

import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from mcengine.cluster.executor import Executor, Lost, perform
from mcengine.cluster.guard import Guard, clear, settle_in
from mcengine.cluster.log import forgive_lost_log
from mcengine.messages import plural
from mcengine.tasks.blocks import Outcome, Task

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def usable_cores() -> int:
    """Within the affinity mask, the cgroup's quota and Slurm's allocation."""
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    cores: int = cpu_count()
    return max(1, min(cores, int(slurm))) if slurm.isdecimal() else cores


def _serve(folder: Path, launcher: int) -> None:
    """The launcher alone answers signals, and no worker outlives it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    forgive_lost_log()
    try:
        settle_in(folder, launcher)
    except (FileNotFoundError, psutil.NoSuchProcess):  # the run ended while this worker started
        os._exit(1)


@contextmanager
def _hangup_blocked() -> Iterator[None]:
    """Loky's helper process inherits the mask. If SIGHUP killed it, it would print tracebacks."""
    with ExitStack() as restore:
        if sys.platform != "win32":
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


class Worker:
    def __init__(self, guard: Guard) -> None:
        self.folder = guard.new_folder()
        with _hangup_blocked():
            self.executor = ProcessPoolExecutor(
                1, initializer=_serve, initargs=(self.folder, os.getpid()), env=ONE_THREAD
            )

    def end(self) -> None:
        """With all that it started, and its temporary files."""
        self.executor.shutdown(wait=True, kill_workers=True)
        clear(self.folder)


class Pool(Executor):
    def __init__(self, workers: int) -> None:
        self.description = plural(workers, "local worker")
        self._size, self._guard = workers, Guard()
        self._idle: list[Worker] = []
        self._busy: dict[Future[Outcome], tuple[Task, Worker]] = {}

    @property
    def capacity(self) -> int:
        return self._size

    def submit(self, task: Task) -> None:
        while True:
            worker = self._idle.pop() if self._idle else Worker(self._guard)
            try:
                self._busy[worker.executor.submit(perform, task.blocks)] = task, worker
            except BrokenProcessPool:  # it died while idle
                worker.end()
            else:
                return

    def wait(self, timeout: float) -> list[tuple[Task, Outcome | Lost]]:
        ended: list[tuple[Task, Outcome | Lost]] = []
        for future in wait(self._busy, timeout, FIRST_COMPLETED).done:
            task, worker = self._busy.pop(future)
            if (error := future.exception()) is None:
                ended.append((task, future.result()))
                self._idle.append(worker)
            else:
                ended.append((task, Lost(" ".join(str(error).split()))))
                worker.end()
        return ended

    def close(self) -> None:
        for worker in [*self._idle, *(worker for _, worker in self._busy.values())]:
            worker.executor.shutdown(wait=True, kill_workers=True)
        self._idle, self._busy = [], {}
        self._guard.close()
