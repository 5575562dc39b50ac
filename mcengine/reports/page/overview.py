"""A study in a few lines, for the terminal and for a notebook."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import VERDICTS, Check, verdict_counts
from mcengine.reports.view.winners import Winners
from mcengine.reports.view.wording import heading, method_names, number

COLUMNS = ("experiment", "method", "cells", "rows", "cell means")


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
