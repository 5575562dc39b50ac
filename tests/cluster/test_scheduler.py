"""The scheduler against an executor that loses, cuts short and reorders tasks."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcengine.cluster.executor import Executor, Lost
from mcengine.cluster.scheduler import Scheduler
from mcengine.engine.block import Job
from mcengine.engine.methods.bayes import Bayes
from mcengine.engine.methods.lda import LDA
from mcengine.tasks.blocks import Block, Outcome
from tests.support.kernels import cell_of


class Unreliable(Executor):
    capacity = 4

    def __init__(self, seed, loss, excuses=0):
        self.rng, self.loss, self.flying, self.submitted = random.Random(seed), loss, [], 0
        self.excuses = excuses

    def submit(self, task):
        self.flying.append(task)
        self.submitted += 1
        assert len(self.flying) <= self.capacity

    def wait(self, timeout):
        task = self.flying.pop(self.rng.randrange(len(self.flying)))
        deadly = any(block.cell.d == 3 and Job(LDA()) in block.jobs for block in task.blocks)
        if deadly or self.rng.random() < self.loss:
            return [(task, Lost("gone", self.excuses))]
        done = task.blocks[: self.rng.randint(1, len(task.blocks))]
        return [(task, Outcome(rows=list(done), seconds=[0.01] * len(done)))]

    def close(self):
        self.flying.clear()


class Preempted(Unreliable):
    """Every task loses its node a few times before it gets through."""

    def __init__(self, times):
        super().__init__(0, 0)
        self.times = times

    def wait(self, timeout):
        if self.submitted > self.times:
            return super().wait(timeout)
        return [(self.flying.pop(), Lost("gone", excuses=10, summary="its node was lost"))]


@pytest.mark.parametrize(
    ("times", "errors"), [(12, []), (13, ["its worker died 3 times (its node was lost)"])]
)
def test_a_task_is_not_blamed_until_its_excuses_run_out(times, errors):
    block, outcomes = Block(cell_of(5), 0, (Job(LDA()),), range(1), (range(1),), 0.01), []

    def deliver(outcome, _):
        outcomes.append(outcome)

    Scheduler(Preempted(times), iter([block]), 1, deliver, lambda: None).run()
    assert [failure.error for failure in outcomes.pop().failures] == errors


def test_tasks_for_many_workers_are_long_enough_for_the_launcher_to_feed_them():
    blocks = [Block(cell_of(5), 0, (Job(LDA()),), range(1), (range(1),), 0.01)] * 3000
    counts = []
    for capacity in (4, 1000):
        executor = Unreliable(0, 0)
        executor.capacity = capacity
        executor.wait = lambda _, flying=executor.flying: [
            (task := flying.pop(), Outcome(seconds=[0.01] * len(task.blocks)))
        ]
        Scheduler(executor, iter(blocks), len(blocks), lambda *_: None, lambda: None).run()
        counts.append(executor.submitted)
    assert max(counts) < 100


@pytest.mark.parametrize(("methods", "excuses"), [(2, 0), (2, 2), (1, 2)])
@given(st.integers(), st.sampled_from([0, 0.3, 1]))
def test_every_row_is_settled_exactly_once(methods, excuses, seed, loss):
    spans = [range(start, start + 2) for start in range(0, 80, 2)]
    cells = [cell_of(d) for d in range(1, 6)]
    jobs, total = (Job(LDA()), Job(Bayes()))[:methods], 400 * methods
    blocks = [Block(c, 0, jobs, r, (r,) * methods, 0.01) for c in cells for r in spans]
    done, failed, counted = Counter(), Counter(), []

    def deliver(outcome, rows):
        counted.append(rows)
        for block in outcome.rows:
            done.update(
                (block.cell.id, m.stored_name, r) for m in block.jobs for r in block.wanted[0]
            )
        for failure in outcome.failures:
            failed.update((failure.cell, failure.method, r) for r in failure.repetitions)

    executor = Unreliable(seed, loss, excuses)
    Scheduler(executor, iter(blocks), total, deliver, lambda: None).run()
    assert (len(done + failed), (done + failed).total(), sum(counted)) == (total,) * 3
    assert executor.submitted < (3 + excuses) * 600
    if loss == 0:
        assert set(failed) == {(cell_of(3).id, "lda", r) for r in range(80)}
