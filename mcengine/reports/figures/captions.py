"""The words of a figure: a caption that says what it shows, and notes on what it leaves out."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcengine.reports.analysis.summary import Summary
from mcengine.reports.figures.series import Line, Source
from mcengine.reports.view.dimensions import KINDS, Choices, Selection
from mcengine.reports.view.wording import listed, method_names, metric_title, symbol


def caption(source: Source, fixed: str, lines: Sequence[Line]) -> str:
    layout, quantity = source.layout, source.finding.quantity
    joint = "against" if source.numeric_x else "by"
    parts = [f"{metric_title(quantity)} {joint} {layout.x_title}"]
    if layout.color:
        parts.append(
            f"{'a line' if source.numeric_x else 'a mark'} for each {_one_of([layout.color])}"
        )
    if facets := [key for key in (layout.column, layout.row) if key]:
        parts.append(f"a panel for each {_one_of(facets)}")
    first = f"{parts[0]}, with {listed(parts[1:])}" if parts[1:] else parts[0]
    sentences = [f"{first} ({fixed})." if fixed else f"{first}.", quantity.meaning]
    if quantity.better:
        sentences.append(f"{quantity.better.capitalize()} is better.")
    if source.numeric_x:
        sentences.append(_trend(lines, layout.x_symbol))
    if any((line.high > line.low).any() for line in lines):
        sentences.append(f"{'Bands' if source.numeric_x else 'Bars'} are 95% intervals.")
    return " ".join(filter(None, sentences))


def _one_of(keys: list[str]) -> str:
    names = listed(map(symbol, keys))
    return names if keys[0] in (*KINDS, "covariance") else f"value of {names}"


def _trend(lines: Sequence[Line], variable: str) -> str:
    """From a line's first point to its last, where their intervals do not meet."""
    if not (long := [line for line in lines if len(line.x) > 1]):
        return ""
    ends = {
        "lower": sum(bool(line.high[-1] < line.low[0]) for line in long),
        "higher": sum(bool(line.low[-1] > line.high[0]) for line in long),
    }
    for side, count in ends.items():
        if count and count == sum(ends.values()):
            which = "The line ends" if len(long) == 1 else "Every line ends"
            if count < len(long):
                which = f"Of the {len(long)} lines, {count} end{'s' if count == 1 else ''} clearly"
            return f"{which} {side} at the largest {variable} than at the smallest."
    return ""


def left_out(omissions: Sequence[str], choices: Choices, shown: int) -> Iterator[str]:
    """`shown` counts the choices that the reader gets to see."""
    if omissions:
        yield f"Shows {listed(omissions)}."
    if shown < choices.total:
        noun = "values" if len(choices.keys) == 1 else "combinations"
        keys = listed(map(symbol, choices.keys))
        yield f"Shows {shown} of the {choices.total:,} {noun} of {keys}."


def rows_left_out(summary: Summary, metric: str, drawn: Selection) -> Iterator[str]:
    if summary.lacks_rows(metric, drawn.cells, drawn.methods).any():
        for_all = " for all methods" if len(drawn.methods) > 1 else ""
        yield f"Some repetitions failed or are not stored yet, and are left out{for_all}."


def methods_left_out(source: Source, asked: Selection, drawn: Selection) -> Iterator[str]:
    experiment, finding = source.summary.experiment, source.finding
    if finding.quantity.of_model:
        return
    names, has_rows = method_names(experiment), finding.estimate.count[drawn.cells].sum(axis=0) > 0
    if zero := [names[i] for i in np.setdiff1d(asked.methods, drawn.methods) if has_rows[i]]:
        yield f"For {listed(zero)} it is 0 by definition."
    if lacking := [names[i] for i in asked.methods if not has_rows[i]]:
        yield f"There are no values for {listed(lacking, most=6)}."
