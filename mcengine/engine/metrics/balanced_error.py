"""The mean of the two classes' error rates. A score of exactly 0 is half an error."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from mcengine.engine.arrays import CLASS_SIGNS, Array, z_score
from mcengine.engine.covariances import Diagonal
from mcengine.engine.gaps.base import BlindGaps
from mcengine.engine.metrics.base import OnNewRows, TestSet
from mcengine.engine.populations.base import GivenPatterns
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.populations.logistic import LogisticRows
from mcengine.engine.problem import Setting
from mcengine.engine.risk.evaluators import evaluate
from mcengine.engine.risk.fit import Fit, Measurement
from mcengine.engine.risk.pieces import pieces_of
from mcengine.engine.rules import Discriminant, FixedWeights, LinearRule, Rule, TruePosterior
from mcengine.engine.sigmoid import mean_sigmoid


@dataclass(frozen=True)
class BalancedError(OnNewRows):
    name = "balanced_error"
    description = "the mean of the two classes’ error rates"
    heading = "balanced error"
    limits = (0.0, 1.0)
    is_chance = True
    needs = "test rows of both classes"

    def by_formula(self, fit: Fit) -> float | None:
        if not (pieces := pieces_of(fit)):
            return None
        errors, shares = np.sum([_errors_and_shares(*piece) for piece in pieces], axis=0)
        return float(np.mean(errors / shares)) if shares.all() else None

    def as_a_risk(self, fit: Fit) -> Measurement | None:
        """On Gaussian classes, the same rule's risk at the prior ½, which needs no enumeration."""
        classes, scoring = fit.setting.population, fit.problem.cell.scoring
        if not (isinstance(classes, GaussianClasses) and isinstance(fit.setting.gaps, BlindGaps)):
            return None
        rule = _true_rule(classes) if isinstance(fit.rule, TruePosterior) else fit.rule
        if scoring == "test_set" or not isinstance(rule, LinearRule):
            return None
        even = replace(fit, rule=rule, setting=fit.setting.shared(_at_even_odds))
        return evaluate([even], scoring)[even]

    def on_test_set(self, fit: Fit, test: TestSet) -> float | None:
        positive, negative = test.class_weights
        if not (positive.any() and negative.any()):
            return None
        says_positive = (1 + np.sign(test.decisions(fit))) / 2
        missed = positive @ (1 - says_positive) / positive.sum()
        return float(missed + negative @ says_positive / negative.sum()) / 2


def _errors_and_shares(given: GivenPatterns, weights: Array, biases: Array) -> tuple[Array, Array]:
    """By class: the chance that a row has these patterns and is misjudged, and that it has them."""
    if isinstance(law := given.population, GaussianClasses):
        shares, (margins, variance) = law.shares, law.score_law(weights, biases)
        errors = shares * ndtr(-z_score(margins, variance[:, None]))
    else:
        assert isinstance(law, LogisticRows)
        shares = mean_sigmoid(CLASS_SIGNS * law.label_mean, law.total_variance)
        # The two errors add up to the risk, and differ by P(Y = 1) − P(the rule says 1).
        difference = shares[0] - ndtr(z_score(*law.score_law(weights, biases)[:2]))
        risk = np.exp(law.log_error(weights, biases))
        errors = np.maximum(risk[:, None] + CLASS_SIGNS * difference[:, None], 0) / 2
    return given.mass @ errors, given.mass.sum() * shares


def _true_rule(classes: GaussianClasses) -> Rule:
    if isinstance(classes.covariance, Diagonal):
        return FixedWeights(classes.bayes_weights, classes.centre, classes.prior_log_odds)
    return Discriminant(classes.delta, classes.centre, classes.prior_log_odds, classes.covariance)


def _at_even_odds(setting: Setting) -> Setting:
    classes = setting.population
    assert isinstance(classes, GaussianClasses)
    even = GaussianClasses(classes.centre, classes.delta, classes.covariance, 0.5)
    return replace(setting, population=even)
