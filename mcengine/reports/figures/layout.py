"""Choosing what goes where in an experiment's figures, from the keys that vary."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.errors import UsageError
from mcengine.grid.entries.presentation import Plot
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
from mcengine.reports.view.wording import axis_title, symbol

_X_PREFERENCE = ("n", "d", "eta", "snr", "separation", "s")
_MOST = {"color": 12, "column": 4, "row": 5, "x": 200}
_MOST_PAGES = 6
# A lone facet wraps over several rows, and so has room for more.
MOST_WRAPPED = 12
# Matplotlib overflows on an axis that reaches much further.
LARGEST_DRAWN = 1e300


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
    # With a formula, lines still run along the key `x`, but through its values by (cell, method).
    formula: Expression | None
    abscissa: Array | None
    # The cells lie on no lines, so each gets a mark of its own.
    cloud: bool

    @property
    def x_symbol(self) -> str:
        return formula_text(self.formula) if self.formula else symbol(self.x)

    @property
    def x_title(self) -> str:
        if self.formula and not self.formula.text.isidentifier():
            return self.x_symbol
        return axis_title(self.formula.names[0] if self.formula else self.x)


def axis_rank(key: str, values: list[Any]) -> tuple[bool, int, int]:
    """Numbers make the best axis, and among them the key with most values."""
    preference = _X_PREFERENCE.index(key) if key in _X_PREFERENCE else len(_X_PREFERENCE)
    return not any(map(is_number, values)), -len(values), preference


def _scattered_keys(experiment: Experiment) -> list[str]:
    """The keys that a search has varied at once, if there are several."""
    cells = experiment.cells
    keys = [key for key in cells.axes if len(np.unique(cells.codes[key])) > _MOST["color"]]
    keys.sort(key=lambda key: axis_rank(key, [0]))
    return keys if experiment.searched is not None and len(keys) > 1 else []


def _formula(
    experiment: Experiment, plot: Plot, selection: Selection
) -> tuple[Expression | None, Array | None]:
    """That of the x axis with its values, if it varies here. A derived or scattered key is one."""
    derived = any(formulas_of(experiment, str(plot.x))) or plot.x in _scattered_keys(experiment)
    if formula := Expression(str(plot.x)) if derived else plot.formula:
        with suppress(UsageError):  # a top-level `plot` may use a key that is not set here
            values = evaluated(experiment, formula)
            values = np.where(np.abs(values) < LARGEST_DRAWN, values, np.nan)
            chosen = values[np.ix_(selection.cells, selection.methods)]
            low, high = np.fmin.reduce(chosen, None), np.fmax.reduce(chosen, None)
            if high - low > 1e-12 * abs(high):
                return formula, values
    return None, None


def choose_layout(
    experiment: Experiment, plot: Plot, selection: Selection, one_panel: bool = False
) -> Layout:
    if (scattered := _scattered_keys(experiment)) and not plot.x:
        plot = replace(plot, x=scattered[0])
    formula, abscissa = _formula(experiment, plot, selection)
    plot = replace(plot, x=None) if formula else plot
    read = sources_of(experiment, formula.names if formula else ())
    options = [key for key in read if key not in experiment.cells.values]
    options += [] if "method" in plot.placed else swept_options(experiment)
    dimensions = Dimensions(experiment, [*plot.placed, *options])
    values = dimensions.taken(selection)
    free = [key for key in values if len([each for each in values[key] if each is not None]) > 1]
    free = [key for key in free if key not in scattered]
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

    shown, omissions = {"method": values["method"]}, []
    for role, key in (("x", x), ("color", color), ("column", column), ("row", row)):
        if key and key != "method":
            kept = [value for value in values[key] if value is not None or role == "color"]
            most = MOST_WRAPPED if role == "column" and not row else _MOST[role]
            shown[key] = thinned(kept, most)
            if len(kept) > most:
                omissions.append(f"{most} of the {len(kept):,} values of {symbol(key)}")
    if (
        abscissa is not None
        and np.isnan(abscissa[np.ix_(selection.cells, selection.methods)]).any()
    ):
        omissions.append("only the points that have a value on the horizontal axis")
    pages = dimensions.choices(free, selection, _MOST_PAGES)
    cloud = bool(scattered and formula)
    return Layout(
        x, color, column, row, pages, shown, omissions, dimensions, formula, abscissa, cloud
    )
