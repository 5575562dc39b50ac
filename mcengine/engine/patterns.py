"""Grouping rows by their pattern of observed coordinates, for any d."""

from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array


def pattern_keys(observed: Array) -> Array:
    """One sortable key per row of an (n, d) mask, equal exactly where the rows are equal."""
    d = observed.shape[1]
    if d <= 16:  # NumPy sorts 16-bit keys by radix
        # In single precision, OpenBLAS adds stray memory into unused lanes when d is 5, and warns.
        keys: Array = (observed @ 2.0 ** np.arange(d)).astype(np.uint16)
        return keys
    packed = np.ascontiguousarray(np.packbits(observed, axis=1))
    return packed.view(f"S{packed.shape[1]}")[:, 0]


@dataclass(frozen=True)
class Groups:
    """`order` lists the rows group after group, each in its first order; groups go by key."""

    order: Array
    starts: Array
    sizes: Array

    @classmethod
    def of(cls, observed: Array) -> "Groups":
        if len(observed) and observed.all():
            return cls(np.arange(len(observed)), np.zeros(1, np.intp), np.array([len(observed)]))
        keys = pattern_keys(observed)
        order = np.argsort(keys, kind="stable")
        ranked = keys[order]
        starts = np.flatnonzero(np.append(len(keys) > 0, ranked[1:] != ranked[:-1]))
        return cls(order, starts, np.diff(starts, append=len(keys)))

    @property
    def first_rows(self) -> Array:
        return self.order[self.starts]

    @property
    def group_of_row(self) -> Array:
        groups = np.empty(len(self.order), np.intp)
        groups[self.order] = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return groups


def all_masks(d: int) -> Array:
    """The 2^d patterns, (2^d, d)."""
    return (np.arange(1 << d)[:, None] >> np.arange(d) & 1).astype(bool)
