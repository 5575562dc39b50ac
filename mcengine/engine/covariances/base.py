"""What a covariance matrix Σ offers, and the diagonal one."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from mcengine.engine.arrays import Array, row_dot


class Covariance(ABC):
    dense: ClassVar[bool] = False
    # Σ is a multiple of the identity by construction, which opens the O(d) path.
    spherical: ClassVar[bool] = False
    variances: Array

    @abstractmethod
    def draw(self, rng: np.random.Generator, rows: int) -> Array:
        """(rows, d) draws of N(0, Σ)."""

    @abstractmethod
    def solve(self, vector: Array, observed: Array) -> Array:
        """Σ_obs⁻¹·v_obs for each of P patterns, as (P, d) with 0 at the gaps. v: (d,) or (P, d)."""

    @abstractmethod
    def times(self, vectors: Array) -> Array:
        """Σ·v for each row of (P, d)."""

    def quadratic(self, vectors: Array) -> Array:
        """vᵀΣv for each row of (P, d)."""
        return np.maximum(row_dot(vectors, self.times(vectors)), 0.0)

    @property
    @abstractmethod
    def chain_correlation(self) -> float | None:
        """φ, if the correlations are φ^|i−j|."""

    @property
    @abstractmethod
    def common_correlation(self) -> float | None:
        """r, if all pairs have that correlation."""

    def solve_complete(self, vector: Array) -> Array:
        solved: Array = self.solve(vector, np.ones((1, len(vector)), bool))[0]
        return solved


class Keys(Protocol):
    """The values of a grid's keys, as a cell holds them."""

    def get(self, key: str) -> Any: ...


class GridCovariance(Covariance):
    """A form that a grid can name."""

    # The grid keys that it reads, beside d and sigma.
    keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @abstractmethod
    def of(cls, cell: Keys) -> Self: ...

    @staticmethod
    def impossible(d: Array, correlation: Array) -> tuple[Array, str] | None:
        """Which of these cells have no such matrix, and why."""
        return None

    @property
    @abstractmethod
    def eigenvalue_range(self) -> tuple[float, float]: ...


class Diagonal(GridCovariance):
    spherical = True
    chain_correlation = common_correlation = 0.0

    def __init__(self, variances: Array) -> None:
        self.variances = variances

    @classmethod
    def of(cls, cell: Keys) -> Self:
        return cls(np.full(cell.get("d"), cell.get("sigma") ** 2))

    @property
    def eigenvalue_range(self) -> tuple[float, float]:
        return float(self.variances.min()), float(self.variances.max())

    def draw(self, rng: np.random.Generator, rows: int) -> Array:
        x = rng.standard_normal((rows, len(self.variances)))
        x *= np.sqrt(self.variances)
        return x

    def solve(self, vector: Array, observed: Array) -> Array:
        return observed * (vector / self.variances)

    def times(self, vectors: Array) -> Array:
        return vectors * self.variances
