import doctest
from unittest import SkipTest

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from mcengine.estimators import EMLogistic, PatternLDA, PatternPerceptron, SparsePatternLDA
from tests.support.estimators import every_estimator, sample


@every_estimator
def test_scikit_learn_checks(kind):
    results = check_estimator(kind(), on_skip=None, on_fail=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["exception"]}
    failed = {name: error for name, error in failed.items() if not isinstance(error, SkipTest)}
    # That check shuffles the rows, so no perceptron passes it, not even scikit-learn's.
    by_order = ["check_sample_weight_equivalence_on_dense_data"]
    assert list(failed) == (by_order if kind is PatternPerceptron else []), failed
    check_dataframe_column_names_consistency(kind.__name__, kind())


@every_estimator
def test_pipelines_and_cross_validation(kind):
    x, y = sample()
    assert cross_val_score(make_pipeline(StandardScaler(), kind()), x, y).mean() > 0.9


def test_grid_search_and_selection():
    x, y = sample(d=60)
    search = GridSearchCV(SparsePatternLDA(), {"scale": np.array([2, 500])}).fit(x, y)
    assert np.flatnonzero(search.best_estimator_.support_).tolist() == [0, 1, 2, 3]


@every_estimator
def test_scale_offset_labels_and_containers_do_not_matter(kind):
    x, y = sample()
    expected = kind().fit(x, y).decision_function(x)
    moved = x * [1e-200, 1e200, -3, 1] + [0, 0, 1e6, -7]
    frame = pd.DataFrame(moved, columns=list("abcd")).astype({"c": "Float64", "d": object})
    frame.loc[frame.d.isna(), "d"] = pd.NA
    labels = pd.Series(np.where(y, "yes", "no"), dtype="category")
    for data in (frame, frame.to_numpy(), frame.to_numpy().tolist()):
        fitted = kind().fit(data, labels)
        np.testing.assert_allclose(fitted.decision_function(data), expected, atol=1e-6)
        assert set(fitted.predict(data)) == {"yes", "no"}
    assert set(kind().fit(x, y + 0.5).predict(x)) == {0.5, 1.5}


@every_estimator
def test_masked_entries_are_gaps(kind):
    x, y = sample()
    masked = np.ma.masked_equal(np.nan_to_num(x, nan=-999), -999)
    scores = kind().fit(masked, y).decision_function(masked)
    np.testing.assert_array_equal(scores, kind().fit(x, y).decision_function(x))
    with pytest.raises(ValueError, match=r"missing labels .* rows \[3\]"):
        kind().fit(x, np.ma.array(y, mask=np.arange(len(y)) == 3))


def test_a_table_of_rare_patterns_gets_a_warning():
    with pytest.warns(UserWarning, match="100% of the rows .* majority class"):
        PatternPerceptron().fit(*sample(d=60))


@every_estimator
@pytest.mark.filterwarnings("ignore:100% of the rows")
def test_a_very_wide_table_gets_an_answer_or_the_limit(kind):
    x, y = sample(30, d=6000, gap=6, eta=0.05)
    if kind in (PatternLDA, EMLogistic):
        with pytest.raises(ValueError, match=r"6,000 encoded columns, and the limit .* 5,000"):
            kind().fit(x, y)
    else:
        assert kind().fit(x, y).score(x, y) == (0.5 if kind is PatternPerceptron else 1)


@every_estimator
def test_empty_and_constant_columns_change_nothing(kind):
    x, y = sample()
    constant = np.where(np.arange(len(x)) % 3, 0.1, np.nan)
    wider = np.column_stack([x, np.full(len(x), np.nan), constant])
    fitted = kind().fit(wider, y)
    wider[:, 4:] = 99.0
    np.testing.assert_allclose(
        fitted.decision_function(wider), kind().fit(x, y).decision_function(x)
    )


@every_estimator
def test_rows_that_say_nothing_get_the_majority(kind):
    x, _ = sample(eta=0)
    fitted = kind().fit(x, np.where(x[:, 0] > 3, "rare", "usual"))
    nothing = np.full((1, 4), np.nan)
    assert fitted.predict(nothing) == ["usual"]
    # EMLogistic averages over its normal law instead, which its own tests check.
    if kind not in (PatternPerceptron, EMLogistic):
        assert fitted.predict_proba(nothing)[0, 0] == pytest.approx(np.mean(x[:, 0] > 3))
    unseen = fitted.predict([[9, np.nan, 2, 2]])
    assert unseen == ["usual" if kind is PatternPerceptron else "rare"]
    assert kind().fit(np.full((3, 2), np.nan), [0, 1, 1]).predict([[1, 2]]) == [1]


@every_estimator
@pytest.mark.parametrize("n", [2, 30])
def test_one_row_in_a_class(kind, n):
    x, y = np.random.default_rng(0).standard_normal((n, 3)), np.arange(n) == 0
    x[0] += 20
    scores = kind().fit(x, y).decision_function(x)
    assert np.isfinite(scores).all()
    assert scores[0] >= scores.max()


@every_estimator
def test_bad_input_is_named(kind):
    x, y = sample(20)
    frame = pd.DataFrame(x, columns=list("abcd"))
    with pytest.raises(ValueError, match=r"infinity in the columns \['b'\]"):
        kind().fit(frame.assign(b=-np.inf), y)
    for gap in (None, np.nan, pd.NA):
        with pytest.raises(ValueError, match=r"missing labels .* rows \[19\]"):
            kind().fit(frame, ["a", "b"] * 9 + ["a", gap])


@every_estimator
def test_the_example_in_the_docstring_runs(kind):
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {kind.__name__: kind}, "", "", 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed


@every_estimator
def test_a_warning_when_most_rows_to_predict_are_empty(kind):
    x, y = sample()
    fitted = kind().fit(x, y)
    with pytest.warns(UserWarning, match="75% of the rows .* majority class"):
        fitted.predict(np.vstack([np.ones(4), np.full((3, 4), np.nan)]))


@every_estimator
@pytest.mark.parametrize("classes", [2, 3])
def test_coefficients_give_the_scores_of_complete_rows(kind, classes):
    x, y = sample(classes=classes)
    x = np.column_stack([np.ones(len(x)), x * [1e-3, 50, -3, 1] + [0, 0, 100, -7]])
    fitted, complete = kind().fit(x, y), x[~np.isnan(x).any(axis=1)]
    assert fitted.coef_.shape == (1 if classes == 2 else 3, 5)
    scores = complete @ fitted.coef_.T + fitted.intercept_
    np.testing.assert_allclose(scores.squeeze(), fitted.decision_function(complete), atol=1e-8)


@every_estimator
def test_three_classes_with_gaps(kind):
    names = np.array(["ash", "elm", "oak"])
    (x, y), (new, truth) = sample(900, classes=3, gap=4), sample(classes=3, gap=4, seed=1)
    assert kind().fit(x, names[y]).score(new, names[truth]) > 0.85


@every_estimator
@pytest.mark.parametrize(
    ("options", "message"),
    [({"class_weight": "even"}, "class_weight = 'even'"), ({"class_weight": {7: 2}}, r"\[7\]")],
)
def test_a_failed_fit_names_its_cause_and_leaves_no_rule(kind, options, message):
    x, y = sample(40, eta=0)
    fitted = kind().fit(x, y)
    with pytest.raises(ValueError, match=message):
        fitted.set_params(**options).fit(x, y)
    with pytest.raises(NotFittedError):
        fitted.predict(x)
