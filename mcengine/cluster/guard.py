"""Nothing outlives the launcher, even one that is killed without warning.

Each process that we start has a folder for its temporary files, leads a session, and notes its id
in that folder. A guard process waits on a pipe from the launcher. When the pipe closes, the guard
ends those sessions and removes the folders. It is a process of its own because a thread cannot
act while C code holds the GIL.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NoReturn

import psutil

_PREFIX = "mce-"
_RECORD = ".process"
# All programs descend from the ids 0 and 1. macOS lists 0, which `getsid` takes for "the caller".
_FIRST_PID = 2
# Two readings of one birth may differ by this many seconds.
_CLOCK_SLACK = 2.0


def python_calling(function: Callable[..., object], *arguments: object) -> list[str]:
    """The command for a new process that calls one of our functions with these texts.

    It finds modules where this process does, as in a Ray worker's archive, and nowhere else.
    """
    texts, name = [str(each) for each in arguments], function.__name__
    start = "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]"
    call = f"from {function.__module__} import {name}; {name}(*{texts!a})"
    return [sys.executable, "-P", "-c", f"{start}; {call}", *map(str, sys.path)]


class Guard:
    def __init__(self, parent: str | None = None) -> None:
        self._root = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).absolute()
        self._numbers = count()
        self._process = subprocess.Popen(
            python_calling(_keep_guard, self._root),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def new_folder(self) -> Path:
        """For one process, which calls `settle_in`."""
        folder = self._root / str(next(self._numbers))
        folder.mkdir(parents=True)
        return folder

    def close(self) -> None:
        # The guard starts on the same work, and finishes it if a second Ctrl-C stops us here.
        assert self._process.stdin
        self._process.stdin.close()
        _clear_all(self._root)
        self._process.kill()
        self._process.wait()


def settle_in(folder: Path, launcher: int) -> None:
    """Puts this process, and all that it starts, in the guard's care."""
    if sys.platform != "win32" and os.getsid(0) != os.getpid():
        os.setsid()
    (folder / _RECORD).write_text(f"{os.getpid()} {_birth(psutil.Process())}")
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    parent = psutil.Process(launcher)

    def watch() -> None:
        """On Windows, getppid would keep a dead parent's id."""
        while _is_alive(parent):
            time.sleep(1)
        leave(folder)

    threading.Thread(target=watch, daemon=True).start()


def leave(folder: Path) -> NoReturn:
    """Ends this process and all that it started, for when the guard was killed too."""
    clear(folder)
    with suppress(OSError):
        folder.parent.rmdir()
    os._exit(1)


def clear(*folders: Path) -> None:
    """Ends the folders' processes with all that they started, and removes the folders."""
    # A worker under a time limit has a guard of its own, whose folder lies inside the worker's.
    inner = [each for folder in folders for each in folder.glob(f"{_PREFIX}*/*")]
    leaders = dict(filter(None, map(_leader, [*folders, *inner])))
    deadline = time.monotonic() + 5
    # A process may start another between the search and its own end.
    while leaders and (family := _family(leaders)) and time.monotonic() < deadline:
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _clear_all(root: Path) -> None:
    clear(*root.glob("*"))
    shutil.rmtree(root, ignore_errors=True)


def _birth(process: psutil.Process) -> float:
    """Seconds after boot, which stay the same when the clock is set."""
    return float(process.create_time() - psutil.boot_time())


def _leader(folder: Path) -> tuple[int, float] | None:
    """Its id and birth. None if no process has settled in, or its id has gone to a stranger."""
    try:
        first, second = (folder / _RECORD).read_text().split()
        pid, born = int(first), float(second)
    except (OSError, ValueError):
        return None
    if pid < _FIRST_PID:
        return None
    try:
        return (pid, born) if abs(_birth(psutil.Process(pid)) - born) < _CLOCK_SLACK else None
    except psutil.NoSuchProcess:
        return pid, born  # its children may live on
    except psutil.AccessDenied:
        return None


def _family(leaders: dict[int, float]) -> list[psutil.Process]:
    """The session finds orphans, and descent finds those that have left the session.

    Whatever the system says of its session, a process that is older than the leader is not ours.
    """
    family = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid < _FIRST_PID:
                continue
            session = pid if sys.platform == "win32" else os.getsid(pid)
            if session not in leaders or (process := psutil.Process(pid)) in family:
                continue
            if _birth(process) > leaders[session] - _CLOCK_SLACK:
                family.update([process, *process.children(recursive=True)])
    return [process for process in family if process.pid != os.getpid() and _is_alive(process)]


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _keep_guard(root: str) -> None:
    # Slurm and systemd send this to every process of a job, and the guard must be the last to go.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.read()
    _clear_all(Path(root))
