"""Files that compiled libraries open by themselves, which Python does not see.

All that can be known of them is the texts that the code holds. A name may be put together from
pieces, as in f"{folder}/cov_{d}.parquet", so every file counts that the pieces could spell.
Nor does Python tell when code asks whether a file exists, so then the list of such files counts.
"""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from mcengine.usercode.modules import is_users
from mcengine.usercode.reads import LIST, is_installed

_SUFFIXES = (".parquet", ".pq", ".feather", ".arrow", ".orc", ".h5", ".hdf5", ".nc", ".duckdb")
# Python opens text files for NumPy and pandas, but not for these.
_TEXT_READERS, _TEXT_SUFFIXES = {"polars", "duckdb", "pyarrow.csv"}, (".csv", ".tsv", ".json")
_PROBING = {"exists", "isfile", "is_file"}
_READING = re.compile("|".join(["read_", "scan_", "open_", "File$", "Dataset$", *_PROBING]))
_LONGEST_LIST = 1000


def named_files(value: Any) -> list[str]:
    """Those that a function, or any other value, may name."""
    texts = {text for text in _texts(value, {}) if "\0" not in text}
    suffixes = _SUFFIXES + (_TEXT_SUFFIXES if _TEXT_READERS & sys.modules.keys() else ())
    names = set(map(os.path.basename, texts))
    folders = {os.path.expanduser(x) for x in ("", *texts, *map(os.path.dirname, texts))}
    folders = {each for each in folders if os.path.isdir(each or os.curdir)}

    def spelt(endings: Iterable[str]) -> list[str]:
        ends = ["*" + glob.escape(each.lstrip("*")).replace("[*]", "*") for each in endings]
        return [os.path.join(glob.escape(folder), end) for end in ends for folder in folders]

    opened = {name for name in names if name.lower().endswith(suffixes)}
    probed = filter(re.compile(r"\.[A-Za-z]\w*$").search, names if texts & _PROBING else ())
    lists = [LIST + each for each in spelt({*probed, *(x for x in opened if "*" in x)})]
    found = {path for pattern in spelt(opened) for path in glob.glob(pattern)}
    # A Parquet table may be a folder.
    inside = (os.path.join(top, x) for path in found for top, _, xs in os.walk(path) for x in xs)
    return sorted([*filter(os.path.isfile, [*found, *inside]), *lists])


def named_at_import(sources: Iterable[str]) -> list[str]:
    """Those that the top level of these modules may read."""
    texts: list[Any] = []
    for source in sources:
        with suppress(SyntaxError):  # a package may hold a template
            top = compile(source, "", "exec")
            if any(map(_READING.match, top.co_names)):
                texts += [each for each in top.co_consts if not isinstance(each, CodeType)]
                texts += _PROBING.intersection(top.co_names)
    return named_files(texts)


def _texts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if isinstance(value, str | PurePath):
        yield str(value)
    elif id(value) not in seen:
        seen[id(value)] = value
        for each in _inside(value):
            yield from _texts(each, seen)


def _inside(value: Any) -> list[Any]:
    """What the user's own code can reach from here. Libraries are not entered."""
    if isinstance(value, CodeType):
        return [*value.co_consts, *_PROBING.intersection(value.co_names)]
    if isinstance(value, CellType):
        return [value.cell_contents] if value != CellType() else []
    if isinstance(value, FunctionType) and not is_installed(value.__code__.co_filename):
        used = map(value.__globals__.get, _names(value.__code__))
        return [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, *used]
    if isinstance(value, list | tuple | set | frozenset | dict):
        entries = value.values() if isinstance(value, dict) else value
        return list(entries) if len(value) <= _LONGEST_LIST else []
    if isinstance(value, type) or (isinstance(value, ModuleType) and is_users(value)):
        return [each for name, each in vars(value).items() if name != "__builtins__"]
    return [getattr(value, "__dict__", {}).get("__wrapped__")] if callable(value) else []


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
