"""MICE and the likelihood fit, mostly on a design of Muller, Scornet and Josse (2025)."""

import numpy as np
import pytest
from scipy.special import expit

from mcengine.engine.methods.em_logistic import EMLogistic
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.methods.mice import MICE
from mcengine.engine.problem import Problem
from mcengine.engine.training import GivenSamples, draw_training
from tests.support.gappy import logistic_rows
from tests.support.kernels import cell_of, rows_of

BETA = (1.62434536, -0.61175641, -0.52817175, -1.07296862, 0.86540763)
DESIGN = {"d": 5, "model": "logistic", "coefficients": BETA, "eta": 0.25}
DESIGN |= {"covariance": "ar1", "correlation": 0.65}
# Their excess risks at n = 1000, and the standard errors.
PUBLISHED = {
    LogisticRegression(impute="mean", mask=True): (0.0215, 0.0020),
    MICE(imputations=1, use_y=False): (0.0272, 0.0019),
    MICE(): (0.0075, 0.0011),
    EMLogistic(): (0.0025, 0.0011),
}


@pytest.mark.parametrize("method", PUBLISHED, ids=lambda method: method.title)
def test_the_excess_risk_is_the_published_one(method):
    excess = rows_of(method, 12, n=1000, n_test=4000, **DESIGN).excess_risk

    def agrees_with(value, error):
        return abs(excess.mean() - value) < 3 * np.hypot(error, excess.sem())

    assert agrees_with(*PUBLISHED[method])
    assert not all(agrees_with(*each) for each in PUBLISHED.values())


def test_the_weights_are_consistent_unless_mice_ignores_the_label():
    training = draw_training(Problem(cell_of(n=20_000, **DESIGN), 0), [0])

    def error(method):
        return np.abs(method.fit(training)[0].complete_weights(5) - BETA).max()

    assert max(error(MICE(3)), error(EMLogistic())) < 0.15 < error(MICE(3, use_y=False))


def test_mice_nears_the_true_probability_on_unbalanced_gaussian_classes():
    """Its chains then have the right law, if the label of a new row is drawn rightly."""
    keys = {"d": 2, "n": 3000, "eta": 0.5, "snr": 1.0, "prior": 0.2, "n_test": 1000}
    methods = (MICE(60, use_y, draws="normal") for use_y in (True, False))
    right, wrong = (rows_of(method, **keys).probability_mse[0] for method in methods)
    assert right < 1e-3 < wrong


def test_mice_repeats_its_draws_only_when_rewound():
    rows = logistic_rows(60, 3, 0.3)
    (rule,) = MICE(2).fit(GivenSamples([rows]))
    first, second = (rule.predict(rows.x, rows.observed)[0] for _ in range(2))
    rule.rewind()
    assert (rule.predict(rows.x, rows.observed)[0] == first).all() and (first != second).any()


def test_the_likelihood_rule_averages_its_probability_over_the_gaps():
    (rule,) = EMLogistic().fit(GivenSamples([logistic_rows(300, 3, 0.2)]))
    fit, seen, x = rule.fit, np.array([[False, False, True]]), np.array([[0.0, 0.0, 4.0]])
    draws = np.random.default_rng(0).multivariate_normal(fit.mean, fit.covariance, 400_000)
    draws += np.outer(4.0 - draws[:, 2], fit.covariance[2] / fit.covariance[2, 2])
    scores = fit.intercept + draws @ fit.coefficients
    expected = pytest.approx(expit(scores).mean(), abs=2e-3)
    assert rule.predict(x, seen)[1][0] == expected
    assert expit(scores.mean()) != expected


def test_no_formula_takes_the_averaged_probability_for_a_sigmoid():
    exact, sampled = (
        rows_of(EMLogistic(), n=200, evaluation=way, **DESIGN) for way in ("auto", "test_set")
    )
    assert exact.evaluated_by[0] == "exact"
    assert exact.probability_mse[0] == sampled.probability_mse[0]
