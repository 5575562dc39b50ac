"""Gaps with a posterior, and methods, models and metrics that build on the engine's parts."""

import tracemalloc

import numpy as np
import pytest
from scipy.stats import norm

from mcengine import plugin
from mcengine.study.checking import check
from tests.support.plugins import plugin_grid, run_plugin
from tests.support.runs import ROOT

MASKING = (ROOT / "examples/masking.py").read_text("utf-8")
MASKED = {"mechanism": "self_masking", "eta": None}


def test_self_masking_has_the_bayes_risk_of_a_plain_integral(tmp_path):
    x = np.linspace(-10, 10, 20_001)
    low, high = (norm.pdf(x, mean) * (x[1] - x[0]) / 2 for mean in (-1, 1))
    hidden = 0.8 * np.exp(-((x - 1) ** 2) / 2)
    expected = np.minimum(low, high) @ (1 - hidden) + min(low @ hidden, high @ hidden)
    keys = MASKED | {"d": 1, "n_test": 20_000, "methods": ["bayes", "lda"], "metrics": "brier"}
    bayes, lda = (
        rows for _, rows in run_plugin(tmp_path, MASKING, **keys).rows().groupby("method")
    )
    assert bayes.risk.mean() == pytest.approx(expected, abs=4 * np.sqrt(expected / 80_000))
    assert (bayes.excess_risk == 0).all()
    # lda must guess on a gap, which mostly hides class 1.
    assert lda.excess_risk.min() > 0.05
    assert bayes.brier.max() < lda.brier.min()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("len(low)) * width**2", "len(low)) * 1e9"),
        ("np.where(gaps, at, X)", "np.where(gaps, 0, X)"),
        ("np.exp(-scores)", "np.exp(0 * scores)"),
    ],
    ids=["right", "gaps ignored", "wrong place", "calibrated but blind"],
)
def test_check_tells_a_right_posterior_from_a_wrong_one(tmp_path, old, new):
    keys = MASKED | {"d": 3, "covariance": "ar1", "correlation": 0.5}
    (checked,), _ = check(plugin_grid(tmp_path, MASKING.replace(old, new), **keys))
    assert ("posterior of mechanism self_masking misses" in checked.tried.problem) == bool(old)
    assert ("posterior agrees with the labels" in checked.tried.passed) != bool(old)


def test_what_gaps_draw_holds_for_training_and_test_of_one_repetition(tmp_path):
    source = """
    @plugin.mechanism
    def one_column(rng, d):
        hidden = np.arange(d) == rng.integers(d)
        return plugin.Gaps(lambda rng, X, y: np.tile(hidden, (len(X), 1)))

    @plugin.method
    def marks(counts):
        return plugin.LinearRule(counts[0] == 0)

    @plugin.metric
    def column(rule, X):
        assert (np.isnan(X) == rule.weights).all()
        return rule.weights.argmax()
    """
    keys = {"mechanism": "one_column", "eta": None, "methods": "marks", "metrics": "column"}
    study = run_plugin(tmp_path, source, **keys, repetitions=8)
    assert study.complete and study.rows().column.nunique() > 1


DISCRIMINANTS = """
@plugin.method
def known(means, covariance):
    return plugin.Discriminant(means[1] - means[0], means.mean(axis=0), covariance)

@plugin.method
def estimated(means, sizes, estimated_covariance):
    bias = np.log(sizes[1] / sizes[0])
    return plugin.Discriminant(means[1] - means[0], means.mean(axis=0), estimated_covariance, bias)
"""


@pytest.mark.parametrize("keys", [{}, {"covariance": "ar1", "correlation": 0.6}], ids=str)
def test_a_discriminant_of_the_same_values_is_lda(tmp_path, keys):
    ours = {"name": "lda", "covariance_estimate": ["known", "estimated"]}
    study = run_plugin(tmp_path, DISCRIMINANTS, methods=["known", "estimated", ours], **keys)
    users, built_in = study.rows()[:8], study.rows()[8:]
    assert users.evaluated_by.tolist() == built_in.evaluated_by.tolist()
    for column in ("risk", "probability_mse"):
        np.testing.assert_allclose(users[column], built_in[column], rtol=1e-9)


FACTORS = """
@plugin.model
def factors(d, form="factors"):
    covariance = plugin.FactorCovariance(np.cos(np.outer(range(d), [1, 2])), np.linspace(1, 2, d))
    means = [np.zeros(d), np.full(d, 3 / np.sqrt(d))]
    return plugin.GaussianClasses(means, covariance if form == "factors" else np.array(covariance))
"""


def test_a_factor_covariance_has_the_risk_of_its_matrix_and_never_forms_it(tmp_path):
    keys = {"separation": None, "methods": "bayes", "n": None, "repetitions": 1, "patterns": 50}
    model = {"name": "factors", "form": ["factors", "matrix"]}
    first, second = run_plugin(tmp_path, FACTORS, model=model, **keys).rows().risk
    assert first == pytest.approx(second, rel=1e-9)
    tracemalloc.start()
    study = run_plugin(tmp_path, FACTORS, "wide", model="factors", d=8000, **keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert study.complete and peak < 8 * 8000**2 / 4


@pytest.mark.parametrize(("better", "winner"), [("lower", "sparse_lda"), ("higher", "lda")])
def test_a_metric_with_a_direction_is_ranked_and_named(tmp_path, better, winner):
    source = f"""
    @plugin.metric(better="{better}", label="Features in use")
    def kept(rule):
        return np.count_nonzero(rule.weights)
    """
    keys = {"methods": ["lda", "sparse_lda"], "metrics": "kept", "d": 40, "s": 2}
    study = run_plugin(tmp_path, source, **keys, repetitions=10)
    assert study.ranking(metric="kept").query("best").method.tolist() == [winner]
    assert "Features in use" in study.table(metric="kept").to_latex()


@pytest.mark.filterwarnings("error")
def test_unequal_variances_raise_no_warning():
    scales = np.r_[1e-3, np.full(199, 1e3)]
    matrix = np.outer(scales, scales) * (np.eye(200) + 1) / 2
    np.testing.assert_allclose(plugin.GaussianClasses(np.eye(2, 200), matrix).covariance, matrix)


@pytest.mark.parametrize("keys", [{"mechanism": "large"}, {"test": {"mechanism": "large"}}])
def test_bayes_is_refused_before_any_work_under_gaps_without_a_posterior(tmp_path, keys):
    source = """
    @plugin.mechanism
    def large(eta):
        return plugin.Gaps(lambda rng, X, y: X > 1)
    """
    with pytest.raises(ValueError, match=r"bayes is refused.*under large.*posterior"):
        run_plugin(tmp_path, source, methods=["bayes", "lda"], **keys)
