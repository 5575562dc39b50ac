"""`test = { … }`: other gaps at test time, for the same fitted rules."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from mcengine import load
from mcengine.errors import UsageError
from mcengine.grid.reading import read_grid
from mcengine.store.schema import SCHEMAS
from tests.support.kernels import errors_from
from tests.support.runs import cli, run_here, stored

GRID = {"methods": ["bayes", "lda"], "d": 3, "n": 40, "eta": 0.3, "snr": 1.0, "repetitions": 4}
PLUGIN = """
import numpy as np
from mcengine import plugin

@plugin.mechanism
def first_only(rows, d):
    return np.tile(np.arange(d) > 0, (rows, 1))

@plugin.metric
def first_weight(rule):
    return rule.weights[0]

@plugin.claim(method="lda", metric="risk")
def own_bound(test_eta):
    return 0.4 + test_eta / 10
"""


@pytest.fixture(autouse=True)
def with_plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PLUGIN)


def labels(**keys):
    return [each.only("evaluation") for each in read_grid(GRID | keys).experiments[0].products]


def test_the_rules_are_the_same_and_bayes_is_that_of_the_test_law():
    grid = GRID | {"plugins": ["mine.py"], "metrics": ["first_weight"]}
    shifts = [{}, {"eta": [0, 0.3, 0.8]}, {"mechanism": ["first_only", "mnar"]}]
    experiments = [{"test": each} for each in shifts]
    study = run_here(grid | {"experiment": experiments}, "out", report=True)
    rows = study.rows().query("method == 'lda'")
    assert rows.cell.nunique() == 6
    assert (rows.groupby("repetition").first_weight.nunique() == 1).all()
    assert (rows.eta == 0.3).all()
    same, plain = rows[rows.test_eta == 0.3], rows[rows.evaluation == "auto"]
    assert same.risk.tolist() == plain.risk.tolist()
    assert np.allclose(rows.bayes_risk[rows.test_eta == 0], ndtr(-np.sqrt(3) / 2))
    own = rows.test_mechanism.str.startswith("first_only@", na=False)
    assert rows.bayes_risk[own].tolist() == pytest.approx([ndtr(-0.5)] * 4)

    assert list(stored("out").columns) == SCHEMAS["risk"].names
    assert set(pd.read_parquet("out/cells.parquet").test_eta.dropna()) == {0, 0.3, 0.8}
    claims = load("out").claims()
    built_in, shifted = claims.claim != "own_bound", claims.evaluation != "auto"
    assert set(claims.verdict[built_in & shifted]) == {"not_applicable"}
    assert set(claims.verdict[built_in & ~shifted]) != {"not_applicable"}
    assert claims.bound[~built_in].dropna().tolist() == pytest.approx([0.4, 0.43, 0.48])
    assert cli("replay", "out").returncode == 0


@pytest.mark.parametrize("mechanism", ["mnar", {"name": "per_feature", "rates": [0, 0.5, 0.9]}])
def test_formulas_agree_with_a_test_set_of_the_test_law(mechanism):
    keys = {"test": {"mechanism": mechanism}, "evaluation": ["integrate", "test_set"]}
    rows = run_here(GRID | keys | {"n_test": 40_000}, "out").rows()
    exact, tested = (rows[rows.evaluated_by == way] for way in ("exact", "test_set"))
    assert (np.abs(exact.risk.values - tested.risk.values) < 4 * tested.risk_se.values).all()
    unshifted = run_here(GRID, "plain").rows()
    assert np.abs(unshifted.risk.values - tested.risk.values).min() > 4 * tested.risk_se.max()


def test_what_test_leaves_out_comes_from_the_grid():
    assert labels(strength=[1, 2], test={"mechanism": "mnar"}) == [
        "auto(test_mechanism=mnar, test_strength=1)",
        "auto(test_mechanism=mnar, test_strength=2)",
    ]
    uneven = {"name": "per_feature", "rates": [0, 0, 0.6]}
    assert labels(mechanism=uneven, test={"mechanism": "mcar"}) == [
        "auto(test_eta=0.3, test_mechanism=mcar)"
    ]
    assert labels(test={"eta": [0, 0.5], "mechanism": ["mcar", uneven]})[1:] == [
        "auto(test_eta=0.2, test_mechanism=per_feature(rates=[0, 0, 0.6]))",
        "auto(test_eta=0.5, test_mechanism=mcar)",
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"test": 0.5}, "must be a table"),
        ({"test": {"etta": 0.5}}, "did you mean"),
        ({"test": {"eta": 50}}, "it is a share"),
        ({"test": {"mechanism": "nmar"}}, "is not known"),
        ({"test": {"strength": 2}}, "mcar ignores"),
        ({"test": {"eta": 0.9, "mechanism": "mar"}}, "at test time mar reaches only"),
        ({"test": {"eta": {"from": 0, "to": 1, "points": 9999}}}, "more than 200 combinations"),
        (
            {"test": {"mechanism": "mnar"}, "covariance": "ar1", "correlation": 0.5},
            "no Bayes rule is known for the model gaussian under mnar",
        ),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(UsageError, match=message):
        read_grid(GRID | keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"d": 4, "n": 300, "eta": 0.25, "test": {"mechanism": "mar"}},
        {"d": 4, "n": 300, "eta": 0.25, "test": {"mechanism": "mnar"}},
        {"d": 52, "n": 1500, "mechanism": "fixed", "eta": 0.02, "test": {"eta": 0.04}},
    ],
)
def test_a_pattern_of_training_that_cannot_occur_at_test_time_has_no_weight(tmp_path, keys):
    grid = {"methods": "split_lda", "separation": 2.5, "repetitions": 12, "n_test": 3000} | keys
    rows = run_here(grid | {"evaluation": ["integrate", "test_set"]}, tmp_path / "out").rows()
    formula, tested = rows[:12].reset_index(), rows[12:].reset_index()
    assert set(formula.evaluated_by) == {"exact"}
    for column in ("risk", "excess_risk", "fallback_share"):
        if (difference := formula[column] - tested[column]).abs().max() > 1e-9:
            assert errors_from(difference, 0) < 4.5, column
