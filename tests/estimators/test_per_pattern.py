import numpy as np
import pytest
from sklearn import linear_model

from mcengine.engine.methods.perceptron import Perceptron
from mcengine.estimators import PatternLogistic, PatternPerceptron
from tests.support.estimators import sample, scores_in_the_grid

both = pytest.mark.parametrize("kind", [PatternLogistic, PatternPerceptron])


def standardised(x, weights):
    centred = x - np.average(x, axis=0, weights=weights)
    return centred / np.sqrt(np.average(centred**2, axis=0, weights=weights))


def test_on_two_classes_the_perceptron_is_the_grids_method():
    x, y = sample(201, gap=1)
    scores = PatternPerceptron().fit(x, y).decision_function(x)
    np.testing.assert_allclose(scores, scores_in_the_grid(Perceptron(), x, y), atol=1e-9)


def test_a_pattern_gets_its_own_regression_only_where_the_rows_call_for_it():
    x, y = sample(600, d=6, eta=0.3, gap=0.7)
    x[:200] = sample(200, d=6, eta=0, gap=-2)[0]
    x[:200, 5] = np.nan
    own = (np.isnan(x) == np.isnan(x[0])).all(axis=1)
    z = np.nan_to_num((x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0))
    theirs = linear_model.LogisticRegression(solver="lbfgs", tol=1e-12)
    scores = PatternLogistic().fit(x, y).decision_function(x)
    rare = np.isnan(x).sum(axis=1) == 3
    np.testing.assert_allclose(scores[rare], theirs.fit(z, y).decision_function(z[rare]), atol=1e-5)
    alone = theirs.fit(z[own], y[own]).decision_function(z[own])
    np.testing.assert_allclose(scores[own], alone, atol=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (PatternLogistic(), linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)),
        (PatternPerceptron(), linear_model.Perceptron(shuffle=False, max_iter=50, tol=None)),
    ],
)
def test_weights_count_as_in_scikit_learn(ours, theirs):
    x, y = sample(200, eta=0, gap=1)
    weights = np.random.default_rng(1).lognormal(size=200)
    z = standardised(x, weights)
    expected = theirs.fit(z, y, sample_weight=weights).decision_function(z)
    np.testing.assert_allclose(ours.fit(x, y, weights).decision_function(x), expected, atol=1e-6)


def test_three_complete_classes_give_the_multinomial_regression():
    x, y = sample(200, eta=0, gap=1, classes=3)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    z = standardised(x, None)
    expected = theirs.fit(z, y).predict_proba(z)
    np.testing.assert_allclose(PatternLogistic().fit(x, y).predict_proba(x), expected, atol=1e-8)


@both
def test_a_common_class_does_not_win_on_a_pattern_that_lacks_it(kind):
    x, y = sample(300, eta=0, gap=0.3, classes=3)
    y[60:] = 0
    x[y > 0, 0] = np.nan
    x[:2, 0], y[:2] = [0, 1], [1, 0]
    assert 0 not in kind().fit(x, y).predict(x[np.isnan(x[:, 0])])


@pytest.mark.filterwarnings("error")
def test_a_pattern_that_the_perceptron_never_met_gets_a_warning():
    x, y = sample(eta=0)
    fitted = PatternPerceptron().fit(x, y)
    x[:100, 0] = np.nan
    fitted.predict(x)
    with pytest.warns(UserWarning, match="100% of the rows .* majority class"):
        fitted.predict(x[:100])


def test_without_complete_rows_the_perceptron_has_no_coefficients():
    x, y = sample(eta=0)
    x[:200, 0] = x[200:, 1] = np.nan
    with pytest.raises(AttributeError, match="complete rows"):
        _ = PatternPerceptron().fit(x, y).coef_
