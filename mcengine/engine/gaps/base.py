"""What a law of the masks offers. A mask is True where an entry is seen."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from mcengine.engine.arrays import Array, slices

MOST_ENUMERATED = 4096
# Masks are drawn and scored this many entries at a time. It orders the draws, so it may not change.
MASK_CHUNK_ENTRIES = 1 << 16


class Gaps(ABC):
    d: int
    # The gaps say nothing about the label that the observed values do not.
    ignorable: bool = False
    # If above 1, the rows of a draw may depend on each other, as through a quantile. The training
    # set is then masked whole, and other rows at least this many at a time.
    fewest_rows: int = 1
    # Each draw may have another law, so one draw must mask all the rows of a repetition.
    one_call: bool = False
    # P(Y = 1) of rows with NaN at the gaps, given also where those are, if the law comes with it.
    posterior: Callable[[Array], Array] | None = None

    @abstractmethod
    def observe(self, rng: np.random.Generator, x: Array, positive: Array) -> Array:
        """The masks of these complete rows."""

    @property
    def hides_nothing(self) -> bool:
        return False

    @property
    def class_rates(self) -> Array | None:
        """P(gap | class), (2, d), if each gap depends on its own entry alone."""
        return None


class BlindGaps(Gaps):
    """Masks drawn without looking at X or Y, so that both keep their law on every pattern."""

    ignorable = True

    @abstractmethod
    def masks(self, rng: np.random.Generator, count: int) -> Array: ...

    def observe(self, rng: np.random.Generator, x: Array, positive: Array) -> Array:
        return self.masks(rng, len(x))

    def mask_chunks(self, rng: np.random.Generator, count: int) -> Iterator[Array]:
        for part in slices(count, self.d, MASK_CHUNK_ENTRIES):
            yield self.masks(rng, part.stop - part.start)


class KnownGaps(BlindGaps):
    """Blind masks whose probabilities are known."""

    # P(gap) of each coordinate, (d,).
    rates: Array

    @property
    def varying(self) -> Array:
        """True at the coordinates that are sometimes seen and sometimes missing."""
        return (self.rates > 0) & (self.rates < 1)

    @property
    @abstractmethod
    def listed(self) -> int | None:
        """How many patterns are possible, or None if they are too many to list."""

    @abstractmethod
    def _every_mask(self) -> Array: ...

    def enumerate(self) -> Array | None:
        return self._every_mask() if self.listed else None

    @cached_property
    def every(self) -> tuple[Array, Array] | None:
        """All patterns (P, d) and their probabilities, if they are few."""
        masks = self.enumerate()
        return None if masks is None else (masks, np.exp(self.log_probability(masks)))

    @abstractmethod
    def log_probability(self, observed: Array) -> Array:
        """log P(pattern) for each row of (P, d)."""

    def count_law(self, s: int) -> tuple[Array, Array] | None:
        """The values and the probabilities of the number seen among any s coordinates."""
        return None


def log_choose(n: Array | int, k: Array | int) -> Array:
    value: Array = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return value
