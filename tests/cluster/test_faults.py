"""Real processes, disturbed. Each study must end with the rows of an undisturbed one."""

import os
import resource
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest

import mcengine
from mcengine.cluster.pool import usable_cores
from tests.support.runs import (
    assert_same_bits,
    cli,
    has_rows,
    is_gone,
    run_here,
    start,
    stored,
    wait_until,
    write_grid,
)
from tests.support.soak import built_in_grid, soak


def held_run(troubled, *options, **popen):
    """A run that has committed some rows and is stuck in its last cell."""
    troubled.ask("hold")
    process = start("run", troubled.grid, "--out", troubled.out, "--no-report", *options, **popen)
    wait_until(lambda: troubled.held() and has_rows(troubled.out))
    return process


def finish(troubled):
    troubled.calm()
    assert run_here(troubled.grid, troubled.out).complete
    assert_same_bits(troubled.out, troubled.undisturbed())


def test_one_and_two_workers_give_the_same_bits_with_one_thread_each(troubled, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "64")
    for workers in (1, 2):
        out = troubled.folder / str(workers)
        done = cli("run", troubled.grid, "--out", out, "--workers", workers, "--no-report")
        assert done.returncode == 0, done.stderr
    assert_same_bits(troubled.folder / "1", troubled.folder / "2")


def test_killed_at_random_moments(tmp_path):
    soak(built_in_grid(tmp_path, 3), kills=3, seed=0)
    assert len(stored(tmp_path / "killed")) == 2 * 2 * 15 * 500


@pytest.mark.parametrize(
    ("number", "workers"),
    [(signal.SIGINT, 2), (signal.SIGTERM, 2), (signal.SIGTERM, 1), (signal.SIGHUP, 2)],
)
def test_a_signal_commits_and_says_how_to_resume(troubled, number, workers):
    troubled.ask("hold")
    troubled.ask("everywhere")
    options = "--out", troubled.out, "--no-report", "--workers", workers
    process = start("run", troubled.grid, *options, start_new_session=True)
    wait_until(lambda: len(troubled.held()) == workers)
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number)  # as a terminal and Slurm do
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "run the same command again" in errors
    assert "Traceback" not in errors
    wait_until(lambda: all(map(is_gone, children)))
    assert 24 <= len(stored(troubled.out)) < 72
    assert stored(troubled.out, "failures").empty
    finish(troubled)


def test_a_second_run_is_refused_and_a_killed_worker_is_replaced(troubled):
    process = held_run(troubled, "--workers", 2)
    second = cli("run", troubled.grid, "--out", troubled.out)
    assert (second.returncode, "Another run is writing" in second.stderr) == (2, True)
    assert not mcengine.load(troubled.out).complete
    os.kill(troubled.held()[0], signal.SIGKILL)
    troubled.calm()
    process.communicate(timeout=120)
    assert process.returncode == 0
    assert_same_bits(troubled.out, troubled.undisturbed())


@pytest.mark.parametrize(("trouble", "cause"), [("raise", "trouble as asked"), ("die", "died")])
def test_a_cell_that_always_fails_harms_no_other_row(troubled, trouble, cause):
    troubled.ask(trouble)
    done = cli("run", troubled.grid, "--out", troubled.out, "--workers", 2, "--no-report")
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert "Traceback" not in done.stderr
    assert len(list(troubled.control.glob("pid-*"))) < 25
    rows, failures = stored(troubled.out), stored(troubled.out, "failures")
    assert (len(rows), failures.repetition.tolist()) == (60, list(range(12)))
    assert set(failures.cell) == set(rows.query("d == 3").cell)
    assert failures.error.str.contains(cause).all()
    summary = mcengine.load(troubled.out).summary()
    assert summary.query("failures > 0")[["d", "failures"]].to_numpy().tolist() == [[3, 12]]
    finish(troubled)
    assert pd.read_parquet(troubled.out / "failures").empty


def test_a_failed_repetition_is_never_redrawn(troubled):
    troubled.ask("raise_sometimes")
    failed = [run_here(troubled.grid, troubled.out).failures() for _ in range(2)]
    assert 0 < len(failed[0]) < 12
    assert failed[0].repetition.tolist() == failed[1].repetition.tolist()
    paired = mcengine.load(troubled.out).compare("centroid", "lda")
    assert paired.pairs.tolist() == [12 - len(failed[0]), 12, 12]
    finish(troubled)


def test_a_write_that_the_system_refuses(tmp_path):
    keys = {"methods": ["lda"], "d": 5, "n": 50, "eta": 0.3, "snr": 1, "repetitions": 4000}
    grid, out = write_grid(tmp_path, keys), tmp_path / "out"

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))

    done = cli("run", grid, "--out", out, "--workers", 1, preexec_fn=small_files)
    assert (done.returncode, "Cannot write to" in done.stderr) == (1, True), done.stderr
    assert "Traceback" not in done.stderr
    assert len(stored(out)) < 4000
    assert_same_bits(run_here(grid, out).path, run_here(grid, tmp_path / "clean").path)


def test_a_read_only_folder(troubled):
    troubled.out.mkdir(mode=0o555)
    # Permissions bind root only without this capability.
    as_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    command = [*as_user, sys.executable, "-m", "mcengine", "run", troubled.grid]
    done = subprocess.run(
        [*command, "--out", troubled.out, "--workers=1"], capture_output=True, text=True
    )
    assert (done.returncode, "Permission denied" in done.stderr) == (1, True), done.stderr
    assert "Traceback" not in done.stderr
    troubled.out.chmod(0o755)
    finish(troubled)


def test_slurm_limits_the_workers(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cores() == 1
