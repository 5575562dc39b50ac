"""Reading a grid's models, mechanisms, methods and metrics: names, or tables with options."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from mcengine.engine.cell import Shift
from mcengine.engine.component import Component, Option
from mcengine.engine.methods.tuned import TUNE_BY, Tuned
from mcengine.errors import BadValue
from mcengine.grid.catalog import Catalog
from mcengine.grid.entries.estimators import read_estimators
from mcengine.grid.entries.keys import AXES, MOST_VARIANTS, combinations
from mcengine.grid.entries.presentation import Labels, label_problems, read_label
from mcengine.grid.entries.values import (
    Axis,
    Choice,
    Free,
    Listed,
    Number,
    Span,
    blaming,
    listed,
    read_axis,
    read_numbers,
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
_TUNING = ("tune", "tune_by")


def read_components(
    key: str, value: Any, catalog: Catalog, inputs: Inputs
) -> tuple[list[Component], Labels, list[str]]:
    """The distinct components, their labels, and what is wrong with the other entries."""
    kind, entries = COMPONENT_KEYS[key], listed(value)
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
            inputs.entries |= {(kind, each.stored_name): table for each in variants}
            if labelled:
                labels |= read_label(table["label"], variants)
        except BadValue as error:
            name = table.get("name", entry) if isinstance(table, Mapping) else entry
            problems.append(f"{kind} {shown(name)} {error}")
        if len(components) > MOST_VARIANTS:
            return [], {}, [f"{key} holds more than {MOST_VARIANTS} {kind}s, the limit"]
    problems += label_problems(components.values(), labels)
    return list(components.values()), labels, problems


def _refuse_free(components: Sequence[Component], owner: str) -> None:
    for key in (k for x in components for k, value in x.options.items() if isinstance(value, Span)):
        raise BadValue(f"needs points in its range for {key}: find moves no option of {owner}")


def _read_entry(kind: str, table: Any, catalog: Catalog, inputs: Inputs) -> list[Component]:
    if isinstance(table, Mapping) and "name" not in table:
        raise BadValue("has no name")
    if not isinstance(table, Mapping) or not isinstance(table["name"], str):
        raise BadValue('must be a name in quotes, or a table such as { name = "…" }')
    if kind == "method" and "estimator" in table:
        given, tune = _split_off_tuning(table, [table.get("params"), table.get("sweep")])
        if tune and isinstance(sweep := given.get("sweep", {}), Mapping):
            given["sweep"] = {**sweep, **tune}
        return _gathered(read_estimators(given, inputs), tune, table)
    plain, given, tune = catalog.find(kind, table["name"]), dict(table), {}
    # A user's function may have options of its own by these names.
    if kind == "method" and plain.declared.keys().isdisjoint(_TUNING):
        given, tune = _split_off_tuning(table, [table])
    del given["name"]
    # A dict grid hands over the tuples in `tune` as it does those of an estimator.
    given |= {key: nested(list, decoded(value)) for key, value in tune.items()}
    variants = _gathered(_variants(plain, given, inputs), tune, table)
    # A search could not repeat the reading of a file, or ask about a metric that changes its name.
    if kind == "metric" or type(plain).loaded is not Component.loaded:
        _refuse_free(variants, f"this {kind}")
    for key in given:
        if all(key in variant.unused_options() for variant in variants):
            raise BadValue(f"has {key}, which means nothing beside its other options")
    defaults = {key: option.default for key, option in plain.declared.items()}
    return [
        each.with_options({key: defaults[key] for key in each.unused_options()}).loaded(inputs)
        for each in variants
    ]


def _variants(plain: Component, given: Mapping[str, Any], inputs: Inputs) -> list[Component]:
    """One for each combination of the values that the grid gives its options."""
    declared, axes = plain.declared, {}
    # A data file counts by its content, also when it is the default.
    files = {name: str(o.default) for name, o in declared.items() if isinstance(o.default, Path)}
    for key, value in {**files, **given}.items():
        if key not in declared:
            raise BadValue(f"has no option {shown(key)}: {nearest(key, declared)}")
        with blaming(key, value):
            axes[key] = _read_option(declared[key], value, inputs)
    if lacking := [key for key, option in declared.items() if option.required and key not in axes]:
        example = ", ".join([f"name = {shown(plain.name)}", *(f"{key} = …" for key in lacking)])
        raise BadValue(f"needs {' and '.join(lacking)}: write {{ {example} }}")
    return list(map(plain.with_options, combinations(axes)))


def _split_off_tuning(
    entry: Mapping[str, Any], fixed: Sequence[Any]
) -> tuple[dict[str, Any], Mapping[str, Any]]:
    """The entry's other keys, and its `tune`. The tables in `fixed` set options outright."""
    tune, example = entry.get("tune", {}), "such as tune = { scale = [0.5, 1, 2] }"
    if "tune" in entry and not (isinstance(tune, Mapping) and tune):
        raise BadValue(f"needs its tune as a table of options and values, {example}")
    if "tune_by" in entry and not tune:
        raise BadValue(f"has tune_by, but nothing to tune; add a table {example}")
    for key in tune:
        if any(isinstance(each, Mapping) and key in each for each in fixed):
            raise BadValue(f"both sets and tunes {key}; keep one")
    return {key: value for key, value in entry.items() if key not in _TUNING}, tune


def _gathered(
    variants: Sequence[Any], tuned: Collection[str], entry: Mapping[str, Any]
) -> list[Component]:
    """The variants that differ only in the tuned options become one method."""
    if not tuned:
        return list(variants)
    # By identity, since a value may be a list, or an object whose text says too little.
    tune = {k: list({id(v.options[k]): v.options[k] for v in variants}.values()) for k in tuned}
    for key, values in tune.items():
        if isinstance(values[0], Span):
            raise BadValue(f"tunes {key} over a range without points; add points = 5 or so")
        if len(values) < 2:
            raise BadValue(f"tunes {key} over one value; list at least two to choose from")
    with blaming("tune_by", typed := entry.get("tune_by", TUNE_BY.default)):
        ways = read_axis(option_kind(TUNE_BY), typed).values
    bases = [v for v in variants if all(v.options[key] is tune[key][0] for key in tuned)]
    return [Tuned(base, tune, way) for base in bases for way in ways]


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
        lists = (read_numbers(Number(*option.limits), each) for each in listed(value))
        return Listed(tuple(dict.fromkeys(lists)))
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
            _refuse_free(mechanisms, "its mechanism")
            axes[key] = Listed(tuple(mechanisms))
        else:
            with blaming(key, value):
                axes[key] = read_axis(AXES[key], value)
    return [Shift(**each) for each in combinations(axes) if each]
