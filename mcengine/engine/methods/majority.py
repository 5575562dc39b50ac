"""The baseline that reads no feature. It shows what the risk of any other method is worth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.engine.cell import Cell
from mcengine.engine.fitting.pooled import log_odds_of
from mcengine.engine.methods.base import Method, Needs
from mcengine.engine.rules import FixedWeights
from mcengine.engine.training import Training


@dataclass(frozen=True)
class Majority(Method):
    """Its probability is the class's share of the training rows. On a tie it tosses a coin."""

    name = "majority"
    description = "always the commoner class of the training rows"

    def needs(self, cell: Cell) -> Needs:
        return Needs.MOMENTS

    def fit(self, training: Training) -> Sequence[FixedWeights]:
        nothing = np.zeros(training.d)
        return [
            FixedWeights(nothing, nothing, odds) for odds in log_odds_of(training.sizes).tolist()
        ]
