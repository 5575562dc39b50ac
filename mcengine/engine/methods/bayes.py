"""The best rule for the true model."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcengine.engine.cell import Cell
from mcengine.engine.methods.base import Method, Needs
from mcengine.engine.rules import Rule, TruePosterior
from mcengine.engine.training import Training


@dataclass(frozen=True)
class Bayes(Method):
    name = "bayes"
    description = "the Bayes rule of the true model"
    optimal = True

    def refusal(self, cell: Cell) -> str | None:
        cell = cell.tested
        if cell.model.knows_posterior(cell):
            return None
        under = f" under {cell.mechanism.name}" if cell.mechanism else ""
        return (
            f"no Bayes rule is known for the model {cell.model.name}{under}. It needs a known "
            "posterior and gaps that ignore the hidden values, or else mnar on Gaussian classes "
            "with independent coordinates, or a mechanism of yours that returns Gaps with a "
            "posterior"
        )

    def needs(self, cell: Cell) -> Needs:
        return Needs.NOTHING

    def fit(self, training: Training) -> Sequence[Rule]:
        return [TruePosterior()] * len(training)
