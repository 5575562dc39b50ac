"""The ways to score a rule, best first.

Each looks at the population, the law of the masks and the rule, and either scores the rule or
passes. None asks which model, mechanism or method made them. An evaluator also passes where it
would cost far more than a test set, unless the grid asks for `integrate`. The test set takes
anything.
"""

from collections.abc import Sequence
from math import isnan

from mcengine.engine.risk import (
    blind,
    by_pattern,
    mnar,
    pieces,
    probing,
    sampled_rows,
    separability,
)
from mcengine.engine.risk.fit import Evaluator, Fit, Measurement, Scored
from mcengine.engine.rules import LinearRule

# The values of the grid's `evaluation`.
EVALUATIONS = ("auto", "integrate", "test_set")


def _probed(fits: Sequence[Fit]) -> Scored:
    return probing.probed(fits, lambda fit: _first_to_score([fit], _EVALUATORS[:-1]).get(fit))


_EVALUATORS: tuple[Evaluator, ...] = (
    blind.independent_entries,
    by_pattern.known_bayes,
    mnar.fixed_weights,
    by_pattern.fitted_patterns,
    by_pattern.all_patterns,
    by_pattern.sampled_masks,
    pieces.mixture_patterns,
    separability.disjoint_balls,
    _probed,
    sampled_rows.on_test_set,
)


def _first_to_score(fits: Sequence[Fit], evaluators: Sequence[Evaluator]) -> dict[Fit, Measurement]:
    rows: dict[Fit, Measurement] = {}
    for evaluator in evaluators:
        if not fits:
            break
        rows.update(evaluator(fits))
        fits = [fit for fit in fits if fit not in rows]
    return rows


def evaluate(fits: Sequence[Fit], evaluation: str) -> dict[Fit, Measurement]:
    rows = _first_to_score(fits, _EVALUATORS[-1:] if evaluation == "test_set" else _EVALUATORS)
    for fit, row in rows.items():
        if not row.get("risk", 0) >= 0:
            raise ArithmeticError("the risk is not a number")
        if "probability_mse" in row and row["evaluated_by"] != "test_set":
            # The formulas take the probability for sigmoid(score), and give NaN where they fail.
            other_link = isinstance(fit.rule, LinearRule) and not fit.rule.scores_are_linear
            if other_link or isnan(row["probability_mse"]):
                row["probability_mse"] = sampled_rows.probability_mse(fit)
        row.update(fit.rule.facts)
    return rows
