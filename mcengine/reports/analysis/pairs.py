"""Methods side by side on the same repetitions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.metrics.base import Quantity
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.intervals import Estimate, Gap
from mcengine.reports.analysis.real_tables import Splits
from mcengine.reports.analysis.stored import folds_of, source_of, stored_values
from mcengine.store.table import StoredTable

# A method with fewer rows than this, where others have more, costs the others no repetition.
_FEWEST_TO_SHARE = 10


@dataclass(frozen=True)
class Compared:
    """Some methods' values of a quantity in a piece of the cells: (cell, method, repetition)."""

    quantity: Quantity
    values: Array
    # The cells in which the values are excess risks, and stand in for the risks.
    on_excess: Array
    cells: slice
    # Of a real table: its splits, and the values by (cell, method, fold, repetition).
    splits: Splits | None = None
    folds: Array | None = None

    @np.errstate(over="ignore", invalid="ignore")
    def gaps(self, reference: Array, sign: int = 1, capped: bool = False) -> Gap:
        """`sign` times each method's value less that of its cell's `reference` method.

        `capped` lowers the gaps above their median to it, which can only lower their mean.
        """
        place = np.arange(len(reference))[:, None], reference[:, None]
        # Halved, since the difference of two numbers near 1e308 may overflow.
        gaps = sign * (self.values / 2 - self.values[place] / 2)
        if capped:
            middle = np.maximum((~np.isnan(gaps)).sum(axis=2, keepdims=True) - 1, 0) // 2
            gaps = np.minimum(gaps, np.take_along_axis(np.sort(gaps), middle, axis=2))
        gap, own = Estimate.of(gaps, unit=2), Estimate.of(self.values)
        if self.splits:
            folds = None if self.folds is None else Estimate.of(self.folds - self.folds[place])
            gap = self.splits.widened(gap, self.quantity, folds)

        # A method may look good because its repetitions missed its bad cases. So the gap takes on
        # each method's lean, as far as that method's spread can account for the gap's.
        first, second = (
            sign * each.lean * np.minimum(ratio(each.se, gap.se), 1) ** 3
            for each in (own, own[place])
        )
        # Or because it failed on them. There it is charged the worst gap that it had elsewhere.
        lacking = [1 - ratio(gap.count, each.count) for each in (own, own[place])]
        if (sign < 0) != (self.quantity.better == "higher"):
            lacking.reverse()  # a higher gap is then better for the first
        spans = gap.mean - 2 * np.fmin.reduce(gaps, 2), 2 * np.fmax.reduce(gaps, 2) - gap.mean
        down, up = np.where(np.array(lacking) > 0, np.multiply(lacking, spans), 0)
        leans = {"lean_down": np.maximum(-first, second), "lean_up": np.maximum(first, -second)}
        return Gap(**vars(gap), **leans, failed_down=down, failed_up=up)


def on_shared_repetitions(values: Array) -> Array:
    """Without the repetitions that another method of the cell lacks, unless too few are left."""
    present = ~np.isnan(values)
    rows = present.sum(axis=2, keepdims=True)
    aside = rows < np.minimum(_FEWEST_TO_SHARE, rows.max(axis=1, keepdims=True))
    shared = (present | aside).all(axis=1, keepdims=True)
    return np.where(shared | aside | (shared.sum(axis=2, keepdims=True) < 2), values, np.nan)


def compared_values(
    experiment: Experiment,
    tables: Mapping[str, StoredTable],
    targets: Array,
    metric: str | None,
    groups: Sequence[Sequence[int]],
) -> Iterator[Compared]:
    """For a piece of the cells at a time, each group of methods in turn.

    Without a metric it is the risk, or the excess risk in the cells where all the group's rows have
    one. Both differ alike between methods, but the excess is free of most of a test set's noise.
    """
    quantity = experiment.quantities[metric or "risk"]
    table, column, further = source_of(experiment, quantity)
    columns = [column] if metric else [column, "excess_risk"]
    for cells, stored in stored_values(experiment, tables[table], targets, columns, further):
        splits = Splits.of(experiment, cells)
        folds = folds_of(experiment, tables["folds"], targets, quantity, cells)
        for group in map(list, groups):
            values = stored[column][:, group]
            on_excess = np.zeros(len(values), bool)
            if not metric and "excess_risk" in stored:
                excess = stored["excess_risk"][:, group]
                absent = np.isnan(excess)
                on_excess = (absent == np.isnan(values)).all(axis=(1, 2)) & ~absent.all(axis=(1, 2))
                values = np.where(on_excess[:, None, None], excess, values)
            own = None if folds is None else folds[:, group]
            yield Compared(quantity, values, on_excess, cells, splits, own)
