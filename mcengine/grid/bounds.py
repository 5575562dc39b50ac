"""The bounds of users' claims on an experiment's cells. The folder records them for the report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import KEYS, column_of
from mcengine.engine.claims.base import Claim
from mcengine.engine.methods.base import Method
from mcengine.errors import BadValue
from mcengine.grid.cells import GEOMETRY_KEYS, Cells
from mcengine.grid.inputs import Caller, Inputs
from mcengine.grid.option_types import option_values
from mcengine.usercode.plugins.claim import FAULT, Bounds, UserClaim


def with_bounds(claim: Claim, cells: Cells, methods: Sequence[Method], inputs: Inputs) -> Claim:
    if not isinstance(claim, UserClaim):
        return claim
    bounds: dict[str, Bounds] = {}
    shared: dict[str, Bounds] = {}
    for method in filter(claim.concerns, methods):
        # Methods that hand the claim the same options share its bounds.
        if (key := str(options := options_for(claim, method))) not in shared:
            shared[key] = _evaluate(claim, cells, options, inputs.caller)
            inputs.notices += shared[key].faults[:1]
        bounds[method.stored_name] = shared[key]
    return replace(claim, bounds=bounds)


def options_for(claim: UserClaim, method: Method) -> dict[str, Any]:
    return {name: value for name, value in option_values(method).items() if claim.asks(name)}


def _evaluate(claim: UserClaim, cells: Cells, options: dict[str, Any], caller: Caller) -> Bounds:
    """The function is called once for each distinct set of arguments."""
    first, group = cells.groups([key for name in claim.function.asks for key in _keys_behind(name)])
    columns = {name: _column(name, cells, first, options) for name in claim.function.asks}
    try:
        found = caller(f"the claim {claim.name}", claim.evaluate, columns, len(first))
    except BadValue as error:
        reasons = [f"{FAULT}claim {claim.name} {error}"]
        found = Bounds(np.full(len(first), np.nan), np.zeros(len(first), np.int8), reasons)
    return Bounds(found.values[group], found.reason[group], found.reasons)


def _keys_behind(name: str) -> Iterator[str]:
    if name in ("snr", "separation"):
        yield from (*GEOMETRY_KEYS, "snr", "separation")
    elif (key := name if name in KEYS else column_of(name.partition("_")[0])) in KEYS:
        yield key


def _column(name: str, cells: Cells, rows: Array, options: dict[str, Any]) -> list[Any]:
    if name in ("snr", "separation"):
        return [None if np.isnan(x) else x for x in cells.geometry[name][rows].tolist()]
    if name in KEYS:
        values = [np.array(x) if isinstance(x, tuple) else x for x in cells.values[name]]
        return [values[code] for code in cells.codes[name][rows].tolist()]
    if column_of(kind := name.partition("_")[0]) not in KEYS:
        return [options.get(name)] * len(rows)
    by_code = [option_values(each).get(name) for each in cells.components(kind)]
    return [by_code[code] for code in cells.codes[column_of(kind)][rows].tolist()]
