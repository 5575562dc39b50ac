"""The rows that a grid asks for and the store lacks, as blocks made one at a time."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.block import Job
from mcengine.engine.cell import Cell
from mcengine.grid.experiment import Experiment
from mcengine.store.schema import MEASURED
from mcengine.store.table import StoredTable
from mcengine.tasks.blocks import Block
from mcengine.tasks.costs import HELD_BYTES, block_size, draws_rows, held_bytes, job_seconds

_CELL_SECONDS = 5e-4
# A block takes no further method once it is expected to last this long.
_BLOCK_SECONDS = 30.0


def _without_overlap(experiments: Sequence[Experiment], targets: Sequence[Array]) -> list[Array]:
    """Repetitions by (job, cell). A shared cell goes to the experiment that asks for most."""
    wanted = [np.tile(t, (len(e.jobs), 1)) for e, t in zip(experiments, targets, strict=True)]
    askers = defaultdict(list)
    for experiment, rows in zip(experiments, wanted, strict=True):
        for job, row in zip(experiment.jobs, rows, strict=True):
            askers[experiment.seed, job.stored_name].append((experiment.cells.ids, row))
    for found in askers.values():
        if len(found) > 1:
            ids, counts = (np.concatenate(column) for column in zip(*found, strict=True))
            order = np.lexsort((-counts, ids))
            counts[order[1:][ids[order[1:]] == ids[order[:-1]]]] = 0
            start = 0
            for _, row in found:
                row[:], start = counts[start : start + len(row)], start + len(row)
    return wanted


class Backlog:
    """`targets` holds the number of repetitions of each cell, for each experiment."""

    def __init__(
        self,
        experiments: Sequence[Experiment],
        targets: Sequence[Array],
        tables: dict[str, StoredTable],
    ) -> None:
        self.experiments, self.tables = experiments, tables
        self.wanted = _without_overlap(experiments, targets)
        self.missing = []
        for experiment, wanted in zip(experiments, self.wanted, strict=True):
            seed, ids = experiment.seed, experiment.cells.ids
            stored = [
                tables[job.table].coverage(seed, job.stored_name).count_below(ids, row)
                for job, row in zip(experiment.jobs, wanted, strict=True)
            ]
            self.missing.append(wanted - np.array(stored))
        self.rows_wanted = sum(int(each.sum()) for each in self.wanted)
        self.rows_missing = sum(int(each.sum()) for each in self.missing)
        self.rows_stored = self.rows_wanted - self.rows_missing
        self.rows_unused = sum(tables[name].row_count for name in MEASURED) - self.rows_stored

    @cached_property
    def open_cells(self) -> tuple[Array, Array, Array]:
        """The experiment, position and rough seconds of each unfinished cell, costly rows first."""
        owners, positions, costs, rows = [], [], [], []
        for number, experiment in enumerate(self.experiments):
            missing = self.missing[number].sum(axis=0)
            position = np.flatnonzero(missing)
            owners.append(np.full(len(position), number, np.int32))
            positions.append(position)
            rows.append(missing[position])
            costs.append(_rough_seconds(experiment, missing)[position])
        cost = np.concatenate(costs)
        order = np.argsort(-cost, kind="stable")
        work = _CELL_SECONDS + cost * np.concatenate(rows)
        return np.concatenate(owners)[order], np.concatenate(positions)[order], work[order]

    @cached_property
    def work(self) -> float:
        """The rough seconds of all missing rows."""
        return float(self.open_cells[2].sum())

    def blocks(self) -> Iterator[Block]:
        """Built-in work comes first, so that it is stored even if users' code never returns."""
        mixed = np.array([any(part.user_code for part in e.components) for e in self.experiments])
        owners, positions, work = self.open_cells
        for user_code, chosen in ((False, slice(None)), (True, mixed[owners])):
            for number, position, seconds in zip(
                owners[chosen], positions[chosen], work[chosen], strict=True
            ):
                blocks = self.blocks_of(number, position, float(seconds))
                yield from (x for x in blocks if not mixed[number] or x.user_code == user_code)

    def blocks_of(self, number: int, position: int, work: float) -> Iterator[Block]:
        """`work` is shared out among the blocks, so that their seconds sum to `self.work`."""
        experiment = self.experiments[number]
        cell, together, total = experiment.cells[position], defaultdict(list), 0.0
        for job, wanted, missing in zip(
            experiment.jobs,
            self.wanted[number][:, position].tolist(),
            self.missing[number][:, position].tolist(),
            strict=True,
        ):
            if missing:
                stored = None
                if missing < wanted:
                    coverage = self.tables[job.table].coverage(experiment.seed, job.stored_name)
                    stored = coverage.of_cell(experiment.cells.ids[position])
                cost = job_seconds(cell, job)
                owner = _owner(job)
                together[block_size(cell, job.method), wanted, owner].append((job, stored, cost))
                total += missing * cost
        for (size, target, _), entries in together.items():
            for group in _within_limits(cell, entries, min(size, target)):
                for start in range(0, target, size):
                    span = range(start, min(start + size, target))
                    open_rows = [
                        (job, absent, len(absent) * cost)
                        for job, stored, cost in group
                        if (absent := _absent(span, stored))
                    ]
                    if open_rows:
                        jobs, wanted_rows, costs = zip(*open_rows, strict=True)
                        share = work * sum(costs) / total
                        yield Block(cell, experiment.seed, jobs, span, wanted_rows, share)


# A job, the runs of its stored repetitions, and its seconds per repetition.
_Entry = tuple[Job, tuple[Array, Array] | None, float]


def _owner(job: Job) -> Hashable:
    """Jobs share blocks only with those of their owner, so that a slow method is named."""
    if not job.method.user_code:
        return job.user_code
    # A block fits all its methods before it scores any, and two variants of a user's classifier
    # may share an object that the second fit would overwrite.
    return job.method if job.method.expects_test_set else job.method.name


def _within_limits(cell: Cell, entries: list[_Entry], size: int) -> Iterator[list[_Entry]]:
    """Groups whose rules fit a block's memory and time. A method stays with its metrics."""
    if len(entries) == 1:
        yield entries
        return
    by_method = defaultdict(list)
    for entry in entries:
        by_method[entry[0].method].append(entry)
    group: list[_Entry] = []
    held = seconds = 0.0
    for method, own in by_method.items():
        more, longer = held_bytes(cell, method, size), size * own[0][2]
        if group and (held + more > HELD_BYTES or seconds + longer > _BLOCK_SECONDS):
            yield group
            group, held, seconds = [], 0.0, 0.0
        group, held, seconds = group + own, held + more, seconds + longer
    yield group


def _absent(span: range, stored: tuple[Array, Array] | None) -> range | tuple[int, ...]:
    if stored is None:
        return span
    starts, stops = stored
    repetitions = np.arange(span.start, span.stop)
    last = np.searchsorted(starts, repetitions, "right") - 1
    return tuple(repetitions[(last < 0) | (repetitions >= stops[last])].tolist())


def _rough_seconds(experiment: Experiment, missing: Array) -> Array:
    """Per row: the cost of each product's largest cell, scaled down by d and n."""
    cells, seconds = experiment.cells, np.zeros(len(missing))
    d, n, ends = cells.numbers("d"), cells.numbers("n"), np.cumsum(cells.sizes)
    for index in np.unique(np.searchsorted(ends, np.flatnonzero(missing), "right")):
        corner = cells.products[index].corner()
        rows = slice(ends[index] - cells.sizes[index], ends[index])
        for job in experiment.jobs:
            scale = (d[rows] + 10) / (corner.d + 10)
            if draws_rows(corner, job.method):
                scale *= (n[rows] + 100) / (corner.get("n") + 100)
            seconds[rows] += 3e-5 + job_seconds(corner, job) * scale
    return seconds / len(experiment.jobs)
