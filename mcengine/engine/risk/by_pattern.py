"""The risk of a linear rule as an average of its error given the pattern.

It is a sum over a table's own patterns with one term for all the others, a sum over all patterns,
or a weighted sample of masks that the rules of a repetition and Bayes share.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import CLASS_SIGNS, Array, ratio
from mcengine.engine.populations.base import Patterns
from mcengine.engine.problem import Setting
from mcengine.engine.risk.blind import blind_law
from mcengine.engine.risk.fit import Fit, Measurement, Scored, by_repetition
from mcengine.engine.risk.mar import mar_law
from mcengine.engine.risk.mask_laws import BayesRisk, MaskLaw
from mcengine.engine.risk.mnar import mnar_law
from mcengine.engine.rules import LinearRule, PatternTable, TruePosterior


def law_of(setting: Setting) -> MaskLaw | None:
    return setting.shared(blind_law) or setting.shared(mar_law) or setting.shared(mnar_law)


def _with_law(fits: Sequence[Fit]) -> Iterator[tuple[Fit, MaskLaw]]:
    return ((fit, law) for fit in fits if (law := law_of(fit.setting)))


def known_bayes(fits: Sequence[Fit]) -> Scored:
    for fit, law in _with_law([fit for fit in fits if isinstance(fit.rule, TruePosterior)]):
        if law.bayes:
            yield fit, law.bayes.exact_row(law.bayes.risk) | {"probability_mse": 0.0}


def fitted_patterns(fits: Sequence[Fit]) -> Scored:
    for fit, law in _with_law(fits):
        if isinstance(rule := fit.rule, PatternTable) and (own := law.exactly(rule.patterns)):
            row = _table_row(fit, rule, law, own)
            if row and row["bayes_risk"] >= 0:
                yield fit, row


def _table_row(fit: Fit, rule: PatternTable, law: MaskLaw, own: Patterns) -> Measurement | None:
    """The table's constant score on all other patterns needs only their chance in each class."""
    d, count = law.population.d, len(rule.patterns)
    # Always to say +1 is to err on class −1.
    negative = np.exp(law.population.log_error(np.zeros((1, d)), np.ones(1))[0])
    negative -= own.losses(np.zeros((count, d)), np.ones(count), brier=False)[0].sum()
    rest = np.array([1 - own.mass.sum() - negative, negative])
    margins = CLASS_SIGNS * rule.fallback_score
    losses = own.losses(rule.weights, rule.biases, rule.gives_probability)
    risk = float(losses[0].sum() + rest @ (1 - np.sign(margins)) / 2)
    if not risk > law.smallest_remainder:
        return None
    # What is not known of Bayes is exact on the own patterns, and sampled on the others.
    others: list[tuple[Patterns, Array]] = []
    if not law.bayes or (rule.gives_probability and law.bayes_brier is None):
        others = [(each, rule.find(each.masks) == count) for each in law.sample(fit)]
    if law.bayes:
        row = law.bayes.exact_row(risk)
    else:
        lost = own.approx_error.sum() + sum(each.approx_error @ other for each, other in others)
        floor = law.population.complete_risk
        row = BayesRisk(floor, min(lost, max(risk - floor, 0.0))).exact_row(risk)
        row |= {"evaluated_by": "patterns", "mask_spread": law.spread}
    if rule.gives_probability:
        if (best := law.bayes_brier) is None:
            best = floor = law.population.given(np.ones((1, d), bool)).bayes_brier[0]
            for each, counted in [(own, np.ones(count)), *others]:
                best += (each.bayes_brier - floor * each.mass) @ counted
        brier = losses[1].sum() + rest @ expit(-margins) ** 2
        row["probability_mse"] = brier - best
    row |= {name: own.mass @ flag for name, flag in rule.flags(rule.patterns).items()}
    return row | {"fallback_share": max(rest.sum(), 0)}


def all_patterns(fits: Sequence[Fit]) -> Scored:
    for fit, law in _with_law(fits):
        if not (isinstance(rule := fit.rule, LinearRule) and (every := law.every) and law.bayes):
            continue
        losses = every.losses(*rule.coefficients(every.masks), rule.gives_probability)
        if (risk := float(losses[0].sum())) >= 0:
            row = law.bayes.exact_row(risk)
            if rule.gives_probability:
                row["probability_mse"] = np.sum(losses[1] - every.bayes_brier)
            flags = rule.flags(every.masks)
            yield fit, row | {name: every.mass @ flag for name, flag in flags.items()}


def sampled_masks(fits: Sequence[Fit]) -> Scored:
    for group in by_repetition(f for f in fits if isinstance(f.rule, LinearRule | TruePosterior)):
        if not ((law := law_of(group[0].setting)) and law.worth_sampling):
            continue
        tallies = {fit: _Tally(fit, law) for fit in group}
        for patterns in law.sample(group[0]):
            for tally in tallies.values():
                tally.add(patterns)
        rows = {fit: tally.row() for fit, tally in tallies.items()}
        yield from ((fit, row) for fit, row in rows.items() if row["risk"] >= 0)


class _Tally:
    """A rule's parts on each mask of a sample."""

    def __init__(self, fit: Fit, law: MaskLaw) -> None:
        self.rule, self.law, self.pool = fit.rule, law, np.inf
        self.parts: dict[str, list[Array]] = defaultdict(list)

    def add(self, patterns: Patterns) -> None:
        rule, nothing, self.pool = self.rule, np.zeros(len(patterns.masks)), patterns.pool
        parts = {"mass": patterns.mass, "drawn": nothing + patterns.drawn, "excess_risk": nothing}
        # An exact Bayes risk leaves only the excess to the masks.
        parts["approx_error"] = nothing if self.law.bayes else patterns.approx_error
        if rule.gives_probability:
            parts["probability_mse"] = nothing
        if isinstance(rule, LinearRule):
            losses = patterns.losses(*rule.coefficients(patterns.masks), rule.gives_probability)
            parts["excess_risk"] = (losses[0] - patterns.bayes_error).clip(0)
            if rule.gives_probability:
                parts["probability_mse"] = losses[1] - patterns.bayes_brier
            parts |= {name: patterns.mass * f for name, f in rule.flags(patterns.masks).items()}
        for name, values in parts.items():
            self.parts[name].append(values)

    def row(self) -> Measurement:
        law, parts = self.law, {name: np.concatenate(each) for name, each in self.parts.items()}
        mass, drawn = parts.pop("mass"), parts.pop("drawn") > 0
        row: Measurement = {name: float(each.sum()) for name, each in parts.items()}
        for name in self.rule.flags(np.zeros((0, law.population.d), bool)):
            row[name] /= max(mass.sum(), 1e-300)
        bayes = law.bayes or BayesRisk(law.population.complete_risk, row["approx_error"])
        excess, lost = parts["excess_risk"], parts["approx_error"]
        return row | {
            "risk": bayes.risk + row["excess_risk"],
            "bayes_risk": bayes.risk,
            "complete_risk": bayes.complete,
            "approx_error": bayes.approx_error,
            "evaluated_by": "patterns",
            "risk_se": _standard_error(excess + lost, mass, drawn, self.pool),
            "mask_spread": max(_spread(excess, drawn), _spread(lost, drawn), law.spread),
        }


def _standard_error(parts: Array, mass: Array, drawn: Array, pool: float) -> float:
    """Of the sum of the parts: the noise of the draws, and that of the pool they come from."""
    if not (total := float(parts.sum())) > 0:
        return 0.0
    shares, count = parts / total, int(drawn.sum())
    # Neighbouring strata differ by little more than their noise.
    variance = np.sum(np.diff(shares[drawn]) ** 2) * count / (2 * max(count - 1, 1))
    if np.isfinite(pool):
        variance += max(ratio(shares**2, mass).sum() - 1, 0) / pool
    return total * float(np.sqrt(variance))


def _spread(parts: Array, drawn: Array) -> float:
    """log(E f²/(E f)²) of the drawn masks' estimates f of the sum."""
    if not ((total := parts.sum()) > 0 and (count := drawn.sum())):
        return 0.0
    shares = (parts[drawn] + parts[~drawn].sum() / count) / total
    return max(float(np.log(count * (shares @ shares))), 0.0)
