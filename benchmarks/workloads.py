"""The engine's real path, driven from a grid as a worker sees it."""

import pickle
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.grid.reading import read_grid
from mcengine.store.folder import Folder
from mcengine.tasks.backlog import Backlog
from mcengine.tasks.blocks import Block, Outcome
from mcengine.tasks.worker import run_task

USUAL = {"methods": ["lda"], "n": 1000, "eta": 0.3, "separation": 3}


def blocks_of(grid: dict[str, Any]) -> list[Block]:
    experiments = read_grid(grid).experiments
    targets = [np.full(len(each.cells), each.repetitions) for each in experiments]
    with TemporaryDirectory() as empty:
        return list(Backlog(experiments, targets, Folder(Path(empty)).tables()).blocks())


def outcomes_of(blocks: list[Block]) -> list[Outcome]:
    outcomes = []
    while blocks:
        outcomes.append(run_task(blocks))
        assert not outcomes[-1].failures, outcomes[-1].failures[0].traceback
        blocks = blocks[len(outcomes[-1].seconds) :]
    return outcomes


def worker_path(grid: dict[str, Any], calls: int = 8) -> Callable[[], object]:
    """From blocks to the bytes sent back. Each call has a new seed, so it sets its cell up anew."""
    tasks, turn = [blocks_of(grid | {"seed": seed}) for seed in range(calls)], count()
    return lambda: pickle.dumps(outcomes_of(tasks[next(turn) % calls]))


def values_of(grid: dict[str, Any], *columns: str) -> list[Array]:
    """Of a grid with one cell and one method, in the order of the repetitions."""
    batches = [rows.measured for each in outcomes_of(blocks_of(grid)) for rows in each.rows]
    return [np.concatenate([batch[name].to_numpy() for batch in batches]) for name in columns]
