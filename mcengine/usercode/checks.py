"""Reading what users' code returns, or saying what was expected."""

from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.component import Mistake


def numbers(value: Any, what: str) -> Array:
    """A finite copy in float64, which the user's later changes cannot reach."""
    try:
        if np.iscomplexobj(value) or value is None:
            raise TypeError
        array = np.array(np.ma.filled(value, np.nan) if np.ma.is_masked(value) else value, float)
    except (TypeError, ValueError):
        raise Mistake(f"{what} must be an array of real numbers, not {_kind(value)}") from None
    if not np.isfinite(array).all():
        fault = "NaN" if np.isnan(array).any() else "infinity"
        raise Mistake(f"{what} must be finite, but holds {fault}; look for 0/0 or an empty mean")
    return array


def shaped(array: Array, shape: tuple[int, ...], what: str, meaning: str = "") -> Array:
    if array.shape != shape:
        wanted = f"{meaning} = {shape}" if meaning else str(shape)
        raise Mistake(f"{what} must have the shape {wanted}, not {array.shape}")
    return array


def number(value: Any, what: str) -> float:
    if (array := numbers(value, what)).shape != ():
        raise Mistake(f"{what} must be one number, not an array of shape {array.shape}")
    return float(array)


def vector(value: Any, what: str) -> Array:
    if (array := numbers(value, what)).ndim != 1 or not array.size:
        raise Mistake(f"{what} must have the shape (d,), not {array.shape}")
    return array


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def one_per_feature(value: Any, d: int, what: str) -> Array:
    """From d numbers, or from one for all."""
    array = numbers(value, what)
    return np.full(d, array) if array.ndim == 0 else shaped(array, (d,), what, "(d,)")


def probabilities(value: Any, shape: tuple[int, ...], what: str) -> Array:
    array = shaped(numbers(value, what), shape, what)
    if array.min() < -1e-6 or array.max() > 1 + 1e-6:
        raise Mistake(
            f"{what} must lie between 0 and 1, not from {array.min():g} to {array.max():g}"
        )
    return array.clip(0, 1)


def positive_labels(value: Any, rows: int, what: str) -> Array:
    """True where the label is 1."""
    labels = shaped(np.asarray(value), (rows,), what, "(rows,)")
    if labels.dtype.kind not in "iuf" or not (np.abs(labels) == 1).all():
        found = list(dict.fromkeys(labels[:1000].tolist()))[:5]
        mend = "; turn 0 and 1 into them with 2 * y - 1" if set(found) <= {0, 1} else ""
        raise Mistake(f"{what} must be −1 or 1 as in y, not {found}{mend}")
    positive: Array = labels > 0
    return positive


def seen_entries(value: Any, shape: tuple[int, ...], what: str, meaning: str) -> Array:
    """From booleans that are True where an entry is missing."""
    missing = shaped(np.asarray(value), shape, what, meaning)
    if missing.dtype != bool and not np.isin(missing, (0, 1)).all():
        raise Mistake(
            f"{what} must be booleans, True where missing, not {missing.dtype} values; "
            "compare chances with rng.random(...) to draw them"
        )
    return ~missing.astype(bool)


def _kind(value: Any) -> str:
    return "None" if value is None else f"this {type(value).__name__}"


def wrong_return(value: Any, wanted: str) -> Mistake:
    mend = " (is a return statement missing?)" if value is None else ""
    return Mistake(f"it must return {wanted}, not {_kind(value)}{mend}")
