"""What one feature adds to LDA's score of a new row, when the training set is random too.

In units of σ, the term is A·B. A is the estimated mean of the row's own class less that of the
other class, and B is the row's value less the midpoint of the two. Its law is an atom at A = 0
and a mixture of *pieces*. In a piece, with Z standard normal and kept only above an edge h,

    A = a + s·Z,    B | A ~ N(b + k·A, w).

With α = z²w/2 − zk and D = 1 − 2αs², a piece adds this to the transform E exp(−z·A·B):

    exp([αa² − zab + (zbs)²/2]/D)/√D · erfc(ξ)/2,    ξ = (hD − s·(2αa − zb))/√(2D).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log1p, ndtr

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.theory.quadrature import Law, joined, tail_rule


class Estimate(NamedTuple):
    """A class mean as training sees it: its true value, and the law of its number of values."""

    mean: float
    counts: Law


class Mixture(NamedTuple):
    """P(A = 0), and a column (mass, a, s, h, b, k, w) for each piece."""

    atom: float
    pieces: Array


def _pieces(*columns: Array | float) -> Array:
    table = np.empty((len(columns), *np.broadcast(*columns).shape))
    for row, column in zip(table, columns, strict=True):
        row[:] = column
    return table.reshape(len(columns), -1)


def _inside(mean: float, sd: Array, level: float) -> Array:
    """The chance that a normal estimate stays within `level` standard errors of 0."""
    chance: Array = ndtr(level - abs(mean) / sd) - ndtr(-level - abs(mean) / sd)
    return chance


def by_difference(own: Estimate, other: Estimate, level: float | None) -> Mixture:
    """A is kept where it exceeds `level` standard errors, or always if there is no level."""
    first, second = np.meshgrid(own.counts.values, other.counts.values, indexing="ij")
    mass = np.outer(own.counts.masses, other.counts.masses)
    some = (first > 0) | (second > 0) if level is None else (first > 0) & (second > 0)
    atom, mass, first, second = mass[~some].sum(), mass[some], first[some], second[some]
    # A class that never shows the feature has the estimate 0.
    m1, m2 = own.mean * (first > 0), other.mean * (second > 0)
    v1, v2 = ratio(np.ones(1), first), ratio(np.ones(1), second)
    a, s, k = m1 - m2, np.sqrt(v1 + v2), (v2 - v1) / (2 * (v1 + v2))
    given_a = (own.mean - (m1 + m2) / 2 - k * a, k, 1 + v1 * v2 / (v1 + v2))
    if level is None:
        return Mixture(atom, _pieces(mass, a, s, -np.inf, *given_a))
    tails = [_pieces(mass, a, side * s, level - side * a / s, *given_a) for side in (1, -1)]
    return Mixture(atom + mass @ _inside(own.mean - other.mean, s, level), np.hstack(tails))


def _thresholded(estimate: Estimate, level: float) -> tuple[float, Law, Array]:
    """The chance that it becomes 0; else its signed standard errors, and the edge for each."""
    counts, masses = estimate.counts
    sd, seen = counts[counts > 0] ** -0.5, masses[counts > 0]
    sds = joined(Law(sd, seen), Law(-sd, seen))
    dropped = masses[counts == 0].sum() + seen @ _inside(estimate.mean, sd, level)
    return dropped, sds, level - estimate.mean / sds.values


def by_means(own: Estimate, other: Estimate, level: float, nodes: int, floor: float) -> Mixture:
    """Each mean is kept where it exceeds `level` standard errors.

    Nodes v stand for one mean, and the other is integrated exactly. That leaves a kink where v
    meets the other's threshold, so v is the mean of fewer values, whose own threshold is higher.
    """
    own_count, other_count = (each.counts.values @ each.counts.masses for each in (own, other))
    sign, exact, listed = (1, own, other) if own_count >= other_count else (-1, other, own)
    dropped, sds, edges = _thresholded(listed, level)
    sides = (sds.values > 0, sds.values < 0)
    tails = (tail_rule(listed.mean, sds.where(side), edges[side], nodes, floor) for side in sides)
    v, mass = (each[:, None] for each in joined(Law(np.zeros(1), np.array([dropped])), *tails))
    exact_dropped, sds, edges = _thresholded(exact, level)
    given_a = (own.mean - v, -sign / 2, 1.0)
    alone = _pieces(mass * exact_dropped, -sign * v, 0.0, -np.inf, *given_a)
    kept = _pieces(mass * sds.masses, sign * (exact.mean - v), sign * sds.values, edges, *given_a)
    # In the first piece both means are 0.
    return Mixture(alone[0, 0], np.hstack([alone[:, 1:], kept]))


@dataclass(frozen=True)
class Terms:
    """`count` independent terms of one law, for each of K class sizes.

    A term is *active* if the row shows the feature and A ≠ 0. Every other term is 0.
    """

    count: int
    # The chances that the row hides the feature; that it shows it, but A = 0 (K, 1); and the rest.
    eta: float
    dropped: Array
    active: Array
    pieces: Array
    # The size that each piece belongs to.
    owners: Array

    @classmethod
    def of(cls, count: int, mixtures: Sequence[Mixture], eta: float, floors: Array) -> "Terms":
        """A piece or a tail whose chance is below the floor of its size is left out."""
        pieces = np.hstack([each.pieces for each in mixtures])
        owners = np.repeat(range(len(mixtures)), [each.pieces.shape[1] for each in mixtures])
        pieces[0] *= 1 - eta
        pieces[3, ndtr(pieces[3]) < floors[owners]] = -np.inf
        masses = pieces[0] * ndtr(-pieces[3])
        kept = masses > floors[owners]
        active = np.bincount(owners[kept], masses[kept], len(mixtures))
        dropped = (1 - eta) * np.array([each.atom for each in mixtures])
        return cls(count, eta, dropped[:, None], active[:, None], pieces[:, kept], owners[kept])

    @property
    def pole(self) -> float:
        """The transform is finite for real z of a smaller size."""
        _, _, s, _, _, k, w = np.abs(self.pieces)
        return 1 / float(np.max(s * (np.sqrt((s * k) ** 2 + w) + s * k), initial=1e-4))

    def log_transforms(self, z: Array) -> tuple[Array, Array, Array]:
        """For their sum at z (K, N): log E exp(−z·sum), log P(none is active), and the difference.

        Each is computed apart, since any of them may be far smaller than the other two.
        """
        gain = np.zeros(z.shape, z.dtype)
        np.add.at(gain, self.owners, _transform(self.pieces, z[self.owners]))
        inactive, rare = np.maximum(self.eta + self.dropped, 1e-300), self.active < 0.5
        whole = np.where(rare, log1p(gain - self.active), np.log(inactive + gain))
        atom = np.where(rare, log1p(-self.active), np.log(inactive))
        return self.count * whole, self.count * atom, self.count * log1p(gain / inactive)


def _transform(pieces: Array, z: Array) -> Array:
    """The formula of the header for P pieces at z (P, N), times their masses."""
    mass, a, s, h, b, k, w = pieces[..., None]
    alpha, zb = z * (z * (w / 2) - k), z * b
    denominator = 1 - alpha * (2 * s * s)
    root = np.sqrt(denominator)
    value = np.exp((a * (alpha * a - zb) + (zb * s) ** 2 / 2) / denominator)
    if (cut := np.isfinite(h[:, 0])).any():
        a, s, h, alpha, zb = (each[cut] for each in (a, s, h, alpha, zb))
        xi = (h * denominator[cut] - s * (2 * a * alpha - zb)) / (np.sqrt(2) * root[cut])
        edge, flipped = a + s * h, xi.real < 0
        # erfcx(ξ) = exp(ξ²)·erfc(ξ) is tame where Re ξ ≥ 0, and erfc(ξ) = 2 − erfc(−ξ).
        tail = erfcx(np.where(flipped, -xi, xi)) * np.exp(edge * (alpha * edge - zb) - h * h / 2)
        value[cut] = np.where(flipped, value[cut] - tail / 2, tail / 2)
    scaled: Array = value * mass / root
    return scaled
