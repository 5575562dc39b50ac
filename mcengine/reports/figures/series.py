"""The numbers that a figure draws: for each panel, its lines with their theory's curves."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.grid.entries.presentation import Plot
from mcengine.reports.analysis.findings import Finding
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.figures.layout import LARGEST_DRAWN, Layout
from mcengine.reports.figures.styles import (
    DASH_DOT,
    DASHED,
    DOTTED,
    SHORT_DASHED,
    Dashes,
    claim_dashes,
)
from mcengine.reports.view.dimensions import Selection, is_number
from mcengine.reports.view.wording import setting


@dataclass(frozen=True)
class Curve:
    label: str
    style: Dashes
    y: Array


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
    finding: Finding
    plot: Plot
    layout: Layout

    def shown(self, key: str | None) -> list[Any]:
        return self.layout.shown[key] if key else [None]

    @property
    def numeric_x(self) -> bool:
        return bool(self.layout.abscissa) or all(map(is_number, self.shown(self.layout.x)))

    @property
    def joined(self) -> bool:
        """Whether lines join the points."""
        return self.numeric_x and not (self.layout.abscissa and self.layout.abscissa.scattered)

    @cached_property
    def unit(self) -> float:
        """That of the vertical axis."""
        return LARGEST_DRAWN if (np.abs(self.finding.mean) > LARGEST_DRAWN).any() else 1.0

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
        if abscissa := self.layout.abscissa:
            if abscissa.scattered:
                rows, methods = selection.cells, selection.methods[:1].repeat(len(selection.cells))
            x = abscissa.values[rows, methods]
            order = np.argsort(x, kind="stable")[: np.isfinite(x).sum()]
            x, rows, methods = x[order], rows[order], methods[order]
        else:
            x = np.array(x_values, float)[x] if self.numeric_x else x.astype(float)
        finding = self.finding[rows, methods]
        if not finding.estimate.count.any():
            return None
        curves: dict[str, Curve] = {}
        for method in np.unique(methods):
            for curve in self._curves(method, rows):
                before = curves[curve.label].y if curve.label in curves else np.nan
                y = np.where(methods == method, self._heights(curve.y), before)
                curves[curve.label] = Curve(curve.label, curve.style, y)
        mean, low, high = map(self._heights, (finding.mean, *finding.interval()))
        return Line(series, x, mean, low, high, finding.heavy_tail, list(curves.values()))

    def _curves(self, method: int, rows: Array) -> Iterator[Curve]:
        """The plot names kinds of curves, and the claims whose bounds it wants alone."""
        exact, wanted = self.summary.expected_of(self.metric)[rows, method], self.plot.curves
        if wanted is None:
            wanted = ("bound", "limit", "expected" if np.isfinite(exact).any() else "prediction")
        if with_exact := "expected" in wanted and np.isfinite(exact).any():
            yield Curve("exact mean", DOTTED, exact)
        for check in self.checks:
            claim, applies = check.claim, np.isfinite(check.bound[rows])
            about_it = claim.about_the_model or check.method == method
            if check.metric != self.metric or not about_it or not applies.any():
                continue
            if claim.name in wanted or ("limit" if claim.side == "limit" else "bound") in wanted:
                style = claim_dashes(claim, self.summary.experiment.claims)
                yield Curve(claim.curve_label, style, check.bound[rows])
            if "rate" in wanted and (rate := claim.rate(self.summary.experiment.cells, rows)):
                values = np.where(applies, rate.values / 10, np.nan)
                yield Curve(f"{rate.label} / 10", DASH_DOT if "bound" in wanted else DASHED, values)
            for each in check.references(rows):
                if each.kind in wanted and np.isfinite(each.values).any():
                    yield Curve(each.label, SHORT_DASHED if with_exact else DOTTED, each.values)
