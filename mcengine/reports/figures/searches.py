"""What a search measured on its way, and the answer that it gave."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mcengine.engine.component import option_text
from mcengine.grid.answers import Answer
from mcengine.reports.figures import canvas
from mcengine.reports.figures.canvas import Canvas, Picture
from mcengine.reports.figures.layout import LARGEST_DRAWN, MOST_WRAPPED
from mcengine.reports.figures.styles import COLORS, DASHED
from mcengine.reports.view.dimensions import thinned
from mcengine.reports.view.wording import axis_title, symbol

_MOST_FIGURES = 6
_MEASURED, _ANSWER = COLORS[:2]


def search_figures(answers: Sequence[Answer]) -> Iterator[Picture]:
    """For the answers of one experiment."""
    if not (answers := [each for each in answers if np.isfinite(each.trace.mean).any()]):
        return
    worst = answers[0].question == "worst"
    shown = thinned(answers, _MOST_FIGURES if worst else MOST_WRAPPED)
    notes = [f"Drawn: {len(shown)} of the {len(answers):,} answers."] * (len(shown) < len(answers))
    if worst:
        yield from (_worst(each, _title(each, answers), notes) for each in shown)
    else:
        yield _crossings(shown, [_title(each, answers) for each in shown], notes)


def _title(answer: Answer, others: Sequence[Answer]) -> str:
    """Its method, and the fixed keys in which it differs from another answer."""
    settings = (
        f"{symbol(key)} = {value if isinstance(value, str) else option_text(value)}"
        for key, value in answer.keys.items()
        if key not in answer.box and value is not None
        if any(each.keys.get(key) not in (value, None) for each in others)
    )
    return ", ".join(filter(None, [answer.method, *settings]))


def _panels(count: int, **sharing: Any) -> tuple[Canvas, list[Axes], int]:
    columns = canvas.panels_across(count, None)
    figure = canvas.new_figure(rows := -(-count // columns), columns, None)
    figure.set_figheight(figure.get_figheight() + 0.3 * (rows - 1))
    grid = figure.subplots(rows, columns, squeeze=False, **sharing).ravel().tolist()
    for axes in grid[count:]:
        axes.set_visible(False)
    return figure, grid[:count], columns


def _draw_trace(axes: Axes, answer: Answer, key: str, level: str) -> None:
    trace, (start, stop, log_x) = answer.trace, answer.box[key]
    ends = np.array([trace.mean, trace.low, trace.high], float)
    mean, low, high = np.where(np.abs(ends) < LARGEST_DRAWN, ends, np.nan)
    heights = np.append(mean[np.isfinite(mean)], trace.level)
    if log_x:
        axes.set_xscale("log")
        canvas.log_ticks(axes.xaxis, start, stop)
    axes.update_datalim([(start, trace.level), (stop, trace.level)])
    axes.vlines(trace.points[key], low, high, color=_MEASURED, alpha=0.35, linewidth=0.7)
    axes.plot(trace.points[key], mean, "o", color=_MEASURED, ms=2, label="a cell that was tried")
    axes.axhline(trace.level, color=canvas.INK, linestyle=DASHED, linewidth=0.9, label=level)
    if trace.level > 0 and heights.max() > 15 * (heights.min() or trace.level) > 0:
        # Cells far below the level say nothing of the answer.
        limits = max(heights.min(), trace.level / 1e4) / 1.5, heights.max() * 1.5
        axes.set(yscale="log", ylim=limits)
        canvas.log_ticks(axes.yaxis, *limits)
    axes.set_xlabel(axis_title(key))


def _handles(panels: Sequence[Axes]) -> list[Any]:
    every = (each for axes in panels for each in axes.get_legend_handles_labels()[0])
    return list({each.get_label(): each for each in every}.values())


def _crossings(answers: Sequence[Answer], titles: list[str], notes: list[str]) -> Picture:
    figure, panels, columns = _panels(len(answers))
    for number, (axes, answer) in enumerate(zip(panels, answers, strict=True)):
        _draw_trace(axes, answer, answer.subject, "target")
        if np.isfinite(answer.value):
            axes.axvline(answer.value, color=_ANSWER, label="answer")
        if np.isfinite([answer.low, answer.high]).all():
            axes.axvspan(answer.low, answer.high, color=_ANSWER, alpha=0.2, linewidth=0)
        axes.set_title(canvas.wrapped(titles[number], (figure.get_figwidth() - 0.6) / columns))
        if number % columns == 0:
            axes.set_ylabel(canvas.wrapped(answer.trace.heading, 1.7))
    caption = (
        f"The search for the {answers[0].question} {symbol(answers[0].subject)} that meets the "
        "target. Bars, and the band around an answer, are 95% intervals."
    )
    return canvas.finish(figure, caption, _handles(panels), notes)


def _worst(answer: Answer, title: str, notes: list[str]) -> Picture:
    figure, panels, columns = _panels(len(answer.box), sharey=True)
    for number, (axes, key) in enumerate(zip(panels, answer.box, strict=True)):
        _draw_trace(axes, answer, key, "the claim fails above this")
        if (at := answer.keys.get(key)) is not None and abs(answer.value) < LARGEST_DRAWN:
            axes.vlines(at, answer.low, min(answer.high, LARGEST_DRAWN), color=_ANSWER, zorder=3)
            axes.plot(at, answer.value, "D", color=_ANSWER, ms=4, label="worst cell", zorder=3)
        if number % columns == 0:
            axes.set_ylabel(canvas.wrapped(answer.trace.heading, 1.7))
    canvas.entitle(figure, title)
    caption = (
        f"The search for the cell where {answer.subject} is tightest or fails by most. Each panel "
        "shows the same cells against another key. Bars are 95% intervals."
    )
    return canvas.finish(figure, caption, _handles(panels), notes)
