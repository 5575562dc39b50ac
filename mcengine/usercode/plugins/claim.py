"""Users' claims. Their bounds are evaluated before a run and stored, so a report runs no code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell_table import CellTable
from mcengine.engine.claims.base import Assumptions, Claim, Side
from mcengine.engine.component import Mistake
from mcengine.engine.methods.base import Method
from mcengine.engine.metrics.columns import COLUMN_BY_NAME
from mcengine.usercode import checks
from mcengine.usercode.plugins.functions import Raised, UserComponent

_MOST_REASONS = 20
# Reasons read on from "needs".
FAULT = "a bound that can be evaluated: "


@dataclass(frozen=True)
class Bounds:
    """For the cells of one experiment and method. `reason` is a position in `reasons`, or −1."""

    values: Array
    reason: Array
    reasons: Sequence[str]

    @property
    def faults(self) -> list[str]:
        """The errors that the function ran into."""
        return [text.removeprefix(FAULT) for text in self.reasons if text.startswith(FAULT)]


@dataclass(frozen=True)
class UserClaim(UserComponent, Claim):
    # By the method's label.
    bounds: Mapping[str, Bounds] = field(default_factory=dict, compare=False)

    @property
    def source(self) -> str:
        return f"From {self.function.file}"

    @property
    def metric(self) -> str:
        return str(self.function.about["metric"])

    @property
    def side(self) -> Side:
        return "above" if self.function.about["side"] == "above" else "below"

    @property
    def curve_label(self) -> str:
        return self.name

    @property
    def method_name(self) -> str | None:
        name: str | None = self.function.about["method"]
        return name

    @property
    def about_the_model(self) -> bool:
        column = COLUMN_BY_NAME.get(self.metric)
        return self.method_name is None and column is not None and column.of_model

    def concerns(self, method: Method) -> bool:
        return self.method_name in (None, method.name, method.title)

    def assumptions(self, cells: CellTable, method: Method) -> Assumptions:
        if (bounds := self.bounds.get(method.stored_name)) is None:
            return {"another run of the grid, which evaluates the bound": False}
        return {text: bounds.reason != number for number, text in enumerate(bounds.reasons)}

    def bound(self, cells: CellTable, rows: Array, method: Method) -> Array:
        values: Array = self.bounds[method.stored_name].values[rows] if len(rows) else np.zeros(0)
        return values

    def evaluate(self, columns: Mapping[str, Sequence[Any]], count: int) -> Bounds:
        """At `count` sets of arguments, which are given by column. None marks an absent key."""
        values, reason = np.full(count, np.nan), np.full(count, -1, np.int8)
        reasons: dict[str, int] = {}

        def explain(index: int, text: str) -> None:
            if text not in reasons and len(reasons) >= _MOST_REASONS:
                text = f"{FAULT}claim {self.name} fails in further ways"
            reason[index] = reasons.setdefault(text, len(reasons))

        index = 0
        while index < count:
            try:
                with self.enter(0) as function:
                    for index in range(index, count):  # noqa: B020
                        arguments = {name: column[index] for name, column in columns.items()}
                        if absent := [name for name, value in arguments.items() if value is None]:
                            explain(index, f"the key {absent[0]}")
                        elif (bound := function(**arguments)) is not None:
                            values[index] = _bound(bound)
            except (Mistake, Raised) as error:
                explain(index, f"{FAULT}{error}")
            index += 1
        return Bounds(values, reason, list(reasons))


def _bound(value: Any) -> float:
    if isinstance(value, bool | np.bool_):
        raise Mistake("it must return the bound itself, and not whether it holds")
    if isinstance(value, float) and not np.isnan(value):
        return value  # an infinite bound is vacuous
    return checks.number(value, "its result, unless it is None,")
