"""Whom the guard ends, on a made-up table of processes whose `kill` only records."""

import pickle
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from mcengine.cluster import guard
from mcengine.cluster.shipping import package_archive

WORKER, BORN = 500, 1000.0
# By id: the parent, the session, and the birth in seconds after boot.
STRANGERS = {0: (None, 0, 0), 1: (0, 1, 0), 90: (1, 90, 50), 91: (90, 90, 1500)}
# A child, a grandchild that has left the session, and an orphan.
KIN = {501: (WORKER, WORKER, 1001), 502: (501, 502, 1002), 503: (1, WORKER, 1003)}
ALIVE = {WORKER: (1, WORKER, BORN)}


def ended_by(caller, table, records, folder, monkeypatch):
    """The ids that `clear` would kill on macOS, which lists the id 0."""
    killed = []

    class Process:
        def __init__(self, pid):
            if pid not in table:
                raise psutil.NoSuchProcess(pid)
            self.pid = pid

        def children(self, recursive):
            direct = [Process(pid) for pid, (parent, *_) in table.items() if parent == self.pid]
            return direct + [each for child in direct for each in child.children(recursive)]

        def create_time(self):
            return table[self.pid][2]

        def is_running(self):
            return self.pid not in killed

        def status(self):
            return psutil.STATUS_RUNNING

        def kill(self):
            killed.append(self.pid)

    names = "Error", "NoSuchProcess", "AccessDenied", "STATUS_ZOMBIE"
    system = {name: getattr(psutil, name) for name in names}
    system |= {"Process": Process, "pids": lambda: list(table), "boot_time": lambda: 0.0}
    calls = {"getpid": lambda: caller, "getsid": lambda pid: table[pid or caller][1]}
    monkeypatch.setattr(guard, "psutil", SimpleNamespace(**system))
    monkeypatch.setattr(guard, "os", SimpleNamespace(**calls))
    for place, record in records.items():
        (folder / place).mkdir(parents=True, exist_ok=True)
        (folder / place / ".process").write_text(record)
    guard.clear(folder)
    assert not folder.exists()
    return set(killed)


@pytest.mark.parametrize(
    ("caller", "others", "record", "expected"),
    [
        pytest.param(WORKER, ALIVE | KIN, "500 1000", {*KIN}, id="a worker left alone"),
        pytest.param(WORKER, ALIVE, "500 1", set(), id="a birth that does not match"),
        pytest.param(90, ALIVE | KIN, "500 1000", {WORKER, *KIN}, id="a live worker"),
        pytest.param(90, {503: KIN[503]}, "500 1000", {503}, id="a dead worker's orphan"),
        pytest.param(90, {WORKER: (1, WORKER, 2000)}, "500 1000", set(), id="a reused id"),
        pytest.param(90, {77: (1, WORKER, 10)}, "500 1000", set(), id="an older process"),
        pytest.param(
            WORKER, {WORKER: (1, WORKER, 1)}, "500 1", set(), id="a worker as old as the system"
        ),
        *((90, ALIVE, bad, set()) for bad in ("0 0", "1 0", "-1 0", "500", "x y", "")),
    ],
)
def test_only_a_workers_kin_is_ended(tmp_path, monkeypatch, caller, others, record, expected):
    table = STRANGERS | others
    assert ended_by(caller, table, {".": record}, tmp_path / "0", monkeypatch) == expected


def test_a_dead_workers_own_worker_is_ended(tmp_path, monkeypatch):
    table, records = STRANGERS | {600: (1, 600, 1100)}, {".": "500 1000", "mce-a/0": "600 1100"}
    assert ended_by(90, table, records, tmp_path / "0", monkeypatch) == {600}


def test_a_guard_cleans_up_when_the_package_is_an_archive_as_on_ray(tmp_path):
    (tmp_path / "ours.zip").write_bytes(pickle.loads(package_archive())[0])
    script = (
        "import os, sys; sys.path.insert(0, 'ours.zip'); from mcengine.cluster import guard; "
        "print(guard.__file__, guard.Guard('.').new_folder(), flush=True); os._exit(0)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "ours.zip" in printed
    assert "mce-" in printed
    deadline = time.monotonic() + 60
    while list(tmp_path.glob("mce-*")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
