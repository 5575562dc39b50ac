import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from mcengine.engine.metrics.columns import Risk, Selected
from mcengine.engine.problem import Problem
from mcengine.reports.analysis.intervals import Estimate
from mcengine.reports.analysis.precision import precision_notices
from mcengine.reports.analysis.real_tables import Splits
from tests.support.runs import run_here, write_grid

METRICS = """
import warnings
import numpy as np
from mcengine import plugin

@plugin.metric
def errors(scores, y):
    return np.sum(scores * y < 0)

@plugin.metric
def picky(y):
    assert len(y) == 270
    return np.mean(y)

@plugin.method
def centroids(y, means, fewest=0):
    assert len(y) >= fewest
    if len(y) < 90:
        warnings.warn("few rows")
    return plugin.LinearRule(means[1] - means[0], centre=means.mean(axis=0))
"""


def split_tables(n, wrong, shift, rows=400, tables=300, splits=30, refit=True):
    """`wrong(x, y, train, test, rng)` is each test row's loss. Their means, and `folds/`."""
    rng = np.random.default_rng(n)
    y = rng.choice([-1, 1], (tables, rows))
    x = rng.standard_normal((2, tables, rows)) + shift * y
    means, folds = np.zeros((tables, splits)), np.zeros((tables, 41, splits))
    for split in range(splits):
        train, test = np.split(rng.permutation(rows), [n])
        in_fold = np.eye(20)[test % 20] / (len(test) - 1)
        loss = wrong(x, y, train, test, np.random.default_rng(split))
        means[:, split] = loss.mean(axis=1)
        folds[:, :20, split] = (loss - means[:, [split]]) @ in_fold
        if refit and n > rows / 10:
            change = wrong(x, y, train[: n // 3], test, np.random.default_rng(split)) - loss
            folds[:, 40, split] = change.mean(axis=1)
            folds[:, 20:40, split] = (change - folds[:, [40], split]) @ in_fold
    return Estimate.of(means), Estimate.of(folds), Splits(*np.array([rows, n, rows - n]))


def coverage(estimate, truth):
    low, high = estimate.hall()
    return np.mean((low < truth) & (high > truth))


@pytest.mark.parametrize(("n", "eta"), [(20, 0), (200, 0.6), (320, 0)])
def test_the_error_is_close_to_the_spread_between_tables(n, eta):
    def gap(x, y, train, test, rng):
        """Of two equally good thresholds, each on its own feature."""
        seen = x[..., test] * (rng.random((2, len(y), len(test))) > eta)
        wrong = (seen - x[..., train].mean(axis=2, keepdims=True)) * y[:, test] < 0
        return 1.0 * wrong[0] - wrong[1]

    plain, folds, splits = split_tables(n, gap, 0.8)
    sharp, blunt = (splits.widened(plain, Risk(), each) for each in (folds, None))
    assert coverage(plain, 0) < 0.75 and min(coverage(sharp, 0), coverage(blunt, 0)) > 0.93
    assert np.median(sharp.se) < 1.6 * plain.mean.std()


@pytest.mark.parametrize("tested", [2, 5])
def test_a_few_test_rows_do_not_inflate_the_error(tested):
    def fixed_rule(x, y, train, test, rng):
        return 1.0 * (x[0][:, test] * y[:, test] < 0)

    plain, folds, splits = split_tables(60 - tested, fixed_rule, 0.8, 60, splits=200, refit=False)
    widened = splits.widened(plain, Risk(), folds)
    assert coverage(widened, ndtr(-0.8)) > 0.93
    assert np.median(widened.se) < 1.6 * plain.mean.std()


@pytest.mark.parametrize("n", [40, 200, 320])
def test_a_rule_with_nothing_to_learn_is_covered(n):
    def majority(x, y, train, test, rng):
        return 1.0 * ((y[:, train].sum(axis=1, keepdims=True) > 0) != (y[:, test] > 0))

    plain, folds, splits = split_tables(n, majority, 0)
    widened = splits.widened(plain, Risk(), folds)
    assert coverage(widened, 0.5) > 0.93
    assert np.median(widened.se) < 1.4 * plain.mean.std()


@pytest.mark.parametrize(("n", "splits"), [(320, 30), (395, 100)])
def test_a_rule_that_the_table_s_own_chance_switches_on_is_covered(n, splits):
    def borderline(x, y, train, test, rng):
        """It uses its feature on half of all training sets, and otherwise guesses."""
        used = (x[0][:, train] * y[:, train]).mean(axis=1, keepdims=True) > 0.8
        return np.where(used, x[0][:, test] * y[:, test] < 0, 0.5)

    covered = {}
    for refit in (True, False):
        plain, folds, sizes = split_tables(n, borderline, 0.8, splits=splits, refit=refit)
        covered[refit] = coverage(sizes.widened(plain, Risk(), folds), (ndtr(-0.8) + 0.5) / 2)
    assert covered[False] < 0.7 and covered[True] > 0.93


@pytest.mark.parametrize("n", [10, 90])
def test_a_mean_of_the_training_rows_gets_the_textbook_error(n):
    rng = np.random.default_rng(0)
    column = rng.standard_normal(100)
    means = rng.permuted(np.tile(column, (5000, 1)), axis=1)[:, :n].mean(axis=1)
    splits = Splits(*np.array([100, n, 100 - n]))
    floor = splits.widened(Estimate.of(means), Selected(), None).floor
    assert floor == pytest.approx(column.std(ddof=1) / 10, rel=0.04)


@pytest.fixture
def grid(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 300)
    x = rng.standard_normal((300, 3)) + 0.5 * y[:, None]
    pd.DataFrame(x, columns=list("abc")).assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    model = {"name": "table", "path": str(tmp_path / "rows.csv"), "target": "y"}
    return {"model": model, "methods": ["lda", "majority"], "n": 30, "repetitions": 40}


def test_a_study_speaks_of_all_the_rows_of_its_table(tmp_path, grid):
    (tmp_path / "mine.py").write_text(METRICS)
    grid |= {"plugins": ["mine.py"], "metrics": ["errors", "picky"]}
    study = run_here(write_grid(tmp_path, grid), tmp_path / "out")
    assert study.complete
    lines = study.summary().query("method == 'lda'").set_index("metric")
    risk = lines["mean"].risk
    binomial = np.sqrt(risk * (1 - risk) / 300)
    assert 0.6 * binomial < lines.se.risk < 1.4 * binomial
    assert lines.se.errors / 270 == pytest.approx(lines.se.risk)
    assert 0.6 < lines.se.picky * np.sqrt(300) < 1.4
    (gap,) = study.compare("majority", "lda").itertuples()
    assert 0.7 * binomial < gap.se < 2.2 * binomial
    assert study.ranking().best.tolist() == [True, False]


def test_the_second_fit_is_the_fit_on_a_third_and_may_fail(tmp_path, grid):
    (tmp_path / "mine.py").write_text(METRICS)
    methods = [{"name": "centroids", "fewest": [0, 90]}]
    grid |= {"plugins": ["mine.py"], "methods": methods, "n": 90, "repetitions": 3, "eta": 0}
    study = run_here(write_grid(tmp_path, grid), tmp_path / "out")
    assert study.complete and study.summary().query("metric == 'risk'").se.gt(0.01).all()
    folds = pd.read_parquet(tmp_path / "out/folds").sort_values("repetition")
    picky = folds.method.str.contains("90")
    assert folds.third[picky].isna().all() and folds.fold_0.notna().all()
    assert "few rows" not in (tmp_path / "out/manifest.json").read_text()

    table = pd.read_csv(tmp_path / "rows.csv")
    x, y = table[list("abc")].to_numpy(), table.y.to_numpy()
    (experiment,) = study._analysis.record.experiments
    problem = Problem(experiment.cells[0], experiment.seed)

    def risk(train, test):
        low, high = (x[train][y[train] == label].mean(axis=0) for label in (-1, 1))
        return np.mean((x[test] - (low + high) / 2) @ (high - low) * y[test] < 0)

    for repetition, change in enumerate(folds.third[~picky]):
        order = problem._order(problem.population(repetition), repetition)
        assert change == pytest.approx(risk(order[:30], order[90:]) - risk(order[:90], order[90:]))


def test_the_folds_of_a_classifier_that_guesses_do_not_depend_on_their_block(tmp_path, grid):
    guess = {"name": "guess", "estimator": "sklearn.dummy:DummyClassifier"}
    guess["params"] = {"strategy": "stratified"}
    grid |= {"methods": [guess], "n": 90, "repetitions": 2}
    run_here(grid, tmp_path / "later")
    for name in ("later", "at once"):
        run_here(grid | {"metrics": ["brier"]}, tmp_path / name)
    later, at_once = (
        pd.read_parquet(tmp_path / name / "folds").sort_values(["metric", "repetition"]).third
        for name in ("later", "at once")
    )
    assert later.tolist() == at_once.tolist() and later.abs().sum() > 0


def test_a_second_fit_that_is_separated_does_not_blow_up_the_log_loss(tmp_path, grid):
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 300)
    x = rng.standard_normal((300, 12)) + 0.3 * y[:, None]
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    grid |= {"methods": ["logistic"], "metrics": ["log_loss"], "n": 150, "repetitions": 20}
    lines = run_here(grid, tmp_path / "out").summary().set_index("metric")
    assert pd.read_parquet(tmp_path / "out/folds").third.isna().any()
    textbook = np.logaddexp(0, -0.6 * y * x.sum(axis=1)).std() / np.sqrt(300)
    assert textbook < lines.se.log_loss < 5 * textbook


def test_precision_stops_at_the_floor_and_says_so(tmp_path, grid):
    study = run_here(grid | {"methods": ["lda"], "precision": 0.01}, tmp_path / "out")
    assert study.complete and len(study.rows()) <= 160
    (notice,) = precision_notices(study._analysis.summaries)
    assert "too few rows for a precision of 1%" in notice
    loose = run_here(grid | {"methods": ["lda"], "precision": 0.4}, tmp_path / "out")
    assert not precision_notices(loose._analysis.summaries)
