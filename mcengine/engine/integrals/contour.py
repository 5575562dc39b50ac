"""P(S < 0) from the transform M, by one contour integral:

    P(S < 0) = (1/π)·Im ∫ M(z)/z dz,   from any c > 0 up to c + i∞.

The contour starts at the minimum of M(c)/c, where nothing cancels, so the relative accuracy holds
far in the tail. It runs as z = c + β·(i·sinh u + τ·(cosh u − 1)), with the trapezoid rule in u.
Through the sinh, weights that span many orders of magnitude cost only the logarithm of their ratio.
The lean τ turns the oscillation of exp(−zb) into decay.
"""

from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from mcengine.engine.arrays import Array, row_dot

# On the change between two steps, which far exceeds the error of the finer one.
_TOLERANCE = 1e-8
_FIRST_STEP = 0.11


class Transform(Protocol):
    """M(z) = E exp(−zS) for P scores."""

    # Nodes beyond the end of a score's contour are allowed, and cost next to nothing.
    far_nodes_are_free: ClassVar[bool]

    @property
    def b(self) -> Array:
        """The constant in S, (P, 1)."""

    @property
    def reach(self) -> Array:
        """The largest |z| that is allowed or needed, (P,)."""

    @property
    def real_reach(self) -> Array:
        """The largest |c| that `log_at` allows, (P,)."""

    @property
    def cutoff(self) -> float:
        """The contour ends where the integrand has fallen to this share of the likely integral."""

    def take(self, rows: Array) -> Self: ...

    def log_at(self, c: Array) -> Array:
        """log M at real points, (P, N)."""

    def slack(self, c: Array) -> Array:
        """A bound on the error of `log_at`."""

    def log_envelope(self, z: Array) -> Array:
        """A bound on log|M| at z (P, 1), and at every point straight above z."""

    def relative(self, c: Array, z: Array) -> tuple[Array, Array]:
        """M(z)/M(c) and its error, for real c (P, 1) and z (P, N) that climbs the contour."""


@dataclass(frozen=True)
class _Contour:
    c: Array
    scale: Array
    lean: Array

    def take(self, rows: Array) -> "_Contour":
        return _Contour(self.c[rows], self.scale[rows], self.lean[rows])

    def at(self, u: Array) -> tuple[Array, Array]:
        """z and dz/du."""
        rise = np.exp(u)
        sinh, cosh = self.scale * (rise - 1 / rise) / 2, self.scale * (rise + 1 / rise) / 2
        return self.c + self.lean * (cosh - self.scale) + 1j * sinh, self.lean * sinh + 1j * cosh


def normal_saddle(mean: Array, variance: Array) -> Array:
    """The minimum of M(c)/c for a normal score, as a first guess."""
    root = np.hypot(mean, 2 * np.sqrt(variance)) + np.abs(mean)
    saddle: Array = np.where(mean > 0, root / (2 * variance), 2 / root)
    return saddle


def _saddle(transform: Transform, start: Array, log_negligible: Array) -> tuple[Array, Array]:
    """The minimum of the convex log(M(c)/c), roughly, and c² times the curvature there."""
    high = transform.real_reach * 0.9
    c, low, curvature = np.minimum(start, high), np.zeros(len(start)), np.ones(len(start))
    active, spacing = np.arange(len(c)), 1e-3
    for _ in range(60):
        here = c[active]
        points = here[:, None] * (1 + spacing * np.array([-1, 0, 1]))
        left, middle, right = transform.take(active).log_at(points).T
        slope = (right - left) / (2 * spacing) - 1
        curvature[active] = bend = np.maximum((right - 2 * middle + left) / spacing**2, 0) + 1
        low[active] = np.where(slope < 0, here, low[active])
        high[active] = np.where(slope < 0, high[active], here)
        newton = here * np.clip(1 - slope / bend, 0.1, 10)
        inside = (newton > low[active]) & (newton < high[active])
        halfway = np.sqrt(np.maximum(low[active], here / 100) * high[active])
        going = (slope**2 > 0.1 * bend) & (middle > log_negligible[active])
        going &= high[active] > low[active] * (1 + spacing)
        active = active[going]
        if not active.size:
            break
        c[active] = np.where(inside, newton, halfway)[going]
    return c, curvature


def _end(
    transform: Transform, contour: _Contour, log_peak: Array, cutoff: Array
) -> tuple[Array, Array]:
    """A u past which the integrand is negligible if there is one, and its envelope there."""
    room = np.sqrt(transform.reach[:, None] ** 2 - contour.c**2) - np.abs(contour.lean) * contour.c
    high = np.arcsinh(np.maximum(room, 0) / (contour.scale * np.hypot(1, contour.lean)))
    low, envelope = np.zeros(high.shape), np.full(high.shape, np.inf)
    for _ in range(max(3, int(np.log2(high.max() / 0.15 + 1)))):
        middle = (low + high) / 2
        value = transform.log_envelope(contour.at(middle)[0]) - log_peak
        small = value < np.log(cutoff)
        low, high = np.where(small, low, middle), np.where(small, middle, high)
        envelope = np.where(small, value, envelope)
    if np.isinf(envelope).any():
        envelope = transform.log_envelope(contour.at(high)[0]) - log_peak
    return high, np.exp(np.minimum(envelope, 0))


def _longest_step(transform: Transform, contour: _Contour, log_peak: Array, width: Array) -> Array:
    """The step that resolves every pattern that matters.

    A pattern oscillates at the rate of its tilted mean. One too fast for both of two steps can
    alias alike in both and pass their comparison, so Chernoff's bound on each side of c rules
    such patterns out.
    """
    reach = transform.real_reach[:, None]
    shifts = np.minimum(width * np.array([6, 1.5, 0.25, 0.03]), reach - contour.c)
    shifts = np.hstack([shifts, -shifts])
    rise = transform.log_at(contour.c + shifts) - log_peak
    fastest = ((np.maximum(rise, 0) + 21) / np.abs(shifts)).reshape(len(rise), 2, -1)
    step: Array = np.pi / (contour.scale[:, 0] * fastest.min(axis=2).max(axis=1))
    return step


def _terms(transform: Transform, contour: _Contour, u: Array) -> tuple[Array, Array]:
    """The integrand over M(c) at u (P, N), and the sum over the nodes of its error."""
    z, dz = contour.at(u)
    values, errors = transform.relative(contour.c, z)
    dz /= np.pi * z
    return (values * dz).imag, row_dot(errors, np.abs(dz))


# An attempt that overflows comes back as NaN.
@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def integrate(
    transform: Transform,
    shares: Array,
    known: Array,
    start: Array,
    largest_z_score: Array,
    most_nodes: int,
) -> Array:
    """known + Σ_k shares_k·P(S_k < 0) for R pairs of scores, or NaN where it is not certain.

    Scores are scaled so that Σv = 1. `start` (2R,) is a guess at c, and `largest_z_score` (2R,)
    bounds |Σa|/√Σv over all patterns.
    """
    weight = np.broadcast_to(shares, (len(known), 2)).ravel()
    log_negligible = np.log(np.maximum(np.repeat(known, 2), 1e-300) * 1e-12)
    c, curvature = _saddle(transform, start, log_negligible)
    log_peak = transform.log_at(c[:, None])
    # M(c) is Chernoff's bound, which settles the scores that almost never go wrong.
    rows = np.flatnonzero(~((log_peak + transform.slack(c[:, None]))[:, 0] <= log_negligible))
    if not rows.size:
        return known
    # Leaning by τ can raise a pattern's term by exp(τ²ζ²/2), ζ being its tilted z-score.
    lean = np.sign(transform.b[:, 0]) * np.minimum(0.35, 2 / (largest_z_score + c))
    scale = c * np.minimum(1.2, 3 / np.sqrt(curvature))
    contour = _Contour(c[rows, None], scale[rows, None], lean[rows, None])
    transform, log_peak = transform.take(rows), log_peak[rows]
    # The integral is about M(c)/√(2π·curvature).
    cutoff = transform.cutoff / np.sqrt(curvature[rows, None])
    end, beyond = _end(transform, contour, log_peak, cutoff)
    longest = _longest_step(transform, contour, log_peak, (c / np.sqrt(curvature))[rows, None])
    size = weight[rows] * np.exp(np.minimum(log_peak[:, 0], 50))

    nodes = 2 * int(np.ceil(end.max() / (2 * _FIRST_STEP)) + 1)
    if transform.far_nodes_are_free:  # Then a short contour need not crowd its nodes.
        end = np.full(end.shape, end.max())
    values, errors = _terms(transform, contour, end * (np.arange(nodes) / nodes))
    values[:, 0] /= 2
    step = end[:, 0] / nodes
    fine, coarse = step * values.sum(axis=1), 2 * step * values[:, ::2].sum(axis=1)
    # The integral of envelope/|z| beyond the end grows only like a logarithm.
    fixed_error = size * (step * errors + 10 * beyond[:, 0])
    again = np.arange(len(rows))
    while True:
        total = known + np.bincount(rows // 2, size * fine, len(known))
        allowed = _TOLERANCE * np.maximum(total[rows // 2], 1e-302)
        unsettled = ~(size * np.where(step <= longest, np.abs(fine - coarse), 1) <= allowed)
        hopeless = ~(fixed_error <= np.where(unsettled, _TOLERANCE * size, allowed))
        # Both scores of a pair go on together, since each one's tolerance rests on the other.
        again = again[np.isin(rows[again] // 2, rows[unsettled & ~hopeless] // 2)]
        if not again.size or nodes >= most_nodes:
            break
        between = end[again] * ((np.arange(nodes) + 0.5) / nodes)
        values, _ = _terms(transform.take(again), contour.take(again), between)
        nodes *= 2
        step[again] /= 2
        coarse[again] = fine[again]
        fine[again] = fine[again] / 2 + step[again] * values.sum(axis=1)
    total[rows[unsettled | hopeless] // 2] = np.nan
    return total
