"""Arithmetic on a grid's keys, such as `10 * d` or `round(sqrt(d))`.

The text is parsed into a tree, and never run as Python. All numbers are floats, so each operation
costs the same whatever its operands are, and the length of the text bounds their count.
"""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import nearest, shown

LONGEST = 200
# Letter case matters here, since Σ is not σ and δ is not Δ.
SYMBOLS = {"η": "eta", "λ": "lambda", "σ": "sigma", "β": "beta", "Δ": "separation"}
_TO_ASCII = str.maketrans(SYMBOLS | {"×": "*", "·": "*", "−": "-"})


def _snapped(values: Array) -> Array:
    """In floats 0.07 * 100 is just above 7, and its ceiling must still be 7."""
    whole = np.round(values)
    return np.where(np.isclose(values, whole, rtol=1e-14, atol=0), whole, values)


OPERATORS: dict[type[ast.AST], Callable[..., Array]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: lambda above, below: np.floor(_snapped(above / below)),
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}
OF_ONE: dict[str, Callable[[Array], Array]] = {
    "round": lambda values: np.floor(_snapped(values + 0.5)),  # half up, as a whole key is
    "floor": lambda values: np.floor(_snapped(values)),
    "ceil": lambda values: np.ceil(_snapped(values)),
    "sqrt": np.sqrt,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "abs": np.abs,
}
OF_SEVERAL = {"min": np.minimum, "max": np.maximum}


class Expression:
    """`names` are the keys that it reads, in the order of the text, with `aliases` resolved."""

    def __init__(self, text: str, aliases: Mapping[str, str] | None = None) -> None:
        self.text = " ".join(text.split())
        # `lambda` is a keyword of Python, so the tree spells it differently.
        self._aliases = {**(aliases or {}), "lambda_": (aliases or {}).get("lambda", "lambda")}
        self._tree = _parse(self.text)
        # One trial on any numbers finds the names, and refuses all that is not arithmetic.
        self._value(self._tree, read := defaultdict[str, Any](lambda: np.ones(())))
        self.names = tuple(read)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def evaluate(self, columns: Mapping[str, ArrayLike]) -> Array:
        """One float for each entry of the columns: NaN or ±∞ where it is undefined or overflows."""
        values = {}
        for name in self.names:
            if name not in columns:
                raise BadValue(f"uses {name}, which is not a key here: {nearest(name, columns)}")
            try:
                values[name] = np.asarray(columns[name], float)
            except (TypeError, ValueError):
                raise BadValue(f"uses {name}, which is not a number") from None
        return np.asarray(self._value(self._tree, values))

    @np.errstate(all="ignore")
    def _value(self, node: ast.expr, values: Mapping[str, Array]) -> Array:
        match node:
            case ast.Name(name):
                return values[self._aliases.get(name, name)]
            case ast.Constant(number) if type(number) in (int, float):
                return np.asarray(number, float)
            case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
                return OPERATORS[type(operator)](self._value(operand, values))
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                operands = self._value(left, values), self._value(right, values)
                return OPERATORS[type(operator)](*operands)
            case ast.Call(ast.Name(function), arguments, []):
                _check_call(function, len(arguments))
                given = [self._value(argument, values) for argument in arguments]
                if function in OF_ONE:
                    return OF_ONE[function](given[0])
                return reduce(OF_SEVERAL[function], given)
        raise BadValue(f"has {shown(ast.unparse(node))}, which is not arithmetic on keys")


def _parse(text: str) -> ast.expr:
    if len(text) > LONGEST:
        raise BadValue(f"is longer than the {LONGEST} characters that an expression may have")
    if stray := re.search(r"[^\w .,()+\-*/^]", text := text.translate(_TO_ASCII), re.ASCII):
        raise BadValue(f"has {shown(stray[0])}, but an expression has only + - * / ^ and brackets")
    source = re.sub(r"\blambda\b", "lambda_", text).replace("^", "**")
    try:
        with warnings.catch_warnings(action="error"):
            return ast.parse(source, mode="eval").body
    except SyntaxError:
        raise BadValue('is not an expression such as "10 * d" or "round(sqrt(d))"') from None


def _check_call(function: str, count: int) -> None:
    if function not in (known := [*OF_ONE, *OF_SEVERAL]):
        raise BadValue(f"calls the unknown function {function}: {nearest(function, known)}")
    if function in OF_ONE and count != 1:
        raise BadValue(f"must give {function} one value, not {count}")
    if function in OF_SEVERAL and count < 2:
        raise BadValue(f"must give {function} at least two values")
