"""One metric's means, with keys down the rows and across the columns. Nothing is averaged away."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcengine.errors import UsageError
from mcengine.messages import plural, power_of_ten
from mcengine.reports.analysis.findings import Finding
from mcengine.reports.analysis.standings import Standings, standings
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.tables.rounding import with_error
from mcengine.reports.tables.sheet import Entry, Sheet
from mcengine.reports.view.dimensions import Dimensions, Selection
from mcengine.reports.view.oracles import MARK, Oracles
from mcengine.reports.view.wording import (
    fixed_settings,
    listed,
    metric_title,
    setting,
    symbol,
    value_text,
)

MOST_ENTRIES = 10_000
_NOTES = {
    "†": "† The mean rests on a few rare events (a heavy tail), so its error cannot be trusted.",
    "‡": "‡ Some repetitions failed or are not stored yet. The means of that setting use only the "
    "repetitions that its methods share.",
}


def table_of(
    summary: Summary, metric: str | None, selection: Selection, rows: list[str], columns: list[str]
) -> Sheet:
    placed = [*rows, *columns]
    if not rows or len(set(placed)) < len(placed):
        raise UsageError("A table needs a key in rows, and can place each key only once.")
    dimensions = Dimensions(summary.experiment, placed)
    name = metric or summary.metric_for(selection.cells, selection.methods)
    if not summary.finding(name).estimate.count[selection.cells][:, selection.methods].any():
        raise UsageError(f"No row chosen from {summary.experiment.name} has {name}.")
    if "method" not in placed and summary.finding(name).quantity.of_model:
        selection = Selection(selection.cells, summary.informative(name, selection.methods))
    _refuse_loose_keys(summary, dimensions, selection, placed)
    if (size := len(selection.cells) * len(selection.methods)) > MOST_ENTRIES:
        raise UsageError(
            f"The table would have {size:,} entries; the limit is {MOST_ENTRIES:,}. "
            "Keep fewer values with a filter, or use summary()."
        )
    outcome = standings(summary, metric, selection.methods.tolist())
    return Pivot(summary, name, dimensions, selection, outcome).sheet(rows, columns)


def _refuse_loose_keys(
    summary: Summary, dimensions: Dimensions, selection: Selection, placed: list[str]
) -> None:
    taken = dimensions.taken(selection)
    loose = {key: [each for each in taken[key] if each is not None] for key in taken}
    loose = {key: values for key, values in loose.items() if key not in placed and len(values) > 1}
    if loose:
        experiment = summary.experiment
        counts = listed(f"{key} ({plural(len(values), 'value')})" for key, values in loose.items())
        example = ", ".join(
            f"{key}={value_text(experiment, first) if isinstance(first, str) else first!r}"
            for key, (first, *_) in loose.items()
        )
        verb, them = ("varies", "it") if len(loose) == 1 else ("vary", "each")
        raise UsageError(
            f"{counts} also {verb} in {experiment.name}, and a table averages nothing away. "
            f"Add {them} to rows or columns, or fix it with a filter, such as {example}."
        )


@dataclass(frozen=True)
class Pivot:
    """The keys that its sheet places must tell the chosen cells and methods apart."""

    summary: Summary
    metric: str
    dimensions: Dimensions
    selection: Selection
    outcome: Standings | None

    @cached_property
    def _finding(self) -> Finding:
        return self.summary.shared_finding(self.metric, self.selection.methods.tolist())

    def sheet(self, rows: Sequence[str], columns: Sequence[str]) -> Sheet:
        experiment, selection = self.summary.experiment, self.selection
        told = Oracles.among(experiment, selection)
        entries = {
            (self._place(rows, *pair), self._place(columns, *pair)): self._entry(*pair)
            for pair in itertools.product(selection.cells.tolist(), selection.methods.tolist())
        }
        assert len(entries) == len(selection.cells) * len(selection.methods)
        down = self._ordered(rows, {row for row, _ in entries})
        across = self._ordered(columns, {column for _, column in entries})
        marked = told.marked(self.dimensions.stored_methods)

        def written(key: str, value: Any, alone: bool) -> str:
            if key == "method" and value in marked:
                return f"{value}{MARK}"
            plain = alone or value is None
            return value_text(experiment, value) if plain else setting(experiment, key, value)

        head = []
        for depth, key in enumerate(columns, 1):
            runs = itertools.groupby(column[:depth] for column in across)
            head.append(
                [Entry(written(key, start[-1], False), span=len(list(run))) for start, run in runs]
            )
        head = head or [[Entry(experiment.quantities[self.metric].heading)]]
        for line in head:
            line[:0] = [Entry(symbol(key) if line is head[-1] else "") for key in rows]
        body, breaks = [], set()
        for number, row in enumerate(down):
            # A name that the row above has too is not said again.
            new = [
                not number or row[: i + 1] != down[number - 1][: i + 1] for i in range(len(rows))
            ]
            if number and len(rows) > 1 and new[-2]:
                breaks.add(number)
            stubs = zip(rows, row, new, strict=True)
            body.append(
                [Entry(written(key, value, True) if shown else "") for key, value, shown in stubs]
                + [entries.get((row, column), Entry("–")) for column in across]
            )
        caption = " ".join(self._caption([*rows, *columns], list(entries.values()), told))
        return Sheet(head, body, len(rows), caption, frozenset(breaks))

    def _place(self, keys: Sequence[str], cell: int, method: int) -> tuple[Any, ...]:
        along = map(self.dimensions.by_key.__getitem__, keys)
        return tuple(each.at(method if each.of_methods else cell) for each in along)

    def _ordered(self, keys: Sequence[str], places: set[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        values = self.dimensions.taken(self.selection)
        orders = [{value: i for i, value in enumerate(values[key])} for key in keys]
        return sorted(places, key=lambda place: list(map(dict.__getitem__, orders, place)))

    def _entry(self, cell: int, method: int) -> Entry:
        summary, outcome = self.summary, self.outcome
        finding = self._finding[cell, method]
        failed = summary.failures_of(self.metric)[cell, method]
        if not finding.estimate.count:
            return Entry("failed" if failed else "–")
        text = with_error(float(finding.mean), float(finding.se), bool(finding.certain))
        if finding.underflow:
            text = f"< {power_of_ten(-300)}"
        if finding.heavy_tail:
            text += "†"
        if summary.lacks_rows(self.metric, np.array([cell]), np.array([method])).any():
            text += "‡"
        if outcome is None or method not in outcome.methods:
            return Entry(text)
        return Entry(text, bool(outcome.best[cell, outcome.methods.index(method)]))

    def _caption(self, placed: list[str], entries: list[Entry], told: Oracles) -> Iterator[str]:
        experiment, selection = self.summary.experiment, self.selection
        finding = self._finding[np.ix_(selection.cells, selection.methods)]
        taken = self.dimensions.taken(selection)
        fixed = fixed_settings(experiment, taken, placed, finding.quantity.of_model)
        yield metric_title(finding.quantity) + (f" ({fixed})." if fixed else ".")
        counts = finding.estimate.count[(finding.estimate.count > 0) & ~finding.certain]
        if counts.size:
            fewest, most = int(counts.min()), int(counts.max())
            span = f"{fewest:,} to " if fewest < most else ""
            yield f"Mean ± standard error over {span}{plural(most, 'repetition')}."
        if experiment.cells.by_product(lambda each: bool(each.model.extent))[selection.cells].any():
            yield "On a real table the errors include the chance in which rows it holds."
        if (finding.certain & (finding.estimate.count > 0)).any():
            yield "A value without ± is exact."
        if self.outcome and any(each.bold for each in entries):
            yield (
                "Bold marks the best method of each setting and those that cannot be told from it "
                f"(paired tests at 5%, corrected for {len(self.outcome.methods)} methods)."
            )
        if told.by_method:
            yield f"{MARK} {told.sentence(self.dimensions.stored_methods)}"
        yield from (note for mark, note in _NOTES.items() if any(mark in e.text for e in entries))
