"""Reading a grid's models, mechanisms, methods and metrics: names, or tables with options."""

import itertools
import math
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from mcengine.engine.cell import Shift
from mcengine.engine.component import Component, Option
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.tuned import Tuned
from mcengine.errors import BadValue
from mcengine.grid.catalog import Catalog
from mcengine.grid.entries.estimators import read_estimators
from mcengine.grid.entries.keys import AXES, MOST_VARIANTS
from mcengine.grid.entries.presentation import Labels, label_problems, read_label
from mcengine.grid.entries.values import (
    Axis,
    Choice,
    Free,
    Listed,
    Number,
    Numbers,
    Span,
    read_axis,
)
from mcengine.grid.inputs import Inputs
from mcengine.messages import nearest, shown
from mcengine.usercode.params import decoded
from mcengine.usercode.plugins.functions import nested

# The keys of a grid that list components, and their kinds.
COMPONENT_KEYS = {
    "model": "model",
    "mechanism": "mechanism",
    "methods": "method",
    "metrics": "metric",
}
_TUNE_EXAMPLE = "tune = { scale = [0.5, 1, 2] }"


def read_components(
    key: str, value: Any, catalog: Catalog, inputs: Inputs
) -> tuple[list[Component], Labels, list[str]]:
    """The distinct components, their labels, and what is wrong with the other entries."""
    kind, entries = COMPONENT_KEYS[key], value if isinstance(value, list) else [value]
    if not entries and kind != "metric":
        return [], {}, [f"{key} = [] is an empty list; give at least one {kind}"]
    components: dict[str, Component] = {}
    labels: Labels = {}
    problems = []
    for entry in entries:
        table = {"name": entry} if isinstance(entry, str) else entry
        try:
            labelled = isinstance(table, Mapping) and "label" in table
            bare = {k: v for k, v in table.items() if k != "label"} if labelled else table
            variants = _read_entry(kind, bare, catalog, inputs)
            components |= {each.stored_name: each for each in variants}
            if labelled:
                labels |= read_label(table["label"], variants)
        except BadValue as error:
            name = table.get("name", entry) if isinstance(table, Mapping) else entry
            problems.append(f"{kind} {shown(name)} {error}")
        if len(components) > MOST_VARIANTS:
            return [], {}, [f"{key} holds more than {MOST_VARIANTS} {kind}s, the limit"]
    problems += label_problems(components.values(), labels)
    return list(components.values()), labels, problems


def _read_entry(kind: str, table: Any, catalog: Catalog, inputs: Inputs) -> list[Component]:
    if isinstance(table, Mapping) and "name" not in table:
        raise BadValue("has no name")
    if not isinstance(table, Mapping) or not isinstance(table["name"], str):
        raise BadValue('must be a name in quotes, or a table such as { name = "…" }')
    plain = None if kind == "method" and "estimator" in table else catalog.find(kind, table["name"])
    if "tune_by" in table and "tune" not in table and not (plain and "tune_by" in plain.declared):
        raise BadValue(f"has tune_by, but nothing to tune; add a table such as {_TUNE_EXAMPLE}")
    if plain is None:
        return _read_estimators(table, inputs)
    given = {key: value for key, value in table.items() if key != "name"}
    # A user's function may have an option of its own by this name.
    if isinstance(plain, Method) and "tune" not in plain.declared:
        plain = _tuned(plain, _tune_table(given, given), inputs)
        given.pop("tune", None)
    declared = plain.declared
    # A data file counts by its content, also when it is the default.
    files = {name: str(o.default) for name, o in declared.items() if isinstance(o.default, Path)}
    axes = _read_axes(plain, files | given, inputs, "has")
    if lacking := [key for key, option in declared.items() if option.required and key not in axes]:
        example = ", ".join([f"name = {shown(plain.name)}", *(f"{key} = …" for key in lacking)])
        raise BadValue(f"needs {' and '.join(lacking)}: write {{ {example} }}")
    combinations = itertools.product(*(axis.values for axis in axes.values()))
    variants = [plain.with_options(dict(zip(axes, each, strict=True))) for each in combinations]
    for key in [*axes, *(plain.tuned if isinstance(plain, Method) else ())]:
        if all(key in variant.unused_options() for variant in variants):
            raise BadValue(f"has {key}, which means nothing beside its other options")
    variants = [
        each.with_options({k: declared[k].default for k in each.unused_options() if k in declared})
        for each in variants
    ]
    return [variant.loaded(inputs) for variant in variants]


def _read_axes(
    plain: Component, given: Mapping[str, Any], inputs: Inputs, verb: str
) -> dict[str, Axis]:
    declared, axes = plain.declared, {}
    for key, value in given.items():
        if key not in declared:
            raise BadValue(f"has no option {shown(key)}: {nearest(key, declared)}")
        try:
            axes[key] = _read_option(declared[key], value, inputs)
        except BadValue as error:
            raise BadValue(f"{verb} {key} = {shown(value)}, which {error}") from None
        if plain.user_code:
            inputs.notices += _untracked_files(plain, key, axes[key], inputs.folder)
    if math.prod(axis.size for axis in axes.values()) > MOST_VARIANTS:
        raise BadValue(f"{verb} more than {MOST_VARIANTS} combinations of options, the limit")
    return axes


def _tune_table(entry: Mapping[str, Any], fixed: Collection[str]) -> Mapping[str, Any]:
    """An entry's `tune`, or {} if it has none. `fixed` names the options that it sets."""
    if "tune" not in entry:
        return {}
    if not (isinstance(tune := entry["tune"], Mapping) and tune):
        raise BadValue(f"needs its tune as a table of options and values, such as {_TUNE_EXAMPLE}")
    for key in tune:
        if key in fixed:
            raise BadValue(f"both sets and tunes {key}; keep one")
    return tune


def _wrapped(base: Method, tune: Mapping[str, Sequence[Any]]) -> Method:
    for key, values in tune.items():
        if any(isinstance(each, Span) for each in values):
            raise BadValue(f"tunes {key} over a range without points; add points = 5 or so")
        if len(values) < 2:
            raise BadValue(f"tunes {key} over one value; list at least two to choose from")
    return Tuned(base, tune) if tune else base


def _tuned(plain: Method, tune: Mapping[str, Any], inputs: Inputs) -> Method:
    # A dict grid hands over the tuples in `tune` as it does those of an estimator.
    given = {key: nested(list, decoded(value)) for key, value in tune.items()}
    axes = _read_axes(plain, given, inputs, "tunes")
    return _wrapped(plain, {key: list(axis.values) for key, axis in axes.items()})


def _read_estimators(table: Mapping[str, Any], inputs: Inputs) -> list[Component]:
    """The values in `tune` are read as those of a `sweep`, whose methods are then gathered."""
    params, sweep = table.get("params", {}), table.get("sweep", {})
    if "tune" not in table or not (isinstance(params, Mapping) and isinstance(sweep, Mapping)):
        return list(read_estimators(_without_tuning(table), inputs))
    tune = _tune_table(table, [*params, *sweep])
    every = read_estimators(_without_tuning(table) | {"sweep": {**sweep, **tune}}, inputs)
    # By identity, since a parameter may be a list, or an object whose text says too little.
    values = {k: list({id(m.options[k]): m.options[k] for m in every}.values()) for k in tune}
    firsts = [m for m in every if all(m.options[key] is values[key][0] for key in tune)]
    methods = [_wrapped(each, values) for each in firsts]
    ways = _read_axes(methods[0], {"tune_by": table.get("tune_by", "cv")}, inputs, "has")
    return [each.with_options({"tune_by": by}) for each in methods for by in ways["tune_by"].values]


def _without_tuning(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in ("tune", "tune_by")}


def _untracked_files(component: Component, key: str, axis: Axis, folder: Path) -> list[str]:
    texts = axis.values if isinstance(axis, Listed) else ()
    return [
        f"the {component.kind} {component.name} gets {shown(text)} as mere text, so an edit of "
        f"that file starts no new rows. Give {key} a default such as Path({shown(text)})"
        for text in texts
        if isinstance(text, str) and os.path.isfile(folder / text)
    ]


def option_kind(option: Option) -> Number | Choice | Free:
    if option.limits:
        return Number(*option.limits, whole=isinstance(option.default, int))
    return Choice(option.choices) if option.choices else Free(option.default)


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list | tuple) else 0


def _read_option(option: Option, value: Any, inputs: Inputs) -> Axis:
    if option.read:
        return Listed((option.read(value),))
    if isinstance(option.default, Path):
        names = read_axis(Free(""), value).values
        return Listed(tuple(dict.fromkeys(inputs.data_file(name) for name in names)))
    if isinstance(option.default, tuple) and isinstance(value, list):
        # One list is one value, as in the default. A list of lists is an axis.
        value = value if _depth(value) > _depth(option.default) else [value]
    if isinstance(option.default, tuple) and option.limits:
        lists = value if isinstance(value, list) else [value]
        return Listed(tuple(dict.fromkeys(map(Numbers(Number(*option.limits)).read, lists))))
    return read_axis(option_kind(option), value)


def read_shifts(table: Any, catalog: Catalog, inputs: Inputs) -> list[Shift]:
    """The grid's `test`: one shift for each combination of its values, and none for `{}`."""
    if not isinstance(table, Mapping):
        raise BadValue('must be a table, such as { eta = [0, 0.5], mechanism = "mnar" }')
    axes: dict[str, Axis] = {}
    for key, value in table.items():
        if key not in (known := Shift().declared):
            raise BadValue(f"has the unknown key {shown(key)}: {nearest(key, known)}")
        if key == "mechanism":
            mechanisms, labels, problems = read_components(key, value, catalog, inputs)
            if problems or labels:
                raise BadValue(f"is refused: {problems[0] if problems else 'it takes no label'}")
            axes[key] = Listed(tuple(mechanisms))
            continue
        try:
            axes[key] = read_axis(AXES[key], value)
        except BadValue as error:
            raise BadValue(f"has {key} = {shown(value)}, which {error}") from None
    if math.prod(axis.size for axis in axes.values()) > MOST_VARIANTS:
        raise BadValue(f"has more than {MOST_VARIANTS} combinations, the limit")
    combinations = itertools.product(*(axis.values for axis in axes.values()))
    return [Shift(**dict(zip(axes, each, strict=True))) for each in combinations if each]
