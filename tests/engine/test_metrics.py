"""The built-in metrics against scikit-learn, a plain simulation and closed forms."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import expit, ndtr
from scipy.stats import binom
from sklearn import metrics as reference

from mcengine.engine.block import Job, compute
from mcengine.engine.methods.bayes import Bayes
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.methods.perceptron import Perceptron
from mcengine.engine.metrics.auc import area
from mcengine.engine.models.gaussian import Gaussian
from mcengine.engine.problem import Problem
from mcengine.engine.risk.fit import Fit
from mcengine.engine.training import draw_training
from mcengine.grid.catalog import Catalog
from tests.support.kernels import cell_of, errors_from, rows_to_test_on
from tests.support.runs import cli, run_here

ON_NEW_ROWS = ["auc", "balanced_error", "brier", "log_loss", "probability_mae"]
CORRELATED = {"d": 3, "n": 60, "eta": 0.4, "covariance": "ar1", "correlation": 0.5}
GAUSSIAN = CORRELATED | {"separation": 1.5, "prior": 0.3, "offset": 0.7}
LOGISTIC = CORRELATED | {"model": "logistic", "coefficients": (1.5, -1.0, 0.5)}


def measured(name, method, **keys):
    job = Job(method, Catalog().find("metric", name))
    return compute(Problem(cell_of(**keys), 0), [job], [0])[0][0]["value"]


def fitted(method, **keys):
    problem = Problem(cell_of(**keys), 0)
    (rule,) = method.fit(draw_training(problem, [0]))
    return Fit(rule, problem, problem.setting(0), 0, 0)


def by_scikit_learn(fit, rows):
    (scores, probability), y = fit.predict(rows), rows.positive
    says_yes = (1 + np.sign(scores)) / 2
    values = {
        "auc": reference.roc_auc_score(y, scores),
        "balanced_error": ((1 - says_yes[y]).mean() + says_yes[~y].mean()) / 2,
        "brier": reference.brier_score_loss(y, probability),
        "log_loss": reference.log_loss(y, probability),
    }
    if fit.setting.knows_posterior:
        values["probability_mae"] = np.abs(probability - expit(fit.setting.log_odds(rows))).mean()
    return values


@pytest.mark.parametrize("keys", [GAUSSIAN, LOGISTIC], ids=["gaussian", "logistic"])
@pytest.mark.parametrize("method", [Bayes(), LDA(), LogisticRegression(impute="zero")], ids=str)
def test_formulas_and_weighted_test_sets_agree_with_a_plain_simulation(keys, method):
    fit, other = fitted(method, **keys), fitted(LogisticRegression(min_count=10), **keys)
    batches = [rows_to_test_on(fit.problem, seed, 8000) for seed in range(1, 9)]
    plain, wrong = ([by_scikit_learn(each, rows) for rows in batches] for each in (fit, other))
    for name in ON_NEW_ROWS:
        sample = [each[name] for each in plain]
        for evaluation in ("auto", "test_set"):
            value = measured(name, method, evaluation=evaluation, n_test=120_000, **keys)
            if np.any(sample):
                assert errors_from(sample, value) < 5, (name, evaluation)
            else:
                assert value == 0
        assert errors_from([each[name] for each in wrong], value) > 5, name


@pytest.mark.parametrize(
    ("keys", "names"), [(GAUSSIAN, ON_NEW_ROWS), (LOGISTIC, ON_NEW_ROWS[1:4])], ids=str
)
def test_a_formula_needs_no_test_set(keys, names):
    for name in names:
        few, many = (measured(name, LDA(), n_test=count, **keys) for count in (2, 100))
        assert few == many


def test_without_a_truth_the_values_are_those_of_scikit_learn():
    keys = GAUSSIAN | {"mechanism": "mnar", "n_test": 500}
    fit = fitted(LDA(), **keys)
    expected = by_scikit_learn(fit, rows_to_test_on(fit.problem, 0, 500))
    assert {name: measured(name, LDA(), **keys) for name in expected} == pytest.approx(expected)
    assert measured("probability_mae", LDA(), **keys) is None


def test_the_area_counts_ties_as_half_and_no_row_against_itself():
    rng = np.random.default_rng(0)
    scores, p = rng.integers(0, 4, 30), rng.random(30)
    pairs = np.outer(p, 1 - p) * (1 - np.eye(30))
    ahead = (1 + np.sign(scores[:, None] - scores)) / 2
    assert area(scores, p, 1 - p) == pytest.approx(np.average(ahead, weights=pairs))
    assert area(scores, np.ones(30), np.zeros(30)) is None


def test_closed_forms_of_the_bayes_rule():
    keys = {"d": 4, "separation": 2.0, "prior": 0.2}
    assert measured("auc", Bayes(), **keys) == pytest.approx(ndtr(2 / np.sqrt(2)))
    blind = keys | {"eta": 1.0}
    assert measured("auc", Bayes(), **blind) == measured("balanced_error", Bayes(), **blind) == 0.5
    assert measured("brier", Bayes(), **blind) == pytest.approx(0.2 * 0.8)
    entropy = -0.2 * np.log(0.2) - 0.8 * np.log(0.8)
    assert measured("log_loss", Bayes(), **blind) == pytest.approx(entropy)


def test_the_balanced_error_is_exact_at_a_large_d():
    seen, shift = np.arange(1, 201), np.log(0.1 / 0.9)
    distance = 0.2 * np.sqrt(seen)
    errors = ndtr(-distance / 2 - shift / distance) + ndtr(-distance / 2 + shift / distance)
    value = measured("balanced_error", Bayes(), d=200, snr=0.2, eta=0.5, prior=0.1, n_test=2)
    assert value == pytest.approx(binom.pmf(seen, 200, 0.5) @ errors / 2, rel=1e-7)


def test_a_perceptron_is_ranked_by_its_scores_and_has_no_probabilities():
    keys = GAUSSIAN | {"eta": 0.0}
    weights, classes = (
        (fit := fitted(Perceptron(), **keys)).complete_weights(),
        fit.setting.population,
    )
    spread = np.sqrt(2 * classes.covariance.quadratic(weights[None])[0])
    assert measured("auc", Perceptron(), **keys) == pytest.approx(
        ndtr(weights @ classes.delta / spread)
    )
    assert {measured(name, Perceptron(), **keys) for name in ON_NEW_ROWS[2:]} == {None}


def test_the_coefficients_are_those_of_the_complete_pattern():
    weights = fitted(LogisticRegression(), **LOGISTIC).complete_weights()
    expected = np.mean((weights - LOGISTIC["coefficients"]) ** 2)
    assert measured("coefficient_mse", LogisticRegression(), **LOGISTIC) == pytest.approx(expected)
    assert measured("coefficient_mse", Bayes(), **LOGISTIC) == 0
    assert measured("coefficient_mse", LDA(), d=3, n=20, model="balls") is None


def test_the_time_of_a_fit_leaves_out_the_drawing(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "process_time", lambda: clock[0])

    @dataclass(frozen=True)
    class SlowModel(Gaussian):
        def population(self, cell, stream):
            classes = super().population(replace(cell, model=Gaussian()), stream)
            draw = classes.draw

            def slow_draw(rng, rows):
                clock[0] += 100
                return draw(rng, rows)

            classes.draw = slow_draw
            return classes

    @dataclass(frozen=True)
    class SlowMethod(LDA):
        def fit(self, training):
            clock[0] += 3
            return super().fit(training)

    assert measured("fit_seconds", SlowMethod(), model=SlowModel(), **GAUSSIAN) == 3
    assert clock[0] > 100


LABELS_ALONE = """
import numpy as np
from mcengine import plugin

class Signs:
    def predict(self, X):
        return np.where(np.nansum(X, axis=1) > 0, 1, -1)

@plugin.method
def signs(X, y):
    return Signs()
"""


def test_a_study_pairs_the_metrics_and_says_which_are_null(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(LABELS_ALONE)
    grid = GAUSSIAN | {"plugins": ["mine.py"], "repetitions": 5, "n_test": 200}
    grid["methods"] = ["bayes", "lda", "perceptron", "signs"]
    grid["metrics"] = [*ON_NEW_ROWS, "coefficient_mse", "fit_seconds"]
    study = run_here(grid, "out")
    notices = capsys.readouterr().err
    assert "auc is null for signs. It needs scores" in notices
    assert "brier is null for perceptron, signs. It needs" in notices
    assert "balanced_error" not in notices
    rows = study.rows().set_index(["method", "repetition"])
    difference = study.compare("lda", "bayes", metric="auc").difference.item()
    assert difference == pytest.approx((rows.auc["lda"] - rows.auc["bayes"]).mean())
    assert difference < 0 < rows.fit_seconds["lda"].min()
    assert cli("replay", "out").returncode == 0


def test_equal_rules_have_one_log_loss_however_sure_they_are(tmp_path):
    grid = {"methods": ["logistic", "em_logistic"], "metrics": "log_loss", "d": 10, "n": 20}
    grid |= {"eta": 0, "separation": 2, "evaluation": "test_set", "n_test": 500, "repetitions": 6}
    losses = run_here(grid, tmp_path).rows().log_loss.to_numpy()
    np.testing.assert_allclose(losses[:6], losses[6:], rtol=0.01)
