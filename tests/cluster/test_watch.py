"""The time left and overdue tasks, against a simulation whose true end is known."""

import heapq
import threading
from itertools import count

import pytest

from mcengine.cluster import watch as watch_module
from mcengine.cluster.executor import Executor
from mcengine.cluster.scheduler import Scheduler
from mcengine.cluster.watch import Watch
from mcengine.engine.block import Job
from mcengine.engine.methods.bayes import Bayes
from mcengine.engine.methods.lda import LDA
from mcengine.study.console import Console
from mcengine.tasks.blocks import Block, Outcome, Task
from tests.support.kernels import cell_of
from tests.support.runs import run_here, stored

FAST, SLOW = Job(LDA()), Job(Bayes())


class Timed(Executor):
    """Two cores on a virtual clock. The slow job takes 100 times its estimate."""

    capacity = 2

    def __init__(self):
        self.now, self.flying, self.order = 0.0, [], count()

    def submit(self, task):
        seconds = []
        for block in task.blocks:
            if sum(seconds) < 3:
                seconds.append(block.seconds * (100 if SLOW in block.jobs else 1))
        heapq.heappush(self.flying, (self.now + sum(seconds), next(self.order), task, seconds))

    def wait(self, timeout):
        self.now = min(self.now + timeout, self.flying[0][0])
        if self.now < self.flying[0][0]:
            return []
        *_, task, seconds = heapq.heappop(self.flying)
        return [(task, Outcome(seconds=seconds))]

    def close(self):
        self.flying.clear()


def blocks_of(job, number, seconds, d=5):
    spans = [range(start, start + 1) for start in range(number)]
    return [Block(cell_of(d), 0, (job,), span, (span,), seconds) for span in spans]


@pytest.mark.parametrize(
    "blocks",
    [
        blocks_of(SLOW, 40, 0.05) + blocks_of(FAST, 400, 0.5),
        blocks_of(FAST, 1, 0.001) + blocks_of(SLOW, 40, 0.2),
        [
            block
            for d in range(20, 0, -1)
            for block in blocks_of(FAST, 5, 0.1 * d, d) + blocks_of(SLOW, 5, 0.002 * d, d)
        ],
    ],
    ids=["slow first", "slow last", "in turns"],
)
def test_the_time_left_follows_the_measured_cost(blocks):
    executor, said = Timed(), []
    rows = {job.stored_name: sum(job in block.jobs for block in blocks) for job in (FAST, SLOW)}
    watch = Watch(executor, rows, sum(block.seconds for block in blocks), lambda: executor.now)

    def tick():
        if (left := watch.seconds_left()) is not None:
            said.append((executor.now, left))

    Scheduler(executor, iter(blocks), len(blocks), lambda *_: None, tick, watch).run()
    assert said[0][0] < executor.now / 4
    for now, left in said:
        if now > 15:
            assert left == pytest.approx(executor.now - now, rel=0.25, abs=10)


def test_time_in_a_queue_does_not_make_a_task_overdue():
    executor = Timed()
    watch = Watch(executor, {}, 0, lambda: executor.now)
    stuck, long, queued = (Task(blocks_of(FAST, 1, 1)) for _ in range(3))
    for task, expected in ((stuck, 1), (long, 50), (queued, 1)):
        watch.submitted(task, expected)
    executor.now = 100
    watch.ended(long, [100])
    assert [each.task for each in watch.overdue()] == [stuck]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stuck_block_is_named(troubled, monkeypatch, workers):
    named = []

    def notice(_, text):
        if text.startswith("Still waiting") and troubled.held():
            named.append(text)
            (troubled.control / "hold").unlink(missing_ok=True)

    monkeypatch.setattr(watch_module, "_OVERDUE_SECONDS", 1)
    monkeypatch.setattr(watch_module, "_OVERDUE_FACTOR", 1)
    monkeypatch.setattr(Console, "notice", notice)
    troubled.ask("hold")
    rescue = threading.Timer(60, troubled.calm)
    rescue.start()
    run_here(troubled.grid, troubled.out, workers=workers)
    rescue.cancel()
    cell = stored(troubled.out).query("d == 3").cell.iloc[0]
    assert any("centroid@" in text and f"{cell} (d = 3, n = 60)" in text for text in named), named
