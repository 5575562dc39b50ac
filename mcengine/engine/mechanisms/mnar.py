"""Missing not at random: a gap depends on the value that it hides."""

from dataclasses import dataclass

from mcengine.engine.cell import Cell
from mcengine.engine.gaps.base import Gaps
from mcengine.engine.gaps.logit import GapsByOwnValue
from mcengine.engine.mechanisms.base import Mechanism
from mcengine.engine.populations.base import Population


@dataclass(frozen=True)
class MNAR(Mechanism):
    name = "mnar"
    description = "gaps that depend on the missing value itself"
    keys = ("eta", "strength")
    calibrated = entrywise = True

    def gaps(self, cell: Cell, population: Population) -> Gaps:
        return GapsByOwnValue(
            cell.d, population.statistics(), cell.get("strength"), cell.get("eta")
        )
