"""Users' populations and masks: each formula against an oracle that knows nothing of the engine."""

import itertools

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom, norm

from mcengine import plugin
from mcengine.engine.gaps.independent import IndependentGaps
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.rules import FixedWeights
from tests.support.kernels import errors_from
from tests.support.plugins import CENTROIDS, run_plugin, without_hash
from tests.support.runs import ROOT, run_here

FIXED_RULE = """
@plugin.method
def given(d):
    return plugin.LinearRule(np.cos(np.arange(d)), centre=0.2, bias=-0.3)
"""


def summed_over_patterns(means, covariance, prior, eta):
    """The risk of the rule `given`, and the Bayes risk."""
    d, risk, bayes, odds = means.shape[1], 0.0, 0.0, np.log(prior / (1 - prior))
    for seen in map(np.array, itertools.product([False, True], repeat=d)):
        mass = np.prod(np.where(seen, 1 - eta, eta))
        if not seen.any():
            risk, bayes = risk + mass * prior, bayes + mass * min(prior, 1 - prior)
            continue
        w, block = np.cos(np.arange(d))[seen], covariance[np.ix_(seen, seen)]
        z = ((means[:, seen] - 0.2) @ w - 0.3) / np.sqrt(w @ block @ w)
        risk += mass * ((1 - prior) * norm.cdf(z[0]) + prior * norm.sf(z[1]))
        delta = (means[1] - means[0])[seen]
        far = np.sqrt(delta @ np.linalg.solve(block, delta))
        bayes += mass * prior * norm.sf(far / 2 + odds / far)
        bayes += mass * (1 - prior) * norm.sf(far / 2 - odds / far)
    return risk, bayes


@pytest.mark.parametrize(
    ("d", "covariance"),
    [
        (13, "np.linspace(0.5, 3, d)"),
        (5, "2.0"),
        (5, "2 * 0.6 ** np.abs(np.subtract.outer(range(d), range(d)))"),
        (5, "0.4 + 0.6 * np.eye(d)"),
        (5, "np.eye(d) + np.outer(np.arange(d), np.arange(d)) / 9"),
    ],
)
def test_gaussian_classes_have_the_risk_of_a_plain_sum_over_patterns(tmp_path, d, covariance):
    means = "np.array([np.sin(np.arange(d)), np.linspace(1, -0.4, d)])"
    source = (
        f"@plugin.model\ndef own(d):\n    return plugin.GaussianClasses({means}, {covariance}, 0.3)"
    )
    keys = {"model": "own", "methods": ["given"], "d": d, "separation": None, "repetitions": 1}
    (row,) = run_plugin(tmp_path, source + FIXED_RULE, **keys).rows().itertuples()
    matrix = np.array(eval(covariance))
    matrix = matrix if matrix.ndim == 2 else matrix * np.eye(d)
    assert row.evaluated_by == "exact"
    expected = summed_over_patterns(eval(means), matrix, 0.3, 0.3)
    np.testing.assert_allclose([row.risk, row.bayes_risk], expected, rtol=1e-7)


LOGISTIC = """
@plugin.model
def own(d):
    covariance = np.eye(d) + 0.3 * np.outer(np.arange(d), np.arange(d))
    return plugin.LogisticRows([1, -0.5, 0.8], covariance, mean=[0.5, 1, -1], intercept=INTERCEPT)
"""


@pytest.mark.parametrize("intercept", [2.0, -0.7, 0.8])
def test_logistic_rows_with_a_mean_and_an_intercept_match_a_plain_simulation(tmp_path, intercept):
    source = LOGISTIC.replace("INTERCEPT", str(intercept)) + FIXED_RULE
    keys = {"model": "own", "methods": ["given"], "d": 3, "separation": None, "repetitions": 1}
    (row,) = run_plugin(tmp_path, source, **keys).rows().itertuples()
    rng, covariance = np.random.default_rng(0), np.eye(3) + 0.3 * np.outer(range(3), range(3))
    x = rng.multivariate_normal([0.5, 1, -1], covariance, 400_000)
    p = expit(intercept + x @ [1, -0.5, 0.8])
    scores = ((x - 0.2) * (rng.random(x.shape) >= 0.3)) @ np.cos(np.arange(3)) - 0.3
    assert row.evaluated_by == "exact"
    assert errors_from(np.where(scores > 0, 1 - p, p), row.risk) < 4
    assert errors_from(np.minimum(p, 1 - p), row.complete_risk) < 4
    assert errors_from(np.where(scores > 0, 1 - p, p), 1.03 * row.risk) > 4


MIXTURE = """
@plugin.model
def own():
    near = plugin.GaussianClasses([[0, 0, 0], [1, 1, 0.5]], prior=0.3)
    far = plugin.GaussianClasses([[2, 0, 0], [-1, 0, 3]], [1, 2, 3])
    rows = plugin.LogisticRows([2, 1, -1], intercept=1)
    missing = [[False, False, False], [False, True, False], [True, True, False]]
    return plugin.PatternMixture(missing, [0.5, 0.3, 0.2], [near, far, rows])
"""
DROPOUT = """
@plugin.model
def own(rng, d):
    means, variances = rng.standard_normal((2, d)), rng.uniform(1, 2, d)
    return plugin.GaussianClasses(means, variances, rng.uniform(0.3, 0.7))

@plugin.mechanism
def first_rows(rows, d, eta):
    return (np.arange(rows) < eta * rows)[:, None] & (np.arange(d) > 0)
"""


@pytest.mark.parametrize(
    ("source", "keys", "way"),
    [
        (LOGISTIC.replace("INTERCEPT", "1.5"), {}, "exact"),
        (MIXTURE, {"eta": None}, "exact"),
        (DROPOUT, {"d": 20}, "exact"),
        (DROPOUT, {"mechanism": "first_rows"}, "patterns"),
    ],
    ids=["logistic", "mixture", "random", "blind"],
)
def test_formulas_agree_with_a_test_set_on_the_same_rules(tmp_path, source, keys, way):
    methods = ["bayes", "centroids", {"name": "logistic", "ridge": 1}]
    keys = {"model": "own", "methods": methods, "d": 3, "separation": None, **keys}
    keys |= {"evaluation": ["auto", "test_set"], "repetitions": 40, "n_test": 2000, "n": 150}
    rows = run_plugin(tmp_path, source + CENTROIDS, **keys).rows()
    for _, own in rows.groupby("method"):
        formula, tested = (part.reset_index() for _, part in own.groupby("evaluation"))
        assert set(formula.evaluated_by) == {way}
        assert errors_from(1.1 * formula.risk - tested.risk, 0) > 4.5
        for column in ("risk", "bayes_risk", "probability_mse", "fallback_share"):
            if (difference := formula[column] - tested[column]).abs().max() > 1e-9:
                assert errors_from(difference, 0) < 4.5, column


def test_a_mixture_needs_no_eta_and_has_no_complete_risk(tmp_path):
    keys = {"model": ["gaussian", "own"], "d": 3, "eta": [0.1, 0.2], "repetitions": 1}
    rows = run_plugin(tmp_path, MIXTURE, **keys).rows()
    assert without_hash(rows.model).tolist() == ["gaussian", "gaussian", "own"]
    assert rows.iloc[2][["eta", "mechanism", "complete_risk", "approx_error"]].isna().all()


def test_the_bayes_risk_of_a_random_model_gets_an_interval(tmp_path):
    study = run_plugin(tmp_path, DROPOUT, model="own", separation=None, repetitions=30)
    summary = study.summary().set_index("metric").loc[["bayes_risk", "complete_risk"]]
    np.testing.assert_allclose(summary.se, study.rows()[summary.index].sem())
    assert (summary.low < summary.high).all()


SAMPLER = """
@plugin.model
def own(d, known=True):
    def draw(rng, rows):
        y = rng.choice([-1, 1], rows)
        return rng.standard_normal((rows, d)) + y[:, None] * 0.4, y

    def posterior(X):
        return 1 / (1 + np.exp(-0.8 * np.nansum(X, axis=1)))

    return plugin.Sampler(draw, posterior if known else None)

@plugin.metric
def share(X):
    return np.isnan(X).mean()
"""


def test_a_sampler_has_an_excess_only_where_its_posterior_holds(tmp_path):
    keys = {"model": {"name": "own", "known": [True, False]}, "separation": None, "d": 8}
    keys |= {"mechanism": ["mcar", "mar", "mnar"], "strength": 2, "metrics": ["share"]}
    rows = run_plugin(tmp_path, SAMPLER, **keys, repetitions=10, n_test=2000).rows()
    assert set(rows.evaluated_by) == {"test_set"}
    assert (rows.excess_risk.notna() == (rows.model_known & (rows.mechanism != "mnar"))).all()
    np.testing.assert_allclose(rows.groupby("cell").share.mean(), 0.3, atol=0.008)
    seen = np.arange(9)
    bayes = binom.pmf(seen, 8, 0.7) @ norm.sf(0.4 * np.sqrt(seen))
    assert errors_from(rows.query("model_known and mechanism == 'mcar'").bayes_risk, bayes) < 4


def test_a_mechanism_sees_the_training_and_test_rows_in_one_call(tmp_path):
    source = f"""
    @plugin.mechanism
    def top(X, y, eta):
        assert set(y) == {{-1, 1}}
        print(len(X), file=open({str(tmp_path / "sizes")!r}, "a"))
        return X > np.quantile(X, 1 - eta, axis=0)
    """
    keys = {"mechanism": "top", "d": 100, "n": 3500, "n_test": 2501, "repetitions": 1}
    rows = run_plugin(tmp_path, source, **keys).rows()
    assert int((tmp_path / "sizes").read_text().split()[-1]) >= 3500 + 2501
    assert rows.excess_risk.isna().all()


@pytest.mark.parametrize("table", [False, True])
def test_a_method_that_reads_no_training_rows_is_scored(tmp_path, table):
    files = ROOT / "tests/data/format_2"
    model = {"name": "table", "path": str(files / "table.csv"), "target": "answer"}
    grid = {"plugins": [str(files / "own.py")], "methods": ["guess"], "mechanism": "largest"}
    grid |= {"d": 3, "n": 5, "snr": 1, "eta": 0.2, "n_test": 10, "repetitions": 2}
    study = run_here(grid | {"experiment": [{"model": model} if table else {}]}, tmp_path)
    assert study.complete and study.rows().n.notna().all() == table


@pytest.mark.parametrize(
    "value", [plugin.GaussianClasses, GaussianClasses, IndependentGaps, FixedWeights]
)
def test_no_subclass_can_inherit_formulas_and_draw_otherwise(value):
    with pytest.raises(TypeError, match="formulas would no longer hold"):
        type("Impostor", (value,), {})
