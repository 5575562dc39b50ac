"""Recomputing stored rows, to check that they are what their keys say."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mcengine.engine.arrays import Array
from mcengine.engine.block import Job
from mcengine.engine.cell import cell_number
from mcengine.engine.metrics.columns import COLUMN_BY_NAME
from mcengine.errors import UsageError
from mcengine.grid.experiment import Experiment
from mcengine.grid.reading import stored_grid
from mcengine.reports.analysis.precision import targets_of
from mcengine.store.folder import Folder
from mcengine.store.parts import Part
from mcengine.store.provenance import computing_runs, differences, this_run
from mcengine.store.schema import MEASURED
from mcengine.store.table import StoredTable
from mcengine.tasks.blocks import Block
from mcengine.tasks.worker import run_task
from mcengine.tasks.writer import unpack
from mcengine.usercode.libraries import library_versions

_TOLERANCE = 1e-7


@dataclass
class Replay:
    rows: int = 0
    mismatches: list[str] = field(default_factory=list)
    # How this installation differs from those that computed the rows.
    causes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Pick:
    experiment: Experiment
    part: Part
    row: int
    cell: int
    job: Job
    repetition: int


def replay(
    path: str | PathLike[str], cell: str | None, repetition: int | None, sample: int
) -> Replay:
    """Every method's row of one cell and repetition, or else a random sample of rows."""
    folder = Folder(Path(path))
    grid, tables, result = stored_grid(folder), folder.tables(), Replay()
    for name in MEASURED:
        for file, reason in tables[name].faults.items():
            result.mismatches.append(f"{file} {reason}")
            # A changed part that can still be read is replayed too, to show what changed.
            try:
                (part := Part(file)).read()
                _ = part.runs
            except (OSError, pa.ArrowException, KeyError, ValueError, TypeError):
                continue
            tables[name].parts.append(part)
    if cell is None:
        picks = _sample(grid.experiments, tables, sample)
    else:
        picks = list(_named(grid.experiments, tables, cell, repetition or 0))
    now = this_run("replay", library_versions(frozenset(grid.inputs.codes)))
    causes = (text for run in computing_runs(folder.runs()) for text in differences(run, now))
    result.causes = list(dict.fromkeys(causes))
    if not picks and not result.mismatches:
        what = f"repetition {repetition} of cell {cell}" if cell else "rows"
        raise UsageError(f"{folder.path} has no {what} among those that its grid asks for.")
    content, held = None, None
    for pick in sorted(picks, key=lambda pick: pick.part.path):
        if content is None or held is not pick.part:
            content, held = pick.part.read(), pick.part
        result.rows += 1
        result.mismatches += _differences(pick, content.slice(pick.row, 1).to_pylist()[0])
    return result


def _located(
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


def _named(
    experiments: list[Experiment], tables: dict[str, StoredTable], cell: str, repetition: int
) -> Iterator[_Pick]:
    try:
        number = cell_number(cell.strip())
    except ValueError:
        raise UsageError(f"{cell} is not a cell id; take one from the column `cell`.") from None
    seen = set()
    for experiment in experiments:
        targets = np.where(experiment.cells.ids == number, repetition + 1, 0)
        for part, jobs, columns in _located(experiment, tables, targets):
            for row, position, job, stored in zip(*(c.tolist() for c in columns), strict=True):
                if stored == repetition and (part, row) not in seen:
                    seen.add((part, row))
                    yield _Pick(experiment, part, row, position, jobs[job], repetition)


def _sample(
    experiments: list[Experiment], tables: dict[str, StoredTable], size: int
) -> list[_Pick]:
    """Uniform over the rows: those with the smallest of one random number each."""
    rng = np.random.default_rng()
    best: list[tuple[float, _Pick]] = []
    seen: dict[Part, Any] = {}
    for experiment in experiments:
        targets = targets_of(experiment, tables[experiment.measure]).repetitions
        for part, jobs, columns in _located(experiment, tables, targets):
            used = seen.setdefault(part, np.zeros(part.runs.lengths.sum(), bool))
            fresh, used[columns[0]] = np.flatnonzero(~used[columns[0]]), True
            luck = rng.random(len(fresh))
            for index in np.argsort(luck)[:size]:
                row, cell, job, repetition = (int(column[fresh[index]]) for column in columns)
                best.append(
                    (luck[index], _Pick(experiment, part, row, cell, jobs[job], repetition))
                )
            best = sorted(best, key=lambda entry: entry[0])[:size]
    return [pick for _, pick in best]


def _differences(pick: _Pick, stored: dict[str, Any]) -> list[str]:
    experiment, one = pick.experiment, range(pick.repetition, pick.repetition + 1)
    block = Block(experiment.cells[pick.cell], experiment.seed, (pick.job,), one, (one,), 0.0)
    outcome = run_task([block])
    key = f"cell {block.cell.id}, {pick.job.stored_name or experiment.measure}"
    key += f", repetition {pick.repetition}"
    if outcome.failures:
        return [f"{key}: now fails with {outcome.failures[0].error}"]
    fresh = unpack(outcome.rows).to_pylist()[0]
    return [
        f"{key}: {name} is stored as {stored.get(name)!r} and recomputed as {value!r}"
        for name, value in fresh.items()
        if name != "version" and not _agree(name, stored.get(name), fresh, pick.job)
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
