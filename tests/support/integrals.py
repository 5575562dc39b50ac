"""Rows by the best evaluator, and their comparison with a test set."""

import numpy as np
import pandas as pd

from mcengine.engine.block import compute
from mcengine.engine.problem import Problem
from mcengine.grid.reading import read_grid

USUAL = {"n": 400, "eta": 0.3, "separation": 2.5, "prior": 0.35, "evaluation": "integrate"}
AR1 = {"covariance": "ar1", "correlation": 0.6, "signs": "alternating"}
ESTIMATED = {"name": "lda", "covariance_estimate": "estimated"}
IMPUTED = {"name": "logistic", "impute": "mean"}
COLUMNS = ("risk", "bayes_risk", "excess_risk", "probability_mse", "fallback_share")


def first_cell(**keys):
    grid = {key: value for key, value in (USUAL | keys).items() if value is not None}
    (experiment,) = read_grid(grid).experiments
    return experiment.cells[0], experiment.jobs


def rows_of(repetitions=1, **keys):
    """A frame for each method."""
    cell, jobs = first_cell(**keys)
    return [pd.DataFrame(rows) for rows in compute(Problem(cell, 0), jobs, range(repetitions))]


def assert_like_a_test_set(how, n_test=200_000, **keys):
    integrated = rows_of(patterns=keys.pop("patterns", 64), **keys)
    tested = rows_of(**keys | {"evaluation": "test_set", "n_test": n_test})
    for (_, ours), (_, theirs) in zip(
        pd.concat(integrated).iterrows(), pd.concat(tested).iterrows(), strict=True
    ):
        assert ours.evaluated_by == how
        for name in set(COLUMNS) & set(theirs.dropna().index):
            # A mean of values in [0, 1] has a variance of at most its own size.
            noise = np.sqrt(max(theirs[name], 1e-9) / n_test + 4 * ours.risk_se**2)
            assert abs(ours[name] - theirs[name]) < 4 * noise, name
