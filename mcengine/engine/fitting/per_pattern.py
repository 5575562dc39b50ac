"""Fitting each pattern on its own rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array, slices
from mcengine.engine.fitting.pooled import prior_log_odds
from mcengine.engine.patterns import Groups
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import PatternTable


@dataclass(frozen=True)
class PatternPlan:
    """The patterns of one data set that get a fit: their rows, group after group, and sizes."""

    patterns: Array
    order: Array
    sizes: Array
    fallback_score: float

    @classmethod
    def of(cls, rows: Sample, min_count: int) -> "PatternPlan":
        groups = Groups.of(rows.observed)
        positives = np.add.reduceat(rows.positive[groups.order], groups.starts, dtype=np.intp)
        kept = (groups.sizes >= min_count) & (positives > 0) & (positives < groups.sizes)
        return cls(
            rows.observed[groups.first_rows[kept]],
            groups.order[np.repeat(kept, groups.sizes)],
            groups.sizes[kept],
            prior_log_odds(rows.positive),
        )

    def table(self, fits: Array, converged: Array, gives_probability: bool) -> PatternTable:
        """From the coefficients (P, d + 1) of its patterns."""
        parts = self.patterns, fits[:, :-1], fits[:, -1], ~converged, self.fallback_score
        return PatternTable(*parts, gives_probability=gives_probability)


def class_totals(x: Array, positive: Array, starts: Array) -> tuple[Array, Array]:
    """The class sizes (P, 2) and sums (P, 2, d) of the P segments that begin at `starts`."""
    members = np.column_stack([positive, ~positive]).astype(float)
    sums = [np.add.reduceat(x * each[:, None], starts) for each in members.T]
    return np.add.reduceat(members, starts), np.stack(sums, axis=1)


def fit_tables(
    solve: Callable[[Array, Array], tuple[Array, Array]],
    min_count: int,
    gives_probability: bool,
    data_sets: Sequence[Sample],
) -> list[PatternTable]:
    """Hands the patterns of all data sets to `solve` at once, as segments of one array."""
    plans = [PatternPlan.of(rows, min_count) for rows in data_sets]
    d = data_sets[0].observed.shape[1]
    signed, start = np.empty((sum(len(plan.order) for plan in plans), d + 1)), 0
    for rows, plan in zip(data_sets, plans, strict=True):
        own, signs = signed[start:], np.where(rows.positive[plan.order], 1.0, -1.0)
        in_order = plan.sizes.tolist() == [len(rows.positive)]
        for part in slices(len(signs), d):
            x = rows.take(part).x if in_order else rows.x.take(plan.order[part], axis=0)
            np.multiply(x, signs[part, None], out=own[part, :d])
            own[part, d] = signs[part]
        start += len(plan.order)
    coefficients, converged = solve(signed, np.concatenate([plan.sizes for plan in plans]))
    cuts = np.cumsum([len(plan.sizes) for plan in plans])[:-1]
    return [
        plan.table(fit, done, gives_probability)
        for plan, fit, done in zip(
            plans, np.split(coefficients, cuts), np.split(converged, cuts), strict=True
        )
    ]
