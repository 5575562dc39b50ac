"""What the searches share: the cells that they try, and how those are asked for and read."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from mcengine.engine.block import Job
from mcengine.engine.cell import KEYS, Cell
from mcengine.engine.component import Component
from mcengine.engine.methods.base import Method
from mcengine.grid.cells import Cells
from mcengine.grid.entries.values import Span
from mcengine.grid.experiment import Experiment
from mcengine.grid.inputs import Inputs
from mcengine.grid.questions import Box, Question
from mcengine.messages import plural
from mcengine.reports.analysis.summary import Summary, summarise
from mcengine.study.strategies.rounds import Stored
from mcengine.tasks.costs import job_seconds, peak_bytes

_T = TypeVar("_T")
# The relative accuracy that an exact mean is promised to have.
EXACT_TO = 1e-4
# No single cell gets more of one core than about this many seconds.
_CELL_SECONDS = 600.0


@dataclass(frozen=True)
class Probe:
    """One cell of a box, with the method that is searched and any that it is compared with."""

    cell: Cell
    methods: tuple[Method, ...]
    seed: int
    point: Mapping[str, Any] = field(compare=False)
    alone: Cells = field(compare=False)
    # Forecast for one repetition. It depends on the cell alone, and not on the machine.
    seconds: float = field(compare=False)


Request = Mapping[Probe, int]
# It yields the repetitions that it needs, and is resumed when they are stored.
Search = Generator[Request, None, _T]


def experiments_of(
    template: Experiment, request: Request
) -> Iterator[tuple[list[Probe], Experiment]]:
    """One for each seed and choice of methods, with the probes in the order of its cells."""
    groups = defaultdict(list)
    for probe in request:
        groups[probe.seed, probe.methods].append(probe)
    for (seed, methods), probes in groups.items():
        cells = Cells.listed([probe.alone for probe in probes])
        searched = np.array([request[probe] for probe in probes])
        changes: dict[str, Any] = {"seed": seed, "methods": list(methods), "claims": []}
        yield probes, replace(template, cells=cells, searched=searched, **changes)


@dataclass
class Prober:
    """For one box. `left_out` counts the cells that could not be tried, by the reason."""

    question: Question
    box: Box
    stored: Stored
    inputs: Inputs
    memory: float
    left_out: Counter[str] = field(default_factory=Counter)
    _probes: dict[tuple[Any, ...], Probe | None] = field(default_factory=dict)
    _exact: dict[tuple[Cell, Method], float] = field(default_factory=dict)

    def probe(self, point: Mapping[str, Any]) -> Probe | None:
        if (key := tuple(point.values())) not in self._probes:
            if isinstance(made := self.made(point), str):
                self.left_out[made] += 1
            self._probes[key] = None if isinstance(made, str) else made
        return self._probes[key]

    def made(self, point: Mapping[str, Any]) -> Probe | str:
        """Or else why the point cannot be tried."""
        template, target = self.question.template, self.question.target
        product, method = self.box.at(point)
        if not len(cells := Cells.of([product])):
            return next(iter(cells.skipped))
        cell, methods = cells[0], (method, target) if isinstance(target, Method) else (method,)
        jobs = [Job(each, metric) for each in methods for metric in (None, *template.metrics)]
        if any(each.refusal(cell) for each in methods):
            return "the method is refused there"
        if peak_bytes(cell, jobs) > self.memory:
            return "a worker's memory is too small there"
        seconds = sum(job_seconds(cell, job) for job in jobs)
        return Probe(cell, methods, template.seed, point, cells, seconds)

    def most_repetitions(self, probe: Probe, seconds: float = _CELL_SECONDS) -> int:
        return min(self.question.template.max_repetitions, max(int(seconds / probe.seconds), 32))

    def exact_mean(self, probe: Probe, metric: str, method: int = 0) -> float:
        """NaN unless it is known without any repetition."""
        key = cell, chosen = probe.cell, probe.methods[method]
        if metric != "excess_risk" or not chosen.has_expected_excess(cell):
            return np.nan
        if key not in self._exact:
            self._exact[key] = chosen.expected_excess(cell)
        return self._exact[key]

    def measured(self, request: Request) -> Search[list[tuple[list[Probe], Summary]]]:
        """Of just these repetitions, whatever else the folder holds."""
        if not request:
            return []
        yield request
        tables, found = self.stored(), experiments_of(self.question.template, request)
        return [(probes, summarise(experiment, tables)) for probes, experiment in found]

    def keys_of(self, probe: Probe | None) -> dict[str, Any]:
        """For an answer's row. Without a probe, what is free or follows from it is None."""
        product = self.box.product
        cell = probe.cell if probe else product.corner()
        keys = {key: cell.stored(key) for key in KEYS if getattr(cell, key) is not None}
        if probe:
            return keys | dict(probe.point)
        tied = ["s"] if "d" in self.box.spans and "s" not in product.axes and "s" in keys else []
        return keys | dict.fromkeys([*self.box.spans, *product.formulas, *tied])

    def box_ends(self) -> dict[str, tuple[float, float, bool]]:
        return {name: (span.low, span.high, span.log) for name, span in self.box.spans.items()}

    def subject_in_words(self) -> str:
        """The method, and the keys in which this box differs from the question's other boxes."""
        name, settings = (
            self._title(self.box.method),
            list(map(self._settings, self.question.boxes)),
        )
        keys = {
            key: value
            for key, value in self._settings(self.box).items()
            if any(other.get(key, value) != value for other in settings)
        }
        return f"{name} at {in_words(keys)}" if keys else name

    def _settings(self, box: Box) -> dict[str, Any]:
        """What is fixed in a box, in the words of its grid."""
        product, names = box.product, self.question.template.file_names
        keys = {key: names.get(product.only(key), product.only(key)) for key in product.axes}
        keys |= {part.kind: self._title(part) for part in product.parts}
        if test := product.test:
            keys["evaluation"] = test.name
            for key, value in test.changes.items():
                if not (key in product.for_test and key in box.spans):
                    keys[f"test_{key}"] = self._title(value) if key == "mechanism" else value
        return {key: x for key, x in keys.items() if key not in {*box.spans, *product.derived}}

    def _title(self, part: Component) -> str:
        label = self.question.template.given_labels.get((part.kind, part.stored_name))
        free = [name.removeprefix(f"{part.kind}_") for name in self.box.spans if name not in KEYS]
        return label.of(part) if label else part.title_without(free)

    def omissions(self) -> Iterable[str]:
        for reason, count in self.left_out.items():
            yield f"The search left out {plural(count, 'cell')}, since {reason}."


def number(value: Any) -> str:
    if isinstance(value, float):
        # A prior or a ratio that is just beside 1 must not read as 1.
        return f"{value:.10g}" if 0 < abs(abs(value) - 1) < 1e-3 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(getattr(value, "text", value))


def in_words(keys: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {number(value)}" for key, value in keys.items())


def point_at(spans: Mapping[str, Span], shares: Iterable[float]) -> dict[str, Any]:
    return {
        name: x.at(float(share)) for (name, x), share in zip(spans.items(), shares, strict=True)
    }
