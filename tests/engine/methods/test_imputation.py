import warnings

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mcengine.engine.arrays import with_nan
from mcengine.engine.covariances import Diagonal
from mcengine.engine.fitting.chained import Donors, pull_back, run_chains
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.populations.base import Sample
from mcengine.engine.training import GivenSamples, Truth
from tests.support.gappy import logistic_rows

ROWS, NEW = logistic_rows(1000, 4, 0.25), logistic_rows(200, 4, 0.4, seed=1)


def scores_of(method, rows=ROWS):
    return method.fit(GivenSamples([rows]))[0].predict(NEW.x, NEW.observed)[0]


def scores_of_pipeline(*steps):
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(*steps).fit(with_nan(ROWS.x, ROWS.observed), ROWS.positive)
    return pipeline.decision_function(with_nan(NEW.x, NEW.observed))


def logistic():
    return linear_model.LogisticRegression(C=1e6, solver="newton-cholesky", tol=1e-10)


@pytest.mark.parametrize(("impute", "strategy"), [("mean", "mean"), ("zero", "constant")])
def test_the_mask_is_the_indicator_of_scikit_learn(impute, strategy):
    imputer = SimpleImputer(strategy=strategy, add_indicator=True)
    ours = scores_of(LogisticRegression(impute=impute, mask=True))
    assert ours == pytest.approx(scores_of_pipeline(imputer, logistic()), abs=1e-6)
    theirs = scores_of_pipeline(imputer, LinearDiscriminantAnalysis(solver="lsqr"))
    assert scores_of(LDA(impute=impute, mask=True)) == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize("mask", [False, True])
def test_iterative_imputation_is_that_of_scikit_learn(mask):
    imputer = IterativeImputer(imputation_order="roman", tol=0, add_indicator=mask)
    theirs = scores_of_pipeline(StandardScaler(), imputer, logistic())
    # Its penalties are found anew in each step, and ours follow from sweep to sweep.
    expected = pytest.approx(theirs, abs=0.02)
    assert scores_of(LogisticRegression(impute="iterative", mask=mask)) == expected
    assert scores_of(LogisticRegression(impute="mean", mask=mask)) != expected


def test_sweeps_do_not_learn_their_own_fills():
    """With ten rows for each column, the fills stay near the true conditional means."""
    rng, d = np.random.default_rng(0), 20
    sigma = 0.65 ** np.abs(np.subtract.outer(np.arange(d), np.arange(d)))
    x, observed = rng.multivariate_normal(np.zeros(d), sigma, 200), rng.random((200, d)) > 0.25
    best = [
        sigma[:, o] @ np.linalg.solve(sigma[o][:, o], row[o])
        for row, o in zip(x, observed, strict=True)
    ]
    ours = run_chains((x * observed)[None], observed[None], sweeps=10).filled[0]
    with warnings.catch_warnings(action="ignore"):
        theirs = IterativeImputer().fit_transform(with_nan(x, observed))
    assert np.mean((ours - best) ** 2) < np.mean((theirs - best) ** 2) / 2


def test_the_pulled_back_weights_repeat_the_chain_on_its_own_rows():
    rows, weights = logistic_rows(50, 6, 0.4), np.arange(6.0) - 2
    chains = run_chains(rows.x[None], rows.observed[None], sweeps=3)
    pulled, offsets = pull_back(chains.regressions[0], weights, rows.observed)
    assert (pulled * rows.x).sum(axis=1) + offsets == pytest.approx(chains.filled[0] @ weights)
    assert not pulled[~rows.observed].any()


def test_a_chain_that_still_moves_is_reported():
    data_sets = [logistic_rows(30, 8, 0.6, seed) for seed in range(20)]
    rules = LDA(impute="iterative").fit(GivenSamples(data_sets))
    assert any(rule.facts["unconverged_share"] for rule in rules)
    assert LDA(impute="iterative").fit(GivenSamples([ROWS]))[0].facts["unconverged_share"] == 0


def test_drop_fits_the_complete_rows_and_fills_new_ones_with_the_means():
    complete = ROWS.take(ROWS.observed.all(axis=1))
    filled = np.where(NEW.observed, NEW.x, np.nanmean(with_nan(ROWS.x, ROWS.observed), axis=0))
    theirs = logistic().fit(complete.x, complete.positive).decision_function(filled)
    assert scores_of(LogisticRegression(impute="drop")) == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize("kind", [LDA, LogisticRegression])
def test_drop_falls_back_to_the_majority_without_complete_rows(kind):
    observed = ~np.eye(4, dtype=bool)
    rows = Sample(observed * 1.0, observed, np.array([True, True, True, False]))
    (rule,) = kind(impute="drop").fit(GivenSamples([rows]))
    assert rule.predict(NEW.x, NEW.observed)[1] == pytest.approx(0.75)
    assert rule.facts["fallback_share"] == 1


def test_imputed_lda_estimates_the_covariance_of_the_filled_rows():
    told = GivenSamples([ROWS], Truth([Diagonal(np.ones(4))], np.array([0.9])))
    (rule,) = LDA(impute="mean").fit(told)
    theirs = scores_of_pipeline(SimpleImputer(), LinearDiscriminantAnalysis(solver="lsqr"))
    assert rule.predict(NEW.x, NEW.observed)[0] == pytest.approx(theirs, abs=1e-6)


def test_only_an_lda_that_is_given_the_truth_says_so():
    assert "true covariance and prior" in LDA().in_words
    assert "true" not in LDA("estimated").in_words + LDA(impute="mean").in_words


@pytest.mark.parametrize("eta", [0.0, 0.3, 0.9])
def test_many_rows_are_filled_as_by_sweeping_each_of_them(eta, monkeypatch):
    rows = [logistic_rows(2100, 5, eta, seed) for seed in range(2)]
    start, observed = np.array([r.x for r in rows]), np.array([r.observed for r in rows])
    start[1, :, :2], observed[1, :, 0] = 0.0, False  # One column is empty, and one constant.
    monkeypatch.setattr("mcengine.engine.fitting.chained._FEWEST_ROWS", 0)
    by_patterns = run_chains(start, observed, sweeps=3)
    monkeypatch.setattr("mcengine.engine.fitting.chained._FEWEST_ROWS", np.inf)
    for name, expected in vars(run_chains(start, observed, sweeps=3)).items():
        # Sweeps amplify rounding where most entries are filled.
        np.testing.assert_allclose(getattr(by_patterns, name), expected, rtol=0, atol=1e-7)
    assert np.array_equal(by_patterns.filled[observed], start[observed])
    assert not by_patterns.filled[1, :, :2].any()


@pytest.mark.parametrize("count", [1, 4, 5, 6, 40])
def test_a_gap_copies_each_of_its_five_nearest_donors_equally_often(count):
    rng = np.random.default_rng(count)
    predictions, wanted = rng.standard_normal((8, count)), rng.normal(0, 2, (8, 1))
    drawn = Donors.of(np.arange(count), predictions, rng).draw(wanted.repeat(2000, axis=1), rng)
    for own, distances in zip(drawn, np.abs(predictions - wanted), strict=True):
        donors, times = np.unique(own, return_counts=True)
        assert set(donors) == set(distances.argsort()[:5])
        assert times / 2000 == pytest.approx(1 / min(count, 5), abs=0.04)


def test_matching_keeps_the_law_of_a_skewed_column_that_nothing_predicts():
    rng = np.random.default_rng(0)
    x, observed = rng.exponential(size=(400, 4)) - 1, rng.random((400, 4)) > 0.3
    start, masks = np.tile(x * observed, (20, 1, 1)), np.tile(observed, (20, 1, 1))
    matched, normal = (run_chains(start, masks, 5, rng, each).filled for each in (True, False))
    seen, gaps = x[observed[:, 0], 0], ~observed[:, 0]
    assert np.isin(matched[:, gaps, 0], seen).all()
    assert not np.isin(normal[:, gaps, 0], seen).any()
    # Five donors that took all the gaps would miss the mean by 0.45.
    assert np.sqrt(np.mean((matched[:, gaps, 0].mean(axis=1) - seen.mean()) ** 2)) < 0.25
