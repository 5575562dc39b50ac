"""The rows that a release computes differently from those before it.

To change how any row is computed, add a `Correction` here and a line to CHANGELOG.md. The earlier
kernel then leaves the source. A condition reads the stored columns, since a folder also holds rows
that its present grid does not ask for.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mcengine.errors import UsageError
from mcengine.store.folder import Folder
from mcengine.version import __version__


class Row:
    """A stored row's keys as attributes. `metric` is None, except in the table `metrics`."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._columns = columns

    def __getattr__(self, column: str) -> Any:
        return self._columns[column]

    def has(self, column: str, *names: str) -> bool:
        """Whether the column holds one of these built-in components, with any options."""
        stored = self._columns[column] or ""
        if column == "model" and stored.startswith("table@"):
            return "table" in names
        return stored.partition("(")[0] in names and not re.search(r"\)@\w+$", stored)

    def is_users(self, column: str) -> bool:
        return "@" in (self._columns[column] or "") and not self.has(column, "table")

    def tested(self, key: str) -> str:
        """`eta` or `mechanism` as the test rows have it, as text."""
        found = re.search(rf"test_{key}=(\w+(?:\(.*?\))?@\w+|[\w.+-]+)", self.evaluation or "")
        return found[1] if found else str(self._columns[key])

    @property
    def scoring(self) -> str:
        return str(self.evaluation).partition("(")[0]

    def option(self, name: str) -> str | None:
        """Of the method, as text. None stands for the default."""
        found = re.search(rf"[( ]{name}=([^,)]*)", self.method)
        return found[1] if found else None


@dataclass(frozen=True)
class Correction:
    release: str
    # It reads on from "because".
    reason: str
    applies: Callable[[Row], bool]


def _estimates_a_matrix(row: Row) -> bool:
    if not row.has("method", "lda", "sparse_lda", "split_lda"):
        return False
    estimate = row.option("covariance_estimate")
    lacks_truth = row.model != "gaussian" or row.option("mask") == "true"
    return estimate == "estimated" or (estimate is None and lacks_truth)


def _draws_correlated_sums(row: Row) -> bool:
    if (row.model, row.mechanism) != ("gaussian", "mcar") or row.method == "bayes":
        return False
    chained = row.covariance == "ar1" and abs(row.correlation) <= 0.8
    shared = row.covariance == "equicorrelated" and row.correlation >= 0
    return (chained or shared) and (row.n or 0) >= 10_000 and 100 <= row.d <= 20_000


def _integrates_informative_gaps(row: Row) -> bool:
    if row.tested("mechanism") not in ("mar", "mnar") or row.scoring != "auto":
        return False
    # At η = 0 and 1 the risk stays, but the row gains the key `patterns`.
    return row.has("model", "gaussian", "pattern_mixture") or row.is_users("model")


def _loses_patterns(row: Row) -> bool:
    informative = row.tested("mechanism") in ("mar", "mnar")
    return informative and row.has("model", "logistic") and row.patterns is not None


def _probes_a_classifier(row: Row) -> bool:
    if not row.is_users("method") or row.metric or row.has("model", "table", "balls"):
        return False
    return row.scoring == "integrate" or (row.scoring, row.evaluated_by) == ("auto", "test_set")


def _sums_fitted_patterns(row: Row) -> bool:
    own_fits = row.has("method", "split_lda", "mixture_lda", "perceptron") and not row.option(
        "impute"
    )
    plain = row.covariance == "identity" and row.tested("mechanism") in ("mcar", "fixed")
    return own_fits and not (plain or row.metric) and row.evaluated_by == "exact" and row.d > 12


_OF_1_2: dict[str, Callable[[Row], bool]] = {
    "mice fills gaps by predictive mean matching": lambda row: row.has("method", "mice"),
    "lda estimates Σ from the filled rows after imputing": lambda row: (
        row.has("method", "lda") and row.option("impute") in ("zero", "mean", "iterative")
    ),
    "on a table no method depends on a column's origin or unit": lambda row: (
        row.has("model", "table") and not row.is_users("method") and row.method != "em_lda"
    ),
    "on a table the gaps of mar do not depend on a column's unit": lambda row: (
        row.has("model", "table") and "mar" in (row.mechanism, row.tested("mechanism"))
    ),
    "an estimated Σ is repaired as the estimators repair it": _estimates_a_matrix,
    "a separated logistic fit counts as not converged": lambda row: row.has(
        "method", "logistic", "em_logistic"
    ),
    "class means under correlation are drawn from their own law": _draws_correlated_sums,
    "a mechanism of yours has one law for a repetition, and its rare masks count": lambda row: (
        row.is_users("mechanism") or "@" in row.tested("mechanism")
    ),
    "the risk under mar and mnar is integrated by default": _integrates_informative_gaps,
    "patterns is no key of a logistic model under mar and mnar": _loses_patterns,
    "rare masks are looked for wherever masks are sampled": lambda row: (
        row.evaluated_by == "patterns" and row.measure == "risk"
    ),
    "a classifier of yours is scored exactly if it is linear": _probes_a_classifier,
    "the AUC follows the order of your classifier's classes_": lambda row: (
        row.is_users("method") and row.metric == "auc" and row.evaluated_by == "test_set"
    ),
    "probability_mse covers the patterns that have no fit": _sums_fitted_patterns,
}
CORRECTIONS = [Correction("1.2.0", reason, applies) for reason, applies in _OF_1_2.items()]


def _number(release: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", release)[:3]))


def correction_of(columns: Mapping[str, Any]) -> str | None:
    """Why this release would not compute a stored row as it was computed."""
    computed, row = _number(columns["version"]), Row(columns)
    later = (each for each in CORRECTIONS if computed < _number(each.release))
    return next(
        (f"since {each.release}, {each.reason}" for each in later if each.applies(row)), None
    )


def are_pending(folder: Folder) -> bool:
    """Whether it may hold corrected rows. Refuses one to which this release would add such rows."""
    if (manifest := folder.manifest()) is None:
        return False
    if _number(applied := manifest.get("definitions", "0")) > _number(__version__):
        raise UsageError(
            f"{folder.path} follows the definitions of mcengine {applied}, and this is "
            f"{__version__}. Upgrade mcengine to add rows to it; nothing was changed."
        )
    return any(_number(each.release) > _number(applied) for each in CORRECTIONS)
