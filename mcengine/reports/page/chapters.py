"""Each experiment's part of the page, with the files of its figures and tables."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcengine.grid.answers import Answer
from mcengine.messages import plural
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.figures.searches import search_figures
from mcengine.reports.page import comparisons, sections
from mcengine.reports.page.pictures import Mapper, PageFigure, numbered, pictures, save_figures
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
    answers: Sequence[Answer],
    in_workers: Mapper,
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Those of the searches, and those of the other experiments."""
    searches, grids = {}, {}
    for number, (name, summary) in enumerate({x.experiment.name: x for x in summaries}.items(), 1):
        anchor = f"{number:02d}-{_slug(name)}"
        if summary.experiment.searched is None:
            outcome = next((each for each in outcomes if each.summary is summary), None)
            grids[anchor] = summary, [c for c in checks if c.summary is summary], outcome
        else:
            searches[anchor] = name, [each for each in answers if each.experiment == name]
    drawings = {anchor: numbered(search_figures(own)) for anchor, (_, own) in searches.items()}
    drawings |= {anchor: pictures(*each) for anchor, each in grids.items()}
    figures = save_figures(staged / "figures", drawings, in_workers)
    return [
        {"name": name, "anchor": anchor, "answers": own, "figures": figures[anchor]}
        for anchor, (name, own) in searches.items()
    ], [_chapter(staged, anchor, figures[anchor], *each) for anchor, each in grids.items()]


def _chapter(
    staged: Path,
    anchor: str,
    figures: list[PageFigure],
    summary: Summary,
    checks: Sequence[Check],
    outcome: Winners | None,
) -> dict[str, Any]:
    experiment = summary.experiment
    models = [each.summary for each in dict.fromkeys(x.model for x in experiment.cells.products)]
    notes = [*sections.notes(summary), *dict.fromkeys(note for x in models for note in x.notes)]
    if experiment.plot.y and not summary.plotted:
        notes.append(f"No row here has {experiment.plot.y}, which plot asks for.")
    tables = [comparisons.scoreboard(outcome), comparisons.ranking(outcome)] if outcome else []
    tables += [table for each in models for table in sections.model_tables(each)]
    tables += sections.tables(summary, checks)
    return {
        "name": experiment.name,
        "anchor": anchor,
        "settings": settings_line(experiment),
        "methods": list(filter(None, method_names(experiment))),
        "cells": len(experiment.cells),
        "rows": summary.rows_stored,
        "notes": notes,
        "outcome": outcome,
        "shares": list(comparisons.shares(outcome)) if outcome else [],
        "figures": figures,
        "side_by_side": outcome and _side_by_side(outcome, staged, anchor),
        "tables": [(t, _save_table(t.sheet(), staged, anchor, t.title)) for t in tables],
    }
