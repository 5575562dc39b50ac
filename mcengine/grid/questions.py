"""An experiment's `find`: the question, and the boxes of free keys in which it is asked.

A range without points frees a key or an option. All other lists stay axes, and each of their
combinations is a box of its own, with an answer of its own.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from mcengine.engine.cell import KEYS, Shift, column_of
from mcengine.engine.claims.base import Claim
from mcengine.engine.component import Component
from mcengine.engine.methods.base import Method
from mcengine.engine.metrics.base import Metric
from mcengine.errors import BadValue
from mcengine.grid.catalog import Catalog
from mcengine.grid.entries.keys import usual_key
from mcengine.grid.entries.values import ALIASES, Axis, Choice, Listed, Number, Span, blaming
from mcengine.grid.experiment import Experiment
from mcengine.grid.products import Product, testing_on_the_rest
from mcengine.messages import nearest, shown

MOST_ANSWERS = 200
MOST_FREE = 10
_PINS = (0.5, 0.37, 0.71, 0.13, 0.93, 0, 1)

Kind = Literal["smallest", "largest", "worst"]
_FOR_THRESHOLDS = {
    "assurance": Number(0.01, 0.999, hint="it is a share, so 80% is 0.8"),
    "tolerance": Number(1e-3, 0.9, hint="it is a share of the answer, so 5% is 0.05"),
}
_KEYS: dict[Kind, tuple[str, ...]] = {
    "smallest": ("metric", "target", *_FOR_THRESHOLDS),
    "largest": ("metric", "target", *_FOR_THRESHOLDS),
    "worst": ("cells",),
}


@dataclass(frozen=True)
class Freedom:
    """The ranges without points: of keys such as `n` and `test_eta`, and of each one's options."""

    keys: dict[str, Span]
    options: dict[Component, dict[str, Span]]

    @classmethod
    def taken_from(cls, values: dict[str, Any]) -> "Freedom":
        """Leaves a few plain values in their place, on which the entries can be checked."""
        free = cls({}, {})
        for key, value in values.items():
            if isinstance(value, Listed) and isinstance(span := value.values[0], Span):
                free.keys[key] = span
                values[key] = Listed(tuple(dict.fromkeys(map(span.at, (0, 0.5, 1)))))
            elif key in ("model", "mechanism", "methods") and value:
                values[key] = [free._pinned(each, value) for each in value]
            elif key == "test" and value:
                values[key] = list(map(free._pinned_shift, value))
        return free

    @property
    def names(self) -> list[str]:
        return [*self.keys, *(name for spans in self.options.values() for name in spans)]

    def _pinned_shift(self, shift: Shift) -> Shift:
        spans = {key: x for key, x in shift.changes.items() if isinstance(x, Span)}
        self.keys.update({f"test_{key}": span for key, span in spans.items()})
        return shift.with_options({key: span.at(0.5) for key, span in spans.items()})

    def _pinned(self, component: Component, others: list[Component]) -> Component:
        """At values that no other entry has, since the two would then count as one."""
        if spans := {k: v for k, v in component.options.items() if isinstance(v, Span)}:
            places = ({k: x.at(share) for k, x in spans.items()} for share in _PINS)
            pinned = list(map(component.with_options, places))
            component = next((x for x in pinned if x not in (*others, *self.options)), pinned[0])
            self.options[component] = {f"{component.kind}_{k}": x for k, x in spans.items()}
        return component

    def of(self, product: Product, method: Method) -> dict[str, Span]:
        """By the names of their columns."""
        taken = product.takes - {*product.derived} | {*product.for_test}
        if product.test and (tested := product.tested_mechanism):
            taken |= {f"test_{key}" for key in tested.keys}
        spans = {key: span for key, span in self.keys.items() if key in taken}
        for part in (*product.parts, method):
            spans |= self.options.get(part, {})
        return spans


@dataclass(frozen=True)
class Box:
    """Each key of its product has one value. Those in `spans` are to be replaced."""

    product: Product
    method: Method
    spans: dict[str, Span]

    def at(self, point: Mapping[str, Any]) -> tuple[Product, Method]:
        point = {f"test_{k}" if k in self.product.for_test else k: x for k, x in point.items()}
        parts = {x.kind: moved(x, point) for x in (*self.product.parts, self.product.test) if x}
        values = {key: value for key, value in point.items() if key in KEYS}
        values |= {column_of(kind): part.stored_name for kind, part in parts.items()}
        axes = self.product.axes | {key: Listed((value,)) for key, value in values.items()}
        product = replace(self.product, axes=axes, **parts)
        if "n_test" in product.derived:
            (product,) = testing_on_the_rest(product)
        return product, moved(self.method, point)


def moved(part: Any, point: Mapping[str, Any]) -> Any:
    """The component with those options that the point sets."""
    own = (name for name in point if name not in KEYS and name.startswith(f"{part.kind}_"))
    options = {name.partition("_")[2]: point[name] for name in own}
    return part.with_options(options) if options else part


@dataclass(frozen=True)
class Question:
    kind: Kind
    # The free key, or the claim's name.
    subject: str
    boxes: list[Box]
    # Its cells only sample the boxes. Those that a search visits take all else from it.
    template: Experiment
    # The experiment's entries as they were typed, from which a counterexample is written.
    typed: Mapping[str, Any]
    # None stands for the excess risk, or else the risk.
    metric: str | None = None
    target: float | Method = 0.0
    assurance: float | None = None
    tolerance: float = 0.05
    claim: Claim | None = None
    cells: int = 600


def unasked(free: Freedom, experiment: Experiment) -> list[str]:
    """The problems of an experiment that has no `find`."""
    if not (free.keys or free.options):
        return []
    pairs = itertools.product(experiment.products, experiment.methods)
    return [
        f"{name} is a range without points, which only `find` can search. Give it points = …, or "
        f'ask a question such as find = {{ smallest = "{name}", target = 0.01 }}'
        for name in dict.fromkeys(name for pair in pairs for name in free.of(*pair))
    ]


def read_question(
    typed: Mapping[str, Any],
    free: Freedom,
    template: Experiment,
    products: list[Product],
    catalog: Catalog,
) -> Question:
    given = typed["find"] if isinstance(typed["find"], Mapping) else {}
    table = {usual_key(key): value for key, value in given.items()}
    if len(kinds := _KEYS.keys() & table) != 1:
        example = '{ smallest = "n", target = 0.01 }'
        raise BadValue(f"must have one of smallest, largest and worst, as in {example}")
    (kind,) = kinds
    for key in table.keys() - {kind, *_KEYS[kind]}:
        raise BadValue(f"has {shown(key)}, which {kind} does not take: {nearest(key, _KEYS[kind])}")
    if not isinstance(subject := table[kind], str):
        raise BadValue(f"needs a name in quotes for {kind}")
    if template.precision:
        raise BadValue("chooses the repetitions itself; remove precision")
    question = Question(kind, subject.strip(), [], template, typed)
    if kind == "worst":
        question, methods = _about_a_claim(question, table, catalog)
    else:
        question, methods = _about_a_threshold(question, table, free, catalog)
    boxes = list(itertools.islice(_boxes(products, methods, free), MOST_ANSWERS + 1))
    if len(boxes) > MOST_ANSWERS:
        raise BadValue(f"would give more than {MOST_ANSWERS} answers, the limit; shorten the lists")
    for box in boxes:
        _check_freedom(question, box, free)
    return replace(question, boxes=boxes)


def _read(table: Mapping[str, Any], key: str, kind: Number | Choice) -> Any:
    with blaming(key, table[key]):
        return kind.read(table[key])


def _about_a_claim(
    question: Question, table: Mapping[str, Any], catalog: Catalog
) -> tuple[Question, list[Method]]:
    name = _read(table, "worst", Choice(tuple(each.name for each in catalog.every(Claim))))
    claim, template = catalog.find("claim", name), question.template
    assert isinstance(claim, Claim)
    with blaming("worst", name):
        if claim.side == "limit":
            raise BadValue("is a limit and so cannot fail at finite d")
        if not (metrics := template.quantities_of(claim)):
            raise BadValue(f"is about {claim.metric}, and that is not measured here")
        if not (methods := list(filter(claim.concerns, template.methods))):
            raise BadValue("is about none of the methods here")
    if claim.about_the_model:
        methods = [max(methods, key=lambda method: method.optimal)]
    cells = _read(table, "cells", Number(10, 10_000, whole=True)) if "cells" in table else 600
    return replace(question, subject=name, claim=claim, metric=metrics[0], cells=cells), methods


def _about_a_threshold(
    question: Question, table: Mapping[str, Any], free: Freedom, catalog: Catalog
) -> tuple[Question, list[Method]]:
    template, subject = question.template, _free_name(question.subject, free)
    numbers = {
        key: _read(table, key, kind) for key, kind in _FOR_THRESHOLDS.items() if key in table
    }
    metric = None if template.measure == "risk" else next(iter(template.quantities))
    unlisted = [x.name for x in catalog.every(Metric) if x.name not in template.quantities]
    if "metric" in table:
        if table["metric"] in unlisted:
            raise BadValue(f"has metric = {shown(table['metric'])}, which is not in metrics")
        metric = _read(table, "metric", Choice(tuple(template.quantities)))
    if metric and not ((quantity := template.quantities[metric]).better or quantity.of_model):
        raise BadValue(
            f"has metric = {shown(metric)}, for which neither lower nor higher is better"
        )
    if "target" not in table:
        raise BadValue("needs a target: a number such as 0.01, or a method to be as good as")
    target, methods = _target(table, template), template.methods
    if isinstance(target, Method):
        if target in free.options:
            raise BadValue(f"has target = {shown(table['target'])}, which has a free option")
        if not (methods := [each for each in methods if each != target]):
            raise BadValue("has its only method as the target; list the other in methods too")
    return replace(question, subject=subject, metric=metric, target=target, **numbers), methods


def _free_name(typed: str, free: Freedom) -> str:
    """`test.eta` is test_eta, and so is `eta` unless that is free itself."""
    short = {name.partition("_")[2]: name for name in free.names if name not in KEYS}
    names = short | {name: name for name in free.names}
    usual = ALIASES.get(usual_key(typed), usual_key(typed)).replace(".", "_")
    return names.get(typed) or {k.lower(): name for k, name in names.items()}.get(usual, usual)


def _target(table: Mapping[str, Any], template: Experiment) -> float | Method:
    typed = table["target"]
    text = typed.strip() if isinstance(typed, str) else None
    labels = {name: label.text for (_, name), label in template.given_labels.items()}
    for any_case, naming in itertools.product((False, True), ("title", "name")):
        found = {
            each
            for each in template.methods
            for name in filter(None, (getattr(each, naming), labels.get(each.stored_name)))
            if text and (text.lower() == name.lower() if any_case else text == name)
        }
        if len(found) == 1:
            return found.pop()
    if not isinstance(typed, str) or typed.strip()[:1] in "+-.0123456789":
        return float(_read(table, "target", Number(-1e300, 1e300)))
    titles = [each.title for each in template.methods]
    raise BadValue(
        f"has target = {shown(typed)}, which is not one of methods: {nearest(typed, titles)}"
    )


def _boxes(products: list[Product], methods: list[Method], free: Freedom) -> Iterator[Box]:
    """Products that differ only in what is free, as a table's do in n, are one box."""
    seen = set()
    for product, method in itertools.product(products, methods):
        spans = free.of(product, method)
        choices = (x.values[:1] if k in spans else x.values for k, x in product.axes.items())
        for values in itertools.product(*choices):
            axes: dict[str, Axis] = dict(zip(product.axes, map(Listed, zip(values)), strict=True))
            box = Box(replace(product, axes=axes), method, spans)
            corner, _ = box.at({name: span.at(0) for name, span in spans.items()})
            if (key := (method, *spans.values(), *corner.axes.items())) not in seen:
                seen.add(key)
                yield box


def _check_freedom(question: Question, box: Box, free: Freedom) -> None:
    name, example = question.subject, "= { from = …, to = … }"
    if question.kind == "worst":
        if not 0 < len(box.spans) <= MOST_FREE:
            raise BadValue(
                f"needs 1 to {MOST_FREE} free keys: ranges without points, as in n {example}"
            )
    elif name in free.names and name not in box.spans:
        parts = (*box.product.parts, box.product.tested_mechanism, box.method)
        setting = ", ".join(dict.fromkeys(each.name for each in parts if each))
        raise BadValue(
            f"has {question.kind} = {shown(name)}, which is not free for {setting}; "
            "give that an experiment of its own"
        )
    elif name not in box.spans:
        guess = f", or choose {' or '.join(box.spans)}" if box.spans else ""
        raise BadValue(
            f"has {question.kind} = {shown(name)}, which is not free; write {name} "
            f"{example}, without points{guess}"
        )
    elif others := [key for key in box.spans if key != name]:
        raise BadValue(f"searches {name} alone, but {others[0]} is free too; give it points = …")
