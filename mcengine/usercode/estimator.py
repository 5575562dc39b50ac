"""A method that a grid gives as `estimator`: a class, a function that builds one, or an instance.

It is loaded, hashed and called like a plugin's method that asks for X and y.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from mcengine.engine.arrays import with_nan
from mcengine.engine.component import Mistake, Option
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import Rule
from mcengine.engine.training import Training
from mcengine.usercode.boosting import (
    nested_params,
    override_n_jobs,
    refused_our_labels,
    seeds_itself,
)
from mcengine.usercode.classifiers import ClassifierRule, classes_of
from mcengine.usercode.files import Code
from mcengine.usercode.live import unfitted
from mcengine.usercode.params import encoded, params_text
from mcengine.usercode.plugins.functions import Function, Raised
from mcengine.usercode.plugins.method import UserMethod


class Part(str):
    """A value in `params` that is an object or a nested estimator. It reads as its text."""

    __slots__ = ("function", "params", "reference")
    function: Function
    # None for a live object, which is handed over as it is.
    params: Mapping[str, Any] | None
    # What stands for it in the grid's text.
    reference: str

    @classmethod
    def of(
        cls, text: str, function: Function, params: Mapping[str, Any] | None, reference: str
    ) -> "Part":
        part = cls(text)
        part.function, part.params, part.reference = function, params, reference
        return part


def _parts(value: Any) -> Iterator[Part]:
    if isinstance(value, Part):
        yield from (value, *_parts(value.params))
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _parts(each)


@dataclass(frozen=True)
class UserEstimator(UserMethod):
    # Of the code and the parameters.
    digest: str = ""
    reference: str = field(default="", compare=False)
    params: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # The parameters that `sweep` made an axis of.
    swept: tuple[str, ...] = ()

    @property
    def declared(self) -> dict[str, Option]:
        return dict.fromkeys(self.swept, Option(inspect.Parameter.empty))

    @property
    def options(self) -> dict[str, Any]:
        return {name: self.params[name] for name in self.swept}

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.params

    def with_options(self, values: Mapping[str, Any]) -> Self:
        """Any parameter may be set."""
        params = {**self.params, **values}
        texts = [self.function.digest, params_text(params)]
        texts += (each.function.digest + params_text(each.params) for each in _parts(params))
        digest = blake2b("".join(texts).encode(), digest_size=4).hexdigest()
        return replace(self, params=params, digest=digest)

    @cached_property
    def stored_name(self) -> str:
        return f"{self.title}@{self.digest}"

    @cached_property
    def codes(self) -> set[Code]:
        return {self.function.code, *(each.function.code for each in _parts(self.params))}

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "reference": self.reference,
            "code": self.function.digest,
            "digest": self.digest,
            "params": {key: encoded(value) for key, value in self.params.items()},
            "swept": list(self.swept),
        }

    @property
    def description(self) -> str:
        return self.reference

    @property
    def in_words(self) -> str:
        given = f" with parameters {params_text(self.params)}" if self.params else ""
        return self.reference + given

    @contextmanager
    def built(self, seed: int) -> Iterator[Any]:
        """Gives a new classifier. Its seeds come from `seed`, unless the user has set them."""
        with ExitStack() as stack:

            def value_of(given: Any) -> Any:
                if isinstance(given, Part):
                    module = stack.enter_context(given.function.code.imported())
                    found = getattr(module, given.function.attribute)
                    as_it_is = given.params is None
                    return (
                        _fresh(found) if as_it_is else _build(found, value_of(given.params), seed)
                    )
                if isinstance(given, Mapping):
                    return {key: value_of(each) for key, each in given.items()}
                return type(given)(map(value_of, given)) if type(given) in (list, tuple) else given

            found = stack.enter_context(self.enter(seed))
            classifier = _build(found, value_of(self.params), seed)
            _require_classifier(classifier, self.params)
            if nested := nested_params(classifier):
                unset = [k for k, v in nested.items() if k.endswith("random_state") and v is None]
                seeds = np.random.SeedSequence(seed).generate_state(len(unset)).tolist()
                classifier.set_params(**dict(zip(unset, seeds, strict=True)))
            override_n_jobs(classifier)
            yield classifier

    def fit(self, training: Training) -> Sequence[Rule]:
        return [
            self._fit_one(rows, training.method_seed(index))
            for index, rows in enumerate(training.rows)
        ]

    def _fit_one(self, rows: Sample, seed: int) -> Rule:
        """With the labels −1 and 1, or with 0 and 1 if the classifier takes only those.

        XGBoost refuses −1, and the semi-supervised classifiers read it as "no label".
        """
        failure: Raised | None = None
        try:
            rule = self._fitted(rows, seed, zero_based=False)
            if rows.positive.all() or classes_of(rule.original) not in ([], [1]):
                return rule
        except Raised as error:
            if not isinstance(error.__cause__, ValueError):
                raise
            if refused_our_labels(error.__cause__):
                return self._fitted(rows, seed, zero_based=True)
            failure = error
        with suppress(Raised):
            if 0 in (classes_of((other := self._fitted(rows, seed, True)).original) or ()):
                return other
        if failure:
            raise failure
        return rule

    def _fitted(self, rows: Sample, seed: int, zero_based: bool) -> Rule:
        with self.built(seed) as classifier:
            labels = np.where(rows.positive, 1, 0 if zero_based else -1)
            classifier.fit(with_nan(rows.x, rows.observed), labels)
        return ClassifierRule(self.enter, seed, zero_based, original=classifier)


def _fresh(value: Any) -> Any:
    return deepcopy(unfitted(value))


def _build(found: Any, params: dict[str, Any], seed: int) -> Any:
    if hasattr(found, "fit") and not isinstance(found, type):
        return _fresh(found).set_params(**params) if params else _fresh(found)
    if not callable(found):
        raise Mistake(f"this {type(found).__name__} is no classifier, and no class or function")
    if "random_state" in inspect.signature(found).parameters and not seeds_itself(found, params):
        params.setdefault("random_state", seed)
    return found(**params)


def _require_classifier(classifier: Any, params: Mapping[str, Any]) -> None:
    for key, value in params.items():
        if key.rpartition("_")[2] == "estimator" and type(value) is str and ":" in value:
            raise Mistake(
                f"its parameter {key} is mere text. To nest an estimator, write "
                f'{key} = {{ estimator = "{value}", params = {{ … }} }}'
            )
    if lacking := [name for name in ("fit", "predict") if not hasattr(classifier, name)]:
        inner = getattr(classifier, "estimator", None)
        since = "" if inner is None else f", since its estimator is {inner!r}"
        raise Mistake(f"this {type(classifier).__name__} has no {' and no '.join(lacking)}{since}")
