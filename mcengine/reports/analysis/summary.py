"""Everything that the rows of one experiment say, by cell and method."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.metrics.base import Metric, Quantity
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.findings import Finding
from mcengine.reports.analysis.intervals import Estimate, Gap
from mcengine.reports.analysis.pairs import Compared, compared_values, on_shared_repetitions
from mcengine.reports.analysis.precision import Targets, targets_of
from mcengine.reports.analysis.rare_events import doubts
from mcengine.reports.analysis.rows import Choices, count_choices
from mcengine.reports.analysis.stored import folds_of, pieces_of, stored_values
from mcengine.store.schema import METRICS
from mcengine.store.table import StoredTable

_MOST_METHODS_IN_ALL_PAIRS = 4


@dataclass(frozen=True)
class Difference:
    """One method's value less another's, by cell, over the repetitions that have both."""

    estimate: Gap
    # The cells in which a difference in risk was taken from the excess risks.
    on_excess: Array

    @classmethod
    def of(cls, pair: Compared) -> "Difference":
        return cls(pair.gaps(np.ones(len(pair.values), int))[:, 0], pair.on_excess)

    @classmethod
    def join(cls, parts: list["Difference"]) -> "Difference":
        on_excess = np.concatenate([each.on_excess for each in parts])
        return cls(Gap.join([each.estimate for each in parts]), on_excess)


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
    # For each further metric: its failed rows by (cell, method), and by method its stored rows.
    metric_failures: dict[str, Array]
    metric_rows: dict[str, Array]
    # For each further metric, its own `evaluator`.
    metric_evaluators: dict[str, Array]

    def finding(self, metric: str) -> Finding:
        """Also of a metric that no row has."""
        if metric in self.findings:
            return self.findings[metric]
        nothing = Estimate.absent(self.evaluator.shape)
        quantity = self.experiment.quantities[metric]
        return Finding.of(quantity, nothing, self.experiment, slice(None), self.evaluator)

    def expected_of(self, metric: str) -> Array:
        """By (cell, method): the exact mean of the metric, or NaN where it is not known."""
        if metric == "excess_risk":
            return self.experiment.expected
        if metric == "risk" and (bayes := self.findings.get("bayes_risk")):
            return np.where(bayes.certain, bayes.mean + self.experiment.expected, np.nan)
        return np.broadcast_to(np.nan, self.evaluator.shape)

    def compared(self, metric: str | None, *groups: Sequence[int]) -> Iterator[Compared]:
        targets = self.targets.repetitions
        return compared_values(self.experiment, self.tables, targets, metric, groups)

    def shared_finding(self, metric: str, methods: Sequence[int]) -> Finding:
        """For a table that shows these methods side by side: over the repetitions that they share.

        Otherwise a method that fails on the hard data sets would show the best mean.
        """
        finding, chosen = self.finding(metric), list(methods)
        count = finding.estimate.count[:, chosen]
        if len(chosen) < 2 or ((count == 0) | (count == self.targets.repetitions[:, None])).all():
            return finding
        pieces = (on_shared_repetitions(each.values) for each in self.compared(metric, chosen))
        shared = Estimate.join(list(map(Estimate.of, pieces)))
        estimate = deepcopy(finding.estimate)
        estimate[:, chosen] = shared.with_floor(estimate.floor[:, chosen])
        return replace(finding, estimate=estimate)

    @cached_property
    def differences(self) -> dict[tuple[int, int], Difference]:
        """In risk: all pairs of a few methods, and of many each against the first."""
        fitted = [i for i, method in enumerate(self.experiment.methods) if not method.optimal]
        every = ((second, first) for first, second in combinations(fitted, 2))
        few = len(fitted) <= _MOST_METHODS_IN_ALL_PAIRS
        pairs = list(every if few else islice(every, len(fitted) - 1))
        pieces = list(map(Difference.of, self.compared(None, *pairs))) if pairs else []
        return {pair: Difference.join(pieces[i :: len(pairs)]) for i, pair in enumerate(pairs)}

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

    @cached_property
    def choices(self) -> list[Choices]:
        """What each tuned method chose for each of its tuned options."""
        table, targets = self.tables["metrics"], self.targets.repetitions
        return list(count_choices(self.experiment, table, targets))

    @property
    def rows_stored(self) -> int:
        own = int(next(iter(self.findings.values())).estimate.count.sum())
        own += sum(int(each.counts.sum()) for each in self.choices)
        return own + int(sum(each.sum() for each in self.metric_rows.values()))

    @property
    def rows_wanted(self) -> int:
        kinds = sum(not job.by_fold for job in self.experiment.jobs)
        return int(self.targets.repetitions.sum()) * kinds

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


def paired(summary: Summary, pair: Sequence[int], metric: str | None) -> Difference:
    return Difference.join(list(map(Difference.of, summary.compared(metric, pair))))


def summarise(experiment: Experiment, tables: dict[str, StoredTable]) -> Summary:
    targets, measure = targets_of(experiment, tables), experiment.measure
    estimates, evaluator = _estimates(experiment, tables[measure], targets, METRICS[measure])
    failures, stored, ways = {}, {}, {}
    for metric in experiment.metrics:
        name, table = metric.title, tables["metrics"]
        found, ways[name] = _estimates(experiment, table, targets, ["value"], metric)
        if found["value"].count.any():
            estimates[name] = found["value"]
        failures[name] = _count(experiment, tables["failures"], targets, metric)
        stored[name] = _count(experiment, table, targets, metric).sum(axis=0)
    doubtful, findings = doubts(experiment, estimates, evaluator, ways), {}
    if "excess_risk" in estimates:
        # Above a fixed Bayes risk, the risk has the excess's long tail, which its size hides.
        fixed = estimates["bayes_risk"].se == 0
        np.copyto(estimates["risk"].lean, estimates["excess_risk"].lean, where=fixed)
    for name, quantity in experiment.quantities.items():
        if name in estimates:
            way, folds = ways.get(name, evaluator), _by_fold(experiment, tables, targets, quantity)
            findings[name] = Finding.of(
                quantity, estimates[name], experiment, slice(None), way, folds, doubtful.get(name)
            )
    _reconcile(findings)
    failed = _count(experiment, tables["failures"], targets, None)
    return Summary(experiment, tables, targets, findings, evaluator, failed, failures, stored, ways)


def _estimates(
    experiment: Experiment,
    table: StoredTable,
    targets: Targets,
    columns: Sequence[str],
    metric: Metric | None = None,
) -> tuple[dict[str, Estimate], Array]:
    """Of the columns that some row has, and the least exact evaluator of each cell and method."""
    evaluator = np.full((len(experiment.cells), len(experiment.methods)), np.nan)
    estimates, read = dict[str, Estimate](), [*columns, "evaluated_by"]
    for cells, values in stored_values(experiment, table, targets.repetitions, read, metric):
        if "evaluated_by" in values:
            evaluator[cells] = np.fmax.reduce(values.pop("evaluated_by"), axis=2)
        for column, each in values.items():
            if column not in estimates:
                estimates[column] = Estimate.absent(evaluator.shape)
            estimates[column][cells] = Estimate.of(each)
    return estimates, evaluator


def _by_fold(
    experiment: Experiment, tables: dict[str, StoredTable], targets: Targets, quantity: Quantity
) -> Estimate | None:
    counts, pieces = targets.repetitions, []
    for cells in pieces_of(experiment, int(counts.max())):
        if (folds := folds_of(experiment, tables["folds"], counts, quantity, cells)) is None:
            return None
        pieces.append(Estimate.of(folds))
    return Estimate.join(pieces)


def _count(
    experiment: Experiment, table: StoredTable, targets: Targets, metric: Metric | None
) -> Array:
    """The table's rows by (cell, method)."""
    counts = np.zeros((len(experiment.cells), len(experiment.methods)), np.int64)
    for column, label in zip(counts.T, experiment.job_names(metric), strict=True):
        if len((coverage := table.coverage(experiment.seed, label)).cells):
            column[:] = coverage.count_below(experiment.cells.ids, targets.repetitions)
    return counts


def _reconcile(findings: dict[str, Finding]) -> None:
    """The flags of a difference between two risks follow from theirs."""
    for name, difference in findings.items():
        if whole := difference.quantity.part_of:
            # A difference of 0 between ordinary risks is not an underflow.
            tiny = difference.underflow & (findings[whole].mean < 1e-280)
            findings[name] = replace(difference, underflow=tiny)
    if approx := findings.get("approx_error"):
        # A Bayes risk that misses its tail leaves minus the complete risk, which looks steady.
        inherited = findings["bayes_risk"].heavy_tail & ~approx.certain
        findings["approx_error"] = replace(approx, heavy_tail=approx.heavy_tail | inherited)
