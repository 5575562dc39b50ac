"""A grid's `plugins`: loading them, and setting their claims against its experiments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from mcengine.engine.cell import KEYS
from mcengine.engine.component import Component
from mcengine.engine.methods.base import Method
from mcengine.engine.metrics.base import Metric
from mcengine.engine.metrics.columns import COLUMN_BY_NAME
from mcengine.errors import BadValue
from mcengine.grid.catalog import BUILT_IN, Catalog
from mcengine.grid.entries.components import COMPONENT_KEYS
from mcengine.grid.entries.values import listed
from mcengine.grid.experiment import Experiment
from mcengine.grid.inputs import Inputs
from mcengine.grid.option_types import option_values
from mcengine.grid.user_code import live_code, live_components, plugin_components
from mcengine.messages import nearest, shown
from mcengine.store.schema import SCHEMAS
from mcengine.usercode.estimator import Part
from mcengine.usercode.live import LiveCode
from mcengine.usercode.params import LITERAL, decoded
from mcengine.usercode.plugins.claim import UserClaim
from mcengine.usercode.plugins.functions import Function, UserComponent
from mcengine.usercode.plugins.metric import UserMetric

_COLUMNS = ("experiment", *SCHEMAS["risk"].names, *SCHEMAS["separability"].names)
_OBJECT = re.compile(r"object:\d+")
_LONGEST_LABEL = 60
_UNMARKED = (
    "it takes a name or a plain function. Put @plugin.method, or the decorator of its kind, above "
    'a function, and give options or data beside the name, as in {"name": …, "scale": 2}'
)


def load_plugins(tables: Sequence[dict[str, Any]], inputs: Inputs) -> tuple[Catalog, list[str]]:
    """A plugin serves the whole grid, wherever it is named. Live objects are resolved in place."""
    loader, references = _Loader(inputs), []
    for table in tables:
        value = table.pop("plugins", [])
        if all(isinstance(entry, str) for entry in listed(value)):
            references += [entry.strip() for entry in listed(value)]
        else:
            loader.problems.append(
                f'plugins = {shown(value)} must list names in quotes: ["mine.py"]'
            )
        for key in table.keys() & {*COMPONENT_KEYS, "test", "plot", "find"}:
            table[key] = loader.resolved(table[key], key)
    for reference in dict.fromkeys(references):
        if _OBJECT.fullmatch(reference):
            loader.resolved(reference, "plugins")
        else:
            with loader.noting(f"plugin {shown(reference)}"):
                loader.add(plugin_components(reference, inputs))
    # A function that was given in place of its name is a plugin too.
    tables[0]["plugins"] = list(dict.fromkeys([*references, *loader.names]))
    return loader.catalog, list(dict.fromkeys(loader.problems))


class _Loader:
    """Fills the catalog, and puts into the grid what each live object stands for."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.catalog, self.problems = inputs, Catalog(), list[str]()
        self._reading = uuid4().hex
        self._codes: dict[str, LiveCode] = {}
        # The names of the marked live functions, by the text that stands for each.
        self.names: dict[str, str] = {}

    @contextmanager
    def noting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except BadValue as error:
            self.problems.append(f"{subject} {error}")

    def add(self, components: Sequence[UserComponent]) -> None:
        self.problems += self.catalog.add(components)

    def resolved(self, value: Any, key: str, in_estimator: bool = False) -> Any:
        """A marked function becomes its name, and an estimator's object a `Part`."""
        if isinstance(value, Mapping):
            if in_estimator and _OBJECT.search(str(value.get(LITERAL))):
                return self.resolved(decoded(value), key, in_estimator)
            in_estimator = in_estimator or (key == "methods" and "estimator" in value)
            if not in_estimator and any(each.name == value.get("name") for each in BUILT_IN):
                return value  # it reads its own objects, such as a table's DataFrame
            return {name: self.resolved(each, name, in_estimator) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self.resolved(each, key, in_estimator) for each in value)
        if isinstance(value, str) and _OBJECT.fullmatch(value):
            with self.noting(key):
                if value not in self._codes:
                    self._codes[value] = live_code(value, self._reading, self.inputs)
                return self._stand_in(value, key, in_estimator)
        return value

    def _stand_in(self, reference: str, key: str, in_estimator: bool) -> Any:
        code = self._codes[reference]
        function = Function.of_estimator("", code.library, code.origin, code)
        part = Part.of(code.text, function, None, reference)
        if in_estimator:
            return part
        if code.has_fit and key == "methods":
            # Its parameters tell it from another of its class.
            label = {"label": code.text} if len(code.text) <= _LONGEST_LABEL else {}
            return {"name": code.attribute, "estimator": part, **label}
        if not code.is_marked:
            named = key in (*COMPONENT_KEYS, "plugins", "name")
            mend = _UNMARKED if named else "an option takes numbers, text and lists of them"
            raise BadValue(f"cannot hold {code.text[:_LONGEST_LABEL]}: {mend}")
        if reference not in self.names:
            self.add(components := live_components(code, self.inputs))
            self.names[reference] = components[0].name
        return self.names[reference]


def plugin_problems(catalog: Catalog, experiments: Sequence[Experiment]) -> Iterator[str]:
    """Names in a claim that are misspelt would leave it unjudged without a word."""
    components = [*catalog.every(Component), *(c for each in experiments for c in each.components)]
    methods = {name for c in components if isinstance(c, Method) for name in (c.name, c.title)}
    metrics = {name for c in components if isinstance(c, Metric) for name in (c.name, c.title)}
    known = {
        "method": sorted(methods),
        "metric": sorted({*COLUMN_BY_NAME, *metrics}),
        "option": sorted({name for each in components for name in option_values(each)}),
    }
    for metric in catalog.every(UserMetric):
        if metric.name.lower() in {*_COLUMNS, *known["option"]}:
            yield f"metric {metric.name} has the name of a built-in column of the rows; rename it"
    for claim in catalog.every(UserClaim):
        named = [("method", claim.method_name), ("metric", claim.metric)]
        named += [("option", name) for name in claim.function.asks if name not in KEYS]
        for what, name in named:
            if name and name not in known[what]:
                yield (
                    f"claim {claim.name} in {claim.function.file} names the {what} {name}, "
                    f"which is not known: {nearest(name, known[what])}"
                )


def plugin_notices(catalog: Catalog, experiments: Sequence[Experiment]) -> Iterator[str]:
    ours = {(each.kind, each.name) for each in BUILT_IN}
    for each in [*catalog.every(Component), *(m for e in experiments for m in e.methods)]:
        if each.user_code and (each.kind, each.name) in ours:
            yield f"your {each.kind} {each.name} takes the name of a built-in one"
    if claims := catalog.every(UserClaim):
        judged = {claim.name for each in experiments for claim in each.claims}
        for claim in claims:
            if claim.name not in judged:
                about = claim.metric + (f" of {claim.method_name}" if claim.method_name else "")
                yield f"the claim {claim.name} is not judged: no experiment has {about}"
    for experiment in experiments:
        keys = {key for product in experiment.products for key in product.axes}
        for each in experiment.components:
            if each.user_code and (shadowed := sorted(keys.intersection(each.declared))):
                yield (
                    f"the {each.kind} {each.name} does not get the grid's {shadowed[0]}, since its "
                    "parameter has a default and so is an option of its own"
                )
