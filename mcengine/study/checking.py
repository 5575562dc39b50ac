"""Trying a grid's own components on small cells: for `mcengine check`, and before a run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcengine.cluster.sandbox import Sandbox
from mcengine.engine.block import Job
from mcengine.engine.cell import KEYS
from mcengine.engine.component import Component
from mcengine.engine.methods.base import Method
from mcengine.engine.metrics.base import Metric
from mcengine.errors import BadValue, UsageError
from mcengine.grid.experiment import Experiment
from mcengine.grid.inputs import Caller
from mcengine.grid.reading import Grid
from mcengine.messages import plural
from mcengine.store.table import StoredTable
from mcengine.study.archive.opening import open_grid
from mcengine.study.arguments import TRIAL_SECONDS, GridSource
from mcengine.tasks.forecast import sizes_of
from mcengine.tasks.trials import Trial, Tried, run_trial
from mcengine.usercode.estimator import UserEstimator
from mcengine.usercode.plugins.claim import UserClaim

_MOST_ROWS = 3000
_TEST_ROWS = 1000
_MOST_VARIANTS = 4


@dataclass(frozen=True)
class Checked:
    kind: str
    title: str
    where: str
    tried: Tried


def check(grid: GridSource, timeout: float | None = None) -> tuple[list[Checked], list[str]]:
    """What the trials of each of the grid's own components showed, and the grid's notices."""
    with Sandbox(timeout or TRIAL_SECONDS) as caller:
        parsed, results = open_grid(grid, caller=caller), []
        for experiment, component in _user_components(parsed, _MOST_VARIANTS):
            trial = next(_trials(experiment, component))
            tried = _attempt(trial, caller, thorough=True)
            results.append(Checked(component.kind, component.title, sizes_of(trial.cell), tried))
    return results + list(_claims(parsed)), parsed.notices()


def refuse_mistakes(grid: Grid, tables: dict[str, StoredTable], caller: Caller) -> list[str]:
    """Tries each function of a plugin that has no rows yet. Returns notices.

    A run is refused only if the function breaks its contract in every trial. If it fails in some
    cells, or raises an error of its own, the other rows are still worth computing.
    """
    mistakes, notices = [], []
    for experiment, component in _user_components(grid, 1):
        base = component.candidates[0] if isinstance(component, Method) else component
        if isinstance(base, UserEstimator) or _has_rows(experiment, component, tables):
            continue
        failed = []
        for trial in _trials(experiment, component):
            if not (tried := _attempt(trial, caller, thorough=False)).problem:
                break
            failed.append(tried)
            if not tried.mistaken:
                notices.append(f"In a trial on a small cell, {tried.problem}")
                break
        else:
            mistakes.append(failed[0].problem)
    if mistakes:
        lines = ["Nothing was computed, since a plugin has a mistake:", *dict.fromkeys(mistakes)]
        raise UsageError("\n  ".join(lines))
    return list(dict.fromkeys(notices))


def _user_components(grid: Grid, variants: int) -> Iterator[tuple[Experiment, Component]]:
    """Each function with a few choices of its options, and the first experiment that has it."""
    seen: dict[tuple[str, str], set[str]] = {}
    for experiment in grid.experiments:
        used = {part for product in experiment.cells.products for part in product.corner().parts}
        for each in experiment.components:
            labels = seen.setdefault((each.kind, each.name), set())
            fresh = each.stored_name not in labels and len(labels) < variants
            if each.user_code and fresh and (each.kind not in KEYS or each in used):
                labels.add(each.stored_name)
                yield experiment, each


def _cells_with(experiment: Experiment, component: Component) -> np.ndarray:
    if component.kind in KEYS:
        return np.flatnonzero(experiment.cells.by_product(lambda p: component in p.corner().parts))
    return np.arange(len(experiment.cells))


def _jobs_with(experiment: Experiment, component: Component) -> list[Job]:
    if isinstance(component, Method):
        return [Job(component)]
    if isinstance(component, Metric):
        return [job for job in experiment.jobs if job.metric == component]
    # A built-in method comes first, since it will not be the one to fail.
    return sorted(map(Job, experiment.methods), key=lambda job: (job.user_code, job.method.optimal))


def _has_rows(experiment: Experiment, component: Component, tables: dict[str, StoredTable]) -> bool:
    ids = experiment.cells.ids[_cells_with(experiment, component)]
    stored = (
        tables[job.table].coverage(experiment.seed, job.stored_name).cells
        for job in _jobs_with(experiment, component)
    )
    return any(np.isin(cells, ids).any() for cells in stored)


def _trials(experiment: Experiment, component: Component) -> Iterator[Trial]:
    """At the smallest d: with many rows and a middling share of gaps, then with the fewest gaps."""
    cells, rows = experiment.cells, _cells_with(experiment, component)
    d, n, eta = (np.nan_to_num(cells.numbers(key)[rows]) for key in ("d", "n", "eta"))
    size = -np.minimum(n, _MOST_ROWS)
    chosen = np.lexsort((n, np.abs(eta - 0.4), size, d))[0], np.lexsort((n, eta, size, d))[0]
    jobs = _jobs_with(experiment, component)[: 3 if isinstance(component, Metric) else 1]
    for index in dict.fromkeys(chosen):
        cell = cells[rows[index]]
        if component.kind == "mechanism" and component != cell.mechanism:
            cell = cell.tested
        if cell.n and "n" not in cell.model.keys:
            cell = replace(cell, n=min(cell.n, max(_MOST_ROWS, 3 * cell.d)))
        if cell.n_test:
            cell = replace(cell, n_test=min(cell.n_test, _TEST_ROWS))
        yield from (Trial(component, cell, experiment.seed, job) for job in jobs)


def _attempt(trial: Trial, caller: Caller, thorough: bool) -> Tried:
    name = f"{trial.component.kind} {trial.component.title}"
    try:
        return caller(f"a trial of the {name}", run_trial, trial, thorough)
    except BadValue as error:
        return Tried(problem=f"{name} {error}")


def _claims(grid: Grid) -> Iterator[Checked]:
    for claim in grid.catalog.every(UserClaim):
        judged = (c for each in grid.experiments for c in each.claims if isinstance(c, UserClaim))
        bounds = [b for each in judged if each.name == claim.name for b in each.bounds.values()]
        given = sum(int(np.count_nonzero(~np.isnan(each.values))) for each in bounds)
        total = sum(len(each.values) for each in bounds)
        faults = [fault for each in bounds for fault in each.faults]
        tried = Tried([f"a bound for {given:,} of {plural(total, 'pair')} of cell and method"])
        tried.problem = faults[0] if faults else ""
        yield Checked(claim.kind, claim.name, "", tried)
