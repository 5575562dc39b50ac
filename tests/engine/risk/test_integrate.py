"""The integrals and the samples of masks, against a large test set and against enumeration."""

import numpy as np
import pandas as pd
import pytest

from mcengine.engine.block import compute
from mcengine.engine.integrals import chain
from mcengine.engine.integrals import mnar as mnar_integrals
from mcengine.engine.patterns import all_masks
from mcengine.engine.problem import Problem
from mcengine.engine.risk import blind, mar
from mcengine.engine.training import draw_training
from tests.support.integrals import (
    AR1,
    ESTIMATED,
    IMPUTED,
    assert_like_a_test_set,
    first_cell,
    rows_of,
)
from tests.support.kernels import errors_from


@pytest.mark.parametrize(
    "keys",
    [
        {"mechanism": "mar", "d": 2, "strength": 3},
        {"mechanism": "mar", "d": 7, "strength": -2, "offset": 40.0, "sigma": 3.0} | AR1,
        {"mechanism": "mnar", "d": 1, "strength": 3},
        {"mechanism": "mnar", "d": 5, "s": 3, "strength": -2, "offset": 40.0, "sigma": 3.0},
        {"mechanism": "mnar", "d": 4, "covariance": "ar1", "correlation": 0},
    ],
)
def test_exact_rows_match_a_large_test_set(keys):
    methods = ["bayes", "lda", ESTIMATED, "split_lda", "logistic", "perceptron", IMPUTED]
    assert_like_a_test_set("exact", methods=methods, **keys)


def test_ignoring_what_the_gaps_depend_on_fails_that_comparison(monkeypatch):
    real = mar.SumLaw
    monkeypatch.setattr(mar, "SumLaw", lambda **keys: real(**keys | {"slope": 0.0}))
    with pytest.raises(AssertionError):
        assert_like_a_test_set("exact", methods=["lda"], mechanism="mar", d=2, strength=3)


def test_mnar_is_exact_at_a_large_d():
    keys = {"methods": ["bayes", "lda", "sparse_lda", "split_lda"], "mechanism": "mnar"}
    assert_like_a_test_set("exact", 40_000, d=120, s=20, **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"mechanism": "mar", "d": 20, "eta": 0.1, "patterns": 400, "strength": 2}
        | AR1
        | {"methods": ["bayes", "lda", "logistic"]},
        {"mechanism": "mnar", "d": 11, "patterns": 200, "methods": [ESTIMATED]},
    ],
)
def test_sampled_rows_match_a_large_test_set(keys):
    assert_like_a_test_set("patterns", 100_000, **keys)


@pytest.mark.parametrize("separation", [2.5, 12])
def test_sampled_mar_rows_scatter_around_the_sum_over_patterns(separation, monkeypatch):
    keys = {"methods": ["lda"], "mechanism": "mar", "d": 6, "separation": separation} | AR1
    (exact,) = rows_of(150, **keys)
    monkeypatch.setattr(mar, "largest_summed", lambda any_cost: 1)
    (sampled,) = rows_of(150, **keys)
    assert set(sampled.evaluated_by) == {"patterns"}
    for name in ("risk", "approx_error", "excess_risk"):
        assert errors_from(sampled[name] - exact[name], 0) < 4
    assert 0.7 < np.sqrt((sampled.risk_se**2).mean()) / (sampled.risk - exact.risk).std() < 2


def summed(repetitions, **keys):
    """The Bayes risk, and the risk of each repetition's rule, over all patterns."""
    cell, (job,) = first_cell(**keys)
    problem, masks = Problem(cell, 0), all_masks(cell.d)
    setting = problem.setting(0)
    masks = masks[np.isfinite(setting.gaps.log_probability(masks))]
    given = setting.population.given(masks)
    mass = np.exp(setting.gaps.log_probability(masks))
    training = draw_training(problem, range(repetitions), [setting] * repetitions)
    errors = [given.error(*rule.coefficients(masks)) for rule in job.method.fit(training)]
    return mass @ np.exp(given.log_bayes), errors @ mass


def matrix_file(folder, matrix):
    np.save(folder / "matrix.npy", matrix)
    return str(folder / "matrix.npy")


@pytest.mark.parametrize("method", ["lda", "split_lda"])
@pytest.mark.parametrize("kind", ["ar1", "equicorrelated", "a chain written out"])
def test_the_bayes_risk_is_exact_beyond_enumeration(kind, method, tmp_path):
    keys = {"methods": [method], "d": 13, "s": 9, "signs": "alternating", "separation": 9}
    if kind in ("ar1", "equicorrelated"):
        keys |= {"covariance": kind, "correlation": 0.6}
    else:
        lags = np.abs(np.subtract.outer(np.arange(13), np.arange(13)))
        scales = np.outer(np.arange(1, 14), np.arange(1, 14))
        keys["covariance"] = matrix_file(tmp_path, 0.6**lags * scales)
    (rows,), (bayes, risks) = rows_of(**keys), summed(1, **keys)
    assert rows.bayes_risk[0] == pytest.approx(bayes, rel=1e-7)
    assert rows.evaluated_by[0] == ("patterns" if method == "lda" else "exact")
    assert abs(rows.risk[0] - risks[0]) < 5 * rows.risk_se[0] + 1e-7 * risks[0]


@pytest.mark.parametrize("keys", [{"d": 13, "eta": 0.02}, {"d": 16, "mechanism": "fixed"}])
def test_rare_masks_of_a_dense_matrix_are_found_and_plain_draws_miss_them(
    keys, tmp_path, monkeypatch
):
    root = np.random.default_rng(0).standard_normal((keys["d"], 40))
    keys = keys | {"methods": ["lda"], "separation": 30, "prior": 0.5, "evaluation": "auto"}
    keys["covariance"] = matrix_file(tmp_path, root @ root.T / 40)
    (tilted,), (bayes, risks) = rows_of(40, **keys), summed(40, **keys)
    assert set(tilted.evaluated_by) == {"patterns"}
    assert errors_from(tilted.bayes_risk / bayes, 1) < 4
    assert errors_from(tilted.risk / risks, 1) < 4
    assert tilted.risk.mean() / risks.mean() == pytest.approx(1, abs=0.25)
    monkeypatch.setattr(blind, "fit_tilt", lambda *arguments: (None, 0.0))
    (plain,) = rows_of(40, **keys)
    assert (plain.risk / risks).median() < 0.2 and (tilted.risk / risks).median() > 0.5


def test_a_table_splits_its_exact_risk_without_bias(tmp_path):
    root = np.random.default_rng(0).standard_normal((13, 40))
    keys = {"methods": ["split_lda"], "d": 13, "eta": 0.05}
    keys["covariance"] = matrix_file(tmp_path, root @ root.T / 40)
    (rows,), (bayes, risks) = rows_of(30, **keys), summed(30, **keys)
    np.testing.assert_allclose(rows.risk, risks, rtol=1e-9)
    assert errors_from(rows.bayes_risk, bayes) < 4 < errors_from(rows.bayes_risk, 1.03 * bayes)


@pytest.mark.parametrize(
    ("keys", "default"),
    [
        ({"mechanism": "mar", "d": 10}, "exact"),
        ({"mechanism": "mar", "d": 11}, "patterns"),
        ({"mechanism": "mnar", "d": 4}, "exact"),
        ({"mechanism": "mnar", "d": 5}, "test_set"),
    ],
)
def test_the_default_leaves_out_only_the_dear_sums(keys, default):
    keys = keys | {"methods": [ESTIMATED], "n_test": 4000}
    (best,), (usual,) = rows_of(**keys), rows_of(**keys, evaluation="auto")
    assert (best.evaluated_by[0], usual.evaluated_by[0]) == ("exact", default)
    assert abs(usual.risk[0] - best.risk[0]) <= 4 * usual.risk_se[0]
    assert usual.probability_mse[0] == pytest.approx(best.probability_mse[0], rel=0.3)


@pytest.mark.parametrize(
    "keys",
    [{"mechanism": "mar", "d": 20}, {"mechanism": "mnar", "d": 4}, {"d": 14, "eta": 1e-3} | AR1],
)
def test_a_row_depends_on_no_other_method_and_no_other_repetition(keys):
    cell, jobs = first_cell(methods=["split_lda", "bayes", "lda"], **keys)
    together = compute(Problem(cell, 0), jobs, range(3))
    for job, rows in zip(jobs, together, strict=True):
        assert compute(Problem(cell, 0), [job], range(3)) == [rows]
        alone = pd.DataFrame(compute(Problem(cell, 0), [job], [2])[0])
        pd.testing.assert_frame_equal(alone, pd.DataFrame(rows[2:]), rtol=1e-7, atol=1e-9)


def test_an_integral_that_declines_says_how_its_row_was_scored(monkeypatch):
    def how(**keys):
        return rows_of(methods=["lda"], n_test=500, **keys)[0].evaluated_by[0]

    assert how(mechanism="mnar", d=3, strength=100) == "test_set"
    assert how(mechanism="mar", d=16, strength=100) == "patterns"
    monkeypatch.setattr(mnar_integrals, "integrate", lambda *arguments: np.nan)
    assert how(mechanism="mnar", d=3) == "test_set"
    monkeypatch.setattr(chain, "_MOST_PRODUCTS", 0)
    assert rows_of(methods=["bayes"], d=14, **AR1)[0].evaluated_by[0] == "patterns"


@pytest.mark.parametrize("seed", range(24))
def test_extreme_cells_give_ordered_finite_risks(seed):
    def pick(*values):
        return values[rng.integers(len(values))]

    rng = np.random.default_rng(seed)
    keys = {"d": pick(2, 4, 18), "mechanism": pick("mcar", "mar", "mnar"), "n": pick(1, 3, 200)}
    keys |= {"eta": pick(1e-9, 0.01, 0.45), "separation": pick(0, 0.01, 3, 90), "n_test": 200}
    keys |= {"prior": pick(0.5, 1e-6, 0.9), "sigma": pick(1e-3, 1.0), "offset": pick(0.0, 50.0)}
    if keys["mechanism"] != "mcar":
        keys["strength"] = pick(0, -1, 4)
    if keys["mechanism"] != "mnar":
        keys |= {"covariance": "ar1", "correlation": pick(-0.99, 0.0, 0.999)}
    for rows in rows_of(methods=["bayes", "lda", "split_lda", IMPUTED], **keys):
        assert np.isfinite(rows.drop(columns="evaluated_by").to_numpy(float)).all()
        if rows.evaluated_by[0] == "exact":
            assert rows.complete_risk[0] <= rows.bayes_risk[0] <= rows.risk[0] <= 1 + 1e-7
