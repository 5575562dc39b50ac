"""Tasks on Ray: where they may run, how many to ask for, and whose fault a lost one is."""

import logging
import math
import pickle
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar
from uuid import uuid4

from mcengine.cluster.executor import Executor, Lost
from mcengine.cluster.node import Order
from mcengine.cluster.pool import usable_cores
from mcengine.cluster.ray_connection import connection, patience, within
from mcengine.cluster.ray_nodes import Nodes
from mcengine.cluster.shipping import package_archive, remote_entry
from mcengine.errors import Error
from mcengine.messages import plural
from mcengine.tasks.blocks import Outcome, Task
from mcengine.tasks.costs import BASE_BYTES, peak_bytes
from mcengine.tasks.forecast import size_text
from mcengine.usercode.data_files import DataFile

_T = TypeVar("_T")
_CHECK_SECONDS = 2.0
_NOTICE_SECONDS = 60.0
# An autoscaler may need this long to bring a node on which a task fits.
_LARGER_NODE_SECONDS = 600.0
# A new node takes about a minute to start, so a core with less work than that is not worth asking.
_SECONDS_PER_CORE = 60.0
# An autoscaler looks at no more waiting tasks than this in one round.
_MOST_WAITING = 1000
# Ray queues each size apart, so a few sizes schedule faster than many.
_MEMORY_STEP = 50_000_000
_OUT_OF_MEMORY_EXCUSES = 3
# Not without end, since a task may be what brings its nodes down.
_DEAD_NODE_EXCUSES = 10


@dataclass(frozen=True)
class _Request:
    task: Task
    memory: int
    avoided: frozenset[str] = frozenset()


class RayExecutor(Executor):
    def __init__(self, address: str, workers: int | None, notify: Callable[[str], None]) -> None:
        self._workers, self._notify, self._private = workers, notify, address == "local"
        self._patience, self._run_id = patience(), uuid4().hex
        self._nodes, self._sent, self._held = Nodes(), dict[Any, _Request](), list[_Request]()
        self._cpus = self._room = self._wanted = 0
        self._checked = self._all_fitted = time.monotonic()
        self._told = -math.inf
        self._files: dict[DataFile, Any] = {}
        self._cleanup = ExitStack()
        try:
            joined = connection(address, workers or usable_cores(), notify)
            self._ray = self._cleanup.enter_context(joined)
            self._archive = self._ray.put(package_archive())
            # The launcher counts the retries: Ray's own may run a task twice, or for ever.
            self._run = self._ray.remote(max_retries=0, num_cpus=1)(remote_entry())
            self._variant = lru_cache(maxsize=256)(self._with_options)
            self._check_cluster()
        except BaseException:
            self.close()
            raise
        self._first_cpus = self._cpus
        place = {"local": "a private Ray", "auto": "the Ray cluster"}
        cores = plural(self._cpus, "core")
        self.description = f"{place.get(address, f'Ray at {address}')}, with {cores}"

    def expect(self, work: float) -> None:
        self._wanted = 0 if self._private else math.ceil(work / _SECONDS_PER_CORE)

    @property
    def capacity(self) -> int:
        """Waiting tasks are the demand that an autoscaler sees.

        Unlike `request_resources`, that demand ends with the launcher and overwrites nobody's.
        """
        # A few spare tasks hide the round trip, but a cluster that grows would chase them for ever.
        spare = max(1, self._cpus // 4) if self._cpus <= self._first_cpus else 0
        wanted = min(self._wanted, self._cpus + _MOST_WAITING)
        return self._workers or max(self._cpus + spare, wanted)

    @property
    def cores(self) -> int:
        return min(self._room, self.capacity)

    def submit(self, task: Task) -> None:
        peak = max(peak_bytes(b.cell, b.jobs, len(b.repetitions)) for b in task.blocks)
        self._send(_Request(task, math.ceil(peak / _MEMORY_STEP) * _MEMORY_STEP))

    def _send(self, request: _Request) -> None:
        """To any node that is not resting. If only resting ones fit, the task is held back."""
        memory, resting = request.memory, self._nodes.resting()
        if resting and self._nodes.room(memory) and not self._nodes.room(memory, resting):
            self._held.append(request)
            return
        avoided, task = resting, request.task
        # A node that is short of memory is always free, so it would get the same task again.
        if (task.excused or task.losses) and self._nodes.room(memory, self._nodes.recovering()):
            avoided = self._nodes.recovering()
        order = pickle.dumps(Order.of(task.blocks, self._run_id))
        files = {file.digest: self._stored(file) for b in task.blocks for file in b.data_files}
        try:
            reference = self._variant(memory, avoided).remote(self._archive, order, files)
        except Exception as error:
            raise _head_lost(error) from None
        self._sent[reference] = _Request(task, memory, avoided)

    def _stored(self, file: DataFile) -> Any:
        """A data file goes to the cluster once, and a worker fetches it when it first needs it."""
        if file not in self._files:
            content = file.content()
            self._files[file] = self._ask(lambda: self._ray.put(content))
        return self._files[file]

    def _with_options(self, memory: int, avoided: frozenset[str]) -> Any:
        if not avoided:
            return self._run.options(memory=memory)
        selector = {"ray.io/node-id": f"!in({','.join(sorted(avoided))})"}
        return self._run.options(memory=memory, label_selector=selector)

    def wait(self, timeout: float) -> list[tuple[Task, Outcome | Lost]]:
        if time.monotonic() - self._checked > _CHECK_SECONDS:
            self._check_cluster()
        held, self._held = self._held, []
        for request in held:
            self._send(request)
        if not self._sent:
            time.sleep(timeout)
            return []
        answers = self._ask(lambda: self._collect(timeout))
        if any(isinstance(answer, Exception) for _, answer in answers):
            self._look_at_nodes()  # a dead head is not the task's fault
        ended: list[tuple[Task, Outcome | Lost]] = []
        for reference, answer in answers:
            if isinstance(answer, str):
                raise Error(f"Ray {answer}. Install the same versions on every node.")
            result = self._judge(answer) if isinstance(answer, Exception) else pickle.loads(answer)
            ended.append((self._sent.pop(reference).task, result))
        return ended

    def _collect(self, timeout: float) -> list[tuple[Any, bytes | str | Exception]]:
        references = list(self._sent)
        ready, _ = self._ray.wait(references, timeout=timeout)
        if ready and len(references) > 8:
            ready, _ = self._ray.wait(references, num_returns=len(references), timeout=0)
        answers = []
        for reference in ready:
            try:
                answers.append((reference, self._ray.get(reference)))
            except self._ray.exceptions.RayError as error:
                answers.append((reference, error))
        return answers

    def _judge(self, error: Exception) -> Lost:
        kinds, cause = self._ray.exceptions, f"{type(error).__name__}: {error}"
        if isinstance(error, kinds.OutOfMemoryError):
            for key in self._nodes.live.keys() & re.findall(r"\b[0-9a-f]{56}\b", cause):
                if seconds := self._nodes.rest(key):
                    self._notify(
                        f"The Ray node {self._nodes.live[key].address} ran out of memory and "
                        f"killed a task. It gets no new tasks for {seconds:.0f} s."
                    )
            return Lost(cause, _OUT_OF_MEMORY_EXCUSES, "its node ran out of memory")
        if isinstance(
            error, kinds.NodeDiedError | kinds.LocalRayletDiedError | kinds.ObjectLostError
        ):
            return Lost(cause, _DEAD_NODE_EXCUSES, "its node was lost")
        return Lost(cause)

    def _ask(self, question: Callable[[], _T]) -> _T:
        def silent() -> None:
            self._notify(f"The Ray head is silent; waiting up to {self._patience:.0f} s for it.")

        try:
            return within(self._patience, question, silent)
        except Exception as error:
            raise _head_lost(error) from None

    def _look_at_nodes(self) -> None:
        self._nodes.update(self._ask(self._ray.nodes))
        self._cpus = sum(node.cores for node in self._nodes.live.values())

    def _check_cluster(self) -> None:
        self._look_at_nodes()
        self._checked = time.monotonic()
        for reference, request in list(self._sent.items()):
            # The nodes that it was sent to are gone, and it would wait for ever beside the others.
            if request.avoided and self._is_stranded(request):
                self._ask(lambda: self._ray.cancel(reference, force=True))  # noqa: B023
                self._held.append(self._sent.pop(reference))
        sizes = [request.memory for request in (*self._sent.values(), *self._held)]
        sizes = sizes or [int(BASE_BYTES)]
        self._room = self._nodes.room(sizes[0])
        self._check_fit(max(sizes) if self._sent else 0)

    def _is_stranded(self, request: _Request) -> bool:
        room = self._nodes.room
        return not room(request.memory, request.avoided) and room(request.memory) > 0

    def _check_fit(self, memory: float) -> None:
        largest = max((node.memory for node in self._nodes.live.values()), default=None)
        if largest is None or largest >= memory:
            self._all_fitted = self._checked
            if largest is None:
                self._remind("The Ray cluster has no workers yet; waiting for one to join.")
            return
        lack = (
            f"A task needs {size_text(memory)}, and the largest Ray node offers "
            f"{size_text(largest)}."
        )
        if self._private or self._checked - self._all_fitted > _LARGER_NODE_SECONDS:
            raise Error(f"{lack} Add a larger node, or lower n or d.")
        self._remind(f"{lack} Waiting up to {_LARGER_NODE_SECONDS / 60:.0f} minutes for another.")

    def _remind(self, text: str) -> None:
        if self._checked - self._told >= _NOTICE_SECONDS:
            self._notify(text)
            self._told = self._checked

    def close(self) -> None:
        def cancel() -> None:
            for reference in self._sent:
                self._ray.cancel(reference, force=True)

        try:
            within(3, cancel)
        except Exception as error:
            logging.getLogger(__name__).debug("tasks were not cancelled: %s", error)
        self._sent, self._held = {}, []
        self._cleanup.close()


def _head_lost(error: Exception) -> Error:
    return Error(
        f"Lost the Ray cluster ({type(error).__name__}: {str(error).strip()[:200]}). Finished rows "
        "are stored. Start the cluster again, and run the same command to resume."
    )
