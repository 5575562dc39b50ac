"""One logistic regression for all patterns of gaps, each class against the rest."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_expit

from mcengine.engine.arrays import Array
from mcengine.engine.fitting.logistic_em import fit_normal_logistic
from mcengine.engine.methods import em_logistic
from mcengine.engine.rules import LinearRule
from mcengine.estimators.base import (
    ProbabilisticClassifier,
    check_width,
    configured,
    warn_unless_converged,
)
from mcengine.estimators.rows import Rows
from mcengine.estimators.targets import ClassWeight


class EMLogistic(ProbabilisticClassifier):
    """One logistic regression that serves every pattern of gaps, fitted by maximum likelihood.

    It takes the columns to be jointly normal, and learns their law and the regression together by
    the EM algorithm. A row's probability is averaged over the values that its gaps may hide. On
    complete data of two classes it is scikit-learn's `LogisticRegression` on standardised columns.

    Parameters
    ----------
    ridge : float, default 1.0
        The penalty on the standardised weights; 1/C in scikit-learn's terms.
    class_weight : dict, "balanced" or None, default None
        As in `PatternLDA`.

    Attributes
    ----------
    classes_, encoded_names_ : as in `PatternLDA`.
    coef_, intercept_ : the regression for a row without gaps, in the units of X.

    Examples
    --------
    >>> X = [[1, 2], [2, 1], [3, 3], [7, 8], [8, 7], [9, 9]]
    >>> EMLogistic().fit(X, [0, 0, 0, 1, 1, 1]).predict([[None, 8], [2, None]]).tolist()
    [1, 0]
    """

    def __init__(self, ridge: float = 1.0, *, class_weight: ClassWeight = None) -> None:
        self.ridge, self.class_weight = ridge, class_weight

    def _log_shares(self, scores: Array) -> Array:
        return np.asarray(log_expit(scores))

    def _fit_rules(self, rows: Rows) -> Sequence[LinearRule]:
        check_width(rows)
        # The penalty grows with the weights, so that the two keep their balance.
        ridge = configured(em_logistic.EMLogistic, ridge=self.ridge).ridge * rows.to_counts
        weights = rows.weights * rows.to_counts
        fits = [
            fit_normal_logistic(rows.x, rows.observed, rows.codes == k, ridge, weights)
            for k in rows.scored_classes
        ]
        warn_unless_converged(all(fit.converged for fit in fits))
        return [em_logistic.AveragedLogistic(fit) for fit in fits]
