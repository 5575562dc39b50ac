"""Masks that are known only through a function, which gives True where an entry is seen.

A function may draw the parameters of its law anew in each call. So it is either called once for
all the rows of a repetition, or it builds a law once, which then serves all of them.
"""

from collections.abc import Callable

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.gaps.base import BlindGaps, Gaps

# It orders the draws, so it may not change.
FEWEST_ROWS = 1000

Draw = Callable[[np.random.Generator, Array, Array], Array]


class SettledGaps(Gaps):
    """The function may look at X and Y, and has the same law in each call."""

    fewest_rows = FEWEST_ROWS

    def __init__(
        self, d: int, draw: Draw, posterior: Callable[[Array], Array] | None = None
    ) -> None:
        self.d, self._draw, self.posterior = d, draw, posterior

    def observe(self, rng: np.random.Generator, x: Array, positive: Array) -> Array:
        return self._draw(rng, x, positive)


class DrawnGaps(SettledGaps):
    """The function may look at X and Y, and may have another law in each call."""

    one_call = True


class DrawnBlindGaps(BlindGaps):
    """The function is handed a number of rows and no data, and may have another law each time."""

    fewest_rows, one_call = FEWEST_ROWS, True

    def __init__(self, d: int, draw: Callable[[np.random.Generator, int], Array]) -> None:
        self.d, self._draw = d, draw

    def masks(self, rng: np.random.Generator, count: int) -> Array:
        return self._draw(rng, count)


class RandomGaps(Gaps):
    """`build` draws a law. Each repetition has one of its own."""

    fewest_rows = FEWEST_ROWS

    def __init__(self, d: int, build: Callable[[np.random.Generator], Gaps]) -> None:
        self.d, self.build = d, build

    def observe(self, rng: np.random.Generator, x: Array, positive: Array) -> Array:
        return self.build(rng).observe(rng, x, positive)


class ListedMasks(BlindGaps):
    """Masks that are drawn already. A draw repeats none of them unless they are too few."""

    def __init__(self, listed: Array, fewest_rows: int = 1) -> None:
        self.d, self.listed, self.fewest_rows = listed.shape[1], listed, fewest_rows

    def masks(self, rng: np.random.Generator, count: int) -> Array:
        size = len(self.listed)
        return self.listed.take(rng.choice(size, count, replace=count > size), axis=0)
