"""The options of components as typed columns, such as `model_df` or `method_scale`."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from mcengine.engine.component import Component, option_text
from mcengine.usercode.data_files import DataFile


def option_values(component: Component | None) -> dict[str, Any]:
    """By column name."""
    if component is None:
        return {}
    unused = component.unused_options()
    return {
        f"{component.kind}_{name}": value.name if isinstance(value, DataFile) else value
        for name, value in component.options.items()
        if name not in unused
    }


def option_types(components: Iterable[Component]) -> dict[str, pa.DataType]:
    """A built-in's option gets a column only if the grid sets it."""
    found: dict[str, list[Any]] = {}
    wanted: set[str] = set()
    for each in components:
        for column, value in option_values(each).items():
            found.setdefault(column, []).append(value)
            if each.user_code or value != each.declared[column.partition("_")[2]].default:
                wanted.add(column)
    return {column: _type_of(values) for column, values in found.items() if column in wanted}


def _type_of(values: list[Any]) -> pa.DataType:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {bool}:
        return pa.bool_()
    if kinds == {int} and all(abs(value or 0) < 2**53 for value in values):
        return pa.int64()
    return pa.float64() if kinds <= {int, float} else pa.string()


def option_column(
    components: Sequence[Component | None], column: str, kind: pa.DataType
) -> pa.Array:
    """Null for a component that lacks the option."""
    values = [option_values(each).get(column) for each in components]
    if kind == pa.string():
        values = [v if isinstance(v, str | None) else option_text(v) for v in values]
    elif kind == pa.float64():
        values = [None if value is None else float(value) for value in values]
    return pa.array(values, kind)
