"""Ranking the methods of each cell, and finding those that cannot be told from the best.

The leader has the best mean. A method is beaten if its paired difference from one of better rank
is significant at the one-sided level 0.05/(m(m − 1)), for m methods. That is Bonferroni's
correction over all ordered pairs. So in each cell, the chance that any truly best method is called
beaten is at most 5%, however many of them are equally good.

Two methods are always compared on the repetitions that both have, and a leader that fails is
charged for the others, so failing wins nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy.special import bdtrc

from mcengine.engine.arrays import Array, ratio
from mcengine.reports.analysis.findings import TEST_SET
from mcengine.reports.analysis.intervals import Estimate, Gap
from mcengine.reports.analysis.pairs import Compared, on_shared_repetitions
from mcengine.reports.analysis.summary import Summary

FALSE_DEFEATS = 0.05
# Exact risks are this accurate, so a smaller difference may be the integration's own.
TOLERANCE = 1e-7
# A mean with a heavy tail must keep its place even if it were this many times as large.
_HEAVY_FACTOR = 10
# A method that wins some pairs loses nearly always if a fair coin has less chance to lose as many.
_STEADY_LOSS = 1e-4
# Only the first few places are rivals, or the work would grow with the square of the methods.
_MOST_RIVALS = 5


@dataclass(frozen=True)
class Contest:
    """Arrays (cell, method). The gap is how much worse than the leader a method is."""

    # Over the repetitions that the methods share.
    mean: Array
    # From 1, and 0 for a method without rows.
    rank: Array
    gap: Array
    low: Array
    high: Array
    pairs: Array
    heavy_tail: Array
    beaten: Array


@np.errstate(over="ignore")
def contest(
    compared: Compared,
    certain: Array,
    heavy_tail: Array,
    size: Array | None = None,
    among: int = 0,
    test_rows: Array | float = 0,
) -> Contest:
    """`size` sets the accuracy, if the mean does not: an excess is only as exact as its risk.

    `among` is the number of methods to correct for, if these are only some of them.
    `test_rows` counts those of all repetitions, where a chance was measured on a test set.
    """
    methods = max(among, compared.values.shape[1], 2)
    tail = FALSE_DEFEATS / (methods * (methods - 1))
    sign = -1 if compared.quantity.better == "higher" else 1
    mean = Estimate.of(on_shared_repetitions(compared.values)).mean
    rank = _ranks(_places(sign * compared.values, sign * mean))
    missed = (_HEAVY_FACTOR - 1) * np.where(heavy_tail, sign * mean, 0)
    # Test sets that met hardly any error cannot show a lead of less than a few of their rows.
    unseen = ratio(-np.log(tail) * (heavy_tail | (mean == 0)), np.asarray(test_rows))
    slack = np.maximum(-missed, 0) + TOLERANCE * np.abs(mean if size is None else size)

    def against(rivals: Array) -> Contest:
        rival = np.arange(len(rank))[:, None], rivals[:, None]
        known = (certain & certain[rival]) | (np.arange(rank.shape[1]) == rival[1])
        margin = np.maximum(missed[rival], 0) + unseen[rival] + slack
        gap, low, high, lost = _duels(compared, rivals, sign, known, margin, tail)
        heavy = gap.few_matter | heavy_tail | heavy_tail[rival]
        return Contest(
            mean, rank, gap.mean, low, high, gap.count, heavy, lost & (rank > rank[rival])
        )

    order = np.argsort(np.where(rank > 0, rank, np.inf), axis=1, kind="stable")
    found = against(order[:, 0])
    # A leader that is noisy, or has few rows, must not shelter a method that another one beats.
    for place in range(1, min(rank.shape[1], _MOST_RIVALS)):
        if ((rank > place + 1) & ~found.beaten).any():
            found.beaten[:] |= against(order[:, place]).beaten
    return found


def _duels(
    compared: Compared, rivals: Array, sign: int, known: Array, margin: Array, tail: float
) -> tuple[Gap, Array, Array, Array]:
    """Each method's gap from its cell's rival, the interval, and whether it exceeds `margin`."""
    losses, gap = sign * compared.values, compared.gaps(rivals, sign)
    low, high = np.where(known, gap.mean, gap.interval(compared.quantity.limits_of_gap, tail))
    lost = (low > margin) & ~gap.few_matter

    # A few huge defeats widen the interval, but must not save a method that loses nearly always.
    defeats = (losses > losses[np.arange(len(rivals)), rivals][:, None]).sum(axis=2)
    level = np.minimum(tail / 10, np.where(defeats < gap.count, _STEADY_LOSS, 1))
    if (steady := (bdtrc(defeats - 1, gap.count, 0.5) <= level) & ~lost).any():
        capped = compared.gaps(rivals, sign, capped=True)
        at_least = capped.student(tail)[0] - capped.failed_down
        lost |= steady & (at_least > margin)
        low = np.where(steady & (capped.se > 0), np.maximum(low, at_least), low)
    return gap, low, high, lost


def _places(losses: Array, means: Array) -> Array:
    """Numbers that order the methods: their mean losses, in the cells where all have the same rows.

    Elsewhere the methods with the most rows keep their order. Each other method goes behind as many
    of them as it fails to beat on the repetitions that the two share.
    """
    present = ~np.isnan(losses)
    rows = present.sum(axis=2)
    uneven = ((rows > 0) & (rows < present.any(axis=1).sum(axis=1, keepdims=True))).any(axis=1)
    losses, rows = losses[uneven] / (2 * losses.shape[2]), rows[uneven]
    fullest = rows == rows.max(axis=1, keepdims=True)
    places = np.where(rows > 0, fullest / 2, np.nan)
    for rival in range(rows.shape[1] if uneven.any() else 0):
        gap = np.nansum(losses - losses[:, [rival]], axis=2)
        behind = (gap > 0) | ((gap == 0) & (rows < rows[:, [rival]]))
        places += behind * np.where(fullest[:, [rival]], 1, ~fullest / (2 * rows.shape[1]))
    means = means.copy()
    means[uneven] = places
    return means


def _ranks(losses: Array) -> Array:
    """Along the last axis. Equal losses share the better rank."""
    order = np.argsort(losses, axis=1)
    ordered = np.take_along_axis(losses, order, axis=1)
    fresh = np.diff(ordered, axis=1, prepend=-np.inf) != 0
    places = np.maximum.accumulate(fresh * np.arange(1, losses.shape[1] + 1), axis=1)
    ranks = np.zeros(losses.shape, np.int16)
    np.put_along_axis(ranks, order, np.where(np.isnan(ordered), 0, places), axis=1)
    return ranks


def contenders(summary: Summary, metric: str | None, among: Sequence[int]) -> list[int]:
    """The Bayes rule would always win, so it does not take part."""
    name = metric or "risk"
    if name not in summary.findings or not summary.findings[name].quantity.better:
        return []
    has_rows = summary.findings[name].estimate.count.sum(axis=0) > 0
    return [int(i) for i in among if has_rows[i] and not summary.experiment.methods[i].optimal]


def contests(
    summary: Summary, metric: str | None, methods: Sequence[int]
) -> Iterator[tuple[slice, Array, Contest]]:
    """A piece of the cells at a time. Without a metric it is the risk, by the excess where all
    these methods have that; the array marks those cells."""
    for compared in summary.compared(metric, methods):
        yield compared.cells, compared.on_excess, _contest_of(summary, compared, methods)


def _contest_of(
    summary: Summary, compared: Compared, methods: Sequence[int], among: int = 0
) -> Contest:
    finding = summary.findings[compared.quantity.title]
    excess = summary.findings.get("excess_risk", finding)
    whole = summary.findings.get(finding.quantity.part_of or "", finding)
    at, on_excess = (compared.cells, list(methods)), compared.on_excess[:, None]
    certain = np.where(on_excess, excess.certain[at], finding.certain[at])
    heavy = np.where(on_excess, excess.heavy_tail[at], finding.heavy_tail[at])
    evaluator = summary.metric_evaluators.get(finding.quantity.title, summary.evaluator)[at]
    n_test = summary.experiment.cells.numbers("n_test")[compared.cells, None]
    sampled = (evaluator == TEST_SET) & finding.quantity.is_chance
    rows = np.where(sampled, n_test * finding.estimate.count[at], 0)
    return contest(compared, certain, heavy, whole.mean[at], among, rows)


def defeats_in_pairs(summary: Summary, pairs: Sequence[Sequence[int]]) -> list[Array]:
    """For each pair, by (cell, 2): the other has a lower risk, by the test of the whole ranking."""
    among = len(contenders(summary, None, range(len(summary.experiment.methods))))
    read = zip(summary.compared(None, *pairs) if pairs else (), cycle(pairs))
    pieces = [_contest_of(summary, compared, pair, among).beaten for compared, pair in read]
    return [np.concatenate(pieces[i :: len(pairs)]) for i in range(len(pairs))]


@dataclass(frozen=True)
class Standings:
    """The outcome in every cell, in a few bytes each. Arrays (cell, position in `methods`)."""

    methods: list[int]
    rank: Array
    # No method has beaten it. A cell with one method's rows has no best.
    best: Array
    # By cell: a heavy tail left some method unbeaten.
    doubtful: Array

    @property
    def wins(self) -> Array:
        """It beats all the others."""
        alone: Array = self.best & (self.best.sum(axis=1, keepdims=True) == 1)
        return alone


def standings(summary: Summary, metric: str | None, among: Sequence[int]) -> Standings | None:
    """None if fewer than two of these methods compete."""
    if len(methods := contenders(summary, metric, among)) < 2:
        return None
    shape = len(summary.experiment.cells), len(methods)
    rank, best = np.zeros(shape, np.int16), np.zeros(shape, bool)
    doubtful = np.zeros(shape[0], bool)
    for cells, _, each in contests(summary, metric, methods):
        present = each.rank > 0
        rank[cells] = each.rank * (present.sum(axis=1, keepdims=True) > 1)
        best[cells] = (rank[cells] > 0) & ~each.beaten
        doubtful[cells] = (each.heavy_tail & (each.rank > 1) & ~each.beaten).any(axis=1)
    return Standings(methods, rank, best, doubtful)
