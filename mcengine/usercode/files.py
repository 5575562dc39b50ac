"""Users' code: finding it, naming it by its content, and importing it on any machine."""

import ast
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from mcengine.errors import BadValue
from mcengine.messages import with_home
from mcengine.usercode import reads
from mcengine.usercode.data_files import DataFile
from mcengine.usercode.helpers import confirm, imported_modules, imported_packages
from mcengine.usercode.modules import Imports, package_of, take_packages

# A fixed name for the file that the grid names, whose own may hold spaces or shadow a library.
_MAIN = "_own_method"
# The copy lies this deep, so that a path which climbs up from `__file__` can be traced back.
_DEPTH = "_/_/_"


@dataclass(frozen=True)
class Code:
    """A module in the user's own files, which travel with it, or in a library.

    `attribute` names the one thing that the grid wants of it. It is empty for a plugin.
    """

    module: str
    attribute: str
    sources: dict[str, str]
    # For a library: its version and a hash of the file that defines the attribute.
    library: str = ""
    # The digest of each of its helpers, by name.
    helpers: dict[str, str] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        # An estimator's stored name holds this hash, so a field that it lacks stays out.
        fields = {key: value for key, value in asdict(self).items() if value or key != "helpers"}
        return blake2b(json.dumps(fields, sort_keys=True).encode(), digest_size=8).hexdigest()

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def _main(self) -> str:
        """No two versions share a module's name, so no pickle or cache can take one for another."""
        return f"{_MAIN}_{self.digest}" if self.module == _MAIN else self.module

    @cached_property
    def packages(self) -> set[str]:
        """The top-level names of the modules that travel with it."""
        names = {Path(name).parts[0].removesuffix(".py") for name in self.sources}
        return names | {package_of(self._main)} if names else names

    @cached_property
    def imports(self) -> set[str]:
        """The other packages that it names."""
        return imported_packages(self.sources.values() or [f"import {self.module}"]) - self.packages

    @property
    def files(self) -> tuple[DataFile, ...]:
        """Those that a worker needs beside it."""
        return ()

    def file_of(self, module: str) -> str:
        """The key in `sources` of an imported module."""
        path = self.module if module == self._main and self.module == _MAIN else module
        path = path.replace(".", "/")
        return f"{path}.py" if f"{path}.py" in self.sources else f"{path}/__init__.py"

    def is_main(self, filename: str) -> bool:
        return Path(filename).stem == self._main.rpartition(".")[2]

    def without_module_name(self, message: str) -> str:
        return message.replace(f"module '{_MAIN}_{self.digest}'", "the file")

    def original_path(self, path: Path) -> Path:
        """A path that the code made from `__file__`, as seen from beside the original."""
        if self.digest in _COPIES:
            root = Path(_COPIES[self.digest].name)
            for top in (root, root.resolve()):
                if path.is_relative_to(top):
                    return Path(os.path.relpath(path, top / _DEPTH))
        return path

    @contextmanager
    def imported(self) -> Iterator[ModuleType]:
        """Its module. The user's modules are importable only inside the block."""
        _end_children_of_other_code(self.digest)
        imports = _imports_of(reads.current_generation())
        if self.digest not in imports:
            path = [self._unpacked()] if self.sources else []
            imports[self.digest] = Imports({*self.packages, *self.helpers}, path)
        own = imports[self.digest]
        with own.visible(), reads.watched(self.digest, self.is_main):
            if own.main is None:
                module = self._import()
                confirm(self.helpers)
                own.main = module
            yield own.main

    def _import(self) -> ModuleType:
        importlib.invalidate_caches()
        return importlib.import_module(self._main) if self.sources else self._from_library()

    def _from_library(self) -> ModuleType:
        key = self.module, self.attribute
        if _VERIFIED.get(key, self.library) != self.library:
            # This process holds an earlier state of the library, and the files hold another.
            take_packages({package_of(self.module)})
            del _VERIFIED[key]
        module = importlib.import_module(self.module)
        if key not in _VERIFIED:
            _VERIFIED[key] = _library_identity(module, self.attribute)
        if _VERIFIED[key] != self.library:
            raise ImportError(f"{self.module} here is not the launcher's, {self.library}")
        return module

    def _unpacked(self) -> str:
        """The folder of this process's copy."""
        if self.digest not in _COPIES:
            _COPIES[self.digest] = folder = reads.folder_for_copies()
            for name, text in self.sources.items():
                file = f"{self._main}.py" if name == f"{_MAIN}.py" else name
                (path := Path(folder.name, _DEPTH, file)).parent.mkdir(parents=True, exist_ok=True)
                # The text is decoded already, so a line that declares an encoding must not count.
                path.write_text(text if text.isascii() else _without_coding(text), encoding="utf-8")
        return str(Path(_COPIES[self.digest].name, _DEPTH))


_COPIES: dict[str, TemporaryDirectory[str]] = {}
# The identity that each (module, attribute) of a library had when this process imported it.
_VERIFIED: dict[tuple[str, str], str] = {}
_LAST_ENTERED = [""]


@lru_cache(maxsize=1)
def _imports_of(generation: int) -> dict[str, Imports]:
    """By the code's digest. Once a file that it read has changed, all code is imported anew."""
    return {}


def _end_children_of_other_code(digest: str) -> None:
    """joblib and loky keep their child processes, and those keep the modules that they imported."""
    if _LAST_ENTERED[0] != digest:
        _LAST_ENTERED[0] = digest
        for name in ("joblib.externals.loky.reusable_executor", "loky.reusable_executor"):
            if executor := getattr(sys.modules.get(name), "_executor", None):
                executor.shutdown()


def _without_coding(text: str) -> str:
    lines = text.split("\n")
    lines[:2] = ["#" if line.startswith("#") else line for line in lines[:2]]
    return "\n".join(lines)


def _library_identity(module: ModuleType, attribute: str) -> str:
    found = getattr(module, attribute) if attribute else module
    package = sys.modules[package_of(module.__name__)]
    version = getattr(package, "__version__", "")
    file = getattr(sys.modules.get(getattr(found, "__module__", "")) or module, "__file__", None)
    source = Path(file).read_bytes() if file and file.endswith(".py") else b""
    # Without a version, only the files can tell one state of a package from another. A plugin is
    # edited more often than its version is raised.
    if not version or isinstance(found, ModuleType):
        for folder in getattr(package, "__path__", ()):
            source += b"".join(path.read_bytes() for path in sorted(Path(folder).rglob("*.py")))
    return f"version {version} {blake2b(source, digest_size=8).hexdigest()}"


def _local_files(root: Path, module: str) -> list[Path]:
    """The file or the package that an import of `module` would find in `root`."""
    top = root / module.partition(".")[0]
    if not (top / "__init__.py").is_file():
        if top.with_suffix(".py").is_file():
            return [top.with_suffix(".py")]
        if not root.joinpath(f"{module.replace('.', '/')}.py").is_file():
            return []
    return sorted(top.rglob("*.py"))


def _collect(root: Path, files: dict[str, Path]) -> dict[str, str]:
    """These files, and all that they import from beside them."""
    sources: dict[str, str] = {}
    while files:
        name, path = files.popitem()
        sources[name] = importlib.util.decode_source(path.read_bytes())
        for module in imported_modules(ast.parse(sources[name], str(path))):
            found = _by_name(root, module) if package_of(module) != "mcengine" else {}
            files |= {key: file for key, file in found.items() if key not in sources}
    return sources


def _by_name(root: Path, module: str) -> dict[str, Path]:
    return {path.relative_to(root).as_posix(): path for path in _local_files(root, module)}


def installed_sources(module: ModuleType) -> tuple[dict[str, str], str]:
    """The Python files of the package that holds a module, and which of them is the module's."""
    package, file = sys.modules[module.__name__.partition(".")[0]], Path(module.__file__ or "")
    sources: dict[str, Path] = {}
    for folder in getattr(package, "__path__", ()):
        paths = Path(folder).rglob("*.py")
        sources |= {path.relative_to(folder).as_posix(): path for path in paths}
    sources = sources or {file.name: file}
    texts = {
        name: importlib.util.decode_source(path.read_bytes()) for name, path in sources.items()
    }
    return texts, next(name for name, path in sources.items() if path == file)


def local_code(where: str, attribute: str, folder: Path) -> Code | None:
    """From `file.py` or a module beside the grid, without running it. None: it is not there."""
    if where == "__main__":
        raise BadValue("names the running script; in a dict grid, give the object itself")
    try:
        if where.endswith(".py"):
            path = folder / with_home(where)
            return Code(_MAIN, attribute, _collect(path.parent, {f"{_MAIN}.py": path}))
        for root in (folder, Path.cwd()):
            if package_of(where) != "mcengine" and (files := _by_name(root, where)):
                return Code(where, attribute, _collect(root, files))
    except SyntaxError as error:
        place = f"{Path(error.filename or where).name}, line {error.lineno}"
        raise BadValue(
            f"cannot be loaded: {type(error).__name__} in {place}: {error.msg}"
        ) from None
    except (OSError, ValueError) as error:
        raise BadValue(f"cannot be loaded: {type(error).__name__}: {error}") from None
    return None


def installed_code(where: str, attribute: str) -> Code:
    try:
        return Code(
            where, attribute, {}, _library_identity(importlib.import_module(where), attribute)
        )
    except (Exception, SystemExit) as error:
        raise BadValue(f"cannot be loaded: {type(error).__name__}: {error}") from None
