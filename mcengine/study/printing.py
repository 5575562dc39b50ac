"""What the command line prints when a run or a plan is done."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mcengine.messages import headline, plural, printable
from mcengine.reports.page import overview
from mcengine.study.analysis import Analysis
from mcengine.study.checking import Checked
from mcengine.study.console import duration
from mcengine.study.planning import Plan
from mcengine.tasks.forecast import size_text

_MOST_LINES = 30
_MOST_CAUSES = 3


def short_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _say(*lines: str) -> None:
    print(printable("\n".join(lines)))


def print_table(columns: Sequence[str], rows: Sequence[Sequence[str]], numeric: range) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(columns):
        table.add_column(name, justify="right" if index in numeric else "left", overflow="fold")
    for row in rows[:_MOST_LINES]:
        # As Text, so that a name like [red] is not markup.
        table.add_row(*(Text(printable(entry)) for entry in row))
    console = Console(highlight=False, width=None if os.isatty(1) else 160)
    console.print(table)
    if len(rows) > _MOST_LINES:
        print(f"… and {plural(len(rows) - _MOST_LINES, 'more line')}")


def print_plan(plan: Plan) -> None:
    rows = [[name, *(f"{count:,}" for count in counts)] for name, *counts in plan.experiments]
    print_table(["experiment", "cells", "rows stored", "rows to do"], rows, range(1, 4))
    if plan.rows_to_do:
        print(
            f"\nTo do: {plural(plan.rows_to_do, 'row')}, in about {duration(plan.seconds)} on "
            f"{plural(plan.workers, 'core')} like these, and then the report."
        )
    else:
        print("\nNothing to do: every row is stored.")
    print(f"Peak memory: about {size_text(plan.peak_bytes)} per worker.")
    for notice in plan.notices:
        _say(f"Note: {notice}")


def print_checks(results: Sequence[Checked], notices: Sequence[str]) -> None:
    for each in results:
        outcome = "FAILED" if each.tried.problem else "ok"
        _say(f"{outcome:6} {each.kind} {each.title}" + (f" ({each.where})" if each.where else ""))
        for line in each.tried.passed:
            _say(f"         {line}")
    if not results:
        print("The grid is sound, and has no code of your own to try.")
    for notice in notices:
        _say(f"Note: {notice}")


def print_results(analysis: Analysis) -> None:
    """Means over the cells, the winners, and the verdicts."""
    if rows := analysis.overview["rows"]:
        print_table(overview.COLUMNS, rows, range(2, 4))
        _say(*analysis.overview["lines"], "")
    print_answers(analysis)


def print_answers(analysis: Analysis) -> None:
    answers = analysis.record.answers
    several = len({each.name for each in analysis.record.experiments}) > 1
    for each in answers[:_MOST_LINES]:
        _say(f"{each.experiment}: {each.sentence}" if several else each.sentence)
        if each.file:
            _say(f"  This grid shows it: {short_path(analysis.folder.path / each.file)}")
    if len(answers) > _MOST_LINES:
        _say(f"… and {plural(len(answers) - _MOST_LINES, 'more answer')}")
    if answers:
        print()


def print_locations(analysis: Analysis, page: Path | None) -> None:
    if page:
        _say(f"Report: {short_path(page)}")
    jobs = (job for each in analysis.record.experiments for job in each.jobs if not job.by_fold)
    for table in dict.fromkeys(job.table for job in jobs):
        path = short_path(analysis.folder.path / table)
        print(f"Rows:   pandas.read_parquet({path.as_posix()!r})")


def failure_lines(analysis: Analysis) -> list[str]:
    causes: Counter[tuple[str, str]] = Counter()
    for part in analysis.tables["failures"].parts:
        columns = part.read(["method", "error"]).to_pydict()
        causes.update(zip(columns["method"], columns["error"], strict=True))
    return [
        f"  {method or 'separability'}, {plural(count, 'row')}: {headline(error)}"
        for (method, error), count in causes.most_common(_MOST_CAUSES)
    ]
