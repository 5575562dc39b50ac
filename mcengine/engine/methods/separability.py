"""What stands for the method of an experiment with measure = "separability"."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcengine.engine.cell import Cell
from mcengine.engine.methods.base import Method, Needs
from mcengine.engine.rules import DisjointBalls, Rule
from mcengine.engine.training import Training


@dataclass(frozen=True)
class Separability(Method):
    name = "separability"
    description = "the rule that knows the balls, and answers wherever they stay disjoint"
    measure = "separability"

    @property
    def stored_name(self) -> str:
        """Its table has no column for a method."""
        return ""

    def needs(self, cell: Cell) -> Needs:
        return Needs.NOTHING

    def fit(self, training: Training) -> Sequence[Rule]:
        return [DisjointBalls()] * len(training)
