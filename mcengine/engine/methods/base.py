"""What a method is: a frozen set of options, and a fit for a block of repetitions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar

from mcengine.engine.cell import Cell
from mcengine.engine.component import Component
from mcengine.engine.rules import Rule
from mcengine.engine.training import Training

_LONGEST_FIT = 3600


class Needs(Enum):
    """The most that a method reads, which sets its cost and its memory."""

    NOTHING = auto()
    MOMENTS = auto()
    ROWS = auto()


@dataclass(frozen=True)
class Effort:
    """What one fit takes beyond a few passes over its rows. The figures are rough."""

    seconds: float = 0.0
    working_bytes: float = 0.0
    rule_bytes: float = 0.0


@dataclass(frozen=True)
class Method(Component, ABC):
    kind = "method"
    measure: ClassVar[str] = "risk"
    # It is the Bayes rule, so its excess risk is 0 by definition.
    optimal: ClassVar[bool] = False
    # It selects coordinates, so its rate is one in s·log d.
    sparse: ClassVar[bool] = False

    @property
    def keys(self) -> tuple[str, ...]:
        """The grid keys that it reads."""
        return ()

    @property
    def tuned(self) -> Mapping[str, Sequence[Any]]:
        """The options that it chooses in each repetition, with the values to choose from."""
        return {}

    @property
    def candidates(self) -> Sequence["Method"]:
        """The methods that it may fit: itself, unless it is tuned."""
        return [self]

    @property
    def expects_test_set(self) -> bool:
        """A guess for the forecasts of cost: no formula will score its rules."""
        return False

    def refusal(self, cell: Cell) -> str | None:
        """Why the method makes no sense in this cell."""
        if (seconds := self.effort(cell).seconds) <= _LONGEST_FIT:
            return None
        return (
            f"one fit at d = {cell.d:,} and n = {cell.n:,} would take about {seconds / 3600:,.1f} "
            "hours, and the limit is one hour. Lower d or n, or choose a cheaper method"
        )

    def oracle_inputs(self, cell: Cell) -> tuple[str, ...]:
        """The true values that it is handed, such as Σ, and that real data would not come with."""
        return ()

    def needs(self, cell: Cell) -> Needs:
        return Needs.ROWS

    def holds_matrix(self, cell: Cell) -> bool:
        """Whether a fit works with d×d matrices."""
        return False

    def has_fixed_weights(self, cell: Cell) -> bool:
        """A guess for the forecasts: on independent features, no weight depends on the pattern."""
        return not self.holds_matrix(cell) and self.rows_per_pattern() is None

    def effort(self, cell: Cell) -> Effort:
        return Effort()

    def rows_per_pattern(self) -> int | None:
        """How many training rows a pattern needs for a fit of its own, if it gets one."""
        return None

    def has_expected_excess(self, cell: Cell) -> bool:
        """Whether a formula gives its mean excess risk in cells of this structure.

        The answer depends on the model, the covariance and the mechanisms, and on no number.
        """
        return False

    def expected_excess(self, cell: Cell) -> float:
        """Its excess risk, averaged over all training sets, or NaN where that is not known."""
        return math.nan

    @abstractmethod
    def fit(self, training: Training) -> Sequence[Rule]:
        """One rule for each repetition."""
