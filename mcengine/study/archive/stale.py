"""Stored rows that would come out differently today: finding them, and setting them aside.

A release's corrections and the files that users' code has read are known causes. As a net for the
unknown ones, one stored row of each piece of users' code is computed again.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from mcengine.engine.component import Component
from mcengine.errors import BadValue, UsageError
from mcengine.grid.experiment import Experiment
from mcengine.grid.inputs import Caller
from mcengine.messages import headline, plural, printable
from mcengine.store.folder import SUPERSEDED, Folder
from mcengine.store.superseding import Reason, set_aside
from mcengine.store.table import StoredTable
from mcengine.study.archive.corrections import are_pending, correction_of
from mcengine.study.archive.opening import open_record
from mcengine.study.archive.recomputing import Pick, differences, located, recomputed
from mcengine.tasks.costs import job_seconds
from mcengine.usercode.reads import changed
from mcengine.version import __version__

# The variants of one function or estimator that share a hash: their kind, name and that hash.
_Piece = tuple[str, str, str]


def _piece(component: Component) -> _Piece:
    return component.kind, component.name, component.stored_name.rpartition("@")[2]


def _is_variant(stored_name: str, name: str) -> bool:
    """With any options and hash, since a search may come upon each of them in a later round."""
    return stored_name.startswith((f"{name}@", f"{name}("))


def _stored_names(row: Mapping[str, Any]) -> Iterator[str]:
    """Of the users' components behind a row."""
    tested = re.search(r"test_mechanism=(.*@\w+)", row["evaluation"] or "")
    names = row["model"], row["mechanism"], row["method"], row["metric"], tested and tested[1]
    return (name for name in names if name and "@" in name)


def known_causes(folder: Folder, experiments: Sequence[Experiment]) -> Reason | None:
    """None where no row can be affected, which spares reading them."""
    edited = _edited_files(folder, experiments)
    if not (corrected := are_pending(folder)) and not edited:
        return None

    def reason(row: Mapping[str, Any]) -> str | None:
        causes = (edited[name] for name in _stored_names(row) if name in edited)
        return next(causes, correction_of(row) if corrected else None)

    return reason


def _edited_files(folder: Folder, experiments: Sequence[Experiment]) -> dict[str, str]:
    """The cause, by the stored name of each component that has read a file which then changed."""
    used = {part.name for each in experiments for part in each.components if part.user_code}
    has_changed = cache(changed)
    return {
        stored: f"{path} has changed since {name} read it"
        for stored, path, digest in (folder.manifest() or {}).get("reads", ())
        for name in sorted(used)
        if _is_variant(stored, name) and has_changed(path, digest)
    }


def renamed_code(folder: Folder, experiments: Sequence[Experiment]) -> Iterator[str]:
    """An edit gives code a new hash, and so new rows. It is worth a word why they are computed."""
    now = [part for each in experiments for part in each.components if "@" in part.stored_name]
    try:
        earlier = open_record(folder).experiments if now else []
    except UsageError:
        return
    before = {(part.kind, part.stored_name) for each in earlier for part in each.components}
    titles = {(kind, name.rpartition("@")[0]) for kind, name in before}
    for part in now:
        title = part.stored_name.rpartition("@")[0]
        if (part.kind, title) in titles and (part.kind, part.stored_name) not in before:
            yield f"the {part.kind} {part.name} has changed since the last run, so its rows are new"


def edited_meanwhile(folder: Folder, experiments: Sequence[Experiment]) -> list[str]:
    causes = dict.fromkeys(_edited_files(folder, experiments).values())
    return [f"{cause}, during this run or on another machine. Run again." for cause in causes]


def set_aside_stale(folder: Folder, experiments: Sequence[Experiment], caller: Caller) -> list[str]:
    """Under the folder's lock, before any row is added. Returns notices."""
    counts: Counter[str] = Counter()
    edited, reads = _edited_files(folder, experiments), (folder.manifest() or {}).get("reads", ())
    if reason := known_causes(folder, experiments):
        counts += set_aside(folder, reason)
    folder.update_manifest(definitions=__version__, reads=[x for x in reads if x[0] not in edited])
    suspects, notices = _recheck(experiments, folder.tables(), caller)
    if suspects:
        counts += set_aside(folder, lambda row: _suspected(row, suspects))
    if counts:
        where = folder.path / SUPERSEDED
        notices.append(
            f"{plural(counts.total(), 'stored row')} moved to {where}. What the grid still asks "
            f"for is computed again.{listed_causes(counts)}"
        )
    return notices


def listed_causes(counts: Counter[str]) -> str:
    return "".join(f"\n  {plural(n, 'row')}: {printable(why)}" for why, n in counts.most_common())


def _suspected(row: Mapping[str, Any], suspects: set[_Piece]) -> str | None:
    for stored in _stored_names(row):
        for kind, name, _ in sorted(suspects):
            if _is_variant(stored, name):
                return f"the {kind} {name} no longer gives the value that is stored"
    return None


def _pieces_of(pick: Pick) -> set[_Piece]:
    """As the rows name them: a tuned method is one piece, whatever its candidates."""
    parts = [*pick.block.cell.parts, pick.job.method, pick.job.metric]
    return {_piece(each) for each in parts if each and each.user_code}


def _witnesses(experiments: Sequence[Experiment], tables: dict[str, StoredTable]) -> list[Pick]:
    """For each piece, a cheap stored row that as few other pieces as possible have a hand in."""
    best: dict[_Piece, tuple[tuple[int, float], Pick]] = {}
    for experiment in experiments:
        if not any(each.user_code for each in experiment.components):
            continue
        cells = experiment.cells
        size = cells.numbers("d") * np.nan_to_num(cells.numbers("n"), nan=1.0)
        structure = cells.groups(["model", "mechanism", "evaluation"])[1]
        for part, jobs, columns in located(experiment, tables, np.ones(len(cells), np.int64)):
            order = np.argsort(size[columns[1]], kind="stable")
            kinds = (structure[columns[1]] * len(jobs) + columns[2])[order]
            for index in order[np.unique(kinds, return_index=True)[1]]:
                row, cell, job, repetition = (int(column[index]) for column in columns)
                pick = Pick(experiment, part, row, cell, jobs[job], repetition)
                rank = len(pieces := _pieces_of(pick)), job_seconds(cells[cell], pick.job)
                best |= {x: (rank, pick) for x in pieces if x not in best or rank < best[x][0]}
    return list(dict.fromkeys(pick for _, pick in best.values()))


def _recheck(
    experiments: Sequence[Experiment], tables: dict[str, StoredTable], caller: Caller
) -> tuple[set[_Piece], list[str]]:
    """The pieces whose rows have gone stale, and notices of those that could not be checked."""
    cleared: set[_Piece] = set()
    differing, notices = [], []
    for pick in _witnesses(experiments, tables):
        stored = pick.part.read().slice(pick.row, 1).to_pylist()[0]
        try:
            fresh = caller(f"a check of {pick}", recomputed, pick.block)
            if not differences(stored, fresh, pick.job):
                cleared |= _pieces_of(pick)
            elif differences(fresh, caller(f"a check of {pick}", recomputed, pick.block), pick.job):
                raise BadValue("gives another value each time, since its code is not seeded")
            else:
                differing.append(_pieces_of(pick))
        except BadValue as error:
            notices.append(f"The stored rows are kept unchecked: {pick} {headline(str(error))}")
    return {piece for pieces in differing for piece in pieces - cleared or pieces}, notices
