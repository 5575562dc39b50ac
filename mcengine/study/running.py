"""Running a grid: a session computes the rounds that the grid's strategies ask for."""

import math
from collections.abc import Iterable
from itertools import chain
from os import PathLike

from mcengine.cluster.sandbox import Sandbox
from mcengine.grid.inputs import Caller, in_this_process
from mcengine.reports.analysis.precision import precision_notices
from mcengine.store.folder import Folder
from mcengine.study.analysis import Analysis
from mcengine.study.archive.corrections import are_pending
from mcengine.study.archive.opening import open_grid
from mcengine.study.archive.stale import edited_meanwhile, renamed_code, set_aside_stale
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
from mcengine.study.results import Study
from mcengine.study.session import Session
from mcengine.study.strategies.choice import rounds_of
from mcengine.tasks.forecast import check_memory, fallback_warnings
from mcengine.usercode.calls import refuse_inside_users_code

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
        parsed = open_grid(grid, caller)
        check_memory(parsed.without_searches, budget)
        are_pending(folder)
        rounds = rounds_of(parsed, folder.tables, budget)
        first = next(rounds)
        sandbox.seconds = _FIRST_TRIAL_SECONDS
        tried = refuse_mistakes(parsed, folder.tables(), caller) if parsed.inputs.codes else []
        sandbox.seconds = patience
        _note(console, [*parsed.notices(), *fallback_warnings(parsed.without_searches), *tried])
        _note(console, renamed_code(folder, parsed.experiments))
        with Session(folder, console, address, workers, timeout) as session:
            session.begin(parsed, first)
            _note(
                console, set_aside_stale(folder, [*parsed.experiments, *first.experiments], caller)
            )
            sandbox.close()  # its memory goes to the workers; another call starts it again
            for asked in chain([first], rounds):
                session.compute(asked)
            session.finish()
            analysis = Analysis(folder, session.record)
            _note(console, edited_meanwhile(folder, session.record.experiments))
            if any(experiment.precision for experiment in parsed.experiments):
                _note(console, precision_notices(analysis.summaries))
            if any(experiment.metrics for experiment in parsed.experiments):
                _note(console, analysis.null_notices)
            if report:
                analysis.update_report(workers)
    return analysis


def _note(console: Console, notices: Iterable[str]) -> None:
    for notice in dict.fromkeys(notices):
        console.notice(f"Note: {notice}")
