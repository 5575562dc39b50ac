"""Short rules, as nodes and weights, that stand in for a law inside an expectation.

Gauss's rule of K nodes has the first 2K − 1 moments of its law (Golub and Welsch, 1969). Outcomes
whose probability is below `floor` are left out. Neighbouring cells share the rules of their counts.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, xlog1py, xlogy

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.gaps.base import log_choose


class Law(NamedTuple):
    """The last axis runs over the outcomes. Any others hold several laws."""

    values: Array
    masses: Array

    def where(self, chosen: Array) -> "Law":
        return Law(self.values[chosen], self.masses[chosen])


def joined(*laws: Law) -> Law:
    return Law(*map(np.concatenate, zip(*laws, strict=True)))


def padded(laws: Sequence[Law]) -> Law:
    """One law in each row. The shorter ones end in outcomes of no mass."""
    table = np.zeros((2, len(laws), max(len(law.values) for law in laws)))
    for row, law in enumerate(laws):
        table[:, row, : len(law.values)] = law
    return Law(*table)


def gauss_rule(law: Law, nodes: int) -> Law:
    """By Lanczos's recurrence. A law of few values is its own rule."""
    if law.values.shape[-1] <= nodes:
        return law
    total = law.masses.sum(axis=-1, keepdims=True)
    mean = np.vecdot(law.masses, law.values)[..., None] / total
    centred = (law.values - mean)[..., None, :]
    basis = np.repeat(np.sqrt(law.masses / total)[..., None, :], nodes, axis=-2)
    for k in range(1, nodes):
        vector, known = centred * basis[..., k - 1 : k, :], basis[..., :k, :]
        for _ in range(2):  # The second pass removes what rounding left of the first.
            vector -= (vector @ known.mT) @ known
        basis[..., k : k + 1, :] = vector / np.sqrt(vector @ vector.mT)
    values, vectors = np.linalg.eigh((basis * centred) @ basis.mT)
    return Law(mean + values, total * vectors[..., 0, :] ** 2)


def binomial(trials: int, miss: float, floor: float) -> Law:
    """The successes. A wide law is smooth, so 20 values for each standard deviation carry it."""
    mean, sd, depth = trials * (1 - miss), np.sqrt(trials * miss * (1 - miss)), -np.log(floor)
    reach = sd * np.sqrt(2 * depth) + depth  # by Bernstein's inequality
    first, last = max(0, int(mean - reach)), min(trials, int(mean + reach))
    values = np.arange(first, last + 1, max(1, int(sd / 20)), dtype=float)
    logs = log_choose(trials, values) + xlog1py(values, -miss) + xlogy(trials - values, miss)
    masses = np.exp(logs - logs.max())
    masses /= masses.sum()
    return Law(values, masses).where(masses > floor)


@lru_cache(maxsize=4096)
def counts_rule(rows: int, eta: float, nodes: int, floor: float) -> Law:
    """How many of these rows show a feature. A count of 0 is a node of its own."""
    law = binomial(rows, eta, floor)
    seen = law.where(law.values > 0)
    logs, masses = gauss_rule(Law(np.log(seen.values), seen.masses), nodes)
    return joined(law.where(law.values == 0), Law(np.exp(logs), masses))


@lru_cache(maxsize=512)
def sizes_rule(n: int, prior: float, nodes: int, floor: float) -> Law:
    """The size of class 1. An empty class is a node of its own.

    Sizes are whole numbers, so Gauss's nodes are rounded and then weighted by interpolation.
    """
    law = binomial(n, 1 - prior, floor)
    if len(law.values) <= 2 * nodes + 1:
        return law
    ends = np.isin(law.values, (0, n))
    sizes, masses = law.where(~ends)
    exact = gauss_rule(Law(np.log(sizes / (n - sizes)), masses), nodes)
    whole = np.unique(np.round(n * expit(exact.values)))
    logits = np.log(whole / (n - whole))
    weights = np.empty(len(whole))
    for place, own in enumerate(logits):
        others = np.delete(logits, place)
        lagrange = ((exact.values[:, None] - others) / (own - others)).prod(axis=1)
        weights[place] = exact.masses @ lagrange
    return joined(law.where(ends), Law(whole, weights))


@cache
def _legendre() -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(64)
    return (points + 1) / 2, weights


def tail_rule(mean: Array, sds: Law, edges: Array, nodes: int, floor: Array) -> Law:
    """mean + sd·Z where Z > edge, for a standard normal Z and a law of pairs (sd, edge)."""
    masses = sds.masses * ndtr(-edges)
    masses *= masses > floor
    total = masses.sum(axis=-1, keepdims=True)
    # A law of no mass gets the nodes of a harmless one.
    shares = np.where(total > 0, ratio(masses, total), 1)[..., None]
    (points, weights), edges = _legendre(), np.where(masses > 0, edges, 0)[..., None]
    low, high = np.maximum(edges, -10), np.hypot(np.maximum(edges, 0), 10)
    z = low + (high - low) * points
    density = weights * np.exp(-z * z / 2)
    density *= shares / density.sum(axis=-1, keepdims=True)
    law = (each.reshape(*masses.shape[:-1], -1) for each in (sds.values[..., None] * z, density))
    shifts, masses = gauss_rule(Law(*law), nodes)
    return Law(mean + shifts, total * masses)
