"""What a worker process costs, where it finds modules, and how its end is told."""

import operator
import os
import subprocess
import sys
from contextlib import closing
from itertools import count

import psutil
import pytest

from mcengine.cluster.guard import Guard
from mcengine.cluster.pool import Helpers
from mcengine.cluster.sandbox import Died, Worker
from tests.support.plugins import plugin_grid
from tests.support.runs import stored, wait_until


@pytest.fixture
def guard():
    with closing(Guard()) as guard:
        yield guard


def test_a_worker_costs_one_descriptor_and_gives_it_back(guard):
    held = psutil.Process().num_fds
    before, workers = held(), [Worker(guard) for _ in range(3)]
    assert len({each.submit(os.getpid).result() for each in workers}) == 3
    assert held() == before + 3
    for each in workers:
        each.end()
    assert held() == before


def test_an_error_arrives_and_a_death_is_seen_though_a_child_holds_the_pipe(guard):
    worker = Worker(guard)
    with pytest.raises(ValueError, match="invalid literal"):
        worker.submit(int, "x").result()
    death = "import os, time\nos._exit(7) if os.fork() else time.sleep(60)"
    with pytest.raises(Died, match="code 7"):
        worker.submit(exec, death).result(timeout=30)
    worker.end()


def test_a_map_keeps_the_order_and_leaves_no_process():
    before = psutil.Process().children()
    with closing(Helpers(2, "math")) as helpers:
        assert helpers.map(abs, range(0, -9, -1)) == list(range(9))
        # The caller does the items itself until a helper has started.
        wait_until(lambda: os.getpid() not in helpers.map(operator.call, [os.getpid] * 4))
    assert psutil.Process().children() == before


@pytest.mark.parametrize("step", ["__init__", "submit"])
def test_helpers_that_are_interrupted_as_they_start_leave_nothing(step, tmp_path, monkeypatch):
    real, calls = getattr(Worker, step), count()

    def second_fails(*arguments):
        if next(calls):
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Worker, step, second_fails)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = psutil.Process().children()
    with pytest.raises(KeyboardInterrupt):
        Helpers(2, "math")
    assert (psutil.Process().children(), os.listdir(tmp_path)) == (before, [])


def test_files_in_the_working_folder_shadow_nothing_and_a_run_ends_quietly(tmp_path):
    for name in ("signal", "pickle", "psutil"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user was run')")
    source = "@plugin.method\ndef mine(means):\n    return plugin.LinearRule(means[1] - means[0])"
    grid = plugin_grid(tmp_path, source, methods=["mine"], repetitions=2)
    # With -P the launcher's path is that of the installed command.
    command = [sys.executable, "-P", "-m", "mcengine", "run", grid, "--out=out", "--no-report"]
    done = subprocess.run(
        [*command, "--workers=2", "--timeout=60"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "leaked" in done.stderr) == (0, False), done.stderr
    assert len(stored(tmp_path / "out")) == 2
