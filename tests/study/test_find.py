import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import binom, norm

import mcengine
from mcengine import plugin
from mcengine.errors import UsageError
from mcengine.study.planning import plan
from mcengine.study.session import Session
from tests.support.runs import ROOT, assert_same_bits, cli, run_here, stored, write_grid

N = {"from": 10, "to": 100_000, "scale": "log"}
LDA = {"methods": ["lda"], "d": 20, "eta": 0.3, "separation": 3, "n": N}
SMALLEST = {"smallest": "n", "target": 0.01}
# Its metric is a known curve times noise of mean 1, so every true answer is known.
KNOWN = {
    "plugins": [str(ROOT / "tests/support/known_curves.py")],
    "d": 1,
    "eta": 0,
    "snr": 1,
    "n": N,
}


def answer(grid, out, **options):
    (row,) = run_here(grid, out, **options).answers().itertuples()
    return row


def on_curve(shape, find, out, **keys):
    method = {"name": "curve", "shape": shape}
    grid = KNOWN | {"methods": [method], "metrics": ["height"], "find": find | {"metric": "height"}}
    return answer(grid | keys, out)


def test_an_exact_mean_gives_the_very_n_and_agrees_with_repetitions(tmp_path):
    found = answer(LDA | {"find": SMALLEST}, tmp_path / "exact")
    assert (found.verdict, found.n, found.high - found.low <= 1) == ("found", found.value, True)
    assert found.sentence.endswith("(from the exact mean).")
    keys = LDA | {"n": [round(0.9 * found.n), round(1.1 * found.n)], "repetitions": 1000}
    fewer, more = run_here(keys, tmp_path / "grid").rows().groupby("n").excess_risk.mean()
    assert fewer > 0.01 > more
    assert len(stored(tmp_path / "exact")) == 100


@pytest.mark.parametrize(
    ("typed", "key", "keys"),
    [
        ("η", "eta", {"eta": {"from": 0, "to": 0.99}}),
        ("test.eta", "test_eta", {"test": {"eta": {"from": 0, "to": 0.99}}}),
    ],
)
def test_the_largest_eta_matches_a_sum_over_the_patterns(typed, key, keys, tmp_path):
    def bayes_risk(eta, seen=np.arange(21)):  # noqa: B008
        return binom.pmf(seen, 20, 1 - eta) @ norm.cdf(-1.5 * np.sqrt(seen / 20))

    find = {"Largest": typed, "target": 0.2, "metric": "risk"}
    found = answer(LDA | keys | {"methods": ["bayes"], "n": None, "find": find}, tmp_path)
    assert getattr(found, key) == found.value
    assert found.value == pytest.approx(brentq(lambda x: bayes_risk(x) - 0.2, 0, 0.99), rel=1e-5)


def test_noisy_answers_hold_the_truth_and_meet_the_tolerance(tmp_path):
    # σ changes the draws and no risk, so these are 20 independent searches. They ask about the
    # risk, for which they draw repetitions, and the truth comes from the exact mean.
    shape = {key: LDA[key] for key in ("d", "eta", "separation")}
    seen = np.arange(21)
    bayes = binom.pmf(seen, 20, 0.7) @ norm.cdf(-1.5 * np.sqrt(seen / 20))
    target = bayes + mcengine.theory.expected_excess(method="lda", n=1000, s=20, **shape)
    find = {"smallest": "n", "target": target, "metric": "risk"}
    keys = {"sigma": {"from": 1, "to": 2, "points": 20}, "find": find}
    answers = run_here(LDA | keys, tmp_path).answers()
    assert set(answers.verdict) == {"found"}
    assert ((answers.high - answers.low) / 2 <= 0.05 * answers.value).all()
    assert ((answers.low <= 1000) & (answers.high >= 1000)).sum() >= 16  # fails one time in 400
    assert answers.value.nunique() > 10


def test_a_steep_and_skewed_curve_takes_few_repetitions(tmp_path):
    """A grid of the same precision needs about 10,000 for each of these five answers."""
    keys = {"methods": ["sparse_lda"], "d": 50, "s": 5, "n": N | {"to": 10**7}}
    keys |= {"sigma": [1, 2, 3, 4, 5], "find": SMALLEST | {"target": 0.13, "metric": "risk"}}
    answers = run_here(LDA | keys, tmp_path).answers()
    assert ((answers.high - answers.low) / 2 <= 0.05 * answers.value).all()
    assert len(stored(tmp_path)) < 5 * 1200


def test_a_bent_curve_gets_no_narrower_interval_than_its_repetitions_allow(tmp_path):
    find = SMALLEST | {"target": 0.27, "tolerance": 0.15, "metric": "height"}
    keys = {"methods": {"name": "curve", "shape": "levelling"}, "metrics": "height", "find": find}
    study = run_here(KNOWN | keys | {"sigma": [1, 2, 3, 4]}, tmp_path)
    # At the answer, n = 143, the noise is 0.054, and the curve falls by 0.07 per unit of log n.
    near = study.rows().query("70 < n < 290").groupby("sigma").size().to_numpy()
    answers, least = study.answers(), 1.96 * 0.054 / 0.07 / np.sqrt(near)
    assert (np.log(answers.high / answers.low) / 2 > 0.7 * least).all()


def test_the_tolerance_holds_for_an_answer_at_the_foot_of_a_linear_range(tmp_path):
    method = {"name": "curve", "noise": 0.02}
    n, find = {"from": 10, "to": 10**9}, SMALLEST | {"target": 1}
    found = on_curve("", find, tmp_path, n=n, methods=[method])
    assert 90 <= found.low <= 100 <= found.high <= 111


def test_a_small_whole_answer_is_settled_on_its_own_cell(tmp_path):
    """The mean is 50 at n = 2 and 33.3 at n = 3. A parabola crosses 40 nearer to the former."""
    keys = {"n": {"from": 1, "to": 10_000, "scale": "log"}, "max_repetitions": 200}
    keys |= {"methods": ["curve"], "metrics": ["height"], "sigma": [1.265, 1.51, 1.837]}
    find = SMALLEST | {"target": 40, "metric": "height"}
    study = run_here(KNOWN | keys | {"find": find}, tmp_path)
    assert study.answers()[["low", "value", "high"]].eq(3).all(axis=None)
    assert len(study.rows().query("n == 2")) < 200


def test_a_range_that_is_mostly_impossible_gives_the_answer_of_its_possible_part(tmp_path):
    keys = LDA | {"methods": ["bayes"], "n": None, "separation": None, "snr": 1, "eta": 0}
    find = {"smallest": "s", "target": norm.cdf(-(7.5**0.5) / 2), "metric": "risk"}
    found = answer(keys | {"s": {"from": 1, "to": 50_000}, "find": find}, tmp_path)
    assert (found.verdict, found.value) == ("found", 8)
    assert found.sentence.endswith("The search ends at s = 20, since s cannot exceed d.")


def test_a_key_of_the_grid_that_only_the_test_rows_read_may_be_free(tmp_path):
    keys = LDA | {"d": 2, "n": 200, "test": {"mechanism": "mnar"}}
    find = {"largest": "strength", "target": 0.15, "metric": "risk", "tolerance": 0.5}
    study = run_here(keys | {"strength": {"from": 0, "to": 5}, "find": find}, tmp_path)
    (found,) = study.answers().itertuples()
    assert found.verdict == "found" and found.strength == found.value
    means = study.rows().groupby("test_strength").risk.mean()
    assert means[: found.low / 2].max() < 0.15 < means[found.high * 2 :].min()


def test_assurance_asks_for_a_quantile_and_not_the_mean(tmp_path):
    found = on_curve(
        "falling", SMALLEST | {"target": 0.1, "assurance": 0.9, "tolerance": 0.1}, tmp_path
    )
    truth = 1000 * np.exp(0.2 * norm.ppf(0.9) - 0.02)
    assert found.value == pytest.approx(truth, rel=0.1) and found.low > 1100


def test_the_target_may_be_another_method_and_an_option_may_be_free(tmp_path):
    ours = {"name": "curve", "shape": "falling", "factor": {"from": 0.01, "to": 10, "scale": "log"}}
    theirs = {"name": "curve", "shape": "falling", "factor": 2.5, "label": "2.5 Times"}
    find = {"largest": "factor", "target": "2.5 times"}
    found = on_curve("", find, tmp_path, methods=[ours, theirs], n=100)
    assert found.low <= 2.5 <= found.high <= 2.8
    assert found.method_factor == found.value and f"factor={found.value}" in found.method


def test_a_table_never_shows_one_searched_method_in_place_of_several(tmp_path):
    methods = [{"name": "sparse_lda", "scale": [0, 1]}]
    study = run_here(LDA | {"methods": methods, "find": SMALLEST, "repetitions": 2}, tmp_path)
    assert "scale=1" in str(study.table(columns="n", methods="sparse_lda(scale=1)"))
    for asked in ("sparse_lda", ["sparse_lda(scale=0)", "sparse_lda(scale=1)"], []):
        with pytest.raises(UsageError, match="Choose one with methods="):
            study.table(columns="n", methods=asked)


def test_a_free_option_may_be_set_against_a_value_in_the_middle_of_its_range(tmp_path):
    ours = {"name": "curve", "factor": {"from": 0, "to": 2}}
    found = on_curve(
        "", {"largest": "factor", "target": "curve"}, tmp_path, methods=[ours, "curve"], n=9
    )
    assert found.low <= 1 <= found.high <= 1.11


def test_a_sentence_names_just_what_tells_its_box_from_the_others(tmp_path):
    keys = {"test": {"eta": [0.1, 0.2]}, "mechanism": ["mcar", "fixed"], "methods": ["bayes"]}
    study = run_here(LDA | keys | {"d": 10, "find": SMALLEST, "max_repetitions": 8}, tmp_path)
    assert (
        study.answers().sentence[3].startswith("For bayes at mechanism = fixed, test_eta = 0.2, t")
    )


def test_the_risk_decides_where_only_an_end_of_the_range_has_an_excess(tmp_path):
    keys = {"d": 2, "n": 50, "eta": {"from": 0, "to": 0.9}, "mechanism": "mnar", "n_test": 500}
    keys |= {"covariance": "ar1", "correlation": 0.5}
    find = {"largest": "eta", "target": 0.2, "tolerance": 0.3}
    found = answer(LDA | keys | {"find": find}, tmp_path)
    assert found.verdict == "found" and "the mean risk is at most 0.2" in found.sentence


@pytest.mark.parametrize(
    ("shape", "target", "verdict", "words"),
    [
        ("falling", 1e3, "below_range", "already at n = 10"),
        ("falling", 1e-5, "above_range", "no n from 10 to 100,000"),
        ("levelling", 0.1, "above_range", "levels off"),
        ("humped", 0.5, "inconclusive", "not monotone"),
        ("humped", 0.005, "found", "not monotone"),
        ("dipping", 0.1, "inconclusive", "not monotone"),
        ("failing", 0.01, "inconclusive", "rows failed"),
    ],
)
def test_a_target_out_of_range_or_an_odd_curve_is_said(shape, target, verdict, words, tmp_path):
    found = on_curve(shape, SMALLEST | {"target": target}, tmp_path)
    assert found.verdict == verdict and words in found.sentence
    assert verdict in ("found", "inconclusive") or np.isnan(found.value)


BOX = KNOWN | {
    "methods": [{"name": "curve", "shape": "falling"}],
    "metrics": ["height"],
    "snr": {"from": 0, "to": 1},
}


def test_a_bound_that_fails_in_a_small_part_is_caught_and_its_grid_shows_it(tmp_path):
    (tmp_path / "mine.py").write_text((ROOT / "tests/support/known_curves.py").read_text())
    grid = write_grid(
        tmp_path, BOX | {"plugins": ["mine.py"], "find": {"worst": "holed", "cells": 60}}
    )
    found = answer(grid, out := tmp_path / "out")
    assert found.verdict == "violated" and 0.3 < found.snr < 0.6
    assert found.value == pytest.approx(1.25, rel=0.07)
    # It was judged on rows that took no part in the choice.
    rows = stored(out)
    assert len(rows.query("seed == 1")[["n", "snr"]].drop_duplicates()) == 1
    shown = run_here(out / "counterexample-1.toml", tmp_path / "shown").claims()
    assert shown.query("claim == 'holed'").verdict.tolist() == ["violated"]


@plugin.method
def centroids(means):
    return plugin.LinearRule(means[1] - means[0], centre=means.mean(axis=0))


@plugin.claim
def hopeless(n):
    return 1e-3 / n


@pytest.mark.parametrize(
    "keys",
    [
        {"methods": [centroids], "covariance": [np.eye(2) + 0.2, np.eye(2) + 0.5]},
        {"methods": ["sparse_lda", {"name": "sparse_lda", "tune": {"scale": [0, 1]}}]},
        {"methods": [centroids], "test": {"mechanism": "mar", "eta": 0.1}, "strength": 2},
        {"methods": [centroids], "test": {"eta": {"from": 0.1, "to": 0.5}}},
    ],
)
def test_each_counterexample_runs_where_it_lies_and_shows_its_own_answer(keys, tmp_path):
    grid = LDA | {"d": 2, "n": {"from": 20, "to": 21}, "repetitions": 32}
    study = run_here(grid | keys | {"find": {"worst": hopeless, "cells": 10}}, tmp_path / "out")
    for number, found in enumerate(study.answers().itertuples(), 1):
        shown = run_here(study.path / f"counterexample-{number}.toml", tmp_path / str(number))
        (row,) = shown.claims().query("claim == 'hopeless'").itertuples()
        assert (row.verdict, row.method) == ("violated", found.method)
        is_exact = found.method == "sparse_lda"
        assert is_exact or row.value / row.bound == pytest.approx(found.value, rel=1e-12)


@plugin.claim(metric="separable")
def never(d):
    return 1e-3


def test_a_counterexample_leaves_out_the_defaults_that_it_has_no_use_for(tmp_path):
    balls = {"model": "balls", "measure": "separability", "d": {"from": 2, "to": 3}, "eta": 0.1}
    top = {"metrics": ["auc"], "coefficients": [1, 2], "max_repetitions": 32}
    run_here(
        top | {"experiment": [balls | {"find": {"worst": never, "cells": 10}}]}, tmp_path / "a"
    )
    shown = run_here(tmp_path / "a/counterexample-1.toml", tmp_path / "b").claims()
    assert shown.query("claim == 'never'").verdict.tolist() == ["violated"]


def test_a_bound_that_is_tight_everywhere_is_not_called_violated_or_true(tmp_path):
    found = answer(BOX | {"find": {"worst": "tight", "cells": 30}}, tmp_path)
    assert found.verdict == "not_found" and "proves nothing" in found.sentence
    assert found.value == pytest.approx(1, abs=0.08)
    study = mcengine.load(tmp_path)
    assert study.claims().empty and study.rows().cell.nunique() <= 30


def test_the_answer_is_the_same_on_two_workers_and_after_any_interruption(tmp_path, monkeypatch):
    grid = LDA | {"methods": ["lda", "sparse_lda"], "s": 4, "find": SMALLEST | {"assurance": 0.8}}
    whole = run_here(grid, tmp_path / "whole")
    pool = run_here(grid, tmp_path / "pool", workers=2)
    assert plan(grid, tmp_path / "cut").rows_to_do == 2 * 11 * 8
    compute, rounds = Session.compute, []

    def cut_short(session, asked):
        if len(rounds) == allowed:
            raise KeyboardInterrupt
        rounds.append(compute(session, asked))

    for allowed in (1, 3):  # noqa: B007
        rounds.clear()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Session, "compute", cut_short)
            run_here(grid, tmp_path / "cut")
        assert not mcengine.load(tmp_path / "cut").complete
    for other in (pool, run_here(grid, tmp_path / "cut")):
        pd.testing.assert_frame_equal(mcengine.load(other.path).answers(), whole.answers())
        assert_same_bits(other.path, whole.path)
    assert plan(grid, whole.path).rows_to_do == 0


def test_the_command_prints_the_answer_and_the_report_draws_it(tmp_path):
    done = cli("run", write_grid(tmp_path, LDA | {"find": SMALLEST}), cwd=tmp_path)
    assert "the smallest n at which the mean excess risk is at most 0.01 is" in done.stdout
    assert "the smallest n at which" in (tmp_path / "results/grid/report/index.html").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "n is a range without points, which only `find` can search"),
        (
            {"n": 9, "methods": {"name": "sparse_lda", "scale": {"from": 1, "to": 2}}},
            "method_scale is a range",
        ),
        ({"find": {"smallest": "d", "target": 0.1}}, 'smallest = "d", which is not free'),
        ({"n": 9, "test": {"eta": {"from": 0, "to": 1}}}, "test_eta is a range"),
        (
            KNOWN | {"metrics": {"name": "height", "unit": {"from": 1, "to": 2}}},
            "needs points in its range for unit",
        ),
        (
            {"model": {"name": "table", "path": "t", "target": "y", "skip": {"from": 0, "to": 2}}},
            "needs points in its range for skip",
        ),
        (
            {"n": 9, "mechanism": ["mcar", "mar"], "strength": {"from": 0, "to": 1}}
            | {"find": {"largest": "strength", "target": 0.1}},
            "not free for gaussian, mcar, lda",
        ),
        ({"find": {"smallest": "n"}}, "needs a target"),
        ({"find": SMALLEST | {"target": "qda"}}, 'target = "qda", which is not one of methods'),
        ({"find": SMALLEST | {"assurance": 80}}, "assurance = 80.*80% is 0.8"),
        ({"find": SMALLEST | {"tolerence": 0.1}}, "did you mean tolerance"),
        ({"find": SMALLEST | {"metric": "n_selected"}}, "neither lower nor higher"),
        ({"find": SMALLEST | {"metric": "auc"}}, "not in metrics"),
        ({"find": SMALLEST, "eta": {"from": 0, "to": 0.5}}, "eta is free too"),
        ({"find": SMALLEST, "precision": 0.1}, "remove precision"),
        ({"find": SMALLEST, "d": list(range(1, 202))}, "more than 200 answers"),
        ({"find": "n"}, "must have one of smallest, largest and worst"),
        ({"find": {"worst": "estimaton"}}, "did you mean estimation"),
        ({"find": {"worst": "sparse_estimation"}}, "none of the methods"),
        ({"find": {"worst": "estimation"}, "n": 50}, "needs 1 to 10 free keys"),
        (
            {"find": {"worst": "estimation", "cells": 20}, "prior": 0.3},
            "nowhere in the box of n: it needs prior = 0.5",
        ),
    ],
)
def test_bad_input_names_the_key_and_writes_nothing(keys, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        run_here(LDA | keys, tmp_path / "out")
    assert not (tmp_path / "out").exists()
