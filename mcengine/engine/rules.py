"""Fitted rules. Their form, not the method that made them, decides how risk is computed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import Array, row_dot
from mcengine.engine.component import sealed
from mcengine.engine.covariances import Covariance
from mcengine.engine.patterns import pattern_keys


@dataclass(kw_only=True)
class Rule(ABC):
    gives_probability: bool = True
    # Result columns that are one number for the whole rule, such as `n_selected`.
    facts: dict[str, float] = field(default_factory=dict)
    # What users' code returned, if the rule stands for that.
    original: object = None

    @abstractmethod
    def predict(self, x: Array, observed: Array) -> tuple[Array, Array | None]:
        """Scores, whose sign is the class, and P(Y = 1) if the rule gives one."""

    def rewind(self) -> None:
        """Makes a rule that draws random numbers answer its next call as it did its first."""
        return

    @property
    def ranks(self) -> bool:
        """Whether it has scores to rank rows by, and not labels alone."""
        return True

    @property
    def scores_are_log_odds(self) -> bool:
        """Whether its probability, if it gives one, is the sigmoid of `predict`'s score."""
        return True

    def graded_scores(self, x: Array, observed: Array) -> Array | None:
        """Scores to rank rows by, for a rule whose `predict` gives only labels."""
        return None

    def complete_weights(self, d: int) -> Array | None:
        """Its d weights on a row without gaps, if it has such."""
        return None

    def flags(self, observed: Array) -> dict[str, Array]:
        """Result columns that are the probability of a kind of pattern, as its indicator."""
        return {}


class LinearRule(Rule):
    """Linear on each pattern."""

    @abstractmethod
    def coefficients(self, observed: Array) -> tuple[Array, Array]:
        """Weights (P, d), 0 at the gaps, and biases (P,)."""

    @property
    def scores_are_linear(self) -> bool:
        """A rule with a `predict` of its own shares only its decisions with `coefficients`.

        The formulas for probabilities and rankings then do not hold for it.
        """
        return type(self).predict is LinearRule.predict

    def complete_weights(self, d: int) -> Array:
        weights: Array = self.coefficients(np.ones((1, d), bool))[0][0]
        return weights

    def predict(self, x: Array, observed: Array) -> tuple[Array, Array | None]:
        weights, biases = self.coefficients(observed)
        scores = row_dot(weights, x) + biases
        return scores, expit(scores) if self.gives_probability else None


@sealed
@dataclass
class FixedWeights(LinearRule):
    """bias + Σ_j weights_j·(x_j − centre_j) over the observed j."""

    weights: Array
    centre: Array
    bias: float
    # The power of 2 that the weights and the bias were divided by.
    _exponent: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        # Without a probability the scale means nothing, and the formulas square the weights.
        if not self.gives_probability:
            exponent = int(np.frexp(max(np.abs(self.weights).max(), abs(self.bias)))[1])
            if abs(exponent) > 100:
                self.weights, self._exponent = np.ldexp(self.weights, -exponent), exponent
                self.bias = float(np.ldexp(self.bias, -exponent))

    def complete_weights(self, d: int) -> Array:
        return np.ldexp(self.weights, self._exponent)

    def coefficients(self, observed: Array) -> tuple[Array, Array]:
        weights = observed * self.weights
        return weights, self.bias - weights @ self.centre


@sealed
@dataclass
class Discriminant(LinearRule):
    """bias + δᵀΣ_obs⁻¹(x − centre) on the observed coordinates."""

    delta: Array
    centre: Array
    bias: float
    covariance: Covariance

    def coefficients(self, observed: Array) -> tuple[Array, Array]:
        weights = self.covariance.solve(self.delta, observed)
        return weights, self.bias - weights @ self.centre


@sealed
@dataclass
class PatternTable(LinearRule):
    """One fit for each of some patterns, sorted by key, and a constant score for all others."""

    patterns: Array
    weights: Array
    biases: Array
    unconverged: Array | None
    fallback_score: float

    @cached_property
    def _keys(self) -> Array:
        return pattern_keys(self.patterns)

    def find(self, observed: Array) -> Array:
        """The position of each pattern in the table, or the table's length if it is not there."""
        size = len(self.patterns)
        if size == 0:
            return np.zeros(len(observed), np.intp)
        keys = pattern_keys(observed)
        nearest = np.minimum(np.searchsorted(self._keys, keys), size - 1)
        return np.where(self._keys[nearest] == keys, nearest, size)

    @cached_property
    def _with_fallback(self) -> tuple[Array, Array]:
        weights = np.vstack([self.weights, np.zeros(self.patterns.shape[1])])
        return weights, np.append(self.biases, self.fallback_score)

    def coefficients(self, observed: Array) -> tuple[Array, Array]:
        found, (weights, biases) = self.find(observed), self._with_fallback
        return weights.take(found, axis=0), biases[found]

    def flags(self, observed: Array) -> dict[str, Array]:
        found = self.find(observed)
        flags = {"fallback_share": found == len(self.patterns)}
        if self.unconverged is not None:
            flags["unconverged_share"] = np.append(self.unconverged, False)[found]
        return flags


@sealed
class TruePosterior(Rule):
    """Stands for the Bayes rule, which each evaluator knows already."""

    def predict(self, x: Array, observed: Array) -> tuple[Array, Array | None]:
        raise TypeError("the Bayes rule is evaluated from the model")


@sealed
class DisjointBalls(Rule):
    """Stands for the rule that answers wherever the observed parts of two balls do not meet."""

    def predict(self, x: Array, observed: Array) -> tuple[Array, Array | None]:
        raise TypeError("separability is evaluated from the model")
