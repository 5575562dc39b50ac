"""How fast the excess risk of the LDA methods falls with n."""

from collections.abc import Iterator

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell_table import CellTable
from mcengine.engine.claims.base import (
    SLIDES,
    Assumptions,
    Claim,
    Reference,
    balanced_mcar,
    columns,
    is_built_in,
    largest_mean,
)
from mcengine.engine.methods.base import Method
from mcengine.engine.theory import bounds, predictions


class _OnEstimation(Claim):
    model = "gaussian"
    source = SLIDES
    on_slopes = (
        "The bounds have slope −½ in n, and ½ in d or s·log d. They are upper bounds. At a "
        "fixed separation the excess of lda falls like d/n, so a slope of −1 in n is no "
        "failure; at a fixed λ it falls exponentially in s, which no slope describes."
    )


class Estimation(_OnEstimation):
    name = "estimation"
    description = "The mean excess risk of lda is at most of order √(ρd/n)."
    exhibits = ("crossover",)

    def concerns(self, method: Method) -> bool:
        return is_built_in(method, "lda")

    def assumptions(self, cells: CellTable, method: Method) -> Assumptions:
        plain = method.stored_name == method.name
        return balanced_mcar(cells) | {"lda with the known covariance and no impute": plain}

    def bound(self, cells: CellTable, rows: Array, method: Method) -> Array:
        d, n, eta, rho = columns(cells, rows, "d", "n", "eta", "rho")
        return bounds.estimation_bound(d, n, eta, largest_mean(cells, rows), rho)

    def rate(self, cells: CellTable, rows: Array) -> Reference:
        d, n, rho = columns(cells, rows, "d", "n", "rho")
        return Reference("rate", "√(ρd/n)", np.sqrt(rho * d / n))

    def references(self, cells: CellTable, rows: Array) -> Iterator[Reference]:
        values = np.full(len(rows), np.nan)
        for position in np.flatnonzero(cells.equals("covariance", "identity")[rows]):
            cell, snr = cells[rows[position]], cells.geometry["snr"][rows[position]]
            s, n, eta = map(cell.get, ("s", "n", "eta"))
            values[position] = predictions.lda_excess(cell.d, s, n, eta, snr)
        yield Reference("prediction", "large-d prediction", values)


class SparseEstimation(_OnEstimation):
    name = "sparse_estimation"
    description = "The mean excess risk of sparse_lda is at most of order √(s·log d/n)."

    def concerns(self, method: Method) -> bool:
        return is_built_in(method, "sparse_lda")

    def assumptions(self, cells: CellTable, method: Method) -> Assumptions:
        return balanced_mcar(cells) | {
            "sparse_lda with its default options": method.stored_name == method.name,
            "covariance = identity": cells.equals("covariance", "identity"),
            "offset = 0": cells.equals("offset", 0.0),
        }

    def bound(self, cells: CellTable, rows: Array, method: Method) -> Array:
        d, s, n, eta = columns(cells, rows, "d", "s", "n", "eta")
        return bounds.sparse_estimation_bound(d, s, n, eta, largest_mean(cells, rows))

    def rate(self, cells: CellTable, rows: Array) -> Reference:
        d, s, n = columns(cells, rows, "d", "s", "n")
        return Reference("rate", "√(s·log d/n)", np.sqrt(s * np.log(d) / n))
