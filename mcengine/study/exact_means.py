"""A study's exact means: worked out on the idle cores, and kept beside its report."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mcengine.cluster.pool import map_in_workers
from mcengine.engine.cell import Cell
from mcengine.engine.methods.base import Method
from mcengine.grid.experiment import Experiment

_FILE = ".exact-means.json"
# About as many as can be worked out while a worker starts.
_BATCH = 100


def recall(report: Path, software: str, experiments: Sequence[Experiment]) -> None:
    """Only the same `software` is sure to give the same means."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        lines = json.loads((report / _FILE).read_bytes())[software]
        known = {(cell, method): float(mean) for cell, method, mean in lines}
        for each in experiments:
            each.exact_means.update(known)


def keep(report: Path, software: str, experiments: Sequence[Experiment]) -> None:
    known = {key: mean for each in experiments for key, mean in each.exact_means.items()}
    lines = [[*key, known[key]] for key in sorted(known)]
    (report / _FILE).write_text(json.dumps({software: lines}), encoding="utf-8")


def work_out(experiments: Sequence[Experiment], workers: int) -> None:
    """A few are left to `Experiment.expected`."""
    lacking = {key: job for each in experiments for key, job in each.lacking_means().items()}
    if workers > 1 and len(jobs := list(lacking.values())) > 2 * _BATCH:
        batches = (jobs[start : start + _BATCH] for start in range(0, len(jobs), _BATCH))
        means = (mean for batch in map_in_workers(_means, batches, workers) for mean in batch)
        found = dict(zip(lacking, means, strict=True))
        for each in experiments:
            each.exact_means.update(found)


def _means(batch: list[tuple[Method, Cell]]) -> list[float]:
    return [method.expected_excess(cell) for method, cell in batch]
