"""Means of repetitions, with intervals that allow for skew."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.problem import FOLDS

# Values that differ by less than this share of their size differ by rounding alone.
_ROUNDING = 1e-14
# So many values show a skew, but too little of it.
_FEW = 3, 49


@dataclass(frozen=True)
class Estimate:
    """Arrays of one shape. NaN where there are too few values."""

    count: Array
    mean: Array
    se: Array
    skew: Array
    # For a few values of one sign, the skew of a gamma law with their mean and spread. Otherwise 0.
    likely_skew: Array
    # The mean rests on a handful of repetitions.
    few_matter: Array
    # The part of `se` that all repetitions share, so that more of them do not reduce it.
    floor: Array

    @classmethod
    def of(cls, values: Array, unit: float = 1.0) -> "Estimate":
        """Of `unit` times the values, over the last axis. NaN stands for an absent repetition."""
        present = ~np.isnan(values)
        count = present.sum(axis=-1)
        smallest, largest = np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)
        # Scaled before any power is taken: the square of a risk of 1e-188 is 0.
        scale = np.fmax(np.abs(smallest), np.abs(largest))
        x = np.where(present, values, 0.0)
        x /= np.where(scale > 0, scale, 1.0)[..., None]
        effective = ratio(np.abs(x).sum(axis=-1) ** 2, np.einsum("...r,...r->...", x, x))
        centre = ratio(x.sum(axis=-1), count)
        x -= centre[..., None]
        x *= present
        constant = largest / 2 - smallest / 2 <= _ROUNDING * scale
        second = np.where(constant, 0.0, np.einsum("...r,...r->...", x, x))
        third = np.einsum("...r,...r,...r->...", x, x, x)
        relative_se = np.where(count > 1, np.sqrt(ratio(second, count * (count - 1))), np.nan)
        few_of_one_sign = ((smallest >= 0) | (largest <= 0)) & (count == np.clip(count, *_FEW))
        gamma_skew = 2 * np.sign(centre) * ratio(relative_se * np.sqrt(count), np.abs(centre))
        with np.errstate(over="ignore"):
            return cls(
                count,
                np.where(constant, largest, centre * scale) * unit,
                relative_se * scale * unit,
                ratio(third * np.sqrt(count), second**1.5),
                np.where(few_of_one_sign, gamma_skew, 0.0),
                (effective > 0) & (effective < 10) & (effective < count / 4),
                np.zeros(np.shape(count)),
            )

    def with_floor(self, floor: Array) -> "Estimate":
        """With a further error of this size, which is taken to have no skew."""
        se = np.hypot(self.se, floor)
        kept = ratio(self.se, se) ** 3
        skews = {"skew": kept * self.skew, "likely_skew": kept * self.likely_skew}
        return replace(self, se=se, floor=np.hypot(self.floor, floor), **skews)

    @classmethod
    def absent(cls, shape: tuple[int, ...]) -> "Estimate":
        return cls.of(np.full((*shape, 1), np.nan))

    @classmethod
    def join(cls, parts: list["Estimate"]) -> "Estimate":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(*(getattr(self, each.name)[index] for each in fields(self)))

    def __setitem__(self, index: Any, piece: "Estimate") -> None:
        for each in fields(self):
            getattr(self, each.name)[index] = getattr(piece, each.name)

    def _quantile(self, tail: float) -> Array:
        """Student's. A floor is known only as well as a table's folds tell it."""
        counts, position = np.unique(
            np.where(self.floor > 0, np.minimum(self.count, FOLDS), self.count), return_inverse=True
        )
        quantiles: Array = -stdtrit(np.maximum(counts - 1, 1), tail)
        return quantiles.take(position).reshape(self.count.shape)

    @np.errstate(over="ignore", invalid="ignore")
    def student(self, tail: float = 0.025) -> tuple[Array, Array]:
        half = self._quantile(tail) * self.se
        return self.mean - half, self.mean + half

    def wilson(self, tail: float = 0.025) -> tuple[Array, Array]:
        """Of a share, as if from the number of coin tosses that would give its standard error."""
        variance = np.maximum(self.mean * (1 - self.mean), 0)
        pull = ratio((self._quantile(tail) * self.se) ** 2, variance)
        centre, half = self.mean + pull / 2, np.sqrt(pull * variance + pull**2 / 4)
        return (centre - half) / (1 + pull), (centre + half) / (1 + pull)

    @np.errstate(invalid="ignore")
    def with_unseen(
        self, ends: tuple[Array, Array], limits: tuple[float, float], tail: float, tries: Array
    ) -> tuple[Array, Array]:
        """An interval's ends, moved apart where all values are equal.

        Equal values do not show that there are no others. One that was missed in N tries may still
        have a chance of about −log(tail)/N, and may lie anywhere within the limits.
        """
        chance, equal = 1 - tail ** (1 / np.maximum(tries, 1)), self.se == 0
        low, high = (
            np.where(equal, (1 - chance) * self.mean + chance * limit, end)
            for end, limit in zip(ends, limits, strict=True)
        )
        return low, high

    @np.errstate(over="ignore", invalid="ignore")
    def hall(self, tail: float = 0.025) -> tuple[Array, Array]:
        """Hall's cubic transformation of the t statistic, with `tail` left out on each side."""
        root = np.sqrt(np.maximum(self.count, 1))

        def end(quantile: Array, skew: Array) -> Array:
            y = quantile / root - skew / (6 * root**2)
            # (3/γ)·(∛(1 + γy) − 1), in a form that holds at γ = 0 too.
            cube_root = np.cbrt(1 + skew * y)
            value: Array = self.mean - self.se * (root * 3 * y / (cube_root**2 + cube_root + 1))
            return value

        quantile, likely = self._quantile(tail), self.likely_skew
        low, high = end(quantile, self.skew), end(-quantile, self.skew)
        if likely.any():
            far = end(np.where(likely < 0, quantile, -quantile), likely)
            low = np.where(likely < 0, np.minimum(low, far), low)
            high = np.where(likely > 0, np.maximum(high, far), high)
        return low, high
