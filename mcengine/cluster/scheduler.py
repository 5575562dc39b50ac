"""Packs blocks into tasks, keeps a bounded number in flight, and retries those that were lost.

Only the launcher retries, and it takes one outcome per task. That is why no row arrives twice.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence

from mcengine.cluster.executor import Executor, Lost
from mcengine.cluster.watch import Watch
from mcengine.tasks.blocks import Block, Outcome, Task

_TASK_SECONDS = 2.0
_SHORTEST_TASK_SECONDS = 0.03
# What a task costs the launcher, which all workers must get theirs from in turn.
_LAUNCH_SECONDS = 1.5e-3
_ATTEMPTS = 3
# A method that kills its worker in this many blocks of a cell, and ends none, is given up there.
_HOPELESS_BLOCKS = 3
_TICK_SECONDS = 0.5


class Scheduler:
    """`deliver` gets each outcome with the number of rows that it settles, stored or failed."""

    def __init__(
        self,
        executor: Executor,
        blocks: Iterator[Block],
        rows: int,
        deliver: Callable[[Outcome, int], None],
        tick: Callable[[], None],
        watch: Watch | None = None,
    ) -> None:
        self._executor, self._blocks, self._deliver, self._tick = executor, blocks, deliver, tick
        self._unpacked_rows = rows
        self._watch = watch or Watch(executor, {}, 0.0)
        self._flying: set[Task] = set()
        self._returned: deque[Block] = deque()
        self._retries: deque[Task] = deque()
        # Measured and estimated seconds by kind of block, with the past fading.
        self._pace: dict[Hashable, tuple[float, float]] = {}
        self._killed: Counter[Hashable] = Counter()
        self._survived: set[Hashable] = set()
        self._suspects: set[Hashable] = set()

    def run(self) -> None:
        while True:
            while len(self._flying) < self._executor.capacity and (task := self._next_task()):
                self._executor.submit(task)
                self._watch.submitted(task, self._expected(task.blocks))
                self._flying.add(task)
            if not self._flying:
                return
            for task, result in self._executor.wait(_TICK_SECONDS):
                self._flying.remove(task)
                if isinstance(result, Lost):
                    self._watch.ended(task, [])
                    self._retry(task, result)
                else:
                    self._watch.ended(task, result.seconds)
                    self._accept(task, result)
            self._tick()

    def _cost(self, block: Block) -> float:
        measured, estimated = self._pace.get(_kind(block), (2.0, 1.0))
        return block.seconds * measured / estimated

    def _expected(self, blocks: Sequence[Block]) -> float:
        return sum(map(self._cost, blocks))

    def _next_block(self) -> Block | None:
        return self._returned.popleft() if self._returned else next(self._blocks, None)

    def _next_task(self) -> Task | None:
        while True:
            while self._retries:
                task = self._retries.popleft()
                if not self._give_up(task):
                    return task
            if blocks := self._pack():
                return Task(blocks)
            if not self._retries:
                return None

    def _must_wait(self) -> bool:
        """Users' code may never return, so it may not queue ahead of built-in work handed back."""
        if len(self._flying) < self._executor.cores:
            return False
        return any(not task.blocks[0].user_code for task in self._flying)

    def _pack(self) -> list[Block]:
        blocks: list[Block] = []
        total, owners, capacity = 0.0, set(), self._executor.capacity
        shortest = max(_SHORTEST_TASK_SECONDS, _LAUNCH_SECONDS * capacity)
        while block := self._next_block():
            owners.add(_owner(block))
            if len(owners) > 1 or (any(owners) and self._must_wait()):
                self._returned.appendleft(block)
                break
            self._unpacked_rows -= (rows := block.rows)
            if self._suspects and not self._suspects.isdisjoint(_keys(block)):
                self._retries += [Task([part]) for part in block.by_job()]
                break
            cost = self._cost(block)
            blocks.append(block)
            total += cost
            # Tasks shrink towards the end, so that all workers finish together.
            left = self._unpacked_rows * cost / rows / capacity
            if total >= min(_TASK_SECONDS, max(left / 3, shortest)):
                break
        return blocks

    def _accept(self, task: Task, outcome: Outcome) -> None:
        finished = task.blocks[: len(outcome.seconds)]
        for block, seconds in zip(finished, outcome.seconds, strict=True):
            measured, estimated = self._pace.get(kind := _kind(block), (0.0, 0.0))
            self._pace[kind] = 0.95 * measured + seconds, 0.95 * estimated + block.seconds
            if self._suspects:
                self._survived.update(self._suspects.intersection(_keys(block)))
        unfinished = task.blocks[len(finished) :]
        self._returned.extendleft(reversed(unfinished))
        self._unpacked_rows += sum(block.rows for block in unfinished)
        self._deliver(outcome, sum(block.rows for block in finished))

    def _retry(self, task: Task, lost: Lost) -> None:
        """A lost task is taken apart until the block and the method at fault run alone."""
        if task.excused < lost.excuses:
            self._retries.append(Task(task.blocks, task.losses, task.excused + 1))
            return
        parts = [part for block in task.blocks for part in block.by_job()]
        if len(parts) > 1:
            self._retries += [Task([part], excused=task.excused) for part in parts]
            return
        self._suspects.update(keys := _keys(parts[0]))
        if task.losses + 1 < _ATTEMPTS:
            self._retries.appendleft(Task(parts, task.losses + 1, task.excused))
        elif parts[0].user_code and (rows := parts[0].parts()):
            # Users' code may crash on some data sets only, so each gets one more try alone.
            self._retries += [Task([row], _ATTEMPTS - 1, task.excused) for row in rows]
        else:
            self._killed.update(keys)
            why = f" ({lost.summary})" if lost.summary else ""
            self._fail(parts[0], f"its worker died {_ATTEMPTS} times{why}", lost.cause)

    def _give_up(self, task: Task) -> bool:
        """Only a job that runs alone: an excused task comes back whole, with innocent ones."""
        key, *others = (key for block in task.blocks for key in _keys(block))
        if others or self._killed[key] < _HOPELESS_BLOCKS or key in self._survived:
            return False
        self._fail(task.blocks[0], "not tried, since its worker died on every earlier try", "")
        return True

    def _fail(self, block: Block, error: str, detail: str) -> None:
        self._watch.given_up(block)
        self._deliver(Outcome(failures=[block.failure(error, detail)]), block.rows)


def _keys(block: Block) -> list[Hashable]:
    return [(block.cell, block.seed, job) for job in block.jobs]


def _owner(block: Block) -> Hashable:
    """A task holds built-in work, or else the work of one of the user's methods."""
    method = block.jobs[0].method
    return method.name if method.user_code else block.user_code


def _kind(block: Block) -> Hashable:
    return block.cell.model, block.cell.covariance, block.cell.mechanism, block.jobs
