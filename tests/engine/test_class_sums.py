import numpy as np
import pytest
from scipy import stats

from mcengine.engine import class_sums
from mcengine.engine.block import Job, compute
from mcengine.engine.covariances import AR1, Equicorrelated, Factor
from mcengine.engine.methods.lda import LDA
from mcengine.engine.problem import Problem
from mcengine.engine.training import DrawnRows, DrawnSums, GivenSamples, draw_training
from tests.support.kernels import cell_of

LARGE = {"d": 100, "n": 10_000, "eta": 0.3, "separation": 2.0}
FORMS = {
    "ar1": AR1(4, 2.0, -0.8),
    "equicorrelated": Equicorrelated(4, 2.0, 0.7),
    "factor": Factor(np.array([[1.0, 2], [-2, 1], [0, 3], [1, 1]]), np.array([0.5, 1, 2, 4])),
}


def sampler(covariance, eta):
    """It is asked for a large cell, and serves a class of any size."""
    cell = cell_of(**LARGE, covariance="ar1", correlation=0.5)
    return class_sums.sampler_of(cell, covariance, eta)


def whole(sums, hold=True):
    return map(np.concatenate, zip(*sums.rows(np.zeros(sums.d), hold), strict=True))


@pytest.mark.parametrize("chance", [0.0, 1e-4, 0.0039, 0.3, 0.5, 0.625, 0.999, 1.0])
def test_bits_are_set_independently_with_their_chance(chance):
    words = class_sums.random_bits(np.random.default_rng(0), (200, 500), chance)
    for bits, share in ((words, chance), (words[::2] & words[1::2], chance**2)):
        found = int(np.bitwise_count(bits).sum())
        assert stats.binomtest(found, 64 * bits.size, share).pvalue > 1e-3
    spread = np.bitwise_count(words).var()
    assert spread == pytest.approx(64 * chance * (1 - chance), rel=0.02, abs=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_sums_and_the_rows_given_them_have_the_law_of_plain_rows(form):
    """Under fixed masks, the observed entries of 3 rows are normal with a known covariance."""
    covariance, rng, draws = FORMS[form], np.random.default_rng(2), 1500
    first = sampler(covariance, 0.25)(rng, 3)
    observed, entries = list(whole(first))[1], []
    assert len(set(observed.sum(axis=0))) > 1
    for _ in range(draws):
        sums = sampler(covariance, 0.25)(rng, 3)
        (words, factors), *_ = first.batches()
        batch = words, rng.standard_normal(factors.shape)
        sums.batches = lambda batch=batch: [batch]
        entries.append(next(whole(sums))[observed])
    seen = observed.ravel()
    truth = np.kron(np.eye(3), covariance.times(np.eye(4)))[np.ix_(seen, seen)]

    def p_value(matrix):
        white = np.linalg.solve(np.linalg.cholesky(matrix), np.array(entries).T)
        distance = draws / 2 * ((white @ white.T / draws - np.eye(len(white))) ** 2).sum()
        return stats.chi2.sf(distance, len(white) * (len(white) + 1) / 2)

    assert p_value(truth) > 1e-3
    assert p_value(0.9 * truth + 0.1 * np.diag(truth.diagonal())) < 1e-3


@pytest.mark.parametrize("size", [1, 64, 4200])
@pytest.mark.parametrize("eta", [0.0, 0.6, 1.0])
def test_the_band_holds_the_covariance_of_the_sums_up_to_rounding(size, eta):
    covariance, rng = AR1(90, 2.0, 0.5), np.random.default_rng(0)
    sums = sampler(covariance, eta)(rng, size)
    x, observed = whole(sums, hold=False)
    pairs = observed.T @ observed.astype(float)
    seen = pairs.diagonal() > 0
    root = np.linalg.cholesky(covariance.times(np.eye(90)) * pairs + np.diag(~seen))
    np.testing.assert_array_equal(sums.totals[0], pairs.diagonal())
    np.testing.assert_allclose(sums.totals[1], root @ sums.noise * seen, atol=1e-10)
    np.testing.assert_allclose(x.sum(axis=0), sums.totals[1], atol=1e-10)


@pytest.mark.parametrize("covariance", ["ar1", "equicorrelated"])
@pytest.mark.parametrize("prior", [0.3, 1e-9])
def test_all_methods_see_one_data_set(covariance, prior):
    cell = cell_of(**LARGE, covariance=covariance, correlation=0.6, offset=3.0, prior=prior)
    training = draw_training(Problem(cell, 0), [5])
    assert isinstance(training, DrawnSums)
    from_rows, [rows] = GivenSamples(training.rows), training.rows
    np.testing.assert_array_equal(training.moments.sizes, from_rows.moments.sizes)
    np.testing.assert_array_equal(training.moments.counts, from_rows.moments.counts)
    np.testing.assert_allclose(training.moments.means, from_rows.moments.means, atol=1e-12)
    np.testing.assert_allclose(training.squares, from_rows.squares, rtol=1e-11)
    assert rows.positive[:2000].mean() == pytest.approx(prior, abs=0.04)
    assert rows.x[rows.observed].mean() == pytest.approx(3, abs=1)
    assert rows.observed.mean() == pytest.approx(0.7, abs=0.002)


def test_a_row_depends_on_no_other_method_or_repetition():
    problem = Problem(cell_of(**LARGE, covariance="ar1", correlation=0.5), 0)
    jobs = [Job(LDA(impute="mean", covariance_estimate="diagonal")), Job(LDA())]
    assert compute(problem, jobs, [0, 1])[1][1] == compute(problem, jobs[1:], [1])[0][0]


@pytest.mark.parametrize(
    "keys",
    [
        {"d": 99},
        {"n": 9999},
        {"n": None},
        {"correlation": -0.81},
        {"covariance": "equicorrelated", "correlation": -0.001},
        {"mechanism": "fixed"},
        {"mechanism": "mar", "eta": 0.0},
        {"model": "pattern_mixture"},
    ],
)
def test_other_cells_draw_their_rows(keys):
    cell = cell_of(**LARGE | {"covariance": "ar1", "correlation": 0.5} | keys)
    assert not class_sums.sums_pay(cell)
    if "model" not in keys:
        assert type(draw_training(Problem(cell, 0), [0])) is DrawnRows
