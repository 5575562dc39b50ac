"""Missing completely at random."""

from dataclasses import dataclass

from mcengine.engine.cell import Cell
from mcengine.engine.gaps.base import KnownGaps
from mcengine.engine.gaps.independent import IndependentGaps
from mcengine.engine.mechanisms.base import Mechanism


@dataclass(frozen=True)
class MCAR(Mechanism):
    name = "mcar"
    description = "each entry missing independently"
    calibrated = independent = True
    blind = True

    def known_gaps(self, cell: Cell) -> KnownGaps:
        return IndependentGaps(cell.d, cell.get("eta"))
