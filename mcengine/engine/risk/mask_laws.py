"""What a law of masks offers to the evaluators: the Bayes risk, and patterns with weights."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from mcengine.engine.arrays import Array
from mcengine.engine.populations.base import NormalPopulation, Patterns
from mcengine.engine.risk.fit import Fit, Measurement


@dataclass(frozen=True)
class BayesRisk:
    complete: float
    approx_error: float

    @property
    def risk(self) -> float:
        return self.complete + self.approx_error

    def exact_row(self, risk: float) -> Measurement:
        bayes = self.risk
        return {
            # The Bayes risk is a lower bound, which only rounding can cross.
            "risk": max(risk, bayes),
            "bayes_risk": bayes,
            "complete_risk": self.complete,
            "excess_risk": max(risk - bayes, 0.0),
            "approx_error": self.approx_error,
            "evaluated_by": "exact",
            "risk_se": 0.0,
        }


class MaskLaw(ABC):
    population: NormalPopulation
    # Whether a sample of masks is better than a test set of the same cost.
    worth_sampling: bool = True
    # Below this risk, what some patterns leave to all the others has too few digits.
    smallest_remainder: float = 1e-6
    # What is known of `mask_spread` beyond a repetition's own masks.
    spread: float = 0.0

    @property
    def bayes(self) -> BayesRisk | None:
        """Where it is exact."""
        return None

    @property
    def bayes_brier(self) -> float | None:
        return None

    @property
    def every(self) -> Patterns | None:
        """All patterns, if they are few."""
        return None

    def exactly(self, masks: Array) -> Patterns | None:
        """These patterns with their probabilities, if those are known and worth their cost."""
        return None

    @abstractmethod
    def sample(self, fit: Fit) -> Iterator[Patterns]:
        """The masks of the fit's repetition, in chunks and in the order of their strata."""
