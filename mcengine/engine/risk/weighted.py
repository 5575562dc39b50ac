"""Scoring linear rules on the weighted patterns of `mar`, `mnar` and tilted masks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.problem import Setting
from mcengine.engine.risk.bayes import BayesRisk
from mcengine.engine.risk.fit import Fit, Scored, by_repetition
from mcengine.engine.risk.mar import sum_law
from mcengine.engine.risk.mask_laws import MaskLaw, Patterns
from mcengine.engine.risk.measurement import Measurement
from mcengine.engine.risk.mnar import own_value_law
from mcengine.engine.risk.tilted_masks import tilted_law
from mcengine.engine.rules import LinearRule, PatternTable, TruePosterior
from mcengine.engine.streams import Purpose

# Below this risk, what a table's patterns leave to all the others has too few digits.
_SMALLEST_BY_REMAINDER = 1e-6


def law_of(setting: Setting) -> MaskLaw | None:
    return setting.shared(sum_law) or setting.shared(own_value_law) or setting.shared(tilted_law)


def weighted_patterns(fits: Sequence[Fit]) -> Scored:
    """A sum over all patterns or over a table's own ones, or else a sample that the rules share."""
    for group in by_repetition(f for f in fits if isinstance(f.rule, LinearRule | TruePosterior)):
        if not (law := law_of(group[0].setting)):
            continue
        rest = []
        for fit in group:
            if (row := _exact_row(fit, law)) and row["risk"] >= 0:
                yield fit, _without_failures(row)
            else:
                rest.append(fit)
        for fit, row in _sampled_rows(rest, law):
            if row["risk"] >= 0:
                yield fit, _without_failures(row)


def _without_failures(row: Measurement) -> Measurement:
    """A risk stands even if the integral of its probabilities failed."""
    if np.isnan(row.get("probability_mse", 0)):
        del row["probability_mse"]
    return row


def _exact_row(fit: Fit, law: MaskLaw) -> Measurement | None:
    if not (bayes := law.bayes):
        return None
    if not isinstance(rule := fit.rule, LinearRule):
        return bayes.exact_row(bayes.risk) | {"probability_mse": 0.0}
    if isinstance(rule, PatternTable) and (totals := _table_totals(rule, law)):
        risk, brier, flags = totals
    elif every := law.every:
        coefficients = rule.coefficients(every.masks)
        risk = float(every.error(*coefficients).sum())
        brier = float(every.brier(*coefficients).sum()) if rule.gives_probability else np.nan
        flags = {name: every.mass @ flag for name, flag in rule.flags(every.masks).items()}
    else:
        return None
    if np.isnan(risk):
        return None
    mse = np.nan if law.bayes_brier is None else brier - law.bayes_brier
    return bayes.exact_row(risk) | flags | {"probability_mse": mse}


def _table_totals(rule: PatternTable, law: MaskLaw) -> tuple[float, float, Measurement] | None:
    """The risk, Brier score and flags: those of its constant, mended on its own patterns."""
    if not (own := law.exactly(rule.patterns)):
        return None
    d, count = law.population.d, len(rule.patterns)
    # A constant score errs alike whatever the mask.
    anywhere = law.population.given(np.zeros((1, d), bool))
    constant = np.zeros((1, d)), np.array([rule.fallback_score])
    on_own = np.zeros((count, d)), np.full(count, rule.fallback_score)
    rest = np.exp(anywhere.log_error(*constant)[0]) - own.error(*on_own).sum()
    risk, brier = float(own.error(rule.weights, rule.biases).sum() + rest), np.nan
    if not risk > _SMALLEST_BY_REMAINDER:
        return None
    if rule.gives_probability:
        mended = own.brier(rule.weights, rule.biases) - own.brier(*on_own)
        brier = float(anywhere.brier(*constant)[0] + mended.sum())
    flags = {name: own.mass @ flag for name, flag in rule.flags(rule.patterns).items()}
    return risk, brier, flags | {"fallback_share": max(1 - own.mass.sum(), 0)}


class _Tally:
    """A rule's parts on each drawn mask."""

    def __init__(self, fit: Fit, law: MaskLaw) -> None:
        self.fit, self.law = fit, law
        self.parts: dict[str, list[Array]] = defaultdict(list)

    def add(self, patterns: Patterns) -> None:
        rule, nothing = self.fit.rule, np.zeros(len(patterns.masks))
        parts = {"mass": patterns.mass, "excess_risk": nothing}
        parts["approx_error"] = nothing if self.law.bayes else patterns.approx_error
        if rule.gives_probability:
            parts["probability_mse"] = nothing
        if isinstance(rule, LinearRule):
            coefficients = rule.coefficients(patterns.masks)
            parts["excess_risk"] = np.maximum(
                patterns.error(*coefficients) - patterns.bayes_error, 0
            )
            if rule.gives_probability:
                parts["probability_mse"] = patterns.brier(*coefficients) - patterns.bayes_brier
            parts |= {name: patterns.mass * f for name, f in rule.flags(patterns.masks).items()}
        for name, values in parts.items():
            self.parts[name].append(values)

    def row(self, count: int) -> Measurement:
        """The first `count` parts are the sample's."""
        law, parts = self.law, {name: np.concatenate(each) for name, each in self.parts.items()}
        row: Measurement = {name: float(each.sum()) for name, each in parts.items()}
        mass, rule = row.pop("mass"), self.fit.rule
        for name in rule.flags(np.zeros((0, law.population.d), bool)):
            row[name] /= max(mass, 1e-300)
        bayes = law.bayes or BayesRisk(law.population.complete_risk, row["approx_error"])
        risk, noisy = bayes.risk + row["excess_risk"], parts["excess_risk"] + parts["approx_error"]
        error, spread = _noise(noisy, count)[0], _noise(parts["approx_error"], count)[1]
        if isinstance(rule, PatternTable) and (totals := _table_totals(rule, law)):
            # The risk is exact. Only its split between Bayes and the excess is sampled.
            risk, _, flags = totals
            row |= flags | {"excess_risk": max(risk - bayes.risk, 0.0)}
            error = 0.0
        else:
            spread = max(spread, _noise(parts["excess_risk"], count)[1])
        return row | {
            "risk": risk,
            "bayes_risk": bayes.risk,
            "complete_risk": bayes.complete,
            "approx_error": bayes.approx_error,
            "evaluated_by": "patterns",
            "risk_se": error,
            "mask_spread": max(spread, law.spread),
        }


def _noise(parts: Array, count: int) -> tuple[float, float]:
    """The standard error of a sum whose first `count` parts are drawn, and its `mask_spread`."""
    if not (total := float(parts.sum())) > 0:
        return 0.0, 0.0
    shares = (parts[:count] + parts[count:].sum() / count) / total
    # Neighbouring strata differ by little more than their noise.
    variance = np.sum(np.diff(shares) ** 2) * count / (2 * (count - 1))
    return total * float(np.sqrt(variance)), max(float(np.log(count * (shares @ shares))), 0.0)


def _sampled_rows(fits: Sequence[Fit], law: MaskLaw) -> Iterator[tuple[Fit, Measurement]]:
    if not fits:
        return
    count, tallies = fits[0].problem.cell.get("patterns"), [_Tally(fit, law) for fit in fits]
    for patterns in law.sample(fits[0].generator(Purpose.MASKS), count):
        for tally in tallies:
            tally.add(patterns)
    for tally in tallies:
        if law.unsampled:
            tally.add(law.unsampled)
        yield tally.fit, tally.row(count)
