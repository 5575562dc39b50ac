"""Choosing the cells and the terms of a power law."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.errors import UsageError
from mcengine.grid.expressions import Expression
from mcengine.messages import plural
from mcengine.reports.analysis.scaling import PowerLaw, fit_power_law, separable
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.view.dimensions import Selection, evaluated
from mcengine.reports.view.wording import describe_cell, listed

COLUMNS = ("method", "term", "exponent", "low", "high", "misfit", "constant", "cells")
# The keys in which the report looks for a law, and their terms.
_TERMS = {"n": "n", "d": "d", "s": "s", "eta": "1 - eta", "separation": "separation", "snr": "snr"}


def _usable(summary: Summary, metric: str, method: int, cells: Array) -> Array:
    finding = summary.finding(metric)[cells, method]
    kept: Array = cells[(finding.mean > 0) & ~finding.heavy_tail]
    return kept


def _finite_logs(values: Array) -> Array:
    return (values > 0) & np.isfinite(values)


def law_rows(
    summary: Summary, metric: str, terms: Sequence[Expression], selection: Selection
) -> Iterator[tuple[Any, ...]]:
    """Those of `Study.scaling`, with the `COLUMNS`."""
    experiment = summary.experiment
    selection = replace(selection, methods=summary.informative(metric, selection.methods))
    if not selection:
        raise UsageError(f"No row chosen from {experiment.name} has {metric}.")
    numbers = [evaluated(experiment, term) for term in terms]
    for method in selection.methods.tolist():
        values = np.column_stack([each[selection.cells, method] for each in numbers])
        _refuse_bad_terms([term.text for term in terms], values)
        cells = _usable(summary, metric, method, selection.cells)
        estimate = summary.finding(metric)[cells, method].estimate
        law = fit_power_law(values[np.isin(selection.cells, cells)], estimate)
        for term, *ends in zip(terms, law.exponent, law.low, law.high, strict=True):
            name = experiment.stored_methods[method] or None
            yield name, term.text, *ends, law.misfit, law.constant, law.cells


def _refuse_bad_terms(names: list[str], values: Array) -> None:
    for name, column in zip(names, values.T, strict=True):
        if count := int(np.count_nonzero(~_finite_logs(column))):
            raise UsageError(
                f"A power law needs positive terms, and {name} is not a positive number in "
                f"{plural(count, 'cell')}. Leave those out with a filter, or choose another term."
            )
        if not separable(column[:, None]):
            raise UsageError(f"{name} has only one value here, so it has no exponent.")
    if not separable(values):
        raise UsageError(
            f"{listed(names)} do not vary independently in these cells, so their exponents cannot "
            "be told apart. Leave one of them out."
        )


@dataclass(frozen=True)
class FoundLaw:
    method: int
    # The values of the keys that are no terms, in words.
    setting: str
    terms: list[Expression]
    law: PowerLaw


def found_laws(summary: Summary, metric: str, most: int) -> Iterator[FoundLaw]:
    """One for each method, and for up to `most` settings of the keys that are no terms."""
    experiment, cells = summary.experiment, summary.experiment.cells
    keys = [key for key in _TERMS if key in cells.axes]
    held = [key for key in cells.axes if key not in keys]
    group = cells.groups(held)[1]
    for method in summary.informative(metric, np.arange(len(experiment.methods))).tolist():
        # A sparse method is meant to pay for the dimension through its logarithm.
        texts = _TERMS | ({"d": "log(d)"} if experiment.methods[method].sparse else {})
        terms = [Expression(texts[key]) for key in keys]
        numbers = {term: evaluated(experiment, term)[:, method] for term in terms}
        usable = _usable(summary, metric, method, np.arange(len(cells)))
        for code in np.unique(group[usable])[:most]:
            rows, kept = usable[group[usable] == code], list[Expression]()
            for term in terms:
                inside = rows[_finite_logs(numbers[term][rows])]
                if separable(np.column_stack([numbers[each][inside] for each in (*kept, term)])):
                    rows, kept = inside, [*kept, term]
            if kept:
                values = np.column_stack([numbers[term][rows] for term in kept])
                law = fit_power_law(values, summary.finding(metric)[rows, method].estimate)
                yield FoundLaw(method, describe_cell(experiment, rows[0], held), kept, law)
