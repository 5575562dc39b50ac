import mpmath
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

from mcengine import theory
from mcengine.engine.theory import bounds
from mcengine.reports.analysis.intervals import Estimate
from mcengine.reports.view.wording import with_interval
from tests.support.runs import run_here


def test_the_far_end_inverts_halls_cubic_and_the_near_end_is_students():
    x = np.random.default_rng(0).lognormal(size=50) - 1
    skew, quantile = stats.skew(x), stats.t.ppf(0.975, 49)

    def transformed(mean):
        t = (x.mean() - mean) / x.std(ddof=1)
        return np.sqrt(50) * (t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 300) + quantile

    low, high = stats.ttest_1samp(x, 0).confidence_interval().low, brentq(transformed, -50, 50)
    np.testing.assert_allclose(Estimate.of(x).hall(), (low, high))
    np.testing.assert_allclose(Estimate.of(-x).hall(), (-high, -low))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("shape", "count"), [(1, 5), (0.5, 20), (0.5, 100)])
def test_it_covers_a_skewed_mean_where_student_does_not(sign, shape, count):
    estimate = Estimate.of(sign * np.random.default_rng(0).gamma(shape, 1 / shape, (20_000, count)))
    ours, student = (
        np.mean((a <= sign) & (b >= sign)) for a, b in (estimate.hall(), estimate.student())
    )
    assert student < 0.94 and 0.95 < ours < 0.98


def test_a_risk_above_a_fixed_bayes_risk_has_the_interval_of_its_excess(tmp_path):
    grid = {"methods": "lda", "d": 2, "n": 500, "eta": 0.3, "separation": 3, "repetitions": 5}
    lines = run_here(grid, tmp_path).summary().set_index("metric")[["low", "high"]]
    assert lines.high.risk == pytest.approx(lines.high.bayes_risk + lines.high.excess_risk)


def test_tiny_values_absent_values_and_too_few():
    x = np.array([[1, 2, np.nan, 6], [5, np.nan, np.nan, np.nan], [np.nan] * 4, [0.1] * 4])
    tiny = Estimate.of(x * 1e-188)
    np.testing.assert_allclose(tiny.mean * 1e188, [3, 5, np.nan, 0.1])
    np.testing.assert_allclose(tiny.se * 1e188, [stats.sem([1, 2, 6]), np.nan, np.nan, 0])
    assert tiny.count.tolist() == [3, 1, 0, 4]


def test_a_mean_that_rests_on_a_few_values_is_flagged():
    x = np.ones((2, 100))
    x[0, :3] = 1000
    assert Estimate.of(x).few_matter.tolist() == [True, False]


def test_a_value_is_written_between_the_ends_of_its_interval():
    assert with_interval(-20.2381, -20.243, -20.234) == ("−20.238", "−20.243 to −20.234")


@pytest.mark.parametrize(
    ("d", "eta", "snr", "condition"),
    [
        (1, 0.3, 1, 1),
        (2, 0.1, 0.2, 19),
        (20, 0.5, 50, 1),
        (2000, 0.3, 1.2, 4),
        (9, 0, 2, 3),
        (5, 1e-17, 1, 1),
        (1, 0, 1, 1),
    ],
)
def test_bounds_match_their_formulas_at_high_precision(d, eta, snr, condition):
    with mpmath.workdps(400):
        h, lam = mpmath.mpf(eta), mpmath.mpf(snr)
        e, mu = h + (1 - h) * mpmath.exp(-(lam**2) / 8), lam * mpmath.sqrt(condition)
        wide, narrow = mpmath.sqrt(d), mpmath.sqrt(mpmath.mpf(d) / condition)
        c = mu / (2 * mpmath.sqrt(2 * mpmath.pi))
        full = (0.5 - mpmath.ncdf(-mu / 2 * wide)) * h**d
        full += c * (wide * (e**d - h**d) - narrow * e ** (d - 1) * (e - h))
        short = h**d / 2 + c * h * wide * (e ** (d - 1) - h ** (d - 1))
        expected = [float(full), float(short), float(mu * wide * e**d)]
    inputs = np.array([d, eta, snr, condition], float)
    functions = (
        theory.approximation_bound,
        bounds.short_approximation_bound,
        theory.approximation_rate,
    )
    np.testing.assert_allclose([f(*inputs) for f in functions], expected, rtol=1e-10)


def test_estimation_bounds_and_broadcasting():
    q, c = 0.75**4, 2 / np.sqrt(2 * np.pi)
    assert theory.estimation_bound(3, 4, 0.5, 2, 5) == pytest.approx(c * np.sqrt(q * 6 + 15))
    sparse = 4 * np.sqrt(6) * 0.8 / 5 + (1 + 8 / np.e + 8 * np.log(10)) * 8 / 5 + q * 9
    assert theory.sparse_estimation_bound(10, 2, 4, 0.5, 3) == pytest.approx(c * np.sqrt(sparse))
    assert round(float(theory.crossover_dimension(1000, 0.3, 1))) == 26
    assert theory.bayes_risk([[2], [5]], [0, 0.5, 1], 1.5).shape == (2, 3)
    with pytest.raises(ValueError, match="eta"):
        theory.bayes_risk(5, 30, 1)
