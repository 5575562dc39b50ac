"""The training rows as a fit sees them: standardised, weighted, and with numbered classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array, ratio


@dataclass(frozen=True)
class Rows:
    """`x` (n, d) is 0 where it is not `observed`. Each of the K classes has a positive weight."""

    x: Array
    observed: Array
    codes: Array
    weights: Array

    @cached_property
    def membership(self) -> Array:
        """(K, n): a row's weight in its own class, and 0 in the others."""
        own: Array = self.codes == np.arange(self.codes.max() + 1)[:, None]
        return np.where(own, self.weights, 0.0)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes, self.weights)

    @property
    def to_counts(self) -> float:
        """The factor that lets weights count as rows. Shares that sum to 1 would be just one."""
        return 1 / min(float(self.weights.mean()), 1.0)

    @property
    def scored_classes(self) -> range:
        """The classes that get a score. Of two, the second is scored against the first."""
        return range(1, 2) if len(self.sizes) == 2 else range(len(self.sizes))

    def take(self, which: Array) -> "Rows":
        return Rows(self.x[which], self.observed[which], self.codes[which], self.weights[which])

    def folds(self, count: int) -> Array:
        """Each row's fold. Each class is dealt out in the order of its rows' lengths.

        So equal rows share a fold, and neither units nor the order of rows and columns matter.
        """
        keys = np.column_stack([self.codes, np.round((self.x**2).sum(axis=1), 6)])
        return np.asarray(np.unique(keys, axis=0, return_inverse=True)[1].ravel() % count)


@dataclass(frozen=True)
class Scaling:
    """The centre and 1/spread of the `useful` columns, from their observed training values."""

    useful: Array
    centre: Array
    inverse_scale: Array
    # Of all columns. It is NaN for an empty one.
    means: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Scaling":
        seen = ~np.isnan(values)
        # From the range first, so that no square overflows and a constant column is exactly 0.
        low, high = (np.nan_to_num(f.reduce(values, axis=0)) for f in (np.fmin, np.fmax))
        unit, counts = np.where(seen, ratio(values - low, high - low), 0.0), weights @ seen
        mean = ratio(weights @ unit, counts)
        spread = np.sqrt(ratio(weights @ ((unit - mean) * seen) ** 2, counts))
        inverse_scale = ratio(np.ones(len(low)), spread * (high - low))
        # A column without spread says nothing, and its gaps should not split the patterns.
        useful = inverse_scale > 0
        if not useful.any():
            useful[0] = True
        centre = low + mean * (high - low)
        means = np.where(counts > 0, centre, np.nan)
        return cls(useful, centre[useful], inverse_scale[useful], means)

    @property
    def spreads(self) -> Array:
        return ratio(np.ones(len(self.centre)), self.inverse_scale)

    def original(self, points: Array) -> Array:
        """Standardised points (K, d), in the columns as they were given."""
        original = np.tile(self.means, (len(points), 1))
        original[:, self.useful] += points * self.spreads
        return original

    def standardised(self, values: Array) -> tuple[Array, Array]:
        """x, with 0 at the gaps, and the mask of what is observed."""
        values = values[:, self.useful]
        observed = ~np.isnan(values)
        return np.where(observed, (values - self.centre) * self.inverse_scale, 0.0), observed

    def in_original_units(self, weights: Array, biases: Array) -> tuple[Array, Array]:
        """The same linear rules (K, d) and (K,), for the columns as they were given."""
        original = np.zeros((len(weights), len(self.useful)))
        original[:, self.useful] = weights * self.inverse_scale
        return original, biases - original[:, self.useful] @ self.centre
