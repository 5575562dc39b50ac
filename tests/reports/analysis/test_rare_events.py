"""An interval that misses the rare masks or rows must say so."""

import numpy as np
import pytest
from scipy.stats import binom, norm

from mcengine import theory
from mcengine.reports.analysis.rare_events import implied_spread
from tests.support.runs import run_here

# Its truth is that of the identity, but the O(d) integral does not take it.
SAMPLED = {"covariance": "ar1", "correlation": 0, "d": 14}


def metric(study, name):
    return study.summary().query("metric == @name")


def test_the_implied_spread_is_that_of_an_error_geometric_in_the_gaps():
    gaps, eta = np.arange(15), 0.1
    error, mass = 0.5 * 3.0 ** (gaps - 14), binom.pmf(gaps, 14, eta)
    typical = 0.5 * 3.0 ** (14 * eta - 14)
    expected = np.log(mass @ error**2 / (mass @ error) ** 2)
    assert implied_spread(np.array(typical), np.array(14), np.array(eta)) == pytest.approx(expected)


@pytest.mark.parametrize(("eta", "snr"), [(0.01, 6), (1e-8, 10), (0.3, 5), (1e-9, 0.5)])
def test_rare_masks_are_found_and_need_no_flag(tmp_path, eta, snr):
    rates = {"name": "per_feature", "rates": [eta] * 14}
    grid = SAMPLED | {"methods": ["bayes"], "mechanism": rates, "snr": snr, "repetitions": 30}
    (row,) = metric(run_here(grid, tmp_path), "approx_error").itertuples()
    assert not row.heavy_tail and 0 < row.se < row.mean / 10
    assert abs(row.mean - theory.approximation_error(14, eta, snr)) < 4 * row.se


@pytest.mark.parametrize(("eta", "flagged"), [(1e-9, True), (0.01, False)])
def test_masks_that_no_pool_holds_do_not_make_a_value_exact(tmp_path, eta, flagged):
    (tmp_path / "mine.py").write_text(
        "from mcengine import plugin\n"
        "@plugin.mechanism\n"
        "def lost(rng, rows, d, eta):\n"
        "    return (rng.random((rows, 1)) < eta).repeat(d, axis=1)\n"
    )
    grid = {"plugins": [str(tmp_path / "mine.py")], "mechanism": "lost", "methods": ["bayes"]}
    grid |= {"d": 2, "eta": eta, "separation": 14, "repetitions": 10}
    (row,) = metric(run_here(grid, tmp_path / "out"), "risk").itertuples()
    assert row.heavy_tail == flagged and row.low < row.high


@pytest.mark.parametrize("evaluation", ["auto", "test_set"])
def test_ordinary_cells_are_not_flagged(tmp_path, evaluation):
    grid = SAMPLED | {"methods": ["bayes", "lda", "split_lda"], "n": 200, "separation": 3}
    grid |= {"eta": [0.1, 0.8], "repetitions": 30, "evaluation": evaluation}
    study = run_here(grid, tmp_path)
    assert not study.summary().heavy_tail.any()
    assert not study.compare("lda", "split_lda").heavy_tail.any()


def test_a_test_set_without_errors_beats_no_exact_risk(tmp_path):
    mine = {"name": "mine", "estimator": "sklearn.naive_bayes:GaussianNB"}
    grid = {"methods": ["lda", mine], "d": 5, "n": 200, "eta": 0, "separation": 14}
    study = run_here(grid | {"repetitions": 10, "n_test": 500}, tmp_path)
    (row,) = study.compare("mine", "lda", metric="risk").itertuples()
    assert row.high < 0 and row.heavy_tail
    assert study.ranking().best.all() and study.ranking("risk").best.all()
    assert "lower risk in 0, higher in 0 and undecided in 1" in study.report().read_text("utf-8")


def test_the_approximation_error_on_a_test_set(tmp_path):
    grid = {"methods": ["bayes"], "d": 20, "eta": [0, 0.03], "snr": 3, "evaluation": "test_set"}
    study = run_here(grid | {"repetitions": 20, "n_test": 500}, tmp_path)
    complete, gapped = metric(study, "approx_error").itertuples()
    assert (complete.low, complete.high, gapped.heavy_tail) == (0, 0, True)
    assert set(study.claims().query("eta > 0").verdict) == {"inconclusive"}


def test_a_difference_lost_to_rounding_is_no_underflow(tmp_path):
    grid = {"methods": ["bayes"], "d": 10, "eta": 0.3, "snr": 0.08, "prior": 0.1, "repetitions": 1}
    assert "stored as 0" not in run_here(grid, tmp_path).report().read_text("utf-8")


@pytest.mark.parametrize(
    ("keys", "flagged"),
    [
        ({"mechanism": "mar", "d": 20, "eta": [0.05, 0.5], "separation": 3}, False),
        ({"eta": [1e-6, 0.03], "separation": 16}, False),
        ({"mechanism": "mar", "d": 20, "eta": 0.03, "separation": 25}, True),
        ({"correlation": -0.6, "d": 200, "eta": 0.3, "separation": 40}, True),
    ],
)
def test_only_the_masks_that_cannot_be_found_are_flagged(tmp_path, keys, flagged):
    grid = SAMPLED | {"methods": ["lda"], "correlation": 0.3, "n": 1000, "repetitions": 20}
    study = run_here(grid | keys, tmp_path)
    assert set(metric(study, "excess_risk").heavy_tail) == {flagged}
    if "mechanism" not in keys:  # The Bayes risk is exact beside the sampled rule.
        bayes = metric(study, "bayes_risk")
        assert (bayes.low == bayes.high).all() and not bayes.heavy_tail.any()


@pytest.mark.parametrize("last_rates", [[0.3, 0.3], [0.0, 1.0]])
def test_the_rare_gap_of_a_feature_that_matters_is_found(tmp_path, last_rates):
    """Uncorrelated, the signal's own gap is all that counts, and leaves a guess."""
    mechanism = {"name": "per_feature", "rates": [1e-4] + [0.3] * 17 + last_rates}
    grid = SAMPLED | {"methods": ["bayes"], "d": 20, "s": 1, "separation": 8, "repetitions": 20}
    (tilted,) = metric(run_here(grid | {"mechanism": mechanism}, tmp_path), "risk").itertuples()
    assert not tilted.heavy_tail
    assert tilted.mean == pytest.approx(1e-4 / 2 + (1 - 1e-4) * norm.cdf(-4), rel=0.03)


def test_the_error_of_the_probabilities_is_flagged_with_the_risk(tmp_path):
    grid = SAMPLED | {"methods": ["lda"], "n": 1000, "eta": 0.03, "separation": 25, "d": 20}
    study = run_here(grid | {"mechanism": "mar", "repetitions": 20}, tmp_path)
    assert metric(study, "risk").heavy_tail.all()
    assert metric(study, "probability_mse").heavy_tail.all()


def test_a_metric_is_judged_and_described_by_how_it_was_measured(tmp_path):
    grid = {"methods": ["bayes"], "d": [5, 13], "eta": 0.05, "separation": 500, "repetitions": 3}
    study = run_here(grid | {"metrics": ["brier"], "n_test": 100}, tmp_path)
    formula, sampled = metric(study, "brier").itertuples()
    assert formula.low == formula.high == pytest.approx(0.05**5 / 4) and not formula.heavy_tail
    assert sampled.low <= 0.05**13 / 4 <= sampled.high and sampled.heavy_tail
    assert (
        "Values of brier were computed exactly, or on a test set of 100 rows"
        in study.report().read_text("utf-8")
    )
