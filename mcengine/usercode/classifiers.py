"""A user's fitted scikit-learn style classifier as a rule."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import logit

from mcengine.engine.arrays import Array, with_nan
from mcengine.engine.component import Mistake
from mcengine.engine.rules import Rule
from mcengine.usercode import checks
from mcengine.usercode.plugins.functions import Enter


def classes_of(classifier: Any) -> list[Any] | None:
    classes = getattr(classifier, "classes_", None)
    return None if classes is None else np.asarray(classes).tolist()


@dataclass
class ClassifierRule(Rule):
    """`original` is the classifier, and `enter(seed)` surrounds each call of it."""

    enter: Enter
    seed: int
    zero_based: bool = False
    _calls: int = field(default=0, init=False)

    def _next_seed(self) -> int:
        self._calls += 1
        return self.seed + self._calls

    @property
    def scores_are_log_odds(self) -> bool:
        return False

    def rewind(self) -> None:
        self._calls = 0

    def predict(self, x: Array, observed: Array) -> tuple[Array, Array | None]:
        classifier: Any = self.original
        with self.enter(self._next_seed()):
            labels = np.asarray(classifier.predict(with_nan(x, observed)))
            labels = labels[:, 0] if labels.shape == (len(x), 1) else labels
            labels = 2 * labels - 1 if self.zero_based else labels
            signs = np.where(checks.positive_labels(labels, len(x), "predict's labels"), 1.0, -1.0)
            if not hasattr(classifier, "predict_proba"):
                return signs, None
            return signs, self._of_class_one(
                classifier.predict_proba(with_nan(x, observed)), len(x)
            )

    def _of_class_one(self, table: Any, rows: int) -> Array:
        classes = np.asarray(getattr(self.original, "classes_", (-1, 1)))
        if np.shape(table) != (rows, len(classes)):
            raise Mistake(
                f"predict_proba must return a column per class, not the shape {np.shape(table)}"
            )
        in_half_precision = getattr(table, "dtype", None) == np.float16
        table = checks.probabilities(table, np.shape(table), "the result of predict_proba")
        if (error := np.abs(table.sum(axis=1) - 1).max()) > (2e-3 if in_half_precision else 1e-4):
            raise Mistake(f"each row of predict_proba must sum to 1, but one is off by {error:.2g}")
        probability: Array = table @ (classes == 1)
        return probability

    @property
    def ranks(self) -> bool:
        return any(hasattr(self.original, name) for name in ("decision_function", "predict_proba"))

    def graded_scores(self, x: Array, observed: Array) -> Array | None:
        classifier: Any = self.original
        if not hasattr(classifier, "decision_function"):
            labels, probability = self.predict(x, observed)
            if probability is None:
                return labels
            # Log-odds keep tiny probabilities apart, which p − ½ would round to one value.
            return np.asarray(logit(probability.clip(5e-324, np.nextafter(1, 0))))
        with self.enter(self._next_seed()):
            what = "the result of decision_function"
            scores = checks.numbers(classifier.decision_function(with_nan(x, observed)), what)
            scores = checks.shaped(scores.ravel(), (len(x),), what, "(rows,)")
        if (classes := classes_of(classifier)) and len(classes) == 2 and classes[0] == 1:
            # scikit-learn's scores speak for the second class, but not everyone's do.
            return -scores if np.sign(scores) @ self.predict(x, observed)[0] < 0 else scores
        return scores
