"""What the scheduler asks of a backend, and the backend that stays in this process."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from mcengine.cluster.time_limit import end_supervision, run_within_limit
from mcengine.tasks.blocks import Block, Outcome, Task
from mcengine.tasks.worker import run_task


@dataclass(frozen=True)
class Lost:
    """The worker died before it answered."""

    cause: str
    # How often a task may be lost in this way before it is blamed.
    excuses: float = 0
    # A few words for the user, where more is known than that the worker died.
    summary: str = ""


def perform(blocks: Sequence[Block]) -> Outcome:
    """What every backend calls in its workers."""
    return run_task(blocks) if blocks[0].timeout is None else run_within_limit(blocks)


class Executor(ABC):
    description: str

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many tasks to keep in flight. It may change during a run."""

    @property
    def cores(self) -> int:
        """How many of the tasks in flight can be at work. The others queue."""
        return self.capacity

    def expect(self, work: float) -> None:  # noqa: B027
        """The seconds of one core that are left to do, for a backend that can grow."""

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    @abstractmethod
    def wait(self, timeout: float) -> list[tuple[Task, Outcome | Lost]]:
        """The tasks that have ended, each exactly once; none if the time runs out first."""

    @abstractmethod
    def close(self) -> None:
        """Stops all work at once."""


class InProcess(Executor):
    description = "this process"

    def __init__(self) -> None:
        self._tasks: list[Task] = []

    @property
    def capacity(self) -> int:
        return 1

    def submit(self, task: Task) -> None:
        self._tasks.append(task)

    def wait(self, timeout: float) -> list[tuple[Task, Outcome | Lost]]:
        task = self._tasks.pop()
        return [(task, perform(task.blocks))]

    def close(self) -> None:
        self._tasks.clear()
        end_supervision()
