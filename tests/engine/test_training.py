import numpy as np
import pytest
from scipy import stats

from mcengine.engine.binomial import binomials, inversion
from mcengine.engine.covariances import Dense
from mcengine.engine.gaps.independent import IndependentGaps
from mcengine.engine.methods.lda import LDA
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.problem import Problem
from mcengine.engine.training import DrawnRows, GivenSamples, draw_training
from tests.support.kernels import cell_of


@pytest.mark.parametrize("n", [1, 2, 50])
@pytest.mark.parametrize("estimate", ["known", "diagonal"])
def test_lda_on_the_drawn_rows_equals_the_shortcut(n, estimate):
    cell = cell_of(d=9, n=n, eta=0.4, snr=1.0, offset=2.0, sigma=3.0, prior=0.3)
    shortcut = draw_training(Problem(cell, 3), range(8))
    from_rows = GivenSamples(shortcut.rows, shortcut.truth)
    method = LDA(covariance_estimate=estimate)
    for left, right in zip(method.fit(shortcut), method.fit(from_rows), strict=True):
        np.testing.assert_allclose(left.weights, right.weights, rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(left.centre, right.centre, rtol=1e-9, atol=1e-12)
        assert left.bias == right.bias


@pytest.mark.parametrize(
    "keys", [{}, {"mechanism": "mar"}, {"n": 10_000, "covariance": "ar1", "correlation": 0.3}]
)
def test_the_class_sizes_alone_are_those_of_the_rows(keys):
    problem = Problem(cell_of(**{"d": 100, "n": 50, "eta": 0.4, "snr": 1, "prior": 0.3} | keys), 0)
    rows = draw_training(problem, [3, 4]).rows
    expected = [[each.positive.sum(), (~each.positive).sum()] for each in rows]
    assert draw_training(problem, [3, 4]).sizes.tolist() == expected
    assert GivenSamples(rows).sizes.tolist() == expected


def test_rows_drawn_given_the_statistics_have_the_law_of_plain_rows():
    problem = Problem(cell_of(d=2, n=6, eta=0.3, snr=1.0, sigma=2.0, prior=0.4), 0)

    def features(training):
        return np.array(
            [
                [
                    rows.x[0, 0],
                    rows.x[0, 0] * rows.x[1, 0],
                    rows.x[5, 0] * rows.x[5, 1],
                    np.abs(rows.x).max(),
                    rows.x[rows.positive].sum(),
                    rows.observed[:2].sum() + 10 * rows.positive[0],
                ]
                for rows in training.rows
            ]
        )

    conditional = features(draw_training(problem, range(4000)))
    plain = features(DrawnRows(problem, range(4000, 8000), [problem.setting(0)] * 4000))
    assert stats.ks_2samp(conditional, plain).pvalue.min() > 1e-3
    assert stats.ks_2samp(conditional * 0.8, plain).pvalue.min() < 1e-3


@pytest.mark.parametrize("trials", [1, 63, 4032, 5_000_192])
@pytest.mark.parametrize("p", [1e-7, 0.01, 0.7, 1 - 1e-9])
def test_inversion_is_the_binomial_quantile(trials, p):
    uniform = np.random.default_rng(0).random(3000)
    table = inversion(trials, p)
    values = table.quantile(uniform)
    glanced = table.at_a_glance((uniform * 2**16).astype(np.uint16))
    assert (glanced >= 0).mean() > 0.8
    assert (glanced == values)[glanced >= 0].all()
    assert (stats.binom.cdf(values - 1, trials, p) <= uniform).all()
    assert (uniform < stats.binom.cdf(values, trials, p)).all()
    support = table.first + np.arange(len(table.cumulative))
    np.testing.assert_allclose(table.cumulative, stats.binom.cdf(support, trials, p), atol=1e-11)


@pytest.mark.parametrize("total", [5, 64, 517, 70_001, 10**7, 2**25 + 1])
def test_counts_have_the_binomial_law_whatever_shares_their_block(total):
    trials = np.array([[0, total], [total // 3, total - total // 3], [total - 1, 1]])

    def draw(rows):
        return binomials([np.random.default_rng(r) for r in rows], trials[rows], 0.7, 100_001)

    draws = draw([0, 1, 2])
    assert (draw([1]) == draws[1]).all()
    for sample, size in zip(draws.reshape(6, -1), trials.ravel(), strict=True):
        values, counts = np.unique(sample, return_counts=True)
        gap = np.cumsum(counts) / len(sample) - stats.binom.cdf(values, size, 0.7)
        # By the Dvoretzky–Kiefer–Wolfowitz inequality a true law fails with probability under 1e-5.
        assert np.abs(gap).max() < 2.5 / np.sqrt(len(sample))
    assert abs(np.corrcoef(draws[1])[0, 1]) < 4 / np.sqrt(draws.shape[-1])


def test_samples_that_share_a_pass_over_a_dense_matrix_are_the_same_draws():
    root, gaps = np.random.default_rng(0).standard_normal((220, 300)), IndependentGaps(220, 0.3)
    classes = GaussianClasses(np.ones(220), root[:, 0], Dense(root @ root.T), 0.3)
    rng, sizes = np.random.default_rng(1), [5, 5, 5, 5, 2]
    together = classes.samples(np.random.default_rng(1), iter(sizes), gaps)
    for rows, found in zip(sizes, together, strict=True):
        expected = classes.sample(rng, rows, gaps)
        np.testing.assert_allclose(found.x, expected.x, atol=1e-11)
        np.testing.assert_array_equal(found.positive, expected.positive)
