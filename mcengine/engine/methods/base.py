"""What a method is: a frozen set of options, and a fit for a block of repetitions.

The options that several methods share, `impute`, `mask` and `min_count`, come from base classes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, ClassVar, Literal

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Cell
from mcengine.engine.component import Component
from mcengine.engine.fitting.imputation import SWEEPS, fit_complete_rows, fit_filled
from mcengine.engine.fitting.per_pattern import fit_tables
from mcengine.engine.fitting.units import in_standard_units
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import LinearRule, PatternTable, Rule
from mcengine.engine.training import Training

_LONGEST_FIT = 3600
_IN_WORDS = {
    "zero": "after filling each gap with zero",
    "mean": "after filling each gap with the training mean of its column",
    "iterative": "after filling the gaps by chained regressions on the other columns",
    "drop": "fitted on the complete rows alone, which fills a new row's gaps with the means",
}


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


@dataclass(frozen=True)
class Imputing(Method):
    """A method with the options `impute` and `mask`."""

    rule_name: ClassVar[str]

    impute: Literal["none", "zero", "mean", "iterative", "drop"] = "none"
    mask: bool = False

    @abstractmethod
    def fit_as_given(self, training: Training) -> Sequence[LinearRule]:
        """Its rules for these rows, which may have gaps or be filled already."""

    @property
    def in_words(self) -> str:
        if self.impute == "none":
            return self.description
        indicators = ", with an indicator of each gap as a further feature" if self.mask else ""
        return f"a single {self.rule_name} {_IN_WORDS[self.impute]}{indicators}"

    def has_fixed_weights(self, cell: Cell) -> bool:
        if self.impute == "none":
            return super().has_fixed_weights(cell)
        return self.impute != "iterative" and not self.mask

    def unused_options(self) -> tuple[str, ...]:
        return ("mask",) if self.impute in ("none", "drop") else ()

    def needs(self, cell: Cell) -> Needs:
        return super().needs(cell) if self.impute == "none" else Needs.ROWS

    def effort(self, cell: Cell) -> Effort:
        n, d = cell.get("n"), cell.d
        # The indicators double the width of the rows, and quadruple that of the matrices.
        wider = 60.0 * n * d + 170.0 * d**2 if self.mask else 0.0
        chain = chain_effort(cell, SWEEPS) if self.impute == "iterative" else Effort()
        return replace(chain, working_bytes=chain.working_bytes + wider)

    def fit(self, training: Training) -> Sequence[LinearRule]:
        if self.impute == "none":
            return self.fit_as_given(training)
        if self.impute == "drop":
            return fit_complete_rows(self.fit_as_given, training)
        return fit_filled(self.fit_as_given, training, self.impute, self.mask)


def chain_effort(cell: Cell, sweeps: int) -> Effort:
    """A step inverts a d×d matrix, and forms the Gram matrix of the rows with a gap."""
    n, w = cell.get("n"), cell.d + 1
    step = 2e-5 + 1e-8 * w**2 + 1e-10 * w**3 + n * w * (1e-9 + 2e-11 * w)
    return Effort(sweeps * w * step, 50.0 * n * w + 50.0 * w**2, 8.0 * sweeps * w**2)


@dataclass(frozen=True)
class PerPattern(Method):
    """A method that fits each pattern on its own rows."""

    min_count: int = field(default=2, metadata={"range": (2, 10**9)})

    def rows_per_pattern(self) -> int | None:
        return self.min_count


@dataclass(frozen=True)
class IterativePerPattern(Imputing, PerPattern):
    """One kernel fits all the patterns of a block, or all its filled data sets."""

    gives_probability: ClassVar[bool]

    def unused_options(self) -> tuple[str, ...]:
        unused = super().unused_options()
        return unused if self.impute == "none" else (*unused, "min_count")

    def rows_per_pattern(self) -> int | None:
        return self.min_count if self.impute == "none" else None

    @abstractmethod
    def solve(self, signed: Array, sizes: Array) -> tuple[Array, Array]:
        """Coefficients (P, d + 1) and convergence (P,), from the rows y·(x, 1) of P segments."""

    def tables(self, data_sets: Sequence[Sample]) -> list[PatternTable]:
        return fit_tables(self.solve, self.min_count, self.gives_probability, data_sets)

    def fit_as_given(self, training: Training) -> Sequence[LinearRule]:
        return in_standard_units(lambda given: self.tables(given.rows), training)
