"""Reading a method that is given as `estimator`, with its `params` and its `sweep`."""

import ast
import itertools
import math
from collections.abc import Mapping
from typing import Any

from mcengine.errors import BadValue
from mcengine.grid.catalog import TAKEN_FOR_ESTIMATORS
from mcengine.grid.entries.keys import MOST_VARIANTS
from mcengine.grid.entries.values import Free, read_axis
from mcengine.grid.inputs import Inputs
from mcengine.messages import nearest, shown
from mcengine.usercode.estimator import UserEstimator, params_text
from mcengine.usercode.plugins.functions import error_text

# TOML has no None, no tuples and only text for keys. A table { literal = "…" } holds those.
_LITERAL = "literal"


def read_estimators(table: Mapping[str, Any], inputs: Inputs) -> list[UserEstimator]:
    known = ("name", "estimator", "params", "sweep")
    for key in table:
        if key not in known:
            raise BadValue(f"has the unknown key {shown(key)}: {nearest(key, known)}")
    name, reference = table["name"].strip(), table["estimator"]
    if not name or len(name) > 100 or not name.isprintable():
        raise BadValue("needs a name of 1 to 100 printable characters")
    if name.lower() in TAKEN_FOR_ESTIMATORS:
        raise BadValue("has the name of a built-in method; give yours another")
    if not isinstance(reference, str):
        raise BadValue('needs its estimator as text, "module:Class" or "file.py:function"')
    if not isinstance(given := table.get("params", {}), Mapping):
        raise BadValue("needs its params as a table, such as { max_iter = 50 }")
    params = {key: _decoded(given[key]) for key in sorted(given)}
    sweep = _read_sweep(table.get("sweep", {}), params)
    try:
        code = inputs.code(reference)
    except BadValue as error:
        raise BadValue(f"has estimator = {shown(reference)}, which {error}") from None
    methods = []
    for values in itertools.product(*sweep.values()):
        each = {**params, **dict(zip(sweep, values, strict=True))}
        methods.append(UserEstimator(name, reference, code, _text(each), each, tuple(sweep)))
    if inputs.caller:
        inputs.caller(f"building {name}", _try_to_build, methods[0], importing=True)
    return methods


def _try_to_build(method: UserEstimator) -> None:
    try:
        method.try_to_build()
    except (Exception, SystemExit) as error:
        cause = method.code.without_module_name(error_text(error))
        raise BadValue(f"cannot be built from {shown(method.reference)}: {cause}") from None


def _read_sweep(table: Any, params: Mapping[str, Any]) -> dict[str, list[Any]]:
    if not isinstance(table, Mapping):
        raise BadValue("needs its sweep as a table, such as { max_depth = [1, 3] }")
    axes: dict[str, Any] = {}
    for key, value in table.items():
        if key in params:
            raise BadValue(f"has {key} in both params and sweep; keep one")
        if isinstance(value, Mapping) and _LITERAL not in value:
            try:
                whole = all(isinstance(value.get(end), int) for end in ("from", "to"))
                axes[key] = read_axis(Free(0 if whole else 0.0), value).values
            except BadValue as error:
                raise BadValue(f"sweeps {key} = {shown(value)}, which {error}") from None
        elif not (values := _decoded(value if isinstance(value, list) else [value])):
            raise BadValue(f"sweeps {key} over an empty list; give at least one value")
        else:
            axes[key] = values
    if math.prod(map(len, axes.values())) > MOST_VARIANTS:
        raise BadValue(f"sweeps more than {MOST_VARIANTS} combinations, the limit")
    return axes


def _text(params: Mapping[str, Any]) -> str:
    try:
        return params_text(params)
    except TypeError:
        raise BadValue("has params other than numbers, text, lists and tables") from None


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    if list(value) != [_LITERAL]:
        return {key: _decoded(value[key]) for key in sorted(value)}
    try:
        return ast.literal_eval(value[_LITERAL])
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        wanted = 'a Python value in quotes, such as "None" or "(0, 1)"'
        raise BadValue(f"has literal = {shown(value[_LITERAL])}, which must be {wanted}") from None


def encoded(value: Any) -> Any:
    """A value of `params` from Python, as a grid file holds it."""
    odd_keys = isinstance(value, Mapping) and not all(isinstance(key, str) for key in value)
    if value is None or isinstance(value, tuple) or odd_keys:
        return {_LITERAL: _source(value)}
    if isinstance(value, Mapping):
        return {key: encoded(each) for key, each in value.items()}
    return [encoded(each) for each in value] if isinstance(value, list) else value


def _source(value: Any) -> str:
    """Like repr, but infinity is written as a number."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_source(k)}: {_source(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_source, value))}{',' if len(value) == 1 else ''})"
    return repr(value).replace("inf", "1e999") if isinstance(value, float) else repr(value)
