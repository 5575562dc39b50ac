"""Standard units, in which a fit's tolerances and priors mean the same for every column.

A penalty, or a perceptron's step, weighs the columns by their size. A simulated model gives that
size a meaning, whereas a table may hold a length in metres or in inches. So a real table is fitted
in standard units, and no result depends on a column's origin or unit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import LinearRule
from mcengine.engine.training import GivenSamples, Training

Fitter = Callable[[Training], Sequence[LinearRule]]


@dataclass(frozen=True)
class Units:
    """The mean and spread (d,) of the observed values. The spread is 1 unless a column `varies`."""

    centre: Array
    scale: Array
    varies: Array

    @classmethod
    def of(cls, x: Array, observed: Array, weights: Array | None = None) -> "Units":
        """x (n, d) has 0 at the gaps, here and below."""
        seen, weights = observed.astype(float), np.ones(len(x)) if weights is None else weights
        counts = weights @ seen
        centre = ratio(weights @ x, counts)
        squares = x - centre
        squares *= seen
        squares *= squares
        scale = np.sqrt(ratio(weights @ squares, counts))
        # The mean of equal values may differ from them by rounding.
        varies = scale > max(1e-13, np.finfo(float).eps * len(x)) * np.abs(centre)
        return cls(centre, np.where(varies, scale, 1.0), varies)

    def standardise(self, x: Array, observed: Array) -> Array:
        """(n, d), with 0 at the gaps and in the columns that do not vary."""
        standard: Array = x - self.centre
        standard *= self.varies / self.scale
        standard *= observed
        return standard

    def fill(self, x: Array, observed: Array, standard: Array) -> Array:
        """x, with its gaps taken from values in standard units."""
        return np.where(observed, x, self.centre + self.scale * standard)

    def means(self, standard: Array) -> Array:
        """From standard means (K, varying columns) to means of all columns."""
        means = np.tile(self.centre, (len(standard), 1))
        means[:, self.varies] += standard * self.scale[self.varies]
        return means

    def covariance(self, standard: Array) -> Array:
        """From the standard covariance of the varying columns to that of all columns."""
        covariance = np.eye(len(self.scale))
        covariance[np.ix_(self.varies, self.varies)] = (standard + standard.T) / 2
        covariance *= np.outer(self.scale, self.scale)
        return covariance


@dataclass
class StandardisedRule(LinearRule):
    """Applies a rule that was fitted in standard units to rows in their own units."""

    standard: LinearRule
    units: Units

    @property
    def scores_are_linear(self) -> bool:
        return self.standard.scores_are_linear

    def coefficients(self, observed: Array) -> tuple[Array, Array]:
        weights, biases = self.standard.coefficients(observed)
        weights = weights * (self.units.varies / self.units.scale)
        return weights, biases - weights @ self.units.centre

    def predict(self, x: Array, observed: Array) -> tuple[Array, Array | None]:
        return self.standard.predict(self.units.standardise(x, observed), observed)

    def flags(self, observed: Array) -> dict[str, Array]:
        return self.standard.flags(observed)


def in_standard_units(fit: Fitter, training: Training) -> Sequence[LinearRule]:
    """The rules of `fit`. Arbitrary units are first replaced by those of the training rows."""
    if not training.arbitrary_units:
        return fit(training)
    units = [Units.of(rows.x, rows.observed) for rows in training.rows]
    standard = [
        Sample(own.standardise(rows.x, rows.observed), rows.observed, rows.positive)
        for own, rows in zip(units, training.rows, strict=True)
    ]
    return [
        StandardisedRule(rule, own, gives_probability=rule.gives_probability, facts=rule.facts)
        for rule, own in zip(fit(GivenSamples(standard)), units, strict=True)
    ]
