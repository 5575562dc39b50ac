"""What a population offers to the methods and to the evaluators."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.covariances import Covariance, Diagonal
from mcengine.engine.gaps.base import Gaps
from mcengine.engine.gaps.logit import NormalStatistics, PilotStatistics, Statistics


@dataclass
class Sample:
    """x (n, d) with 0 at the gaps, observed (n, d), and True where the label is +1."""

    x: Array
    observed: Array
    positive: Array

    def take(self, rows: Array | slice) -> "Sample":
        return Sample(self.x[rows], self.observed[rows], self.positive[rows])


def concatenate(chunks: list[Sample]) -> Sample:
    return Sample(
        np.concatenate([chunk.x for chunk in chunks]),
        np.concatenate([chunk.observed for chunk in chunks]),
        np.concatenate([chunk.positive for chunk in chunks]),
    )


class Population(ABC):
    d: int
    prior: float = 0.5
    # The Σ within a class, where there is one to hand to the LDA methods.
    class_covariance: Covariance | None = None
    # Its rows come with their gaps, so that no mechanism applies.
    own_gaps: bool = False
    # How many rows to draw at once, if a draw has a fixed cost.
    batch_rows: int = 1
    # What each coordinate is divided by before `mar` adds them up.
    units: Array | float = 1.0
    # What users' code returned, if the population stands for that.
    original: object = None

    @property
    def complete_risk(self) -> float | None:
        """The Bayes risk without gaps, if it is known."""
        return None

    @property
    def columns(self) -> "Population":
        """What a mechanism sees and hides. One column may stand for several features."""
        return self

    @abstractmethod
    def draw(self, rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        """Complete rows (rows, d), and True where the label is +1."""

    def sample(self, rng: np.random.Generator, rows: int, gaps: Gaps) -> Sample:
        x, positive = self.draw(rng, rows)
        observed = gaps.observe(rng, x, positive)
        x *= observed
        return Sample(x, observed, positive)

    def samples(
        self, rng: np.random.Generator, sizes: Iterator[int], gaps: Gaps
    ) -> Iterator[Sample]:
        """One sample after another."""
        return (self.sample(rng, rows, gaps) for rows in sizes)

    def statistics(self, summed: Array | None = None) -> Statistics:
        """The law of what a mechanism looks at: each entry, or the sum with these weights (1, d).

        The pilot's stream is fixed, so that the mechanism is the same for every n and every seed.
        """
        rows = int(np.clip(2_000_000 // self.d, 100, 50_000))
        pilot = self.draw(np.random.Generator(np.random.SFC64(0)), rows)[0]
        return PilotStatistics(pilot if summed is None else pilot @ summed.T)

    def knows_posterior(self, gaps: Gaps) -> bool:
        return gaps.ignorable

    @abstractmethod
    def log_odds(self, x: Array, observed: Array, gaps: Gaps) -> Array:
        """The true posterior log-odds of rows that hold 0 at their gaps."""


class FinitePopulation(Population):
    """A fixed set of rows. A repetition splits them instead of drawing, so that none is met twice.

    `draw` and `sample` pick rows with replacement, and serve only pilots and trials.
    """

    size: int

    @abstractmethod
    def rows_at(self, positions: Array, rng: np.random.Generator, gaps: Gaps) -> Sample:
        """These rows, with their own gaps and with those that `gaps` adds to them alone."""

    def sample(self, rng: np.random.Generator, rows: int, gaps: Gaps) -> Sample:
        return self.rows_at(rng.integers(self.size, size=rows), rng, gaps)

    def knows_posterior(self, gaps: Gaps) -> bool:
        return False

    def log_odds(self, x: Array, observed: Array, gaps: Gaps) -> Array:
        raise ValueError("a fixed set of rows has no known posterior")


class NormalPopulation(Population):
    """Its errors have a formula on each pattern, as long as the masks ignore X.

    A pattern's *signal* is pullᵀ·Σ_obs⁻¹·pull, and decides all that the Bayes rule achieves on it.
    A rule on P patterns is its weights (P, d), 0 at the gaps, and its biases (P,).
    """

    # X is a mixture of two normal laws with these shares (2,), means (2, d) and Σ.
    shares: Array
    means: Array
    covariance: Covariance
    # Σ times `bayes_weights`.
    pull: Array

    @property
    @abstractmethod
    def bayes_weights(self) -> Array:
        """The weights of the Bayes rule on complete rows."""

    @cached_property
    def signal(self) -> float:
        """That of complete rows."""
        return max(float(self.pull @ self.bayes_weights), 0.0)

    @cached_property
    def complete_risk(self) -> float:
        return float(np.exp(self.log_bayes(np.array(self.signal))))

    @abstractmethod
    def bayes_rule(self, observed: Array) -> tuple[Array, Array]:
        """A rule whose score has the sign of the true log-odds."""

    @abstractmethod
    def log_bayes(self, signals: Array) -> Array:
        """The logarithm of the Bayes risk at each signal."""

    @abstractmethod
    def bayes_brier(self, signals: Array) -> Array:
        """E p(1 − p), the Brier score of the true posterior."""

    @abstractmethod
    def log_error(self, weights: Array, biases: Array) -> Array: ...

    @abstractmethod
    def brier(self, weights: Array, biases: Array) -> Array:
        """The Brier score of sigmoid(score). Less `bayes_brier`, it is E(p̂ − p)²."""

    @cached_property
    def exchangeable(self) -> int | None:
        """How many coordinates carry signal, if only the number seen among them matters."""
        if not isinstance(self.covariance, Diagonal):
            return None
        signals = self.pull**2 / self.covariance.variances
        if not (carried := signals[signals > 0]).size:
            return self.d
        return len(carried) if carried.max() <= carried.min() * (1 + 1e-13) else None

    def statistics(self, summed: Array | None = None) -> Statistics:
        if summed is None:
            return NormalStatistics(self.shares, self.means, self.covariance.variances)
        variance = self.covariance.quadratic(summed)
        return NormalStatistics(self.shares, self.means @ summed.T, variance)

    def given(self, masks: Array, mass: Array | None = None) -> "GivenPatterns":
        return GivenPatterns(self, masks, np.ones(len(masks)) if mass is None else mass)


class Patterns(ABC):
    """Masks (P, d), their weights, and their parts (P,) of a mean. A failed integral is NaN.

    A pattern's part is its value times its weight. The weight is its probability in a sum over all
    patterns, and an importance weight over the sample size in a sample.
    """

    masks: Array
    mass: Array
    # In a sample, these are drawn. The others are added with their own probability.
    drawn: Array | bool = True
    # If the weights are shares of a random pool of masks, its size.
    pool: float = np.inf

    @abstractmethod
    def losses(self, weights: Array, biases: Array, brier: bool) -> list[Array]:
        """The parts of a rule's error and, if asked for, those of its Brier score."""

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


class GivenPatterns(Patterns):
    """Of masks that ignore the data."""

    def __init__(self, population: NormalPopulation, masks: Array, mass: Array) -> None:
        self.population, self.masks, self.mass = population, masks, mass
        pull = population.pull
        self.signals = np.maximum(population.covariance.solve(pull, masks) @ pull, 0)
        self.log_bayes = population.log_bayes(self.signals)

    def error(self, weights: Array, biases: Array) -> Array:
        return self.mass * np.exp(self.population.log_error(weights, biases))

    def brier(self, weights: Array, biases: Array) -> Array:
        return self.mass * self.population.brier(weights, biases)

    def losses(self, weights: Array, biases: Array, brier: bool) -> list[Array]:
        return [loss(weights, biases) for loss in (self.error, self.brier)[: 1 + brier]]

    @cached_property
    def bayes_error(self) -> Array:
        return self.mass * np.exp(self.log_bayes)

    @cached_property
    def bayes_brier(self) -> Array:
        return self.mass * self.population.bayes_brier(self.signals)

    @cached_property
    def approx_error(self) -> Array:
        lost = np.maximum(self.bayes_error - self.mass * self.population.complete_risk, 0)
        return np.where(self.masks.all(axis=1), 0.0, lost)
