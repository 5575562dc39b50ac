"""What a claim is: what it is about, what it assumes, and the bound that it sets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell_table import CellTable
from mcengine.engine.component import Component
from mcengine.engine.methods.base import Method

# Each assumption, and the cells that meet it.
Assumptions = dict[str, Array | bool]
# The side of the bound on which the value is claimed to lie. A limit gets no verdict.
Side = Literal["below", "above", "limit"]
Dashes = Literal["dashed", "dotted", "dash_dot"]

SLIDES = "Reyero (2023)"
AS_PRINTED = "arXiv 2405.09196v2, Proposition {}, as printed"


@dataclass(frozen=True)
class Reference:
    """A curve of the theory. `kind` is how a grid's `plot` asks for it."""

    kind: Literal["prediction", "rate", "limit"]
    label: str
    values: Array


@dataclass(frozen=True)
class Claim(Component, ABC):
    """Its description is its statement."""

    kind = "claim"
    # The model that it is about, or None for any.
    model: ClassVar[str | None] = None
    dashes: ClassVar[Dashes] = "dashed"
    # Further figures that go with it, by their names in the report's table of exhibits.
    exhibits: ClassVar[tuple[str, ...]] = ()
    # What a reader of the fitted power law should know.
    on_slopes: ClassVar[str] = ""
    why_no_bound: ClassVar[str] = "the claim gives no bound here"

    @property
    def source(self) -> str:
        return ""

    @property
    def metric(self) -> str:
        return "excess_risk"

    @property
    def side(self) -> Side:
        return "below"

    @property
    def curve_label(self) -> str:
        return "bound"

    @property
    def about_the_model(self) -> bool:
        """If so it is judged once, since the rows of all methods hold the same value."""
        return False

    def concerns(self, method: Method) -> bool:
        return True

    def assumptions(self, cells: CellTable, method: Method) -> Assumptions:
        return {}

    @abstractmethod
    def bound(self, cells: CellTable, rows: Array, method: Method) -> Array:
        """For the cells at these positions, which meet the assumptions. NaN: there is none."""

    def rate(self, cells: CellTable, rows: Array) -> Reference | None:
        """The bound without its constants."""
        return None

    def references(self, cells: CellTable, rows: Array) -> Iterator[Reference]:
        """Predictions and limits to draw beside the bound."""
        return iter(())


def columns(cells: CellTable, rows: Array, *keys: str) -> list[Array]:
    geometry = cells.geometry
    return [(geometry[key] if key in geometry else cells.numbers(key))[rows] for key in keys]


def is_built_in(method: Method, name: str) -> bool:
    """A user's method or a tuned one may bear the same name, and no theorem is about those."""
    return method.name == name and not (method.user_code or method.tuned)


def balanced_mcar(cells: CellTable) -> Assumptions:
    return {
        "mechanism = mcar": cells.equals("mechanism", "mcar") | (cells.calibrated_eta == 0),
        "prior = 0.5": cells.equals("prior", 0.5),
    }


def largest_mean(cells: CellTable, rows: Array) -> Array:
    """The largest absolute entry of a class mean, over √λmin."""
    offset, mu, smallest = columns(cells, rows, "offset", "mu", "smallest_eigenvalue")
    largest: Array = (np.abs(offset) + mu / 2) / np.sqrt(smallest)
    return largest
