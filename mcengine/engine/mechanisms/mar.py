"""Missing at random: the gaps depend on values that are always seen."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import AxisOf, Cell
from mcengine.engine.gaps.base import Gaps
from mcengine.engine.gaps.independent import pattern_kinds
from mcengine.engine.gaps.logit import GapsBySum, always_seen
from mcengine.engine.mechanisms.base import Mechanism
from mcengine.engine.populations.base import Population


@dataclass(frozen=True)
class MAR(Mechanism):
    name = "mar"
    description = "gaps that depend on an always observed quarter of the coordinates"
    keys = ("eta", "strength")
    calibrated = True
    ignorable = True

    def gaps(self, cell: Cell, population: Population) -> Gaps:
        weights = (np.arange(cell.d) < always_seen(cell.d)) / population.units
        total = population.statistics(weights[None])
        return GapsBySum(cell.d, total, cell.get("strength"), cell.get("eta"), population.units)

    def impossible(self, axis: AxisOf) -> Iterator[tuple[Array, str]]:
        d, eta = axis("d"), axis("eta")
        unreachable = (eta > 0) & (np.round(eta * d, 9) >= d - np.ceil(d / 4))
        yield unreachable, "mar reaches only eta < 1 − ⌈d/4⌉/d"

    def pattern_kinds(self, cell: Cell) -> tuple[Array, Array]:
        free = cell.d - always_seen(cell.d)
        return pattern_kinds(free, cell.get("eta") * cell.d / free)
