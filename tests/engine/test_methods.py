import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model

from mcengine.engine.block import Job, compute
from mcengine.engine.covariances import Diagonal
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.methods.majority import Majority
from mcengine.engine.methods.perceptron import Perceptron
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.engine.methods.split_lda import SplitLDA
from mcengine.engine.populations.base import Sample
from mcengine.engine.problem import Problem
from mcengine.engine.rules import Rule
from mcengine.engine.training import GivenSamples, Truth, draw_training
from mcengine.grid.catalog import Catalog
from mcengine.tasks.forecast import expected_fallback
from tests.support.kernels import cell_of, errors_from, is_separated, rows_of

VARIANTS = [
    LDA(covariance_estimate="estimated"),
    LDA(covariance_estimate="diagonal", impute="mean"),
    SparseLDA(target="difference", covariance_estimate="estimated"),
    SplitLDA(covariance_estimate="diagonal"),
    SplitLDA(covariance_estimate="estimated", min_count=5),
    Perceptron(impute="zero"),
    LogisticRegression(impute="mean"),
]
EVERY_METHOD = Catalog().every(Method) + VARIANTS
CELLS = [
    {"d": 4, "n": 300, "eta": 0.2, "separation": 3.0},
    {"d": 15, "n": 60, "eta": 0.1, "separation": 3.0, "covariance": "ar1", "correlation": -0.5},
    {"d": 3, "n": 1, "eta": 0.5, "snr": 1.0},
    {"d": 1, "n": 2, "eta": 0.0, "snr": 50.0, "prior": 0.1},
    {"d": 3, "n": 20, "eta": 1.0, "snr": 1.0, "prior": 0.3},
    {"d": 4, "n": 100, "eta": 0.3, "snr": 1.0, "mechanism": "mnar", "sigma": 1e3, "offset": 1e6}
    | {"evaluation": "test_set"},
    {"d": 4, "n": 100, "eta": 0.3, "model": "logistic", "beta": 2.0, "mechanism": "mar"},
    {"d": 3, "n": 100, "eta": 0.3, "model": "balls", "mechanism": "fixed"},
]


@pytest.mark.parametrize("method", EVERY_METHOD, ids=lambda method: method.stored_name)
def test_every_method_keeps_the_contract(method):
    for keys in CELLS:
        problem = Problem(cell_of(n_test=400, **keys), 0)
        if method.refusal(problem.cell):
            continue
        (alone,) = compute(problem, [Job(method)], range(6))
        rows = pd.DataFrame(alone)
        numbers = rows.drop(columns="evaluated_by")
        assert np.isfinite(numbers.to_numpy(float)).all()
        assert rows.risk.between(0, 1 + 1e-12).all()
        np.testing.assert_allclose(rows.risk - rows.bayes_risk, rows.excess_risk, atol=1e-12)
        crowd = [Job(Perceptron(epochs=3)), Job(method), Job(SparseLDA(scale=0.1))]
        assert compute(problem, crowd, range(6))[1] == alone
        single = pd.DataFrame(compute(problem, [Job(method)], [4])[0])[numbers.columns]
        np.testing.assert_allclose(single.iloc[0], numbers.iloc[4], rtol=1e-7, atol=1e-9)
    # A method with a threshold needs more rows before it uses them.
    risks = (rows_of(method, 6, **CELLS[0] | {"n": n}).risk.mean() for n in (300, 30_000))
    assert method.name == "majority" or any(risk < 0.2 for risk in risks)


def served(methods, cells):
    return [
        pytest.param(method, keys, id=f"{method.stored_name}-{number}")
        for method in methods
        for number, keys in enumerate(cells)
        if not method.refusal(cell_of(**keys))
    ]


def errors_from_counted_labels(method, keys, stored_risks=None):
    """How far the stored risks lie from the share of new rows that the rules really get wrong."""
    problem, rng, rows = Problem(cell_of(**keys), 0), np.random.default_rng(1), 20_000
    if stored_risks is None:
        stored_risks = rows_of(method, 2, patterns=2000, **keys).risk
    counted = []
    for repetition, rule in enumerate(method.fit(draw_training(problem, range(2)))):
        setting = problem.setting(repetition)
        test = setting.population.sample(rng, rows, setting.gaps)
        scores = (
            setting.log_odds(test) if method.optimal else rule.predict(test.x, test.observed)[0]
        )
        counted.append(np.mean(1 - np.sign(scores) * np.where(test.positive, 1, -1)) / 2)
    return np.abs(stored_risks - np.array(counted)).max() / np.sqrt(0.25 / rows)


@pytest.mark.parametrize(
    ("method", "keys"), served(EVERY_METHOD, [*CELLS[:2], CELLS[6] | {"mechanism": "fixed"}])
)
def test_each_risk_by_formula_is_that_of_a_test_set(method, keys):
    assert errors_from_counted_labels(method, keys) < 4.5


class AlwaysPositive(Method):
    name = "always_positive"

    class Answer(Rule):
        def predict(self, x, observed):
            return np.ones(len(x)), None

    def fit(self, training):
        return [self.Answer(gives_probability=False)] * len(training)


def test_a_rule_that_no_formula_knows_gets_a_test_set_and_not_the_bayes_risk():
    rows = rows_of(AlwaysPositive(), 2, **CELLS[0])
    assert set(rows.evaluated_by) == {"test_set"}
    np.testing.assert_allclose(rows.risk, 0.5, atol=0.02)
    assert errors_from_counted_labels(AlwaysPositive(), CELLS[0], rows.bayes_risk) > 4.5


@pytest.mark.parametrize(("method", "keys"), served(EVERY_METHOD[1:], [CELLS[0], *CELLS[5:]]))
def test_no_method_beats_the_bayes_rule_on_counted_labels(method, keys):
    problem, rng, gaps = Problem(cell_of(**keys | {"n": 600}), 0), np.random.default_rng(0), []
    for repetition, rule in enumerate(method.fit(draw_training(problem, range(3)))):
        setting = problem.setting(repetition)
        rows = setting.population.sample(rng, 4000, setting.gaps)
        own, best = rule.predict(rows.x, rows.observed)[0] > 0, setting.log_odds(rows) > 0
        gaps += [1.0 * (own != rows.positive) - (best != rows.positive)]
    gaps = np.concatenate(gaps)
    assert gaps.mean() >= -4 * gaps.std() / np.sqrt(len(gaps))


def each_pattern(method, repetitions=3, **keys):
    training = draw_training(Problem(cell_of(**keys), 2), range(repetitions))
    for rows, rule in zip(training.rows, method.fit(training), strict=True):
        fitted = 0
        for pattern in np.unique(rows.observed, axis=0):
            own = (rows.observed == pattern).all(axis=1)
            y = np.where(rows.positive[own], 1, -1)
            (weights,), (bias,) = rule.coefficients(pattern[None])
            flags = {name: flag[0] for name, flag in rule.flags(pattern[None]).items()}
            assert flags["fallback_share"] == (len(set(y)) < 2 or len(y) < method.min_count)
            assert not weights[~pattern].any()
            if flags["fallback_share"]:
                assert not weights.any()
                assert 1 / (1 + np.exp(-bias)) == pytest.approx(rows.positive.mean())
            else:
                fitted += 1
                yield rows.x[own][:, pattern], y, weights[pattern], bias, flags
        assert fitted == len(rule.patterns) > 0


def sequential_perceptron(x, y, epochs):
    weights, bias = np.zeros(x.shape[1]), 0.0
    for _ in range(epochs):
        clean = True
        for row, label in zip(x, y, strict=True):
            if label * (weights @ row + bias) <= 0:
                weights, bias, clean = weights + label * row, bias + label, False
        if clean:
            break
    return weights, bias, clean


@pytest.mark.parametrize(
    ("epochs", "keys"),
    [
        (50, {"d": 4, "n": 900, "eta": 0.3, "model": "balls"}),
        (7, {"d": 3, "n": 1500, "eta": 0.4, "snr": 1.0}),
        (2, {"d": 6, "n": 200, "eta": 0.3, "snr": 3.0}),
        (1, {"d": 2, "n": 50, "eta": 0.3, "snr": 3.0}),
        (9, {"d": 3, "n": 4000, "eta": 0.001, "snr": 1.0}),
        (20, {"d": 200, "n": 600, "eta": 0.003, "snr": 0.3}),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_the_perceptron_is_the_sequential_one(epochs, keys, compiled, monkeypatch):
    if compiled:  # Every segment is then handed over at once.
        monkeypatch.setattr("mcengine.engine.methods.perceptron._STEP_ENTRIES", 1e12)
    for x, y, weights, bias, flags in each_pattern(Perceptron(epochs=epochs), 2, **keys):
        expected, expected_bias, clean = sequential_perceptron(x, y, epochs)
        np.testing.assert_array_equal(weights, expected)
        assert (bias, flags["unconverged_share"]) == (expected_bias, not clean)


@pytest.mark.parametrize(("ridge", "snr"), [(1e-6, 0.7), (1e-6, 6.0), (2.0, 1.0)])
def test_logistic_fits_match_scikit_learn(ridge, snr):
    method = LogisticRegression(ridge=ridge, min_count=3)
    for x, y, weights, bias, flags in each_pattern(method, 2, d=4, n=500, eta=0.4, snr=snr):
        assert flags["unconverged_share"] == (ridge < 1 and is_separated(x, y))
        if x.shape[1] == 0:
            assert bias == pytest.approx(np.log(np.sum(y > 0) / np.sum(y < 0)), abs=1e-9)
            continue
        oracle = linear_model.LogisticRegression(
            C=1 / ridge, solver="newton-cholesky", tol=1e-14, max_iter=1000
        ).fit(x, y)
        expected = np.append(oracle.coef_, oracle.intercept_)
        np.testing.assert_allclose(np.append(weights, bias), expected, rtol=1e-5, atol=1e-6)


def test_split_lda_uses_the_rows_of_each_pattern_alone():
    keys = {"d": 3, "n": 300, "eta": 0.4, "snr": 1.0, "sigma": 2.0, "mechanism": "mnar"}
    for x, y, weights, bias, _ in each_pattern(SplitLDA(), **keys):
        plus, minus = x[y > 0].mean(axis=0), x[y < 0].mean(axis=0)
        np.testing.assert_allclose(weights, (plus - minus) / 4)
        odds = np.log(np.sum(y > 0) / np.sum(y < 0))
        assert bias == pytest.approx(odds - weights @ (plus + minus) / 2)


def test_estimated_covariances_approach_the_true_one():
    keys = {"d": 4, "n": 200_000, "eta": 0.3, "snr": 0.6, "covariance": "ar1", "correlation": 0.8}
    keys |= {"signs": "alternating", "prior": 0.3}
    for method in (LDA(covariance_estimate="estimated"), SplitLDA(covariance_estimate="estimated")):
        assert rows_of(method, 2, **keys).excess_risk.max() < 1e-4
    assert rows_of(LDA(covariance_estimate="diagonal"), 2, **keys).excess_risk.min() > 1e-3


def test_thresholding_keeps_negative_means_and_the_difference_survives_an_offset():
    keys = {"d": 200, "s": 4, "n": 4000, "eta": 0.3, "snr": 1.5, "signs": "alternating"}
    assert rows_of(SparseLDA(), 9, **keys).n_selected.median() == 4
    assert rows_of(SparseLDA(), 9, **keys, offset=3.0).n_selected.median() == 200
    assert rows_of(SparseLDA(target="difference"), 9, **keys, offset=3.0).n_selected.median() == 4


@pytest.mark.parametrize("impute", ["zero", "mean"])
def test_imputation_is_one_fit_to_the_filled_rows(impute):
    training = draw_training(Problem(cell_of(d=4, n=200, eta=0.3, snr=1.0, offset=2.0), 0), [0])
    (rows,) = training.rows
    gapped = np.where(rows.observed, rows.x, np.nan)
    filled = np.where(rows.observed, rows.x, np.nanmean(gapped, axis=0) * (impute == "mean"))
    oracle = linear_model.LogisticRegression(tol=1e-12, solver="newton-cholesky")
    expected = oracle.fit(filled, rows.positive).decision_function(filled)
    (rule,) = LogisticRegression(ridge=1.0, impute=impute).fit(training)
    np.testing.assert_allclose(rule.predict(rows.x, rows.observed)[0], expected, atol=1e-7)


def test_the_majority_errs_on_the_class_that_was_rarer_in_training():
    keys = {"d": 3, "n": 4, "eta": 0.3, "snr": 1.0, "prior": 0.3}
    training = draw_training(Problem(cell_of(**keys), 0), range(40))
    positives = [rows.positive.sum() for rows in training.rows]
    assert {1, 2, 3} <= set(positives)
    expected = np.array([0.3, 0.3, 0.5, 0.7, 0.7])[positives]
    np.testing.assert_allclose(rows_of(Majority(), 40, **keys).risk, expected, rtol=1e-7)


def test_a_mean_that_was_never_seen_is_zero():
    x, observed = np.array([[4.0, 0.0], [1.0, 6.0]]), np.array([[True, False], [True, True]])
    training = GivenSamples(
        [Sample(x, observed, np.array([True, False]))],
        Truth([Diagonal(np.ones(2))], np.array([0.5])),
    )
    (rule,) = LDA().fit(training)
    assert (rule.weights.tolist(), rule.centre.tolist()) == ([3, -6], [2.5, 3])


@pytest.mark.parametrize("keys", [{"d": 8, "n": 300}, {"d": 9, "n": 100, "mechanism": "fixed"}])
def test_the_forecast_of_the_fallback_share(keys):
    keys = {"eta": 0.3, "snr": 1.0, "prior": 0.3, **keys}
    measured = rows_of(SplitLDA(), 100, **keys).fallback_share
    assert errors_from(measured, expected_fallback(cell_of(**keys), 2)) < 4
