"""A repetition has one law of gaps, also where a function draws that law's parameters."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from mcengine.engine.cell import Shift
from mcengine.engine.gaps.drawn import DrawnBlindGaps, DrawnGaps, RandomGaps, SettledGaps
from mcengine.engine.mechanisms.base import Mechanism
from mcengine.engine.methods.bayes import Bayes
from mcengine.engine.methods.lda import LDA
from mcengine.engine.populations.base import concatenate
from mcengine.engine.populations.table import TableRows
from mcengine.engine.problem import Problem, Setting
from mcengine.grid.reading import read_grid
from mcengine.tasks.forecast import fallback_warnings
from tests.support.kernels import cell_of, errors_from, rows_of
from tests.support.plugins import plugin_grid

D = 12


def half_of_the_columns(rng, rows):
    """It draws the columns after the rows' noise, and treats the first rows apart."""
    noise = rng.random((rows, D)) + (np.arange(rows) < rows / 2)[:, None]
    return (noise > 0.8) | rng.permutation(np.arange(D) < D / 2)


def built_once(rng):
    spared = rng.permutation(np.arange(D) < D / 2)
    return SettledGaps(D, lambda rng, x, positive: (rng.random(x.shape) > 0.4) | spared)


LAWS = {
    "blind": DrawnBlindGaps(D, half_of_the_columns),
    "reading": DrawnGaps(D, lambda rng, x, positive: half_of_the_columns(rng, len(x))),
    "built": RandomGaps(D, built_once),
}


@dataclass(frozen=True)
class Given(Mechanism):
    name, description = "given", "a law that a test has made"
    _law: object = None

    def gaps(self, cell, population):
        return self._law


def problem_of(law, **keys):
    return Problem(cell_of(D, mechanism=Given(LAWS[law]), eta=0.4, snr=1.0, n=300, **keys), 0)


def both_sets(problem, setting, repetition):
    training = problem.training_chunks(setting, repetition)
    test = problem.test_chunks(problem.at_test_time(setting), repetition)
    return concatenate(list(training)), concatenate(list(test))


def assert_one_law(training, test):
    spared = training.observed.all(axis=0)
    assert spared.sum() == D / 2 and (test.observed.all(axis=0) == spared).all()
    for rows in (training, test):
        assert (~rows.observed[:, ~spared]).mean() == pytest.approx(0.4, abs=0.1)
    return tuple(spared)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("keys", [{"n_test": 500}, {"n_test": 25_000}, {"test": Shift(eta=0.1)}])
def test_training_and_test_rows_share_the_parameters_of_their_repetition(law, keys):
    problem, laws = problem_of(law, **keys), set()
    for repetition in range(4):
        training, test = both_sets(problem, problem.setting(repetition), repetition)
        assert (len(training.x), len(test.x)) == (300, keys.get("n_test", 10_000))
        entries = np.concatenate([rows.x[rows.observed] for rows in (training, test)])
        assert len(np.unique(entries)) == len(entries)
        assert (training.observed != test.observed[:300]).any()
        laws.add(assert_one_law(training, test))
    assert len(laws) > 1


@pytest.mark.parametrize("law", LAWS)
def test_the_size_of_the_test_set_moves_no_training_set(law):
    problems = [problem_of(law, n_test=n_test) for n_test in (50, 12_000)]
    first, second = (both_sets(each, each.setting(0), 0)[0] for each in problems)
    np.testing.assert_array_equal(first.x, second.x)


@pytest.mark.parametrize("law", ["blind", "reading"])
def test_a_table_is_masked_in_one_call_and_then_split(law):
    table = TableRows(np.tile(np.arange(1.0, 901)[:, None], D), np.arange(900) % 2 > 0, [1] * D)
    training, test = both_sets(problem_of(law, n_test=600), Setting(table, LAWS[law]), 0)
    assert_one_law(training, test)
    assert sorted([*training.x.max(axis=1), *test.x.max(axis=1)]) == list(range(1, 901))


def test_the_posterior_of_a_law_gives_the_bayes_risk_and_the_excess():
    """X ~ N(±1, 1), and only class +1 has gaps, in half of its rows."""

    def draw(rng, x, positive):
        return ~positive[:, None] | (rng.random(x.shape) < 0.5)

    def posterior(x):
        return np.where(np.isnan(x[:, 0]), 1.0, expit(2 * x[:, 0] - np.log(2)))

    keys = {"d": 1, "separation": 2.0, "n": 200, "n_test": 4000, "eta": 0.25}
    keys["mechanism"] = Given(RandomGaps(1, lambda rng: SettledGaps(1, draw, posterior)))
    bayes, lda = rows_of(Bayes(), 20, **keys), rows_of(LDA(), 20, **keys)
    threshold = np.log(2) / 2
    assert errors_from(bayes.risk, norm.cdf(threshold - 1) / 4 + norm.sf(threshold + 1) / 2) < 4
    np.testing.assert_allclose(lda.risk - lda.excess_risk, bayes.risk)
    # LDA guesses on the rows with a gap, which Bayes knows to be of class +1.
    assert lda.excess_risk.min() > 0.1 and lda.probability_mse.min() > 0.05


@pytest.mark.parametrize("eta", [0.001, 0.1])
def test_the_rare_masks_of_a_blind_function_are_found_with_an_honest_error(eta):
    """A row loses all its entries from a random one on."""

    def dropout(rng, rows):
        return (rng.random((rows, 1)) >= eta) | (np.arange(20) < rng.integers(0, 20, (rows, 1)))

    mechanism = Given(DrawnBlindGaps(20, dropout))
    rows = rows_of(Bayes(), 40, d=20, separation=10.0, eta=eta, mechanism=mechanism)
    truth = (1 - eta) * norm.sf(5) + eta * norm.sf(5 * np.sqrt(np.arange(20) / 20)).mean()
    assert errors_from(rows.risk, truth) < 4 < errors_from(rows.risk, 1.5 * truth)
    # Differences between strata count as noise, so the stated error may lie on the safe side.
    assert 0.7 < np.sqrt((rows.risk_se**2).mean()) / rows.risk.std() < 2


def test_the_warning_of_a_fallback_under_a_mechanism_without_eta(tmp_path):
    source = """
    @plugin.mechanism
    def halves(rng, rows, d):
        return rng.random((rows, d)) < 0.5
    """
    methods = [{"name": "logistic", "min_count": 100}]
    grid = plugin_grid(tmp_path, source, mechanism="halves", eta=None, methods=methods)
    (warning,) = fallback_warnings(read_grid(grid))
    assert "(100% at d = 6, n = 80)" in warning
