"""The pattern mixture, its method and its bound, against plain simulations of their definitions."""

import numpy as np
import pytest
from scipy.special import ndtr

from mcengine.engine.methods.bayes import Bayes
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.mixture_lda import MixtureLDA
from mcengine.engine.methods.split_lda import SplitLDA
from mcengine.engine.models.pattern_mixture import ShiftedByPattern
from mcengine.engine.patterns import all_masks
from mcengine.errors import UsageError
from mcengine.grid.reading import read_grid
from tests.support.kernels import errors_apart, errors_from, rows_of
from tests.support.runs import run_here

KEYS = {"d": 2, "eta": 0.3, "snr": 1.0, "offset": 0.5, "covariance": "ar1", "correlation": 0.6}
SIGMA = np.array([[1, 0.6], [0.6, 1]])
MEANS = 0.5 + np.outer([0.5, -0.5], np.full(2, np.sqrt(1.6)))
MASKS = all_masks(2)
CHANCES = np.where(MASKS, 0.7, 0.3).prod(axis=1)


def plain_risks(rng, n, spread):
    """Those of the thresholded rule and of Bayes, in one repetition."""
    total = np.full(2, CHANCES[0] / 2)
    counts = rng.multinomial(n, np.repeat(CHANCES / 2, 2)).reshape(4, 2)
    for seen, chance, sizes in zip(MASKS[1:], CHANCES[1:], counts[1:], strict=True):
        true, sigma = (MEANS + spread * rng.normal(size=(2, 2)))[:, seen], SIGMA[np.ix_(seen, seen)]
        fitted = [
            rng.multivariate_normal(mean, sigma / size) if size > np.sqrt(2 * n) else 0 * mean
            for mean, size in zip(true, sizes, strict=True)
        ]
        for index, (plus, minus) in enumerate((fitted, true)):
            w = np.linalg.solve(sigma, plus - minus)
            margins = (true - (plus + minus) / 2) @ w * [1, -1]
            total[index] += chance * ndtr(-margins / np.sqrt(w @ sigma @ w + 1e-300)).mean()
    return total


@pytest.mark.parametrize("spread", [0.0, 1.0])
def test_the_risks_are_those_of_a_plain_simulation(spread):
    rng, keys = np.random.default_rng(0), KEYS | {"model": ShiftedByPattern(spread), "n": 150}
    plain = np.array([plain_risks(rng, 150, spread) for _ in range(400)])
    ours = rows_of(MixtureLDA(), 300, **keys)
    assert set(ours.evaluated_by) == {"exact"}
    excess = plain[:, 0] - plain[:, 1]
    assert errors_apart(ours.risk, plain[:, 0]) < 4
    assert errors_apart(ours.excess_risk, excess) < 4
    assert errors_apart(rows_of(SplitLDA(), 100, **keys).excess_risk, excess) > 4


def test_without_spread_it_is_the_gaussian_model():
    still, plain = (rows_of(Bayes(), model=m, **KEYS) for m in (ShiftedByPattern(0.0), "gaussian"))
    assert still.equals(plain)


def test_the_formula_agrees_with_the_draws():
    keys = KEYS | {"model": ShiftedByPattern(2.0), "n": 100, "prior": 0.3, "n_test": 4000}
    exact, tested = (rows_of(LDA(), 20, evaluation=e, **keys) for e in ("auto", "test_set"))
    assert errors_from(exact.risk - tested.risk, 0) < 4
    assert "complete_risk" not in exact


def test_the_bound_is_the_mean_of_the_theorem_over_the_random_means(tmp_path):
    grid = KEYS | {"model": {"name": "pattern_mixture", "spread": [0, 1e-5, 0.7]}, "n": [30, 3000]}
    claims = run_here(grid | {"methods": ["mixture_lda"], "repetitions": 30}, tmp_path).claims()
    assert set(claims.claim) == {"mixture_estimation"}
    assert set(claims.verdict) <= {"holds", "vacuous"}
    noise = np.random.default_rng(0).normal(size=(40_000, 4, 2, 2))
    for row in claims.itertuples():
        means = (MEANS + row.model_spread * noise) * MASKS[:, None]
        r = np.linalg.norm(means, axis=3).max(axis=2) / np.sqrt([1, 1, 1, 0.4])
        tau = np.sqrt(2 / row.n)
        bounds = (4 / np.sqrt(2 * np.pi) + 8 * r / np.sqrt(np.pi)) @ np.minimum(tau, CHANCES)
        rare = np.where(tau <= CHANCES, CHANCES * (1 - CHANCES) ** (row.n / 2), 0)
        bounds += np.sqrt(2 / np.pi) * r @ rare
        assert row.bound == pytest.approx(bounds.mean(), abs=4 * bounds.std() / 200 + 1e-9)


OWN_MIXTURE = """
from mcengine import plugin

@plugin.model
def two_shapes(d):
    shapes = [[1, 0.8], [0.8, 1]], [4, 1]
    parts = [plugin.GaussianClasses([[0, 0], [1, 3]], each) for each in shapes]
    return plugin.PatternMixture([[False, False], [False, True]], [0.5, 0.5], parts)
"""


def test_each_pattern_of_an_own_mixture_hands_over_its_own_covariance(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN_MIXTURE)
    grid = {"plugins": ["mine.py"], "model": "two_shapes", "methods": ["mixture_lda"], "d": 2}
    rows = run_here(grid | {"n": 20_000, "repetitions": 2, "metrics": ["auc"]}, "out").rows()
    assert rows.excess_risk.max() < 2e-4
    assert rows.auc.between(0.7, 1).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"d": [5, 13]}, "few enough patterns"),
        ({"mechanism": "mnar"}, "ignores the data"),
        ({"test": {"eta": 0.5}}, "test cannot differ"),
        ({"model": "logistic", "beta": 1, "snr": None, "offset": None}, "needs the true Σ"),
    ],
)
def test_refusals(keys, message):
    grid = KEYS | {"model": "pattern_mixture", "methods": ["mixture_lda"], "n": 50}
    with pytest.raises(UsageError, match=message):
        read_grid(grid | keys)
