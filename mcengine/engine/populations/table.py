"""The rows of a table, with their own gaps. Categories are expanded only in the rows asked for."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array, ratio, slices
from mcengine.engine.gaps.base import Gaps
from mcengine.engine.populations.base import FinitePopulation, Population, Sample
from mcengine.engine.populations.sampler import Sampler


class TableRows(FinitePopulation):
    """`values` (N, c) has NaN at the gaps, and `positive` (N,) is True where the label is +1.

    Column j gives `widths[j]` features. With one, the feature is the value itself. With more, the
    column holds the codes 0, …, widths[j], and feature k says whether the code is k + 1.
    """

    def __init__(self, values: Array, positive: Array, widths: Sequence[int]) -> None:
        self.values, self.positive = values, positive
        self.size, self.d = len(values), sum(widths)
        self._source = np.repeat(np.arange(len(widths)), widths)
        self._indicators = np.flatnonzero(np.take(widths, self._source) > 1)
        self._codes = np.concatenate([np.arange(1, each + 1) for each in widths])[self._indicators]

    @cached_property
    def _means(self) -> Array:
        sums = counts = np.zeros(self.values.shape[1])
        for part in slices(self.size, len(sums)):
            sums = sums + np.nansum(self.values[part], axis=0)
            counts = counts + np.isfinite(self.values[part]).sum(axis=0)
        return ratio(sums, counts)

    @cached_property
    def _spreads(self) -> Array:
        """It is infinite for a constant column, which then counts for nothing in a sum."""
        seen = (column[~np.isnan(column)] for column in self.values.T)
        return np.array([each.std() if each.size and np.ptp(each) else np.inf for each in seen])

    def _filled(self, values: Array) -> Array:
        """A mechanism expects complete rows, so it finds the column's mean in a gap."""
        gaps = np.isnan(values)
        return np.where(gaps, self._means, values) if gaps.any() else values

    def _draw_columns(self, rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        chosen = rng.integers(self.size, size=rows)
        return self._filled(self.values[chosen]), self.positive[chosen]

    @property
    def columns(self) -> Population:
        columns = Sampler(self.values.shape[1], self._draw_columns, None)
        columns.units = self._spreads
        return columns

    def _features(self, values: Array) -> Array:
        if not self._indicators.size:
            return values
        x = values.take(self._source, axis=1)
        x[:, self._indicators] = x[:, self._indicators] == self._codes
        return x

    def draw(self, rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        values, positive = self._draw_columns(rng, rows)
        return self._features(values), positive

    def rows_at(self, positions: Array, rng: np.random.Generator, gaps: Gaps) -> Sample:
        values, positive = self.values[positions], self.positive[positions]
        seen = ~np.isnan(values)
        if not gaps.hides_nothing:
            seen &= gaps.observe(rng, self._filled(values), positive)
        x = self._features(np.where(seen, values, 0.0))
        return Sample(x, seen.take(self._source, axis=1), positive)
