"""The keys that a table or figure can place: those of the cells, `method`, and options."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Shift
from mcengine.engine.component import Component
from mcengine.errors import BadValue, UsageError
from mcengine.grid.entries.keys import ALIASES
from mcengine.grid.experiment import Experiment
from mcengine.grid.expressions import Expression
from mcengine.grid.option_types import option_values
from mcengine.messages import nearest, shown
from mcengine.reports.view.wording import SYMBOLS, shown_name

KINDS = ("model", "mechanism", "method")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@dataclass(frozen=True)
class Dimension:
    """`values[codes[i]]` belongs to cell i, or to method i. Code 0 is None: it does not apply."""

    values: list[Any]
    codes: Array
    of_methods: bool = False

    @classmethod
    def of(cls, by_code: Sequence[Any], codes: Array, of_methods: bool = False) -> "Dimension":
        numbering: dict[Any, int] = {None: 0}
        renumbered = [numbering.setdefault(each, len(numbering)) for each in by_code]
        return cls(list(numbering), np.array(renumbered, np.int32)[codes], of_methods)

    def taken(self, positions: Array | slice = slice(None)) -> list[Any]:
        """Numbers rise, and all else keeps the order of the grid."""
        values = [self.values[code] for code in np.flatnonzero(np.bincount(self.codes[positions]))]
        if all(value is None or is_number(value) for value in values):
            values.sort(key=lambda value: -np.inf if value is None else value)
        return values

    def at(self, position: int) -> Any:
        return self.values[self.codes[position]]


def components_of(experiment: Experiment, kind: str) -> tuple[Sequence[Component | None], Array]:
    """The components of a kind, and the position among them of each cell or method."""
    if kind == "method":
        return experiment.methods, np.arange(len(experiment.methods))
    return experiment.cells.components(kind), experiment.cells.codes[kind]


def keys_of(experiment: Experiment) -> list[str]:
    """All that apply somewhere, whether they vary or not."""
    keys = [key for key, values in experiment.cells.values.items() if len(values) > 1]
    parts = (each for each in experiment.components if each.kind in KINDS)
    options = (key for each in parts for key in option_values(each))
    return list(dict.fromkeys([*keys, *_test_keys(experiment), "method", *options]))


def _test_keys(experiment: Experiment) -> list[str]:
    shifts = (each.test for each in experiment.cells.products if each.test)
    return list(dict.fromkeys(f"{Shift.kind}_{key}" for each in shifts for key in each.changes))


def _at_test_time(experiment: Experiment, key: str) -> Dimension:
    """Where `test` leaves a key alone, the test rows have the value of the training rows."""
    trained = dimension(experiment, key)
    changes = (each.test.changes if each.test else {} for each in experiment.cells.products)
    values = [each.get(key) for each in changes]
    values = [shown_name(experiment, v) if isinstance(v, Component) else v for v in values]
    own = [-1 if value is None else len(trained.values) + i for i, value in enumerate(values)]
    codes = np.repeat(own, experiment.cells.sizes)
    return Dimension.of([*trained.values, *values], np.where(codes < 0, trained.codes, codes))


def dimension(experiment: Experiment, key: str, placed: Collection[str] = ()) -> Dimension:
    """An option that is placed leaves its owner's name."""
    cells, kind = experiment.cells, key.partition("_")[0]
    if kind == Shift.kind:
        return _at_test_time(experiment, key.removeprefix(f"{kind}_"))
    if key == "evaluation":
        scorings = [label and label.partition("(")[0] for label in cells.values[key]]
        return Dimension.of(scorings, cells.codes[key])
    if key in cells.values and key not in KINDS:
        return Dimension(cells.values[key], cells.codes[key])
    components, codes = components_of(experiment, kind)
    if key == kind:
        without = [each.removeprefix(f"{kind}_") for each in placed if each.startswith(f"{kind}_")]
        values = [each and shown_name(experiment, each, without) for each in components]
    else:
        options = (option_values(each).get(key) for each in components)
        values = [repr(each) if isinstance(each, list | dict) else each for each in options]
    return Dimension.of(values, codes, kind == "method")


def formulas_of(experiment: Experiment, key: str) -> list[str | None]:
    """For each product, the expression that gave the key its values."""
    return [product.expressions.get(key) for product in experiment.cells.products]


def by_formula(experiment: Experiment, key: str, placed: Collection[str] = ()) -> Dimension:
    """With n = ["2 * d", "10 * d"], n has these two values, and so pairs with each d."""
    plain, texts = dimension(experiment, key, placed), formulas_of(experiment, key)
    if len(set(texts)) == 1:
        return plain
    own = [-1 if text is None else len(plain.values) + i for i, text in enumerate(texts)]
    codes = np.repeat(own, experiment.cells.sizes)
    return Dimension.of([*plain.values, *texts], np.where(codes < 0, plain.codes, codes))


def sources_of(experiment: Experiment, keys: Iterable[str]) -> list[str]:
    """The keys, and all that they follow from. Of snr and separation, either gives the other."""
    found, follows = list(keys), {"snr": ["separation"], "separation": ["snr"]}
    if "s" not in experiment.cells.axes:
        follows["s"] = ["d"]
    for key in found:
        texts = filter(None, dict.fromkeys(formulas_of(experiment, key)))
        names = [name for text in texts for name in Expression(text, ALIASES).names]
        found += [
            name for name in dict.fromkeys(names or follows.get(key, [])) if name not in found
        ]
    return found


def evaluated(experiment: Experiment, formula: Expression) -> Array:
    """By (cell, method). NaN where a key does not apply."""
    cells, known, columns = experiment.cells, keys_of(experiment), {}
    try:
        for key in formula.names:
            if key in ("snr", "separation") and np.isfinite(cells.geometry[key]).any():
                columns[key] = cells.geometry[key][:, None]
                continue
            if key not in known:
                raise BadValue(f"uses {key}, which is not a key here: {nearest(key, known)}")
            along = dimension(experiment, key)
            if not all(map(is_number, along.values[1:])):
                raise BadValue(f"uses {key}, which is not a number")
            numbers = np.array(along.values, float)[along.codes]
            columns[key] = numbers if along.of_methods else numbers[:, None]
    except BadValue as error:
        raise UsageError(f"{shown(formula.text)} {error}") from None
    return np.broadcast_to(formula.evaluate(columns), (len(cells), len(experiment.methods)))


def formula_text(formula: Expression) -> str:
    symbols = SYMBOLS | {"lambda": SYMBOLS["snr"], "-": "−", "*": "·", "**": "^"}
    return re.sub(r"[a-z]\w*|\*+|-", lambda found: symbols.get(found[0], found[0]), formula.text)


@dataclass(frozen=True)
class Selection:
    """Some cells and methods of an experiment, by their positions."""

    cells: Array
    methods: Array

    @classmethod
    def whole(cls, experiment: Experiment) -> "Selection":
        return cls(np.arange(len(experiment.cells)), np.arange(len(experiment.methods)))

    def __bool__(self) -> bool:
        return bool(len(self.cells) and len(self.methods))

    def along(self, key: Dimension) -> Array:
        return self.methods if key.of_methods else self.cells

    def keeping(self, key: Dimension, codes: Iterable[int]) -> "Selection":
        wanted = np.zeros(len(key.values), bool)
        wanted[list(codes)] = True
        kept = self.along(key)[wanted[key.codes[self.along(key)]]]
        return replace(self, methods=kept) if key.of_methods else replace(self, cells=kept)


class Dimensions:
    """The keys that vary in an experiment, and those that are placed."""

    def __init__(self, experiment: Experiment, placed: Collection[str]) -> None:
        known = keys_of(experiment)
        keys = [*experiment.cells.axes, *_test_keys(experiment), *(k for k in placed if k in known)]
        every = {key: by_formula(experiment, key, placed) for key in [*keys, "method"]}
        self.by_key = {
            key: each
            for key, each in every.items()
            if len(each.values) > 2 or key in (*placed, "method")
        }
        # With n = "10 * d", placing n places d too.
        derived = [key for key in placed if any(formulas_of(experiment, key))]
        for key in sources_of(experiment, derived):
            if key not in placed and key in self.by_key:
                self._drop_if_implied(key, np.arange(len(experiment.cells)))

    def _drop_if_implied(self, key: str, cells: Array) -> None:
        keys = [name for name, each in self.by_key.items() if not each.of_methods]
        if len(self._firsts(set(keys) - {key}, cells)) == len(self._firsts(keys, cells)):
            del self.by_key[key]

    def taken(self, selection: Selection) -> dict[str, list[Any]]:
        """Each key's values. Methods come in the order in which they were chosen."""
        values = {key: each.taken(selection.along(each)) for key, each in self.by_key.items()}
        names = dict.fromkeys(map(self.by_key["method"].at, selection.methods))
        return values | {"method": list(names)}

    @property
    def stored_methods(self) -> list[str]:
        """Of all the experiment's methods, without the options that are placed."""
        names = self.by_key["method"]
        return [names.values[code] for code in names.codes]

    def narrowed(
        self, selection: Selection, choice: Mapping[str, Any], exactly: bool = False
    ) -> Selection:
        """One that a key does not apply to matches all its values, unless it must do so exactly."""
        for key, value in choice.items():
            code = self.by_key[key].values.index(value)
            selection = selection.keeping(self.by_key[key], [code] if exactly else [0, code])
        return selection

    def _firsts(self, keys: Iterable[str], positions: Array) -> Array:
        """The first of each group of cells, or of methods, that agree on the keys."""
        first, group = np.zeros(1, np.intp), np.zeros(len(positions), np.intp)
        for each in map(self.by_key.__getitem__, keys):
            combined = group * len(each.values) + each.codes[positions]
            _, first, group = np.unique(combined, return_index=True, return_inverse=True)
        firsts: Array = positions[first]
        return firsts

    def choices(self, keys: Sequence[str], selection: Selection, most: int) -> "Choices":
        """The combinations of the keys' values. Those of the methods are all kept, side by side."""
        of_methods = [key for key in keys if self.by_key[key].of_methods]
        of_cells = [key for key in keys if key not in of_methods]
        cells = self._firsts(of_cells, selection.cells)
        methods = self._firsts(of_methods, selection.methods)
        shown = [
            {key: self.by_key[key].at(method if key in of_methods else cell) for key in keys}
            for cell in thinned(cells.tolist(), max(most // len(methods), 1))
            for method in methods
        ]
        return Choices(list(keys), shown, len(cells) * len(methods))


@dataclass(frozen=True)
class Choices:
    keys: list[str]
    shown: list[dict[str, Any]]
    total: int


def thinned(values: list[Any], most: int) -> list[Any]:
    picks = np.unique(np.linspace(0, len(values) - 1, min(most, len(values))).round())
    return [values[int(pick)] for pick in picks]


def swept_options(experiment: Experiment) -> list[str]:
    """Options with so many numbers that they read better as an axis than as a list of names."""
    options = [key for key in keys_of(experiment) if key.partition("_")[0] in KINDS]
    found = []
    for key in (each for each in options if each not in KINDS):
        components, _ = components_of(experiment, key.partition("_")[0])
        values = [option_values(each).get(key) for each in components]
        if len(set(filter(is_number, values))) >= 5:
            found.append(key)
    return found
