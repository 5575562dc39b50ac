"""Predictive mean matching (Little, 1988), which fills a gap with a value that really occurs.

A regression predicts a column's observed entries with its fitted weights, and its gaps with weights
drawn from their posterior. A gap then copies one of the five observed entries, its donors, whose
predictions lie nearest to its own. So the fills keep the column's skew, its bounds and its steps.
"""

from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array

_DONORS = 5
# Noise of this size, in standard units, puts rows with equal predictions in a random order.
_JITTER = 1e-7


@dataclass(frozen=True)
class Donors:
    """The m observed values (B, m) of one column, which each of B chains sorts by prediction.

    The five nearest to a prediction are neighbours in that order. `borders` (B, m − 5) are the
    predictions at which this window moves up by one.
    """

    values: Array
    borders: Array

    @classmethod
    def of(cls, values: Array, predictions: Array, rng: np.random.Generator) -> "Donors":
        """`values` (m,) and `predictions` (B, m). A column that is never observed gives 0."""
        if not values.size:
            return cls(np.zeros((len(predictions), 1)), predictions)
        predictions = predictions + _JITTER * rng.random(predictions.shape)
        order = predictions.argsort(axis=1)
        ranked = np.take_along_axis(predictions, order, axis=1)
        return cls(values[order], (ranked[:, :-_DONORS] + ranked[:, _DONORS:]) / 2)

    def draw(self, predictions: Array, rng: np.random.Generator) -> Array:
        """A value for each of the predictions (B, g)."""
        chosen = rng.integers(min(_DONORS, self.values.shape[1]), size=predictions.shape)
        for own, borders, wanted in zip(chosen, self.borders, predictions, strict=True):
            own += borders.searchsorted(wanted)
        return np.take_along_axis(self.values, chosen, axis=1)
