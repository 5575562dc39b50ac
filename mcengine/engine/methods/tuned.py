"""Any method, with some of its options chosen anew in each repetition.

A *candidate* is the method at one combination of the values in `tune`. The candidate with the
least loss is fitted on all training rows, and its rule is returned as it is.

    cv      loss = its errors on each of five folds, when it is fitted on the other four
    oracle  loss = the true risk of its fit, from draws that no stored row uses
"""

import copy
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Cell, digest
from mcengine.engine.component import Option, option_text
from mcengine.engine.methods.base import Effort, Method, Needs
from mcengine.engine.problem import Setting
from mcengine.engine.risk.evaluators import evaluate
from mcengine.engine.risk.fit import Fit
from mcengine.engine.rules import Rule
from mcengine.engine.training import DrawnRows, HeldRows, Training, draw_training

FOLDS = 5
TUNE_BY = Option("cv", choices=("cv", "oracle"))
# The oracle scores with the streams of this far later repetition, which no study reaches.
_SPARE_STREAMS = 1 << 31


@dataclass(frozen=True)
class _Among:
    """Stands for a tuned option's value in a title."""

    values: Sequence[Any]

    def __str__(self) -> str:
        return f"tuned{option_text(self.values)}"


@dataclass(frozen=True, eq=False)
class Tuned(Method):
    """Its options are `tune_by`, and those of `base` that are not tuned."""

    base: Method
    tune: Mapping[str, Sequence[Any]]
    tune_by: str = TUNE_BY.default

    def __post_init__(self) -> None:
        vars(self).update(user_code=self.base.user_code, sparse=self.base.sparse)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tuned) and self.stored_name == other.stored_name

    def __hash__(self) -> int:
        return hash(self.stored_name)

    @property
    def name(self) -> str:
        return self.base.name

    @property
    def description(self) -> str:
        return self.base.description

    @property
    def in_words(self) -> str:
        how = "five-fold cross-validation" if self.tune_by == "cv" else "the true risk"
        words = {each.in_words for each in self.candidates}
        what = words.pop() if len(words) == 1 else self.description
        return f"{what}, with {' and '.join(self.tuned)} chosen by {how}"

    @property
    def tuned(self) -> Mapping[str, Sequence[Any]]:
        return dict(sorted(self.tune.items()))

    @cached_property
    def candidates(self) -> Sequence[Method]:
        tuned = self.tuned
        chosen = (dict(zip(tuned, v, strict=True)) for v in itertools.product(*tuned.values()))
        return [self.base.with_options(each) for each in chosen]

    def _untuned(self, entries: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in entries.items() if name not in self.tune}

    @property
    def declared(self) -> dict[str, Option]:
        return self._untuned(self.base.declared) | {"tune_by": TUNE_BY}

    @property
    def options(self) -> dict[str, Any]:
        return self._untuned(self.base.options) | {"tune_by": self.tune_by}

    @property
    def settings(self) -> Mapping[str, Any]:
        among = {name: _Among(values) for name, values in self.tune.items()}
        return {**self.base.settings, **among, "tune_by": self.tune_by}

    def with_options(self, values: Mapping[str, Any]) -> Self:
        inner = {name: value for name, value in values.items() if name != "tune_by"}
        base = self.base.with_options(inner) if inner else self.base
        return replace(self, base=base, tune_by=values.get("tune_by", self.tune_by))

    def unused_options(self) -> tuple[str, ...]:
        """Those that no candidate uses. A tuned one is among them only in a faulty grid."""
        first, *others = (each.unused_options() for each in self.candidates)
        return tuple(name for name in first if all(name in each for each in others))

    def title_without(self, hidden: Collection[str], shown: Collection[str] = ()) -> str:
        return super().title_without(set(hidden) - set(self.tune), {*shown, *self.tune})

    @cached_property
    def stored_name(self) -> str:
        if not self.user_code:
            return self.title
        # A title writes 1 and 1.0 alike, and an object as mere text. Their own names differ.
        names = "".join(each.stored_name for each in self.candidates)
        return f"{self.title}@{digest(names, 4).hex()}"

    @property
    def keys(self) -> tuple[str, ...]:
        return self.base.keys

    @property
    def expects_test_set(self) -> bool:
        return any(each.expects_test_set for each in self.candidates)

    def refusal(self, cell: Cell) -> str | None:
        if self.tune_by == "oracle" and cell.model.extent:
            return 'a table has no true risk for the oracle to choose by. Use tune_by = "cv"'
        reasons = (each.refusal(cell) for each in self.candidates)
        return next(filter(None, reasons), None) or super().refusal(cell)

    def oracle_inputs(self, cell: Cell) -> tuple[str, ...]:
        handed = dict.fromkeys(v for each in self.candidates for v in each.oracle_inputs(cell))
        return (*handed, "risk") if self.tune_by == "oracle" else tuple(handed)

    def needs(self, cell: Cell) -> Needs:
        if self.tune_by == "cv":
            return Needs.ROWS
        return max((each.needs(cell) for each in self.candidates), key=lambda needs: needs.value)

    def holds_matrix(self, cell: Cell) -> bool:
        return any(each.holds_matrix(cell) for each in self.candidates)

    def has_fixed_weights(self, cell: Cell) -> bool:
        return all(each.has_fixed_weights(cell) for each in self.candidates)

    def rows_per_pattern(self) -> int | None:
        return min(filter(None, (c.rows_per_pattern() for c in self.candidates)), default=None)

    def effort(self, cell: Cell) -> Effort:
        efforts, entries = [each.effort(cell) for each in self.candidates], cell.d * (cell.n or 0)
        by_folds = self.tune_by == "cv"
        scoring = 2e-4 + 1e-8 * entries if by_folds else 1e-3 + 2e-6 * cell.d
        scoring += 0.05 * self.expects_test_set
        return Effort(
            sum(each.seconds + scoring for each in efforts) * (FOLDS if by_folds else 1),
            max(each.working_bytes for each in efforts) + by_folds * (40e6 + 10 * entries),
            max(each.rule_bytes for each in efforts),
        )

    def fit(self, training: Training) -> Sequence[Rule]:
        assert isinstance(training, DrawnRows)
        losses = _held_out_errors if self.tune_by == "cv" else _true_risks
        # Of equal losses the first wins, as in scikit-learn's GridSearchCV.
        best = losses(self.candidates, training).argmin(axis=0)
        rules: dict[int, Rule] = {}
        for winner in np.unique(best).tolist():
            indices = np.flatnonzero(best == winner).tolist()
            fitted = self.candidates[winner].fit(_some_repetitions(training, indices))
            for index, rule in zip(indices, fitted, strict=True):
                rule.facts = rule.facts | self._choice(winner)
                rules[index] = rule
        return [rules[index] for index in range(len(training))]

    def _choice(self, candidate: int) -> dict[str, float]:
        tuned = self.tuned
        positions = np.unravel_index(candidate, [len(values) for values in tuned.values()])
        return {
            choice_name(name): stored_numbers(values)[position]
            for (name, values), position in zip(tuned.items(), positions, strict=True)
        }


def choice_name(option: str) -> str:
    """The metric under which the chosen values of an option are stored."""
    return f"tuned_{option}"


def stored_numbers(values: Sequence[Any]) -> list[float]:
    """What `metrics/` holds for each value: itself if all are numbers, and else its position."""
    numbers = [float(each) for each in values if type(each) in (int, float)]
    faithful = len(set(numbers)) == len(values) and all(map(math.isfinite, numbers))
    return numbers if faithful else [float(each) for each in range(len(values))]


def _some_repetitions(training: DrawnRows, indices: list[int]) -> DrawnRows:
    if len(indices) == len(training):
        return training
    repetitions = [training.repetitions[index] for index in indices]
    return draw_training(training.problem, repetitions, [training.settings[i] for i in indices])


def folds_of(positive: Array) -> Array:
    """The fold of each row. The rows of each class are dealt out in turn."""
    folds = np.empty(len(positive), int)
    folds[np.argsort(positive, kind="stable")] = np.arange(len(positive)) % FOLDS
    return folds


def _held_out_errors(candidates: Sequence[Method], training: DrawnRows) -> Array:
    """By candidate and repetition. A score of 0 counts as half an error."""
    errors = np.zeros((len(candidates), len(training)))
    dealt = [(rows, folds_of(rows.positive)) for rows in training.rows]
    size = len(training.rows[0].x)
    # Fewer than five rows are left out one by one, and a single row decides nothing.
    for number in range(min(FOLDS, size) if size > 1 else 0):
        kept = [rows.take(folds != number) for rows, folds in dealt]
        # A method that asks for n is told the number of rows that it is handed.
        problem = copy.copy(training.problem)
        problem.cell = replace(problem.cell, n=len(kept[0].x))
        fold = HeldRows(problem, training, kept)
        held_out = [rows.take(folds == number) for rows, folds in dealt]
        for own, candidate in zip(errors, candidates, strict=True):
            for index, fit in enumerate(_fits(candidate, fold, training.settings)):
                scores, _ = fit.predict(rows := held_out[index])
                own[index] += np.sum(1 - np.sign(np.where(rows.positive, scores, -scores))) / 2
    return errors


def _true_risks(candidates: Sequence[Method], training: DrawnRows) -> Array:
    """By candidate and repetition: the excess risks where all have one, since those are sharper."""
    measured, settings = [], list(map(training.problem.at_test_time, training.settings))
    for candidate in candidates:
        fits = _fits(candidate, training, settings)
        rows = evaluate(fits, training.problem.cell.scoring)
        measured.append([(rows[fit]["risk"], rows[fit].get("excess_risk")) for fit in fits])
    both = np.array(measured, float)
    risks, excesses = both[..., 0], both[..., 1]
    return np.where(np.isnan(excesses).any(axis=0), risks, excesses)


def _fits(candidate: Method, training: DrawnRows, settings: Sequence[Setting]) -> list[Fit]:
    places = zip(candidate.fit(training), settings, training.repetitions, strict=True)
    return [
        Fit(rule, training.problem, setting, _SPARE_STREAMS + repetition, 0, candidate)
        for rule, setting, repetition in places
    ]
