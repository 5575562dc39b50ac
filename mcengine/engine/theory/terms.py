"""What one feature adds to LDA's score of a new row, when the training set is random too.

In units of σ, the term is A·B. A is the estimated mean of the row's own class less that of the
other class, and B is the row's value less the midpoint of the two. Its law is an atom at A = 0
and a mixture of *pieces*. In a piece, with Z standard normal and kept only above an edge h,

    A = a + s·Z,    B | A ~ N(b + k·A, w).

With α = z²w/2 − zk and D = 1 − 2αs², a piece adds this to the transform E exp(−z·A·B):

    exp([αa² − zab + (zbs)²/2]/D)/√D · erfc(ξ)/2,    ξ = (hD − s·(2αa − zb))/√(2D).

The first axis of an array runs over K sizes of the row's own class.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log1p, ndtr

from mcengine.engine.arrays import CLASS_SIGNS, Array, ratio
from mcengine.engine.theory.quadrature import Law, tail_rule


class Estimate(NamedTuple):
    """A class mean as training sees it: its true value (K, 1), and the law of its count (K, C)."""

    mean: Array
    counts: Array
    masses: Array


class Mixture(NamedTuple):
    """P(A = 0) as (K,), and the values (mass, a, s, h, b, k, w) of P pieces as (7, K, P)."""

    atom: Array
    pieces: Array


def _pieces(*columns: Array | float) -> Array:
    table = np.empty((len(columns), *np.broadcast(*columns).shape))
    for row, column in zip(table, columns, strict=True):
        row[:] = column
    return table.reshape(*table.shape[:2], -1)


def _inside(mean: Array, sd: Array, level: float) -> Array:
    """The chance that a normal estimate stays within `level` standard errors of 0."""
    chance: Array = ndtr(level - abs(mean) / sd) - ndtr(-level - abs(mean) / sd)
    return chance


def by_difference(own: Estimate, other: Estimate, level: float | None) -> Mixture:
    """A is kept where it exceeds `level` standard errors, or always if there is no level."""
    mean, first, first_mass = (each[:, :, None] for each in own)
    other_mean, second, second_mass = (each[:, None, :] for each in other)
    some = (first > 0) | (second > 0) if level is None else (first > 0) & (second > 0)
    mass = first_mass * second_mass
    # A class that never shows the feature has the estimate 0.
    m1, m2 = mean * (first > 0), other_mean * (second > 0)
    v1, v2 = ratio(np.ones(1), first), ratio(np.ones(1), second)
    a, variance = m1 - m2, np.where(some, v1 + v2, 1)
    s, k, used = np.sqrt(variance), (v2 - v1) / (2 * variance), mass * some
    given_a = (mean - (m1 + m2) / 2 - k * a, k, 1 + v1 * v2 / variance)
    if level is None:
        return Mixture((mass * ~some).sum(axis=(1, 2)), _pieces(used, a, s, -np.inf, *given_a))
    tails = [_pieces(used, a, side * s, level - side * a / s, *given_a) for side in (1, -1)]
    atom = mass * np.where(some, _inside(a, s, level), 1)
    return Mixture(atom.sum(axis=(1, 2)), np.concatenate(tails, axis=2))


def _thresholded(estimate: Estimate, level: float) -> tuple[Array, Law, Array]:
    """The chance that it becomes 0; else its signed standard errors and their edges, (K, 2, C)."""
    mean, counts, masses = (each[:, None, :] for each in estimate)
    sd = np.maximum(counts, 1) ** -0.5
    dropped = np.vecdot(masses, np.where(counts > 0, _inside(mean, sd, level), 1))
    sds = CLASS_SIGNS[:, None] * sd
    return dropped, Law(sds, masses * (counts > 0)), level - mean / sds


def by_means(own: Estimate, other: Estimate, level: float, nodes: int, floors: Array) -> Mixture:
    """Each mean is kept where it exceeds `level` standard errors.

    Nodes v stand for one mean, and the other is integrated exactly. That leaves a kink where v
    meets the other's threshold, so v is the mean of fewer values, whose own threshold is higher.
    """
    own_count, other_count = (np.vecdot(each.counts, each.masses)[:, None] for each in (own, other))
    sign = np.where(own_count >= other_count, 1, -1)
    pairs = list(zip(own, other, strict=True))
    exact = Estimate(*(np.where(sign > 0, ours, theirs) for ours, theirs in pairs))
    listed = Estimate(*(np.where(sign > 0, theirs, ours) for ours, theirs in pairs))
    dropped, sds, edges = _thresholded(listed, level)
    tails = tail_rule(listed.mean[..., None], sds, edges, nodes, floors[:, None, None])
    if not own.mean.any() and not other.mean.any():
        tails.masses[:] *= [[2], [0]]  # Without signal or offset, the two tails give one law.
    v = np.hstack([np.zeros(sign.shape), tails.values.reshape(len(sign), -1)])
    mass = np.hstack([dropped, tails.masses.reshape(len(sign), -1)])
    dropped, sds, edges = _thresholded(exact, level)
    alone = _pieces(mass * dropped, -sign * v, 0.0, -np.inf, own.mean - v, -sign / 2, 1.0)
    # From here on the axes are (size, v, side, count).
    a, b, mass, sign = (
        each[..., None, None] for each in (sign * (exact.mean - v), own.mean - v, mass, sign)
    )
    s, h = sign * sds.values[:, None], edges[:, None]
    kept = _pieces(mass * sds.masses[:, None], a, s, h, b, -sign / 2, 1.0)
    # In the first piece both means are 0.
    return Mixture(alone[0, :, 0], np.concatenate([alone[..., 1:], kept], axis=2))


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
    def of(cls, count: int, mixtures: Iterable[Mixture], eta: float, floors: Array) -> "Terms":
        """Each mixture holds some of the sizes, and may have another number of pieces.

        A piece or a tail whose chance is below the floor of its size is left out.
        """
        atoms, tables = zip(*mixtures, strict=True)
        pieces = np.hstack([table.reshape(7, -1) for table in tables])
        owners = np.repeat(range(len(floors)), [len(row) for table in tables for row in table[0]])
        pieces[0] *= 1 - eta
        pieces[3, ndtr(pieces[3]) < floors[owners]] = -np.inf
        masses = pieces[0] * ndtr(-pieces[3])
        kept = masses > floors[owners]
        active = _by_size(masses[kept, None], owners[kept], len(floors))
        dropped = (1 - eta) * np.concatenate(atoms)
        return cls(count, eta, dropped[:, None], active, pieces[:, kept], owners[kept])

    @property
    def pole(self) -> float:
        """The transform is finite for real z of a smaller size."""
        _, _, s, _, _, k, w = np.abs(self.pieces)
        return 1 / float(np.max(s * (np.sqrt((s * k) ** 2 + w) + s * k), initial=1e-4))

    def log_transforms(self, z: Array) -> tuple[Array, Array, Array]:
        """For their sum at z (K, N): log E exp(−z·sum), log P(none is active), and the difference.

        Each is computed apart, since any of them may be far smaller than the other two.
        """
        gain = _by_size(_transform(self.pieces, z[self.owners]), self.owners, len(z))
        inactive, rare = np.maximum(self.eta + self.dropped, 1e-300), self.active < 0.5
        whole = np.where(rare, log1p(gain - self.active), np.log(inactive + gain))
        atom = np.where(rare, log1p(-self.active), np.log(inactive))
        return self.count * whole, self.count * atom, self.count * log1p(gain / inactive)


def _by_size(values: Array, owners: Array, sizes: int) -> Array:
    """Sums over each size's pieces. One order of adding makes the transform exactly 1 at z = 0."""
    sums = np.zeros((sizes, values.shape[1]), values.dtype)
    ends = owners.searchsorted(np.arange(sizes + 1))
    present = ends[1:] > ends[:-1]
    sums[present] = np.add.reduceat(values, ends[:-1][present])
    return sums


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
