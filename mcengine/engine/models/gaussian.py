"""Two Gaussian classes: X | Y = k ~ N(offset + k·δ/2, Σ), with δ = ±μ on s coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import AxisOf, Cell
from mcengine.engine.covariances import Covariance, covariance_of, covariance_type
from mcengine.engine.models.base import Geometry, Model, Outline, Stream
from mcengine.engine.populations.gaussian import GaussianClasses


@dataclass(frozen=True)
class GaussianShape(Model):
    """What the models that start from these two classes share."""

    keys = ("s", "snr", "separation", "sigma", "prior", "offset", "signs", "covariance")
    one_of = ("snr", "separation")

    def classes(self, cell: Cell) -> GaussianClasses:
        direction, covariance, (mu, _, _) = _with_signal(cell)
        delta = mu * cell.get("sigma") * direction
        centre = np.full(cell.d, cell.get("offset"))
        return GaussianClasses(centre, delta, covariance, cell.get("prior"))

    def geometry(self, cell: Cell) -> Geometry:
        return _shape_of(cell)[2]

    def implied(self, cell: Cell) -> dict[str, float]:
        _, snr, separation = _with_signal(cell)[2]
        return {"snr": float(snr), "separation": float(separation)}

    def outline(self, cell: Cell) -> Outline:
        return _outline(cell.get("covariance"))

    def is_uncorrelated(self, cell: Cell) -> bool:
        if cell.matrix is not None:
            # As a matrix or as factors, it then holds nothing but its d variances.
            return bool(np.count_nonzero(cell.matrix) == len(cell.matrix))
        return cell.correlation == 0 or super().is_uncorrelated(cell)

    def impossible(self, axis: AxisOf, measure: str) -> Iterator[tuple[Array, str]]:
        too_far = np.abs(axis("offset")) > 1e6 * axis("sigma")
        yield too_far, "an offset above 1e6·sigma leaves no digits for the signal"


@dataclass(frozen=True)
class Gaussian(GaussianShape):
    name = "gaussian"
    description = "two Gaussian classes with a common covariance"

    def population(self, cell: Cell, stream: Stream) -> GaussianClasses:
        return self.classes(cell)


@lru_cache(maxsize=64)
def _outline(covariance: str) -> Outline:
    kind = covariance_type(covariance)
    return Outline(
        formulas=True, gaussian_classes=True, independent=kind.spherical, matrices=kind.dense
    )


@lru_cache(maxsize=1)
def _with_signal(cell: Cell) -> tuple[Array, Covariance, tuple[Array, Array, Array]]:
    """The direction of δ, the covariance, and μ/σ, λ and Δ."""
    direction, covariance, geometry = _shape_of(cell)
    given = (np.nan if value is None else value for value in (cell.snr, cell.separation))
    return direction, covariance, geometry.signal(*given)


def _shape_of(cell: Cell) -> tuple[Array, Covariance, Geometry]:
    """Cells that differ only in their signal, n or gaps share one factorised covariance."""
    return _shape(replace(cell, **_BESIDE_THE_SHAPE))


_BESIDE_THE_SHAPE: dict[str, Any] = dict.fromkeys(
    ("n", "eta", "snr", "separation", "mechanism", "strength", "evaluation")
)


@lru_cache(maxsize=1)
def _shape(cell: Cell) -> tuple[Array, Covariance, Geometry]:
    covariance, variance = covariance_of(cell), cell.get("sigma") ** 2
    direction = (np.arange(cell.d) < cell.get("s")).astype(float)
    if cell.signs == "alternating":
        direction[1 : cell.get("s") : 2] = -1
    distance = np.sqrt(variance * (direction @ covariance.solve_complete(direction)))
    spectrum = np.array([*covariance.eigenvalue_range, covariance.variances.max()]) / variance
    return direction, covariance, Geometry(distance, *spectrum)
