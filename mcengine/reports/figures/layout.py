"""Choosing what goes where in an experiment's figures, from the keys that vary."""

from dataclasses import dataclass
from typing import Any

from mcengine.grid.entries.presentation import Plot
from mcengine.grid.experiment import Experiment
from mcengine.reports.view.dimensions import (
    Choices,
    Dimensions,
    Selection,
    is_number,
    swept_options,
    thinned,
)
from mcengine.reports.view.wording import symbol

_X_PREFERENCE = ("n", "d", "eta", "snr", "separation", "s")
_MOST = {"color": 12, "column": 4, "row": 5, "x": 200}
_MOST_PAGES = 6
# A lone facet wraps over several rows, and so has room for more.
MOST_WRAPPED = 12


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


def axis_rank(key: str, values: list[Any]) -> tuple[bool, int, int]:
    """Numbers make the best axis, and among them the key with most values."""
    preference = _X_PREFERENCE.index(key) if key in _X_PREFERENCE else len(_X_PREFERENCE)
    return not any(map(is_number, values)), -len(values), preference


def choose_layout(experiment: Experiment, plot: Plot, selection: Selection) -> Layout:
    options = [] if "method" in plot.placed else swept_options(experiment)
    dimensions = Dimensions(experiment, [*plot.placed, *options])
    values = dimensions.taken(selection)
    free = [key for key in values if len([each for each in values[key] if each is not None]) > 1]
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
    x = x or pick(sorted(set(free) - {"method"}, key=lambda k: (axis_rank(k, values[k]), k)))
    x = x or wish("method") or "method"
    # Methods take the first role that is left, so that every figure shows them side by side.
    by_need = sorted(
        free, key=lambda k: (k != "method", not dimensions.by_key[k].of_methods, -len(values[k]))
    )
    color = color or pick(by_need)
    facets = [key for key in by_need if key in free][: (not column) + (not row)]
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
    pages = dimensions.choices(free, selection, _MOST_PAGES)
    return Layout(x, color, column, row, pages, shown, omissions, dimensions)
