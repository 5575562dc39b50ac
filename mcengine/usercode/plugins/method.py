"""Users' methods."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcengine.engine.arrays import with_nan
from mcengine.engine.cell import Cell
from mcengine.engine.component import Mistake
from mcengine.engine.covariances import Covariance
from mcengine.engine.fitting.pooled import pairwise_covariance
from mcengine.engine.methods.base import Method, Needs
from mcengine.engine.populations.base import NormalPopulation
from mcengine.engine.problem import Setting
from mcengine.engine.rules import Rule
from mcengine.engine.streams import Purpose
from mcengine.engine.training import DrawnRows, Training
from mcengine.usercode import checks
from mcengine.usercode.boosting import nested_params
from mcengine.usercode.calls import begin_call
from mcengine.usercode.classifiers import ClassifierRule, classes_of
from mcengine.usercode.matrices import matrix_of
from mcengine.usercode.plugins.functions import UserComponent
from mcengine.usercode.plugins.rules import Discriminant, LinearRule


@dataclass(frozen=True)
class UserMethod(UserComponent, Method):
    @property
    def expects_test_set(self) -> bool:
        return self.asks("X", "y")

    def needs(self, cell: Cell) -> Needs:
        if self.asks("X", "y", "estimated_covariance"):
            return Needs.ROWS
        return Needs.MOMENTS if self.asks("sizes", "counts", "means", "n") else Needs.NOTHING

    def oracle_inputs(self, cell: Cell) -> tuple[str, ...]:
        # The sizes and the share of gaps can be read off any training set.
        keys = tuple(key for key in self.keys if key not in ("d", "n", "eta"))
        return ("Σ", *keys) if self.asks("covariance") else keys

    def holds_matrix(self, cell: Cell) -> bool:
        return self.asks("covariance", "estimated_covariance")

    def refusal(self, cell: Cell) -> str | None:
        if self.asks("covariance") and not cell.model.outline(cell).formulas:
            return f"it asks for the true covariance, and the model {cell.model.name} has none"
        return None

    def fit(self, training: Training) -> Sequence[Rule]:
        assert isinstance(training, DrawnRows)
        cell, rules = training.problem.cell, []
        # Drawn first, so that a fault of the model is not blamed on the method.
        inputs = [dict(self._inputs(training, index)) for index in range(len(training))]
        seeds = [training.method_seed(index) for index in range(len(training))]
        with self.enter(0) as function:
            for seed, data, setting in zip(seeds, inputs, training.settings, strict=True):
                begin_call(self.stored_name, seed)
                rules.append(self._rule(function(**self.arguments(cell), **data), setting, seed))
        return rules

    def _inputs(self, training: DrawnRows, index: int) -> Iterator[tuple[str, Any]]:
        """New arrays, which the function is free to change."""
        if self.asks("rng"):
            yield "rng", training.generator(index, Purpose.METHOD)
        if self.asks("X"):
            yield "X", with_nan(training.rows[index].x, training.rows[index].observed)
        if self.asks("y"):
            yield "y", np.where(training.rows[index].positive, 1, -1)
        for name, kind in (("sizes", np.int64), ("counts", np.int64), ("means", np.float64)):
            if self.asks(name):
                yield name, getattr(training.moments, name)[index, ::-1].astype(kind)
        if self.asks("covariance"):
            yield "covariance", matrix_of(self._true_covariance(training.settings[index])).copy()
        if self.asks("estimated_covariance"):
            rows = training.rows[index]
            yield "estimated_covariance", pairwise_covariance(rows.x, rows.observed, rows.positive)

    def _true_covariance(self, setting: Setting) -> Covariance:
        if not isinstance(setting.population, NormalPopulation):
            raise Mistake(f"method {self.name} asks for the covariance of a model without one")
        return setting.population.covariance

    def _rule(self, result: Any, setting: Setting, seed: int) -> Rule:
        if isinstance(result, LinearRule | Discriminant):
            truth = self._true_covariance(setting) if self.asks("covariance") else None
            return result._for_engine(setting.population.d, truth)
        if not hasattr(result, "predict") or isinstance(result, type):
            wanted = "a LinearRule, a Discriminant, or a fitted classifier with predict"
            raise checks.wrong_return(result, wanted)
        if not self.expects_test_set:
            # Its block fits many rules before it scores one, and it may return one object for all.
            result = deepcopy(result)
        classes = classes_of(result)
        if classes == [1] and _is_semi_supervised(result):
            raise Mistake('its classifier reads −1 as "no label": give it y > 0 in place of y')
        return ClassifierRule(self.enter, seed, 0 in (classes or ()), original=result)


def _is_semi_supervised(classifier: Any) -> bool:
    parts = classifier, *nested_params(classifier).values()
    return any(type(each).__module__.startswith("sklearn.semi_supervised") for each in parts)
