"""A method that a grid names as `estimator = "file.py:name"`: a scikit-learn classifier."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mcengine.engine.arrays import with_nan
from mcengine.engine.component import Option
from mcengine.engine.methods.base import Method
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import Rule
from mcengine.engine.training import Training
from mcengine.usercode.boosting import (
    nested_params,
    override_n_jobs,
    refused_our_labels,
    seeds_itself,
)
from mcengine.usercode.calls import isolated
from mcengine.usercode.classifiers import ClassifierRule
from mcengine.usercode.files import Code
from mcengine.usercode.params import encoded, params_text


@dataclass(frozen=True)
class UserEstimator(Method):
    description = "a scikit-learn classifier supplied with the grid"
    user_code = True
    expects_test_set = True

    given_name: str
    reference: str
    # Of the code and the parameters.
    digest: str
    code: Code = field(compare=False, repr=False)
    params: Mapping[str, Any] = field(compare=False)
    # The parameters that `sweep` made an axis of.
    swept: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.given_name

    @property
    def declared(self) -> dict[str, Option]:
        return dict.fromkeys(self.swept, Option(inspect.Parameter.empty))

    @property
    def options(self) -> dict[str, Any]:
        return {name: self.params[name] for name in self.swept}

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.params

    @cached_property
    def stored_name(self) -> str:
        return f"{self.title}@{self.digest}"

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "reference": self.reference,
            "digest": self.digest,
            "params": {key: encoded(value) for key, value in self.params.items()},
            "swept": list(self.swept),
        }

    @property
    def params_text(self) -> str:
        return params_text(self.params)

    @property
    def in_words(self) -> str:
        return (
            f"{self.reference} with parameters {self.params_text}"
            if self.params
            else self.reference
        )

    def _enter(self, seed: int) -> AbstractContextManager[Any]:
        return isolated(self.code, self.stored_name, seed)

    def try_to_build(self) -> None:
        with self._enter(0) as factory:
            self._build(factory, 0)

    def _build(self, factory: Any, seed: int) -> Any:
        if not callable(factory):
            raise TypeError("it is neither a class nor a function; return it from a function")
        params = deepcopy(dict(self.params))
        if "random_state" in inspect.signature(factory).parameters and not seeds_itself(
            factory, params
        ):
            params.setdefault("random_state", seed)
        classifier = factory(**params)
        if not (hasattr(classifier, "fit") and hasattr(classifier, "predict")):
            raise TypeError(f"it gave a {type(classifier).__name__}, which has no fit and predict")
        if nested := nested_params(classifier):
            unset = [
                k for k, value in nested.items() if k.endswith("random_state") and value is None
            ]
            seeds = np.random.SeedSequence(seed).generate_state(len(unset)).tolist()
            classifier.set_params(**dict(zip(unset, seeds, strict=True)))
        override_n_jobs(classifier)
        return classifier

    def fit(self, training: Training) -> Sequence[Rule]:
        return [
            self._fit_one(rows, training.method_seed(index))
            for index, rows in enumerate(training.rows)
        ]

    def _fit_one(self, rows: Sample, seed: int, zero_based: bool = False) -> Rule:
        try:
            with self._enter(seed) as factory:
                classifier = self._build(factory, seed)
                labels = np.where(rows.positive, 1, 0 if zero_based else -1)
                classifier.fit(with_nan(rows.x, rows.observed), labels)
        except ValueError as error:
            if zero_based or not refused_our_labels(error):
                raise
            return self._fit_one(rows, seed, zero_based=True)
        return ClassifierRule(self._enter, seed, zero_based, original=classifier)
