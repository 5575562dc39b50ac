"""The tables and notes of one experiment on the page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.component import option_text
from mcengine.engine.models.base import ModelSummary
from mcengine.grid.experiment import MOST_EXACT_MEANS
from mcengine.messages import plural
from mcengine.reports.analysis import rates
from mcengine.reports.analysis.precision import precision_notices
from mcengine.reports.analysis.standings import defeats_in_pairs
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import (
    HOLDS,
    INCONCLUSIVE,
    NO_VERDICT,
    NOT_APPLICABLE,
    VACUOUS,
    VERDICTS,
    VIOLATED,
    Check,
)
from mcengine.reports.tables.laws import found_laws
from mcengine.reports.tables.sheet import Entry, Sheet
from mcengine.reports.view.dimensions import Selection, formula_text, is_number
from mcengine.reports.view.oracles import Oracles
from mcengine.reports.view.wording import (
    describe_cell,
    heading,
    method_names,
    number,
    with_interval,
)

MOST_ROWS = 200
_WORST_FIRST = (VIOLATED, INCONCLUSIVE, NO_VERDICT, HOLDS, VACUOUS, NOT_APPLICABLE)


@dataclass
class PageTable:
    """`total` counts the rows of the whole table, of which `rows` are the first."""

    title: str
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    total: int = 0
    remark: str = ""
    whole: str = ""
    opened: bool = False

    def room(self, count: int) -> int:
        """Counts that many more rows, and says how many of them to add."""
        self.total += count
        return max(0, min(count, MOST_ROWS - len(self.rows)))

    def sheet(self) -> Sheet:
        caption = f"{self.title}. {self.remark}"
        if self.total > len(self.rows):
            caption += f" Shows {len(self.rows)} of {self.total:,} lines."
        head, *body = ([Entry(text) for text in row] for row in (self.columns, *self.rows))
        naming = [i for i, name in enumerate(self.columns, 1) if name in ("cell", "method")]
        return Sheet([head], body, len(head), caption, naming=max(naming, default=1))


def notes(summary: Summary) -> Iterator[str]:
    """What a reader must know before trusting the numbers."""
    experiment, finding = summary.experiment, summary.findings[summary.main_metric]

    def some(where: Array) -> str:
        rows = np.flatnonzero(where.reshape(len(where), -1).any(axis=1))
        named = "; ".join(describe_cell(experiment, row) for row in rows[:3])
        cells = f"{plural(len(rows), 'cell')} ({named}{'; …' if len(rows) > 3 else ''})"
        methods = np.atleast_1d(where.any(axis=0))
        if methods.all():
            return cells
        return f"{cells} for {', '.join(compress(method_names(experiment), methods))}"

    if summary.rows_stored < summary.rows_wanted:
        yield f"Incomplete: {summary.rows_stored:,} of {summary.rows_wanted:,} rows are stored."
    if failed := int(summary.all_failures.sum()):
        yield (
            f"{plural(failed, 'row')} failed, in {some(summary.all_failures > 0)}. A method’s "
            "own mean leaves them out, and so may be biased. Ranks, figures and the table of "
            "methods side by side use the repetitions that the methods share. The causes are in "
            "failures/."
        )
    for reason, count in experiment.cells.skipped.items():
        yield f"{plural(count, 'cell')} skipped, since {reason}."
    if finding.heavy_tail.any():
        yield (
            f"Heavy tails in {some(finding.heavy_tail)}: the mean rests on a few repetitions, "
            "masks or test rows, and its interval cannot be trusted."
        )
    if finding.underflow.any():
        yield f"Values below 1e−300, stored as 0, in {some(finding.underflow)}."
    for metric in experiment.metrics:
        rows = summary.finding(metric.title).estimate.count + summary.failures_of(metric.title)
        null = (rows == 0) & np.isfinite(summary.evaluator)
        if null.any() and summary.rows_stored == summary.rows_wanted:
            yield f"The metric {metric.title} does not apply, and is null, in {some(null)}."
    for shares in summary.findings.values():
        share = shares.quantity.caution_from
        if (text := shares.quantity.caution) and (shares.mean > share).any():
            yield (
                f"More than {share:.0%} of new rows {text} in {some(shares.mean > share)}, "
                f"and up to {np.nanmax(shares.mean):.0%}."
            )
    if np.count_nonzero(experiment.has_formula) > MOST_EXACT_MEANS:
        yield f"No exact means are given, since there would be more than {MOST_EXACT_MEANS:,}."
    for each in summary.choices:
        if len(each.values) > 2 and all(map(is_number, each.values)):
            ends = each.counts[:, [np.argmin(each.values), np.argmax(each.values)]]
            if (at_end := 2 * ends.max(axis=1) > each.counts.sum(axis=1)).any():
                yield (
                    f"{method_names(experiment)[each.method]} mostly chose the smallest or the "
                    f"largest {each.option} in {some(at_end)}. A wider range may do better."
                )
    yield from precision_notices([summary])
    if (
        experiment.precision
        and (short := ~summary.targets.reached & ~summary.targets.at_floor).any()
    ):
        yield (f"The precision of {100 * experiment.precision:g}% is not reached in {some(short)}.")


def tables(summary: Summary, checks: Sequence[Check]) -> list[PageTable]:
    found = [
        _claims(summary, checks),
        _imprecise(summary),
        _tuned(summary),
        _crossovers(summary, checks),
        _laws(summary, checks),
        _constants(summary, checks),
        _differences(summary),
        _means(summary, checks),
    ]
    return [_without_blank_columns(table) for table in found if table.rows]


def model_tables(model: ModelSummary) -> Iterator[PageTable]:
    """What a model says of itself, such as the size and the gaps of a table. The first is open."""
    for index, each in enumerate(model.listings):
        columns, rows = list(each.columns), list(map(list, each.rows))
        yield PageTable(each.title, columns, rows, each.total, each.remark, opened=index == 0)


def _without_blank_columns(table: PageTable) -> PageTable:
    kept = [any(row[i] not in ("", "–") for row in table.rows) for i in range(len(table.columns))]
    for row in (table.columns, *table.rows):
        row[:] = [entry for entry, keep in zip(row, kept, strict=True) if keep]
    return table


def _claims(summary: Summary, checks: Sequence[Check]) -> PageTable:
    columns = ["claim", "verdict", "cell", "method", "value", "95% interval", "exact mean"]
    columns += ["bound", "reason"]
    table = PageTable("Claims, cell by cell", columns, whole="claims.parquet")
    experiment = summary.experiment
    names = method_names(experiment)
    for verdict in _WORST_FIRST:
        for check in checks:
            rows = check.concerned[check.verdict[check.concerned] == verdict]
            rows = rows[: table.room(len(rows))]
            finding, expected = check.finding[rows], check.expected
            table.opened |= verdict == VIOLATED and 0 < len(rows) <= 12
            for row, value, *ends in zip(rows, finding.mean, *finding.interval(), strict=True):
                reason = check.reasons[check.reason[row]]
                if verdict == NO_VERDICT:
                    reason = f"distance from the limit: {number(value - check.bound[row])}"
                table.rows.append(
                    [
                        check.claim.name,
                        VERDICTS[verdict].replace("_", " ") if verdict != NO_VERDICT else "limit",
                        describe_cell(experiment, row),
                        names[check.method] if not check.claim.about_the_model else "",
                        *with_interval(value, ends[0], ends[1], 4),
                        number(expected[row], 4),
                        number(check.bound[row], 4),
                        reason,
                    ]
                )
    return table


def _imprecise(summary: Summary) -> PageTable:
    columns = ["cell", "repetitions", "widest half-width / mean"]
    table = PageTable("Cells that did not reach the precision", columns)
    rows = np.flatnonzero(~summary.targets.reached & bool(summary.experiment.precision))
    for row in rows[: table.room(len(rows))]:
        finding = summary.findings[summary.main_metric][row]
        low, high = finding.interval()
        widths = ((high - low) / 2)[finding.mean > 0] / finding.mean[finding.mean > 0]
        widest = f"{widths.max():.1%}" if np.isfinite(widths).all() and widths.size else "–"
        count = f"{summary.targets.repetitions[row]:,}"
        table.rows.append([describe_cell(summary.experiment, row), count, widest])
    return table


def _tuned(summary: Summary) -> PageTable:
    columns = ["method", "cell", "option", "chosen most", "share of the repetitions by value"]
    table = PageTable("Tuned values", columns, whole="study.rows()")
    names = method_names(summary.experiment)
    for each in summary.choices:
        rows, texts = np.flatnonzero(each.counts.any(axis=1)), list(map(option_text, each.values))
        for row in rows[: min(table.room(len(rows)), MOST_ROWS // len(summary.choices) + 1)]:
            shares = each.counts[row] / each.counts[row].sum()
            spread = (f"{texts[i]}: {shares[i]:.0%}" for i in np.flatnonzero(shares))
            about = [names[each.method], describe_cell(summary.experiment, row), each.option]
            table.rows.append([*about, texts[shares.argmax()], "; ".join(spread)])
    table.opened = table.total <= 12
    return table


def _crossovers(summary: Summary, checks: Sequence[Check]) -> PageTable:
    columns = ["setting", "d where the rates cross", "d where the measured errors cross"]
    table = PageTable("Crossover dimension", columns, opened=True)
    table.remark = "From here on, estimating the rule costs more than the gaps do."
    for each in rates.crossovers(checks):
        table.room(1)
        setting = describe_cell(summary.experiment, each.cells[0], ("n", "eta", "snr"))
        measured = f"{each.measured:,.0f}" if each.measured > 0 else "not within the grid"
        table.rows.append([setting, f"{each.predicted:,.0f}", measured])
    return table


def _laws(summary: Summary, checks: Sequence[Check]) -> PageTable:
    columns = ["method", "setting", "cells", "misfit", "term", "exponent", "95% interval"]
    table = PageTable("Power law of the excess risk", columns, whole="study.scaling()")
    names = method_names(summary.experiment)
    remarks = [
        "The excess risk is about a constant times each term to its exponent. The misfit is the "
        "largest distance of a cell from that law, so a large one means that no power law holds.",
        *(check.claim.on_slopes for check in checks if np.isfinite(check.bound).any()),
    ]
    table.remark = "\n".join(filter(None, dict.fromkeys(remarks)))
    has_excess = "excess_risk" in summary.findings
    for each in found_laws(summary, "excess_risk", MOST_ROWS) if has_excess else ():
        law = each.law
        misfit = f"{law.misfit:.0%}" if law.misfit < 10 else f"{number(law.misfit + 1, 2)}-fold"
        # A law with as many numbers as cells passes through them all.
        tested = law.cells > len(each.terms) + 1
        about = [names[each.method], each.setting, f"{law.cells:,}", misfit if tested else "–"]
        for i in range(table.room(len(each.terms))):
            exponent = with_interval(law.exponent[i], law.low[i], law.high[i])
            table.rows.append([*([""] * 4 if i else about), formula_text(each.terms[i]), *exponent])
    table.opened = table.total <= 12
    return table


def _constants(summary: Summary, checks: Sequence[Check]) -> PageTable:
    columns = ["claim", "rate", "covers the means", "covers the intervals", "set by"]
    table = PageTable("Smallest constant C with value ≤ C·rate in every cell", columns)
    for each in rates.constants(checks):
        table.room(1)
        values = number(each.value), number(each.covering_intervals)
        cell = describe_cell(summary.experiment, each.cell)
        table.rows.append([each.check.claim.name, each.rate, *values, cell])
    return table


def _differences(summary: Summary) -> PageTable:
    columns = ["methods", "cell", "difference in risk", "95% interval", "pairs", "lower risk"]
    table = PageTable("Paired differences", columns, whole="study.compare(first, second)")
    experiment, remarks = summary.experiment, []
    names = method_names(experiment)
    defeats = defeats_in_pairs(summary, list(summary.differences))
    for (pair, difference), beaten in zip(summary.differences.items(), defeats, strict=True):
        estimate, limits = difference.estimate, experiment.quantities["risk"].limits_of_gap
        first, second = (names[index] for index in pair)
        (low, high), (lost, won) = estimate.interval(limits), beaten.T
        rows = np.flatnonzero(estimate.count)
        heavy = summary.heavy_tail_of(pair, "risk", difference)
        wins, losses = int(won.sum()), int(lost.sum())
        remarks.append(
            f"{first} against {second}: lower risk in {wins:,}, higher in {losses:,} and "
            f"undecided in {len(rows) - wins - losses:,} of {plural(len(rows), 'cell')}."
        )
        for row in rows[: min(table.room(len(rows)), MOST_ROWS // len(summary.differences) + 1)]:
            undecided = "undecided: heavy tail" if heavy[row] else "undecided"
            table.rows.append(
                [
                    f"{first} − {second}",
                    describe_cell(experiment, row),
                    *with_interval(estimate.mean[row], low[row], high[row], if_equal="no spread"),
                    f"{estimate.count[row]:,}",
                    first if won[row] else second if lost[row] else undecided,
                ]
            )
    remarks.append(
        "Each interval stands alone. The last column is corrected for the number of methods, as "
        "the ranking is."
    )
    remarks.append(Oracles.among(experiment, Selection.whole(experiment)).sentence(names))
    table.remark = "\n".join(filter(None, remarks))
    return table


def _means(summary: Summary, checks: Sequence[Check]) -> PageTable:
    experiment, main = summary.experiment, summary.main_metric
    others = [m for m, each in summary.findings.items() if each.quantity.tabled and m != main]
    columns = ["cell", "method", heading(experiment, main), "95% interval"]
    columns += ["exact mean", "large-d prediction"]
    columns += [*(heading(experiment, metric) for metric in others), "repetitions", "flags"]
    table = PageTable("Means", columns, whole="summary.csv")
    names = method_names(experiment)
    finding = summary.findings[main]
    places = np.argwhere((finding.estimate.count > 0) | (summary.failures > 0))
    rows, methods = places[: table.room(len(places))].T
    shown, prediction = finding[rows, methods], np.full(len(rows), np.nan)
    for check in checks:
        own = (methods == check.method) & (check.metric == main)
        for reference in check.references(rows[own]):
            if reference.kind == "prediction":
                prediction[own] = reference.values
    (low, high), expected = shown.interval(), summary.expected_of(main)[rows, methods]
    for i, (row, method) in enumerate(zip(rows, methods, strict=True)):
        failed = summary.failures[row, method]
        flags = [
            "heavy tail" if shown.heavy_tail[i] else "",
            f"{failed:,} failed" if failed else "",
        ]
        mean, interval = with_interval(shown.mean[i], low[i], high[i])
        table.rows.append(
            [
                describe_cell(experiment, row),
                names[method],
                "< 1e−300" if shown.underflow[i] else mean,
                interval,
                number(expected[i]),
                number(prediction[i]),
                *(number(summary.findings[metric].mean[row, method]) for metric in others),
                f"{shown.estimate.count[i]:,}",
                ", ".join(filter(None, flags)),
            ]
        )
    return table
