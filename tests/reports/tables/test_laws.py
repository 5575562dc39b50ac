import numpy as np
import pytest

import mcengine
from mcengine.reports.analysis.intervals import Estimate
from mcengine.reports.analysis.scaling import fit_power_law
from tests.support.runs import run_here

TERMS = np.array([(d, n) for d in (10, 30, 100) for n in (100, 300, 1000, 10_000)], float)
TRUE = np.array([0.5, -1])


@pytest.mark.parametrize("scatter", [0, 0.2])
def test_the_intervals_cover_whether_the_law_is_exact_or_rough(scatter):
    rng, hits, studies = np.random.default_rng(0), 0, 1500
    for _ in range(studies):
        means = 3 * (TERMS**TRUE).prod(axis=1) * rng.lognormal(0, scatter, len(TERMS))
        shape = TERMS[:, :1] / 10  # skewed, and far more so in some cells
        values = means[:, None] * rng.gamma(shape, 1 / shape, (len(TERMS), 30))
        law = fit_power_law(TERMS, Estimate.of(values))
        hits += (law.low <= TRUE) & (law.high >= TRUE)
    assert (np.abs(hits / studies - 0.96) < 0.025).all()


def test_the_misfit_is_the_largest_distance_from_the_law():
    terms, means = np.array([[1.0], [10], [100]]), np.array([5, 0.5 * 8, 0.05])
    law = fit_power_law(terms, Estimate.of(np.column_stack([means, means])))
    assert (law.exponent[0], law.constant, law.misfit) == pytest.approx((-1, 10, 3))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    grid = {"d": [50, 200], "n": [10**4, 10**5], "eta": [0, 0.5], "separation": 2}
    return run_here(grid | {"methods": ["lda", "bayes"]}, tmp_path_factory.mktemp("laws"))


def test_the_excess_of_lda_falls_like_d_over_n(study):
    law = study.scaling("excess_risk", by=["d", "n", "1 - eta"]).set_index("term")
    assert set(law.method) == {"lda"} and set(law.cells) == {8} and law.misfit.max() < 0.1
    assert law.exponent[["d", "n"]].tolist() == pytest.approx([1, -1], abs=0.04)
    means = study.rows().query("method == 'lda'").groupby(["d", "n", "eta"]).excess_risk.mean()
    d, n, eta = np.array(means.index.tolist()).T
    plain = np.linalg.lstsq(np.log([d * 0 + np.e, d, n, 1 - eta]).T, np.log(means), rcond=None)[0]
    assert law.exponent.tolist() == pytest.approx(plain[1:], abs=1e-3)
    assert study.scaling(by="n").misfit[0] > 0.9


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"by": []}, "needs a term"),
        ({"by": ["eta"]}, "eta is not a positive number in 4 cells"),
        ({"by": ["n", "separation"]}, "separation has only one value"),
        ({"by": ["d", "n", "d / n"]}, "do not vary independently"),
        ({"by": ["nn"]}, "did you mean n"),
        ({"by": "n", "metric": "n_selected"}, "No row chosen"),
    ],
)
def test_a_law_that_cannot_be_fitted_is_explained(study, asked, message):
    with pytest.raises(mcengine.Error, match=message):
        study.scaling(**asked)
