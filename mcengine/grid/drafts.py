"""An experiment's entries checked against each other, with every problem in them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from mcengine.engine.block import choice_jobs
from mcengine.engine.cell import DEFAULTS, KEYS, Cell
from mcengine.engine.claims.base import Claim
from mcengine.engine.methods.base import Method, Needs
from mcengine.engine.metrics.base import Metric
from mcengine.grid.bounds import with_bounds
from mcengine.grid.catalog import IMPLIED_METHODS, Catalog
from mcengine.grid.cells import Cells
from mcengine.grid.entries.components import COMPONENT_KEYS
from mcengine.grid.entries.presentation import Plot, plot_problems
from mcengine.grid.entries.table import rival_keys
from mcengine.grid.entries.values import Axis, Listed
from mcengine.grid.experiment import Experiment
from mcengine.grid.inputs import Inputs
from mcengine.grid.option_types import option_values
from mcengine.grid.products import Product, products
from mcengine.grid.questions import Freedom

# Without these, nothing can be said about the other keys.
_STRUCTURE = {"model", "measure", "covariance", "mechanism", "evaluation", "coefficients", "test"}


@dataclass(frozen=True)
class Draft:
    """An experiment before its cells are made, so that a huge grid can be refused at once."""

    name: str
    values: dict[str, Any]
    methods: list[Method]
    metrics: list[Metric]
    products: list[Product]
    has_own_plot: bool
    free: Freedom

    @property
    def repetitions(self) -> int:
        return int(self.values.get("repetitions", 100))

    @property
    def max_repetitions(self) -> int:
        return int(self.values.get("max_repetitions", max(10_000, self.repetitions)))

    @property
    def cells(self) -> int:
        return sum(product.size for product in self.products)

    @property
    def rows(self) -> int:
        """The most that it may come to."""
        repetitions = self.max_repetitions if self.values.get("precision") else self.repetitions
        return self.cells * len(self.methods) * (1 + len(self.metrics)) * repetitions

    def resolved(self, catalog: Catalog, inputs: Inputs) -> tuple[Experiment, list[str]]:
        """With its cells and the bounds on them, and the problems that only now show."""
        values, cells = self.values, Cells.of(self.products)
        labels = (values.get(f"labels of {key}", {}) for key in COMPONENT_KEYS)
        experiment = Experiment(
            name=self.name,
            seed=values.get("seed", 0),
            repetitions=self.repetitions,
            measure=values.get("measure", "risk"),
            cells=cells,
            methods=self.methods,
            metrics=self.metrics,
            claims=[],
            precision=values.get("precision"),
            max_repetitions=self.max_repetitions,
            plot=values.get("plot", Plot()),
            given_labels={stored: label for each in labels for stored, label in each.items()},
            file_names=inputs.file_names(),
            by_fold=any(product.model.extent for product in cells.products),
        )
        if not len(cells):
            return experiment, [f"no cell is possible: {'; '.join(cells.skipped)}"]
        claims = [
            with_bounds(claim, cells, self.methods, inputs)
            for claim in catalog.every(Claim)
            if experiment.quantities_of(claim) and any(map(claim.concerns, self.methods))
        ]
        problems = _plot_problems(experiment) if self.has_own_plot else []
        return replace(experiment, claims=claims), problems


def _plot_problems(experiment: Experiment) -> list[str]:
    keys = {key for product in experiment.products for key in product.axes}
    keys.update(key for each in experiment.components for key in option_values(each))
    names = dict.fromkeys(each.name for each in experiment.quantities.values())
    return plot_problems(experiment.plot, keys, names)


def draft_experiment(
    name: str, own: dict[str, Any], defaults: dict[str, Any], catalog: Catalog, inputs: Inputs
) -> tuple[Draft | None, list[str]]:
    inherited = {key: value for key, value in defaults.items() if key != "name"}
    for rivals in rival_keys(catalog):
        if any(key in own for key in rivals):
            inherited = {key: value for key, value in inherited.items() if key not in rivals}
    values = inherited | own
    free, searches = Freedom.taken_from(values), "find" in values
    own = {key: values[key] for key in own}
    bad = {key for key, value in values.items() if value is None}
    if bad & _STRUCTURE:
        return None, []
    measure, given = values.get("measure", "risk"), _axes(values)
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
    # A table is split into n rows and the rest, whatever the methods read.
    trains |= any(each.model.extent for each in found)
    if trains and "n" not in given:
        problems.append("n is required, unless the only method is bayes")
    reads_n = any("n" in part.keys for each in found for part in each.parts)
    if not (trains or reads_n or any("n" in each.keys for each in metrics)) and "n" not in own:
        given.pop("n", None)
        found, problems = products(given, measure, catalog, inputs)
        if problems:
            return None, problems
    asked = {key for each in methods for key in each.keys} | {k for m in metrics for k in m.keys}
    problems += _idle_keys({k: v for k, v in own.items() if k not in asked}, values, found)
    if bad or (trains and "n" not in given):
        return None, problems
    # A search leaves out the cells that are too large for a method.
    problems += _refusals(methods, metrics, [each.corner(largest=not searches) for each in found])
    draft = Draft(name, values, methods, metrics, found, "plot" in own, free)
    if values.get("precision") and (most := draft.max_repetitions) < draft.repetitions:
        problems.append(f"max_repetitions = {most} is below repetitions = {draft.repetitions}")
    return None if problems else draft, problems


def _axes(values: dict[str, Any]) -> dict[str, Axis]:
    """A bad value has been named already, and 1 stands in for it."""
    given = {k: v or Listed((1,)) for k, v in values.items() if k in KEYS and k != "measure"}
    for kind in ("model", "mechanism"):
        given[kind] = Listed(tuple(values.get(kind) or [Catalog().find(kind, DEFAULTS[kind])]))
    if values.get("test"):
        given["test"] = Listed(tuple(values["test"]))
    return given


def _refusals(methods: list[Method], metrics: list[Metric], corners: list[Cell]) -> Iterator[str]:
    reasons = ((cell.model.name, cell.model.refusal(cell)) for cell in corners)
    yield from dict.fromkeys(f"model {name} is refused: {why}" for name, why in reasons if why)
    for method in methods:
        for reason in dict.fromkeys(filter(None, map(method.refusal, corners))):
            yield f"method {method.title} is refused: {reason}"
    taken = {job.metric_name for job in choice_jobs(methods)} & {each.title for each in metrics}
    yield from (f"the metric {name} has the name of a tuned value; rename it" for name in taken)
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
    if "max_repetitions" in own and not values.keys() & {"precision", "find"}:
        problems.append("max_repetitions means nothing without precision or find")
    d_follows = own.get("d") and all("coefficients" in product.axes for product in found)
    if d_follows and (own["d"].size > 1 or own["d"].values != first.axes["d"].values):
        problems.append(f"d must be left out or be {first.only('d')}, as in coefficients")
    if own.get("d") and all("d" in product.derived for product in found):
        fixed = {product.only("d") for product in found}
        if own["d"].size > len(fixed) or set(own["d"].values) != fixed:
            problems.append(f"d must be left out, since the data have d = {first.only('d')}")
    return problems
