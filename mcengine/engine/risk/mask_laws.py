"""What a law of masks offers to the evaluators: patterns with weights.

A pattern's part of a mean is its value times its weight. The weight is its probability in a sum
over all patterns, and an importance weight over the sample size in a sample.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.populations.base import NormalPopulation
from mcengine.engine.risk.bayes import BayesRisk
from mcengine.engine.risk.fit import Fit


class Patterns(ABC):
    """Masks (P, d), their weights, and their parts (P,) of a mean. A failed integral is NaN."""

    masks: Array
    mass: Array
    # In a sample, these are drawn. The others are added with their own probability.
    drawn: Array | bool = True
    # If the weights are shares of a random pool of masks, its size.
    pool: float = np.inf

    @abstractmethod
    def error(self, weights: Array, biases: Array) -> Array: ...

    @abstractmethod
    def brier(self, weights: Array, biases: Array) -> Array: ...

    @property
    @abstractmethod
    def bayes_error(self) -> Array: ...

    @property
    @abstractmethod
    def bayes_brier(self) -> Array: ...

    @property
    @abstractmethod
    def approx_error(self) -> Array:
        """Parts that add up to the Bayes risk less the risk on complete rows."""


class MaskLaw(ABC):
    population: NormalPopulation
    # Whether a sample of masks is better than a test set of the same cost.
    worth_sampling: bool = True
    # Below this risk, what some patterns leave to all the others has too few digits.
    smallest_remainder: float = 1e-6
    # What is known of `mask_spread` beyond a repetition's own masks.
    spread: float = 0.0

    @property
    @abstractmethod
    def bayes(self) -> BayesRisk | None:
        """Where it is exact."""

    @property
    @abstractmethod
    def bayes_brier(self) -> float | None: ...

    @property
    @abstractmethod
    def every(self) -> Patterns | None:
        """All patterns, if they are few."""

    @abstractmethod
    def exactly(self, masks: Array) -> Patterns | None:
        """These patterns with their probabilities, if those are known and worth their cost."""

    @abstractmethod
    def sample(self, fit: Fit) -> Iterator[Patterns]:
        """The masks of the fit's repetition, in chunks and in the order of their strata."""
