"""One experiment of a grid: its entries checked against each other, with every problem in them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mcengine.engine.block import Job
from mcengine.engine.cell import DEFAULTS, KEYS, Cell
from mcengine.engine.claims.base import Claim
from mcengine.engine.component import Component
from mcengine.engine.methods.base import Method, Needs
from mcengine.engine.metrics.base import Metric, Quantity
from mcengine.engine.metrics.columns import COLUMNS
from mcengine.grid.bounds import with_bounds
from mcengine.grid.catalog import IMPLIED_METHODS, Catalog
from mcengine.grid.cells import Cells
from mcengine.grid.entries.components import COMPONENT_KEYS
from mcengine.grid.entries.presentation import Labels, Plot, plot_problems, telling_settings
from mcengine.grid.entries.table import rival_keys
from mcengine.grid.entries.values import Axis, Listed
from mcengine.grid.inputs import Inputs
from mcengine.grid.option_types import option_values
from mcengine.grid.products import Product, products

# Without these, nothing can be said about the other keys.
_STRUCTURE = {"model", "measure", "covariance", "mechanism", "evaluation", "coefficients", "test"}


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    seed: int
    repetitions: int
    measure: str
    methods: list[Method]
    metrics: list[Metric]
    precision: float | None
    max_repetitions: int
    plot: Plot
    given_labels: Labels
    products: list[Product]
    catalog: Catalog = field(repr=False)
    inputs: Inputs = field(repr=False)

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.products)

    @cached_property
    def stored_methods(self) -> list[str]:
        """The stored names of the methods."""
        return [method.stored_name for method in self.methods]

    @cached_property
    def jobs(self) -> list[Job]:
        """Each method's own rows, and then those of each metric."""
        return [Job(method, metric) for metric in (None, *self.metrics) for method in self.methods]

    def job_names(self, metric: Metric | None) -> list[str]:
        return [Job(method, metric).stored_name for method in self.methods]

    @cached_property
    def quantities(self) -> dict[str, Quantity]:
        """All that its rows measure, by the name that a summary gives it."""
        return {each.title: each for each in (*COLUMNS[self.measure], *self.metrics)}

    @cached_property
    def components(self) -> list[Component]:
        tested = filter(None, (each.tested_mechanism for each in self.products))
        return list(dict.fromkeys([*self.labelled_parts, *tested, *self.methods, *self.metrics]))

    @cached_property
    def shown_settings(self) -> dict[tuple[str, str], set[str]]:
        """By a component's kind and name: those that a reader needs even at their defaults."""
        families: dict[tuple[str, str], list[Component]] = {}
        for each in self.components:
            if (each.kind, each.stored_name) not in self.given_labels:
                families.setdefault((each.kind, each.name), []).append(each)
        return {key: telling_settings(each) for key, each in families.items()}

    @cached_property
    def labelled_parts(self) -> list[Component]:
        """The components whose labels are columns of its cells."""
        parts = (part for each in self.products for part in (*each.parts, each.test) if part)
        return list(dict.fromkeys(parts))

    def quantities_of(self, claim: Claim) -> list[str]:
        return [key for key, each in self.quantities.items() if claim.metric in (key, each.name)]

    @cached_property
    def claims(self) -> list[Claim]:
        """Those about a metric and a method that it has. A user's claim comes with its bounds."""
        return [
            with_bounds(claim, self.cells, self.methods, self.inputs)
            for claim in self.catalog.every(Claim)
            if self.quantities_of(claim) and any(map(claim.concerns, self.methods))
        ]

    @property
    def most_repetitions(self) -> int:
        return self.max_repetitions if self.precision else self.repetitions


def build_experiment(
    name: str, own: dict[str, Any], defaults: dict[str, Any], catalog: Catalog, inputs: Inputs
) -> tuple[Experiment | None, list[str]]:
    """Checks the keys against each other. Nothing is expanded."""
    inherited = {key: value for key, value in defaults.items() if key != "name"}
    for rivals in rival_keys(catalog):
        if any(key in own for key in rivals):
            inherited = {key: value for key, value in inherited.items() if key not in rivals}
    values = inherited | own
    bad = {key for key, value in values.items() if value is None}
    if bad & _STRUCTURE:
        return None, []
    measure = values.get("measure", "risk")
    given: dict[str, Axis] = {
        key: value or Listed((1,))
        for key, value in values.items()
        if key in KEYS and key != "measure"
    }
    for kind in ("model", "mechanism"):
        given[kind] = Listed(tuple(values.get(kind) or [catalog.find(kind, DEFAULTS[kind])]))
    if values.get("test"):
        given["test"] = Listed(tuple(values["test"]))
    implied = IMPLIED_METHODS.get(measure)
    methods: list[Method] = [implied] if implied else values.get("methods") or []
    metrics: list[Metric] = [] if implied else values.get("metrics") or []
    found, problems = products(given, measure, catalog, inputs)
    if not implied and "methods" not in values:
        problems.append('methods is required, such as methods = ["lda"]')
    if problems:
        lacks_n = not implied and "n" not in values and "n is required" not in problems
        return None, [*problems, "n is required"] if lacks_n else problems

    trains = any(method.needs(found[0].corner()) is not Needs.NOTHING for method in methods)
    if trains and "n" not in given:
        problems.append("n is required, unless the only method is bayes")
    reads_n = any("n" in part.keys for each in found for part in each.parts)
    if not (trains or reads_n or any("n" in each.keys for each in metrics)) and "n" not in own:
        given.pop("n", None)
        found, _ = products(given, measure, catalog, inputs)
    asked = {key for each in methods for key in each.keys} | {k for m in metrics for k in m.keys}
    problems += _idle_keys({k: v for k, v in own.items() if k not in asked}, values, found)
    if bad or (trains and "n" not in given):
        return None, problems
    problems += _refusals(methods, metrics, [product.corner() for product in found])
    repetitions, precision = values.get("repetitions", 100), values.get("precision")
    most = values.get("max_repetitions", max(10_000, repetitions))
    if precision and most < repetitions:
        problems.append(f"max_repetitions = {most} is below repetitions = {repetitions}")
    experiment = Experiment(
        name=name,
        seed=values.get("seed", 0),
        repetitions=repetitions,
        measure=measure,
        methods=methods,
        metrics=metrics,
        precision=precision,
        max_repetitions=most,
        plot=values.get("plot", Plot()),
        given_labels={
            stored: label
            for key in COMPONENT_KEYS
            for stored, label in values.get(f"labels of {key}", {}).items()
        },
        products=found,
        catalog=catalog,
        inputs=inputs,
    )
    if "plot" in own:
        keys = {key for product in found for key in product.axes}
        keys.update(key for each in experiment.components for key in option_values(each))
        names = dict.fromkeys(each.name for each in experiment.quantities.values())
        problems += plot_problems(experiment.plot, keys, names)
    return None if problems else experiment, problems


def _refusals(methods: list[Method], metrics: list[Metric], corners: list[Cell]) -> Iterator[str]:
    reasons = ((cell.model.name, cell.model.refusal(cell)) for cell in corners)
    yield from dict.fromkeys(f"model {name} is refused: {why}" for name, why in reasons if why)
    for method in methods:
        for reason in dict.fromkeys(filter(None, map(method.refusal, corners))):
            yield f"method {method.title} is refused: {reason}"
    readers: list[Method | Metric] = [*methods, *metrics]
    lacking = (
        f"{each.kind} {each.name} asks for {key}, which the cells of the model {cell.model.name} "
        f"do not have. Set {key} and let the model or the mechanism ask for it too, or make it an "
        "option by giving it a default"
        for each in readers
        for cell in corners
        for key in each.keys
        if getattr(cell, key) is None and key not in cell.model.implied(cell)
    )
    yield from dict.fromkeys(lacking)


def _idle_keys(own: dict[str, Any], values: dict[str, Any], found: list[Product]) -> list[str]:
    used = {key for product in found for key in product.takes}
    first, problems = found[0], []
    for key in own:
        if key in KEYS and key not in used:
            parts = ("model", "covariance", "mechanism", "measure", "evaluation")
            context = [f"{part} = {first.only(part)}" for part in parts if part in first.axes]
            if "coefficients" in used:
                context.append("coefficients")
            mend = "remove it"
            for part in first.parts:
                if key in part.declared:
                    mend = f"it is an option of {part.name}, since it has a default there"
            problems.append(f"{key} means nothing for any cell here ({', '.join(context)}); {mend}")
    if first.only("measure") != "risk":
        idle = (key for key in ("methods", "metrics") if key in own)
        problems += [
            f"{key} means nothing for a separability experiment; remove it" for key in idle
        ]
    if "max_repetitions" in own and "precision" not in values:
        problems.append("max_repetitions means nothing without precision")
    d_follows = own.get("d") and all("coefficients" in product.axes for product in found)
    if d_follows and (own["d"].size > 1 or own["d"].values != first.axes["d"].values):
        problems.append(f"d must be left out or be {first.only('d')}, as in coefficients")
    if own.get("d") and all("d" in product.derived for product in found):
        fixed = {product.only("d") for product in found}
        if own["d"].size > len(fixed) or set(own["d"].values) != fixed:
            problems.append(f"d must be left out, since the data have d = {first.only('d')}")
    return problems
