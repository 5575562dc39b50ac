"""Fitting a real table in standard units, so that no result depends on a column's origin or unit.

A penalty, or a perceptron's step, weighs the columns by their size. A simulated model gives that
size a meaning, whereas a table may hold a length in metres or in inches.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.fitting.units import Units
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import LinearRule
from mcengine.engine.training import GivenSamples, Training

Fitter = Callable[[Training], Sequence[LinearRule]]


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
    units = [Units.of(rows.x, rows.observed, np.ones(len(rows.x))) for rows in training.rows]
    standard = [
        Sample(own.standardise(rows.x, rows.observed), rows.observed, rows.positive)
        for own, rows in zip(units, training.rows, strict=True)
    ]
    return [
        StandardisedRule(rule, own, gives_probability=rule.gives_probability, facts=rule.facts)
        for rule, own in zip(fit(GivenSamples(standard)), units, strict=True)
    ]
