"""What a repetition costs, from its cell and method alone.

Block sizes come from here, so they are the same on every machine and under every option. The times
are rough: the scheduler corrects them by what it measures.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from mcengine.engine.block import Job
from mcengine.engine.cell import Cell
from mcengine.engine.class_sums import sums_pay
from mcengine.engine.covariances.dense import REMEMBERED_BYTES
from mcengine.engine.methods.base import Method, Needs
from mcengine.engine.problem import masks_in_pool, spare_rows
from mcengine.engine.risk.prediction import Integral, has_independent_entries, predict_scoring

_LARGEST_BLOCK = 256
# Users' code may be far slower than it looks, and a block's rows are stored only when it ends.
_LARGEST_USER_BLOCK = 64
_HELD_ENTRIES = 4_000_000
# A block holds the rules of all its methods, and takes no more methods than fit in here.
HELD_BYTES = 48e6
# Python, NumPy and Arrow, and the kernels' cache-sized temporaries.
BASE_BYTES = 190e6
_LIBRARY_BYTES = 120e6
# What an integral over all patterns takes, what each coordinate adds to any integral, and what one
# over a single pattern takes.
_INTEGRAL_SECONDS = {
    Integral.NONE: (0.0, 0.0, 1e-6),
    Integral.UNEVEN_RATES: (2e-3, 5e-6, 0.0),
    Integral.MAR: (0.0, 0.0, 5e-5),
    Integral.MNAR: (2e-3, 3e-5, 3e-4),
}


def _dense(cell: Cell, method: Method) -> bool:
    return method.holds_matrix(cell) or cell.model.outline(cell).matrices > 0


def draws_rows(cell: Cell, method: Method) -> bool:
    needs = method.needs(cell)
    return needs is Needs.ROWS or (needs is Needs.MOMENTS and not has_independent_entries(cell))


def _masked_rows(cell: Cell) -> int:
    """How many rows a user's mechanism may have to mask in one call."""
    tested = cell.tested.mechanism
    users = [each for each in (cell.mechanism, tested) if each and each.user_code]
    if not users:
        return 0
    blind = all(each.blind for each in users)
    return (cell.n or 0) + int(masks_in_pool(cell.d, 0.0) if blind else spare_rows(cell.d))


@lru_cache(maxsize=256)  # a block's size and its cost both ask
def seconds(cell: Cell, method: Method) -> float:
    """Of one repetition."""
    d = cell.d
    if cell.measure != "risk":
        return 4e-5 + 1e-8 * d * int(cell.get("patterns"))
    needs = method.needs(cell)
    total = 2e-5 if needs is Needs.NOTHING else 6e-5 + 2e-7 * d + method.effort(cell).seconds
    if extent := cell.model.extent:
        total += 5e-8 * extent.rows
    if draws_rows(cell, method):
        streamed = 3e-9 if sums_pay(cell) else 2.5e-8
        total += (cell.n or 0) * d * (1e-7 if needs is Needs.ROWS else streamed)
    if _dense(cell, method) and needs is not Needs.NOTHING:
        total += 5e-11 * d**2 * (cell.n or 0)
    return total + 5e-9 * d * _masked_rows(cell) + _scoring_seconds(cell.tested, method)


def _scoring_seconds(cell: Cell, method: Method) -> float:
    d, scoring, solve = cell.d, predict_scoring(cell, method), 6e-8 * cell.d
    if _dense(cell, method):
        gaps = d * min(cell.eta or 0, 1 - (cell.eta or 0))
        solve += min(2e-8 * d**2, 2e-5) + 2e-10 * d**2 + 4e-9 * gaps**2 + 1.2e-11 * gaps**3
    total = 4e-4 * cell.model.outline(cell).parts
    if scoring.evaluated_by == "test_set":
        n_test = int(cell.get("n_test"))
        total += n_test * 4e-8 * d + solve * min(n_test, 1 << min(d, 40))
        return total + 0.05 if method.user_code and method.expects_test_set else total
    fixed, for_coordinate, for_pattern = _INTEGRAL_SECONDS[scoring.integral]
    if not scoring.patterns:
        return total + fixed + for_coordinate * d
    return total + 2e-4 + scoring.patterns * (solve + for_pattern + for_coordinate * d)


def job_seconds(cell: Cell, job: Job) -> float:
    """A metric may have to fit its rule again, which is taken to cost as much as the rule's row."""
    total = seconds(cell, job.method)
    if job.metric and job.metric.expects_test_set:
        total += 1e-3 + cell.get("n_test") * 4e-8 * cell.d
    if job.metric and job.metric.holds_training_rows:
        total += (cell.n or 0) * cell.d * 1e-7
    return total


def block_size(cell: Cell, method: Method) -> int:
    """A power of two that spreads NumPy's overhead, and still suits cache and memory."""
    if method.user_code and method.expects_test_set:
        return 1
    largest = _LARGEST_USER_BLOCK if method.user_code else _LARGEST_BLOCK
    most = min(largest, 270_000 / cell.d, 1 / seconds(cell, method))
    if method.needs(cell) is Needs.ROWS:
        most = min(most, _HELD_ENTRIES / (cell.get("n") * (cell.d + 1)))
    if method.holds_matrix(cell):
        most = min(most, _HELD_ENTRIES / cell.d**2)
    if cell.model.random and (matrices := cell.model.outline(cell).matrices):
        most = min(most, _HELD_ENTRIES / (matrices * cell.d**2))
    return 1 << max(0, math.floor(math.log2(most)))


def held_bytes(cell: Cell, method: Method, size: int) -> float:
    """What a method's rules and rows take until their block of `size` repetitions ends."""
    d, each = cell.d, 2000.0 + 24 * cell.d + method.effort(cell).rule_bytes
    if method.holds_matrix(cell):
        each += 16 * d**2
    if (fewest := method.rows_per_pattern()) is not None:
        each += 18 * d * min(cell.get("n") / fewest, 2.0 ** min(d, 40))
    if method.user_code and method.expects_test_set:
        each += 2e6 + 8 * d * (cell.n or 0)  # a classifier may keep its training rows
    return each * size


def _scoring_bytes(cell: Cell, method: Method) -> float:
    """The tables of the integrals, or those of tilted masks and of a chain."""
    scoring = predict_scoring(cell, method)
    probed = method.expects_test_set and cell.model.outline(cell).formulas
    if scoring.integral is not Integral.NONE or probed:
        return 64e6 + 3000.0 * cell.d
    return 1e4 * cell.d if scoring.evaluated_by == "patterns" or cell.correlation else 0.0


def peak_bytes(cell: Cell, jobs: Sequence[Job], repetitions: int = _LARGEST_BLOCK) -> float:
    """The most that a worker holds while it computes any block of this cell."""
    d, held, working = cell.d, [0.0], 0.0
    for method in dict.fromkeys(job.method for job in jobs):
        size = min(block_size(cell, method), repetitions)
        own = 130.0 * size * d + method.effort(cell).working_bytes
        if method.needs(cell) is Needs.ROWS:
            # The rows and their mask, then a sorted or filled copy and its temporaries.
            own += cell.get("n") * (d + 2) * (28.0 * size + 20)
        own += 40.0 * d * _masked_rows(cell) + (5000.0 * d if sums_pay(cell) else 0)
        if _dense(cell, method):
            # A factor takes up to d² bytes, and a call solves at most 2^19 entries of masks.
            own += 8.0 * d**2 * 7 + min(REMEMBERED_BYTES, 2.0**19 * d if d > 40 else 0)
        own += _scoring_bytes(cell.tested, method)
        if cell.model.random:
            own += 32.0 * d**2 * cell.model.outline(cell).matrices * size
        held.append(held_bytes(cell, method, size))
        working = max(working, own)
    if any(job.metric and job.metric.expects_test_set for job in jobs):
        working += 36.0 * cell.get("n_test") * (d + len(held))
    if extent := cell.model.extent:
        # All its rows, and two orders of them.
        working += 8.0 * extent.rows * (extent.columns + 4)
    if any(job.metric and job.metric.holds_training_rows for job in jobs):
        working += 48.0 * (cell.n or 0) * (d + 2)
    masks = (cell.patterns or 0) * (d + 10 * min(len(held), 50) + 50) if cell.n_test else 0
    user_code = cell.user_code or any(job.user_code for job in jobs)
    rules = min(sum(held), max(HELD_BYTES, *held))
    return BASE_BYTES + (_LIBRARY_BYTES if user_code else 0) + rules + working + masks
