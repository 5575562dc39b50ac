"""What a split of a real table measures beside a value, so that intervals can allow for the table.

    fold_k   how far the test rows of fold k move the value (`Metric.by_fold`)
    third    how the value changes if the method is fitted on only a third of the training rows
    third_k  how `fold_k` changes then

The splits of one table share most of their training rows, so they may all decide alike where
another table would not. A fit on few of those rows shows how easily the method changes its mind.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.metrics.base import Metric, TestSet
from mcengine.engine.populations.base import FinitePopulation, Sample
from mcengine.engine.problem import FOLDS, Problem, Setting
from mcengine.engine.risk.evaluators import evaluate
from mcengine.engine.risk.fit import Fit, Measurement
from mcengine.engine.training import draw_training
from mcengine.engine.warned import muted

FOLD_COLUMNS = [f"{kind}_{k}" for kind in ("fold", "third") for k in range(FOLDS)] + ["third"]
# With up to this share of the rows for training, the splits themselves differ enough.
_SMALL_SHARE = 0.1


class _FirstThird(Problem):
    """The same repetitions, with the first third of their training rows."""

    def __init__(self, whole: Problem) -> None:
        vars(self).update(vars(whole))
        self.whole, self.cell = whole, replace(whole.cell, n=whole.cell.get("n") // 3)

    def training_chunks(self, setting: Setting, repetition: int) -> Iterator[Sample]:
        wanted = self.cell.get("n")
        for chunk in self.whole.training_chunks(setting, repetition):
            yield chunk.take(slice(wanted))
            if (wanted := wanted - len(chunk.x)) <= 0:
                return


def fitted_on_third(fit: Fit) -> Fit | None:
    """None where it is not needed, or where the method cannot do with so few rows."""
    table, n = fit.setting.population, fit.problem.cell.get("n")
    if fit.fitted_by and isinstance(table, FinitePopulation) and n > _SMALL_SHARE * table.size:
        with suppress(Exception), muted():
            (rule,) = fit.fitted_by.fit(draw_training(_FirstThird(fit.problem), [fit.repetition]))
            return replace(fit, rule=rule)
    return None


def _exploded(part: Array, whole: Array) -> bool:
    """A fit on few rows may be separated, and have a hundred times the log loss. That is a failure
    and no change of mind, and would make the interval as many times too wide."""
    return bool(0 < 2 * np.hypot.reduce(whole) < np.hypot.reduce(part))


def fold_row(
    metric: Metric | None, whole: Array | None, refit: Fit | None, test: TestSet
) -> Measurement:
    """`whole` is `Metric.by_fold` for the fit on all training rows. No metric means the risk."""
    if whole is None:
        return {}
    part = None
    with suppress(Exception), muted():  # a rule of few rows may fail only when it predicts
        if refit and metric:
            part = metric.by_fold(refit, test)
            if part is not None and np.isinf(metric.limits).any() and _exploded(part, whole):
                part = None
        elif refit:
            part = evaluate([refit], "test_set")[refit]["by_fold"]
    changes = np.full(FOLDS + 1, np.nan) if part is None else part - whole
    return dict(zip(FOLD_COLUMNS, [*whole[:FOLDS], *changes], strict=True))
