"""Covariance matrices Σ, each with the cheapest way to draw rows and to solve on a pattern."""

from mcengine.engine.covariances.base import Covariance, Diagonal, GridCovariance, Keys
from mcengine.engine.covariances.dense import Dense
from mcengine.engine.covariances.factor import Factor
from mcengine.engine.covariances.one_correlation import AR1, Equicorrelated

__all__ = ["AR1", "Covariance", "Dense", "Diagonal", "Equicorrelated", "Factor"]

COVARIANCES: dict[str, type[GridCovariance]] = {
    "identity": Diagonal,
    "ar1": AR1,
    "equicorrelated": Equicorrelated,
}


def covariance_type(name: str) -> type[GridCovariance]:
    """Any name outside the registry ends in the hash of a user's array."""
    return COVARIANCES.get(name, Factor if name.startswith("factors:") else Dense)


def covariance_of(cell: Keys) -> GridCovariance:
    return covariance_type(cell.get("covariance")).of(cell)
