"""Means of repetitions, with intervals that allow for skew.

Each end of an interval is the furthest of three. The first is Student's, at the distance h from the
mean. The second is that of Hall's cubic transformation, for the sample's skew. But a sample that
has missed its long tail shows no skew, just when its mean is most off. So values of one sign reach
at least h·(1 + 1.5·h/mean) on the side away from 0. That is Cornish and Fisher's correction for
twice the skew of a gamma law with the sample's mean and spread.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.problem import FOLDS

# Values that differ by less than this share of their size differ by rounding alone.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Estimate:
    """Arrays of one shape. NaN where there are too few values."""

    count: Array
    mean: Array
    se: Array
    skew: Array
    # For three or more values of one sign, `se` over the mean. Otherwise 0.
    lean: Array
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
        of_one_sign = ((smallest >= 0) | (largest <= 0)) & (count > 2)
        with np.errstate(over="ignore"):
            return cls(
                count,
                np.where(constant, largest, centre * scale) * unit,
                relative_se * scale * unit,
                ratio(third * np.sqrt(count), second**1.5),
                np.where(of_one_sign, np.sign(centre) * ratio(relative_se, np.abs(centre)), 0.0),
                (effective > 0) & (effective < 10) & (effective < count / 4),
                np.zeros(np.shape(count)),
            )

    def with_floor(self, floor: Array) -> "Estimate":
        """With a further error of this size, which is taken to have no skew."""
        se = np.hypot(self.se, floor)
        kept = ratio(self.se, se) ** 3
        skews = {"skew": kept * self.skew, "lean": kept * self.lean}
        return replace(self, se=se, floor=np.hypot(self.floor, floor), **skews)

    @classmethod
    def absent(cls, shape: tuple[int, ...]) -> "Estimate":
        return cls.of(np.full((*shape, 1), np.nan))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, each.name)[index] for each in fields(self)))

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
        chance, equal = 1 - tail ** (1 / np.maximum(tries, 1)), self.se == self.floor
        low, high = (
            np.where(equal, further(end, (1 - chance) * self.mean + chance * limit), end)
            for end, limit, further in zip(ends, limits, (np.fmin, np.fmax), strict=True)
        )
        return low, high

    @np.errstate(over="ignore", invalid="ignore")
    def hall(self, tail: float = 0.025) -> tuple[Array, Array]:
        """The interval, with `tail` left out on each side."""
        quantile = self._quantile(tail)
        return self.mean - self._reach(quantile, -1), self.mean + self._reach(quantile, 1)

    def _reach(self, quantile: Array, side: int) -> Array:
        """The distance of one end from the mean."""
        cubic, leaning = self._cubic(quantile, side), _leaning(quantile, side * self.lean)
        reach: Array = self.se * np.maximum(cubic, leaning)
        return reach

    def _cubic(self, quantile: Array, side: int) -> Array:
        root, skew = np.sqrt(np.maximum(self.count, 1)), side * self.skew
        y = quantile / root + skew / (6 * root**2)
        # (3/γ)·(1 − ∛(1 − γy)), in a form that holds at γ = 0 too.
        cube_root = np.cbrt(1 - skew * y)
        cubic: Array = root * 3 * y / (cube_root**2 + cube_root + 1)
        return cubic


def _leaning(quantile: Array, lean: Array) -> Array:
    return np.asarray(quantile * (1 + 1.5 * quantile * np.maximum(lean, 0)))


@dataclass(frozen=True)
class Gap(Estimate):
    """Of one method's values less another's, on the repetitions that both have."""

    # The lean that the two methods' own values lend to each end.
    lean_down: Array
    lean_up: Array
    # How far each end moves if a method did its worst on the repetitions that it alone lacks.
    failed_down: Array
    failed_up: Array

    def interval(self, limits: tuple[float, float], tail: float = 0.025) -> tuple[Array, Array]:
        low, high = np.clip(self.with_unseen(self.hall(tail), limits, tail, self.count), *limits)
        return low, high

    def _reach(self, quantile: Array, side: int) -> Array:
        lean = self.lean_up if side > 0 else self.lean_down
        # Far out in a tail, one odd pair makes the cubic explode.
        cubic = np.minimum(self._cubic(quantile, side), 2 * quantile)
        reach: Array = self.se * np.maximum(cubic, _leaning(quantile, lean))
        return reach + (self.failed_up if side > 0 else self.failed_down)
