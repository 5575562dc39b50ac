"""The law of a rule's score on each pattern, where it is normal and the patterns are few.

A sum over those patterns then gives a metric without a test set.
"""

from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.risk.fit import Fit
from mcengine.engine.risk.pieces import Piece, pieces_of
from mcengine.engine.rules import LinearRule, Rule, TruePosterior


def has_linear_log_odds(rule: Rule) -> bool:
    """Whether the linear score itself ranks the rows, and its sigmoid is the probability."""
    return isinstance(rule, LinearRule) and rule.scores_are_linear


@dataclass(frozen=True)
class ClassScores:
    """Given its pattern and class, a row's score S and its true log-odds T are jointly normal."""

    # Each is (P, 2). The mass is that of a pattern and a class together.
    mass: Array
    mean: Array
    true_mean: Array
    # Each is (P, 1).
    variance: Array
    true_variance: Array
    covariance: Array

    @classmethod
    def of(cls, fit: Fit) -> "ClassScores | None":
        """None unless the classes are Gaussian, and the rule's scores are its log-odds."""
        if not (isinstance(fit.rule, TruePosterior) or has_linear_log_odds(fit.rule)):
            return None
        pieces = pieces_of(fit)
        laws = [
            vars(cls._of_piece(piece, piece.given.population)).values()
            for piece in pieces
            if isinstance(piece.given.population, GaussianClasses)
        ]
        if not laws or len(laws) < len(pieces):
            return None
        return cls(*map(np.concatenate, zip(*laws, strict=True)))

    @classmethod
    def _of_piece(cls, piece: Piece, classes: GaussianClasses) -> "ClassScores":
        true_weights, true_biases = classes.bayes_rule(piece.given.masks)
        return cls(
            np.outer(piece.given.mass, classes.shares),
            piece.weights @ classes.means.T + piece.biases[:, None],
            true_weights @ classes.means.T + true_biases[:, None],
            classes.covariance.quadratic(piece.weights)[:, None],
            piece.given.signals[:, None],
            # On the observed coordinates, Σ times the true weights is δ.
            (piece.weights @ classes.delta)[:, None],
        )
