"""Choosing what goes where in an experiment's figures, from the keys that vary."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.errors import UsageError
from mcengine.grid.entries.presentation import Plot, is_formula
from mcengine.grid.experiment import Experiment
from mcengine.grid.expressions import Expression
from mcengine.reports.view.dimensions import (
    Choices,
    Dimensions,
    Selection,
    evaluated,
    formula_text,
    formulas_of,
    is_number,
    sources_of,
    swept_options,
    thinned,
)
from mcengine.reports.view.filters import read_formula
from mcengine.reports.view.wording import AXIS_TITLES, symbol

_X_PREFERENCE = ("n", "d", "eta", "snr", "separation", "s")
_MOST = {"color": 12, "column": 4, "row": 5, "x": 200}
_MOST_PAGES = 6
# A lone facet wraps over several rows, and so has room for more.
MOST_WRAPPED = 12
# Matplotlib overflows on an axis that reaches much further.
LARGEST_DRAWN = 1e300


@dataclass(frozen=True)
class Abscissa:
    """An x axis that shows a formula. Lines still run along a key, but through these values."""

    formula: Expression
    # By (cell, method).
    values: Array
    # The keys that a search has varied at once. If there are any, the cells lie on no lines.
    scattered: list[str]

    @classmethod
    def of(cls, experiment: Experiment, x: str | None, selection: Selection) -> "Abscissa | None":
        """A derived or scattered key counts as a formula. None if it does not vary here."""
        cells = experiment.cells
        many = (key for key in cells.axes if len(np.unique(cells.codes[key])) > _MOST["color"])
        scattered = [] if experiment.searched is None else sorted(many, key=_preference)
        scattered = scattered if len(scattered) > 1 else []
        x = x or next(iter(scattered), None)
        if not x or not (is_formula(x) or x in scattered or any(formulas_of(experiment, x))):
            return None
        try:
            values = evaluated(experiment, formula := read_formula(x))
        except UsageError:
            return None  # a top-level `plot` may use a key that is not set here
        values = np.where(np.abs(values) < LARGEST_DRAWN, values, np.nan)
        chosen = values[np.ix_(selection.cells, selection.methods)]
        low, high = np.fmin.reduce(chosen, None), np.fmax.reduce(chosen, None)
        return cls(formula, values, scattered) if high - low > 1e-12 * abs(high) else None


@dataclass(frozen=True)
class Layout:
    """Keys by role, with `method` as one of them, and the values of each that are drawn."""

    x: str
    color: str | None
    column: str | None
    row: str | None
    # One figure for each choice of the keys that found no role.
    pages: Choices
    shown: dict[str, list[Any]]
    omissions: list[str]
    dimensions: Dimensions
    abscissa: Abscissa | None

    @property
    def x_symbol(self) -> str:
        return formula_text(self.abscissa.formula) if self.abscissa else symbol(self.x)

    @property
    def x_title(self) -> str:
        return AXIS_TITLES.get(
            self.abscissa.formula.text if self.abscissa else self.x, self.x_symbol
        )


def _preference(key: str) -> int:
    return _X_PREFERENCE.index(key) if key in _X_PREFERENCE else len(_X_PREFERENCE)


def axis_rank(key: str, values: list[Any]) -> tuple[bool, int, int]:
    """Numbers make the best axis, and among them the key with most values."""
    return not any(map(is_number, values)), -len(values), _preference(key)


def choose_layout(
    experiment: Experiment, plot: Plot, selection: Selection, one_panel: bool = False
) -> Layout:
    read, scattered, omissions = list[str](), list[str](), list[str]()
    if abscissa := Abscissa.of(experiment, plot.x, selection):
        plot, scattered = replace(plot, x=None), abscissa.scattered
        read = sources_of(experiment, abscissa.formula.names)
        if np.isnan(abscissa.values[np.ix_(selection.cells, selection.methods)]).any():
            omissions.append("only the points that have a value on the horizontal axis")
    options = [key for key in read if key not in experiment.cells.values]
    options += [] if "method" in plot.placed else swept_options(experiment)
    dimensions = Dimensions(experiment, [*plot.placed, *options])
    values = dimensions.taken(selection)
    free = [key for key in values if len(set(values[key]) - {None}) > 1 and key not in scattered]
    free += [key for key in plot.placed if key not in free and len(values.get(key, ())) > 1]

    def wish(key: str | None) -> str | None:
        """A role that the grid asks for. A top-level `plot` may name a key that is fixed here."""
        if key not in free:
            return None
        free.remove(key)
        return key

    def pick(candidates: list[str]) -> str | None:
        return wish(candidates[0]) if candidates else None

    x, color = wish(plot.x), wish(plot.color)
    column, row = ([wish(key) for key in plot.facet] + [None, None])[:2]
    by_rank = sorted(set(values) - {"method"}, key=lambda k: (axis_rank(k, values[k]), k))
    if read := [key for key in by_rank if key in read and len(values[key]) > 1]:
        # The formula's other keys get the colours, to show whether their lines fall together.
        x = pick([key for key in read if key in free]) or read[0]
        if not (one_panel and "method" in free):
            color = color or pick([key for key in read if key in free])
    x = x or pick([key for key in by_rank if key in free])
    x = x or wish("method") or "method"
    # Methods take the first role that is left, so that every figure shows them side by side.
    by_need = sorted(
        free, key=lambda k: (k != "method", not dimensions.by_key[k].of_methods, -len(values[k]))
    )
    color = color or pick(by_need)
    facets = [key for key in by_need if key in free][: 0 if one_panel else (not column) + (not row)]
    facets.sort(key=lambda key: -len(values[key]))
    # The longer facet runs across if it fits a page's width, and down otherwise.
    fits = bool(facets) and len(values[facets[0]]) <= 3
    column = column or pick(facets if fits else facets[::-1])
    row = row or pick([key for key in facets if key in free])

    shown = {"method": values["method"]}
    for role, key in (("x", x), ("color", color), ("column", column), ("row", row)):
        if key and key != "method":
            kept = [value for value in values[key] if value is not None or role == "color"]
            most = MOST_WRAPPED if role == "column" and not row else _MOST[role]
            shown[key] = thinned(kept, most)
            if len(kept) > most:
                omissions.append(f"{most} of the {len(kept):,} values of {symbol(key)}")
    pages = dimensions.choices(free, selection, _MOST_PAGES)
    return Layout(x, color, column, row, pages, shown, omissions, dimensions, abscissa)
