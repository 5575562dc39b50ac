"""One logistic regression per pattern, by a damped Newton method run on all patterns at once.

It minimises Σ_i log(1 + exp(−y_i·(wᵀx_i + b))) + ridge·‖w‖²/2. The default ridge only keeps
the fit of a separated pattern finite, and such a fit counts as not converged.
"""

from dataclasses import dataclass, field

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Cell
from mcengine.engine.fitting.newton import NO_RIDGE, fit_logistic
from mcengine.engine.methods.base import IterativePerPattern


@dataclass(frozen=True)
class LogisticRegression(IterativePerPattern):
    name = "logistic"
    rule_name = "logistic regression with intercept"
    description = f"one {rule_name} per pattern"
    gives_probability = True

    ridge: float = field(default=NO_RIDGE, metadata={"range": (1e-12, 1e12)})

    def holds_matrix(self, cell: Cell) -> bool:
        return True

    def solve(
        self, signed: Array, sizes: Array, weights: Array | None = None
    ) -> tuple[Array, Array]:
        """`weights`, one for each row, multiply the rows' terms of the loss."""
        return fit_logistic(signed, sizes, self.ridge, weights)
