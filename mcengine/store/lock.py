"""One writer to a results folder at a time."""

import errno
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from mcengine.errors import UsageError

_LOCK, _MARKER = ".lock", ".in-use"
LOCK_FILES = {_LOCK, _MARKER}
# How flock is refused by NFS without lockd, by Lustre, by some FUSE mounts and by Cray DVS.
_NO_FLOCK = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524}


def take_lock(folder: Path) -> BaseFileLock:
    """The system's lock, which ends with the process. Where there is none, a marker file."""
    lock = FileLock(folder / _LOCK, timeout=0, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(
            f"Another run is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        return _take_marker(folder)
    return lock


def _take_marker(folder: Path) -> BaseFileLock:
    # The wait lets filelock remove the marker of a run that died on this machine, and try again.
    marker = SoftFileLock(folder / _MARKER, timeout=0.5)
    try:
        marker.acquire()
    except Timeout:
        raise UsageError(
            f"Another run is writing to {folder}, or was killed on another machine. This file "
            "system has no locks (flock), so mcengine cannot tell which. If no run is writing "
            f"there, delete {folder / _MARKER} and run the same command again."
        ) from None
    return marker
