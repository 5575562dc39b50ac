"""The error that a real table's own rows give to a mean over its splits.

All splits share the same N rows, so more of them do not reduce it. Let a split train on n rows and
test on t, with p = n/N. Let s² be the variance between splits, and T the variance that t fresh test
rows would give to one split. Then the table adds the variance

    (1 + 2p/3)·T·t/N + p·(s² − T)₊

The first term is the test rows': each of the N rows is tested in the end. A row that is hard to
classify also misleads the rules of other rows, which gives a factor between 1, for a stable method,
and 1 + p, for the nearest neighbour. The second term is the training rows', whose share of s²
shrinks as N rows stand in for n. Without test rows it is the delete-d jackknife, s²·p/(1 − p).

Where T is unknown, all of s² is put down to the test rows. T·t/N is then Nadeau and Bengio's
s²·(1 − p)/p, which is far too wide for a small p.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.metrics.base import Quantity
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.intervals import Estimate


@dataclass(frozen=True)
class Splits:
    """N, n and t as arrays (cell, 1). N is NaN in the cells of a simulated model."""

    rows: Array
    trained: Array
    tested: Array

    @classmethod
    def of(cls, experiment: Experiment, cells: slice) -> "Splits | None":
        if not any(product.model.extent for product in experiment.products):
            return None
        table = experiment.cells
        rows = table.by_product(lambda each: e.rows if (e := each.model.extent) else np.nan)
        sizes = rows, table.numbers("n"), table.numbers("n_test")
        return cls(*(each[cells, None] for each in sizes))

    def widened(self, estimate: Estimate, quantity: Quantity, test_sd: Array) -> Estimate:
        """`test_sd` is √T, or NaN where it was not measured."""
        p, count = self.trained / self.rows, np.maximum(estimate.count, 2)
        test_sd = test_sd if quantity.expects_test_set else np.zeros(count.shape)
        scale = np.fmax(estimate.se, test_sd)
        between, test = count * ratio(estimate.se, scale) ** 2, ratio(test_sd, scale) ** 2
        of_test_rows = np.where(
            np.isnan(test), between * (1 - p) / p, test * self.tested / self.rows
        )
        # s² and T are estimates, so only an excess beyond their noise counts.
        excess = np.fmax(between - test * fdtri(count - 1, count, 0.975), 0)
        variance = (1 + 2 * p / 3) * of_test_rows + np.where(test == 0, p / (1 - p), p) * excess
        return estimate.with_floor(np.nan_to_num(scale * np.sqrt(variance)))


def root_mean_square(half_gaps: Array) -> Array:
    """√T, from the values of `Metric.half_gap` along the last axis."""
    found = Estimate.of(half_gaps)
    root: Array = np.hypot(found.mean, found.se * np.sqrt(np.maximum(found.count - 1, 0)))
    return root
