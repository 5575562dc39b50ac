"""Repetitions that agree, or that all miss a rare error, must not pass for certainty."""

import numpy as np
import pytest

from tests.support.runs import run_here, write_grid

CELL = {"d": 3, "n": 30, "eta": 0.3, "separation": 3, "repetitions": 5}


def test_equal_values_of_a_bounded_metric_leave_an_interval(tmp_path):
    study = run_here(CELL | {"methods": "mixture_lda", "metrics": "brier"}, tmp_path)
    (row,) = study.summary().query("metric == 'brier'").itertuples()
    assert row.se == 0
    assert row.low < 0.24 < row.mean < row.high


def test_a_guessed_majority_is_certain_only_if_the_prior_is_told(tmp_path):
    keys = {"methods": ["lda", "em_lda"], "n": 200, "prior": 0.65, "test": {"eta": 1}}
    risks = run_here(CELL | keys, tmp_path).summary().query("metric == 'risk'")
    np.testing.assert_allclose(risks["mean"], 0.35)
    assert (risks.low < risks.high).tolist() == [False, True]


def test_a_metric_from_a_test_set_is_flagged_where_errors_are_too_rare_for_it(tmp_path):
    keys = {"methods": "bayes", "metrics": "balanced_error", "d": 20, "mechanism": "mnar"}
    keys |= {"separation": [2, 12], "evaluation": "integrate", "n_test": 2000}
    summary = run_here(CELL | keys, tmp_path).summary()
    assert summary.query("metric == 'balanced_error'").heavy_tail.tolist() == [False, True]
    assert not summary.query("metric == 'risk'").heavy_tail.any()


def test_rounding_decides_no_contest(tmp_path):
    same = ["em_lda", {"name": "lda", "covariance_estimate": "estimated"}]
    keys = {"methods": same, "d": 14, "n": 200, "repetitions": 20}
    assert run_here(CELL | keys | {"separation": 0}, tmp_path / "guess").ranking().best.all()
    page = run_here(CELL | keys | {"eta": 0}, tmp_path / "full").report().read_text("utf-8")
    assert "lower risk in 0, higher in 0 and undecided in 1" in page


ODD = """
import numpy as np
from mcengine import plugin

@plugin.method
def draw(rng, size=1.0, picky=False):
    z = rng.uniform(0.5, 1)
    if picky and z > 0.8:
        raise ValueError("too hard")
    return plugin.LinearRule(np.full(3, size * (z + 0.01 * picky)))

@plugin.metric(better="lower")
def weight(rule):
    return rule.weights[0]

@plugin.metric
def never(rule):
    return 0.0

@plugin.claim(metric="weight")
def light():
    return 0.72

@plugin.claim(metric="never")
def rare():
    return 0.001
"""


def odd_study(tmp_path, **options):
    (tmp_path / "odd.py").write_text(ODD)
    keys = {"plugins": ["odd.py"], "metrics": ["weight", "never"], "repetitions": 60}
    grid = write_grid(tmp_path, CELL | keys | {"methods": [{"name": "draw"} | options]})
    return run_here(grid, tmp_path / "out")


def test_neither_equal_values_nor_failures_make_a_bound_hold(tmp_path):
    study = odd_study(tmp_path, picky=[False, True])
    claims = study.claims().set_index(["claim", "method_picky"]).sort_index()
    assert claims.verdict.rare.tolist() == ["inconclusive"] * 2
    assert claims.high.light[True] < 0.72 and claims.verdict.light[True] == "inconclusive"
    assert "failed" in claims.reason.light[True]
    ranking = study.ranking("weight")
    assert ranking.method_picky.tolist() == [False, True] and ranking.best.tolist() == [True, False]
    (summary,) = study._analysis.summaries
    assert np.diff(summary.findings["weight"].mean) < 0
    assert np.diff(summary.shared_finding("weight", [0, 1]).mean) == pytest.approx(0.01)


@pytest.mark.filterwarnings("error")
def test_values_near_the_largest_number_do_not_overflow(tmp_path):
    study = odd_study(tmp_path, size=[-1.7e308, 1.0, 1.7e308])
    lines = study.summary().query("metric == 'weight'")
    scaled = lines[["mean", "se"]].div(lines.method_size, axis=0).abs()
    np.testing.assert_allclose(scaled, [scaled.iloc[1]] * 3)
    ranking = study.ranking("weight")
    assert ranking.best.tolist() == [True, False, False] and np.isfinite(ranking["mean"]).all()
    assert study.claims().query("claim == 'light'").verdict.iloc[[0, 2]].tolist() == [
        "holds",
        "violated",
    ]
