"""Reading a method that is given as `estimator`, with its `params` and its `sweep`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mcengine.engine.component import Mistake, option_text
from mcengine.errors import BadValue
from mcengine.grid.entries.keys import combinations
from mcengine.grid.entries.values import Axis, Free, Listed, Span, blaming, listed, read_axis
from mcengine.grid.inputs import Inputs
from mcengine.grid.user_code import estimator_function
from mcengine.messages import nearest, shown
from mcengine.usercode.estimator import Part, UserEstimator
from mcengine.usercode.params import LITERAL, decoded
from mcengine.usercode.plugins.functions import Function, Raised


def read_estimators(table: Mapping[str, Any], inputs: Inputs) -> list[UserEstimator]:
    known = ("name", "estimator", "params", "sweep")
    for key in table:
        if key not in known:
            raise BadValue(f"has the unknown key {shown(key)}: {nearest(key, known)}")
    name, reference = table["name"].strip(), table["estimator"]
    if not name or len(name) > 100 or not name.isprintable():
        raise BadValue("needs a name of 1 to 100 printable characters")
    function = _function(name, reference, inputs)
    params = _read_params(table, inputs)
    sweep = _read_sweep(table.get("sweep", {}), params, inputs)
    plain = UserEstimator(function, reference=str(reference), params=params, swept=tuple(sweep))
    try:
        methods = [plain.with_options(each) for each in combinations(sweep)]
    except TypeError:
        raise BadValue("has params other than numbers, text, lists and tables") from None
    if not any(isinstance(each, Span) for each in methods[0].options.values()):
        inputs.caller(f"building {name}", _try_to_build, methods[0], importing=True)
    return methods


def _function(name: str, reference: Any, inputs: Inputs) -> Function:
    if isinstance(reference, Part):
        return replace(reference.function, name=name)
    if not isinstance(reference, str):
        raise BadValue('needs its estimator as text, "module:Class" or "file.py:function"')
    with blaming("estimator", reference):
        return estimator_function(name, reference, inputs)


def _read_params(table: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    if not isinstance(given := table.get("params", {}), Mapping):
        raise BadValue("needs its params as a table, such as { max_iter = 50 }")
    return {key: _with_nested(decoded(given[key]), inputs) for key in sorted(given)}


def _with_nested(value: Any, inputs: Inputs) -> Any:
    """A table that holds an `estimator`, and at most its `params`, stands for that estimator."""
    if isinstance(value, list | tuple):
        return type(value)(_with_nested(each, inputs) for each in value)
    if not isinstance(value, Mapping):
        return value
    reference = value.get("estimator")
    if not (isinstance(reference, str) and value.keys() <= {"estimator", "params"}):
        return {key: _with_nested(each, inputs) for key, each in value.items()}
    function, params = _function("", reference, inputs), _read_params(value, inputs)
    arguments = ", ".join(f"{key}={option_text(each)}" for key, each in params.items())
    text = function.attribute + (f"({arguments})" if params else "")
    return Part.of(text, function, params, reference)


def _try_to_build(method: UserEstimator) -> None:
    try:
        with method.built(0):
            pass
    except (Mistake, Raised) as error:
        raise BadValue(f"cannot be built: {error}") from None


def _read_sweep(table: Any, params: Mapping[str, Any], inputs: Inputs) -> dict[str, Axis]:
    if not isinstance(table, Mapping):
        raise BadValue("needs its sweep as a table, such as { max_depth = [1, 3] }")
    axes: dict[str, Axis] = {}
    for key, value in table.items():
        if key in params:
            raise BadValue(f"has {key} in both params and sweep; keep one")
        if isinstance(value, Mapping) and not {LITERAL, "estimator"} & value.keys():
            whole = all(isinstance(value.get(end), int) for end in ("from", "to"))
            with blaming(key, value):
                axes[key] = read_axis(Free(0 if whole else 0.0), value)
        elif not (values := decoded(listed(value))):
            raise BadValue(f"sweeps {key} over an empty list; give at least one value")
        else:
            axes[key] = Listed(tuple(_with_nested(values, inputs)))
    return axes
