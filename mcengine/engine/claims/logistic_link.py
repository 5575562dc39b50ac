"""With gaps, the true probability of the logistic model is no longer logistic."""

from dataclasses import replace

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell_table import CellTable
from mcengine.engine.claims.base import SLIDES, Assumptions, Claim, is_built_in
from mcengine.engine.methods.base import Method
from mcengine.engine.theory import predictions


class LogisticLink(Claim):
    name = "logistic_link"
    description = (
        "With gaps the true probability is not logistic: at any n, logistic regression per pattern "
        "stays above the error of the best logistic curve, which is positive."
    )
    source = SLIDES
    model = "logistic"
    metric = "probability_mse"
    side = "above"
    curve_label = "best logistic curve"
    exhibits = ("link",)
    why_no_bound = "needs few enough patterns to compute the bound, and a bound above 1e-8"

    def concerns(self, method: Method) -> bool:
        return is_built_in(method, "logistic")

    def assumptions(self, cells: CellTable, method: Method) -> Assumptions:
        return {
            "one fit per pattern, without impute": method.rows_per_pattern() is not None,
            "mechanism = mcar or fixed": cells.equals("mechanism", "mcar", "fixed"),
            "0 < eta < 1": ~cells.equals("eta", 0.0, 1.0),
        }

    def bound(self, cells: CellTable, rows: Array, method: Method) -> Array:
        # The floor does not depend on n, so cells that differ in n share one cached value.
        floors = [predictions.logistic_floor(replace(cells[row], n=None)) or 0.0 for row in rows]
        # Below the accuracy of the quadrature, the floor cannot be told from 0.
        return np.where(np.array(floors) > 1e-8, floors, np.nan)
