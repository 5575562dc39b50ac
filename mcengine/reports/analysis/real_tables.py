"""The error that a real table's own rows give to a mean over its splits.

All splits share the same N rows, so more of them do not reduce it. Let a split train on n rows and
test on t, with p = n/N. Let s² be the variance between splits, and T the variance that t fresh test
rows would give to one split. Let G be the variance of a mean over N rows of each row's loss, when
that loss is averaged over the splits. G is at most M = T·t/N, and far less where the rules or the
added gaps vary between splits. With the odds o = p/(1 − p), the table adds these variances:

    min(2·G + M/8, M + o·(M − G)/2, (1 + 2p/3)·M)
    + min(o, 1)·E + 1.5·p·(D − 2·E)₊ + p·(T − G − s²)₊/2,  with E = (s² − T + G)₊

The first is the test rows'. A row that is hard to classify also misleads the rules that test other
rows. The factors allow for that up to the nearest neighbour, and were set by simulation.

Test rows alone would give the splits the variance T − G. The excess E is the training rows',
and counts by the delete-d jackknife. It may be the luck of a fit instead, so its factor is capped,
unless the quantity reads no test rows. A shortfall shows a rule with little to learn: a split's
training rows and test rows stray in opposite directions, so the rule errs too often although G ≈ 0.

If n is most of the table, its splits may all take the same side of a threshold, and E is 0. D sees
that threshold: it is E for the change that a fit on a third of the training rows makes.

G and T come from the values u of `Metric.by_fold`: summed over the folds, the mean of u² gives
T·t/(t − 1), and the square of the mean of u gives G. Without those, T is R(1 − R)/t for a share R,
or else all of s² is put down to the test rows. That is Nadeau and Bengio's variance, and far wider.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.metrics.base import Quantity
from mcengine.engine.problem import FOLDS
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.intervals import Estimate

_TAIL = 0.025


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

    def widened(
        self, estimate: Estimate, quantity: Quantity, folds: Estimate | None, binomial: bool = False
    ) -> Estimate:
        """`folds` is that of the rows of `folds/`, and has a further axis for their columns.

        `binomial` says that the values are shares of the test rows, and no differences.
        """
        p, count = self.trained / self.rows, np.maximum(estimate.count, 2)
        scale, test, lasting = estimate.se, np.full(count.shape, np.nan), np.array(np.nan)
        refitting = np.zeros(count.shape)
        if folds:
            scale = np.fmax(scale, np.fmax.reduce(np.hypot(folds.mean, folds.se), axis=-1))
            test, lasting = _of_test_rows(folds[..., :FOLDS], count, scale, self.tested)
            fresh, shared = _of_test_rows(folds[..., FOLDS:-1], count, scale, self.tested)
            changes = _between_splits(folds[..., -1], scale)
            # The noise of a few test rows could hide D, so the doubt then goes to its side.
            tail = ndtr(np.interp(self.tested, (30, 100), (1, ndtri(_TAIL))))
            refitting = _excess(changes, fresh - shared, count, tail)
        between = _between_splits(estimate, scale)
        if not quantity.expects_test_set:
            test = np.zeros(count.shape)
        elif binomial:
            share_sd = np.sqrt(estimate.mean * (1 - estimate.mean) / self.tested)
            test = np.where(np.isnan(test), ratio(share_sd, scale) ** 2, test)
        most = np.where(np.isnan(test), between * (1 - p) / p, test * self.tested / self.rows)
        lasting, odds = np.minimum(lasting, most), p / (1 - p)
        variance = np.minimum(2 * lasting + most / 8, most + odds * (most - lasting) / 2)
        variance = np.fmin(variance, (1 + 2 * p / 3) * most)
        excess = _excess(between, test - np.nan_to_num(lasting), count)
        variance += np.where(test == 0, odds, np.minimum(odds, 1)) * excess
        variance += 1.5 * p * np.fmax(refitting - 2 * excess, 0)
        variance += p * np.fmax(test - lasting - between, 0) / 2
        return estimate.with_floor(np.nan_to_num(scale * np.sqrt(variance)))


def _between_splits(estimate: Estimate, scale: Array) -> Array:
    """s², in units of `scale`²."""
    return np.asarray(np.maximum(estimate.count, 2) * ratio(estimate.se, scale) ** 2)


def _excess(between: Array, usual: Array, splits: Array, tail: Array | float = _TAIL) -> Array:
    """E. Since s² is an estimate, only what lies beyond its noise counts."""
    return np.asarray(np.fmax(between - usual * chdtri(splits - 1, tail) / (splits - 1), 0))


def _of_test_rows(folds: Estimate, splits: Array, scale: Array, t: Array) -> tuple[Array, Array]:
    """T and G in units of `scale`², from the values u."""
    mean, noise = (
        (ratio(each, scale[..., None]) ** 2).sum(axis=-1) * FOLDS / (FOLDS - 1)
        for each in (folds.mean, folds.se)
    )
    # Where most repetitions have no u, such as for want of a class, the rest may mislead.
    known = folds.count.min(axis=-1) > np.maximum(splits / 2, 1)
    test, lasting = mean + noise * (folds.count[..., 0] - 1), np.maximum(mean - noise, 0)
    return np.where(known, test * (t - 1) / t, np.nan), np.where(known, lasting, np.nan)
