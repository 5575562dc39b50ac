"""Risk on a test set, drawn in chunks and shared by the rules of a repetition.

Where the true posterior p is known, a row counts with its conditional error instead of its label,
and adds |2p − 1| to the excess where the rule and Bayes disagree.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import Array
from mcengine.engine.populations.base import Sample, concatenate
from mcengine.engine.problem import FOLDS
from mcengine.engine.risk.fit import Fit, Measurement, Scored, by_repetition
from mcengine.engine.rules import TruePosterior

# Users' classifiers pay for each call, so they get several chunks at once.
_CHUNKS_PER_CALL = 16
_LARGE_CHUNK_ENTRIES = 1 << 17


def _test_rows(fit: Fit) -> Iterator[Sample]:
    chunks = fit.test_chunks()
    for first in chunks:
        more = _CHUNKS_PER_CALL - 1 if first.x.size < _LARGE_CHUNK_ENTRIES else 0
        yield concatenate([first, *islice(chunks, more)])


class _Tally:
    def __init__(self, folds: Array | None) -> None:
        self.sums: dict[str, float] = defaultdict(float)
        # The root of the sum of the squared errors, since the square of 1e-188 is 0.
        self.count, self.norm = 0, 0.0
        # Of a real table: the fold of each test row, and the errors so far.
        self.folds, self.errors = folds, list[Array]()

    def add(self, errors: Array, **columns: Array) -> None:
        largest = float(errors.max()) or 1.0
        self.count += len(errors)
        self.norm = float(np.hypot(self.norm, largest * np.linalg.norm(errors / largest)))
        if self.folds is not None:
            self.errors.append(errors)
        for name, values in (columns | {"risk": errors}).items():
            self.sums[name] += float(values.sum())

    def row(self) -> Measurement:
        total = self.count
        row: Measurement = {name: value / total for name, value in self.sums.items()}
        if self.folds is not None:
            # No column of the risk's row: they are stored as those of `Metric.by_fold` are.
            sums = np.bincount(self.folds, np.concatenate(self.errors) - row["risk"], FOLDS)
            row["by_fold"] = np.append(sums / (total - 1), row["risk"])
        share = total * (row["risk"] / self.norm) ** 2 if self.norm else 1.0
        risk_se = (
            self.norm * np.sqrt((1 - share) / (total * (total - 1))) if share < 1 - 1e-12 else 0.0
        )
        return row | {"risk_se": risk_se, "evaluated_by": "test_set"}


def on_test_set(fits: Sequence[Fit]) -> Scored:
    for group in by_repetition(fits):
        yield from zip(group, _score_together(group), strict=True)


def probability_mse(fit: Fit) -> float | None:
    """For a rule whose risk has a formula, and whose probabilities have none."""
    return _score_together([fit])[0].get("probability_mse")


def _score_together(fits: Sequence[Fit]) -> list[Measurement]:
    setting = fits[0].setting
    folds = fits[0].problem.test_folds(setting, fits[0].repetition)
    tallies = [_Tally(folds) for _ in fits]
    known, complete = setting.knows_posterior, setting.population.complete_risk
    if not known and any(isinstance(fit.rule, TruePosterior) for fit in fits):
        raise ValueError("no Bayes rule is known for this model under this mechanism")
    for rows in _test_rows(fits[0]):
        if known:
            log_odds = setting.log_odds(rows)
            p, q = expit(log_odds), expit(-log_odds)
        else:
            p, q = rows.positive.astype(float), (~rows.positive).astype(float)
        bayes = np.minimum(p, q)
        for fit, tally in zip(fits, tallies, strict=True):
            if isinstance(fit.rule, TruePosterior):
                errors, probability = bayes, p
            else:
                scores, probability = fit.predict(rows)
                errors = np.where(scores > 0, q, np.where(scores < 0, p, 0.5))
            columns = fit.rule.flags(rows.observed)
            if known:
                columns |= {"bayes_risk": bayes, "excess_risk": np.maximum(errors - bayes, 0)}
                if probability is not None:
                    columns["probability_mse"] = (probability - p) ** 2
            tally.add(errors, **columns)
    results = [tally.row() for tally in tallies]
    if complete is not None:
        for row in results:
            row["complete_risk"] = complete
            if known:
                gap = row["bayes_risk"] - complete
                row["approx_error"] = 0.0 if setting.gaps.hides_nothing else gap
    return results
