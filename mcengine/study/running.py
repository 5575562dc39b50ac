"""Running a grid: find the rows that are missing, compute them, store them."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from os import PathLike
from typing import Any

import numpy as np

from mcengine.cluster.backends import open_executor
from mcengine.cluster.pool import usable_cores
from mcengine.cluster.sandbox import Sandbox
from mcengine.engine.arrays import Array
from mcengine.grid.cell_file import CELL_FILE, write_cell_file
from mcengine.grid.inputs import Caller, in_this_process
from mcengine.grid.reading import Grid, read_grid
from mcengine.messages import plural, warning_lines
from mcengine.store.folder import Folder
from mcengine.store.provenance import computing_runs, splices, this_run
from mcengine.store.table import StoredTable
from mcengine.study.analysis import Analysis
from mcengine.study.arguments import (
    TRIAL_SECONDS,
    GridSource,
    check_timeout,
    check_workers,
    memory_bytes,
    results_path,
)
from mcengine.study.checking import refuse_mistakes
from mcengine.study.console import Console
from mcengine.study.launching import Launch, safe_from_hangups
from mcengine.study.results import Study
from mcengine.tasks.advice import integration_advice, long_run_warning
from mcengine.tasks.backlog import Backlog
from mcengine.tasks.forecast import check_memory, fallback_warnings
from mcengine.usercode.calls import refuse_inside_users_code
from mcengine.usercode.libraries import library_versions

_FIRST_TRIAL_SECONDS = 10.0


def run(
    grid: GridSource,
    out: str | PathLike[str] | None = None,
    address: str | None = None,
    *,
    workers: int | None = None,
    memory: str | float = "2GB",
    report: bool = True,
    progress: bool = True,
    timeout: float | None = None,
) -> Study:
    """Computes the rows of a grid that `out` does not hold yet, and returns the study.

    A bad grid raises ValueError before any work. Rows that fail raise nothing: see
    `Study.complete` and `Study.failures`.

    Parameters
    ----------
    grid : the path of a grid file, or a dict of the same shape.
    out : the results folder. The default is results/<the file's stem>.
    address : "auto", "local", "host:port" or "ray://…" for Ray, or None for local processes.
    workers : how many tasks run at a time. With 1, and no `timeout`, all stays in this process.
    memory : the budget of one worker, such as "2GB".
    report : whether to build the report.
    progress : whether to show progress on stderr.
    timeout : the seconds that one repetition of your own code may take before its row fails.

    Examples
    --------
    >>> grid = {"methods": ["lda"], "d": 5, "n": 100, "eta": 0.3, "separation": 3}
    >>> run(grid, "results/first", workers=1, report=False, progress=False).complete
    True
    """
    return Study(
        execute(
            grid,
            out,
            address,
            workers=workers,
            memory=memory,
            report=report,
            timeout=timeout,
            progress=progress,
        )
    )


def execute(
    grid: GridSource,
    out: str | PathLike[str] | None,
    address: str | None,
    *,
    workers: int | None,
    memory: str | float,
    report: bool,
    timeout: float | None,
    progress: bool = True,
) -> Analysis:
    refuse_inside_users_code()
    console, folder = Console(progress), Folder(results_path(grid, out))
    check_workers(workers)
    check_timeout(timeout)
    budget = memory_bytes(memory)
    # Users' code that hangs must not keep the built-in methods from running.
    patience = max(timeout or 0.0, TRIAL_SECONDS)
    with Sandbox(patience, console.notice, 0.0 if timeout else math.inf) as sandbox:
        caller: Caller = in_this_process if workers == 1 and timeout is None else sandbox
        parsed = read_grid(grid, folder, caller)
        check_memory(parsed, budget)
        sandbox.seconds = _FIRST_TRIAL_SECONDS
        tried = refuse_mistakes(parsed, folder.tables(), caller) if parsed.inputs.codes else []
    for notice in dict.fromkeys(
        [*parsed.notices(), *fallback_warnings(parsed), *integration_advice(parsed), *tried]
    ):
        console.notice(f"Note: {notice}")
    record = this_run(
        address or "local processes", library_versions(frozenset(parsed.inputs.codes))
    )
    with safe_from_hangups(), folder.locked(), ExitStack() as workers_open:
        for notice in begin_run(folder, parsed, record):
            console.notice(notice)
        launch, executor = Launch(folder, console, timeout), None
        for backlog in _rounds(parsed, folder, console):
            if executor is None:
                cores = None if address else workers or usable_cores()
                if warning := long_run_warning(backlog.work, cores):
                    console.notice(f"Warning: {warning}")
                executor = open_executor(address, workers, console.notice)
                workers_open.callback(executor.close)
                workers_open.callback(_record_warnings, folder, launch)
                _announce_computing(folder, console)
            launch.execute(backlog, executor)
        workers_open.close()
        analysis = Analysis(folder, parsed)
        for line in warning_lines(launch.warnings):
            console.notice(f"Warning: {line}")
        if launch.failed_rows:
            where = folder.path / "failures"
            console.notice(f"{plural(launch.failed_rows, 'row')} failed; the causes are in {where}")
        if any(experiment.metrics for experiment in parsed.experiments):
            for notice in analysis.null_notices:
                console.notice(f"Note: {notice}")
        if report:
            analysis.build_report()
    return analysis


def begin_run(folder: Folder, grid: Grid, record: dict[str, Any]) -> list[str]:
    notices = folder.begin_run(grid.text, grid.inputs.used, grid.format_version, record)
    if grid.format_version > 1 or (folder.path / CELL_FILE).exists():
        write_cell_file(folder, grid.experiments)
    return notices


def _announce_computing(folder: Folder, console: Console) -> None:
    folder.add_to_run({"computed": True})
    for notice in splices(computing_runs(folder.runs())):
        console.notice(f"Note: {notice}")


def _record_warnings(folder: Folder, launch: Launch) -> None:
    if launch.warnings:
        folder.add_to_run({"warnings": [[*key, count] for key, count in launch.warnings.items()]})


def current_targets(grid: Grid, tables: dict[str, StoredTable], doublings: int) -> list[Array]:
    targets = []
    for experiment in grid.experiments:
        if experiment.precision:
            from mcengine.reports.analysis.precision import targets_of

            targets.append(
                targets_of(experiment, tables[experiment.measure], doublings).repetitions
            )
        else:
            targets.append(np.full(len(experiment.cells), experiment.repetitions))
    return targets


def _rounds(grid: Grid, folder: Folder, console: Console) -> Iterator[Backlog]:
    """One round, and one more for each doubling towards a precision.

    A resumed run passes through the same rounds, so its blocks are those of an undisturbed one.
    """
    doublings = max(
        int(np.ceil(np.log2(each.most_repetitions / each.repetitions))) for each in grid.experiments
    )
    asked, worked = 0, False
    for doubling in range(doublings + 1):
        tables = folder.tables()
        backlog = Backlog(grid.experiments, current_targets(grid, tables, doubling), tables)
        if backlog.rows_wanted == asked:
            break
        asked = backlog.rows_wanted
        if backlog.rows_missing:
            worked = True
            yield backlog
    if not worked:
        console.status(f"All {plural(asked, 'row')} are stored already.")
    if backlog.rows_unused:
        console.notice(
            f"Note: {plural(backlog.rows_unused, 'stored row')} that this grid does not ask for "
            "stay on disk, and out of the report."
        )
