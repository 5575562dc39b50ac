"""How a cell's rules will be scored, told before any population or rule exists.

The grid, the forecasts of cost and the report all ask here. The prediction can be wrong where
the fit decides: a formula may decline, a table may have few patterns, and a user's classifier may
turn out to be linear.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from mcengine.engine.cell import Cell
from mcengine.engine.gaps.fixed import FixedGaps
from mcengine.engine.gaps.independent import IndependentGaps, PerFeatureGaps
from mcengine.engine.gaps.logit import always_seen
from mcengine.engine.mechanisms.base import is_entrywise, is_ignorable, known_gaps
from mcengine.engine.risk import mar, mnar

if TYPE_CHECKING:
    from mcengine.engine.methods.base import Method


class Integral(Enum):
    """The numerical integral that a score takes, if it is one of the dearer ones."""

    NONE = auto()
    UNEVEN_RATES = auto()
    MAR = auto()
    MNAR = auto()


@dataclass(frozen=True)
class Scoring:
    evaluated_by: str
    # How many patterns a repetition scores one by one.
    patterns: int = 0
    integral: Integral = Integral.NONE


@dataclass(frozen=True)
class _Law:
    """What the law of the masks offers."""

    exact_bayes: bool
    # What a single pattern takes.
    integral: Integral = Integral.NONE
    # The number of all patterns, if they are summed.
    listed: int | None = None
    # The one integral that scores fixed weights on all patterns, if there is one.
    transform: Integral | None = None
    sums_tables: bool = True
    worth_sampling: bool = True


def has_independent_entries(cell: Cell) -> bool:
    """Whether the entries and their gaps are all independent, so that work is O(d)."""
    outline = cell.model.outline(cell)
    normal = outline.gaussian_classes and outline.independent
    return normal and isinstance(known_gaps(cell), IndependentGaps | PerFeatureGaps)


def _law_of(cell: Cell) -> _Law | None:
    model, outline, d = cell.model, cell.model.outline(cell), cell.d
    any_cost = cell.scoring == "integrate"
    prepared = any_cost or not model.random
    if not outline.formulas or cell.mechanism is None:
        return None
    if gaps := known_gaps(cell):
        # The Bayes risk may depend only on counts of the coordinates seen, or on a chain of them.
        signals = {abs(each) for each in cell.coefficients or () if each}
        by_count = cell.covariance == "identity" and len(signals) <= 1
        by_count &= not model.user_code and isinstance(gaps, IndependentGaps | FixedGaps)
        by_chain = outline.gaussian_classes and cell.correlation is not None and prepared
        by_chain &= isinstance(gaps, IndependentGaps)
        if not has_independent_entries(cell):
            return _Law(bool(gaps.listed) or by_count or by_chain, listed=gaps.listed)
        transform = Integral.UNEVEN_RATES if isinstance(gaps, PerFeatureGaps) else Integral.NONE
        return _Law(True, listed=gaps.listed, transform=transform)
    if cell.mechanism.blind:
        return _Law(exact_bayes=False, sums_tables=False)
    if is_ignorable(cell) and outline.gaussian_classes:
        listed = 1 << d - always_seen(d) if d <= mar.largest_summed(any_cost) else None
        return _Law(d <= mar.largest_summed(prepared), Integral.MAR, listed)
    if is_entrywise(cell) and model.is_uncorrelated(cell):
        listed = 1 << d if d <= mnar.largest_summed(any_cost) else None
        sampled = any_cost or d >= mnar.SMALLEST_SAMPLED
        integral = Integral.MNAR
        return _Law(True, integral, listed, integral, sampled or bool(listed), sampled)
    return None


def predict_scoring(cell: Cell, method: "Method") -> Scoring:
    """It follows the list in `evaluators`."""
    cell = cell.tested
    if cell.scoring == "test_set" or method.expects_test_set:
        return Scoring("test_set")
    if not (law := _law_of(cell)):
        return Scoring("exact" if cell.model.outline(cell).parts else "test_set")
    if method.optimal and law.exact_bayes:
        return Scoring("exact", 0, law.integral)
    if law.transform is not None and method.has_fixed_weights(cell):
        return Scoring("exact", 0, law.transform)
    if (fewest := method.rows_per_pattern()) and law.sums_tables:
        fitted = min(law.listed or cell.get("patterns"), cell.get("n") // fewest + 1)
        return Scoring("exact" if law.exact_bayes else "patterns", fitted, law.integral)
    if law.listed:
        return Scoring("exact", law.listed, law.integral)
    if law.worth_sampling:
        count = cell.get("patterns")
        count = mar.masks_drawn(count, cell.d) if law.integral is Integral.MAR else count
        return Scoring("patterns", count, law.integral)
    return Scoring("test_set")


def has_exact_bayes_risk(cell: Cell) -> bool:
    """Also beside a rule whose masks are sampled."""
    law = _law_of(cell.tested)
    return law is not None and law.exact_bayes


def takes_patterns(cell: Cell) -> bool:
    """Whether the key `patterns` applies to this cell and to all that differ only in numbers."""
    mechanism, model = cell.tested.mechanism, cell.model
    if mechanism is None or cell.scoring == "test_set":
        return False
    # A cell's id may not depend on a trial call, so it takes a user's model to offer anything.
    if mechanism.blind:
        return cell.measure != "risk" or model.user_code or model.outline(cell).formulas
    if mechanism.user_code or model.user_code:
        return not mechanism.user_code
    return model.outline(cell).gaussian_classes and model.outline(cell).formulas
