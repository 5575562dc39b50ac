"""What a mechanism is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from mcengine.engine.arrays import Array
from mcengine.engine.cell import AxisOf, Cell
from mcengine.engine.component import Component
from mcengine.engine.gaps.base import Gaps, KnownGaps
from mcengine.engine.gaps.independent import IndependentGaps, pattern_kinds
from mcengine.engine.populations.base import Population


@dataclass(frozen=True)
class Mechanism(Component):
    """The flags serve the grid's checks and the forecasts. Scoring reads only the law itself."""

    kind = "mechanism"
    # It hides a share η of the entries by construction: none at η = 0, and all at η = 1.
    calibrated: ClassVar[bool] = False
    # Each entry is hidden independently with probability η.
    independent: ClassVar[bool] = False
    # Each gap depends on its own entry alone.
    entrywise: ClassVar[bool] = False

    @property
    def keys(self) -> tuple[str, ...]:
        """The grid keys that it reads."""
        return ("eta",)

    @property
    def own_eta(self) -> float | None:
        """η, if its options set that."""
        return None

    @property
    def blind(self) -> bool:
        """Whether it looks at neither X nor Y."""
        return False

    @property
    def ignorable(self) -> bool:
        """Whether its gaps say nothing about the label that the observed values do not."""
        return self.blind

    @property
    def gives_posterior(self) -> bool:
        """Whether its law comes with P(Y = 1) given the observed values and the gaps."""
        return False

    def known_gaps(self, cell: Cell) -> KnownGaps | None:
        """Its law, if that is blind and has known probabilities."""
        return None

    def gaps(self, cell: Cell, population: Population) -> Gaps:
        """Its law otherwise."""
        raise NotImplementedError

    def impossible(self, axis: AxisOf) -> Iterator[tuple[Array, str]]:
        """Which cells it cannot serve, and why."""
        return iter(())

    def share(self, d: Array, eta: Array) -> Array:
        """The expected share of entries that it hides, if it is calibrated."""
        return eta

    def pattern_kinds(self, cell: Cell) -> tuple[Array, Array] | None:
        """For kinds of equally likely patterns: their total probability and that of each one.

        It serves forecasts, and is only rough where the mechanism looks at X.
        """
        return pattern_kinds(cell.d, cell.get("eta")) if self.calibrated else None


def is_trivial(cell: Cell) -> bool:
    """With no gaps, or nothing but gaps, all calibrated mechanisms are the same."""
    return cell.mechanism is None or (cell.mechanism.calibrated and cell.eta in (0, 1))


def is_ignorable(cell: Cell) -> bool:
    return cell.mechanism is None or cell.mechanism.ignorable or is_trivial(cell)


def is_entrywise(cell: Cell) -> bool:
    return cell.mechanism is not None and cell.mechanism.entrywise


def by_columns(cell: Cell) -> Cell:
    """The cell as its mechanism sees it: d counts the columns that can be hidden."""
    extent = cell.model.extent
    return replace(cell, d=extent.columns) if extent else cell


def known_gaps(cell: Cell) -> KnownGaps | None:
    """The cell's law of the masks, if it is known without a population."""
    if cell.mechanism is None:
        return IndependentGaps(cell.d, 0.0)
    if is_trivial(cell):
        return IndependentGaps(cell.d, cell.get("eta"))
    return cell.mechanism.known_gaps(cell)


def gaps_of(cell: Cell, population: Population) -> Gaps:
    cell = by_columns(cell)
    return known_gaps(cell) or cell.get("mechanism").gaps(cell, population.columns)


def listed_patterns(cell: Cell) -> tuple[Array, Array] | None:
    """All patterns (P, d) and their probabilities, if the gaps are blind, known and few."""
    return gaps.every if cell.mechanism and (gaps := known_gaps(cell)) else None
