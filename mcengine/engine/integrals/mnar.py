"""The error of a linear score on independent Gaussian entries that hide by their own value.

On a class the signed score is S = b + Σ_j O_j·(a_j + w_j·e_j). Its terms are independent, so with
ψ from `selection`, the contour integral applies to

    M(z) = exp(−zb)·Π_j (P(j is missing) + exp(−z·a_j)·ψ_j(z·w_j)).

The pattern with no term at all is left out and added by hand. On a given pattern no term is
missing. The Brier score E sigmoid(−S)² is P(S + N < 0) for N the larger of two logistic variables,
which multiplies M by Γ(1 + z)·Γ(2 − z).
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, gammaln, loggamma

from mcengine.engine.arrays import CLASS_SIGNS, Array, row_dot, slices
from mcengine.engine.integrals.contour import integrate, normal_saddle
from mcengine.engine.integrals.selection import (
    TAYLOR_RADIUS,
    Selection,
    log_decay,
    log_far_bound,
    psi_parts,
)
from mcengine.engine.integrals.transform import some_seen

_DEAD = -32.0
# The squares of smaller weights lose their digits, so such a rule is declined.
_FAINTEST = 1e-140


@dataclass(frozen=True)
class _Transform:
    """P scores of J terms, scaled so that Σw² = 1. Terms are (P, J, 1); w = 0 marks padding."""

    cutoff: ClassVar[float] = 1e-10
    far_nodes_are_free: ClassVar[bool] = False

    b: Array
    a: Array
    w: Array
    alpha: Array
    gamma: Array
    log_missing: Array
    # log P(seen), and what to add to log ψ: 0, or less that logarithm on a given pattern.
    log_seen: Array
    log_scale: Array
    taylor: Array  # (P, J, order), of ψ(z·w)/ψ(0) in z
    noise: Array  # (P, 1), the scale of N, or 0 for the error

    def take(self, rows: Array) -> "_Transform":
        if len(rows) == len(self.b):
            return self
        return _Transform(*(getattr(self, each.name)[rows] for each in fields(self)))

    @property
    def reach(self) -> Array:
        slowest = (1 + np.abs(self.gamma)) / np.where(self.w != 0, np.abs(self.w), np.inf)
        reach: Array = np.minimum(100 * slowest.max(axis=(1, 2)), 1e15)
        return np.maximum(reach, 100 / np.where(self.noise > 0, self.noise, np.inf)[:, 0])

    @property
    def real_reach(self) -> Array:
        return np.minimum(self.reach, 1.9 / np.maximum(self.noise[:, 0], 1e-100))

    def slack(self, c: Array) -> Array:
        return np.zeros(c.shape)

    def _by_taylor(self, z: Array) -> tuple[Array, Array]:
        """ψ(z·w)/ψ(0) at z (P, N), as (P, J, N), and True where that value holds."""
        near = np.abs(z) < 1e6
        powers = np.vander(np.where(near, z, 0).ravel(), self.taylor.shape[2], increasing=True)
        powers = np.ascontiguousarray(powers.reshape(*z.shape, -1).transpose(0, 2, 1))
        values = (self.taylor @ powers.view(float)).view(z.dtype)
        return values, np.abs(self.w) * np.where(near, np.abs(z), 1e100)[:, None] <= TAYLOR_RADIUS

    def _picked(self, chosen: Array, *arrays: Array) -> list[Array]:
        return [np.broadcast_to(each, chosen.shape)[chosen] for each in arrays]

    @cached_property
    def _known_terms(self) -> dict[bytes, Array]:
        """A contour that does not lean asks for those at its foot again and again."""
        return {}

    def _log_terms(self, c: Array) -> Array:
        """log E[exp(−c·term); seen] at real c (P, N), as (P, J, N)."""
        if (key := c.tobytes()) not in self._known_terms:
            values, small = self._by_taylor(c)
            log_psi = np.log(np.where(small, values, 1)) + self.log_seen
            if not small.all():
                picked = self._picked(~small, self.alpha, self.gamma, self.w * c[:, None])
                log_psi[~small] = psi_parts(*picked)[0]
            self._known_terms[key] = log_psi + self.log_scale - self.a * c[:, None]
        return self._known_terms[key]

    def _log_total(self, log_terms: Array, real: Array) -> Array:
        ahead = log_terms - self.log_missing
        shared = np.log1p(np.exp(-np.abs(ahead))).sum(axis=1)
        whole = np.maximum(log_terms, self.log_missing).sum(axis=1) + shared
        over_empty = np.maximum(np.maximum(ahead, 0).sum(axis=1) + shared, 1e-300)
        total: Array = whole + np.log(-np.expm1(-over_empty)) - real * self.b
        return total

    def _log_noise(self, z: Array) -> Array:
        value: Array = loggamma(1 + z * self.noise) + loggamma(2 - z * self.noise)
        return value

    def log_at(self, c: Array) -> Array:
        noise = gammaln(np.maximum(1 + c * self.noise, 0)) + gammaln(2 - c * self.noise)
        value: Array = self._log_total(self._log_terms(c), c) + noise
        return value

    def _log_far(self, z: Array) -> Array:
        bound = log_far_bound(self.alpha, self.gamma, self.w * z[:, None])
        far: Array = bound + self.log_scale - self.a * z.real[:, None]
        return far

    def log_envelope(self, z: Array) -> Array:
        terms = self._log_terms(z.real) + log_decay(self.gamma, self.w * z.imag[:, None])
        total = self._log_total(np.minimum(terms, self._log_far(z)), z.real)
        value: Array = total + self._log_noise(z).real
        return value

    def relative(self, c: Array, z: Array) -> tuple[Array, Array]:
        log_factors = np.logaddexp(self._log_terms(c), self.log_missing)
        missing = np.exp(self.log_missing - log_factors)
        values, errors = np.empty(z.shape, complex), np.empty(z.shape)
        for nodes in slices(z.shape[1], self.a.size):
            seen, doubt = self._seen(z[:, nodes], log_factors)
            sizes = np.maximum(missing + np.abs(seen), 1e-200)
            errors[:, nodes] = sizes.prod(axis=1) * (doubt / sizes).sum(axis=1)
            values[:, nodes] = some_seen(missing.swapaxes(0, 1), seen.swapaxes(0, 1))
        rest = np.exp(log_factors.sum(axis=1) - self.log_at(c) - z * self.b + self._log_noise(z))
        return values * rest, errors * np.abs(rest)

    def _seen(self, z: Array, log_factors: Array) -> tuple[Array, Array]:
        """E[exp(−z·term); seen] over the term's factor at c, and its error, each (P, J, N)."""
        values, small = self._by_taylor(z)
        exponents = self.log_scale - log_factors - self.a * z[:, None]
        if small.all():
            exponents += self.log_seen
        else:
            alive = ~small & (self._log_far(z) - log_factors > _DEAD)
            picked = self._picked(alive, self.alpha, self.gamma, self.w * z[:, None])
            log_psi = np.where(small, self.log_seen, -np.inf)
            values[~small] = 0
            log_psi[alive], values[alive] = psi_parts(*picked)
            exponents += log_psi
        scale = np.exp(exponents)
        return values * scale, 1e-14 * np.abs(scale)


def mnar_loss(
    selection: Selection,
    b: Array,
    a: Array,
    w: Array,
    shares: Array,
    given_pattern: bool = False,
    with_brier: bool = False,
) -> Array:
    """Σ_k shares_k·P(S_k < 0) for R rules, as (1, R), or with their Brier scores, as (2, R).

    A loss is NaN where it is not certain. With few terms, both cost little more than one.

    On class k a rule's score is b + Σ_seen (a_kj + w_j·e_j), before the sign k. b is (R,), a is
    (R, 2, d) and 0 where w (R, d) is, and `shares` is (R, 2). With `given_pattern`, the result is
    conditional on seeing all coordinates with a weight.
    """
    kinds = 1 + with_brier
    brier = np.arange(kinds * len(b))[:, None] >= len(b)
    b, a, w, shares = (np.concatenate([each] * kinds) for each in (b, a, w, shares))
    margins, real = CLASS_SIGNS * b[:, None], w != 0
    constant = shares * np.where(brier, expit(-margins) ** 2, (1 - np.sign(margins)) / 2)
    empty = ~real.any(axis=1, keepdims=True)
    loss: Array = row_dot(
        constant, empty + np.zeros(2) if given_pattern else np.exp(real @ selection.log_missing.T)
    )
    counts = real.sum(axis=1)
    # Rules with similar numbers of terms go together, so that little is padding.
    order = np.argsort(counts, kind="stable")[np.count_nonzero(empty) :]
    faint = np.abs(w).max(axis=1)[order] < _FAINTEST
    loss[order[faint]], order = np.nan, order[~faint]
    for part in slices(len(order), counts.max(initial=1), 1 << 11):
        rows = order[part]
        kept = np.argsort(~real[rows], axis=1, kind="stable")[:, : counts[rows].max()]
        own = margins[rows], a[rows], w[rows], brier[rows]
        scores = _scores(selection, *own, kept, given_pattern)
        # An attempt that overflows comes back as NaN.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            loss[rows] = _integrate(scores, shares[rows], loss[rows], given_pattern)
    return loss.reshape(kinds, -1)


def _scores(
    selection: Selection,
    margins: Array,
    a: Array,
    w: Array,
    brier: Array,
    kept: Array,
    given_pattern: bool,
) -> _Transform:
    """Of the coordinates `kept` (R, J), with the two classes of a rule next to each other."""

    def by_term(table: Array) -> Array:
        return table[:, kept].swapaxes(0, 1).reshape(2 * len(kept), kept.shape[1], -1)

    spread = np.sqrt(row_dot(w, w))[:, None]
    signs, shape = CLASS_SIGNS[:, None] / spread[..., None], (2 * len(kept), -1, 1)
    a = (np.take_along_axis(a, kept[:, None], 2) * signs).reshape(shape)
    w = (np.take_along_axis(w, kept, 1)[:, None] * signs).reshape(shape)
    log_seen, taylor = by_term(selection.log_seen), by_term(selection.taylor)
    taylor = taylor * np.vander(w.ravel(), taylor.shape[2], increasing=True).reshape(taylor.shape)
    return _Transform(
        b=(margins / spread).reshape(-1, 1),
        a=a,
        w=w,
        alpha=by_term(selection.alpha),
        gamma=by_term(selection.gamma),
        log_missing=np.where(
            w == 0, 0, -np.inf if given_pattern else by_term(selection.log_missing)
        ),
        log_seen=log_seen,
        log_scale=np.where(w == 0, -np.inf, -log_seen if given_pattern else 0),
        taylor=taylor,
        noise=np.repeat(brier / spread, 2, axis=0),
    )


def _integrate(scores: _Transform, shares: Array, known: Array, given_pattern: bool) -> Array:
    a, w = scores.a[..., 0], scores.w[..., 0]
    seen = np.exp(scores.log_seen + scores.log_scale)[..., 0]
    mean = scores.b[:, 0] + row_dot(seen, a - scores.taylor[..., 1])
    variance = row_dot(seen, w * w + (1 - seen) * a * a) + 2.3 * scores.noise[:, 0] ** 2
    # A term decays only like exp(−π·|Im z·w/γ|), and leaning may not undo that.
    z_scores = np.where(w != 0, np.abs(a / w), 0)
    drift = np.abs(scores.gamma[..., 0]) * np.maximum(z_scores, 9) + np.abs(scores.alpha[..., 0])
    caution = np.maximum(np.sqrt(row_dot(z_scores, z_scores)), 1.3 * drift.max(axis=1)).clip(10)
    if given_pattern:  # The largest term alone makes M decay, so the contour need not lean.
        caution[:] = np.inf
    start = normal_saddle(mean, np.maximum(variance, 1e-6))
    return integrate(scores, shares, known, start, caution, 1 << 12)
