"""Whole runs of examples/flagship.toml, each in a new process. Medians of 3 turns."""

import json
import os
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Parallel, delayed

from benchmarks.plain import TEST_ROWS, plain_risks
from benchmarks.timing import ROOT, print_table, python, seconds_of, time_text, times
from benchmarks.workloads import USUAL, blocks_of
from mcengine.cluster.backends import open_executor
from mcengine.grid.reading import read_grid
from mcengine.store.folder import Folder
from mcengine.study.console import Console
from mcengine.study.launching import Launch
from mcengine.study.session import Session
from mcengine.study.strategies.choice import rounds_of
from mcengine.tasks.backlog import Backlog
from mcengine.tasks.blocks import Task
from tests.support.ray_cluster import running_cluster

GRID = ROOT / "examples/flagship.toml"
_TURNS = 3


def _after_start_up(address: str | None, workers: int | None) -> dict[str, float]:
    """The seconds from the first task to the last commit, once the workers have answered."""
    grid, console = read_grid(GRID), Console(progress=False)
    executor = open_executor(address, workers, console.notice)
    with TemporaryDirectory() as out, Session(folder := Folder(Path(out)), console) as session:
        session.begin(grid, first := next(rounds_of(grid, folder.tables)))
        waiting = executor.capacity
        for _ in range(waiting):
            executor.submit(Task(blocks_of(USUAL | {"d": 1000, "repetitions": 2000})))
        while waiting:
            waiting -= len(executor.wait(1))
        tables, wall, cpu = folder.tables(), time.perf_counter(), time.process_time()
        backlog = Backlog(first.experiments, first.repetitions, tables)
        (launch := Launch(folder, console)).execute(backlog, executor)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        executor.close()
    return {"wall": wall, "launcher": cpu / launch.worker_seconds}


def _plain_seconds() -> float:
    """One repetition of each d and n under joblib, scaled to all cells and repetitions."""
    (experiment,) = read_grid(GRID).experiments
    cells = [experiment.cells[index] for index in range(len(experiment.cells))]
    sample = [cell for cell in cells if cell.eta == 0.5 and cell.separation in (2, 3)]
    sample.sort(key=lambda cell: -cell.d * (cell.get("n") + TEST_ROWS))
    jobs = [
        delayed(plain_risks)(np.random.default_rng(0), c, experiment.stored_methods) for c in sample
    ]
    with Parallel(n_jobs=2) as parallel:
        parallel(jobs[-8:])
        seconds = seconds_of(lambda: parallel(jobs))
    return seconds * len(cells) / len(sample) * experiment.repetitions


def _waits() -> list[list[str]]:
    """What users wait for beside the rows."""

    def timed(name: str, *arguments: object) -> list[str]:
        before = sum(os.times()[2:4])
        seconds = python("-m", "mcengine", *arguments).seconds
        return [name, time_text(seconds), time_text(sum(os.times()[2:4]) - before)]

    with TemporaryDirectory() as out:
        run, page = ("run", GRID, "--out", out), Path(out, "report/index.html")
        python("-m", "mcengine", *run, "--no-report")
        rows = [timed("the first report, with its 840 exact means, on 2 cores", *run)]
        rows.append(timed("the report again, on 2 cores", "report", out))
        page.unlink()
        rows.append(timed("the report again, on 1 core", *run, "--workers", 1))
        return [*rows, timed("the finished study, run again", *run)]


def main() -> None:
    def timed(address: str, workers: str, env: dict[str, str] | None = None) -> dict[str, float]:
        return dict(json.loads(python("-m", __name__, address, workers, env=env).output))

    def command(*options: object, env: dict[str, str] | None = None) -> list[str]:
        with TemporaryDirectory() as out:
            run = python("-m", "mcengine", "run", GRID, "--out", out, *options, env=env)
        peaks = (f"{each / 1e6:.0f} MB" for each in (run.peak_bytes, run.largest_child_bytes))
        return [time_text(run.seconds), *peaks]

    turns = []
    for _ in range(_TURNS):
        one, two, plain = timed("", "1"), timed("", "2"), _plain_seconds()
        with running_cluster() as cluster:
            cluster.add_node(), cluster.add_node()
            ray = timed(cluster.address, "", cluster.env)
        turns.append(
            [one["wall"], two["wall"], ray["wall"], plain, two["launcher"], ray["launcher"]]
        )
    one, two, ray, plain, pool_share, ray_share = map(median, zip(*turns, strict=True))
    rows = [
        ["pool of 2 workers", time_text(two), f"launcher's CPU {pool_share:.2%} of the workers'"],
        [
            "plain script under joblib, extrapolated",
            time_text(plain),
            f"{times(plain / two)} slower",
        ],
        ["1 worker", time_text(one), f"{times(one / two)} slower"],
        ["Ray, 2 nodes", time_text(ray), f"{times(ray / two)}; launcher's CPU {ray_share:.2%}"],
    ]
    print_table(["start-up and report aside", "time", "against the pool"], rows)
    with running_cluster() as cluster:
        on_ray = command("--address", "local", "--workers", 2, env=cluster.env)
    rows = [["pool", *command("--workers", 2)], ["`--address local`", *on_ray]]
    print_table(["`mcengine run`, once", "in all", "launcher", "largest child"], rows)
    print_table(["once the rows are stored", "time", "CPU time"], _waits())


if __name__ == "__main__":
    print(json.dumps(_after_start_up(sys.argv[1] or None, int(sys.argv[2] or 0) or None)))
