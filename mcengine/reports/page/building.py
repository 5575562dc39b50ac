"""Builds the report folder: tables, figures, and one page that needs no network."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from jinja2 import Environment, PackageLoader, StrictUndefined

from mcengine.grid.answers import Answer
from mcengine.messages import plural, printable, warning_lines
from mcengine.reports.analysis import frames
from mcengine.reports.analysis.option_columns import OptionColumns
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import NO_VERDICT, VIOLATED, Check, verdict_counts
from mcengine.reports.page.chapters import chapters
from mcengine.reports.page.pictures import Mapper
from mcengine.reports.page.prose import methods_paragraph
from mcengine.reports.page.publishing import ROOMS
from mcengine.reports.tables.answers import answer_table
from mcengine.reports.view.winners import Winners
from mcengine.store.provenance import Run, splices

_FONT_NOTICE = (
    "In some figures, boxes stand for characters that no font here has. Set a label, or install "
    "a font such as Noto Sans, clear Matplotlib’s cache, and run mcengine report."
)


def _overview(checks: Sequence[Check], anchors: dict[str, str]) -> list[dict[str, Any]]:
    lines = []
    for name, counts in verdict_counts(checks).items():
        holds, violated, inconclusive, vacuous, _, limits = counts
        ranked = {
            "violated": violated,
            "inconclusive": inconclusive,
            "holds": holds,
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


def write_report(
    staged: Path,
    title: str,
    summaries: Sequence[Summary],
    checks: Sequence[Check],
    outcomes: Sequence[Winners],
    answers: Sequence[Answer],
    runs: Sequence[Run],
    notices: list[str],
    in_workers: Mapper,
) -> None:
    """`staged` is an empty folder, and `runs` are those that computed rows."""
    for room in ROOMS:
        (staged / room).mkdir()
    options = OptionColumns([summary.experiment for summary in summaries])
    frames.write_summary(staged, summaries, options)
    frames.write_claims(staged, checks, options)
    if answers:
        with (staged / "answers.parquet").open("wb") as sink:
            pq.write_table(answer_table(answers), sink)
    searches, parts = chapters(staged, summaries, checks, outcomes, answers, in_workers)
    notices = [*notices, *splices(runs), *_warnings(summaries, runs)]
    if any(figure.lacks_glyphs for part in (*searches, *parts) for figure in part["figures"]):
        notices.append(_FONT_NOTICE)
    environment = Environment(
        loader=PackageLoader("mcengine.reports.page", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["plural"] = plural
    html = environment.get_template("page.html").render(
        title=title,
        searches=searches,
        experiments=parts,
        cells=sum(len(summary.experiment.cells) for summary in summaries),
        stored=sum(summary.rows_stored for summary in summaries),
        wanted=sum(summary.rows_wanted for summary in summaries),
        failed=sum(int(summary.all_failures.sum()) for summary in summaries),
        notices=notices,
        claims=_overview(checks, {part["name"]: part["anchor"] for part in parts}),
        methods=methods_paragraph(summaries, runs),
    )
    (staged / "index.html").write_text(printable(html), encoding="utf-8")


def _warnings(summaries: Sequence[Summary], runs: Sequence[Run]) -> list[str]:
    """Those of the code that the grid still uses, over all runs."""
    labels = {each.stored_name for summary in summaries for each in summary.experiment.components}
    counts: Counter[tuple[str, str]] = Counter()
    for label, text, count in (entry for run in runs for entry in run.get("warnings", ())):
        if label in labels:
            counts[label, text] += count
    return warning_lines(counts)
