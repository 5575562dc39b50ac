import warnings

import numpy as np
import pytest
from misaem import SAEMLogisticRegression
from scipy.integrate import quad
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from mcengine.engine.fitting.ascent import maximise
from mcengine.engine.fitting.conditional import GapLayout
from mcengine.engine.fitting.logistic_em import fit_normal_logistic, log_mean_sigmoid
from mcengine.engine.fitting.normal_em import fit_normal_classes
from tests.support.gappy import by_pattern, chain, logistic_rows


def normal_log_density(deviations, covariance):
    distances = np.sum(deviations.T * np.linalg.solve(covariance, deviations.T))
    return -(distances + len(deviations) * np.linalg.slogdet(covariance)[1]) / 2


def covariance_from(entries, d):
    root = np.eye(d)
    root[np.tril_indices(d)] += entries
    return root @ root.T


@pytest.mark.parametrize(("d", "eta"), [(1, 0.5), (4, 0.5), (12, 0.5), (45, 0.6)])
def test_the_law_of_the_gaps_is_the_textbook_one(d, eta):
    rows, sigma, rng = logistic_rows(60, d, eta), chain(d, 0.7), np.random.default_rng(1)
    weights, direction = rng.random(60), rng.standard_normal(d)
    given = GapLayout(rows.observed, weights).complete(rows.x, sigma, direction)
    spread, likelihood = np.zeros((d, d)), 0.0
    for i, seen in enumerate(rows.observed):
        gain = np.linalg.solve(sigma[np.ix_(seen, seen)], sigma[seen]).T
        rest = sigma - gain @ sigma[seen]
        assert given.residuals[i] == pytest.approx(gain @ rows.x[i, seen], abs=1e-9)
        assert given.pulls[i] == pytest.approx(rest @ direction, abs=1e-9)
        spread += weights[i] * rest
        likelihood += weights[i] * normal_log_density(rows.x[[i]][:, seen], sigma[seen][:, seen])
    assert given.spread == pytest.approx(spread, abs=1e-9)
    assert given.log_likelihood == pytest.approx(likelihood)


@pytest.mark.parametrize(("n", "eta", "regularised"), [(150, 0.3, False), (30, 0.55, True)])
def test_normal_classes_maximise_what_a_general_optimiser_maximises(n, eta, regularised):
    rows, labels = logistic_rows(n, 3, eta), np.arange(n) % 3
    fit = fit_normal_classes(rows.x, rows.observed, labels, 3)
    imagined = max(6 - rows.observed.all(axis=1).sum(), 0)
    assert fit.converged and (imagined > 0) == regularised
    gappy = np.where(rows.observed, rows.x, np.nan)
    start = np.array([np.nanmean(gappy[labels == k], axis=0) for k in range(3)])
    variances = np.nansum((gappy - start[labels]) ** 2, axis=0) / (rows.observed.sum(axis=0) - 3)
    patterns = list(by_pattern(rows.observed))

    def loss(point):
        deviations, sigma = rows.x - point[:9].reshape(3, 3)[labels], covariance_from(point[9:], 3)
        prior = np.linalg.slogdet(sigma)[1] + np.linalg.inv(sigma).diagonal() @ variances
        return imagined * prior / 2 - sum(
            normal_log_density(deviations[some][:, seen], sigma[seen][:, seen])
            for seen, some in patterns
        )

    best = minimize(loss, np.append(start, np.zeros(6))).x
    assert fit.means == pytest.approx(best[:9].reshape(3, 3), abs=2e-5)
    assert fit.covariance == pytest.approx(covariance_from(best[9:], 3), abs=2e-5)
    assert np.abs(fit.means - start).max() > 0.01


def test_the_logistic_fit_maximises_what_a_general_optimiser_maximises():
    rows, ridge = logistic_rows(150, 3, 0.3), 0.5
    nodes, masses = np.polynomial.hermite_e.hermegauss(60)
    signs, patterns = np.where(rows.positive, 1.0, -1.0), list(by_pattern(rows.observed))

    def loss(point):
        beta, mean, sigma = point[:3], point[4:7], covariance_from(point[7:], 3)
        total = ridge * beta @ beta / 2
        for seen, some in patterns:
            deviations, block = (rows.x - mean)[some][:, seen], sigma[seen][:, seen]
            gain = np.linalg.solve(block, sigma[seen] @ beta)
            spread = np.sqrt(max(beta @ sigma @ beta - gain @ block @ gain, 0))
            scores = (point[3] + beta @ mean + deviations @ gain)[:, None] + spread * nodes
            total -= np.log(expit(signs[some, None] * scores) @ masses / masses.sum()).sum()
            total -= normal_log_density(deviations, block)
        return total

    best = minimize(loss, np.zeros(13)).x
    fit = fit_normal_logistic(rows.x, rows.observed, rows.positive, ridge)
    assert fit.converged
    assert [*fit.coefficients, fit.intercept, *fit.mean] == pytest.approx(best[:7], abs=1e-4)
    assert fit.covariance == pytest.approx(covariance_from(best[7:], 3), abs=1e-4)


def test_without_gaps_both_are_the_fits_of_scikit_learn():
    rows = logistic_rows(200, 4, 0.0)
    ours = fit_normal_classes(rows.x, rows.observed, rows.positive, 2)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(rows.x, rows.positive)
    assert ours.means == pytest.approx(theirs.means_)
    assert ours.covariance == pytest.approx(theirs.covariance_, abs=1e-7)
    ours = fit_normal_logistic(rows.x, rows.observed, rows.positive, ridge=2.0)
    theirs = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12)
    assert ours.coefficients == pytest.approx(theirs.fit(rows.x, rows.positive).coef_[0], abs=1e-5)


def test_the_logistic_fit_is_that_of_misaem_within_its_noise():
    rows = logistic_rows(300, 3, 0.3)
    rows = rows.take(rows.observed.any(axis=1))  # It drops the others.
    peer = SAEMLogisticRegression(maxruns=150, var_cal=False, ll_obs_cal=False, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        gappy = np.where(rows.observed, rows.x, np.nan)
        peer.fit(gappy, rows.positive.astype(int), progress_bar=False)
    ours = fit_normal_logistic(rows.x, rows.observed, rows.positive)
    assert ours.coefficients == pytest.approx(peer.coef_[0], abs=0.1)
    filled = np.where(rows.observed, rows.x, np.nanmean(gappy, axis=0))
    biased = LogisticRegression(C=1e6).fit(filled, rows.positive)
    assert biased.coef_[0] != pytest.approx(peer.coef_[0], abs=0.1)


@pytest.mark.parametrize(("n", "d"), [(10, 4), (12, 15)])
def test_the_logistic_fit_converges_on_few_and_separable_rows(n, d):
    for seed in range(3):
        rows = logistic_rows(n, d, 0.4, seed)
        assert fit_normal_logistic(rows.x, rows.observed, rows.positive).converged


def test_a_weight_counts_as_so_many_copies_and_gaps_may_hold_anything():
    rows, weights = logistic_rows(80, 4, 0.3), np.random.default_rng(2).integers(0, 4, 80)
    x, copies = np.where(rows.observed, rows.x, np.nan), rows.take(np.repeat(range(80), weights))
    weighted = fit_normal_classes(x, rows.observed, rows.positive, 2, weights)
    copied = fit_normal_classes(copies.x, copies.observed, copies.positive, 2)
    assert weighted.covariance == pytest.approx(copied.covariance, abs=1e-9)
    weighted = fit_normal_logistic(x, rows.observed, rows.positive, weights=weights)
    copied = fit_normal_logistic(copies.x, copies.observed, copies.positive)
    assert weighted.coefficients == pytest.approx(copied.coefficients, abs=1e-9)


@pytest.mark.parametrize("mean", [-60, -15, -3, 0])
@pytest.mark.parametrize("variance", [1e-4, 1, 30])
def test_the_mean_sigmoid_keeps_its_digits_in_the_tail(mean, variance):
    def integrand(z):
        return expit(mean + np.sqrt(variance) * z) * norm.pdf(z)

    exact = quad(integrand, -12, 18, epsabs=0, epsrel=1e-9)[0]
    value = log_mean_sigmoid(np.array([mean], float), np.array([variance], float))[0]
    assert value == pytest.approx(np.log(exact), abs=1e-5)


def test_each_derivative_of_the_mean_sigmoid_is_the_slope_of_the_one_before():
    def derivatives(shift):
        log_q, ratios = log_mean_sigmoid(np.array([-9, -0.5]) + shift, np.array([3.0, 3.0]), 4)
        return np.exp(log_q) * np.vstack([np.ones(2), ratios])

    slopes = (derivatives(1e-4) - derivatives(-1e-4)) / 2e-4
    assert derivatives(0)[1:] == pytest.approx(slopes[:-1], rel=1e-6)


def test_an_ascent_without_a_summit_says_so():
    assert not maximise(lambda point: (point[0], point + 1), np.zeros(1), 1e-6).converged


@pytest.mark.parametrize("correlation", [0.0, 0.7, 1 - 1e-7])
@pytest.mark.parametrize(("d", "eta"), [(20, 0.9), (80, 0.5)])
def test_patterns_that_show_few_coordinates_have_the_same_law(d, eta, correlation):
    rows, sigma, rng = logistic_rows(40, d, eta), chain(d, correlation), np.random.default_rng(1)
    observed, weights = rows.observed[np.arange(50) % 40], rng.random(50)
    observed[0], observed[1] = False, True
    x = rng.standard_normal((50, d)) @ np.linalg.cholesky(sigma).T * observed
    given = GapLayout(observed, weights).complete(x, sigma)
    spread, likelihood = np.zeros((d, d)), 0.0
    for i, seen in enumerate(observed):
        gain = np.linalg.solve(sigma[np.ix_(seen, seen)], sigma[seen]).T
        assert given.residuals[i] == pytest.approx(gain @ x[i, seen], abs=1e-6)
        spread += weights[i] * (sigma - gain @ sigma[seen])
        likelihood += weights[i] * normal_log_density(x[[i]][:, seen], sigma[seen][:, seen])
    assert given.spread == pytest.approx(spread, abs=1e-6)
    assert given.log_likelihood == pytest.approx(
        likelihood, rel=1e-4 if correlation > 0.9 else 1e-9
    )
