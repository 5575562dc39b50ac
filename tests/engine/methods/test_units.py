"""On a real table, no method's result depends on the origin or the unit of a column."""

import numpy as np
import pytest

from mcengine.engine.methods.base import Method
from mcengine.engine.methods.perceptron import Perceptron
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import LinearRule
from mcengine.engine.training import GivenSamples
from mcengine.grid.catalog import Catalog

ORIGINS = np.array([37.0, -5.0, 1e3, 0.7, 37.0, 2.0])
UNITS = np.array([1e-4, 2.54, 1.0, 1e5, 0.1, 3.0])


def variants(method):
    """The method, and the method with each other value of each of its switches."""
    yield method
    for name, option in method.declared.items():
        others = (False, True) if isinstance(option.default, bool) else option.choices
        for value in set(others) - {option.default}:
            variant = method.with_options({name: value})
            unused = name in variant.unused_options()
            yield variant.with_options({"impute": "mean"}) if unused else variant


# The methods that are told true values have none to be told on a table.
METHODS = sorted(
    (
        variant
        for method in Catalog().every(Method)
        if method.name not in ("bayes", "mixture_lda")
        for variant in variants(method)
    ),
    key=lambda method: method.title,
)


def table(n, seed):
    """Three measurements, a yes/no column, a column that is nearly empty, and a constant one."""
    rng = np.random.default_rng(seed)
    positive = np.arange(n) % 3 == 0
    x = (
        rng.standard_normal((n, 6))
        + rng.standard_normal((n, 1))
        + 3 * np.eye(6)[0] * positive[:, None]
    )
    x[:, 3], x[:, 5] = x[:, 3] > 0, 0.1
    return x, rng.random((n, 6)) < [0.95, 0.8, 0.9, 0.9, 0.1, 0.9], positive


def scores(method, n, origins=0.0, units=1.0, arbitrary_units=True):
    def sample(x, observed, positive):
        return Sample((x + origins) * units * observed, observed, positive)

    new, training = sample(*table(50, 9)), [sample(*table(n, seed)) for seed in range(2)]
    rules = method.fit(GivenSamples(training, None, arbitrary_units))
    return np.array([rule.predict(new.x, new.observed)[0] for rule in rules])


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.title)
def test_neither_origin_nor_unit_changes_a_score(method):
    origins = 0.0 if getattr(method, "impute", None) == "zero" else ORIGINS
    for n in (13, 100):
        assert scores(method, n, origins, UNITS) == pytest.approx(scores(method, n), 1e-4, 1e-4)


@pytest.mark.parametrize("method", [Perceptron(), SparseLDA()], ids=lambda method: method.name)
def test_a_simulated_model_keeps_its_own_origin(method):
    moved, kept = (scores(method, 13, origins, arbitrary_units=False) for origins in (ORIGINS, 0))
    assert moved != pytest.approx(kept, abs=0.1)


def test_the_weights_of_a_rule_are_in_the_units_of_the_table():
    x, observed, positive = table(100, 0)
    rows = Sample((x + ORIGINS) * UNITS * observed, observed, positive)
    (rule,) = Perceptron().fit(GivenSamples([rows], None, arbitrary_units=True))
    by_weights = LinearRule.predict(rule, rows.x, rows.observed)[0]
    assert by_weights == pytest.approx(rule.predict(rows.x, rows.observed)[0], abs=1e-8)
