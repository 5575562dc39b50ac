"""A map of which method wins where, over two keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mcengine.reports.analysis.standings import Standings
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.figures import canvas, captions
from mcengine.reports.figures.canvas import Picture
from mcengine.reports.figures.layout import MOST_WRAPPED, axis_rank
from mcengine.reports.figures.styles import Look, method_looks
from mcengine.reports.view.dimensions import Dimensions, Selection, thinned
from mcengine.reports.view.oracles import MARK, Oracles
from mcengine.reports.view.winners import judged_by
from mcengine.reports.view.wording import (
    axis_title,
    fixed_settings,
    listed,
    setting,
    symbol,
    value_text,
)

_MOST_TILES = 12
_TIE = "#eeeeee"
# In inches.
_TILE_HEIGHT, _MARKER_ROOM = 0.27, 0.095


def winner_map(
    summary: Summary,
    outcome: Standings,
    metric: str | None,
    selection: Selection,
    keys: Sequence[str | None] = (None, None),
    width: float | None = None,
) -> Picture:
    """`keys` are those across and up. The other keys that vary make the panels."""
    experiment = summary.experiment
    selection = Selection(selection.cells, np.array(outcome.methods))
    dimensions = Dimensions(experiment, [key for key in keys if key])
    taken = dimensions.taken(selection)
    values = {key: [v for v in each if v is not None] for key, each in taken.items()}
    free = [key for key in values if len(values[key]) > 1 and key not in ("method", *keys)]
    free.sort(key=lambda key: axis_rank(key, values[key]))
    x, y = (key or (free.pop(0) if free else None) for key in keys)
    along = {key: thinned(values[key], _MOST_TILES) for key in (x, y) if key}
    choices = dimensions.choices(free, selection, MOST_WRAPPED)

    names = dimensions.stored_methods
    looks = [method_looks(names)[names[index]] for index in outcome.methods]
    tiles = _Tiles(summary, outcome, dimensions, looks, x, y, along)
    columns = canvas.panels_across(len(choices.shown), width)
    if len(tiles.of(x)) > 7:
        columns, width = min(columns, 2), width or canvas.WIDTHS["page"]
    rows = -(-len(choices.shown) // columns)
    figure = canvas.new_figure(rows, columns, width)
    inches, winners, taller = (figure.get_figwidth() - 0.7) / columns, set(), 0.0
    for number, choice in enumerate(choices.shown):
        axes = figure.add_subplot(rows, columns, number + 1)
        title = ", ".join(setting(experiment, k, v) for k, v in choice.items() if v is not None)
        axes.set_title(canvas.wrapped(title, inches))
        winners |= tiles.draw(axes, dimensions.narrowed(selection, choice), inches)
        taller = tiles.label(
            axes, inches, number % columns == 0, number + columns >= len(choices.shown)
        )
    figure.set_figheight(rows * (_TILE_HEIGHT * len(tiles.of(y)) + 0.25) + 0.4 + taller)

    fixed = fixed_settings(experiment, taken, [*along, *free], of_model=False)
    canvas.entitle(figure, fixed)
    told = Oracles.among(experiment, selection)
    handles: list[Any] = [
        Line2D(
            [],
            [],
            ls="",
            label=name + MARK if name in told.marked(names) else name,
            **look.marker(1.3),
        )
        for number, look in enumerate(looks)
        if number in winners and (name := names[outcome.methods[number]])
    ]
    if (outcome.best[selection.cells].sum(axis=1) > 1).any():
        handles.append(Patch(color=_TIE, label="tie"))
    omissions = [
        f"{len(shown)} of the {len(values[key]):,} values of {symbol(key)}"
        for key, shown in along.items()
        if len(shown) < len(values[key])
    ]
    notes = [f"{MARK} {told.sentence(names)}"] if told.by_method else []
    never = np.array(outcome.methods)[outcome.best[selection.cells].sum(axis=0) == 0]
    if losers := [names[index] for index in never]:
        notes.append(f"Never among the best: {listed(losers, most=8)}.")
    notes += captions.rows_left_out(summary, metric or "risk", selection)
    notes += captions.left_out(omissions, choices, len(choices.shown))
    caption = (
        f"Which method has {judged_by(summary, metric)}"
        + (f", by {listed(map(axis_title, along))}." if along else ".")
        + " A coloured tile has a winner that beats all the others. A grey tile shows those that "
        "cannot be told from the best, with the leader first. +3 stands for three more."
    )
    return canvas.finish(figure, caption, handles, notes)


@dataclass(frozen=True)
class _Tiles:
    summary: Summary
    outcome: Standings
    dimensions: Dimensions
    looks: list[Look]
    x: str | None
    y: str | None
    along: dict[str, list[Any]]

    def of(self, key: str | None) -> list[Any]:
        return self.along[key] if key else [None]

    def _slices(self, key: str | None, selection: Selection) -> Iterator[tuple[int, Selection]]:
        for place, value in enumerate(self.of(key)):
            if inside := self.dimensions.narrowed(selection, {key: value} if key else {}):
                yield place, inside

    def draw(self, axes: Axes, selection: Selection, inches: float) -> set[int]:
        """Returns the methods that it has marked."""
        colors = np.zeros((len(self.of(self.y)), len(self.of(self.x)), 4))
        step = min(_MARKER_ROOM * colors.shape[1] / inches, 0.31)
        marks: dict[int, list[tuple[float, float]]] = {}
        for row, strip in self._slices(self.y, selection):
            for column, tile in self._slices(self.x, strip):
                order = np.argsort(self.outcome.rank[tile.cells[0]], kind="stable")
                best = order[self.outcome.best[tile.cells[0], order]].tolist()
                if not best:
                    continue
                alone = len(best) == 1
                colors[row, column] = (
                    to_rgba(self.looks[best[0]].color, 0.3) if alone else to_rgba(_TIE)
                )
                slots = len(best)
                if slots > 3 and slots * step > 0.95:
                    # The count takes the room of two markers.
                    slots = max(int(0.95 / step), 3)
                    rest, best = len(best) - slots + 2, best[: slots - 2]
                    end = column + (slots / 2 - 1) * step
                    axes.text(end, row, f"+{rest}", ha="center", va="center_baseline", size=6)
                for place, method in enumerate(best):
                    spot = column + (place - (slots - 1) / 2) * step, row
                    marks.setdefault(method, []).append(spot)
        edges = (np.arange(count + 1) - 0.5 for count in colors.shape[1::-1])
        axes.pcolormesh(*edges, colors, edgecolors="white", linewidth=1)
        for method, spots in marks.items():
            axes.plot(
                *np.reshape(spots, (-1, 2)).T, linestyle="", **self.looks[method].marker(1.15)
            )
        return set(marks)

    def label(self, axes: Axes, inches: float, left: bool, bottom: bool) -> float:
        """Returns the further height that slanted names take."""
        across, up = (
            [value_text(self.summary.experiment, value) if key else "" for value in self.of(key)]
            for key in (self.x, self.y)
        )
        axes.grid(False)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0, labelleft=left, labelbottom=bottom)
        axes.set_yticks(range(len(up)), [canvas.wrapped(name, 1.3) for name in up])
        axes.set_ylim(-0.5, len(up) - 0.5)
        if self.y and left:
            axes.set_ylabel(axis_title(self.y) if len(up) > 3 else symbol(self.y))
        if self.x and bottom:
            axes.set_xlabel(axis_title(self.x))
        return canvas.name_ticks(axes, across, inches)
