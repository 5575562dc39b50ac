"""What the methods that fit each pattern on its own rows have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np

from mcengine.engine.arrays import Array, slices
from mcengine.engine.cell import Cell
from mcengine.engine.fitting.pooled import log_odds_of
from mcengine.engine.fitting.standardised import in_standard_units
from mcengine.engine.methods.base import Effort, Method
from mcengine.engine.methods.imputation import Imputation, Impute
from mcengine.engine.patterns import Groups
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import LinearRule, PatternTable
from mcengine.engine.training import Training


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
        classes = np.array([positives.sum(), len(rows.x) - positives.sum()])
        return cls(
            rows.observed[groups.first_rows[kept]],
            groups.order[np.repeat(kept, groups.sizes)],
            groups.sizes[kept],
            float(log_odds_of(classes)),
        )


def class_totals(x: Array, positive: Array, starts: Array) -> tuple[Array, Array]:
    """The class sizes (P, 2) and sums (P, 2, d) of the P segments that begin at `starts`."""
    members = np.column_stack([positive, ~positive]).astype(float)
    sums = [np.add.reduceat(x * each[:, None], starts) for each in members.T]
    return np.add.reduceat(members, starts), np.stack(sums, axis=1)


@dataclass(frozen=True)
class IterativePerPattern(Method):
    """Hands the patterns of all repetitions to one kernel, as segments of one array."""

    rule_name: ClassVar[str]
    gives_probability: ClassVar[bool]

    min_count: int = field(default=2, metadata={"range": (2, 10**9)})
    impute: Impute = "none"
    mask: bool = field(default=False, kw_only=True)

    @property
    def _imputation(self) -> Imputation:
        return Imputation(self.impute, self.mask)

    @property
    def in_words(self) -> str:
        if self.impute == "none":
            return self.description
        return self._imputation.describe(self.rule_name)

    def unused_options(self) -> tuple[str, ...]:
        unused = self._imputation.unused_options()
        return unused if self.impute == "none" else (*unused, "min_count")

    def has_fixed_weights(self, cell: Cell) -> bool:
        return self._imputation.has_fixed_weights

    def effort(self, cell: Cell) -> Effort:
        return self._imputation.effort(cell)

    def rows_per_pattern(self) -> int | None:
        return self.min_count if self.impute == "none" else None

    @abstractmethod
    def solve(self, signed: Array, sizes: Array) -> tuple[Array, Array]:
        """Coefficients (P, d + 1) and convergence (P,), from the rows y·(x, 1) of P segments."""

    def fit(self, training: Training) -> Sequence[LinearRule]:
        fit = partial(in_standard_units, self._tables)
        return fit(training) if self.impute == "none" else self._imputation.fit(fit, training)

    def _tables(self, training: Training) -> list[PatternTable]:
        plans = [PatternPlan.of(rows, self.min_count) for rows in training.rows]
        d = training.rows[0].x.shape[1]
        signed, start = np.empty((sum(len(plan.order) for plan in plans), d + 1)), 0
        for rows, plan in zip(training.rows, plans, strict=True):
            own, signs = signed[start:], np.where(rows.positive[plan.order], 1.0, -1.0)
            in_order = plan.sizes.tolist() == [len(rows.x)]
            for part in slices(len(signs), d):
                x = rows.x[part] if in_order else rows.x.take(plan.order[part], axis=0)
                np.multiply(x, signs[part, None], out=own[part, :d])
                own[part, d] = signs[part]
            start += len(plan.order)
        coefficients, converged = self.solve(signed, np.concatenate([plan.sizes for plan in plans]))
        cuts = np.cumsum([len(plan.sizes) for plan in plans])[:-1]
        return [
            PatternTable(
                plan.patterns,
                fit[:, :d],
                fit[:, d],
                ~done,
                plan.fallback_score,
                gives_probability=self.gives_probability,
            )
            for plan, fit, done in zip(
                plans, np.split(coefficients, cuts), np.split(converged, cuts), strict=True
            )
        ]
