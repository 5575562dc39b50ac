"""Few patterns under blind gaps, or those of a pattern mixture, whose formulas are summed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.populations.base import GivenPatterns, NormalPopulation
from mcengine.engine.populations.mixture import PatternMixture
from mcengine.engine.problem import Setting
from mcengine.engine.risk.blind import blind_law
from mcengine.engine.risk.fit import Fit, Measurement, Scored
from mcengine.engine.rules import LinearRule, TruePosterior


class Piece(NamedTuple):
    """P patterns of one population, and a rule's coefficients on them."""

    given: GivenPatterns
    weights: Array
    biases: Array


def listed_formulas(setting: Setting) -> list[GivenPatterns]:
    """Together they hold every pattern, or else the list is empty."""
    if not isinstance(mixture := setting.population, PatternMixture):
        law = setting.shared(blind_law)
        return [law.every] if law and isinstance(law.every, GivenPatterns) else []
    each = zip(mixture.parts, mixture.patterns, mixture.probabilities, strict=True)
    given = [
        part.given(pattern[None], chance[None])
        for part, pattern, chance in each
        if isinstance(part, NormalPopulation)
    ]
    return given if len(given) == len(mixture.parts) else []


def pieces_of(fit: Fit) -> list[Piece]:
    """They are none if no formula serves, or if the grid asks for a test set."""
    rule = fit.rule
    if fit.problem.cell.scoring == "test_set" or not isinstance(rule, LinearRule | TruePosterior):
        return []
    if not (listed := fit.setting.shared(listed_formulas)) or isinstance(rule, TruePosterior):
        return [Piece(each, *each.population.bayes_rule(each.masks)) for each in listed]
    # One call, since a rule may pay for each.
    weights, biases = rule.coefficients(np.concatenate([each.masks for each in listed]))
    shape = len(listed), len(listed[0].masks)
    return list(map(Piece, listed, weights.reshape(*shape, -1), biases.reshape(shape)))


def mixture_patterns(fits: Sequence[Fit]) -> Scored:
    for fit in fits:
        mixture, rule = fit.setting.population, fit.rule
        if not isinstance(mixture, PatternMixture):
            continue
        listed = fit.setting.shared(listed_formulas)
        if not (listed and isinstance(rule, LinearRule | TruePosterior)):
            continue
        risk = bayes = float(np.sum([given.bayes_error for given in listed]))
        row: Measurement = {"probability_mse": 0.0} if rule.gives_probability else {}
        if isinstance(rule, LinearRule):
            pieces = pieces_of(fit)
            risk = max(float(np.sum([given.error(w, b) for given, w, b in pieces])), bayes)
            if rule.gives_probability:
                gaps = [given.brier(w, b) - given.bayes_brier for given, w, b in pieces]
                row["probability_mse"] = np.sum(gaps)
            flags = rule.flags(mixture.patterns)
            row |= {name: mixture.probabilities @ flag for name, flag in flags.items()}
        exact = {"risk": risk, "bayes_risk": bayes, "excess_risk": risk - bayes, "risk_se": 0.0}
        yield fit, row | exact | {"evaluated_by": "exact"}
