"""What the searches share: the cells that they try, and how those are asked for and read."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from mcengine.engine.block import Job
from mcengine.engine.cell import EVALUATION_KEYS, KEYS, Cell
from mcengine.engine.methods.base import Method
from mcengine.grid.cells import Cells
from mcengine.grid.entries.values import Span
from mcengine.grid.experiment import Experiment
from mcengine.grid.inputs import Inputs
from mcengine.grid.option_types import option_values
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
            self._probes[key] = self._made(point)
        return self._probes[key]

    def _made(self, point: Mapping[str, Any]) -> Probe | None:
        template, target = self.question.template, self.question.target
        product, method = self.box.at(point)
        if not len(cells := Cells.of([product])):
            self.left_out.update(list(cells.skipped)[:1])
            return None
        cell, methods = cells[0], (method, target) if isinstance(target, Method) else (method,)
        jobs = [Job(each, metric) for each in methods for metric in (None, *template.metrics)]
        if any(each.refusal(cell) for each in methods):
            self.left_out["the method is refused there"] += 1
        elif peak_bytes(cell, jobs) > self.memory:
            self.left_out["they need more than a worker's memory"] += 1
        else:
            seconds = sum(job_seconds(cell, job) for job in jobs)
            return Probe(cell, methods, template.seed, point, cells, seconds)
        return None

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
        product, method = self.box.product, self.box.method
        cell = probe.cell if probe else product.corner()
        keys = {key: cell.stored(key) for key in KEYS if getattr(cell, key) is not None}
        for part in (*cell.parts, probe.methods[0] if probe else method):
            values = option_values(part).items()
            keys |= {name: value for name, value in values if name in self.box.spans}
        tied = ["s"] if "d" in self.box.spans and "s" not in product.axes and "s" in keys else []
        return keys if probe else keys | dict.fromkeys([*self.box.spans, *product.formulas, *tied])

    def box_ends(self) -> dict[str, tuple[float, float, bool]]:
        return {name: (span.low, span.high, span.log) for name, span in self.box.spans.items()}

    def subject_in_words(self) -> str:
        """The method, and the keys in which this box differs from the question's other boxes."""
        method, product = self.box.method, self.box.product
        label = self.question.template.given_labels.get((method.kind, method.stored_name))
        free = [name.removeprefix("method_") for name in self.box.spans]
        name = label.of(method) if label else method.title_without(free)
        ignored = {*self.box.spans, *product.derived, *EVALUATION_KEYS[1:]}
        keys = {
            key: product.only(key)
            for key in product.axes
            if key not in ignored
            and any(x.product.only(key) != product.only(key) for x in self.question.boxes)
        }
        return f"{name} at {in_words(keys)}" if keys else name

    def omissions(self) -> Iterable[str]:
        for reason, count in self.left_out.items():
            yield f"The search left out {plural(count, 'cell')}, since {reason}."


def number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(getattr(value, "text", value))


def in_words(keys: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {number(value)}" for key, value in keys.items())


def point_at(spans: Mapping[str, Span], shares: Iterable[float]) -> dict[str, Any]:
    return {
        name: x.at(float(share)) for (name, x), share in zip(spans.items(), shares, strict=True)
    }
