"""What users' code reads while it runs: files, late imports, lists of files and the environment.

No reading of its text can tell which those are, so an audit hook watches it. A results folder
records them with their digests, and computes the rows again once one of them has changed.
"""

import glob
import importlib.util
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache, lru_cache
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CodeType, FrameType
from typing import Any, NamedTuple

from mcengine.usercode.code_hash import IMPORTS, canonical_module

# A larger file counts by its size and date, which spares each worker from reading it twice.
_MOST_HASHED_BYTES = 10**8
_SCRIPTS = (".r", ".jl", ".m", ".py", ".sh", ".do", ".stan")
_SCANNERS = ("glob", "importlib._bootstrap_external")
# A read is named by a file's path, or by one of these and a pattern of paths or a variable.
LIST, _VARIABLE = "the list of files ", "the environment variable "
# It follows a variable without which the code cannot run. Like a file, that may then be gone.
_REQUIRED = " (required)"
# These differ from one job to the next, or are secrets, whose digests must not be published.
_INCIDENTAL = re.compile(
    r"^(SLURM|PBS|RAY|CUDA|LOKY)_|_THREADS$|^(TMPDIR|HOSTNAME|PATH)$"
    r"|(?i:PASSW|PASSPHRASE|SECRET|(_PASS|_PWD|TOKEN)$|(API|ACCESS|PRIVATE)_?KEY)"
)
_PASSWORD_IN_ADDRESS = re.compile(r"(?<=://)([^:/@]*):[^/]*@")
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
# The functions through which code asks for one variable.
_ASKING = {"get", "getenv", "__contains__", "setdefault", "expandvars"}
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
    "mcengine.usercode.named_files",
    __name__,
)

_Stamp = tuple[int, int] | str | None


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
    # The instruction that last asked for the names of all variables, as dict(os.environ) does.
    copying: tuple[CodeType, int] | None = None
    # By variable: the value that users' code gave it, and the one that it had.
    overwritten: dict[str, tuple[str, str | None]] = field(default_factory=dict)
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
        if opener not in unreached and not _is_output(_whole(path))
        # A later run from another folder finds another file under a relative path.
        for name in (path, _whole(path))
    }


def _whole(read: str) -> str:
    if read.startswith(LIST):
        return LIST + os.path.normpath(os.path.join(glob.escape(os.getcwd()), read[len(LIST) :]))
    return read if read.startswith(_VARIABLE) else os.path.abspath(read)


def _is_output(whole: str) -> bool:
    """Whether the code writes to it, as to a log or a cache."""
    if whole.startswith(LIST):
        return any(fnmatch(path, whole[len(LIST) :]) for path in _WATCH.written)
    return whole in _WATCH.written


def changed(path: str, digest: str) -> bool:
    """A file that is gone has not changed: its rows could not be computed again."""
    try:
        return _digest(path, _stamp(path)) != digest
    except OSError:
        return False


def generation() -> int:
    """It grows when a file that this process has read changes. All that came of it is then void."""
    if any(_stamp(x) != stamp for x, stamp in _WATCH.stamps.items() if not _is_output(x)):
        start_generation()
    return _WATCH.generation


def start_generation() -> None:
    _WATCH.reads, _WATCH.stamps, _WATCH.written, _WATCH.searched = {}, {}, set(), set()
    _WATCH.generation += 1
    IMPORTED.clear()


def _stamp(path: str) -> _Stamp:
    if path.startswith(_VARIABLE):
        value = _variable(path.removeprefix(_VARIABLE).removesuffix(_REQUIRED))
        is_gone = value is None and path.endswith(_REQUIRED)
        return None if is_gone else _PASSWORD_IN_ADDRESS.sub(r"\1@", ascii(value))
    if path.startswith(LIST):
        return _listed(path.removeprefix(LIST))
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _listed(pattern: str) -> str | None:
    """None where its folder is gone, and where a relative pattern finds nothing from here."""
    folder = os.path.dirname(re.split(r"[*?[]", pattern)[0]) or os.curdir
    found = [x for x in glob.glob(pattern, recursive=True) if "__pycache__" not in x]
    if not found and not (os.path.isabs(pattern) and os.path.isdir(folder)):
        return None
    return ascii(sorted(os.path.relpath(each, folder) for each in found))


def _digest(path: str, stamp: _Stamp) -> str:
    if isinstance(stamp, str):
        return blake2b(stamp.encode(), digest_size=8).hexdigest()
    if stamp and stamp[0] > _MOST_HASHED_BYTES:
        return f"{stamp[0]} bytes at {stamp[1]}"
    content = Path(path).read_bytes()
    if path.endswith(".py"):
        content = canonical_module(content.decode("utf-8-sig", "backslashreplace")).encode()
    return blake2b(content, digest_size=8).hexdigest()


@cache
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        # Any thread may get here, so the running code is looked up only once.
        if event in _EVENTS and (call := _WATCH.running) and not isinstance(arguments[0], int):
            with suppress(OSError, TypeError, ValueError):
                _EVENTS[event](call, sys._getframe(1), *arguments)
        elif event == "os.putenv":
            _WATCH.overwritten.pop(os.fsdecode(arguments[0]), None)

    sys.addaudithook(hook)
    # Python has no audit event for reading a variable.
    kind: Any = type(os.environ)
    get, keys = kind.__getitem__, kind.keys

    def watched_get(environment: Any, name: Any) -> Any:
        if call := _WATCH.running:
            _asked(call, sys._getframe(1), name)
        return get(environment, name)

    def watched_keys(environment: Any) -> Any:
        _WATCH.copying = sys._getframe(1).f_code, sys._getframe(1).f_lasti
        return keys(environment)

    kind.__getitem__, kind.keys = watched_get, watched_keys


def _asked(call: _Call, frame: FrameType, name: Any) -> None:
    """Libraries read many variables of their own, so only the code's own questions count."""
    suffix = "" if _in_library(frame) else _REQUIRED
    while frame.f_back and frame.f_code.co_name in _ASKING and _in_library(frame):
        frame = frame.f_back
    if _in_library(frame) or _WATCH.copying == (frame.f_code, frame.f_lasti):
        return
    if isinstance(name, str) and not _INCIDENTAL.search(name):
        _note_read(call.code, _opener(frame, call) or "", _VARIABLE + name + suffix)


def _in_library(frame: FrameType) -> bool:
    return is_installed(frame.f_code.co_filename)


def _scanned(call: _Call, frame: FrameType, folder: Any) -> None:
    # An import lists folders for its own ends, and a glob has told its pattern already.
    if frame.f_globals.get("__name__") not in _SCANNERS and frame.f_code.co_name != "_scandir":
        _globbed(call, frame, "*", folder)


def _globbed(call: _Call, frame: FrameType, pattern: Any, folder: Any) -> None:
    whole = os.path.join(glob.escape(os.fsdecode(folder or "")), os.fsdecode(pattern))
    if _is_input(whole) and (opener := _opener(frame, call)) is not None:
        _note_read(call.code, opener, LIST + whole)


def _opened(call: _Call, frame: FrameType, file: Any, _: Any = None, flags: int = 0) -> None:
    if (path := os.fsdecode(file)).endswith(".pyc"):
        path = importlib.util.source_from_cache(path)
    if not _is_input(path) or (opener := _opener(frame, call)) is None:
        return
    if flags & _WRITING:  # a log or a cache, which is the code's result and not its input
        _WATCH.written.add(os.path.abspath(path))
    else:
        # A module is read only once, for all the functions that import it.
        for name in {opener, IMPORTS} if opener and path.endswith(".py") else {opener}:
            _note_read(call.code, name, path)


def _set(call: _Call, frame: FrameType, name: Any, value: Any) -> None:
    _WATCH.overwritten[os.fsdecode(name)] = os.fsdecode(value), _variable(os.fsdecode(name))


def _variable(name: str) -> str | None:
    """Its value as it was given from outside, before users' code set another."""
    own, given = _WATCH.overwritten.get(name, (None, None))
    return given if (value := os.environ.get(name)) == own else value


def _started(call: _Call, frame: FrameType, _: Any, words: Any, folder: Any, __: Any) -> None:
    """What another program reads cannot be seen, but its command names its script."""
    for word in [words] if isinstance(words, str) else map(os.fsdecode, words):
        for script in {word, *word.split()}:
            if script.lower().endswith(_SCRIPTS):
                _opened(call, frame, os.path.join(folder or "", script))


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "sqlite3.connect": _opened,
    "os.listdir": _scanned,
    "os.scandir": _scanned,
    "glob.glob/2": lambda call, at, pattern, _, folder, __: _globbed(call, at, pattern, folder),
    "pathlib.Path.glob": lambda call, at, folder, pattern: _globbed(call, at, pattern, folder),
    "pathlib.Path.rglob": lambda call, at, folder, end: _globbed(call, at, f"**/{end}", folder),
    "os.putenv": _set,
    "subprocess.Popen": _started,
}


def _is_input(path: str) -> bool:
    whole = os.path.abspath(path)
    if is_installed(whole) or is_copy(whole) or whole.startswith(_SYSTEM_FOLDERS):
        return False
    return "__pycache__" not in path  # such as what Numba has compiled


def _note_read(digest: str, opener: str, path: str) -> None:
    key, whole = (opener, path), _whole(path)
    if key not in (reads := _WATCH.reads.setdefault(digest, {})) and whole not in _WATCH.written:
        stamp = _WATCH.stamps.setdefault(whole, _stamp(whole))
        # The digest of a missing file is empty, so that its coming counts as a change.
        if not isinstance(stamp, tuple) or os.path.isfile(whole):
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
        if module.startswith("mcengine.") and threading.get_ident() != call.thread:
            return None
        if module.startswith(("mcengine.usercode", "concurrent.futures", "multiprocessing.pool")):
            return ""
        frame = frame.f_back
    return None
