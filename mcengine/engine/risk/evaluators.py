"""The ways to score a rule, best first.

Each looks at the population, the law of the masks and the rule, and either scores the rule or
passes. None asks which model, mechanism or method made them. The test set takes anything.
"""

from collections.abc import Sequence
from functools import partial

from mcengine.engine.risk import (
    by_pattern,
    by_transform,
    mixtures,
    mnar,
    probing,
    sampled_rows,
    separability,
    weighted,
)
from mcengine.engine.risk.bayes import integrated_bayes
from mcengine.engine.risk.fit import Evaluator, Fit
from mcengine.engine.risk.measurement import Measurement
from mcengine.engine.rules import LinearRule

# These score the same rules as those of `auto`, but may move a row within its sampling error. So
# they cannot join `auto`, whose stored rows must come out the same in every release.
_INTEGRALS: tuple[Evaluator, ...] = (
    by_transform.independent_entries,
    partial(by_pattern.known_bayes, bayes_of=integrated_bayes),
    by_pattern.all_patterns,
    mnar.fixed_weights,
    weighted.weighted_patterns,
    partial(by_pattern.fitted_patterns, bayes_of=integrated_bayes),
    partial(by_pattern.sampled_masks, bayes_of=integrated_bayes),
    mixtures.own_patterns,
)


def _by_integrals(fit: Fit) -> Measurement | None:
    return _first_to_score([fit], _INTEGRALS).get(fit)


# By the value of the grid's `evaluation`.
EVALUATIONS: dict[str, tuple[Evaluator, ...]] = {
    "auto": (
        by_transform.independent_entries,
        by_pattern.known_bayes,
        by_pattern.all_patterns,
        by_pattern.fitted_patterns,
        by_pattern.sampled_masks,
        mixtures.own_patterns,
        separability.disjoint_balls,
        sampled_rows.on_test_set,
    ),
    "integrate": (
        *_INTEGRALS,
        partial(probing.probed, score=_by_integrals),
        separability.disjoint_balls,
        sampled_rows.on_test_set,
    ),
    "test_set": (sampled_rows.on_test_set,),
}


def _first_to_score(fits: Sequence[Fit], evaluators: Sequence[Evaluator]) -> dict[Fit, Measurement]:
    rows: dict[Fit, Measurement] = {}
    for evaluator in evaluators:
        if not fits:
            break
        rows.update(evaluator(fits))
        fits = [fit for fit in fits if fit not in rows]
    return rows


def evaluate(fits: Sequence[Fit], evaluation: str) -> dict[Fit, Measurement]:
    rows = _first_to_score(fits, EVALUATIONS[evaluation])
    for fit, row in rows.items():
        if not row.get("risk", 0) >= 0:
            raise ArithmeticError("the risk is not a number")
        if isinstance(fit.rule, LinearRule) and not fit.rule.scores_are_linear:
            sampled_rows.remeasure_probability(fit, row)
        row.update(fit.rule.facts)
    return rows
