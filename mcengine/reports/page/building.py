"""Builds the report folder: tables, figures, and one page that needs no network."""

import re
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from mcengine.messages import plural, warning_lines
from mcengine.reports.analysis import frames
from mcengine.reports.analysis.option_columns import OptionColumns
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import NO_VERDICT, VIOLATED, Check, verdict_counts
from mcengine.reports.figures.canvas import house_style
from mcengine.reports.page.chapters import chapters
from mcengine.reports.page.prose import methods_paragraph
from mcengine.reports.view.winners import Winners
from mcengine.store.provenance import computing_runs, splices

_ROOMS = ("figures", "tables")


def _overview(checks: Sequence[Check], anchors: dict[str, str]) -> list[dict[str, Any]]:
    lines = []
    for name, counts in verdict_counts(checks).items():
        holds, violated, inconclusive, vacuous, _, limits = counts
        ranked = {
            "violated": violated,
            "holds": holds,
            "inconclusive": inconclusive,
            "vacuous": vacuous,
            "limit": limits,
            "not applicable": 1,
        }
        own = [check for check in checks if check.claim.name == name]
        worst = max(own, key=lambda c: (np.any(c.verdict == VIOLATED), np.isfinite(c.bound).sum()))
        lines.append(
            {
                "claim": worst.claim,
                "outcome": next(outcome for outcome, count in ranked.items() if count),
                "counts": counts[:NO_VERDICT],
                "limits": limits,
                "anchor": anchors[worst.summary.experiment.name],
            }
        )
    return sorted(lines, key=lambda line: line["outcome"] == "not applicable")


def build_report(
    folder: Path,
    title: str | None,
    summaries: Sequence[Summary],
    checks: Sequence[Check],
    outcomes: Sequence[Winners],
    runs: Sequence[dict[str, Any]],
    notices: list[str],
) -> None:
    """Writes `folder`/report. The old report stays until the new one is whole."""
    target = folder / "report"
    (folder / ".staging").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder / ".staging") as scratch:
        staged = Path(scratch, "report")
        for room in _ROOMS:
            (staged / room).mkdir(parents=True)
        options = OptionColumns([summary.experiment for summary in summaries])
        frames.write_summary(staged, summaries, options)
        frames.write_claims(staged, checks, options)
        with house_style():
            parts = list(chapters(staged, summaries, checks, outcomes))
        environment = Environment(
            loader=PackageLoader("mcengine.reports.page", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["plural"] = plural
        html = environment.get_template("page.html").render(
            title=title or folder.resolve().name,
            experiments=parts,
            cells=sum(len(summary.experiment.cells) for summary in summaries),
            stored=sum(summary.rows_stored for summary in summaries),
            wanted=sum(summary.rows_wanted for summary in summaries),
            failed=sum(int(summary.all_failures.sum()) for summary in summaries),
            notices=[
                *notices,
                *splices(computing_runs(runs)),
                *_warnings(summaries, runs),
                *_font_notices(parts),
            ],
            claims=_overview(checks, {part["name"]: part["anchor"] for part in parts}),
            methods=methods_paragraph(summaries, runs),
        )
        (staged / "index.html").write_text(html, encoding="utf-8", errors="replace")
        current = {path.name for room in _ROOMS for path in (staged / room).iterdir()}
        shutil.copytree(staged, target, copy_function=_replace, dirs_exist_ok=True)
        for path in (path for room in _ROOMS for path in (target / room).iterdir()):
            if (
                re.fullmatch(r"\d\d+-[a-z0-9-]+\.(svg|pdf|tex)", path.name)
                and path.name not in current
            ):
                path.unlink()


def _warnings(summaries: Sequence[Summary], runs: Sequence[dict[str, Any]]) -> list[str]:
    """Those of the code that the grid still uses, over all runs."""
    labels = {each.stored_name for summary in summaries for each in summary.experiment.components}
    counts: Counter[tuple[str, str]] = Counter()
    for label, text, count in (entry for run in runs for entry in run.get("warnings", ())):
        if label in labels:
            counts[label, text] += count
    return warning_lines(counts)


def _font_notices(parts: Sequence[dict[str, Any]]) -> list[str]:
    notices = (figure["notice"] for part in parts for figure in part["figures"])
    return [f"In some figures: {notice}" for notice in notices if notice][:1]


def _replace(source: str, target: str) -> None:
    Path(source).replace(target)
