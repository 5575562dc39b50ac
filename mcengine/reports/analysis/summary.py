"""Everything that the rows of one experiment say, by cell and method."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.metrics.base import Metric
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.findings import Finding
from mcengine.reports.analysis.intervals import Estimate
from mcengine.reports.analysis.precision import Targets, targets_of
from mcengine.reports.analysis.rare_events import doubts
from mcengine.reports.analysis.stored import sharpest, stored_values, values_of
from mcengine.store.schema import METRICS
from mcengine.store.table import StoredTable

_MOST_METHODS_IN_ALL_PAIRS = 4


@dataclass(frozen=True)
class Difference:
    """One method's value less another's, by cell, over the repetitions that have both."""

    estimate: Estimate
    # The cells in which a difference in risk was taken from the excess risks.
    on_excess: Array

    @classmethod
    def of(cls, values: Array, on_excess: Array) -> "Difference":
        return cls(Estimate.of(values[:, 0] - values[:, 1]), on_excess)

    @classmethod
    def join(cls, parts: list["Difference"]) -> "Difference":
        on_excess = np.concatenate([each.on_excess for each in parts])
        return cls(Estimate.join([each.estimate for each in parts]), on_excess)


@dataclass(frozen=True)
class Summary:
    experiment: Experiment
    tables: dict[str, StoredTable] = field(repr=False)
    targets: Targets
    # Only the metrics that some row has; the first is always there.
    findings: dict[str, Finding]
    # By (cell, method): the least exact evaluator used, and the rows that failed.
    evaluator: Array
    failures: Array
    # In risk, for a few pairs of methods.
    differences: dict[tuple[int, int], Difference]
    # For each further metric: its failed rows by (cell, method), and by method its stored rows.
    metric_failures: dict[str, Array]
    metric_rows: dict[str, Array]
    # For each further metric, its own `evaluator`.
    metric_evaluators: dict[str, Array]

    def finding(self, metric: str) -> Finding:
        """Also of a metric that no row has."""
        if metric in self.findings:
            return self.findings[metric]
        nothing = Estimate.of(np.full((*self.evaluator.shape, 1), np.nan))
        quantity = self.experiment.quantities[metric]
        return Finding.of(quantity, nothing, self.experiment, slice(None), self.evaluator)

    def failures_of(self, metric: str) -> Array:
        return self.metric_failures.get(metric, self.failures)

    def lacks_rows(self, metric: str, cells: Array, methods: Array) -> Array:
        """For these (cell, method): some repetitions failed, or are not stored yet."""
        chosen = np.ix_(cells, methods)
        stored = next(iter(self.findings.values())).estimate.count[chosen]
        short = stored < self.targets.repetitions[cells, None]
        lacking: Array = short | (self.failures_of(metric)[chosen] > 0)
        return lacking

    @property
    def all_failures(self) -> Array:
        return sum(self.metric_failures.values(), self.failures)

    @property
    def rows_stored(self) -> int:
        own = int(next(iter(self.findings.values())).estimate.count.sum())
        return own + int(sum(each.sum() for each in self.metric_rows.values()))

    @property
    def rows_wanted(self) -> int:
        return int(self.targets.repetitions.sum()) * len(self.experiment.jobs)

    @property
    def main_metric(self) -> str:
        return self.metric_for(slice(None), np.arange(len(self.experiment.methods)))

    @property
    def plotted(self) -> list[str]:
        """The variants of the metric that the grid's `plot` asks for, if any row has them."""
        wanted = self.experiment.plot.y
        return [name for name, each in self.findings.items() if each.quantity.name == wanted]

    def metric_for(self, cells: Array | slice, methods: Array) -> str:
        """What says most about these: the excess risk if all of them have it."""
        if self.experiment.measure != "risk":
            return "separable"
        optimal = all(self.experiment.methods[index].optimal for index in methods)
        if optimal and "approx_error" in self.findings:
            return "approx_error"
        if "excess_risk" not in self.findings:
            return "risk"
        excess, risk = (
            self.findings[name].estimate.count[cells][:, methods]
            for name in ("excess_risk", "risk")
        )
        return "excess_risk" if (excess == risk).all() else "risk"

    def informative(self, metric: str, methods: Array) -> Array:
        """Those of the methods that have the metric, and say something new by it."""
        finding = self.finding(metric)
        counts = np.count_nonzero(finding.estimate.count, axis=0)
        kept: Array = methods[counts[methods] > 0]
        optimal: Array = np.array([self.experiment.methods[i].optimal for i in kept], bool)
        if finding.quantity.of_model:
            # All have the same value, but perhaps not in the same cells.
            kept = kept[np.lexsort([~optimal, -counts[kept]])[:1]]
        elif finding.quantity.zero_for_bayes and len(kept) > 1:
            kept = kept[~optimal]
        return kept

    def heavy_tail_of(self, pair: Sequence[int], metric: str, difference: Difference) -> Array:
        """If either method's sample has missed its tail, so has their difference."""
        heavy, on_excess = difference.estimate.few_matter, difference.on_excess
        for name, used in ((metric, ~on_excess), ("excess_risk", on_excess)):
            if name in self.findings:
                heavy = heavy | (used & self.findings[name].heavy_tail[:, list(pair)].any(axis=1))
        return heavy


def default_pairs(experiment: Experiment) -> list[tuple[int, int]]:
    """All pairs of a few methods; of many, each against the first."""
    fitted = [index for index, method in enumerate(experiment.methods) if not method.optimal]
    pairs = [(second, first) for first, second in combinations(fitted, 2)]
    return pairs if len(fitted) <= _MOST_METHODS_IN_ALL_PAIRS else pairs[: len(fitted) - 1]


def compared_values(
    summary: Summary, metric: str | None, methods: Sequence[int]
) -> Iterator[tuple[Array, Array]]:
    """A piece of the cells at a time, as `sharpest` gives it. A named metric is taken as it is."""
    experiment, tables, targets = summary.experiment, summary.tables, summary.targets.repetitions
    if metric:
        for values in values_of(experiment, tables, targets, metric):
            yield values[:, list(methods)], np.zeros(len(values), bool)
    else:
        columns = ["risk", "excess_risk"]
        for _, both in stored_values(experiment, tables["risk"], targets, columns):
            yield sharpest(both, methods)


def paired(summary: Summary, pair: Sequence[int], metric: str | None) -> Difference:
    pieces = compared_values(summary, metric, pair)
    return Difference.join([Difference.of(*piece) for piece in pieces])


def summarise(experiment: Experiment, tables: dict[str, StoredTable]) -> Summary:
    table, metrics = tables[experiment.measure], METRICS[experiment.measure]
    targets = targets_of(experiment, table)
    shape = (len(experiment.cells), len(experiment.stored_methods))
    evaluator = np.full(shape, np.nan)
    estimates: dict[str, Estimate] = {}
    differences = defaultdict(list)
    columns = [*metrics, "evaluated_by"]
    for cells, values in stored_values(experiment, table, targets.repetitions, columns):
        if "evaluated_by" in values:
            evaluator[cells] = np.fmax.reduce(values.pop("evaluated_by"), axis=2)
        for pair in default_pairs(experiment):
            differences[pair].append(Difference.of(*sharpest(values, pair)))
        for column, each in values.items():
            if column not in estimates:
                estimates[column] = Estimate.of(np.full((*shape, 1), np.nan))
            for name, piece in vars(Estimate.of(each)).items():
                getattr(estimates[column], name)[cells] = piece
    failures, stored, ways = {}, {}, {}
    for metric in experiment.metrics:
        estimate, ways[metric.title] = _measured(experiment, tables["metrics"], targets, metric)
        if estimate.count.any():
            estimates[metric.title] = estimate
        failures[metric.title] = _count(experiment, tables["failures"], targets, metric)
        stored[metric.title] = _count(experiment, tables["metrics"], targets, metric).sum(axis=0)
    return Summary(
        experiment,
        tables,
        targets,
        _findings(experiment, estimates, evaluator, ways),
        evaluator,
        _count(experiment, tables["failures"], targets, None),
        {pair: Difference.join(parts) for pair, parts in differences.items()},
        failures,
        stored,
        ways,
    )


def _measured(
    experiment: Experiment, table: StoredTable, targets: Targets, metric: Metric
) -> tuple[Estimate, Array]:
    """A further metric's estimate, and the least exact evaluator that it used."""
    pieces, evaluator = [], np.full((len(experiment.cells), len(experiment.methods)), np.nan)
    columns = ["value", "evaluated_by"]
    for cells, values in stored_values(experiment, table, targets.repetitions, columns, metric):
        pieces.append(Estimate.of(values["value"]))
        if "evaluated_by" in values:
            evaluator[cells] = np.fmax.reduce(values["evaluated_by"], axis=2)
    return Estimate.join(pieces), evaluator


def _count(
    experiment: Experiment, table: StoredTable, targets: Targets, metric: Metric | None
) -> Array:
    """The table's rows by (cell, method)."""
    counts = np.zeros((len(experiment.cells), len(experiment.methods)), np.int64)
    for column, label in zip(counts.T, experiment.job_names(metric), strict=True):
        if len((coverage := table.coverage(experiment.seed, label)).cells):
            column[:] = coverage.count_below(experiment.cells.ids, targets.repetitions)
    return counts


def _findings(
    experiment: Experiment,
    estimates: dict[str, Estimate],
    evaluator: Array,
    of_metrics: dict[str, Array],
) -> dict[str, Finding]:
    doubtful, everywhere = doubts(experiment, estimates, evaluator, of_metrics), slice(None)
    findings = {
        name: Finding.of(
            quantity,
            estimates[name],
            experiment,
            everywhere,
            of_metrics.get(name, evaluator),
            doubtful.get(name),
        )
        for name, quantity in experiment.quantities.items()
        if name in estimates
    }
    for name, difference in findings.items():
        if whole := difference.quantity.part_of:
            # A difference of 0 between ordinary risks is not an underflow.
            tiny = difference.underflow & (findings[whole].mean < 1e-280)
            findings[name] = replace(difference, underflow=tiny)
    if approx := findings.get("approx_error"):
        # A Bayes risk that misses its tail leaves minus the complete risk, which looks steady.
        inherited = findings["bayes_risk"].heavy_tail & ~approx.certain
        findings["approx_error"] = replace(approx, heavy_tail=approx.heavy_tail | inherited)
    return findings
