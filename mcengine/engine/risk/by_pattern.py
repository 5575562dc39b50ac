"""Risk as an average of the error given the pattern: over all patterns, or over drawn masks."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.gaps.base import MASK_CHUNK_ENTRIES, KnownGaps
from mcengine.engine.populations.base import GivenPatterns, NormalPopulation
from mcengine.engine.risk.bayes import (
    BayesOf,
    BayesRisk,
    every_pattern,
    exact_bayes,
    exact_bayes_brier,
    formulas_of,
)
from mcengine.engine.risk.fit import Fit, Scored, by_repetition
from mcengine.engine.risk.measurement import Measurement, standard_error
from mcengine.engine.rules import LinearRule, PatternTable, TruePosterior
from mcengine.engine.streams import Purpose


def known_bayes(fits: Sequence[Fit], bayes_of: BayesOf = exact_bayes) -> Scored:
    for fit in fits:
        if isinstance(fit.rule, TruePosterior) and (bayes := fit.setting.shared(bayes_of)):
            yield fit, bayes.exact_row(bayes.risk) | {"probability_mse": 0.0}


def all_patterns(fits: Sequence[Fit]) -> Scored:
    for fit in fits:
        rule, shared = fit.rule, fit.setting.shared
        if not (isinstance(rule, LinearRule) and (everything := shared(every_pattern))):
            continue
        (masks, given, mass), bayes = everything, shared(exact_bayes)
        assert bayes is not None
        weights, biases = rule.coefficients(masks)
        row = bayes.exact_row(float(mass @ np.exp(given.log_error(weights, biases))))
        if rule.gives_probability:
            row["probability_mse"] = mass @ (given.brier(weights, biases) - given.bayes_brier)
        yield fit, row | {name: mass @ flag for name, flag in rule.flags(masks).items()}


def sampled_masks(fits: Sequence[Fit], bayes_of: BayesOf = exact_bayes) -> Scored:
    """The rules of a repetition and Bayes share its masks."""
    for group in by_repetition(f for f in fits if isinstance(f.rule, LinearRule | TruePosterior)):
        if not (formulas := formulas_of(group[0].setting)):
            continue
        (population, gaps), count = formulas, group[0].problem.cell.get("patterns")
        if gaps.one_call:
            gaps = group[0].problem.mask_pool(group[0].setting, group[0].repetition)
        log_bayes, tallies = [], [_MaskTally(fit, count) for fit in group]
        for masks in gaps.mask_chunks(group[0].generator(Purpose.MASKS), count):
            given = population.given(masks)
            log_bayes.append(given.log_bayes)
            for tally in tallies:
                tally.add(masks, given)
        bayes = group[0].setting.shared(bayes_of)
        for tally in tallies:
            yield tally.fit, tally.row(population, bayes, np.concatenate(log_bayes))


class _MaskTally:
    def __init__(self, fit: Fit, count: int) -> None:
        self.fit, self.count = fit, count
        self.log_errors: list[Array] = []
        self.means: dict[str, float] = defaultdict(float)
        if fit.rule.gives_probability:
            self.means["probability_mse"] = 0.0

    def add(self, masks: Array, given: GivenPatterns) -> None:
        if not isinstance(rule := self.fit.rule, LinearRule):
            self.log_errors.append(given.log_bayes)
            return
        (weights, biases), columns = rule.coefficients(masks), rule.flags(masks)
        self.log_errors.append(given.log_error(weights, biases))
        if rule.gives_probability:
            columns["probability_mse"] = given.brier(weights, biases) - given.bayes_brier
        for name, values in columns.items():
            self.means[name] += values.sum() / self.count

    def row(
        self, population: NormalPopulation, exact: BayesRisk | None, log_bayes: Array
    ) -> Measurement:
        log_error = np.concatenate(self.log_errors)
        error, bayes = np.exp(log_error), np.exp(log_bayes)
        excess = np.maximum(error - bayes, 0)
        # An exact Bayes risk leaves only the excess to the masks.
        noisy = excess if exact else error
        row = _sampled_row(exact, population, float(bayes.mean()), float(excess.mean()), noisy)
        return row | self.means | {"mask_spread": np.var(np.maximum(log_error, -1e100), ddof=1)}


def _sampled_row(
    bayes: BayesRisk | None,
    population: NormalPopulation,
    bayes_risk: float,
    excess: float,
    noisy: Array,
) -> Measurement:
    complete = population.complete_risk
    if bayes:
        bayes_risk, approx_error = bayes.risk, bayes.approx_error
    else:
        approx_error = max(bayes_risk - complete, 0.0)
    return {
        "risk": bayes_risk + excess,
        "bayes_risk": bayes_risk,
        "complete_risk": complete,
        "excess_risk": excess,
        "approx_error": approx_error,
        "evaluated_by": "patterns",
        "risk_se": standard_error(noisy),
    }


def fitted_patterns(fits: Sequence[Fit], bayes_of: BayesOf = exact_bayes) -> Scored:
    """A sum over a table's own patterns and one term for all others: the risk is exact."""
    for fit in fits:
        population, gaps = fit.setting.population, fit.setting.gaps
        if (
            isinstance(fit.rule, PatternTable)
            and isinstance(population, NormalPopulation)
            and isinstance(gaps, KnownGaps)
        ):
            yield fit, _table_row(fit, fit.rule, population, gaps, fit.setting.shared(bayes_of))


def _table_row(
    fit: Fit,
    rule: PatternTable,
    population: NormalPopulation,
    gaps: KnownGaps,
    bayes: BayesRisk | None,
) -> Measurement:
    masks = np.vstack([rule.patterns, np.zeros(gaps.d, bool)])
    weights = np.vstack([rule.weights, np.zeros(gaps.d)])
    biases = np.append(rule.biases, rule.fallback_score)
    fitted = np.exp(gaps.log_probability(rule.patterns))
    mass, given = np.append(fitted, max(1 - fitted.sum(), 0)), population.given(masks)
    risk = float(mass @ np.exp(given.log_error(weights, biases)))
    bayes_brier = fit.setting.shared(exact_bayes_brier)
    if bayes_brier is None:
        others = population.given(_unfitted_masks(fit, rule, gaps))
        bayes_brier = fitted @ given.bayes_brier[:-1] + mass[-1] * others.bayes_brier.mean()
    if bayes:
        row = bayes.exact_row(risk)
    else:
        best = fitted @ np.exp(given.log_bayes[:-1]) + mass[-1] * np.exp(others.log_bayes).mean()
        row = _sampled_row(None, population, min(best, risk), max(risk - best, 0.0), np.zeros(2))
        row["mask_spread"] = 0.0
    if rule.gives_probability:
        row["probability_mse"] = mass @ given.brier(weights, biases) - bayes_brier
    if rule.unconverged is not None:
        row["unconverged_share"] = fitted @ rule.unconverged
    return row | {"fallback_share": mass[-1]}


def _unfitted_masks(fit: Fit, rule: PatternTable, gaps: KnownGaps) -> Array:
    """Masks drawn among those without a fit."""
    rng = fit.generator(Purpose.MASKS)
    count = min(fit.problem.cell.get("patterns"), max(2, 16 * MASK_CHUNK_ENTRIES // gaps.d))
    # After this many misses, those patterns weigh too little for the choice to matter.
    for _ in range(1000):
        masks = gaps.masks(rng, count)
        if (unfitted := rule.find(masks) == len(rule.patterns)).any():
            chosen: Array = masks[unfitted]
            return chosen
    return masks
