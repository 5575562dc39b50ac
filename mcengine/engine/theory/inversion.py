"""The chance that a score is negative, from its transform M(z) = E exp(−zS):

    P(S < 0) = (1/π)·Im ∫ M(z)/z dz,   from any c > 0 up to c + i∞.

From a c < 0 the integral gives −P(S > 0). The contour starts where |M(c)/c| is least, so nothing
cancels however small the chance is. It runs as z = c + β·(i·sinh u + τ·(cosh u − 1)), with the
trapezoid rule in u. The lean τ turns the oscillation of exp(−z·bias) into decay.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expm1

from mcengine.engine.arrays import Array, slices
from mcengine.engine.theory.terms import Terms

_FIRST_STEP, _FINEST_STEP, _LAST_U = 0.2, 0.002, 40.0
# Pieces times nodes. It bounds the time that is spent on a cell which will not settle.
_MOST_WORK = 3e6
_ROUNDING = 1e-15


@dataclass(frozen=True)
class Scores:
    """bias + a sum of terms, for K class sizes. Only rows with a `needed` term active count."""

    weights: Array
    bias: float
    needed: Sequence[Terms]
    others: Sequence[Terms] = ()

    @cached_property
    def pieces(self) -> int:
        return sum(len(terms.owners) for terms in (*self.needed, *self.others))

    def transform(self, z: Array) -> Array:
        rest = sum(terms.log_transforms(z)[0] for terms in self.others) - z * self.bias
        parts = zip(*(terms.log_transforms(z) for terms in self.needed), strict=True)
        whole, atom, gain = (np.sum(each, axis=0) for each in parts)
        without = np.exp(rest + atom)
        close: Array = without * expm1(gain)
        return np.where(np.abs(gain) < 1, close, np.exp(rest + whole) - without)

    @cached_property
    def masses(self) -> Array:
        return self.transform(np.zeros((len(self.weights), 1)))

    @cached_property
    def contour(self) -> tuple[Array, Array]:
        """c and β, each (K, 1). A coarse search and a fine one keep c clear of 0 and the pole."""
        pole = min(terms.pole for terms in (*self.needed, *self.others))
        coarse = 0.9 * pole * 3.0 ** -np.arange(14)
        if self.bias:  # Most scores may then be negative, and P(S > 0) the small chance.
            coarse = np.append(coarse, -coarse)
        c = np.ones(self.masses.shape)
        for factors in (coarse, 3 ** np.linspace(-1, 1, 13)):
            points = np.clip(c * factors, -0.95 * pole, 0.95 * pole)
            room, values = np.minimum(np.abs(points), pole - np.abs(points)), self.transform(points)
            best = np.where(values >= 0, values / room, np.inf).argmin(axis=1, keepdims=True)
            c, room, value = (np.take_along_axis(each, best, 1) for each in (points, room, values))
        # About half the squared z-score. The integrand narrows as that grows.
        depth = np.abs(np.log((value + 1e-300) / (self.masses + 1e-300)))
        return c, room / np.sqrt(1 + depth / 4)

    @property
    def residue(self) -> float:
        """What the contours that start below 0 leave out."""
        return float(self.weights @ (self.masses * (self.contour[0] < 0))[:, 0])

    def integrand(self, u: Array) -> Array:
        """Its weighted sum over the sizes, and the same sum of its moduli: (2, N)."""
        (c, scale), lean = self.contour, 0.4 * np.sign(self.bias)
        z = c + scale * (1j * np.sinh(u) + lean * (np.cosh(u) - 1))
        values = self.transform(z) * scale * (1j * np.cosh(u) + lean * np.sinh(u)) / (np.pi * z)
        return np.array([self.weights @ values.imag, np.abs(self.weights) @ np.abs(values)])


def plus_errors(known: Sequence[float], groups: Sequence[Scores], tolerance: float) -> float:
    """Σ known + Σ weight·P(score < 0) to a relative tolerance, or NaN if that is out of reach."""
    pieces = sum(scores.pieces for scores in groups)

    def integrand(u: Array) -> Array:
        parts = slices(len(u), pieces)
        return np.hstack([sum(scores.integrand(u[part]) for scores in groups) for part in parts])

    known = [*known, *(scores.residue for scores in groups)]
    step, values = _FIRST_STEP, integrand(_FIRST_STEP * np.arange(17))
    values[:, 0] /= 2
    while np.isfinite(values).all() and step > _FINEST_STEP:
        nodes, (fine, size) = values.shape[1], step * values.sum(axis=1)
        if nodes * step > _LAST_U or nodes * pieces > _MOST_WORK:
            break
        total, rounding = sum(known) + fine, _ROUNDING * (size + np.abs(known).sum())
        allowed = max(tolerance * abs(total), rounding)
        if values[1, -2:].max() > allowed / 2:
            values = np.hstack([values, integrand(step * (nodes + np.arange(round(1.6 / step))))])
        elif abs(fine - 2 * step * values[0, ::2].sum()) > 3 * allowed:
            between = integrand(step * (np.arange(nodes) + 0.5))
            step, values = step / 2, np.stack([values, between], axis=2).reshape(2, -1)
        else:
            return float(total) if rounding <= tolerance * abs(total) else np.nan
    return np.nan
