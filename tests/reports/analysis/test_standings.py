import shutil

import numpy as np
import pytest
from scipy import stats

import mcengine
from mcengine.engine.metrics.auc import AUC
from mcengine.engine.metrics.columns import Risk
from mcengine.reports.analysis import standings
from mcengine.reports.analysis.pairs import Compared
from mcengine.reports.analysis.standings import contest
from tests.support.runs import ROOT, run_here, write_grid

CELL = {"d": 5, "n": 200, "eta": 0.3, "separation": 3, "repetitions": 20}
ESTIMATED = {"name": "lda", "covariance_estimate": "estimated", "label": "estimated"}
HALF = """
import numpy as np
from mcengine.estimators import PatternLDA

class Half(PatternLDA):
    def fit(self, X, y):
        return super().fit(X[::2], y[::2])

    def decision_function(self, X):
        # A slight bend, which only a test set can score.
        return super().decision_function(X) + 0.001 * np.sin(np.nansum(X, axis=1))
"""
LOSERS = """
from mcengine import plugin

@plugin.method
def centroids(means):
    return plugin.LinearRule(means[1] - means[0], centre=means.mean(axis=0))

@plugin.method
def fussy(means, counts):
    assert counts.min() > 0
    return plugin.LinearRule(means[1] - means[0], centre=means.mean(axis=0), bias=0.002)

@plugin.method
def erratic(means, rng):
    bias = 0.001 + 3 * rng.random() ** 60
    return plugin.LinearRule(means[1] - means[0], centre=means.mean(axis=0), bias=bias)
"""


def judged(values, sign=1):
    nothing = np.zeros(values.shape[:2], bool)
    compared = Compared(Risk() if sign == 1 else AUC(), values, nothing[:, 0], slice(None))
    return contest(compared, nothing, nothing)


def equally_good(methods, cells=3000, repetitions=30):
    """Skewed like excess risks, and correlated through the data set that they share."""
    rng = np.random.default_rng(methods)
    shared = rng.gamma(2, size=(cells, 1, repetitions))
    return shared + rng.gamma(2, size=(cells, methods, repetitions))


@pytest.mark.parametrize("methods", [2, 4, 10])
def test_equally_good_methods_are_rarely_parted(methods):
    assert judged(equally_good(methods)).beaten.any(axis=1).mean() <= 0.05


def test_a_skewed_method_does_not_win_by_missing_its_bad_cases():
    noise = np.random.default_rng(0).standard_normal((3000, 12, 10))
    values = np.where(np.arange(12)[:, None] < 6, noise**2, 1 + noise / 2)
    assert judged(values).beaten.any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("steady", [False, True])
def test_the_interval_of_a_skewed_difference_covers(steady):
    values = np.random.default_rng(0).chisquare(1, (10_000, 2, 20))
    values[:, 1] = 1 + (values[:, 1] - 1) / (30 if steady else 1)
    compared = Compared(Risk(), values, np.zeros(len(values), bool), slice(None))
    low, high = compared.gaps(np.ones(len(values), int))[:, 0].hall()
    assert np.mean((low < 0) & (high > 0)) > 0.95
    assert judged(values).beaten.any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("sign", [1, -1])
def test_a_method_wins_nothing_by_failing_where_its_own_fit_is_bad(sign):
    losses = np.random.default_rng(0).standard_normal((2000, 2, 100))
    losses[:, 0][losses[:, 0] > 0.84] = np.nan
    assert judged(sign * losses, sign).beaten[:, 1].mean() <= 0.05
    compared = Compared(Risk() if sign == 1 else AUC(), sign * losses, np.array([]), slice(None))
    for reference in (0, 1):
        low, high = compared.gaps(np.full(2000, reference))[:, 1 - reference].hall()
        assert np.mean((low < 0) & (high > 0)) > 0.95
    losses[:, 1] += 1
    assert judged(sign * losses, sign).beaten[:, 1].mean() > 0.95


def test_without_the_correction_they_often_are(monkeypatch):
    monkeypatch.setattr(standings, "FALSE_DEFEATS", 0.025 * 10 * 9)
    assert judged(equally_good(10)).beaten.any(axis=1).mean() > 0.3


@pytest.mark.parametrize("sign", [1, -1])
def test_on_symmetric_differences_it_is_the_paired_t_test(sign):
    rng = np.random.default_rng(1)
    noise = rng.standard_normal((300, 4, 10))
    values = np.concatenate([noise, -noise], axis=2) + rng.uniform(-1, 1, (300, 4, 1))
    found = judged(values, sign)
    losses = sign * values
    np.testing.assert_array_equal(found.rank, stats.rankdata(losses.mean(axis=2), axis=1))
    for method in range(4):
        rivals = np.delete(losses, method, axis=1)
        test = stats.ttest_rel(losses[:, [method]], rivals, axis=2, alternative="greater")
        assert found.beaten[:, method].tolist() == (test.pvalue < 0.05 / 12).any(axis=1).tolist()
    assert 0.2 < found.beaten.mean() < 0.6


def test_rounding_luck_and_absent_rows_beat_nobody():
    risk = np.random.default_rng(2).uniform(0.1, 0.2, 50)
    twins = judged(np.array([[risk, risk * (1 + 1e-12), risk, np.full(50, np.nan)]]))
    assert twins.rank.tolist() == [[1, 3, 1, 0]] and not twins.beaten.any()
    counts = np.array([[[0.25] * 10, [0.5] * 10]])
    assert not judged(counts[..., :3]).beaten.any()
    assert judged(counts).beaten.tolist() == [[False, True]]


def test_a_method_that_loses_19_of_20_pairs_is_beaten():
    rng = np.random.default_rng(0)
    leader = 0.02 + 0.005 * rng.random(20)
    steady, erratic = leader + rng.normal(0.07, 0.01, 20), leader + rng.lognormal(-5, 1.5, 20)
    steady[0] = leader[0] - 0.04
    found = judged(np.array([[leader, steady, erratic, *[leader] * 3]]))
    assert found.beaten.tolist() == [[False, True, True, False, False, False]]


@pytest.mark.parametrize("rows", [2, 100])
def test_a_noisy_leader_or_one_with_few_rows_shelters_nobody(rows):
    good = np.random.default_rng(0).uniform(0.1, 0.2, 100)
    leader = np.where(np.arange(100) < rows, good - 0.001 + 0.09 * (-1) ** np.arange(100), np.nan)
    found = judged(np.array([[leader, good, 1.01 * good]]))
    assert found.rank.tolist() == [[1, 2, 3]] and found.beaten.tolist() == [[False, False, True]]


def test_a_leader_with_a_heavy_tail_must_be_far_ahead():
    leader = np.append(1e-4 * np.random.default_rng(0).random(99), 0.02)
    values = np.array([[leader, leader + 1e-3, leader + 0.1]])
    compared = Compared(Risk(), values, np.array([False]), slice(None))
    flags = np.array([[True, False, False]])
    assert contest(compared, flags & False, flags).beaten.tolist() == [[False, False, True]]


def test_failing_on_hard_data_gains_no_rank_and_costs_the_others_nothing():
    hardness = np.linspace(0, 1, 40)
    best, second = 0.1 * hardness, 0.3 * hardness
    fussy = np.where(hardness < 0.6, second + 0.001, np.nan)
    hopeless = np.where(hardness == 0, 0.001, np.nan)
    found = judged(np.array([[fussy, second, best, hopeless]]))
    assert found.rank.tolist() == [[3, 2, 1, 4]] and found.pairs.tolist() == [[24, 40, 40, 1]]
    assert found.mean[0, 0] == pytest.approx(found.mean[0, 1] + 0.001)
    assert found.beaten.tolist() == [[True, True, False, False]]


def test_twice_the_excess_is_found_although_a_test_set_hides_it_in_the_risk(tmp_path):
    (tmp_path / "half.py").write_text(HALF)
    methods = ["lda", {"name": "half", "estimator": "half.py:Half"}]
    grid = CELL | {"methods": methods, "d": 20, "n": 10_000, "n_test": 2000, "repetitions": 12}
    study = run_here(write_grid(tmp_path, grid), tmp_path / "out")
    (sharp,) = study.compare("half", "lda").itertuples()
    (blunt,) = study.compare("half", "lda", metric="risk").itertuples()
    assert (sharp.metric, blunt.metric) == ("excess_risk", "risk")
    assert blunt.low < 0 < sharp.low and sharp.se < blunt.se / 5
    assert blunt.low < sharp.difference < blunt.high
    page = study.report().read_text(encoding="utf-8")
    assert page.index("lda has the lowest risk.") < page.index("<main>")
    assert "lda is told the true Σ and prior" in page
    assert "lower risk in 0, higher in 1 and undecided in 0" in page


def test_every_outlet_agrees_on_a_method_that_fails_on_hard_data_or_loses_erratically(tmp_path):
    (tmp_path / "mine.py").write_text(LOSERS)
    keys = {"plugins": ["mine.py"], "methods": ["centroids", "fussy", "erratic"], "n": [20, 21]}
    grid = CELL | keys | {"eta": 0.5, "prior": 0.25, "repetitions": 60}
    study = run_here(write_grid(tmp_path, grid), tmp_path / "out")
    ranking = study.ranking().sort_values(["method", "n"])
    assert ranking.best.tolist() == [True, True, False, False, False, False]
    assert "erratic against centroids: lower risk in 0, higher in 2" in study.report().read_text(
        encoding="utf-8"
    )
    assert study.summary().failures.any()
    lines = study.plot("n", color="method").axes[0].lines
    drawn = [line.get_ydata() for line in lines if line.get_linestyle() == "-"]
    np.testing.assert_allclose(drawn, ranking["mean"].to_numpy().reshape(3, 2)[[0, 2, 1]])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The Bayes rule is known in half of its cells."""
    methods = ["lda", ESTIMATED, {"name": "lda", "impute": "zero"}]
    keys = {"mechanism": ["mcar", "mnar"], "covariance": "ar1", "correlation": 0.7, "n_test": 500}
    grid = CELL | keys | {"methods": methods, "n": [30, 300], "metrics": ["auc"]}
    return run_here(grid, tmp_path_factory.mktemp("mixed"))


def test_each_cell_uses_the_excess_if_it_has_one(mixed, monkeypatch):
    monkeypatch.setattr("mcengine.reports.analysis.stored._VALUES_AT_ONCE", 50)
    rows, ranking = mixed.rows(), mixed.ranking()
    expected = {("mcar", "excess_risk"), ("mnar", "risk")}
    for found in (ranking, mixed.compare("estimated", "lda")):
        assert set(zip(found.mechanism, found.metric, strict=True)) == expected
    for cell, found in ranking.groupby("cell"):
        means = rows[rows.cell == cell].groupby("method")[found.metric.iloc[0]].mean().sort_values()
        assert found.method.tolist() == means.index.tolist()
        assert found["rank"].tolist() == [1, 2, 3] and found.best.iloc[0]
        np.testing.assert_allclose(found.behind, means - means.min(), atol=1e-15)
        assert (found.best == ~(found.low > 0)).all()


def test_a_ranking_follows_its_filters_and_its_metric(mixed):
    found = mixed.ranking("auc", methods=["estimated", "lda"], n=30, mechanism="mcar")
    assert found.method.tolist() == ["lda", "lda(covariance_estimate=estimated)"]
    assert found["mean"].is_monotonic_decreasing
    assert found.behind.tolist() == pytest.approx([0, -found["mean"].diff().iloc[1]])
    with pytest.raises(mcengine.Error, match="ranks nothing"):
        mixed.ranking("bayes_risk")
    with pytest.raises(mcengine.Error, match="no two methods"):
        mixed.ranking(methods="lda")


@pytest.mark.parametrize(
    ("keys", "sentence"),
    [
        ({"methods": ["lda", ESTIMATED]}, "lda is told the true Σ and prior. That is an advantage"),
        ({"methods": ["split_lda", "logistic"]}, "split_lda is told the true Σ. That"),
        ({"methods": ["peek", ESTIMATED]}, "peek is told the true Σ and separation. That"),
        ({"methods": ["lda", "sparse_lda", "bayes"]}, None),
        ({"methods": ["lda", "logistic"], "model": "logistic", "beta": 1}, None),
    ],
)
def test_the_page_says_who_is_told_the_truth(tmp_path, keys, sentence):
    shutil.copy(ROOT / "examples/mine.py", tmp_path)
    with (tmp_path / "mine.py").open("a", encoding="utf-8") as file:
        file.write("@plugin.method\ndef peek(covariance, separation, d):\n")
        file.write("    return plugin.LinearRule(np.ones(d))\n")
    grid = CELL | {"repetitions": 2} | keys
    if "beta" in grid:
        del grid["separation"]
    if "peek" in grid["methods"]:
        grid["plugins"] = ["mine.py"]
    (outcome,) = run_here(write_grid(tmp_path, grid), tmp_path / "out")._analysis.outcomes
    remarks = " ".join(outcome.remarks())
    assert sentence in remarks if sentence else "told" not in remarks
