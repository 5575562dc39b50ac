"""The figures that a `Study` is asked for. Importing this loads Matplotlib."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcengine.errors import BadValue, UsageError
from mcengine.grid.entries.presentation import Plot, is_formula, read_plot
from mcengine.grid.experiment import Experiment
from mcengine.messages import plural
from mcengine.reports.analysis.standings import standings
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.figures.canvas import WIDTHS, house_style
from mcengine.reports.figures.lines import drawings
from mcengine.reports.figures.winners import winner_map
from mcengine.reports.view.dimensions import Selection, dimension, evaluated, keys_of
from mcengine.reports.view.filters import as_list, read_formula, read_key, read_metric


def _inches(width: Any) -> float | None:
    if width is None:
        return None
    if isinstance(width, Real) and 2 <= float(width) <= 40:
        return float(width)
    if isinstance(width, str) and width in WIDTHS:
        return WIDTHS[width]
    raise UsageError(f'width must be "column", "page" or from 2 to 40 inches, not {width!r}.')


def _plot_of(experiment: Experiment, asked: Mapping[str, Any]) -> Plot:
    """What is asked for replaces the grid's own choice, and takes its keys from other roles."""
    given = {role: value for role, value in asked.items() if value is not None}
    for role in given.keys() & {"x", "color"}:
        if role == "x" and is_formula(given[role]):
            evaluated(experiment, read_formula(given[role]))  # which refuses an unknown key
        else:
            given[role] = read_key(experiment, given[role])
    if "facet" in given:
        given["facet"] = [read_key(experiment, key) for key in as_list(given["facet"])]
    if "curves" in given:
        given["curves"] = as_list(given["curves"])
    keys, claims = [*keys_of(experiment), "snr", "separation"], experiment.claims
    try:
        own = read_plot(given, keys, [], [claim.name for claim in claims])
    except BadValue as error:
        raise UsageError(f"The plot {error}.") from None
    grid = experiment.plot
    inherited = replace(
        grid,
        x=None if grid.x in own.placed else grid.x,
        color=None if grid.color in own.placed else grid.color,
        facet=tuple(key for key in grid.facet if key not in own.placed),
    )
    return replace(inherited, **{role: asdict(own)[role] for role in given})


def _axes(ax: Any, width: Any) -> list[Axes]:
    given = [] if ax is None else np.asarray(ax, object).ravel().tolist()
    if ax is not None and not (given and all(isinstance(each, Axes) for each in given)):
        raise UsageError(
            "ax must be a Matplotlib Axes, or one for each panel, from plt.subplots()."
        )
    if given and width is not None:
        raise UsageError("With ax, your own figure sets the size. Leave width out.")
    return given


def line_figure(
    summary: Summary,
    checks: list[Check],
    selection: Selection,
    y: str | None,
    roles: Mapping[str, Any],
    width: Any,
    ax: Any,
) -> Figure:
    experiment, axes = summary.experiment, _axes(ax, width)
    plot, inches = _plot_of(experiment, roles), _inches(width)
    if len(axes) == 1 and not roles["facet"]:
        plot = replace(plot, facet=())
    if y is None:
        metric = (summary.plotted or [summary.metric_for(selection.cells, selection.methods)])[0]
    else:
        metric = read_metric(experiment, y)
    drawing = next(drawings(summary, checks, metric, plot, selection, len(axes) == 1), None)
    if drawing is None:
        raise UsageError(f"No row chosen from {experiment.name} has {metric}.")
    layout = drawing.source.layout
    if roles["x"] and not layout.abscissa and plot.x not in ("method", layout.x):
        finite = " that is a finite number" * is_formula(plot.x)
        raise UsageError(f"{plot.x} has only one value here{finite}, so it cannot be the x axis.")
    if not axes:
        with house_style():
            return drawing.picture(inches).figure
    if len(axes) != len(drawing.panels):
        raise UsageError(
            f"The plot has {plural(len(drawing.panels), 'panel')}, and ax holds {len(axes)} axes. "
            "Give one for each panel, or choose the panels with facet and with filters."
        )
    drawing.draw_into(axes)
    figure: Figure = axes[0].figure.figure  # the first may be a subfigure
    return figure


def winner_figure(
    summary: Summary, selection: Selection, metric: str | None, axes: list[str | None], width: Any
) -> Figure:
    experiment, inches = summary.experiment, _inches(width)
    keys = [key and read_key(experiment, key) for key in axes]
    if any(key and dimension(experiment, key).of_methods for key in keys):
        raise UsageError("The tiles of the map show the methods, so x and y take other keys.")
    if keys[0] and keys[0] == keys[1]:
        raise UsageError("x and y must be two different keys.")
    if not (outcome := standings(summary, metric, selection.methods.tolist())):
        raise UsageError(f"{experiment.name} has no two methods to compare by {metric or 'risk'}.")
    with house_style():
        picture = winner_map(summary, outcome, metric, selection, keys, inches)
    return picture.figure
