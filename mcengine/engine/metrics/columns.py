"""The quantities that the evaluators give with every row. They are the fixed stored columns."""

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.metrics.base import Evidence, Quantity


class _Chance(Quantity):
    limits = (0.0, 1.0)
    is_chance = True


class Risk(_Chance):
    name, description = "risk", "risk"
    meaning = "The risk is the chance that a rule gets a new row wrong."
    share_of_rows = True
    better = "lower"

    def certain(self, evidence: Evidence) -> Array:
        of_bayes = evidence.optimal & ~evidence.random_model
        return evidence.exact & (of_bayes | evidence.always_guesses_alike)

    def may_underflow(self, evidence: Evidence) -> bool:
        return True


class BayesRisk(_Chance):
    name, description = "bayes_risk", "Bayes risk"
    meaning = "The Bayes risk is the lowest chance of an error that any rule can reach."
    of_model = True

    def certain(self, evidence: Evidence) -> Array:
        constant = evidence.steady & (evidence.mean > 0) & evidence.by_masks & ~evidence.doubtful
        return (evidence.exact | constant) & ~evidence.random_model

    def may_underflow(self, evidence: Evidence) -> Array | bool:
        return True


class CompleteRisk(Quantity):
    name, description = "complete_risk", "complete-data risk"
    meaning = "It is the lowest chance of an error that any rule can reach on rows without gaps."
    limits = (0.0, 1.0)
    of_model = True
    may_have_tail = tabled = False

    def certain(self, evidence: Evidence) -> Array:
        certain: Array = ~evidence.random_model | (evidence.mean == 0)
        return certain


class _AboveBayes(Quantity):
    limits = (0.0, 1.0)
    better = "lower"
    zero_for_bayes = True

    def certain(self, evidence: Evidence) -> Array:
        return evidence.optimal | (evidence.exact & evidence.always_guesses_alike)


class ExcessRisk(_AboveBayes):
    name, description = "excess_risk", "excess risk"
    meaning = "The excess risk is how much more often a rule errs than the best possible one."
    is_chance = True
    part_of = "risk"
    vacuous_from = 0.5
    tabled = False

    def may_underflow(self, evidence: Evidence) -> Array:
        return ~evidence.optimal


class ApproxError(BayesRisk):
    name, description = "approx_error", "approximation error"
    meaning = "The approximation error is how much the gaps raise the lowest possible risk."
    part_of = "bayes_risk"
    estimate_may_be_negative = True
    vacuous_from = 0.5
    tabled = False

    def certain(self, evidence: Evidence) -> Array:
        certain: Array = super().certain(evidence) | (evidence.eta == 0)
        return certain

    def may_underflow(self, evidence: Evidence) -> Array:
        has_signal = evidence.table.geometry["snr"][evidence.cells, None] > 0
        return (evidence.eta > 0) & has_signal


class MaskSpread(Quantity):
    name, description = "mask_spread", "mask spread"
    limits = (0.0, np.inf)
    absolute_tolerance = 1e-9
    may_have_tail = tabled = False


class ProbabilityMSE(_AboveBayes):
    name, description = "probability_mse", "probability MSE"
    meaning = "It is the excess Brier score: the mean squared error of the predicted probability."
    absolute_tolerance = 1e-9


class _ShareOfRows(Quantity):
    limits = (0.0, 1.0)
    absolute_tolerance = 1e-12
    share_of_rows = linear_axis = True
    may_have_tail = False


class FallbackShare(_ShareOfRows):
    name, description = "fallback_share", "fallback share"
    caution = "fall back to the majority class"


class UnconvergedShare(_ShareOfRows):
    name, description = "unconverged_share", "unconverged share"
    caution = (
        "meet a fit that did not converge, as a logistic fit cannot "
        "where a line separates its training classes,"
    )
    # A few such fits are enough to ruin a log loss.
    caution_from = 0.01


class Selected(Quantity):
    name, description = "n_selected", "coordinates selected"
    limits = (0.0, np.inf)
    may_have_tail = False


class Separable(_Chance):
    name, description = "separable", "P(balls stay disjoint)"
    meaning = "It is the chance that a line still parts the two classes once entries are hidden."
    linear_axis = True
    often_extreme = True
    better = "higher"

    def certain(self, evidence: Evidence) -> Array:
        one_axis = evidence.table.equals("centers", "one_axis")[evidence.cells, None]
        certain: Array = (one_axis | (evidence.eta == 0) | (evidence.eta == 1)) & evidence.exact
        return certain


# By the grid's `measure`, in the order of the stored columns. Every row has the first.
COLUMNS: dict[str, tuple[Quantity, ...]] = {
    "risk": (
        Risk(),
        BayesRisk(),
        CompleteRisk(),
        ExcessRisk(),
        ApproxError(),
        MaskSpread(),
        ProbabilityMSE(),
        FallbackShare(),
        UnconvergedShare(),
        Selected(),
    ),
    "separability": (Separable(),),
}
COLUMN_BY_NAME = {column.name: column for columns in COLUMNS.values() for column in columns}
