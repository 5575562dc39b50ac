"""Reading the entries of one table of a grid, each on its own."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from mcengine.datasets.dialects import DIALECT_OPTIONS, Dialect
from mcengine.datasets.matrix_files import matrix_of, read_matrix
from mcengine.engine.cell import Shift
from mcengine.engine.claims.base import Claim
from mcengine.engine.component import Component
from mcengine.engine.metrics.base import Metric
from mcengine.engine.metrics.columns import COLUMN_BY_NAME
from mcengine.engine.models.base import Model
from mcengine.errors import BadValue
from mcengine.grid.catalog import Catalog
from mcengine.grid.entries.components import (
    COMPONENT_KEYS,
    option_kind,
    read_components,
    read_shifts,
)
from mcengine.grid.entries.keys import (
    ALIASES,
    AXES,
    COEFFICIENT,
    KNOWN_KEYS,
    MOST_FEATURES,
    SETTINGS,
    key_hint,
)
from mcengine.grid.entries.presentation import read_name, read_plot
from mcengine.grid.entries.values import Listed, read_axis
from mcengine.grid.inputs import Inputs
from mcengine.grid.option_types import option_values
from mcengine.messages import nearest, shown


def rival_keys(catalog: Catalog) -> list[tuple[str, ...]]:
    """Groups of keys that set the same thing."""
    return list(dict.fromkeys(model.one_of for model in catalog.every(Model) if model.one_of))


def read_entries(
    table: Mapping[str, Any], catalog: Catalog, inputs: Inputs
) -> tuple[dict[str, Any], list[str]]:
    """Each key's canonical value (None if it is bad), and the problems."""
    values: dict[str, Any] = {}
    problems = []
    for typed, value in table.items():
        key = ALIASES.get(typed, typed)
        if typed not in KNOWN_KEYS:
            problems.append(_unknown(typed, catalog))
        elif key in values:
            problems.append("snr and lambda are the same key; give one")
        elif key in COMPONENT_KEYS:
            components, values[f"labels of {key}"], wrong = read_components(
                key, value, catalog, inputs
            )
            values[key] = None if wrong else components
            problems += wrong
        else:
            try:
                values[key] = _read_value(key, value, catalog, inputs)
            except BadValue as error:
                values[key] = None
                # The user has never seen the text that stands for an object.
                given = "" if "object:" in shown(value) else f" = {shown(value)}"
                problems.append(f"{typed}{given} {error}")
    for rivals in rival_keys(catalog):
        if all(key in values for key in rivals):
            problems.append(f"{' and '.join(rivals)} both set the signal; give only one")
    return values, problems


def _unknown(key: str, catalog: Catalog) -> str:
    if key == "label":
        return 'label belongs to a method, model or mechanism, as in { name = "lda", label = "…" }'
    if not (owners := catalog.with_option(key)):
        return f"unknown key {shown(key)}: {key_hint(key)}"
    user_code = [each for each in owners if each.user_code]
    first_of_kind = {each.kind: each for each in reversed(user_code or owners)}
    return "; or ".join(_misplaced(key, owner) for owner in reversed(first_of_kind.values()))


def _misplaced(key: str, owner: Component) -> str:
    place = next((name for name, kind in COMPONENT_KEYS.items() if kind == owner.kind), None)
    if place is None:
        return f"{key} is a default of the claim {owner.name}; change it in its file"
    example = f'{{ name = "{owner.name}", {key} = … }}'
    return f"{key} is an option of a {owner.kind}: write {example} in {place}"


def _read_value(key: str, value: Any, catalog: Catalog, inputs: Inputs) -> Any:
    if key == "name":
        return read_name(value)
    if key == "title":
        raise BadValue("belongs at the top of the grid; an experiment has a name")
    if key == "plot":
        options = [
            key for each in (*catalog.every(Component), Shift()) for key in option_values(each)
        ]
        keys = dict.fromkeys([*AXES, "model", "mechanism", *options])
        metrics = [each.name for each in catalog.every(Metric)]
        claims = [each.name for each in catalog.every(Claim)]
        return read_plot(value, keys, [*COLUMN_BY_NAME, *metrics], claims)
    if key == "test":
        return read_shifts(value, catalog, inputs)
    if key == "coefficients":
        if not isinstance(value, list) or not 0 < len(value) <= MOST_FEATURES:
            raise BadValue(f"must be a list of 1 to {MOST_FEATURES:,} numbers")
        read_axis(COEFFICIENT, value)
        return Listed((tuple(map(COEFFICIENT.read, value)),))
    if key == "covariance" and value != []:
        entries = value if isinstance(value, list) else [value]
        return Listed(tuple(dict.fromkeys(_read_covariance(each, inputs) for each in entries)))
    if key in AXES:
        return read_axis(AXES[key], value)
    if isinstance(value, list | Mapping):
        raise BadValue("takes one value; for several, write several experiments")
    return SETTINGS[key].read(value)


def _read_covariance(value: Any, inputs: Inputs) -> Any:
    if isinstance(value, str) and value.startswith("object:"):
        return inputs.matrix(value, lambda _: matrix_of(inputs.objects.get(value)))
    value = {"path": value} if isinstance(value, str) and "." in value else value
    if isinstance(value, Mapping):
        if not isinstance(value.get("path"), str):
            raise BadValue('must name its file, as in { path = "matrix.csv", decimal = "," }')
        options = {key: _dialect_option(key, each) for key, each in value.items() if key != "path"}
        dialect = Dialect(**options)
        return inputs.matrix(value["path"], partial(read_matrix, dialect=dialect), dialect.sheet)
    try:
        return AXES["covariance"].read(value)
    except BadValue as error:
        raise BadValue(f"{error} (or give the path of a .csv or .npy file)") from None


def _dialect_option(key: str, value: Any) -> Any:
    if not (option := DIALECT_OPTIONS.get(key)):
        raise BadValue(f"has no option {shown(key)}: {nearest(key, DIALECT_OPTIONS)}")
    try:
        return (option.read or option_kind(option).read)(value)
    except BadValue as error:
        raise BadValue(f"has {key} = {shown(value)}, which {error}") from None
