import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import check_estimator

from mcengine.engine.methods.em_lda import EMLDA
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.estimators import PatternLDA, SparsePatternLDA
from tests.support.estimators import sample, scores_in_the_grid


@pytest.mark.parametrize("kind", [PatternLDA, SparsePatternLDA])
def test_more_columns_than_rows(kind):
    assert kind().fit(*sample(40, 150, gap=4)).score(*sample(400, 150, seed=1, gap=4)) > 0.9


def test_pairwise_covariances_that_are_not_positive_definite():
    # Pairs are seen apart, with correlations +1, +1 and −1, which no matrix has.
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    z, x = rng.standard_normal(600), np.full((600, 3), np.nan)
    for rows, (i, j, sign) in zip(
        np.split(np.arange(600), 3), [(0, 1, 1), (1, 2, 1), (0, 2, -1)], strict=True
    ):
        x[rows, i], x[rows, j] = z[rows], sign * z[rows]
    x += 4 * y[:, None]
    assert np.linalg.eigvalsh(pd.DataFrame(x[y == 0]).cov())[0] < -0.5
    assert PatternLDA().fit(x, y).score(*sample(d=3, eta=0, gap=4)) > 0.97


def test_on_complete_data_it_is_scikit_learns_lda():
    x, y = load_breast_cancer(return_X_y=True)
    ours, theirs = PatternLDA().fit(x, y), LinearDiscriminantAnalysis().fit(x, y)
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(x), atol=1e-6)


@pytest.mark.parametrize("estimate", ["estimated", "em"])
def test_on_three_complete_classes_it_is_scikit_learns_lda(estimate):
    x, y = load_wine(return_X_y=True)
    ours, theirs = PatternLDA(estimate).fit(x, y), LinearDiscriminantAnalysis().fit(x, y)
    # EM always adds 1e-8 of each variance, to stay invertible.
    tolerance = {"estimated": 1e-9, "em": 1e-5}[estimate]
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=tolerance)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=tolerance)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=tolerance)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (PatternLDA(), LDA("estimated")),
        (PatternLDA("em"), EMLDA()),
        (PatternLDA("diagonal"), LDA("diagonal")),
        (
            SparsePatternLDA(2.0, "difference", "diagonal"),
            SparseLDA("diagonal", target="difference"),
        ),
        (SparsePatternLDA(1.0, "means", "estimated"), SparseLDA("estimated", 1.0, "means")),
    ],
)
def test_where_nothing_needs_repair_it_is_the_grids_method(estimator, method):
    x, y = sample(301, d=8)
    x[100:, 5] = np.nan
    scores = estimator.fit(x, y).decision_function(x)
    np.testing.assert_allclose(scores, scores_in_the_grid(method, x, y), atol=1e-9)


def twins(n, rng):
    """Four columns with the correlation 0.98. The signal is in a difference, and Bayes has 0.10."""
    y = rng.integers(0, 2, n)
    x = rng.multivariate_normal(np.zeros(4), 0.98 + 0.02 * np.eye(4), n)
    x[:, 0] += y * 3 * 0.02**0.5
    return x, y


@pytest.mark.parametrize(
    "shares_seen", [[0.05] * 5, [0.05] * 2, [0.002] * 60, [0.5] * 20, np.linspace(0.01, 0.99, 20)]
)
def test_rare_columns_of_noise_do_not_mislead(shares_seen):
    rng = np.random.default_rng(0)
    x, y = twins(4000, rng)
    noise = rng.standard_normal((4000, len(shares_seen)))
    x = np.column_stack([x, np.where(rng.random(noise.shape) < shares_seen, noise, np.nan)])
    fitted, without = PatternLDA().fit(x[:2000], y[:2000]), PatternLDA().fit(x[:2000, :4], y[:2000])
    best = without.score(x[2000:, :4], y[2000:])
    assert fitted.score(x[2000:], y[2000:]) > best - 0.015
    assert np.mean((scores_in_the_grid(LDA("estimated"), x, y) > 0) == y) > best - 0.015
    x[:, 4:] = np.nan
    np.testing.assert_allclose(
        fitted.decision_function(x), without.decision_function(x[:, :4]), atol=1e-8
    )


def test_em_is_right_where_gaps_depend_on_observed_values():
    rng, y = np.random.default_rng(0), np.arange(20_000) % 2
    x = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], len(y)) + np.outer(y, [1, 0])
    x[x[:, 0] > 0.5, 1] = np.nan
    truth = np.array([[1, -0.8]]) / 0.36
    assert np.abs(PatternLDA("em").fit(x, y).coef_ - truth).max() < 0.2
    assert np.abs(PatternLDA().fit(x, y).coef_ - truth).max() > 0.5


def test_em_passes_scikit_learns_checks():
    check_estimator(PatternLDA("em"), on_skip=None)


def test_a_rare_column_that_tells_the_class_is_used():
    rng = np.random.default_rng(0)
    x, y = twins(2000, rng)
    seen = rng.random(2000) < 0.05
    x = np.column_stack([x, np.where(seen, rng.standard_normal(2000) + 8 * y, np.nan)])
    fitted = PatternLDA().fit(x[:1000], y[:1000])
    assert fitted.score(x[1000:][seen[1000:]], y[1000:][seen[1000:]]) == 1


def test_the_sparse_rule_uses_correlations_only_where_they_help():
    x, y = twins(2000, np.random.default_rng(0))
    assert SparsePatternLDA(covariance_estimate="diagonal").fit(x, y).score(x, y) < 0.65
    assert SparsePatternLDA().fit(x, y).score(x, y) > 0.88
    independent = SparsePatternLDA().fit(*sample(100, d=200, gap=1.5))
    assert independent.covariance_estimate_ == "diagonal"
    assert independent.support_.sum() < 10


def test_a_column_that_parts_any_two_classes_is_kept():
    x, y = sample(300, d=100, classes=3)
    x[:, 50] += 2 * (y == 2)
    assert np.flatnonzero(SparsePatternLDA(2.0).fit(x, y).support_).tolist() == [0, 1, 2, 3, 50]


def test_the_fitted_attributes_are_scikit_learns():
    x, y = load_wine(return_X_y=True)
    x = np.column_stack([x, np.full(len(x), 7.0)])
    theirs = LinearDiscriminantAnalysis(store_covariance=True).fit(x, y)
    for ours in (PatternLDA().fit(x, y), SparsePatternLDA(0, "difference", "estimated").fit(x, y)):
        for name in ("priors_", "means_", "covariance_"):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_any_small_table_gives_probabilities(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(3, 40), rng.integers(1, 12)
    x = rng.integers(0, 3, (n, d)) @ rng.integers(-1, 2, (d, d)).astype(float)
    x[rng.random((n, d)) < rng.random(d) ** 2] = np.nan
    fitted = PatternLDA().fit(x, np.arange(n) % 3, sample_weight=rng.lognormal(0, seed % 3, n))
    np.testing.assert_allclose(fitted.predict_proba(rng.normal(size=(5, d))).sum(axis=1), 1)


@pytest.mark.parametrize("kind", [PatternLDA, SparsePatternLDA])
def test_it_imputes_only_where_the_gaps_tell_the_class(kind):
    """A column copies another, except in class 1, where it is mostly missing."""
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    x = rng.exponential(size=(600, 1)) + [0, 0.1] * rng.standard_normal((600, 2)) + y[:, None]
    x[(y == 1) & (rng.random(600) < 0.9), 1] = np.nan
    filled = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    ours, theirs = kind().fit(x, y), LinearDiscriminantAnalysis().fit(filled, y)
    assert ours.covariance_estimate_ == "imputed"
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(filled))
    assert kind().fit(*sample(600, 5)).covariance_estimate_ != "imputed"


@pytest.mark.parametrize(("fewer", "estimate"), [(1, "estimated"), (2, "imputed")])
def test_imputing_must_save_over_half_a_point_however_few_the_rows(monkeypatch, fewer, estimate):
    errors = {"estimated": 40, "imputed": 40 - fewer}
    losses = {(0.0, name): np.tile(np.arange(200) < k, (2, 1)) * 1.0 for name, k in errors.items()}
    monkeypatch.setattr("mcengine.estimators.discriminant._held_out_losses", lambda *_: losses)
    assert PatternLDA().fit(*sample(200, 5)).covariance_estimate_ == estimate
