"""The chance that two balls stay disjoint on the observed coordinates."""

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell_table import CellTable
from mcengine.engine.claims.base import AS_PRINTED, SLIDES, Assumptions, Claim
from mcengine.engine.methods.base import Method
from mcengine.engine.theory import bounds


class _OnSeparability(Claim):
    model = "balls"
    metric = "separable"
    source = SLIDES
    about_the_model = True

    def assumptions(self, cells: CellTable, method: Method) -> Assumptions:
        return {
            "norm = 2": cells.equals("norm", 2.0),
            "radii = independent": cells.equals("radii", "independent"),
            "mechanism = mcar or fixed": cells.equals("mechanism", "mcar", "fixed"),
        }


class SeparabilityLimit(_OnSeparability):
    name = "separability_limit"
    description = (
        "Balls of equal radii stay disjoint with a chance that tends to (1 − γ)^(1/p) as d grows."
    )
    side = "limit"
    curve_label = "limit (1 − γ)^(1/p)"
    dashes = "dotted"

    def assumptions(self, cells: CellTable, method: Method) -> Assumptions:
        return {
            "radii = equal": cells.equals("radii", "equal"),
            "mechanism = fixed": cells.equals("mechanism", "fixed"),
            "centers other than one_axis": ~cells.equals("centers", "one_axis"),
        }

    def bound(self, cells: CellTable, rows: Array, method: Method) -> Array:
        return bounds.separability_limit(cells.missing_share[rows], cells.numbers("norm")[rows])


class SeparabilityLower(_OnSeparability):
    name = "separability_lower"
    description = "Balls of independent radii stay disjoint with a chance of at least 1 − η."
    side = "above"
    curve_label = "lower bound 1 − η"

    def bound(self, cells: CellTable, rows: Array, method: Method) -> Array:
        bound: Array = 1 - cells.missing_share[rows]
        return bound


class SeparabilityUpper(_OnSeparability):
    name = "separability_upper"
    description = "Balls of independent radii stay disjoint with a chance of at most √(1 − η)."
    source = AS_PRINTED.format("3.3")
    curve_label = "upper bound √(1 − η) (arXiv v2)"
    dashes = "dash_dot"

    def bound(self, cells: CellTable, rows: Array, method: Method) -> Array:
        bound: Array = np.sqrt(1 - cells.missing_share[rows])
        return bound
