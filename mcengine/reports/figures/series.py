"""The numbers that a figure draws: for each panel, its lines with their theory's curves."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.grid.entries.presentation import Plot
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.figures.curves import Curve, reference_curves
from mcengine.reports.figures.layout import LARGEST_DRAWN, Layout
from mcengine.reports.view.dimensions import Selection, is_number
from mcengine.reports.view.wording import setting


@dataclass(frozen=True)
class Line:
    # Its position among the values of the colour's key.
    series: int
    x: Array
    mean: Array
    low: Array
    high: Array
    doubtful: Array
    curves: list[Curve]


@dataclass(frozen=True)
class Panel:
    title: str
    lines: list[Line]


@dataclass(frozen=True)
class Source:
    summary: Summary
    checks: Sequence[Check]
    metric: str
    plot: Plot
    layout: Layout

    def shown(self, key: str | None) -> list[Any]:
        return self.layout.shown[key] if key else [None]

    @property
    def numeric_x(self) -> bool:
        return bool(self.layout.formula) or all(map(is_number, self.shown(self.layout.x)))

    @property
    def joined(self) -> bool:
        """Whether lines join the points."""
        return self.numeric_x and not self.layout.cloud

    @cached_property
    def unit(self) -> float:
        """That of the vertical axis."""
        means = self.summary.findings[self.metric].mean
        return LARGEST_DRAWN if (np.abs(means) > LARGEST_DRAWN).any() else 1.0

    def _heights(self, values: Array) -> Array:
        inside = np.clip(values / self.unit, -10 * LARGEST_DRAWN, 10 * LARGEST_DRAWN)
        return np.where(np.isinf(values), np.nan, inside)

    def panels(self, selection: Selection) -> dict[tuple[int, int], Panel]:
        """By row and column, without those that have no rows."""
        experiment, layout, panels = self.summary.experiment, self.layout, {}
        for (i, row), (j, column) in itertools.product(
            enumerate(self.shown(layout.row)), enumerate(self.shown(layout.column))
        ):
            facet = {k: v for k, v in ((layout.column, column), (layout.row, row)) if k}
            inside, lines = layout.dimensions.narrowed(selection, facet), []
            for series, value in enumerate(self.shown(layout.color)):
                choice = {layout.color: value} if layout.color else {}
                own = layout.dimensions.narrowed(inside, choice, exactly=True)
                if own and (line := self._line(series, own)):
                    lines.append(line)
            if lines:
                title = ", ".join(setting(experiment, key, value) for key, value in facet.items())
                panels[i, j] = Panel(title, lines)
        return panels

    def _line(self, series: int, selection: Selection) -> Line | None:
        along, x_values = self.layout.dimensions.by_key[self.layout.x], self.shown(self.layout.x)
        # One that the key on the x axis does not apply to is drawn across its whole width.
        by_value = {along.at(position): position for position in selection.along(along)}
        found = np.array([by_value.get(value, by_value.get(None, -1)) for value in x_values])
        x = np.flatnonzero(found >= 0)
        rows = selection.cells[:1].repeat(len(x)) if along.of_methods else found[x]
        methods = found[x] if along.of_methods else selection.methods[:1].repeat(len(x))
        if self.layout.cloud:
            rows, methods = selection.cells, selection.methods[:1].repeat(len(selection.cells))
        if self.layout.abscissa is not None:
            x = self.layout.abscissa[rows, methods]
            order = np.argsort(x, kind="stable")[: np.isfinite(x).sum()]
            x, rows, methods = x[order], rows[order], methods[order]
        else:
            x = np.array(x_values, float)[x] if self.numeric_x else x.astype(float)
        finding = self.summary.findings[self.metric][rows, methods]
        if not finding.estimate.count.any():
            return None
        curves: dict[str, Curve] = {}
        for method in np.unique(methods):
            wanted = self.summary, self.checks, self.metric, self.plot.curves
            for curve in reference_curves(*wanted, method, rows):
                before = curves[curve.label].y if curve.label in curves else np.nan
                y = np.where(methods == method, self._heights(curve.y), before)
                curves[curve.label] = Curve(curve.label, curve.style, y)
        mean, low, high = map(self._heights, (finding.mean, *finding.interval()))
        return Line(series, x, mean, low, high, finding.heavy_tail, list(curves.values()))
