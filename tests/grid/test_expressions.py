import math

import numpy as np
import pytest

from mcengine.errors import BadValue
from mcengine.grid.expressions import Expression

KEYS = {"d": np.array([4, 100]), "eta": np.array([0.25, 0.07]), "lam": 2.0, "model": ["a", "b"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10 * d", [40, 1000]),
        (" 2 * d^2 + 1", [33, 20001]),
        ("-d ** 0.5", [-2, -10]),
        ("d / (1 - eta)", [4 / 0.75, 100 / 0.93]),
        ("round(sqrt(d) / 3)", [1, 3]),
        ("round(d / 8)", [1, 13]),
        ("λ × d · (1 − η)", [6, 186]),
        ("ceil(eta * d)", [1, 7]),
        ("floor(0.29 * d) + d // 3", [2, 62]),
        ("max(1, log10(d), 0) + min(d, 5)", [5, 7]),
        ("log(exp(abs(-eta))) + log2(d)", [2.25, 0.07 + math.log2(100)]),
        ("lambda * 1_000 * d", [8000, 200_000]),
        ("9^9^9^9 * d", [math.inf, math.inf]),
        ("sqrt(5 - d)", [1, math.nan]),
        ("-" * 199 + "d", [-4, -100]),
    ],
)
def test_values(text, expected):
    np.testing.assert_allclose(Expression(text, {"lambda": "lam"}).evaluate(KEYS), expected)


def test_names_come_once_and_in_order():
    assert Expression("max(n, d) / (lambda * n)").names == ("n", "d", "lambda")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not an expression"),
        ("10d", "is not an expression"),
        ("1if d else 2", "is not an expression"),
        ("d, 2", "not arithmetic"),
        ("d.real", "not arithmetic"),
        ("True + 1j", "not arithmetic"),
        ("max(*d, 1)", "not arithmetic"),
        ("d[0]", r'has "\["'),
        ("sqr(d)", "did you mean sqrt"),
        ("open(d)", "unknown function"),
        ("round(d, 2)", "one value"),
        ("min(d)", "at least two"),
        ("d + " * 60 + "1", "200 characters"),
        ("2 * etta", "did you mean eta"),
        ("2 * model", "model, which is not a number"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(BadValue, match=message):
        Expression(text).evaluate(KEYS)
