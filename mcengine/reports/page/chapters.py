"""Each experiment's part of the page, with the files of its figures and tables."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcengine.messages import plural
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.page import comparisons, model_summaries, sections
from mcengine.reports.page.pictures import Mapper, pictures, save_figures
from mcengine.reports.page.prose import settings_line
from mcengine.reports.tables.formats import to_html
from mcengine.reports.tables.latex import to_latex
from mcengine.reports.tables.sheet import Sheet
from mcengine.reports.view.winners import Winners
from mcengine.reports.view.wording import method_names

_MOST_LINES_OPEN = 30


def _slug(name: str) -> str:
    """Safe as a file name on every system. The experiment's number keeps it unique."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", plain.lower())[:50].strip("-") or "experiment"


def _save_table(sheet: Sheet, staged: Path, anchor: str, title: str) -> str:
    file = f"{anchor}-{_slug(title.partition(',')[0])}.tex"
    (staged / "tables" / file).write_text(to_latex(sheet), encoding="utf-8")
    return file


def _side_by_side(outcome: Winners, staged: Path, anchor: str) -> dict[str, Any]:
    sheet, left_out = comparisons.side_by_side(outcome.summary, outcome)
    if left_out:
        rest = f"Leaves out {plural(left_out, 'cell')}, which study.table() gives."
        sheet = replace(sheet, caption=f"{sheet.caption} {rest}")
    return {
        "html": to_html(sheet),
        "caption": sheet.caption,
        "lines": len(sheet.body),
        "opened": len(sheet.body) <= _MOST_LINES_OPEN,
        "file": _save_table(sheet, staged, anchor, "side by side"),
    }


def chapters(
    staged: Path,
    summaries: Sequence[Summary],
    checks: Sequence[Check],
    outcomes: Sequence[Winners],
    in_workers: Mapper,
) -> Iterator[dict[str, Any]]:
    by_anchor = {
        f"{number:02d}-{_slug(summary.experiment.name)}": (
            summary,
            [check for check in checks if check.summary is summary],
            next((each for each in outcomes if each.summary is summary), None),
        )
        for number, summary in enumerate(summaries, 1)
    }
    drawings = {anchor: pictures(*each) for anchor, each in by_anchor.items()}
    figures = save_figures(staged / "figures", drawings, in_workers)
    for anchor, (summary, own, outcome) in by_anchor.items():
        experiment = summary.experiment
        notes = [*sections.notes(summary), *model_summaries.notes(experiment)]
        if experiment.plot.y and not summary.plotted:
            notes.append(f"No row here has {experiment.plot.y}, which plot asks for.")
        tables = [comparisons.scoreboard(outcome), comparisons.ranking(outcome)] if outcome else []
        tables += [*model_summaries.tables(experiment), *sections.tables(summary, own)]
        yield {
            "name": experiment.name,
            "anchor": anchor,
            "settings": settings_line(experiment),
            "methods": list(filter(None, method_names(experiment))),
            "cells": len(experiment.cells),
            "rows": summary.rows_stored,
            "notes": notes,
            "outcome": outcome,
            "shares": list(comparisons.shares(outcome)) if outcome else [],
            "figures": figures[anchor],
            "side_by_side": outcome and _side_by_side(outcome, staged, anchor),
            "tables": [(t, _save_table(t.sheet(), staged, anchor, t.title)) for t in tables],
        }
