"""The files that users' code opens while it runs, among them the modules that it imports late.

No reading of its text can tell which those are, so an audit hook watches it. A results folder
records them with their digests, and computes the rows again once one of them has changed.
"""

import importlib.util
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Any, NamedTuple

from mcengine.usercode.code_hash import IMPORTS, canonical_module

# A larger file counts by its size and date, which spares each worker from reading it twice.
_MOST_HASHED_BYTES = 10**8
_OPENING = {"open", "sqlite3.connect"}
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_PACKAGE = Path(__file__).parents[1]
_LIBRARY_FOLDERS = (_PACKAGE, Path(sysconfig.get_path("stdlib")), Path(os.__file__).parent)
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/etc/")
# These open files for a traceback, a version, a hash or a copy, and not for a result.
_BYSTANDERS = (
    "linecache",
    "tokenize",
    "importlib.metadata",
    "mcengine.usercode.data_files",
    "mcengine.usercode.helpers",
    __name__,
)

_Stamp = tuple[int, int] | None


class _Call(NamedTuple):
    code: str
    is_main: Callable[[str], bool]
    thread: int


@dataclass
class _Watch:
    running: _Call | None = None
    # By the code's digest: which top-level name opened which path, and that file's digest.
    reads: dict[str, dict[tuple[str, str], str]] = field(default_factory=dict)
    stamps: dict[str, _Stamp] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    # The stored names of the functions whose texts have been searched for names of files.
    searched: set[str] = field(default_factory=set)
    # The folders of our own temporary copies, which count by their content already.
    copies: tuple[str, ...] = ()
    generation: int = 0


_WATCH = _Watch()
# What each code has imported in this generation, by its digest.
IMPORTED: dict[str, Any] = {}


def folder_for_copies() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="mcengine-")
    _WATCH.copies += (folder.name, os.path.realpath(folder.name))
    return folder


def is_copy(path: str) -> bool:
    return path.startswith(_WATCH.copies)


@lru_cache(maxsize=4096)
def is_installed(filename: str) -> bool:
    """Whether the file is part of Python, of an installed library, or of mcengine."""
    path = Path(filename)
    if filename.startswith("<frozen") or {"site-packages", "dist-packages"} & set(path.parts):
        return True
    # On a cluster's node, mcengine lies in an archive.
    return path == _PACKAGE.parent or any(map(path.is_relative_to, _LIBRARY_FOLDERS))


@contextmanager
def watched(digest: str, is_main: Callable[[str], bool]) -> Iterator[None]:
    _install_hook()
    outer, _WATCH.running = _WATCH.running, _Call(digest, is_main, threading.get_ident())
    try:
        yield
    finally:
        _WATCH.running = outer


def note_named(digest: str, name: str, stored_name: str, find: Callable[[], list[str]]) -> None:
    """Counts the files that `find` gives as opened by this name. It is asked only once."""
    if stored_name not in _WATCH.searched:
        _WATCH.searched.add(stored_name)
        for path in find():
            _note_read(digest, name, path)


def reads_of(digest: str, unreached: Collection[str] = ()) -> set[tuple[str, str]]:
    """The paths and digests of all that a function of this code may depend on.

    A function that fills a cache opens its file only once, whoever calls it. So a file counts for
    every function that can reach the one that opened it.
    """
    return {
        (name, content)
        for (opener, path), content in _WATCH.reads.get(digest, {}).items()
        if opener not in unreached and os.path.abspath(path) not in _WATCH.written
        # A later run from another folder finds another file under a relative path.
        for name in (path, os.path.abspath(path))
    }


def changed(path: str, digest: str) -> bool:
    """A file that is gone has not changed: its rows could not be computed again."""
    try:
        return _digest(path, _stamp(path)) != digest
    except OSError:
        return False


def generation() -> int:
    """It grows when a file that this process has read changes. All that came of it is then void."""
    if any(_stamp(path) != stamp for path, stamp in _WATCH.stamps.items()):
        start_generation()
    return _WATCH.generation


def start_generation() -> None:
    _WATCH.reads, _WATCH.stamps, _WATCH.written, _WATCH.searched = {}, {}, set(), set()
    _WATCH.generation += 1
    IMPORTED.clear()


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _digest(path: str, stamp: _Stamp) -> str:
    if stamp and stamp[0] > _MOST_HASHED_BYTES:
        return f"{stamp[0]} bytes at {stamp[1]}"
    content = Path(path).read_bytes()
    if path.endswith(".py"):
        content = canonical_module(content.decode("utf-8-sig", "backslashreplace")).encode()
    return blake2b(content, digest_size=8).hexdigest()


@cache
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[str | bytes | int, str, int]) -> None:
        # Any thread may get here, so the running code is looked up only once.
        if event in _OPENING and (call := _WATCH.running) and not isinstance(arguments[0], int):
            with suppress(OSError, ValueError):
                flags = arguments[2] if event == "open" else os.O_RDONLY
                _note(call, os.fsdecode(arguments[0]), flags, sys._getframe().f_back)

    sys.addaudithook(hook)


def _note(call: _Call, path: str, flags: int, frame: FrameType | None) -> None:
    if path.endswith(".pyc"):
        path = importlib.util.source_from_cache(path)
    whole = os.path.abspath(path)
    if is_installed(whole) or is_copy(whole) or whole.startswith(_SYSTEM_FOLDERS):
        return
    if "__pycache__" in path:  # such as what Numba has compiled
        return
    if (opener := _opener(frame, call)) is None:
        return
    if flags & _WRITING:  # a log or a cache, which is the code's result and not its input
        _WATCH.written.add(whole)
        _WATCH.stamps.pop(whole, None)
    else:
        _note_read(call.code, IMPORTS if opener and path.endswith(".py") else opener, path)


def _note_read(digest: str, opener: str, path: str) -> None:
    key, whole = (opener, path), os.path.abspath(path)
    if key not in (reads := _WATCH.reads.setdefault(digest, {})) and whole not in _WATCH.written:
        stamp = _WATCH.stamps.setdefault(whole, _stamp(whole))
        # The digest of a missing file is empty, so that its coming counts as a change.
        if stamp is None or os.path.isfile(whole):
            reads[key] = _digest(whole, stamp) if stamp else ""


def _opener(frame: FrameType | None, call: _Call) -> str | None:
    """The top-level name in the main file, "" for other users' code, or None for nobody's."""
    while frame:
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if not is_installed(code.co_filename):
            name = code.co_qualname.partition(".")[0]
            return name if call.is_main(code.co_filename) and name.isidentifier() else ""
        if code.co_name == "<module>" or module.startswith(_BYSTANDERS):
            return None
        if module.startswith("mcengine.usercode"):
            return "" if threading.get_ident() == call.thread else None
        frame = frame.f_back
    return None
