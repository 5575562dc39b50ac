"""Users' code: finding it, naming it by its content, and importing it on any machine."""

import ast
import importlib
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache, partial
from hashlib import blake2b
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from mcengine.errors import BadValue
from mcengine.usercode import reads
from mcengine.usercode.data_files import DataFile
from mcengine.usercode.helpers import (
    confirm,
    imported_modules,
    imported_packages,
    python_files,
    text_of,
)
from mcengine.usercode.modules import Imports, package_of, take_packages
from mcengine.usercode.named_files import named_at_import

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

    def texts(self, module: ModuleType) -> tuple[str, list[str]]:
        """That of one of its modules, and those of its other files."""
        file = Path(module.__file__ or "")
        if self.sources:
            texts, name = dict(self.sources), file.relative_to(self._unpacked()).as_posix()
            name = name.replace(self._main, _MAIN) if self.module == _MAIN else name
        else:
            folders = getattr(sys.modules[package_of(module.__name__)], "__path__", ())
            texts = {path.as_posix(): text_of(path) for path in python_files(folders) or [file]}
            name = file.as_posix()
        return texts.pop(name), [texts[key] for key in sorted(texts)]

    def is_main(self, filename: str) -> bool:
        return Path(filename).stem == self._main.rpartition(".")[2]

    def line_of(self, error: BaseException) -> int | None:
        """The last line of its main file that the error passed through."""
        frames = reversed(traceback.extract_tb(error.__traceback__))
        return next((frame.lineno for frame in frames if self.is_main(frame.filename)), None)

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
        if not (own := reads.IMPORTED.get(self.digest)):
            path = [self._unpacked()] if self.sources else []
            own = reads.IMPORTED[self.digest] = Imports({*self.packages, *self.helpers}, path)
        with own.visible(), reads.watched(self.digest, self.is_main):
            if own.main is None:
                module = self._import()
                confirm(self.helpers)
                named = partial(named_at_import, self.sources.values())
                reads.note_named(self.digest, "", self.digest, named)
                own.main = module
            yield own.main

    def _import(self) -> ModuleType:
        importlib.invalidate_caches()
        if not self.library:
            return importlib.import_module(self._main)
        key = self.module, self.attribute
        if _VERIFIED.get(key, self.library) != self.library:
            # This process holds an earlier state of the library, and the files hold another.
            take_packages({package_of(self.module)})
            del _VERIFIED[key]
        module = importlib.import_module(self._main)
        if key not in _VERIFIED:
            _VERIFIED[key] = library_identity(module, self.attribute)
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


def library_identity(module: ModuleType, attribute: str) -> str:
    found = getattr(module, attribute) if attribute else module
    package = sys.modules[package_of(module.__name__)]
    version = getattr(package, "__version__", "")
    file = getattr(sys.modules.get(getattr(found, "__module__", "")) or module, "__file__", None)
    files = [Path(file)] if file and file.endswith(".py") else []
    # Without a version, only the files can tell one state of a package from another. A plugin is
    # edited more often than its version is raised.
    if not version or not attribute:
        files += python_files(getattr(package, "__path__", ()))
    source = b"".join(map(Path.read_bytes, files))
    return f"version {version} {blake2b(source, digest_size=8).hexdigest()}"


def _local_files(root: Path, module: str) -> dict[str, Path]:
    """The file or the package that an import of `module` would find in `root`, by relative path."""
    top, found = root / package_of(module), []
    if top.with_suffix(".py").is_file() and not (top / "__init__.py").is_file():
        found = [top.with_suffix(".py")]
    elif (top / "__init__.py").is_file() or (root / f"{module.replace('.', '/')}.py").is_file():
        found = python_files([top])
    return {path.relative_to(root).as_posix(): path for path in found if top.name != "mcengine"}


def _collect(root: Path, files: dict[str, Path]) -> dict[str, str]:
    """These files, and all that they import from beside them."""
    sources: dict[str, str] = {}
    while files:
        name, path = files.popitem()
        sources[name] = text_of(path)
        for module in imported_modules(ast.parse(sources[name], str(path))):
            files |= {k: file for k, file in _local_files(root, module).items() if k not in sources}
    return sources


def find_code(where: str, attribute: str, folder: Path) -> Code:
    """A file, a module beside the grid, or else an installed one. None of it is run."""
    if where == "__main__":
        raise BadValue("names the running script; in a dict grid, give the object itself")
    try:
        if where.endswith(".py"):
            return Code(
                _MAIN, attribute, _collect(Path(where).parent, {f"{_MAIN}.py": Path(where)})
            )
        found = (_collect(root, _local_files(root, where)) for root in (folder, Path.cwd()))
        return Code(where, attribute, next(filter(None, found), {}))
    except SyntaxError as error:
        place = f"{Path(error.filename or where).name}, line {error.lineno}"
        raise BadValue(
            f"cannot be loaded: {type(error).__name__} in {place}: {error.msg}"
        ) from None
    except (OSError, ValueError) as error:
        raise BadValue(f"cannot be loaded: {type(error).__name__}: {error}") from None


@lru_cache(maxsize=256)
def library_versions(codes: frozenset[Code]) -> dict[str, str]:
    """Of the libraries that the codes import, by distribution. It runs none of the code."""
    names = {name for code in codes for each in code.imports for name in _owners().get(each, ())}
    return {name: metadata.version(name) for name in sorted(names)}


# It reads the list of files of every installed library.
_owners = lru_cache(maxsize=1)(metadata.packages_distributions)
