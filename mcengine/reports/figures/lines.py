"""A metric's figures: means with their bands, and the theory's curves beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mcengine.engine.arrays import Array
from mcengine.grid.entries.presentation import Plot
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.figures import canvas, captions
from mcengine.reports.figures.canvas import Picture
from mcengine.reports.figures.curves import DOTTED, Curve
from mcengine.reports.figures.layout import choose_layout
from mcengine.reports.figures.scales import scale_x, scale_y
from mcengine.reports.figures.series import Line, Panel, Source
from mcengine.reports.figures.styles import Look, looks, method_looks
from mcengine.reports.view.dimensions import Selection, is_number
from mcengine.reports.view.oracles import MARK, Oracles
from mcengine.reports.view.wording import (
    axis_title,
    fixed_settings,
    listed,
    setting,
    symbol,
    value_text,
)

_RING: dict[str, Any] = {"ls": "", "marker": "o", "ms": 8.5, "mfc": "none", "mew": 0.5}
_MOST_MARKERS = 14


def metric_figures(
    summary: Summary,
    checks: Sequence[Check],
    metric: str,
    plot: Plot,
    selection: Selection,
    width: float | None = None,
) -> Iterator[Picture]:
    """One for each slice of the keys that find no place in a figure."""
    drawn = replace(selection, methods=summary.informative(metric, selection.methods))
    if not drawn:
        return
    layout = choose_layout(summary.experiment, plot, drawn)
    source = Source(summary, checks, metric, plot, layout)
    for page in layout.pages.shown:
        chosen = layout.dimensions.narrowed(drawn, page)
        if panels := source.panels(chosen):
            notes = [
                *captions.methods_left_out(source, selection, replace(drawn, cells=chosen.cells)),
                *captions.rows_left_out(summary, metric, chosen),
                *captions.left_out(layout.omissions, layout.pages, 1),
            ]
            yield _Drawing(source, chosen, panels, width).picture(notes)


@dataclass(frozen=True)
class _Drawing:
    source: Source
    selection: Selection
    panels: dict[tuple[int, int], Panel]
    width: float | None

    @cached_property
    def _lines(self) -> list[Line]:
        return [line for panel in self.panels.values() for line in panel.lines]

    @cached_property
    def _looks(self) -> list[Look]:
        layout = self.source.layout
        values = self.source.shown(layout.color)
        if layout.color == "method":
            return list(map(method_looks(layout.dimensions.stored_methods).__getitem__, values))
        return looks(len(values), ordered=all(map(is_number, values)))

    @cached_property
    def _told(self) -> Oracles:
        return Oracles.among(self.source.summary.experiment, self.selection)

    def _marked(self, text: str) -> str:
        names = self.source.layout.dimensions.stored_methods
        return text + MARK if text in self._told.marked(names) else text

    def picture(self, notes: list[str]) -> Picture:
        source, layout, panels = self.source, self.source.layout, self.panels
        quantity = source.summary.findings[source.metric].quantity
        if not layout.row:
            across = canvas.panels_across(len(panels), self.width)
            panels = {divmod(number, across): each for number, each in enumerate(panels.values())}
        rows, columns = (max(place[axis] for place in panels) + 1 for axis in (0, 1))
        figure = canvas.new_figure(rows, columns, self.width)
        inches = (figure.get_figwidth() - 0.6) / columns
        grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
        floor = scale_y(grid[0, 0], self._lines, quantity, source.plot.yscale)
        if source.numeric_x:
            scale_x(grid[0, 0], layout.x, source.shown(layout.x))
        # Or each band would move the ends of every panel.
        setp(grid, autoscalex_on=False)
        taller = 0.0
        for place, axes in np.ndenumerate(grid):
            if place not in panels:
                axes.set_visible(False)
                continue
            axes.set_title(canvas.wrapped(self._marked(panels[place].title), inches))
            for line in panels[place].lines:
                self._draw(axes, line, floor)
            self._draw_curves(axes, panels[place].lines, floor)
            if (place[0] + 1, place[1]) not in panels:
                axes.tick_params(labelbottom=True)
                taller = self._label_x(axes, inches)
            if (place[0], place[1] - 1) not in panels:
                axes.tick_params(labelleft=True)
                axes.set_ylabel(canvas.wrapped(quantity.heading, 1.7))
        if source.numeric_x:
            setp(grid, autoscalex_on=True)
            grid[0, 0].autoscale_view()
        figure.set_figheight(figure.get_figheight() + taller)

        placed = [key for key in (layout.x, layout.color, layout.column, layout.row) if key]
        taken = layout.dimensions.taken(self.selection)
        fixed = fixed_settings(source.summary.experiment, taken, placed, quantity.of_model)
        canvas.entitle(figure, fixed)
        if self._told.by_method:
            notes = [f"{MARK} {self._told.sentence(layout.dimensions.stored_methods)}", *notes]
        if any((line.mean <= floor).any() for line in self._lines):
            notes = [*notes, "A mark on the lower edge is a value of 0, or too small to store."]
        if self._crowded:
            notes = [*notes, "Markers are staggered along the lines, so that all of them show."]
        if beyond := self._curves_beyond(*grid[0, 0].get_ylim()):
            notes = [*notes, f"Outside the range of the vertical axis: {listed(beyond)}."]
        legend = [each for each in self._legend() if each.get_label() not in beyond]
        return canvas.finish(figure, captions.caption(source, fixed, self._lines), legend, notes)

    def _curves_beyond(self, low: float, high: float) -> list[str]:
        """The labels of those that no panel shows any part of."""
        curves = [curve for line in self._lines for curve in line.curves]
        seen = {each.label for each in curves if (each.y >= low).any() and (each.y <= high).any()}
        return [each.label for each in curves if each.label not in seen]

    def _label_x(self, axes: Axes, inches: float) -> float:
        """Returns the further height that slanted names take."""
        key = self.source.layout.x
        values = self.source.shown(key)
        if self.source.numeric_x:
            axes.set_xlabel(axis_title(key))
            return 0
        names = [self._marked(value_text(self.source.summary.experiment, v)) for v in values]
        axes.set_xlabel("" if key == "method" else axis_title(key))
        return canvas.name_ticks(axes, names, inches)

    def _shifted(self, line: Line) -> Any:
        """Marks at one name stand side by side."""
        if self.source.numeric_x:
            return line.x
        return line.x + 0.7 * ((line.series + 0.5) / len(self._looks) - 0.5)

    def _draw(self, axes: Axes, line: Line, floor: float) -> None:
        look, x = self._looks[line.series], self._shifted(line)
        mean = np.where(line.mean > floor, line.mean, np.nan)
        low, high = np.maximum(line.low, floor), np.where(np.isnan(mean), np.nan, line.high)
        if self.source.numeric_x and len(x) > 1:
            alpha = 0.1 if self._crowded else 0.2
            axes.fill_between(x, low, high, color=look.color, alpha=alpha, linewidth=0)
            axes.plot(x, mean, color=look.color)
            axes.plot(*self._spots(axes, line, mean), linestyle="", zorder=3, **look.marker())
        else:
            axes.vlines(x, low, high, color=look.color)
            axes.plot(x, mean, linestyle="", **look.marker(1.1))
        if line.doubtful.any():
            axes.plot(x[line.doubtful], mean[line.doubtful], color=canvas.INK, **_RING)
        if (zero := line.mean <= floor).any():
            axes.plot(x[zero], np.full(zero.sum(), floor), ls="", clip_on=False, **look.marker())

    @property
    def _crowded(self) -> bool:
        many = len(self._looks) > 5 and all(len(line.x) > 1 for line in self._lines)
        return many and self.source.numeric_x and self.source.layout.color == "method"

    def _spots(self, axes: Axes, line: Line, mean: Array) -> Array:
        """Where the markers go. Where one series' markers would hide another's, they take turns."""
        points, turn = np.column_stack([line.x, mean]), line.series / len(self._looks)
        if len(points) > _MOST_MARKERS:
            step = len(points) // 6
            return points[int(turn * step) :: step].T
        if self._crowded:
            drawn = axes.transScale.transform(points)
            towards = np.vstack([drawn[1:], drawn[-2:-1]]) - drawn
            slid = axes.transScale.inverted().transform(drawn + 0.45 * turn * towards)
            points = np.where(np.isnan(towards).any(axis=1, keepdims=True), points, slid)
        return points.T

    def _curves(self, lines: list[Line]) -> Iterator[tuple[Line, Curve, Any]]:
        """Each in its line's colour. One that several lines share comes once, in black."""
        sharing: list[list[tuple[Line, Curve]]] = []
        for drawn in ((line, curve) for line in lines for curve in line.curves):
            if group := next((each for each in sharing if _coincide(*each[0], *drawn)), None):
                group.append(drawn)
            else:
                sharing.append([drawn])
        for (line, curve), *others in sharing:
            yield line, curve, "black" if others else self._looks[line.series].color

    def _draw_curves(self, axes: Axes, lines: list[Line], floor: float) -> None:
        for line, curve, color in self._curves(lines):
            look = _curve_look(color, curve.style)
            x, y = line.x, np.where(curve.y > (0 if floor > 0 else -np.inf), curve.y, np.nan)
            if self.source.numeric_x and np.isfinite(y).sum() > 1:
                axes.plot(x, y, **look)
            else:
                half = 0.03 * np.abs(x) if self.source.numeric_x else 0.35
                axes.plot([x - half, x + half], [y, y], **look)

    def _legend(self) -> Iterator[Line2D]:
        experiment, key = self.source.summary.experiment, self.source.layout.color
        for series in sorted({line.series for line in self._lines}) if key else ():
            value, name = self.source.shown(key)[series], key or ""
            label = f"no {symbol(name)}" if value is None else setting(experiment, name, value)
            style = "-" if self.source.numeric_x else ""
            yield Line2D(
                [], [], label=self._marked(label), ls=style, **self._looks[series].marker()
            )
        colors: dict[tuple[str, Any], set[Any]] = {}
        for panel in self.panels.values():
            for _, curve, color in self._curves(panel.lines):
                colors.setdefault((curve.label, curve.style), set()).add(color)
        for (label, dashes), used in colors.items():
            color = used.pop() if len(used) == 1 else canvas.INK
            yield Line2D([], [], label=label, **_curve_look(color, dashes))
        if any(line.doubtful.any() for line in self._lines):
            yield Line2D([], [], color=canvas.INK, label="heavy tail", **_RING)


def _curve_look(color: Any, dashes: Any) -> dict[str, Any]:
    """Dots are wider than a measured line, since a good prediction lies right on it."""
    return {"color": color, "linestyle": dashes, "linewidth": 2.0 if dashes == DOTTED else 0.9}


def _coincide(line: Line, curve: Curve, other_line: Line, other: Curve) -> bool:
    """Closer than the eye can part."""
    return (
        curve.label == other.label
        and np.array_equal(line.x, other_line.x)
        and np.allclose(curve.y, other.y, rtol=0.01, atol=0, equal_nan=True)
    )
