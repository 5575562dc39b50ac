"""Many cells at once, as claims and metrics read them."""

from typing import Any, Protocol

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Cell


class CellTable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Cell: ...

    def numbers(self, key: str) -> Array:
        """A numeric key, with NaN where it does not apply."""

    def equals(self, key: str, *values: Any) -> Array:
        """True where a key has one of these values. A component goes by its stored name."""

    @property
    def ids(self) -> Array: ...

    @property
    def geometry(self) -> dict[str, Array]:
        """snr, separation, mu, smallest_eigenvalue, condition and rho, where a model has them."""

    @property
    def missing_share(self) -> Array:
        """The expected share of gaps, or NaN where the mechanism does not promise one."""

    @property
    def calibrated_eta(self) -> Array:
        """η of the test rows, or NaN where the mechanism is free to ignore it."""
