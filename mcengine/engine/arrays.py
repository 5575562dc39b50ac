"""Array types and the helpers that several kernels share.

Shapes in docstrings: R repetitions, P patterns, n rows, d coordinates. An axis of length 2 is the
class, in the order (+1, −1).
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

CLASS_SIGNS = np.array([1.0, -1.0])
SMALLEST_RISK = 1e-300
# Elements per temporary: a handful of them stay in the second-level cache.
CACHE_ELEMENTS = 1 << 15


def slices(count: int, width: int, elements: int = CACHE_ELEMENTS) -> Iterator[slice]:
    """Cut `count` items of `width` elements each into slices of about `elements` elements."""
    step = max(1, elements // max(1, width))
    for start in range(0, count, step):
        yield slice(start, min(start + step, count))


def ratio(numerator: Array, denominator: Array) -> Array:
    """The quotient, or 0 where the denominator is not positive."""
    out = np.zeros(np.broadcast(numerator, denominator).shape)
    np.divide(numerator, denominator, out=out, where=denominator > 0)
    return out


def row_dot(left: Array, right: Array) -> Array:
    """Inner products along the last axis."""
    products: Array = np.einsum("...j,...j->...", left, right)
    return products


def stacked(arrays: Sequence[Array]) -> Array:
    """One array per repetition on a new first axis, or just the one that all of them share."""
    first = arrays[0]
    return first if all(each is first for each in arrays) else np.stack(arrays)


def with_nan(x: Array, observed: Array) -> Array:
    """A new array with NaN at the gaps, which users' code is free to change."""
    return np.where(observed, x, np.nan)


def z_score(mean: Array, variance: Array) -> Array:
    """mean/sd. A constant score gives ±∞, or 0 if it is 0: a tie is half an error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(mean == 0, 0.0, mean / np.sqrt(variance))
