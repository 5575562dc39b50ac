"""Computing one stored row again, and comparing the two."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mcengine.engine.arrays import Array
from mcengine.engine.block import Job
from mcengine.engine.cell import cell_name
from mcengine.engine.metrics.columns import COLUMN_BY_NAME
from mcengine.errors import BadValue
from mcengine.grid.experiment import Experiment
from mcengine.store.parts import Part
from mcengine.store.schema import MEASURED
from mcengine.store.table import StoredTable
from mcengine.tasks.blocks import Block
from mcengine.tasks.worker import forget_prepared_cells, run_task
from mcengine.tasks.writer import unpack

_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Pick:
    """A stored row: its place in a part, and its place in an experiment."""

    experiment: Experiment
    part: Part
    row: int
    cell: int
    job: Job
    repetition: int

    @property
    def block(self) -> Block:
        one = range(self.repetition, self.repetition + 1)
        cell = self.experiment.cells[self.cell]
        return Block(cell, self.experiment.seed, (self.job,), one, (one,), 0.0)

    def __str__(self) -> str:
        what = self.job.stored_name or self.experiment.measure
        cell = cell_name(int(self.experiment.cells.ids[self.cell]))
        return f"cell {cell}, {what}, repetition {self.repetition}"


def located(
    experiment: Experiment, tables: dict[str, StoredTable], targets: Array
) -> Iterator[tuple[Part, list[Job], list[Array]]]:
    """For each part: the jobs, and the positions, cells, jobs and repetitions of its rows."""
    for name in MEASURED:
        jobs = [job for job in experiment.jobs if job.table == name]
        jobs = [job for job in jobs if not job.metric or job.metric.repeatable]
        labels, ids = [job.stored_name for job in jobs], experiment.cells.ids
        if jobs:
            for part, *columns in tables[name].locate(experiment.seed, ids, labels, targets):
                yield part, jobs, columns


def recomputed(block: Block) -> dict[str, Any]:
    forget_prepared_cells()
    outcome = run_task([block])
    if outcome.failures:
        raise BadValue(f"now fails with {outcome.failures[0].error}")
    row: dict[str, Any] = unpack(outcome.rows).to_pylist()[0]
    return row


def differences(stored: Mapping[str, Any], fresh: dict[str, Any], job: Job) -> list[str]:
    return [
        f"{name} is stored as {stored.get(name)!r} and recomputed as {value!r}"
        for name, value in fresh.items()
        if name not in ("version", "cell") and not _agree(name, stored.get(name), fresh, job)
    ]


def _agree(name: str, stored: Any, fresh: dict[str, Any], job: Job) -> bool:
    if not (isinstance(stored, float) and isinstance(fresh[name], float)):
        return bool(stored == fresh[name])
    slack = _TOLERANCE * fresh["risk"] if name == "risk_se" else 0.0
    if quantity := job.metric or COLUMN_BY_NAME.get(name):
        # A difference of two risks is only as accurate as those are.
        whole = fresh[quantity.part_of] if quantity.part_of else 0.0
        slack = quantity.absolute_tolerance + _TOLERANCE * whole
    return math.isclose(stored, fresh[name], rel_tol=_TOLERANCE, abs_tol=slack + 1e-300)
