"""Formulas against test sets, and posteriors against counted labels."""

import numpy as np
import pytest
from scipy.special import expit

from mcengine.engine.methods.bayes import Bayes
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.methods.perceptron import Perceptron
from mcengine.engine.methods.separability import Separability
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.engine.methods.split_lda import SplitLDA
from mcengine.engine.problem import Problem
from mcengine.engine.training import draw_training
from tests.support.kernels import cell_of, errors_from, rows_of, rows_to_test_on

AR1 = {"covariance": "ar1", "correlation": 0.6, "separation": 2.0}
EQUI = {"covariance": "equicorrelated", "correlation": -0.03, "separation": 2.5, "prior": 0.3}
ROOT = np.random.default_rng(0).standard_normal((14, 20))
FILE = {"covariance": "matrix:test", "matrix": ROOT @ ROOT.T / 20, "separation": 3.0}
LOGISTIC = {"model": "logistic", "beta": 0.8}
CASES = [
    (LDA(), {"d": 60, "separation": 3.0, "prior": 0.3, "offset": 1.0}, "exact"),
    (SparseLDA(scale=1), {"d": 60, "s": 5, "separation": 3.0}, "exact"),
    (LDA(impute="zero"), {"d": 30, "separation": 3.0, "offset": 2.0}, "exact"),
    (Perceptron(impute="mean"), {"d": 20, "separation": 3.0, "offset": 2.0}, "exact"),
    (LDA(), {"d": 6, **AR1, "signs": "alternating"}, "exact"),
    (LDA(), {"d": 8, "s": 3, "separation": 2.0, "mechanism": "fixed"}, "exact"),
    (LDA(), {"d": 30, "s": 5, "separation": 2.0, "mechanism": "fixed"}, "patterns"),
    (LDA(), {"d": 25, **AR1}, "patterns"),
    (LDA(), {"d": 25, **EQUI}, "patterns"),
    (LDA(), {"d": 14, **FILE, "eta": 0.1}, "patterns"),
    (Bayes(), {"d": 14, **FILE}, "patterns"),
    (LDA(covariance_estimate="estimated"), {"d": 5, **AR1}, "exact"),
    (LogisticRegression(), {"d": 4, **EQUI}, "exact"),
    (Perceptron(), {"d": 4, **AR1}, "exact"),
    (SplitLDA(), {"d": 16, "separation": 3.0, "eta": 0.05}, "exact"),
    (LogisticRegression(ridge=1), {"d": 16, **AR1, "eta": 0.05}, "exact"),
    (LogisticRegression(), {"d": 3, **LOGISTIC, "covariance": "ar1", "correlation": 0.5}, "exact"),
    (LogisticRegression(), {"d": 14, "s": 4, **LOGISTIC, "eta": 0.03}, "exact"),
    (LDA(covariance_estimate="diagonal"), {"d": 20, **LOGISTIC}, "patterns"),
    (Perceptron(), {"d": 3, "model": "logistic", "coefficients": (2.0, -1.0, 0.0)}, "exact"),
]
COLUMNS = ["risk", "bayes_risk", "excess_risk", "probability_mse", "fallback_share"]


@pytest.mark.parametrize(("method", "keys", "way"), CASES)
def test_formulas_agree_with_a_forced_test_set_on_the_same_rules(method, keys, way):
    keys = {"n": 200, "eta": 0.3, "n_test": 2500} | keys
    formula = rows_of(method, 80, **keys)
    tested = rows_of(method, 80, **keys, evaluation="test_set")
    assert set(formula.evaluated_by) == {way}
    assert set(tested.evaluated_by) == {"test_set"}
    for column in [*COLUMNS, "unconverged_share"]:
        if column in formula and np.abs(formula[column] - tested[column]).max() > 1e-9:
            assert errors_from(formula[column] - tested[column], 0) < 4.5, column
    # Measurement by row, the stated standard errors account for the differences.
    z = (formula.risk - tested.risk) / np.hypot(formula.risk_se, tested.risk_se)
    assert 0.65 < np.sqrt(np.mean(z**2)) < 1.35
    assert errors_from(1.1 * formula.risk - tested.risk, 0) > 4.5


POSTERIORS = [
    {"d": 4, **AR1, "prior": 0.3},
    {"d": 6, **AR1, "mechanism": "mar", "strength": 3.0},
    {"d": 4, "s": 3, "snr": 1.0, "prior": 0.3, "mechanism": "mnar", "strength": 2.0},
    {"d": 4, **LOGISTIC, "covariance": "ar1", "correlation": 0.7},
    {"d": 4, **LOGISTIC, "mechanism": "mar", "strength": 2.0},
    {"d": 2, "model": "balls"},
    {"d": 6, "model": "balls", "mechanism": "mar", "strength": 2.0},
    {"d": 6, "model": "balls", "eta": 0.7},
    {"d": 5, "model": "balls", "centers": "one_axis", "mechanism": "fixed"},
]


@pytest.mark.parametrize("keys", POSTERIORS)
def test_posteriors_are_calibrated_against_labels(keys):
    problem = Problem(cell_of(**{"eta": 0.4} | keys), 0)
    scores, labels = [], []
    for repetition in range(40):
        rows = rows_to_test_on(problem, repetition, 5000)
        scores.append(problem.setting(repetition).log_odds(rows))
        labels.append(rows.positive)
    scores, labels = np.concatenate(scores), np.concatenate(labels)
    assert (labels == (scores > 0))[np.isinf(scores)].all()
    unsure = np.isfinite(scores)
    scores, labels = scores[unsure], labels[unsure]
    for weight in (1, np.tanh(scores), np.sign(scores)):
        assert errors_from((labels - expit(scores)) * weight, 0) < 4
    assert errors_from((labels - expit(1.5 * scores)) * np.tanh(scores), 0) > 4


@pytest.mark.parametrize("keys", [{"d": 4, **AR1}, {"d": 4, **LOGISTIC}])
def test_without_a_known_posterior_labels_are_counted_and_bayes_columns_are_null(keys):
    keys = {"n": 100, "eta": 0.3, "mechanism": "mnar", "n_test": 500, **keys}
    row = rows_of(LogisticRegression(), **keys).iloc[0]
    assert not {"bayes_risk", "excess_risk", "approx_error", "probability_mse"} & set(row.index)
    problem = Problem(cell_of(**keys), 0)
    (rule,) = LogisticRegression().fit(draw_training(problem, [0]))
    rows = rows_to_test_on(problem, 0, 500)
    signs = np.sign(rule.predict(rows.x, rows.observed)[0]) * np.where(rows.positive, 1, -1)
    assert row.risk == pytest.approx(np.mean(1 - signs) / 2)


def shares(repetitions, **keys):
    return rows_of(
        Separability(), repetitions, model="balls", measure="separability", **keys
    ).separable


@pytest.mark.parametrize("p", [1.0, 2.0, 4.0])
def test_separability_of_equal_balls_reaches_its_limit(p):
    found = shares(2500, d=2000, eta=0.4, mechanism="fixed", radii="equal", norm=p, patterns=2)
    assert errors_from(found, 0.6 ** (1 / p)) < 4
    assert errors_from(found, 0.6 ** (1 / (2 * p))) > 4


@pytest.mark.parametrize("p", [1.0, 2.0, 5000.0])
def test_separability_along_one_axis(p):
    np.testing.assert_allclose(shares(20, d=2000, eta=0.3, centers="one_axis", norm=p), 0.7)


def test_separability_of_diagonal_centres():
    assert errors_from(shares(8000, d=100, eta=0.5, centers="diagonal"), 0.82486) < 4


@pytest.mark.parametrize(("d", "p"), [(4, 2.0), (15, 3.0), (4, 400.0)])
def test_separability_matches_a_plain_simulation(d, p):
    rng = np.random.default_rng(0)
    gap = np.abs(rng.standard_normal((400_000, d)))
    gap /= gap.max(axis=1, keepdims=True)
    seen = gap * (rng.random(gap.shape) >= 0.5)
    top = np.maximum(seen.max(axis=1), 1e-9)
    t = top * np.linalg.norm(seen / top[:, None], p, axis=1) / np.linalg.norm(gap, p, axis=1)
    expected = np.where(t < 0.5, 2 * t**2, 1 - 2 * (1 - t) ** 2).mean()
    assert errors_from(shares(3000, d=d, eta=0.5, norm=p), expected) < 4


@pytest.mark.parametrize("mechanism", ["mcar", "fixed", "mar"])
@pytest.mark.parametrize("shape", [AR1, EQUI, FILE])
def test_a_table_without_any_pattern_has_the_risk_of_a_guess(shape, mechanism):
    keys = shape | {"d": 14, "n": 1, "eta": 0.3, "prior": 0.5, "mechanism": mechanism}
    row = rows_of(SplitLDA(), **keys).iloc[0]
    assert (row.risk, row.fallback_share) == pytest.approx((0.5, 1))


@pytest.mark.parametrize("snr", [1e-140, 1e-160, 1e-200])
@pytest.mark.parametrize("prior", [0.5, 0.3])
@pytest.mark.parametrize(
    "keys",
    [
        {"covariance": "ar1", "correlation": 0.5},
        {"covariance": "equicorrelated", "correlation": 0.5},
        {"mechanism": "mnar"},
    ],
)
def test_a_signal_whose_square_underflows_leaves_bayes_to_guess(keys, prior, snr):
    for method in (Bayes(), LDA()):
        row = rows_of(method, d=13, n=20, eta=0.3, snr=snr, prior=prior, n_test=50, **keys).iloc[0]
        assert row.bayes_risk == pytest.approx(prior)
