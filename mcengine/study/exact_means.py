"""A study's exact means: worked out on the idle cores, and kept beside its report."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from mcengine.engine.cell import Cell
from mcengine.engine.methods.base import Method
from mcengine.engine.threads import one_thread
from mcengine.grid.experiment import Experiment

_FILE = ".exact-means.json"
# Neighbouring cells share some of their work.
_BATCH = 20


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


def work_out(experiments: Sequence[Experiment], in_workers: Callable[..., Iterable[Any]]) -> None:
    """`in_workers` works like `map`."""
    lacking = {key: job for each in experiments for key, job in each.lacking_means().items()}
    jobs = list(lacking.values())
    batches = (jobs[start : start + _BATCH] for start in range(0, len(jobs), _BATCH))
    found = dict(zip(lacking, chain(*in_workers(_means, batches)), strict=True))
    for each in experiments:
        each.exact_means.update(found)


def _means(batch: list[tuple[Method, Cell]]) -> list[float]:
    with one_thread():
        return [method.expected_excess(cell) for method, cell in batch]
