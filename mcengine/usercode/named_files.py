"""Files that compiled libraries open by themselves, which Python does not see.

All that can be known of them is the texts that the code holds. A name may be put together from
pieces, as in f"{folder}/cov_{d}.parquet", so every file counts that the pieces could spell.
Nor does Python tell when code asks whether a file exists, so then the list of such files counts.
"""

import glob
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from mcengine.usercode.modules import is_users
from mcengine.usercode.reads import LIST, is_installed

_SUFFIXES = (".parquet", ".pq", ".feather", ".arrow", ".orc", ".h5", ".hdf5", ".nc", ".duckdb")
# Python opens text files for NumPy and pandas, but not for these.
_TEXT_READERS, _TEXT_SUFFIXES = {"polars", "duckdb", "pyarrow.csv"}, (".csv", ".tsv", ".json")
_PROBING = {"exists", "isfile", "is_file"}
_READING = re.compile("read|scan_|open_|load_|from_|(.*File|.*[dD]ataset|sql|execute|query)$")
_SAVING = re.compile("save|dump$|to_(csv|pickle)$")
_SAVING_UNSEEN = re.compile("(to|write)_(parquet|feather|orc|hdf|netcdf)$|write_(table|ipc)$")
_LONGEST_LIST = 1000


def named_files(value: Any) -> list[str]:
    """Those that a function, or any other value, may name."""
    reached = list(_reached(value, {}))
    used = {name for each in reached if isinstance(each, CodeType) for name in each.co_names}
    # A library's function may go by any name here, as after `import … as`.
    used |= {each.__name__ for each in reached if isinstance(each, FunctionType | type)}
    return _named(reached, used)


def named_at_import(sources: Iterable[str]) -> list[str]:
    """Those that the top level of these modules may read."""
    constants: list[Any] = []
    used: set[str] = set()
    for source in sources:
        with suppress(SyntaxError):  # a package may hold a template
            top = compile(source, "", "exec")
            if any(_READING.match(name) or name in _PROBING for name in top.co_names):
                constants += [each for each in top.co_consts if not isinstance(each, CodeType)]
                used.update(top.co_names)
    return _named(_reached(constants, {}), used)


def _named(values: Iterable[Any], used: set[str]) -> list[str]:
    """By the texts among these values, in code that uses these names."""
    texts = {str(x) for x in values if isinstance(x, str | PurePath) and "\0" not in str(x)}
    reads_text = _TEXT_READERS & {*sys.modules, *used}
    suffixes = _SUFFIXES + (_TEXT_SUFFIXES if reads_text else ())
    names = set(map(os.path.basename, texts))
    folders = {os.path.expanduser(x) for x in ("", *texts, *map(os.path.dirname, texts))}
    folders = {each for each in folders if os.path.isdir(each or os.curdir)}

    def spelt(endings: Iterable[str]) -> list[str]:
        ends = ["*" + glob.escape(each.lstrip("*")).replace("[*]", "*") for each in endings]
        return [os.path.join(glob.escape(folder), end) for end in ends for folder in folders]

    saves_unseen = any(map(_SAVING_UNSEEN.match, used))
    only_writes = saves_unseen and not any(map(_READING.match, used))
    opened = {name for name in names if name.lower().endswith(suffixes) and not only_writes}
    probed = set(filter(re.compile(r"\.[A-Za-z]\w*$").search, names if used & _PROBING else ()))
    if saves_unseen or any(map(_SAVING.match, used)):
        # It keeps a cache, as in f"truth_{d}.npy", and so lengthens that list by itself.
        probed = {name for name in probed if not name.startswith((".", "_"))}
    lists = [LIST + each for each in spelt({*probed, *(x for x in opened if "*" in x)})]
    found = {path for pattern in spelt(opened) for path in glob.glob(pattern)}
    # A Parquet table may be a folder.
    inside = (os.path.join(top, x) for path in found for top, _, xs in os.walk(path) for x in xs)
    return sorted([*filter(os.path.isfile, [*found, *inside]), *lists])


def _reached(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    if id(value) not in seen:
        seen[id(value)] = value
        yield value
        for each in _inside(value):
            yield from _reached(each, seen)


def _inside(value: Any) -> list[Any]:
    """What the user's own code can reach from here. Libraries are not entered."""
    if isinstance(value, CodeType):
        return list(value.co_consts)
    if isinstance(value, CellType):
        return [value.cell_contents] if value != CellType() else []
    if isinstance(value, FunctionType) and not is_installed(value.__code__.co_filename):
        used = map(value.__globals__.get, _names(value.__code__))
        return [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, *used]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, list | tuple | set | frozenset | dict):
        entries = value.values() if isinstance(value, dict) else value
        return list(entries) if len(value) <= _LONGEST_LIST else []
    if isinstance(value, ModuleType):
        members = vars(value) if is_users(value) else {}
        return [each for name, each in members.items() if name != "__builtins__"]
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if _is_own(value) else []
    members = getattr(value, "__dict__", {})
    # Settings are often kept in such an object, and a pipeline may hold the user's own steps.
    holds = isinstance(value, SimpleNamespace | Namespace) or hasattr(type(value), "get_params")
    return [type(value), members] if holds or _is_own(type(value)) else [members.get("__wrapped__")]


def _is_own(kind: type) -> bool:
    home = sys.modules.get(kind.__module__)
    return kind.__module__ == "__main__" or home is None or is_users(home)


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
