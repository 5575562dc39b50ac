"""Many binomial draws with the same p, by inversion through cached tables.

NumPy draws each one by rejection, which would be half the cost of a repetition. A sum of binomials
with the same p is binomial, so the number of trials is split by its digits in base 64, and a few
tables serve all the class sizes of a cell. The first 16 bits of a uniform nearly always settle its
value, so the others are drawn only where they matter. The tables need only + × ÷, which every
processor rounds alike. The sizes and thresholds here order the draws, so they may not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mcengine.engine.arrays import Array

_FEWEST_DRAWS = 256
_MOST_TRIALS = 1 << 25
_DIGITS = (63, 63 << 6, -1 << 12)
_LEADING_BITS = 16


@dataclass(frozen=True)
class Inversion:
    first: int
    cumulative: Array
    # The value for each of equal slices of [0, 1), or −1 where the slice holds a step.
    guide: Array

    def at_a_glance(self, leading: Array) -> Array:
        """The value that a uniform's leading bits settle, or −1."""
        return self.guide.take(leading // ((1 << _LEADING_BITS) // len(self.guide)))

    def quantile(self, uniform: Array) -> Array:
        return self.first + self.cumulative[:-1].searchsorted(uniform, "right")


@lru_cache(maxsize=1024)
def inversion(trials: int, p: float) -> Inversion:
    """For 0 < p < 1. Values beyond 9 standard deviations are rarer than a double can tell."""
    mode, reach = int((trials + 1) * p), int(9 * np.sqrt(trials * p * (1 - p))) + 20
    mode, odds = min(mode, trials), p / (1 - p)
    above = np.arange(mode + 1, min(mode + reach, trials) + 1)
    below = np.arange(mode, max(mode - reach, 0), -1)
    rising = np.cumprod(below / ((trials - below + 1) * odds))[::-1]
    cumulative = np.cumsum(np.hstack([rising, 1, np.cumprod((trials - above + 1) * odds / above)]))
    cumulative /= cumulative[-1]
    slices = min(max(2048, 16 << len(cumulative).bit_length()), 1 << _LEADING_BITS)
    first, steps = mode - len(below), np.bincount((cumulative * slices).astype(np.intp))[:slices]
    guide = np.where(steps == 0, first + np.cumsum(steps), -1).astype(np.int32)
    return Inversion(first, cumulative, guide)


def binomials(
    rngs: Sequence[np.random.Generator], trials: Array, p: float | Array, count: int
) -> Array:
    """(R, K, count) draws for trials (R, K) whose rows have one sum. Row r uses rngs[r] alone.

    p is one chance, or one for each of the `count` draws.
    """
    total = int(trials[0].sum())
    if isinstance(p, np.ndarray) or count < _FEWEST_DRAWS or total > _MOST_TRIALS or p in (0, 1):
        pairs = zip(rngs, trials.tolist(), strict=True)
        return np.array([[rng.binomial(each, p, count) for each in row] for rng, row in pairs])
    parts = trials[..., None] & [digit for place, digit in enumerate(_DIGITS) if 64**place <= total]
    distinct, table_of = np.unique(parts.ravel(), return_inverse=True)
    tables = [inversion(part, p) for part in distinct.tolist()]
    each = parts[0].size * count
    words = np.array([rng.bit_generator.random_raw((each + 3) // 4) for rng in rngs], "<u8")
    leading = words.view("<u2")[:, :each].reshape(-1, count)
    values = np.empty(leading.shape, np.int32)
    for table, rows in zip(tables, _members(table_of, len(tables)), strict=True):
        values[rows] = table.at_a_glance(leading[rows])

    unclear = np.flatnonzero(values < 0)
    needed = np.bincount(unclear // each, minlength=len(rngs)).tolist()
    trailing = np.concatenate([rng.random(size) for rng, size in zip(rngs, needed, strict=True)])
    uniform = (leading.take(unclear) + trailing) / (1 << _LEADING_BITS)
    for table, some in zip(tables, _members(table_of[unclear // count], len(tables)), strict=True):
        values.put(unclear[some], table.quantile(uniform[some]))
    draws: Array = values.reshape(*parts.shape, count).sum(axis=2, dtype=np.int32)
    return draws


def _members(labels: Array, count: int) -> list[Array]:
    """The positions of each of the labels 0 … count − 1."""
    order = np.argsort(labels.astype(np.uint16), kind="stable")  # a radix sort at this width
    ends = np.cumsum(np.bincount(labels, minlength=count)).tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]
