"""Each experiment's part of the page, with the files of its figures and tables."""

import base64
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcengine.messages import plural
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.figures.canvas import Picture
from mcengine.reports.figures.lines import metric_figures
from mcengine.reports.figures.theory import EXHIBITS
from mcengine.reports.figures.winners import winner_map
from mcengine.reports.page import comparisons, model_summaries, sections
from mcengine.reports.page.prose import settings_line
from mcengine.reports.tables.formats import to_html
from mcengine.reports.tables.latex import to_latex
from mcengine.reports.tables.sheet import Sheet
from mcengine.reports.view.dimensions import Selection
from mcengine.reports.view.winners import Winners
from mcengine.reports.view.wording import method_names

# Past this many bytes of figures, the page links to the files instead of holding them.
_MOST_EMBEDDED = 6_000_000
# Figures are drawn at the size of print, which is too small for a screen.
_PIXELS_PER_INCH = 144
_MOST_LINES_OPEN = 30


def _slug(name: str) -> str:
    """Safe as a file name on every system. The experiment's number keeps it unique."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", plain.lower())[:50].strip("-") or "experiment"


def _pictures(
    summary: Summary, checks: Sequence[Check], outcome: Winners | None
) -> Iterator[tuple[str, Picture]]:
    """Each with the ending of its file's name."""
    experiment, whole = summary.experiment, Selection.whole(summary.experiment)
    metrics = summary.plotted or [summary.main_metric]
    if not experiment.plot.y:
        # Every further metric is drawn too, and any that one of these claims is about.
        metrics += [c.metric for c in checks if c.claim.user_code or c.claim.exhibits]
        metrics += [metric.title for metric in experiment.metrics]
    # A map of one tile, or of one winner everywhere, would add nothing to the headline.
    if outcome and len(experiment.cells) > 1 and not outcome.standings.wins.all(axis=0).any():
        yield "winners", winner_map(summary, outcome.standings, outcome.metric, whole)

    def numbered() -> Iterator[Picture]:
        for metric in dict.fromkeys(metrics):
            yield from metric_figures(summary, checks, metric, experiment.plot, whole)
        for name, exhibit in EXHIBITS.items():
            if asking := [check for check in checks if name in check.claim.exhibits]:
                yield from exhibit(summary, asking)

    yield from ((str(number), picture) for number, picture in enumerate(numbered(), 1))


def _save_figure(picture: Picture, staged: Path, file: str) -> bytes:
    svg = picture.figure.as_bytes("svg", metadata={"Date": None, "Creator": None})
    picture.figure.set_layout_engine("none")  # it is laid out already
    pdf = picture.figure.as_bytes("pdf", metadata={"CreationDate": None})
    (staged / "figures" / f"{file}.svg").write_bytes(svg)
    (staged / "figures" / f"{file}.pdf").write_bytes(pdf)
    return svg


def _save_table(sheet: Sheet, staged: Path, anchor: str, title: str) -> str:
    file = f"{anchor}-{_slug(title.partition(',')[0])}.tex"
    (staged / "tables" / file).write_text(to_latex(sheet), encoding="utf-8", errors="replace")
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
    staged: Path, summaries: Sequence[Summary], checks: Sequence[Check], outcomes: Sequence[Winners]
) -> Iterator[dict[str, Any]]:
    embedded = 0
    for number, summary in enumerate(summaries, 1):
        experiment = summary.experiment
        own = [check for check in checks if check.summary is summary]
        outcome = next((each for each in outcomes if each.summary is summary), None)
        anchor, figures = f"{number:02d}-{_slug(experiment.name)}", []
        for ending, picture in _pictures(summary, own, outcome):
            svg = _save_figure(picture, staged, f"{anchor}-{ending}")
            embedded += len(svg)
            figures.append(
                {
                    "file": f"{anchor}-{ending}",
                    "data": base64.b64encode(svg).decode() if embedded < _MOST_EMBEDDED else None,
                    "caption": picture.caption,
                    "notice": picture.font_notice,
                    "size": [round(_PIXELS_PER_INCH * x) for x in picture.figure.get_size_inches()],
                }
            )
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
            "figures": figures,
            "side_by_side": outcome and _side_by_side(outcome, staged, anchor),
            "tables": [(t, _save_table(t.sheet(), staged, anchor, t.title)) for t in tables],
        }
