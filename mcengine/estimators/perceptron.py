"""A perceptron for each pattern of gaps, on its own rows, and each class against the rest."""

from collections.abc import Sequence

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.methods.perceptron import Perceptron
from mcengine.engine.patterns import Groups
from mcengine.engine.rules import LinearRule, PatternTable
from mcengine.estimators.base import PatternClassifier, configured
from mcengine.estimators.rows import Rows
from mcengine.estimators.targets import ClassWeight


def _tables(rows: Rows, method: Perceptron) -> list[PatternTable]:
    groups = Groups.of(rows.observed)
    present = np.add.reduceat(rows.membership[:, groups.order], groups.starts, axis=1) > 0
    kept = (groups.sizes >= method.min_count) & (present.sum(axis=0) > 1)
    patterns = rows.observed[groups.first_rows[kept]]
    # How many rows each pattern stands for, which is at least as many as it has.
    counts = np.maximum(np.bincount(groups.group_of_row, rows.weights), groups.sizes)
    extended, tables = np.column_stack([rows.x, np.ones(len(rows.x))]), []
    for k in rows.scored_classes:
        fitted = kept & present[k]
        order = groups.order[np.repeat(fitted, groups.sizes)]
        signed = extended[order] * np.where(rows.codes[order] == k, 1.0, -1.0)[:, None]
        log_odds = np.log(rows.sizes[k] / np.delete(rows.sizes, k).sum())
        fit = np.zeros((len(kept), extended.shape[1]))
        # A class that a pattern lacks gets its share of one more row there.
        fit[:, -1] = np.log(rows.sizes[k] / rows.sizes.sum() / counts)
        fit[fitted], _ = method.solve(signed * rows.weights[order, None], groups.sizes[fitted])
        tables.append(PatternTable(patterns, fit[kept, :-1], fit[kept, -1], None, log_odds))
    return tables


class PatternPerceptron(PatternClassifier):
    """One classical perceptron for each pattern of gaps, with the rows in their given order.

    It suits classes that a line separates, and gives no probabilities. A row's weight scales its
    update, as in scikit-learn's `Perceptron`.

    Parameters
    ----------
    epochs : int, default 50
        The most passes over a pattern's rows.
    min_count : int, default 2
        A pattern with fewer training rows, or with one class, gets the majority class.
    class_weight : dict, "balanced" or None, default None
        As in `PatternLDA`.

    Attributes
    ----------
    classes_, encoded_names_ : as in `PatternLDA`.
    coef_, intercept_ : the rule for a row without gaps, if that pattern got a fit.

    Examples
    --------
    >>> X = [[1, 5], [2, 4], [8, 5], [9, 4], [1, None], [9, None]]
    >>> PatternPerceptron().fit(X, [0, 0, 1, 1, 1, 0]).predict([[9, 5], [9, None]]).tolist()
    [1, 0]
    """

    def __init__(
        self, epochs: int = 50, min_count: int = 2, *, class_weight: ClassWeight = None
    ) -> None:
        self.epochs, self.min_count, self.class_weight = epochs, min_count, class_weight

    def _fit_rules(self, rows: Rows) -> Sequence[LinearRule]:
        return _tables(rows, configured(Perceptron, epochs=self.epochs, min_count=self.min_count))

    def _falls_back(self, observed: Array) -> Array:
        return self._rules[0].flags(observed)["fallback_share"]

    def _fallback_warning(self, share: float) -> str:
        return (
            f"{share:.0%} of the rows have a pattern of gaps that had too few training rows, or "
            "one class, and get the majority class. The other estimators serve every pattern."
        )
