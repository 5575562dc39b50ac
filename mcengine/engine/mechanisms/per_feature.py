"""Missing completely at random, at a rate of each feature's own."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import fsum

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import AxisOf, Cell
from mcengine.engine.component import Option
from mcengine.engine.gaps.base import KnownGaps
from mcengine.engine.gaps.independent import PerFeatureGaps
from mcengine.engine.mechanisms.base import Mechanism


@dataclass(frozen=True)
class PerFeature(Mechanism):
    name = "per_feature"
    description = "each entry missing independently, at the rate of its feature"
    keys = ()
    calibrated = True
    blind = True

    rates: tuple[float, ...] = field(
        default=(), metadata={"option": Option((), limits=(0, 1), required=True)}
    )

    @cached_property
    def own_eta(self) -> float:
        return float(f"{fsum(self.rates) / len(self.rates):.12g}")

    def known_gaps(self, cell: Cell) -> KnownGaps:
        return PerFeatureGaps(np.array(self.rates))

    def impossible(self, axis: AxisOf) -> Iterator[tuple[Array, str]]:
        count = len(self.rates)
        yield axis("d") != count, f"per_feature needs one rate for each feature, and has {count:,}"
