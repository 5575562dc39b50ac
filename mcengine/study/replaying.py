"""Recomputing stored rows, to check that they are what their keys say."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mcengine.engine.cell import cell_number
from mcengine.engine.component import Component
from mcengine.errors import BadValue, UsageError
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.precision import targets_of
from mcengine.store import provenance
from mcengine.store.folder import Folder
from mcengine.store.parts import Part
from mcengine.store.schema import MEASURED
from mcengine.store.superseding import keys_by_cell
from mcengine.store.table import StoredTable
from mcengine.study.archive.corrections import correction_of
from mcengine.study.archive.opening import open_grid, open_record
from mcengine.study.archive.recomputing import Pick, differences, located, recomputed
from mcengine.tasks.blocks import Block
from mcengine.usercode.files import library_versions


@dataclass
class Replay:
    rows: int = 0
    mismatches: list[str] = field(default_factory=list)
    # How this installation differs from those that computed the rows.
    causes: list[str] = field(default_factory=list)
    # The rows that today's code is not meant to repeat, by the reason.
    passed_over: Counter[str] = field(default_factory=Counter)


def replay(
    path: str | PathLike[str], cell: str | None, repetition: int | None, sample: int
) -> Replay:
    """Every method's row of one cell and repetition, or else a random sample of rows."""
    folder = Folder(Path(path))
    record, tables, result = open_record(folder), folder.tables(), Replay()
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
        picks = _sample(record.experiments, tables, sample)
    else:
        picks = list(_named(record.experiments, tables, cell, repetition or 0))
    if not picks and not result.mismatches:
        what = f"repetition {repetition} of cell {cell}" if cell else "rows"
        raise UsageError(f"{folder.path} has no {what} among those that its grid asks for.")
    code = _UserCode(folder, needed=any(pick.block.user_code for pick in picks))
    now = provenance.this_run("replay", code.libraries)
    runs = provenance.computing_runs(folder.runs())
    result.causes = list({text: 0 for run in runs for text in provenance.differences(run, now)})
    keys_of = keys_by_cell(tables)
    for part, own in groupby(sorted(picks, key=lambda pick: pick.part.path), lambda x: x.part):
        content = part.read()
        for pick in own:
            stored = content.slice(pick.row, 1).to_pylist()[0]
            keys = keys_of(stored["cell"]) if pick.job.metric_name else {}
            _replay_row(pick, {"method": "", "metric": None, **keys, **stored}, code, result)
    return result


def _replay_row(pick: Pick, stored: dict[str, Any], code: "_UserCode", result: Replay) -> None:
    if reason := correction_of(stored):
        result.passed_over[f"an earlier definition, of {stored['version']}; {reason}"] += 1
    elif (block := code.runnable(pick.block)) is None:
        result.passed_over[f"code that the folder cannot run: {code.why_not}"] += 1
    else:
        result.rows += 1
        try:
            found = differences(stored, recomputed(block), pick.job)
        except BadValue as error:
            found = [str(error)]
        result.mismatches += [f"{pick}: {text}" for text in found]


class _UserCode:
    """The record only describes users' components. Those that run come from the folder's files."""

    def __init__(self, folder: Folder, needed: bool) -> None:
        self._live: dict[tuple[str, str], Component] = {}
        self.libraries: dict[str, str] = {}
        self.why_not = "its grid.toml no longer names it"
        try:
            grid = open_grid(folder.path / "grid.toml") if needed else None
        except UsageError as error:
            grid, self.why_not = None, " ".join(str(error).split())
        if grid:
            self.libraries = library_versions(frozenset(grid.inputs.codes))
            every = [part for each in grid.experiments for part in each.components]
            self._live = {(part.kind, part.name): part for part in every if part.user_code}
            self._live |= {(part.kind, part.title): part for part in every if part.user_code}
            self._live |= {(part.kind, part.stored_name): part for part in every if part.user_code}

    def _for(self, part: Any) -> Any:
        if part is None or not part.user_code:
            return part
        live = self._live.get((part.kind, part.stored_name)) or self._live.get(
            (part.kind, part.title)
        )
        live = live or self._live[part.kind, part.name].with_options(part.options)
        return live.stored_as(part.stored_name)

    def runnable(self, block: Block) -> Block | None:
        cell, (job,) = block.cell, block.jobs
        try:
            test = cell.test and replace(cell.test, mechanism=self._for(cell.test.mechanism))
            cell = replace(
                cell, model=self._for(cell.model), mechanism=self._for(cell.mechanism), test=test
            )
            return replace(
                block,
                cell=cell,
                jobs=(replace(job, method=self._for(job.method), metric=self._for(job.metric)),),
            )
        except KeyError:
            return None


def _named(
    experiments: list[Experiment], tables: dict[str, StoredTable], cell: str, repetition: int
) -> Iterator[Pick]:
    try:
        number = cell_number(cell.strip())
    except ValueError:
        raise UsageError(f"{cell} is not a cell id; take one from the column `cell`.") from None
    seen = set()
    for experiment in experiments:
        targets = np.where(experiment.cells.ids == number, repetition + 1, 0)
        for part, jobs, columns in located(experiment, tables, targets):
            for row, position, job, stored in zip(*(c.tolist() for c in columns), strict=True):
                if stored == repetition and (part, row) not in seen:
                    seen.add((part, row))
                    yield Pick(experiment, part, row, position, jobs[job], repetition)


def _sample(experiments: list[Experiment], tables: dict[str, StoredTable], size: int) -> list[Pick]:
    """Uniform over the rows: those with the smallest of one random number each."""
    rng = np.random.default_rng()
    best: list[tuple[float, Pick]] = []
    seen: dict[Part, Any] = {}
    for experiment in experiments:
        targets = targets_of(experiment, tables).repetitions
        for part, jobs, columns in located(experiment, tables, targets):
            used = seen.setdefault(part, np.zeros(part.runs.lengths.sum(), bool))
            fresh, used[columns[0]] = np.flatnonzero(~used[columns[0]]), True
            luck = rng.random(len(fresh))
            for index in np.argsort(luck)[:size]:
                row, cell, job, repetition = (int(column[fresh[index]]) for column in columns)
                best.append((luck[index], Pick(experiment, part, row, cell, jobs[job], repetition)))
            best = sorted(best, key=lambda entry: entry[0])[:size]
    return [pick for _, pick in best]
