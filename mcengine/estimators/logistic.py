"""One logistic regression on all rows, and another for each pattern of gaps that earns it.

The pooled regression has each column's mean in the gaps. A pattern of n rows earns k coefficients
of its own if they lower its deviance by more than k·log n, which is Schwarz's criterion.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from mcengine.engine.arrays import Array
from mcengine.engine.methods import logistic
from mcengine.engine.patterns import Groups
from mcengine.engine.rules import LinearRule, PatternTable
from mcengine.estimators.base import ProbabilisticClassifier, configured
from mcengine.estimators.rows import Rows
from mcengine.estimators.targets import ClassWeight

# Past this many coefficients, Newton's steps are found without forming the Hessian.
_MOST_FACTORED = 500


@dataclass(frozen=True)
class _Regression:
    """Class k scores x·weights[k] + biases[k], and the probabilities are the softmax."""

    weights: Array
    biases: Array
    steps: int = 0

    @classmethod
    def of(cls, rows: Rows, ridge: float, priors: Array) -> "_Regression":
        """A class that the rows lack gets its share of one more row."""
        present, seen = np.unique(rows.codes), np.asarray(rows.observed.any(axis=0))
        weights = np.zeros((len(priors), len(seen)))
        biases = np.log(priors / max(rows.weights.sum(), len(rows.x)))
        biases[present] = np.log(rows.sizes[present] / rows.sizes.sum())
        if len(present) == 1 or not seen.any():
            return cls(weights, biases)
        solver = "newton-cg" if seen.sum() * len(present) > _MOST_FACTORED else "newton-cholesky"
        fit = LogisticRegression(C=1 / ridge if ridge else np.inf, solver=solver, tol=1e-10)
        fit.fit(rows.x[:, seen], rows.codes, rows.weights)
        halves = np.array([[-0.5], [0.5]]) if len(present) == 2 else np.eye(len(present))
        weights[np.ix_(present, seen)] = halves @ fit.coef_
        biases[present] = halves @ fit.intercept_
        return cls(weights, biases, int(fit.n_iter_[0]))

    def deviances(self, rows: Rows) -> Array:
        logs = log_softmax(rows.x @ self.weights.T + self.biases, axis=1)
        return np.asarray(-2 * rows.weights * logs[np.arange(len(logs)), rows.codes])

    def scored(self, k: int) -> tuple[Array, float]:
        """Of two classes, the second is scored against the first."""
        if len(self.biases) == 2:
            return self.weights[1] - self.weights[0], self.biases[1] - self.biases[0]
        return self.weights[k], self.biases[k]


@dataclass
class _Backed(LinearRule):
    """The table's fit for its patterns, and the pooled one for all others."""

    table: PatternTable
    weights: Array
    bias: float

    def coefficients(self, observed: Array) -> tuple[Array, Array]:
        weights, biases = self.table.coefficients(observed)
        pooled = self.table.find(observed) == len(self.table.patterns)
        weights[pooled], biases[pooled] = observed[pooled] * self.weights, self.bias
        empty = pooled & ~observed.any(axis=1)
        return weights, np.where(empty, self.table.fallback_score, biases)


class PatternLogistic(ProbabilisticClassifier):
    """A logistic regression for each pattern of gaps that needs one, and one for all the others.

    The shared regression is fitted to all rows, with each column's mean in the gaps. A pattern gets
    its own where that fits its rows clearly better, so it can learn from the gaps themselves. On
    complete data it is scikit-learn's `LogisticRegression` on standardised columns.

    Parameters
    ----------
    ridge : float, default 1.0
        The penalty on the standardised weights; 1/C in scikit-learn's terms.
    min_count : int, default 2
        A pattern with fewer training rows always gets the shared regression.
    class_weight : dict, "balanced" or None, default None
        As in `PatternLDA`.

    Attributes
    ----------
    classes_, coef_, intercept_, encoded_names_ : as in `PatternLDA`.
    n_iter_ : the number of Newton steps of the shared regression, of shape (1,).

    Examples
    --------
    >>> X = [[1, 5], [2, 4], [8, 5], [9, 4], [1, None], [9, None]] * 20
    >>> y = [0, 0, 1, 1, 1, 0] * 20
    >>> PatternLogistic().fit(X, y).predict([[9, 5], [9, None]]).tolist()
    [1, 0]
    """

    def __init__(
        self, ridge: float = 1.0, min_count: int = 2, *, class_weight: ClassWeight = None
    ) -> None:
        self.ridge, self.min_count, self.class_weight = ridge, min_count, class_weight

    def _fit_rules(self, rows: Rows) -> Sequence[LinearRule]:
        method = configured(logistic.LogisticRegression, ridge=self.ridge, min_count=self.min_count)
        priors, d = rows.sizes / rows.sizes.sum(), rows.x.shape[1]
        pooled = _Regression.of(rows, method.ridge, priors)
        self.n_iter_ = np.array([pooled.steps])
        groups = Groups.of(rows.observed)
        patterns, group = rows.observed[groups.first_rows], groups.group_of_row
        counts = np.bincount(group, rows.weights) * rows.to_counts
        price = (patterns.sum(axis=1) + 1) * (len(priors) - 1) * np.log(np.maximum(counts, 8))
        at_stake = np.bincount(group, pooled.deviances(rows)) - price / rows.to_counts
        fits = {}
        for p in np.flatnonzero((at_stake > 0) & (groups.sizes >= method.min_count)).tolist():
            if len(patterns) > 1:
                fit = _Regression.of(members := rows.take(group == p), method.ridge, priors)
                if fit.deviances(members).sum() < at_stake[p]:
                    fits[p] = fit
        shares, rules = _Regression(np.zeros((len(priors), d)), np.log(priors)), []
        for k in rows.scored_classes:
            scored = [fit.scored(k) for fit in fits.values()]
            weights = np.reshape([each for each, _ in scored], (len(fits), d))
            biases = np.array([each for _, each in scored])
            table = PatternTable(patterns[list(fits)], weights, biases, None, shares.scored(k)[1])
            rules.append(_Backed(table, *pooled.scored(k)))
        return rules
