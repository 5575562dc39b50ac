from dataclasses import replace

import numpy as np
import pytest

import mcengine
from mcengine import theory
from mcengine.grid.catalog import Catalog
from mcengine.reports.analysis import rates
from mcengine.reports.analysis.intervals import Estimate
from mcengine.reports.analysis.verdicts import VIOLATED, judge
from tests.support.runs import run_here

LDA = {"methods": ["lda"], "d": 20, "n": 2000, "eta": 0.3, "separation": 3}
BALLS = {"model": "balls", "measure": "separability", "d": 100, "eta": 0.5}


def verdicts(study):
    return dict(study.claims()[["claim", "verdict"]].to_numpy())


def with_bound(monkeypatch, name, bound):
    monkeypatch.setattr(type(Catalog().find("claim", name)), "bound", bound)


# No exact mean is known here, so the repetitions decide.
SAMPLED = LDA | {"covariance": "ar1", "correlation": 0.1, "d": 6}


def test_a_shrunken_bound_is_violated(tmp_path, monkeypatch):
    study = run_here(SAMPLED, tmp_path)
    (row,) = study.claims().query("claim == 'estimation'").itertuples()
    assert row.verdict == "holds" and np.isnan(row.expected)
    for factor, verdict in ((0.5, "violated"), (1, "inconclusive")):
        with_bound(monkeypatch, "estimation", lambda *_, f=factor: row.value * f)
        assert verdicts(mcengine.load(tmp_path))["estimation"] == verdict


def test_an_exact_mean_decides_what_two_repetitions_cannot(tmp_path, monkeypatch):
    study = run_here(LDA | {"repetitions": 2}, tmp_path)
    exact = theory.expected_excess(method="lda", d=20, s=20, n=2000, eta=0.3, separation=3)
    lines = study.summary().set_index("metric")
    risk = exact + lines["mean"].bayes_risk
    assert lines.expected.dropna().to_dict() == pytest.approx({"excess_risk": exact, "risk": risk})
    (row,) = study.claims().query("claim == 'estimation'").itertuples()
    assert row.bound == pytest.approx(2 / np.sqrt(2 * np.pi) * np.sqrt(4 * 20 / 2000))
    for factor, verdict in ((0.999, "violated"), (1, "holds"), (1.001, "holds")):
        with_bound(monkeypatch, "estimation", lambda *_, f=factor: exact * f)
        assert verdicts(mcengine.load(tmp_path))["estimation"] == verdict


def test_the_two_printed_statements_fail(tmp_path):
    short = {"methods": ["bayes"], "covariance": "ar1", "correlation": 0.9, "signs": "alternating"}
    short |= {"d": 2, "eta": 0.1, "snr": 0.2, "repetitions": 1}
    balls = BALLS | {"centers": "diagonal", "repetitions": 1000}
    table = run_here({"experiment": [short, balls]}, tmp_path).claims().set_index("claim")
    assert table.verdict.to_dict() == {
        "approximation": "holds",
        "approximation_short": "violated",
        "separability_limit": "not_applicable",
        "separability_lower": "holds",
        "separability_upper": "violated",
    }
    found = table.loc["approximation_short", ["value", "bound"]].astype(float)
    np.testing.assert_allclose(found, [0.03406, 0.02702], atol=5e-6)
    assert table.reason["separability_limit"] == "needs radii = equal"


def test_exact_values_on_their_bound_hold(tmp_path):
    etas = {"from": 0, "to": 0.95, "points": 20}
    one_feature = {"methods": ["bayes"], "d": 1, "snr": [0.1, 1, 7], "eta": etas}
    one_axis = BALLS | {"centers": "one_axis", "eta": etas, "mechanism": ["mcar", "fixed"], "d": 7}
    table = run_here({"repetitions": 3, "experiment": [one_feature, one_axis]}, tmp_path).claims()
    table = table.query("claim in ('approximation', 'separability_lower')")
    np.testing.assert_allclose(table.value, table.bound, atol=1e-14)
    assert set(table.verdict) == {"holds"}


@pytest.mark.parametrize("name", ["estimation", "separability_lower", "logistic_link"])
def test_many_cells_on_their_bound_rarely_raise_an_alarm(tmp_path, monkeypatch, name):
    """Skewed values with a known mean stand in for the rows of 100 studies of 150 cells."""
    grids = {
        "estimation": SAMPLED | {"d": 2},
        "separability_lower": BALLS | {"d": 2},
        "logistic_link": {"model": "logistic", "methods": ["logistic"], "d": 2, "beta": 1, "n": 30},
    }
    etas = {"eta": {"from": 0.1, "to": 0.5, "points": 150}, "repetitions": 1}
    (summary,) = run_here(grids[name] | etas, tmp_path)._analysis.summaries
    with_bound(monkeypatch, name, lambda *_: 0.2)
    metric, rng = Catalog().find("claim", name).metric, np.random.default_rng(0)

    def alarms(mean, studies):
        count = 0
        for _ in range(studies):
            shape = (150, 1, 100)
            coins = metric == "separable"
            values = 1.0 * (rng.random(shape) < mean) if coins else mean * rng.chisquare(1, shape)
            finding = replace(summary.findings[metric], estimate=Estimate.of(values))
            checks = judge([replace(summary, findings={metric: finding})])
            count += any((c.verdict == VIOLATED).any() for c in checks if c.claim.name == name)
        return count / studies

    assert alarms(0.2, 100) <= 0.05
    assert alarms(0.4 if name == "estimation" else 0.05, 10) == 1


def test_a_cell_far_in_the_tail_is_flagged_and_inconclusive(tmp_path):
    few_errors = {"d": 20, "snr": 1.6, "evaluation": "test_set", "n_test": 100}
    grid = {"methods": ["bayes"], "eta": 0.3, "repetitions": 5}
    study = run_here(grid | {"experiment": [few_errors, {"d": 2000, "snr": 3}]}, tmp_path)
    assert study.summary().query("metric == 'approx_error' and snr < 2").heavy_tail.all()
    table = study.claims().query("claim == 'approximation'")
    assert table.verdict.tolist() == ["inconclusive"] * 2
    assert table.reason.str[:10].tolist() == ["heavy tail", "the value "]


@pytest.mark.parametrize(
    ("keys", "verdict", "reason"),
    [
        ({"prior": 0.3}, "not_applicable", "needs prior = 0.5"),
        ({"mechanism": "fixed"}, "not_applicable", "needs mechanism = mcar"),
        ({"methods": [{"name": "lda", "impute": "zero"}]}, "not_applicable", "needs lda with"),
        ({"n": 20}, "vacuous", "the bound is ½"),
        (SAMPLED | {"repetitions": 1}, "inconclusive", "one repetition"),
    ],
)
def test_why_a_claim_gets_no_answer(tmp_path, keys, verdict, reason):
    table = run_here(LDA | {"repetitions": 3} | keys, tmp_path).claims()
    (row,) = table.query("claim == 'estimation'").itertuples()
    assert (row.verdict, row.reason.startswith(reason)) == (verdict, True)


def test_a_test_set_without_an_error_has_an_interval(tmp_path):
    keys = {"mechanism": "mnar", "covariance": "ar1", "correlation": 0.1, "separation": 60}
    study = run_here(LDA | keys | {"n": 100, "n_test": 100, "repetitions": 10}, tmp_path)
    (row,) = study.summary().query("metric == 'risk'").itertuples()
    assert (row.mean, row.low) == (0, 0)
    assert row.high == pytest.approx(1 - 0.025 ** (1 / 1000))


def test_prediction_constant_and_crossover(tmp_path):
    by_n = LDA | {"d": 300, "n": [10**4, 10**5, 10**6]}
    by_d = LDA | {
        "separation": None,
        "snr": 1,
        "n": 1000,
        "d": [900, 1100, 1300],
        "repetitions": 300,
    }
    study = run_here({"experiment": [by_n, by_d]}, tmp_path)
    excess = study.summary("experiment 1").query("metric == 'excess_risk'")
    predicted = theory.lda_excess_prediction(300, excess.n, 0.3, excess.snr)
    assert (np.abs(excess["mean"] - predicted) < 4 * excess.se + 0.01 * predicted).all()
    constant = next(
        c for c in rates.constants(study._analysis.checks) if c.check.claim.name == "estimation"
    )
    assert constant.value == pytest.approx((excess["mean"] / np.sqrt(300 / excess.n)).max())
    (crossover,) = rates.crossovers(study._analysis.checks)
    assert 1100 < crossover.measured < 1220


def test_summary_and_paired_differences_match_pandas(tmp_path, monkeypatch):
    monkeypatch.setattr("mcengine.reports.analysis.stored._VALUES_AT_ONCE", 50)
    grid = LDA | {"methods": ["lda", "sparse_lda"], "n": [50, 200, 900], "repetitions": 20}
    study = run_here(grid, tmp_path)
    rows = study.rows()
    expected = rows.groupby(["cell", "method"]).risk.agg(["mean", "sem"])
    found = study.summary().query("metric == 'risk'").set_index(["cell", "method"])
    np.testing.assert_allclose(found.loc[expected.index, ["mean", "se"]], expected, atol=1e-15)
    wide = rows.pivot(index=["n", "repetition"], columns="method", values="risk")
    gaps = (wide.lda - wide.sparse_lda).groupby("n").agg(["mean", "sem", "count"])
    np.testing.assert_allclose(
        study.compare("lda", "sparse_lda")[["difference", "se", "pairs"]], gaps
    )
    with pytest.raises(ValueError, match="did you mean sparse_lda"):
        study.compare("lda", "sparse")
