"""A grid's `plugins`: loading them, and setting their claims against its experiments."""

from collections.abc import Iterator, Sequence
from typing import Any

from mcengine.engine.cell import KEYS
from mcengine.engine.component import Component
from mcengine.engine.methods.base import Method
from mcengine.engine.metrics.base import Metric
from mcengine.engine.metrics.columns import COLUMN_BY_NAME
from mcengine.errors import BadValue
from mcengine.grid.catalog import Catalog
from mcengine.grid.experiment import Experiment
from mcengine.grid.inputs import Inputs
from mcengine.grid.option_types import option_values
from mcengine.grid.outlines import plugin_components
from mcengine.messages import nearest, shown
from mcengine.usercode.plugins.claim import UserClaim


def load_plugins(tables: Sequence[dict[str, Any]], inputs: Inputs) -> tuple[Catalog, list[str]]:
    """Takes the key out of each table. A plugin serves the whole grid, wherever it is named."""
    catalog, problems, references = Catalog(), [], []
    for table in tables:
        value = table.pop("plugins", [])
        entries = value if isinstance(value, list) else [value]
        if all(isinstance(entry, str) for entry in entries):
            references += [entry.strip() for entry in entries]
        else:
            problems.append(f'plugins = {shown(value)} must list names in quotes: ["mine.py"]')
    for reference in dict.fromkeys(references):
        try:
            clashes = catalog.add(plugin_components(reference, inputs))
            problems += [f"plugin {shown(reference)}: {clash}" for clash in clashes]
        except BadValue as error:
            problems.append(f"plugin {shown(reference)} {error}")
    return catalog, problems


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
