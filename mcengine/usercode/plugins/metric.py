"""Users' metrics."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcengine.engine.arrays import Array, with_nan
from mcengine.engine.metrics.base import Better, Metric, TestSet
from mcengine.engine.populations.base import Sample
from mcengine.engine.risk.fit import Fit
from mcengine.engine.streams import Purpose
from mcengine.usercode import checks
from mcengine.usercode.plugins.functions import UserComponent
from mcengine.usercode.plugins.values import as_public


class BuiltInRule:
    """The rule of a built-in method, as a user's metric gets it."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    @property
    def weights(self) -> Array:
        """Those of the complete pattern."""
        if (weights := self._fit.complete_weights()) is None:
            raise AttributeError("this rule is not linear, so it has no weights")
        return weights.copy()

    def decision_function(self, X: ArrayLike) -> Array:
        x = np.asarray(X, float)
        observed = ~np.isnan(x)
        rows = Sample(np.where(observed, x, 0.0), observed, np.zeros(len(x), bool))
        return self._fit.predict(rows)[0]


def _copy(array: Array | None) -> Array | None:
    return None if array is None else array.copy()


_INPUTS: dict[str, Callable[[Fit, TestSet], Any]] = {
    "rule": lambda fit, _: BuiltInRule(fit) if fit.rule.original is None else fit.rule.original,
    "population": lambda fit, _: as_public(fit.setting.population),
    "X": lambda _, test: with_nan(test.rows.x, test.rows.observed),
    "y": lambda _, test: np.where(test.rows.positive, 1, -1),
    "scores": lambda fit, test: test.scores(fit).copy(),
    "probabilities": lambda fit, test: _copy(test.probabilities(fit)),
    "posterior": lambda _, test: _copy(test.posterior),
}


@dataclass(frozen=True)
class UserMetric(UserComponent, Metric):
    @property
    def heading(self) -> str:
        label: str | None = self.function.about.get("label")
        return label + self.title.removeprefix(self.name) if label else self.title

    @property
    def better(self) -> Better:
        better: Better = self.function.about.get("better")
        return better

    @property
    def expects_test_set(self) -> bool:
        return self.asks("X", "y", "scores", "probabilities", "posterior")

    def measure(self, fit: Fit, test: TestSet) -> float | None:
        arguments = self.arguments(fit.problem.cell)
        for name in filter(self.asks, _INPUTS):
            arguments[name] = _INPUTS[name](fit, test)
        if any(arguments[name] is None for name in self.function.asks):
            return None
        with self.enter(int(fit.generator(Purpose.METHOD).integers(2**31))) as function:
            if self.asks("rule") and fit.rule.original is not None:
                # It may fit the rule again, and the other metrics must not see that.
                arguments["rule"] = deepcopy(fit.rule.original)
            value = function(**arguments)
            return None if value is None else checks.number(value, "its result, unless it is None,")
