"""Short rules, as nodes and weights, that stand in for a law inside an expectation.

Gauss's rule of K nodes has the first 2K − 1 moments of its law (Golub and Welsch, 1969). Outcomes
whose probability is below `floor` are left out.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, xlog1py, xlogy

from mcengine.engine.arrays import Array
from mcengine.engine.gaps.base import log_choose


class Law(NamedTuple):
    values: Array
    masses: Array

    def where(self, chosen: Array) -> "Law":
        return Law(self.values[chosen], self.masses[chosen])


def joined(*laws: Law) -> Law:
    return Law(*map(np.concatenate, zip(*laws, strict=True)))


def gauss_rule(law: Law, nodes: int) -> Law:
    """By Lanczos's recurrence. A law of few values is its own rule."""
    if len(law.values) <= nodes:
        return law
    total = law.masses.sum()
    mean = law.masses @ law.values / total
    centred, basis = law.values - mean, np.empty((nodes, len(law.values)))
    basis[0] = np.sqrt(law.masses / total)
    for k in range(1, nodes):
        vector = centred * basis[k - 1]
        for _ in range(2):  # The second pass removes what rounding left of the first.
            vector -= (basis[:k] @ vector) @ basis[:k]
        basis[k] = vector / np.sqrt(vector @ vector)
    values, vectors = np.linalg.eigh((basis * centred) @ basis.T)
    return Law(mean + values, total * vectors[0] ** 2)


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


@lru_cache(maxsize=512)
def counts_rule(rows: int, eta: float, nodes: int, floor: float) -> Law:
    """How many of these rows show a feature. A count of 0 is a node of its own."""
    law = binomial(rows, eta, floor)
    seen = law.where(law.values > 0)
    logs, masses = gauss_rule(Law(np.log(seen.values), seen.masses), nodes)
    return joined(law.where(law.values == 0), Law(np.exp(logs), masses))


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


def tail_rule(mean: float, sds: Law, edges: Array, nodes: int, floor: float) -> Law:
    """mean + sd·Z where Z > edge, for a standard normal Z and a law of pairs (sd, edge)."""
    masses = sds.masses * ndtr(-edges)
    if not (kept := masses > floor).any():
        return Law(np.empty(0), np.empty(0))
    (points, weights), edges = _legendre(), edges[kept, None]
    low, high = np.maximum(edges, -10), np.hypot(np.maximum(edges, 0), 10)
    z = low + (high - low) * points
    density = weights * np.exp(-z * z / 2)
    density *= masses[kept, None] / density.sum(axis=1, keepdims=True)
    shifts, masses = gauss_rule(Law((sds.values[kept, None] * z).ravel(), density.ravel()), nodes)
    return Law(mean + shifts, masses)
