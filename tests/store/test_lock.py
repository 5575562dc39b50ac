"""File systems that refuse flock, as NFS without lockd, Lustre and Cray DVS do."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from mcengine.errors import Error, UsageError
from mcengine.store.folder import Folder
from tests.support.runs import run_here

GRID = {"methods": ["lda"], "d": 5, "n": 50, "eta": 0.3, "snr": 1, "repetitions": 4}


def refuse_flock(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, 524])
def test_without_flock_a_marker_keeps_a_second_run_out(tmp_path, monkeypatch, number):
    refuse_flock(monkeypatch, number)
    with Folder(tmp_path).locked(), pytest.raises(UsageError, match=r"no locks.*delete .*in-use"):
        run_here(GRID, tmp_path)
    assert run_here(GRID, tmp_path).complete
    assert not (tmp_path / ".in-use").exists()


def test_the_marker_of_a_run_that_died_here_is_taken_over(tmp_path, monkeypatch):
    script = "import filelock, os, sys; (m := filelock.SoftFileLock(sys.argv[1])).acquire()"
    subprocess.run([sys.executable, "-c", f"{script}; os._exit(0)", tmp_path / ".in-use"])
    assert (tmp_path / ".in-use").exists()
    refuse_flock(monkeypatch, errno.ENOLCK)
    assert run_here(GRID, tmp_path).complete


def test_another_fault_is_not_taken_for_a_lack_of_locks(tmp_path, monkeypatch):
    refuse_flock(monkeypatch, errno.EIO)
    with pytest.raises(Error, match="Input/output error"):
        run_here(GRID, tmp_path)
