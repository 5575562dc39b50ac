"""What a model is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import AxisOf, Cell
from mcengine.engine.component import Component
from mcengine.engine.mechanisms.base import is_entrywise, is_ignorable
from mcengine.engine.populations.base import Population

Stream = Callable[[], np.random.Generator]


@dataclass(frozen=True)
class Outline:
    """What a model's populations are expected to offer.

    It serves the grid's checks and the forecasts of cost. Scoring reads only the population itself.
    """

    # Linear rules have a formula for their error on each pattern.
    formulas: bool = False
    gaussian_classes: bool = False
    independent: bool = False
    # How many d×d matrices a population holds.
    matrices: int = 0
    own_gaps: bool = False
    # How many populations a mixture holds.
    parts: int = 0
    posterior: bool = True


@dataclass(frozen=True)
class Extent:
    """The size of a finite population. It fixes d, and n and n_test share its rows."""

    rows: int
    # A mechanism hides columns, each of which gives one or more of the d features.
    columns: int
    d: int


@dataclass(frozen=True)
class Listing:
    """A table of texts. `total` counts its lines, of which `rows` are the first."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    total: int
    remark: str = ""


@dataclass(frozen=True)
class ModelSummary:
    """What a model says of itself in the report: cautions, and tables."""

    notes: Sequence[str] = ()
    listings: Sequence[Listing] = ()


@dataclass(frozen=True)
class Model(Component, ABC):
    kind = "model"
    # The grid keys of which exactly one must be given.
    one_of: ClassVar[tuple[str, ...]] = ()
    measures: ClassVar[tuple[str, ...]] = ("risk",)
    # Values for keys that a grid must give with other models.
    defaults: ClassVar[Mapping[str, float]] = {}

    @property
    @abstractmethod
    def keys(self) -> tuple[str, ...]:
        """The grid keys that it reads, beside d."""

    @property
    def random(self) -> bool:
        """Whether each repetition has a population of its own."""
        return False

    @property
    def extent(self) -> Extent | None:
        """None unless its population is finite."""
        return None

    @property
    def summary(self) -> ModelSummary:
        return ModelSummary()

    @abstractmethod
    def population(self, cell: Cell, stream: Stream) -> Population:
        """Only a random model opens the stream."""

    def outline(self, cell: Cell) -> Outline:
        return Outline()

    def knows_posterior(self, cell: Cell) -> bool:
        if cell.mechanism and cell.mechanism.gives_posterior and not self.extent:
            return True
        by_evidence = is_entrywise(cell) and self.is_uncorrelated(cell)
        return self.outline(cell).posterior and (is_ignorable(cell) or by_evidence)

    def is_uncorrelated(self, cell: Cell) -> bool:
        """Whether it has Gaussian classes with independent coordinates."""
        outline = self.outline(cell)
        return outline.gaussian_classes and outline.independent

    def refusal(self, cell: Cell) -> str | None:
        """Why it makes no sense in this cell, which stands for all that differ only in numbers."""
        return None

    def impossible(self, axis: AxisOf, measure: str) -> Iterator[tuple[Array, str]]:
        """Which cells it cannot serve, and why."""
        return iter(())

    def implied(self, cell: Cell) -> dict[str, float]:
        """Keys that the cell leaves out, but whose values follow from the others."""
        return {}

    def geometry(self, cell: Cell) -> "Geometry | None":
        """For a model whose signal is set by `snr` or `separation`. It may not depend on them."""
        return None


@dataclass(frozen=True)
class Geometry:
    """At σ = 1: the separation that μ = 1 gives, and λmin, λmax and max Σ_jj. Arrays broadcast."""

    unit_distance: Array | float
    smallest: Array | float
    largest: Array | float
    widest: Array | float

    def signal(self, snr: Array | float, separation: Array | float) -> tuple[Array, Array, Array]:
        """μ/σ, λ and Δ, from whichever of λ and Δ is not NaN."""
        given, root = ~np.isnan(snr), np.sqrt(self.largest)
        mu = np.where(given, snr * root, separation / self.unit_distance)
        separation = np.where(given, mu * self.unit_distance, separation)
        return mu, np.where(given, snr, mu / root), separation
