"""What is measured in a repetition, and what a report must know to summarise it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import Array
from mcengine.engine.cell_table import CellTable
from mcengine.engine.component import Component
from mcengine.engine.populations.base import Sample, concatenate
from mcengine.engine.problem import FOLDS
from mcengine.engine.risk.fit import Fit, Measurement

Better = Literal["lower", "higher"] | None
_FEWEST_ROWS_IN_FOLD = 500


@dataclass(frozen=True)
class Evidence:
    """How the values of some cells came about. The arrays broadcast to (cell, method)."""

    table: CellTable
    cells: slice
    mean: Array
    # All repetitions gave the same value.
    steady: Array
    exact: Array
    by_masks: Array
    doubtful: Array
    optimal: Array
    random_model: Array
    # On a row that is all gaps, the rule errs alike in every repetition.
    settled_guess: Array
    # The share of gaps that the mechanism is calibrated to, or NaN.
    eta: Array

    @property
    def always_guesses_alike(self) -> Array:
        """Every row is all gaps, so the risk is that of one guess."""
        alike: Array = (self.eta == 1) & self.steady & self.settled_guess
        return alike


@dataclass(frozen=True)
class Quantity(Component):
    kind = "metric"
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    # It describes the model, so all methods of a repetition have the same value.
    of_model: ClassVar[bool] = False
    # It is the chance of an event, so equal values may only mean that the event was never drawn.
    is_chance: ClassVar[bool] = False
    # It is the share of the new rows for which something happens.
    share_of_rows: ClassVar[bool] = False
    # Its mean is flagged when it rests on a few repetitions.
    may_have_tail: ClassVar[bool] = True
    # Its values are often almost all 0 or 1, where no normal theory holds.
    often_extreme: ClassVar[bool] = False
    zero_for_bayes: ClassVar[bool] = False
    # It is a difference of two risks, of which this one is the larger. Both set its accuracy.
    part_of: ClassVar[str | None] = None
    # An upper bound from this value on says nothing.
    vacuous_from: ClassVar[float] = np.inf
    # Within this distance, two computations of a value count as the same.
    absolute_tolerance: ClassVar[float] = 0.0
    # On a test set its estimate may fall below its lower limit, and is stored as it is.
    estimate_may_be_negative: ClassVar[bool] = False
    linear_axis: ClassVar[bool] = False
    # It is a share of new rows, and above `caution_from` the report warns that they do this.
    caution: ClassVar[str] = ""
    caution_from: ClassVar[float] = 0.1
    # The report's table of means shows it.
    tabled: ClassVar[bool] = True

    @property
    def better(self) -> Better:
        """Which of two methods wins. It is None for a quantity that only describes."""
        return None

    @property
    def limits_of_gap(self) -> tuple[float, float]:
        """Those of the difference between two methods."""
        return self.limits[0] - self.limits[1], self.limits[1] - self.limits[0]

    @property
    def expects_test_set(self) -> bool:
        """Whether it reads test rows where no formula gives it."""
        return self.share_of_rows

    @property
    def heading(self) -> str:
        """Its name on an axis."""
        return self.description

    @property
    def meaning(self) -> str:
        """A sentence for a reader who has not met it before."""
        if self.user_code:
            return self.description
        plain = self.description == self.heading
        return "" if plain else f"For each fitted rule, this is {self.description}."

    def certain(self, evidence: Evidence) -> Array | bool:
        """Where the value has no randomness in it, so that one repetition gives it."""
        return False

    def may_underflow(self, evidence: Evidence) -> Array | bool:
        """Where a stored 0 stands for a positive value below the smallest that is stored."""
        return False


class TestSet:
    """A repetition's test rows, whole. They are drawn when a metric first asks for them."""

    __test__ = False  # for pytest, which takes this name for a test

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._predictions: dict[Fit, tuple[Array, Array | None]] = {}

    @cached_property
    def rows(self) -> Sample:
        return concatenate(list(self._fit.test_chunks()))

    def part(self, chosen: Array) -> "TestSet":
        """Some of the rows, with the predictions that were made for them."""
        part = TestSet(self._fit)
        part.rows = self.rows.take(chosen)
        for fit, (decisions, chances) in self._predictions.items():
            part._predictions[fit] = decisions[chosen], None if chances is None else chances[chosen]
        return part

    @cached_property
    def _log_odds(self) -> Array | None:
        setting = self._fit.setting
        return setting.log_odds(self.rows) if setting.knows_posterior else None

    @property
    def posterior(self) -> Array | None:
        """The true P(Y = 1) of each row, if it is known."""
        return None if self._log_odds is None else self.class_weights[0]

    @cached_property
    def class_weights(self) -> tuple[Array, Array]:
        """How much each row counts for class +1 and for class −1.

        The true posterior has the mean of the label and less noise, so it serves where it is known.
        """
        if (log_odds := self._log_odds) is None:
            return self.rows.positive.astype(float), (~self.rows.positive).astype(float)
        return expit(log_odds), expit(-log_odds)

    def _predicted(self, fit: Fit) -> tuple[Array, Array | None]:
        if fit not in self._predictions:
            fit.rule.rewind()
            self._predictions[fit] = fit.predict(self.rows)
        return self._predictions[fit]

    def decisions(self, fit: Fit) -> Array:
        """Their sign is the class that the rule predicts."""
        return self._predicted(fit)[0]

    def scores(self, fit: Fit) -> Array:
        """Larger for rows that the rule finds more likely to be of class +1."""
        fit.rule.rewind()
        graded = fit.rule.graded_scores(self.rows.x, self.rows.observed)
        return self.decisions(fit) if graded is None else graded

    def probabilities(self, fit: Fit) -> Array | None:
        return self._predicted(fit)[1]


@dataclass(frozen=True)
class Metric(Quantity, ABC):
    """A quantity that a grid asks for in `metrics`. Its values go into the table `metrics/`."""

    # Whether the same seed gives the same value, so that `replay` can check it.
    repeatable: ClassVar[bool] = True
    # It draws a repetition's training rows whole, whatever the method reads.
    holds_training_rows: ClassVar[bool] = False
    # What it cannot do without. A notice says so where its values are null.
    needs: ClassVar[str] = ""

    @property
    def keys(self) -> tuple[str, ...]:
        """The grid keys that it reads."""
        return ()

    @abstractmethod
    def measure(self, fit: Fit, test: TestSet) -> float | None:
        """None where it does not apply. It may not depend on the other metrics or methods."""

    def row(self, fit: Fit, test: TestSet) -> Measurement:
        """The value, and for a mean over new rows how it was found."""
        value = self.measure(fit, test)
        sampled = value is not None and self.expects_test_set
        return {"value": value, "evaluated_by": "test_set" if sampled else None}

    def by_fold(self, fit: Fit, test: TestSet) -> Array | None:
        """On a real table: how far the t test rows' share in each fold moves the value.

        For a mean of losses that is Σ (loss − mean)/(t − 1) over the fold's rows, up to its sign.
        The value itself comes last.
        """
        if (folds := fit.problem.test_folds(fit.setting, fit.repetition)) is None:
            return None
        # A small fold may hold a single class, so it is measured by leaving it out.
        parts = (folds == np.arange(FOLDS)[:, None]) ^ (len(folds) < _FEWEST_ROWS_IN_FOLD * FOLDS)
        try:
            whole, *values = np.array(
                [self.measure(fit, test), *(self.measure(fit, test.part(p)) for p in parts)], float
            )
        except Exception:  # a user's metric may refuse a part of the rows
            return None
        shares = parts.mean(axis=1)
        of_mean, of_total = (np.array(values) - whole) * shares, np.array(values) - whole * shares
        # A user's metric may count rows and not average them. The smaller residuals tell which.
        moves = min(of_mean, of_total, key=lambda each: np.abs(each).max())
        return np.append(moves * len(folds) / (len(folds) - 1), whole)


@dataclass(frozen=True)
class OnNewRows(Metric, ABC):
    """A mean over new rows: by a formula where there is one, and otherwise on the test set."""

    better: ClassVar[Better] = "lower"
    expects_test_set = True

    @abstractmethod
    def by_formula(self, fit: Fit) -> float | None:
        """None passes to the test set."""

    def as_a_risk(self, fit: Fit) -> Measurement | None:
        """Failing a formula: the row of some rule's risk that equals this metric."""
        return None

    @abstractmethod
    def on_test_set(self, fit: Fit, test: TestSet) -> float | None: ...

    def measure(self, fit: Fit, test: TestSet) -> float | None:
        value: float | None = self.row(fit, test)["value"]
        return value

    def row(self, fit: Fit, test: TestSet) -> Measurement:
        if (value := self.by_formula(fit)) is not None:
            way = "exact"
        elif equal := self.as_a_risk(fit):
            value, way = equal["risk"], equal["evaluated_by"]
        elif (value := self.on_test_set(fit, test)) is not None:
            way = "test_set"
        else:
            return {"value": None}
        # Only rounding can carry it out of its range.
        return {"value": float(np.clip(value, *self.limits)), "evaluated_by": way}

    def certain(self, evidence: Evidence) -> Array:
        return evidence.optimal & evidence.exact & evidence.steady
