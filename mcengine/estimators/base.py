"""What all the estimators share: scikit-learn's interface around one linear rule per class."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeVar
from warnings import warn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from mcengine.engine.arrays import Array, slices
from mcengine.engine.methods.base import Method
from mcengine.engine.rules import LinearRule
from mcengine.errors import BadValue
from mcengine.estimators.encoding import Encoding, as_table
from mcengine.estimators.rows import Rows, Scaling
from mcengine.estimators.targets import ClassWeight, read_labels, row_weights
from mcengine.grid.entries.components import option_kind

M = TypeVar("M", bound=Method)
# A matrix of this many rows and columns takes 200 MB, and a fit holds several.
MOST_CORRELATED = 5000


def configured(kind: type[M], **given: Any) -> M:
    """The grid's method with these options, which are checked as a grid's are."""
    options, declared = {}, kind().declared
    for name, value in given.items():
        try:
            options[name] = option_kind(declared[name]).read(value)
        except BadValue as error:
            raise ValueError(f"{name} = {value!r} {error}") from None
    return kind(**options)


def check_width(rows: Rows) -> None:
    if (d := rows.x.shape[1]) > MOST_CORRELATED:
        raise ValueError(
            f"X has {d:,} encoded columns, and the limit for estimating all their covariances is "
            f'{MOST_CORRELATED:,}. Use SparsePatternLDA(), PatternLDA("diagonal") or '
            "PatternLogistic(), which take any number."
        )


def warn_unless_converged(converged: bool) -> None:
    if not converged:
        warn(
            "EM stopped before it converged, so the fit is approximate. Columns that are mostly "
            "empty slow it down. Drop them, or use PatternLDA(), which does not iterate.",
            ConvergenceWarning,
            stacklevel=4,
        )


class PatternClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    class_weight: ClassWeight

    @abstractmethod
    def _fit_rules(self, rows: Rows) -> Sequence[LinearRule]:
        """One rule for each of `rows.scored_classes`."""

    def _falls_back(self, observed: Array) -> Array:
        """True for each row whose answer is just the class shares."""
        return np.asarray(~observed.any(axis=1))

    def _fallback_warning(self, share: float) -> str:
        return f"{share:.0%} of the rows have no usable value, and get the majority class."

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_rules")

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learns from the rows of X and their labels y.

        Parameters
        ----------
        X : array or DataFrame of shape (rows, columns)
            Numbers, booleans, text or categories, with NaN, None or `pd.NA` for a gap.
        y : array of shape (rows,)
            The labels, of two or more classes.
        sample_weight : array of shape (rows,), optional
            How much each row counts. A row of weight 0 is left out.
        """
        # A fit that fails must not leave the last one's rules beside new columns.
        self.__dict__.pop("_rules", None)
        table, labels = as_table(X), read_labels(y, type(self).__name__)
        check_consistent_length(table, labels)
        weights = row_weights(labels, sample_weight, self.class_weight)
        self._encoding = Encoding.of(table, weights)
        counted = weights > 0
        if isinstance(table, pd.DataFrame):
            values = self._values(table[counted], reset=True)
        else:
            values = self._values(table, reset=True)[counted]
        self.classes_, codes = np.unique(labels[counted], return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_.tolist()}; two are needed.")
        if not values.shape[1]:
            raise ValueError("X has only columns with a single category, which say nothing.")
        numbered = [f"x{place}" for place in range(self.n_features_in_)]
        names = self._encoding.names(list(getattr(self, "feature_names_in_", numbered)))
        self.encoded_names_ = np.array(names, object)
        self._scaling = Scaling.of(values, weights[counted])
        x, observed = self._scaling.standardised(values)
        self._rules = self._fit_rules(Rows(x, observed, codes, weights[counted]))
        self._warn_of_fallbacks(observed)
        return self

    def _values(self, table: Any, reset: bool) -> Array:
        # The names come first: only the right columns can be read by their position.
        if isinstance(table, pd.DataFrame):
            validate_data(self, table, reset=reset, skip_check_array=True)
        coded = validate_data(
            self, self._encoding.coded(table), reset=reset, dtype=float, ensure_all_finite=False
        )
        if (infinite := np.flatnonzero(np.isinf(coded).any(axis=0))).size:
            names = getattr(self, "feature_names_in_", np.arange(coded.shape[1]))[infinite]
            raise ValueError(
                f"X holds infinity in the columns {names[:10].tolist()}. Use NaN for a gap."
            )
        return self._encoding.expanded(coded)

    def _warn_of_fallbacks(self, observed: Array) -> None:
        if (share := float(self._falls_back(observed).mean())) > 0.5:
            warn(self._fallback_warning(share), stacklevel=3)

    def decision_function(self, X: ArrayLike) -> Array:
        """Scores (rows, classes). For two classes they are (rows,), positive for `classes_[1]`."""
        check_is_fitted(self)
        table = as_table(X)
        if self._encoding.levels and np.ndim(table) == 2:
            table = pd.DataFrame(table)
        x, observed = self._scaling.standardised(self._values(table, reset=False))
        self._warn_of_fallbacks(observed)
        scores = np.empty((len(x), len(self._rules)))
        for part in slices(len(x), x.shape[1], 1 << 20):
            for place, rule in enumerate(self._rules):
                scores[part, place] = rule.predict(x[part], observed[part])[0]
        return scores[:, 0] if len(self._rules) == 1 else scores

    def predict(self, X: ArrayLike) -> Array:
        """The label of each row."""
        scores = self.decision_function(X)
        codes = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        labels: Array = self.classes_[codes]
        return labels

    def _complete_rule(self) -> tuple[Array, Array]:
        check_is_fitted(self)
        complete = np.ones((1, len(self._scaling.centre)), bool)
        if self._falls_back(complete)[0]:
            raise AttributeError(
                "coef_ and intercept_ are the rule for complete rows, whose pattern got no fit."
            )
        weights, biases = zip(*(rule.coefficients(complete) for rule in self._rules), strict=True)
        return self._scaling.in_original_units(np.concatenate(weights), np.concatenate(biases))

    @property
    def coef_(self) -> Array:
        """The weights for a row without gaps, (1 or classes, columns of `encoded_names_`)."""
        return self._complete_rule()[0]

    @property
    def intercept_(self) -> Array:
        """The constant for a row without gaps, (1 or classes,)."""
        return self._complete_rule()[1]


class ProbabilisticClassifier(PatternClassifier):
    def _log_shares(self, scores: Array) -> Array:
        """log P(class), up to a constant for each row."""
        return scores

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """The logarithms of `predict_proba`, which stay finite where it rounds to 0."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return np.column_stack([log_expit(-scores), log_expit(scores)])
        logs: Array = log_softmax(self._log_shares(scores), axis=1)
        return logs

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probabilities (rows, classes), in the order of `classes_`."""
        return np.asarray(np.exp(self.predict_log_proba(X)))
