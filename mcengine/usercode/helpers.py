"""Helpers: modules that a plugin imports, and that are neither beside it nor installed.

They are found through `sys.path`, or are editable installs. They have no version and do not travel,
so only their text can tell whether a process runs the state that the rows are named after.
"""

import ast
import importlib.util
import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from mcengine.usercode.code_hash import IMPORT_CALLS, called_name
from mcengine.usercode.reads import is_installed


def imported_modules(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and called_name(node.func) in IMPORT_CALLS and node.args:
            # A name that is no constant may stand in any text of the file.
            texts = node.args[:1] if isinstance(node.args[0], ast.Constant) else ast.walk(tree)
            values = (each.value for each in texts if isinstance(each, ast.Constant))
            yield from (each for each in values if isinstance(each, str) and _is_dotted(each))


def _is_dotted(text: str) -> bool:
    return all(map(str.isidentifier, text.split(".")))


def imported_packages(texts: Iterable[str]) -> set[str]:
    """Other than Python's own, and mcengine."""
    names: set[str] = set()
    for text in texts:
        with suppress(SyntaxError):  # a package may hold a template
            names.update(name.partition(".")[0] for name in imported_modules(ast.parse(text)))
    return names - sys.stdlib_module_names - {"mcengine", "__main__"}


def helper_texts(name: str) -> list[str]:
    """Those of a module or package, without running it. Empty if it is no helper."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # made at run time
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    own = [Path(place) for place in places if not is_installed(place)]
    files = python_files(own) if spec and spec.parent else own
    return [text_of(each) for each in files if each.suffix == ".py"]


def python_files(folders: Iterable[str | Path]) -> list[Path]:
    return [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]


def text_of(path: Path) -> str:
    return importlib.util.decode_source(path.read_bytes())


def find_helpers(names: set[str], own: Collection[str]) -> dict[str, list[str]]:
    """The texts of those among these packages, and of all that they import in turn."""
    found: dict[str, list[str]] = {}
    while new := names - {*own, *found}:
        found |= {name: helper_texts(name) for name in new}
        names = imported_packages(text for name in new for text in found[name])
    return {name: texts for name, texts in sorted(found.items()) if texts}


def digest_of(texts: list[str]) -> str:
    return blake2b(json.dumps(texts).encode(), digest_size=8).hexdigest()


def confirm(digests: Mapping[str, str]) -> None:
    """Call it after the plugin's import, which may add a helper's folder to `sys.path`."""
    for name, digest in digests.items():
        if digest_of(helper_texts(name)) != digest:
            raise ImportError(f"the module {name} here is not the one that the run began with")
