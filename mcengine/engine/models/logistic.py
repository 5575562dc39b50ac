"""X ~ N(0, Σ) and P(Y = 1 | X) = sigmoid(βᵀX)."""

from dataclasses import dataclass

import numpy as np

from mcengine.engine.cell import Cell
from mcengine.engine.covariances import covariance_of, covariance_type
from mcengine.engine.models.base import Model, Outline, Stream
from mcengine.engine.populations.logistic import LogisticRows


@dataclass(frozen=True)
class Logistic(Model):
    name = "logistic"
    description = "centred Gaussian features with a logistic label"
    keys = ("s", "beta", "coefficients", "sigma", "covariance")
    one_of = ("beta", "coefficients")

    def population(self, cell: Cell, stream: Stream) -> LogisticRows:
        beta = cell.coefficients or cell.get("beta") * (np.arange(cell.d) < cell.get("s"))
        return LogisticRows(np.array(beta), covariance_of(cell), np.zeros(cell.d))

    def outline(self, cell: Cell) -> Outline:
        return Outline(formulas=True, matrices=covariance_type(cell.get("covariance")).dense)
