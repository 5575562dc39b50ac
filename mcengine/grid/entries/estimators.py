"""Reading a method that is given as `estimator`, with its `params` and its `sweep`."""

import itertools
import math
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from mcengine.errors import BadValue
from mcengine.grid.catalog import TAKEN_FOR_ESTIMATORS
from mcengine.grid.entries.keys import MOST_VARIANTS
from mcengine.grid.entries.values import Free, read_axis
from mcengine.grid.inputs import Inputs
from mcengine.grid.outlines import estimator_code
from mcengine.messages import nearest, shown
from mcengine.usercode.estimator import UserEstimator
from mcengine.usercode.params import LITERAL, decoded, params_text
from mcengine.usercode.plugins.functions import error_text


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
    params = {key: decoded(given[key]) for key in sorted(given)}
    sweep = _read_sweep(table.get("sweep", {}), params)
    try:
        code = estimator_code(reference, inputs)
    except BadValue as error:
        raise BadValue(f"has estimator = {shown(reference)}, which {error}") from None
    methods = []
    for values in itertools.product(*sweep.values()):
        each = {**params, **dict(zip(sweep, values, strict=True))}
        digest = blake2b((code.digest + _text(each)).encode(), digest_size=4).hexdigest()
        methods.append(UserEstimator(name, reference, digest, code, each, tuple(sweep)))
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
        if isinstance(value, Mapping) and LITERAL not in value:
            try:
                whole = all(isinstance(value.get(end), int) for end in ("from", "to"))
                axes[key] = read_axis(Free(0 if whole else 0.0), value).values
            except BadValue as error:
                raise BadValue(f"sweeps {key} = {shown(value)}, which {error}") from None
        elif not (values := decoded(value if isinstance(value, list) else [value])):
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
