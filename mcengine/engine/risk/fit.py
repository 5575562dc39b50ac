"""A fitted rule in its repetition: what an evaluator or a metric is handed."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import Array
from mcengine.engine.populations.base import NormalPopulation, Sample
from mcengine.engine.populations.mixture import PatternMixture
from mcengine.engine.problem import Problem, Setting
from mcengine.engine.rules import Rule, TruePosterior
from mcengine.engine.streams import Purpose

if TYPE_CHECKING:
    from mcengine.engine.methods.base import Method


@dataclass(slots=True, eq=False)
class Fit:
    rule: Rule
    problem: Problem
    setting: Setting
    repetition: int
    # The position of the rule's method in its block.
    method: int
    fitted_by: "Method | None" = None

    def generator(self, purpose: Purpose) -> np.random.Generator:
        return self.problem.generator(self.repetition, purpose)

    def mask_draws(self) -> tuple[np.random.Generator, int]:
        """The stream and the number of the repetition's masks, the same for all its rules."""
        return self.generator(Purpose.MASKS), self.problem.cell.get("patterns")

    def test_chunks(self) -> Iterator[Sample]:
        """The repetition's test set, which is the same for all its rules."""
        return self.problem.test_chunks(self.setting, self.repetition)

    def predict(self, rows: Sample) -> tuple[Array, Array | None]:
        """Scores, whose sign is the class, and P(Y = 1) if the rule gives one."""
        if isinstance(self.rule, TruePosterior):
            log_odds = self.setting.log_odds(rows)
            return log_odds, expit(log_odds)
        scores, probability = self.rule.predict(rows.x, rows.observed)
        if np.isnan(scores).any():
            raise ArithmeticError("the rule gave a score that is not a number")
        return scores, probability

    def complete_weights(self) -> Array | None:
        """The rule's weights on a row without gaps, if it is linear there."""
        population = self.setting.population
        complete = np.ones(population.d, bool)
        law = population.part_of(complete) if isinstance(population, PatternMixture) else population
        if isinstance(self.rule, TruePosterior) and isinstance(law, NormalPopulation):
            return law.bayes_weights
        return self.rule.complete_weights(population.d)


# The measured part of a result row, by column. A column that is left out is null.
Measurement = dict[str, Any]
# An evaluator gets fits in the order of their repetitions. It yields those that it can score, and
# passes over the others. A fit's result may not depend on the fits of other methods.
Scored = Iterator[tuple[Fit, Measurement]]
Evaluator = Callable[[Sequence[Fit]], Scored]


def grouped(fits: Iterable[Fit], key: Callable[[Fit], Hashable]) -> Iterable[list[Fit]]:
    groups: dict[Hashable, list[Fit]] = {}
    for fit in fits:
        groups.setdefault(key(fit), []).append(fit)
    return groups.values()


def by_repetition(fits: Iterable[Fit]) -> Iterable[list[Fit]]:
    return grouped(fits, lambda fit: fit.repetition)
