"""A study in a few lines, for the terminal and for a notebook."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcengine.grid.answers import Answer
from mcengine.messages import plural
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import VERDICTS, Check, verdict_counts
from mcengine.reports.tables.sheet import Entry, Sheet
from mcengine.reports.view.winners import Winners
from mcengine.reports.view.wording import heading, method_names, number

COLUMNS = ("experiment", "method", "cells", "rows", "cell means")
_MOST_LINES = 20


def method_rows(summaries: Sequence[Summary]) -> Iterator[list[str]]:
    for summary in summaries:
        finding = summary.findings[summary.main_metric]
        for index, label in enumerate(method_names(summary.experiment)):
            means = finding.mean[:, index]
            ends = np.fmin.reduce(means), np.fmax.reduce(means)
            yield [
                "" if index else summary.experiment.name,
                label,
                f"{len(means):,}",
                f"{finding.estimate.count[:, index].sum():,}",
                f"{heading(summary.experiment, summary.main_metric)} "
                + " to ".join(dict.fromkeys(map(number, ends))),
            ]


def short_sheet(
    summaries: Sequence[Summary], outcomes: Sequence[Winners], answers: Sequence[Answer]
) -> Sheet:
    """For a notebook: the answers if it has any, and else the means."""
    rows: list[Sequence[str]] = [COLUMNS, *method_rows(summaries)]
    if answers:
        rows = [("experiment", "answer"), *((each.experiment, each.sentence) for each in answers)]
    head, *body = ([*map(Entry, row)] for row in rows)
    stored, wanted = np.sum([(each.rows_stored, each.rows_wanted) for each in summaries], axis=0)
    sentences = []
    if len(body) > _MOST_LINES:
        sentences.append(f"Shows {_MOST_LINES} of {plural(len(body), 'line')}.")
    if stored < wanted:
        sentences.append(f"Incomplete: {stored:,} of {wanted:,} rows are stored.")
    if len(summaries) == 1:
        sentences += [text for each in outcomes for text in (each.headline, *each.remarks())]
    sentences.append("answers() has the numbers." if answers else "summary() has every mean.")
    return Sheet([head], body[:_MOST_LINES], 2, " ".join(sentences))


def conclusions(
    summaries: Sequence[Summary], checks: Sequence[Check], outcomes: Sequence[Winners]
) -> Iterator[str]:
    """The winners and the verdicts, line by line."""
    if outcomes:
        yield "\nWho won:"
    for outcome in outcomes:
        name = f"{outcome.summary.experiment.name}: " if len(summaries) > 1 else ""
        yield f"  {name}{outcome.headline}"
        yield from (f"    {remark}" for remark in outcome.remarks())
    judged = {claim: each[:4] for claim, each in verdict_counts(checks).items() if any(each[:4])}
    if judged:
        yield "\nClaims, by cell:"
    for claim, counts in judged.items():
        tallies = (f"{n:,} {verdict}" for verdict, n in zip(VERDICTS, counts, strict=False) if n)
        yield f"  {claim}: {', '.join(tallies)}"
