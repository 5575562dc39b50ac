"""The same number of gaps in every row."""

from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Cell
from mcengine.engine.gaps.base import KnownGaps, log_choose
from mcengine.engine.gaps.fixed import FixedGaps, gap_count
from mcengine.engine.mechanisms.base import Mechanism


@dataclass(frozen=True)
class Fixed(Mechanism):
    name = "fixed"
    description = "a fixed number of entries missing in each row"
    calibrated = True
    blind = True

    def known_gaps(self, cell: Cell) -> KnownGaps:
        return FixedGaps(cell.d, int(gap_count(cell.d, cell.get("eta"))))

    def share(self, d: Array, eta: Array) -> Array:
        return gap_count(d, eta) / d

    def pattern_kinds(self, cell: Cell) -> tuple[Array, Array]:
        return np.ones(1), np.exp(-log_choose(cell.d, gap_count(cell.d, cell.get("eta"))))[None]
