"""Putting a new report in the old one's place, and knowing whether that is needed.

A report's *stamp* holds a fingerprint of all that it was made from, and a checksum of each file.
"""

import filecmp
import json
import re
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

from mcengine.errors import Error

_STAMP = ".stamp.json"
ROOMS = ("figures", "tables")
# Other files in these rooms are the user's, and stay.
_OURS = re.compile(r"\d\d+-[a-z0-9-]+\.(svg|pdf|tex)")


def checksums(folder: Path, files: Iterable[Path]) -> dict[str, str]:
    found = {}
    for path in sorted(filter(Path.is_file, files)):
        with path.open("rb") as file:
            found[path.relative_to(folder).as_posix()] = file_digest(file, "sha256").hexdigest()
    return found


def fingerprint(*sources: Any) -> str:
    return blake2b(json.dumps(sources, sort_keys=True).encode(), digest_size=16).hexdigest()


def stamped_note(report: Path, made_from: str) -> Any:
    """The note that `publish` was given, or None if the report is not up to date and whole."""
    try:
        stamp = json.loads((report / _STAMP).read_bytes())
        files = (report / name for name in stamp["files"])
        if stamp["made_from"] == made_from and checksums(report, files) == stamp["files"]:
            return stamp["note"]
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def publish(staged: Path, report: Path, made_from: str, note: Any) -> None:
    """Moves in every file or none: Windows cannot replace one that a viewer holds open."""
    files = checksums(staged, staged.rglob("*"))
    stamp = {"made_from": made_from, "files": files, "note": note}
    (staged / _STAMP).write_text(json.dumps(stamp), encoding="utf-8")
    for room in ROOMS:
        (report / room).mkdir(parents=True, exist_ok=True)
    old = [
        f"{room}/{path.name}"
        for room in ROOMS
        for path in (report / room).iterdir()
        if _OURS.fullmatch(path.name)
    ]
    old += [path.name for path in report.glob("answers.parquet")]
    with ExitStack() as undo:
        for name in dict.fromkeys([*files, *old, _STAMP]):
            try:
                _exchange(staged / name, report / name, undo)
            except PermissionError as error:
                raise Error(
                    f"Cannot replace {report / name}: {error.strerror}. The rows are safe, and the "
                    "report is as it was. Close the program that has this file open, or mend its "
                    "permissions, and run the same command again."
                ) from error
        undo.pop_all()


def _exchange(new: Path, target: Path, undo: ExitStack) -> None:
    """Without a `new` file, the target is removed."""
    backup = new.with_name(f"{new.name}.old")
    if not target.exists():
        new.replace(target)
        undo.callback(target.unlink)
    elif not new.exists():
        target.replace(backup)
        undo.callback(backup.replace, target)
    elif not filecmp.cmp(new, target, shallow=False):
        shutil.copy2(target, backup)
        new.replace(target)
        undo.callback(backup.replace, target)
