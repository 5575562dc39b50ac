"""The predicted evaluator against the real one."""

from itertools import product

import pandas as pd
import pytest

from mcengine.engine.block import compute
from mcengine.engine.problem import Problem
from mcengine.engine.risk.prediction import (
    has_exact_bayes_risk,
    has_independent_entries,
    predict_scoring,
    takes_patterns,
)
from mcengine.tasks.costs import peak_bytes
from tests.support.integrals import AR1, ESTIMATED, IMPUTED, first_cell

METHODS = ["lda", ESTIMATED, "split_lda", IMPUTED, IMPUTED | {"mask": True}]
LOGISTIC = {"model": "logistic", "beta": 0.5, "separation": None, "prior": None}
RATES = {"name": "per_feature", "rates": [0.1, 0.2] * 7}
CELLS = [
    *(
        {"d": d, "mechanism": mechanism} | model
        for d, mechanism, model in product(
            (3, 17), ("mcar", "fixed", "mar", "mnar"), ({}, AR1, LOGISTIC)
        )
    ),
    {"d": 13, "mechanism": "mar"},
    {"d": 14, **LOGISTIC, "beta": None, "coefficients": [1, -1] * 7},
    {"d": 14, "mechanism": RATES, "eta": None},
    {"d": 14, "mechanism": RATES, "eta": None} | AR1,
    {"d": 20, "mechanism": "mnar", "eta": 0},
    {"d": 3, "mechanism": "mnar"} | AR1 | {"correlation": 0},
    {"d": 3, "model": "pattern_mixture"},
    {"d": 3, "model": "balls", "separation": None, "prior": None},
    {"d": 20, "test": {"mechanism": "mar"}},
    {"d": 5, "evaluation": "test_set"},
    {"d": 5, "mechanism": "mnar", "evaluation": "integrate"},
    {"d": 11, "mechanism": "mnar", "evaluation": "integrate", "patterns": 2},
    {"d": 11, "mechanism": "mar", "evaluation": "integrate"},
]


@pytest.mark.parametrize("keys", CELLS)
def test_the_prediction_is_what_happens(keys):
    keys = {"evaluation": "auto", "n": 800, "n_test": 50, "eta": 0.1} | keys
    cell, jobs = first_cell(methods=METHODS, **keys)
    problem = Problem(cell, 0)
    knows = problem.at_test_time(problem.setting(0)).knows_posterior
    assert cell.model.knows_posterior(cell.tested) == knows
    cell, jobs = first_cell(methods=METHODS + ["bayes"] * knows, **keys)
    for job, rows in zip(jobs, compute(Problem(cell, 0), jobs, range(2)), strict=True):
        rows, predicted = pd.DataFrame(rows), predict_scoring(cell, job.method)
        assert set(rows.evaluated_by) == {predicted.evaluated_by}, job.stored_name
        assert takes_patterns(cell) or predicted.evaluated_by != "patterns"
        if predicted.evaluated_by == "patterns":
            assert has_exact_bayes_risk(cell) == (rows.bayes_risk[0] == rows.bayes_risk[1])
        # Only the O(d) integral of independent gaps goes without this metric.
        by_transform = has_independent_entries(cell.tested) and job.method.has_fixed_weights(cell)
        if knows and not by_transform:
            assert rows.probability_mse.notna().all()


def test_other_gaps_at_test_time_are_forecast_like_the_same_gaps_in_training():
    keys = {"methods": ["lda"], "d": 20_000, "n": 10}
    shifted = peak_bytes(*first_cell(test={"mechanism": "mnar"}, **keys))
    assert shifted == pytest.approx(peak_bytes(*first_cell(mechanism="mnar", **keys)), rel=0.05)
    assert shifted > peak_bytes(*first_cell(**keys)) + 100e6
