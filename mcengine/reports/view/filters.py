"""Reading what a caller asks to see: keys, a metric, and filters such as `eta=0.3`."""

import math
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from mcengine.engine.component import Component
from mcengine.errors import BadValue, UsageError
from mcengine.grid.entries.keys import ALIASES, usual_key
from mcengine.grid.experiment import Experiment
from mcengine.grid.expressions import Expression
from mcengine.messages import nearest, shown
from mcengine.reports.view.dimensions import (
    KINDS,
    Dimension,
    Selection,
    by_formula,
    components_of,
    dimension,
    formulas_of,
    is_number,
    keys_of,
    swept_options,
)
from mcengine.reports.view.wording import shown_name, value_text


def as_list(value: Any) -> list[Any]:
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    entries = list(value) if several else [value]
    return [each.item() if isinstance(each, np.generic) else each for each in entries]


def read_key(experiment: Experiment, typed: Any) -> str:
    known = keys_of(experiment)
    key = str(typed) if str(typed) in known else usual_key(str(typed))
    key = "method" if key == "methods" else ALIASES.get(key, key)
    if key not in known:
        raise UsageError(f"{experiment.name} has no key {shown(typed)}: {nearest(key, known)}")
    return key


def read_formula(typed: Any) -> Expression:
    try:
        return Expression(one_name("key or expression", typed), ALIASES)
    except BadValue as error:
        raise UsageError(f"{shown(typed)} {error}") from None


def one_name(kind: str, typed: Any) -> str:
    if not isinstance(typed, str):
        raise UsageError(f"Give one {kind} by its name, in quotes, and not {shown(typed)}.")
    return typed


def read_metric(experiment: Experiment, typed: Any) -> str:
    """Its title, which holds its options. Its name will do where it has one variant."""
    known, name = experiment.quantities, one_name("metric", typed)
    found = [name] if name in known else [key for key, each in known.items() if each.name == name]
    if len(found) > 1:
        raise UsageError(f"{name} could be {' or '.join(found)}.")
    if not found:
        raise UsageError(f"There is no metric {name!r}: {nearest(name, known)}")
    return found[0]


def _folded(name: str) -> str:
    return name.replace(" ", "").lower()


def named(
    experiment: Experiment, components: Iterable[Component | None], name: str, families: bool = True
) -> list[int]:
    """The positions of those that go by a name. Failing that, a family goes by its bare name."""
    labels, present = experiment.given_labels, [(i, c) for i, c in enumerate(components) if c]
    as_shown = [(i, [shown_name(experiment, each)]) for i, each in present]
    stored = [(i, [each.stored_name]) for i, each in present]
    titles = [(i, [each.title]) for i, each in present]
    bare = [(i, [each.name]) for i, each in present]
    bare += [
        (i, [given.text]) for i, c in present if (given := labels.get((c.kind, c.stored_name)))
    ]
    for names in (as_shown, bare if families else [], stored, titles):
        for spelt in (str, _folded):
            if found := [i for i, own in names if name and spelt(name) in map(spelt, own)]:
                return list(dict.fromkeys(found))
    return []


def _codes_of_names(
    experiment: Experiment, kind: str, names: list[Any], apart: Collection[str]
) -> list[int]:
    """The options in `apart` are keys of their own, so a name without them means all its values."""
    components, codes = components_of(experiment, kind)[0], []
    without = [key.removeprefix(f"{kind}_") for key in apart if key.startswith(f"{kind}_")]
    short = [each and shown_name(experiment, each, without) for each in components]
    for name in map(str, names):
        found = [i for i, each in enumerate(short) if each == name]
        if not (found := found or named(experiment, components, name)):
            known = [shown_name(experiment, each) for each in components if each]
            raise UsageError(f"There is no {kind} {name!r}: {nearest(name, known)}")
        codes += found
    return list(dict.fromkeys(codes))


def _codes_of_values(
    experiment: Experiment, key: str, along: Dimension, wanted: list[Any]
) -> list[int]:
    def same(value: Any, typed: Any) -> bool:
        if is_number(value) and is_number(typed):
            return math.isclose(value, typed, rel_tol=1e-9)
        if isinstance(typed, str | PurePath):
            texts = {value_text(experiment, value), str(value) if is_number(value) else None}
            return not texts.isdisjoint([str(typed), PurePath(typed).name])
        return bool(value == (tuple(typed) if isinstance(typed, list) else typed))

    codes = [0]  # those that the key does not apply to stay
    for typed in wanted:
        if not (found := [i for i, value in enumerate(along.values) if same(value, typed)]):
            values = [value_text(experiment, each) for each in along.taken() if each is not None]
            listed = "; ".join(values if len(values) <= 12 else [*values[:9], "…", values[-1]])
            raise UsageError(f"{experiment.name} has no {key} = {shown(typed)}. It has {listed}.")
        codes += found
    return codes


def select(
    experiment: Experiment, filters: Mapping[str, Any], placed: Collection[str]
) -> Selection:
    """Each filter is a value or a list of values to keep. Methods come in the order given."""
    selection, apart = Selection.whole(experiment), [*placed, *filters, *swept_options(experiment)]
    for typed, value in filters.items():
        key, wanted = read_key(experiment, typed), as_list(value)
        if key == "method":
            chosen = _codes_of_names(experiment, key, wanted, apart)
            methods = np.array([i for i in chosen if i in selection.methods], int)
            selection = Selection(selection.cells, methods)
        elif key in KINDS:
            stored = Dimension(experiment.cells.values[key], experiment.cells.codes[key])
            selection = selection.keeping(
                stored, [0, *_codes_of_names(experiment, key, wanted, apart)]
            )
        else:
            texts = list(filter(None, formulas_of(experiment, key)))
            as_typed = len(set(texts)) > 1 and any(each in texts for each in wanted)
            along = (by_formula if as_typed else dimension)(experiment, key)
            selection = selection.keeping(along, _codes_of_values(experiment, key, along, wanted))
    if not selection:
        raise UsageError(f"Nothing in {experiment.name} passes all of these filters.")
    return selection
