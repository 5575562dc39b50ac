"""The grids of the published studies, cut down to a few repetitions, and their models."""

import runpy
import tomllib

import numpy as np
import pytest
from scipy.special import expit, ndtr
from scipy.stats import binom

from tests.support.runs import ROOT, run_here

EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def beside_the_plugins(monkeypatch):
    monkeypatch.chdir(EXAMPLES)


def grid_of(name, experiments=slice(None), methods=None, **keys):
    """`methods` are labels."""
    grid = tomllib.loads((EXAMPLES / f"{name}.toml").read_text("utf-8")) | keys
    grid["methods"] = [each for each in grid["methods"] if not methods or each["label"] in methods]
    return grid | {"experiment": grid["experiment"][experiments]}


@pytest.mark.parametrize(("name", "keys"), [("primer", {}), ("muller", {}), ("adam", {"d": 30})])
def test_every_method_gives_a_row_in_every_design(name, keys, tmp_path):
    study = run_here(grid_of(name, slice(4), n=150, n_test=200, repetitions=1, **keys), tmp_path)
    assert study.complete
    assert study.failures().empty


def test_the_first_panel_of_the_primer_has_the_published_bayes_risk(tmp_path):
    grid = grid_of("primer", slice(1), ["LDA-MCAR"], n=40, covariance="identity", repetitions=3)
    seen = np.arange(6)
    expected = binom.pmf(seen, 5, 0.5) @ ndtr(-0.75 * np.sqrt(seen))
    assert run_here(grid, tmp_path).rows().bayes_risk.tolist() == pytest.approx([expected] * 3)
    assert round(expected, 4) == 0.1384


def test_mice_wins_the_non_linear_design_as_published_unless_it_draws_normal_values(tmp_path):
    grid = grid_of("muller", slice(3, 4), ["SAEM", "MICE.10.Y.IMP"], n=2000, repetitions=2)
    grid["methods"].append({"name": "mice", "draws": "normal"})
    grid["experiment"][0]["metrics"] = []
    errors = run_here(grid, tmp_path).rows().groupby("method").probability_mse.mean()
    assert errors["mice"] < errors["em_logistic"] < errors["mice(draws=normal)"]


def test_the_posterior_of_the_non_linear_design_is_that_of_a_plain_simulation():
    muller, rng = runpy.run_path(str(EXAMPLES / "muller.py")), np.random.default_rng(0)
    sigma, z = muller["ar"](5, 0.95), rng.normal(size=(100_000, 5))
    precision, posterior = np.linalg.inv(sigma), muller["non_linear"]().posterior
    for row in rng.multivariate_normal(np.zeros(5), sigma, 12):
        hidden = rng.permutation(5) < rng.integers(1, 6)
        spread = np.linalg.inv(precision[hidden][:, hidden])
        whole = np.tile(row, (len(z), 1))
        whole[:, hidden] = z[:, hidden] @ np.linalg.cholesky(spread).T
        whole[:, hidden] -= spread @ precision[hidden][:, ~hidden] @ row[~hidden]
        expected = expit(muller["BETA"] @ muller["bend"](whole.T)).mean()
        seen = np.where(hidden, np.nan, muller["bend"](row))
        assert posterior(seen[None]) == pytest.approx([expected], abs=0.015)


def test_the_best_rule_of_the_sparse_design_has_s_weights():
    sigma = runpy.run_path(str(EXAMPLES / "muller.py"))["ar"](40, 0.8)
    means = runpy.run_path(str(EXAMPLES / "adam.py"))["sparse_direction"](40, 4, sigma, 3).means
    weights = np.linalg.solve(sigma, delta := means[1] - means[0])
    assert np.count_nonzero(np.abs(weights) > 1e-9) == 4
    assert weights @ delta == pytest.approx(9)
