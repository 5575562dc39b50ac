"""One logistic regression per pattern, by a damped Newton method run on all patterns at once.

It minimises Σ_i log(1 + exp(−y_i·(wᵀx_i + b))) + ridge·‖w‖²/2. The default ridge only keeps
the fit of a separated pattern finite, and such a fit counts as not converged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Cell
from mcengine.engine.fitting.newton import NO_RIDGE, fit_logistic
from mcengine.engine.fitting.per_pattern import PatternPlan
from mcengine.engine.fitting.quasi_newton import fit_large_logistic, is_large
from mcengine.engine.methods.base import IterativePerPattern
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import PatternTable


@dataclass(frozen=True)
class LogisticRegression(IterativePerPattern):
    name = "logistic"
    rule_name = "logistic regression with intercept"
    description = f"one {rule_name} per pattern"
    gives_probability = True

    ridge: float = field(default=NO_RIDGE, metadata={"range": (1e-12, 1e12)})

    def holds_matrix(self, cell: Cell) -> bool:
        return True

    def solve(self, signed: Array, sizes: Array) -> tuple[Array, Array]:
        return fit_logistic(signed, sizes, self.ridge)

    def tables(self, data_sets: Sequence[Sample]) -> list[PatternTable]:
        large = [self._large_table(rows) for rows in data_sets]
        left = [rows for rows, table in zip(data_sets, large, strict=True) if not table]
        others = iter(super().tables(left) if left else ())
        return [table or next(others) for table in large]

    def _large_table(self, rows: Sample) -> PatternTable | None:
        if not is_large(rows):
            return None
        plan = PatternPlan.of(rows, self.min_count)
        if plan.sizes.tolist() != [len(rows.positive)]:
            return None
        fit = fit_large_logistic(rows, self.ridge)
        return None if fit is None else plan.table(fit[None], np.ones(1, bool), True)
