"""The Laplace transform of a score S = b + Σ_j O_j·G_j, O_j ~ Bernoulli(1 − η), G_j ~ N(a_j, v_j).

    M(z) = E exp(−zS) = exp(−zb)·Π_j (η + (1 − η)·exp(x_j)),    x_j = −z·a_j + z²·v_j/2

The few large terms (the head) are multiplied out, and the many small ones go through their series.
Without a series, M leaves out the pattern with no term at all: its score is the constant b, so its
transform never decays. With one, that pattern is negligible whenever the integral is accepted.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mcengine.engine.arrays import Array, slices
from mcengine.engine.integrals.series import Series


def _softplus(x: Array) -> Array:
    return np.log1p(np.exp(np.minimum(x, 36.0))) + np.maximum(x - 36.0, 0.0)


def _exp_in_place(z: Array) -> Array:
    """Through the tangent of the half angle: NumPy vectorises tan, but not the complex exp."""
    tangent = np.tan(z.imag * 0.5)
    square = tangent * tangent
    size = np.exp(z.real.copy())
    size /= 1 + square
    np.multiply(size, 1 - square, out=z.real)
    size += size
    np.multiply(size, tangent, out=z.imag)
    return z


@dataclass(frozen=True)
class Product:
    """P scores. Head terms are (H, P, 1); one with v = 0 is padding, and is never seen."""

    far_nodes_are_free: ClassVar[bool] = False

    b: Array  # (P, 1)
    a: Array
    v: Array
    log_odds_seen: Array
    log_none_seen: Array  # (P, 1)
    series: Series | None

    @classmethod
    def of(cls, b: Array, a: Array, v: Array, eta: float, series: Series | None) -> "Product":
        """b (R, 2), a (R, 2, H) and v (R, H) give P = 2R scores."""
        a = np.ascontiguousarray(a.reshape(b.size, a.shape[-1]).T)[..., None]
        v = np.repeat(v.T, 2, axis=1)[..., None]
        log_odds = np.where(v > 0, np.log1p(-eta) - np.log(eta), -np.inf)
        return cls(b.reshape(-1, 1), a, v, log_odds, (v > 0).sum(axis=0) * np.log(eta), series)

    def take(self, rows: Array) -> "Product":
        if len(rows) == len(self.b):
            return self
        return replace(
            self,
            b=self.b[rows],
            a=self.a[:, rows],
            v=self.v[:, rows],
            log_odds_seen=self.log_odds_seen[:, rows],
            log_none_seen=self.log_none_seen[rows],
            series=self.series and self.series.take(rows),
        )

    @property
    def reach(self) -> Array:
        if self.series:
            return np.minimum(self.series.reach, 1e15)
        smallest = np.where(self.v > 0, self.v, np.inf).min(axis=0)[:, 0]
        reach: Array = np.minimum(100 / np.sqrt(smallest), 1e100)
        return reach

    @property
    def real_reach(self) -> Array:
        return self.reach

    @property
    def cutoff(self) -> float:
        # The full product is the last resort, and leaves room for an integral far below its guess.
        return 2e-10 if self.series else 1e-12

    def slack(self, c: Array) -> Array:
        return self.series.remainder(c) if self.series else np.zeros(c.shape)

    def _log_head(self, real: Array, real_square: Array) -> Array:
        total = np.zeros(real.shape)
        for part in slices(len(self.a), real.size):
            x = self.v[part] * (real_square / 2) - self.a[part] * real + self.log_odds_seen[part]
            total += _softplus(x).sum(axis=0)
        if self.series is None:
            total += np.log(-np.expm1(-np.maximum(total, 1e-300)))
        log_head: Array = total + self.log_none_seen - real * self.b
        return log_head

    def log_at(self, c: Array) -> Array:
        head = self._log_head(c, c * c)
        return head + self.series.at(c) if self.series else head

    def log_envelope(self, z: Array) -> Array:
        head = self._log_head(z.real, (z * z).real)
        return head + self.series.envelope(z) if self.series else head

    def relative(self, c: Array, z: Array) -> tuple[Array, Array]:
        values = np.empty(z.shape, complex)
        for nodes in slices(z.shape[1], max(len(z), len(self.a)), 1 << 16):
            values[:, nodes] = self._relative(c, z[:, nodes])
        error = np.expm1(np.minimum(self.series.remainder(z), 50)) if self.series else 0.0
        return values, np.abs(values) * (error + 1e-14)

    def _relative(self, c: Array, z: Array) -> Array:
        exponent = (c - z) * self.b
        if self.series:
            exponent += self.series.at(z) - self.series.at(c)
        value: Array = _exp_in_place(exponent)
        if len(self.a) == 0:
            return value
        # Tilted by c, a term is missing with one probability and seen with the other.
        tilted = self.log_odds_seen + c * (self.v * (c / 2) - self.a)
        log_missing = -_softplus(tilted)
        missing, log_seen = np.exp(log_missing), tilted + log_missing
        shift, square = c - z, (z - c) * (z + c) / 2
        for part in slices(len(z), len(self.a) * z.shape[1], 1 << 14):
            seen = self.a[:, part] * shift[part]
            seen += self.v[:, part] * square[part]
            seen += log_seen[:, part]
            _exp_in_place(seen)
            if self.series:
                seen += missing[:, part]
                value[part] *= seen.prod(axis=0)
            else:
                value[part] *= some_seen(missing[:, part], seen)
        if self.series is None:
            value /= -np.expm1(log_missing.sum(axis=0))
        return value


def some_seen(missing: Array, seen: Array) -> Array:
    """Π(missing + seen) − Π missing over the first axis, without the subtraction."""
    missing = missing.copy()
    size = len(seen)
    while size > 1:
        half = size // 2
        low, high = slice(0, half), slice(size - half, size)
        seen[low] *= missing[high] + seen[high]
        seen[low] += missing[low] * seen[high]
        missing[low] *= missing[high]
        size -= half
    total: Array = seen[0]
    return total
