"""Processes of our own: a `Worker` calls functions, and a `Sandbox` adds a limit on their time.

A hang or a crash costs only that process. The standard pools do not serve: they run the user's
script again in each child, fail all calls when one child dies, and hold many descriptors.
"""

import faulthandler
import math
import os
import pickle
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from multiprocessing import connection
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil

from mcengine.cluster.guard import Guard, clear, leave, python_calling, settle_in
from mcengine.cluster.log import forgive_lost_log
from mcengine.errors import BadValue
from mcengine.tasks.worker import run_task

_T = TypeVar("_T")
_LOOK_SECONDS = 0.05
_NOTICE_SECONDS = 30.0
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Died(Exception):
    """The process ended before it answered."""


class Worker:
    """One call at a time. It costs this process one descriptor, and a thread that waits on it."""

    def __init__(self, guard: Guard) -> None:
        self.folder, self._thread = guard.new_folder(), ThreadPoolExecutor(1)
        self._pipe, theirs = connection.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                python_calling(_serve, theirs.fileno(), self.folder, os.getpid()),
                stdin=subprocess.DEVNULL,
                env=os.environ | _ONE_THREAD,
                start_new_session=True,
                **_inheriting(theirs.fileno()),
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def submit(self, function: Callable[..., _T], *arguments: Any) -> Future[_T]:
        return self._thread.submit(self._exchange, pickle.dumps((function, arguments)))

    def _exchange(self, request: bytes) -> Any:
        try:
            self._pipe.send_bytes(request)
            # A child of the process may hold the pipe open after its death.
            while not self._pipe.poll(10 * _LOOK_SECONDS):
                if not self.alive:
                    raise EOFError
            answer = self._pipe.recv_bytes()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            raise Died(f"its process ended with the code {self._process.returncode}") from None
        result, error = pickle.loads(answer)
        if error:
            raise error
        return result

    def end(self) -> None:
        """With all that it started, and its temporary files."""
        clear(self.folder)
        self._process.kill()  # it may not have settled in yet
        self._process.wait()
        self._thread.shutdown()
        self._pipe.close()


def _inheriting(handle: int) -> dict[str, Any]:
    """The arguments with which Popen passes an open pipe on."""
    if sys.platform != "win32":
        return {"pass_fds": [handle]}
    os.set_handle_inheritable(handle, True)
    return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}


def _serve(handle: str, folder: str, parent: str) -> None:
    """The child's whole life. Its parent alone answers Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    forgive_lost_log()
    faulthandler.enable()
    pipe = getattr(connection, "PipeConnection", connection.Connection)(int(handle))
    with suppress(EOFError, OSError, psutil.NoSuchProcess):  # the parent has gone
        settle_in(Path(folder), int(parent))
        while True:
            pipe.send_bytes(_answer(pipe.recv_bytes()))
    leave(Path(folder))


def _answer(request: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(request)
        return pickle.dumps((function(*arguments), None))
    except BaseException as error:
        if not isinstance(error, BadValue):
            error.add_note(f"In the worker: {traceback.format_exc()}")
        return pickle.dumps((None, error))
    finally:
        sys.stdout.flush()


class Stopped(BadValue):
    """The process ran out of time or died. The text follows the name of what it was running."""


class Sandbox:
    """The process starts with the first call. `seconds` limits each call.

    Importing a large library from a network disk may take minutes, so it has a limit of its own.
    """

    def __init__(
        self,
        seconds: float | None,
        notify: Callable[[str], None] = lambda text: None,
        import_seconds: float = 0.0,
    ) -> None:
        self.seconds, self._notify = seconds, notify
        self._import_seconds = import_seconds
        self._guard: Guard | None = None
        self._worker: Worker | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(
        self, doing: str, function: Callable[..., _T], /, *arguments: Any, importing: bool = False
    ) -> _T:
        limit = max(self.seconds or math.inf, self._import_seconds if importing else 0.0)
        self._ready()
        began, noticed = time.monotonic(), False

        def complaint() -> str | None:
            nonlocal noticed
            if (taken := time.monotonic() - began) > _NOTICE_SECONDS and not noticed:
                noticed = True
                self._notify(f"Still waiting for {doing}, after {taken:.0f} s.")
            return f"did not finish within {limit:g} s" if taken > limit else None

        return self.watched(complaint, function, *arguments)

    def _ready(self) -> Worker:
        if self._worker is None:
            self._guard = self._guard or Guard()
            self._worker = Worker(self._guard)
            # The time that it takes to start and to import the engine is nobody's fault.
            self._worker.submit(run_task, []).result()
        return self._worker

    def watched(
        self, complaint: Callable[[], str | None], function: Callable[..., _T], *arguments: Any
    ) -> _T:
        """Calls the function, and ends its process as soon as `complaint` gives a text."""
        try:
            future = self._ready().submit(function, *arguments)
            while not wait([future], _LOOK_SECONDS).done:
                if text := complaint():
                    self._end_worker()
                    raise Stopped(text)
            return future.result()
        except Died:
            self._end_worker()
            raise Stopped(
                "crashed its process, or the system ended it for lack of memory"
            ) from None

    def _end_worker(self) -> None:
        if self._worker:
            self._worker.end()
            self._worker = None

    def close(self) -> None:
        self._end_worker()
        if self._guard:
            self._guard.close()
            self._guard = None
