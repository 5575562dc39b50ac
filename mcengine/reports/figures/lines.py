"""A metric's figures: means with their bands, and the theory's curves beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mcengine.engine.arrays import Array
from mcengine.engine.metrics.base import Quantity
from mcengine.grid.entries.presentation import Plot
from mcengine.messages import power_of_ten, printable
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.figures import canvas, captions
from mcengine.reports.figures.canvas import Picture
from mcengine.reports.figures.layout import choose_layout
from mcengine.reports.figures.scales import scale_x, scale_y
from mcengine.reports.figures.series import Curve, Line, Panel, Source
from mcengine.reports.figures.styles import DOTTED, Look, looks, method_looks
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


def drawings(
    summary: Summary,
    checks: Sequence[Check],
    metric: str,
    plot: Plot,
    selection: Selection,
    one_panel: bool = False,
) -> Iterator["Drawing"]:
    """One for each slice of the keys that find no place in a figure."""
    drawn = replace(selection, methods=summary.informative(metric, selection.methods))
    if not drawn:
        return
    layout = choose_layout(summary.experiment, plot, drawn, one_panel)
    finding = summary.shared_finding(metric, drawn.methods.tolist())
    source = Source(summary, checks, metric, finding, plot, layout)
    for page in layout.pages.shown:
        chosen = layout.dimensions.narrowed(drawn, page)
        if panels := source.panels(chosen):
            side_by_side = replace(drawn, cells=chosen.cells)
            omissions = [
                *captions.methods_left_out(source, selection, side_by_side),
                *captions.rows_left_out(summary, metric, side_by_side),
                *captions.left_out(layout.omissions, layout.pages, 1),
            ]
            yield Drawing(source, chosen, panels, omissions)


@dataclass(frozen=True)
class Drawing:
    source: Source
    selection: Selection
    panels: dict[tuple[int, int], Panel]
    omissions: list[str]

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

    @cached_property
    def _quantity(self) -> Quantity:
        return self.source.finding.quantity

    @cached_property
    def _fixed(self) -> str:
        layout, experiment = self.source.layout, self.source.summary.experiment
        placed = [key for key in (layout.x, layout.color, layout.column, layout.row) if key]
        taken = layout.dimensions.taken(self.selection)
        return fixed_settings(experiment, taken, placed, self._quantity.of_model)

    def picture(self, width: float | None = None) -> Picture:
        panels = self.panels
        if not self.source.layout.row:
            across = canvas.panels_across(len(panels), width)
            panels = {divmod(number, across): each for number, each in enumerate(panels.values())}
        rows, columns = (max(place[axis] for place in panels) + 1 for axis in (0, 1))
        figure = canvas.new_figure(rows, columns, width)
        inches = (figure.get_figwidth() - 0.6) / columns
        grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
        floor, taller = self._scale(grid[0, 0]), 0.0
        for axes in figure.axes:
            axes.set_autoscalex_on(False)  # or each band would move the ends of every panel
        for place, axes in np.ndenumerate(grid):
            if place not in panels:
                axes.set_visible(False)
                continue
            self._fill(axes, panels[place], floor, inches)
            if (place[0] + 1, place[1]) not in panels:
                axes.tick_params(labelbottom=True)
                taller = self._label_x(axes, inches)
            if (place[0], place[1] - 1) not in panels:
                axes.tick_params(labelleft=True)
                axes.set_ylabel(canvas.wrapped(self._y_title, 1.7))
        for axes in figure.axes:
            axes.set_autoscalex_on(self.source.numeric_x)
        grid[0, 0].autoscale_view()
        figure.set_figheight(figure.get_figheight() + taller)
        canvas.entitle(figure, self._fixed)
        caption = captions.caption(self.source, self._fixed, self._lines)
        return canvas.finish(figure, caption, *self._legend_and_notes(grid[0, 0], floor))

    def draw_into(self, given: Sequence[Axes]) -> None:
        """One of a user's axes for each panel. What they hold already stays in sight."""
        for axes, panel in zip(given, self.panels.values(), strict=True):
            used, inches, title = axes.has_data(), canvas.inches_of(axes), axes.get_title()
            floor = self._scale(axes)
            if self._fixed:
                panel = replace(panel, title=", ".join(filter(None, [panel.title, self._fixed])))
            self._fill(axes, panel, floor, inches)
            axes.title.set_text(title or axes.get_title())
            axes.set_ylabel(printable(self._y_title))
            self._label_x(axes, inches)
            if used:
                axes.autoscale(axis="y")
        canvas.finish_in(given, *self._legend_and_notes(given[-1], floor))

    @property
    def _y_title(self) -> str:
        unit = power_of_ten(round(np.log10(self.source.unit)))
        return self._quantity.heading + (f" / {unit}" if self.source.unit > 1 else "")

    def _scale(self, axes: Axes) -> float:
        """Returns the height at which 0 is drawn, as `scale_y` does."""
        layout = self.source.layout
        if layout.abscissa:
            scale_x(axes, "", np.unique(np.concatenate([each.x for each in self._lines])).tolist())
        elif self.source.numeric_x:
            scale_x(axes, layout.x, self.source.shown(layout.x))
        return scale_y(axes, self._lines, self._quantity, self.source.plot.yscale)

    def _fill(self, axes: Axes, panel: Panel, floor: float, inches: float) -> None:
        axes.set_title(canvas.wrapped(self._marked(panel.title), inches))
        for line in panel.lines:
            self._draw(axes, line, floor)
        self._draw_curves(axes, panel.lines, floor)

    def _legend_and_notes(self, axes: Axes, floor: float) -> tuple[list[Line2D], list[str]]:
        notes = list(self.omissions)
        if self._told.by_method:
            names = self.source.layout.dimensions.stored_methods
            notes.insert(0, f"{MARK} {self._told.sentence(names)}")
        if any((line.mean <= floor).any() for line in self._lines):
            notes.append("A mark on the lower edge is a value of 0, or too small to store.")
        if any(
            (np.isnan(line.high - line.low) > np.isnan(line.mean)).any() for line in self._lines
        ):
            notes.append("A point has no interval if all its repetitions gave the same value.")
        if self._crowded:
            notes.append("Markers are staggered along the lines, so that all of them show.")
        if beyond := self._curves_beyond(*axes.get_ylim()):
            notes.append(f"Outside the range of the vertical axis: {listed(beyond)}.")
        return [each for each in self._legend() if each.get_label() not in beyond], notes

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
            axes.set_xlabel(self.source.layout.x_title)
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
        if self.source.joined and len(x) > 1:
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
            if self.source.joined and np.isfinite(y).sum() > 1:
                axes.plot(x, y, **look)
            else:
                half = 0.03 * np.abs(x) if self.source.numeric_x else 0.35
                axes.plot([x - half, x + half], [y, y], **look)

    def _legend(self) -> Iterator[Line2D]:
        experiment, key = self.source.summary.experiment, self.source.layout.color
        for series in sorted({line.series for line in self._lines}) if key else ():
            value, name = self.source.shown(key)[series], key or ""
            label = f"no {symbol(name)}" if value is None else setting(experiment, name, value)
            style = "-" if self.source.joined else ""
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
