"""Live objects: the functions and estimators of a notebook or a script, given in a dict grid.

They travel as pickles that hold the user's functions and classes themselves. They count by all that
such a pickle holds: the instructions, the defaults, and the values of the globals that they use.
Comments, docstrings, line numbers and the number of the notebook's cell do not count.
"""

import dataclasses
import dis
import functools
import io
import marshal
import pickle
import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from mcengine.engine.component import Mistake
from mcengine.usercode.data_files import DataFile
from mcengine.usercode.files import Code
from mcengine.usercode.modules import is_users, package_of
from mcengine.usercode.reads import is_installed

# The attribute under which a decorator leaves the function's kind and its own arguments.
MARK = "_mcengine_plugin"
# The global of a module in which the decorators list all that they have marked there.
MARKED = "_mcengine_marked"
# Wording, places in a file, and what Python fills in when it is first needed.
_IGNORED = {MARK, MARKED, "__doc__", "__module__", "__firstlineno__", "__dict__", "__weakref__"}
_IGNORED |= {"__slotnames__", "__annotations__", "_abc_impl", "__warningregistry__"}
_IGNORED |= {"__builtins__", "__spec__", "__loader__", "__file__", "__cached__", "__path__"}
_CACHED = type(functools.cache(int))
# Each process has its own. A copy of the environment would put secrets into the results folder. A
# copy of a global generator, as in SciPy's `norm`, would escape the seeding and differ by kernel.
_OF_THE_PROCESS = {
    id(pkgutil.resolve_name(name)): name
    for name in ("os:environ", "numpy.random.mtrand:_rand", "random:_inst")
}
_LONGEST_TEXT = 300
_PICKLE = "object.pickle"


@dataclass(frozen=True, kw_only=True, eq=False)
class LiveCode(Code):
    """A module that holds one object, under `attribute`. Its `library` is the object's hash."""

    payload: DataFile
    # The object in a few words, and the file or the notebook that it comes from.
    text: str
    origin: str
    filenames: frozenset[str] = field(repr=False)
    libraries: frozenset[str]
    is_marked: bool
    has_fit: bool

    @cached_property
    def digest(self) -> str:
        """Of the pickle, whose classes are shared only with the objects of the same grid."""
        return self.payload.digest

    @cached_property
    def imports(self) -> set[str]:
        return {"cloudpickle", *self.libraries} - sys.stdlib_module_names - {"mcengine"}

    @cached_property
    def packages(self) -> set[str]:
        """The user's modules that it imports when it is called, which are read from their files."""
        return {name for name in self.libraries if is_users(sys.modules.get(name))} - {"__main__"}

    @property
    def files(self) -> tuple[DataFile, ...]:
        return (self.payload,)

    def is_main(self, filename: str) -> bool:
        return filename in self.filenames

    def _import(self) -> ModuleType:
        module = ModuleType(self.module)
        setattr(module, self.attribute, pickle.loads(self.payload.path().read_bytes()))
        return module


def frozen(value: Any, grid: str) -> LiveCode:
    """The object as it is now. `grid` is a text that no other reading of a grid has."""
    content = _Content()
    with ExitStack() as stack:
        # A clone copies the global generator along with a SciPy distribution among its parameters.
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(0)  # noqa: NPY002
        value = unfitted(value)
    fingerprint = content.hash(value)
    origin = next(iter(content.origins.values()), "the grid")
    name = getattr(value, "__name__", "")
    return LiveCode(
        "live",
        name if name.isidentifier() else type(value).__name__,
        {},
        fingerprint,
        payload=DataFile.holding(_pickled(value, content.modules, grid), _PICKLE),
        text=name or " ".join(re.sub(r" at 0x\w+", "", repr(value)).split())[:_LONGEST_TEXT],
        origin=origin,
        filenames=frozenset(file for file, each in content.origins.items() if each == origin),
        libraries=frozenset(content.libraries),
        is_marked=isinstance(value, FunctionType) and hasattr(value, MARK),
        has_fit=hasattr(value, "fit"),
    )


def to_bytes(code: LiveCode) -> bytes:
    """For a results folder, from which `replay` and a later run can take the object."""
    fields = {each.name: getattr(code, each.name) for each in dataclasses.fields(code)}
    return pickle.dumps(
        (sys.implementation.cache_tag, fields | {"payload": code.payload.content()})
    )


def from_bytes(content: bytes) -> LiveCode:
    python, fields = pickle.loads(content)
    if python != sys.implementation.cache_tag:
        raise Mistake(f"it was stored by another Python, {python}")
    return LiveCode(**fields | {"payload": DataFile.holding(fields["payload"], _PICKLE)})


def unfitted(value: Any) -> Any:
    """A scikit-learn estimator without what it has learnt. Anything else is returned as it is."""
    if isinstance(value, type) or not hasattr(value, "__sklearn_clone__"):
        return value
    return value.__sklearn_clone__()


def _pickled(value: Any, modules: set[ModuleType], grid: str) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, each: Any) -> Any:
            if name := _OF_THE_PROCESS.get(id(each)):
                return pkgutil.resolve_name, (name,)
            if isinstance(each, _CACHED) and not _in_library(each):
                return _cached_again, (each.__wrapped__, each.cache_parameters())
            if type(each) is cached_property:  # In Python 3.11 it holds a lock.
                return cached_property, (each.func,), {"attrname": each.attrname}
            if isinstance(each, CodeType):  # cloudpickle would drop the name of its file
                return marshal.loads, (marshal.dumps(each),)
            if isinstance(each, np.ufunc) and (home := next(_holders(each), None)):
                # It knows no module, and pickle may take the notebook for that.
                return pkgutil.resolve_name, (f"{home}:{each.__name__}",)
            reduced = super().reducer_override(each)
            if isinstance(each, type) and reduced is not NotImplemented and len(reduced) > 2:
                # Under cloudpickle's own id, loading the class here would overwrite the user's.
                *start, _, extra = reduced[1]
                return reduced[0], (*start, f"{grid}:{id(each)}", extra), *reduced[2:]
            return reduced

    with ExitStack() as stack:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def _holders(function: np.ufunc) -> Iterator[str]:
    """The modules of libraries that have it under its name."""
    for name, module in list(sys.modules.items()):
        holds = getattr(module, "__dict__", {}).get(function.__name__) is function
        if holds and _is_library(module) and package_of(name) != "mcengine":
            yield name


def _cached_again(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _home(value: Any) -> ModuleType | None:
    return sys.modules.get(getattr(value, "__module__", None) or "")


def _version(module: ModuleType) -> tuple[str, bytes]:
    """Of a library, with the file of one of its modules, which may change under one version."""
    package, file = package_of(module.__name__), getattr(module, "__file__", None) or ""
    if package in sys.stdlib_module_names or module.__name__.startswith("mcengine.usercode"):
        return "", b""
    version = str(getattr(sys.modules.get(package), "__version__", ""))
    return version, Path(file).read_bytes() if file.endswith(".py") else b""


def _is_library(module: ModuleType | None) -> bool:
    return module is not None and _is_importable(module) and not is_users(module)


def _is_importable(module: ModuleType) -> bool:
    return module.__name__ != "__main__" and sys.modules.get(module.__name__) is module


def _in_library(value: Any) -> bool:
    """Whether a worker finds this function or class by its name."""
    found: Any = _home(value)
    if not _is_library(found):
        return False
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value or value.__module__ == "builtins"


class _Content:
    """Hashes an object, and notes where its parts come from."""

    def __init__(self) -> None:
        self.modules: set[ModuleType] = set()
        self.libraries: set[str] = set()
        # By the name under which the user's code was compiled: where the user finds that code.
        self.origins: dict[str, str] = {}
        # The objects are kept, so that no other can take their ids.
        self._seen: dict[int, tuple[int, Any]] = {}

    def hash(self, value: Any) -> str:
        if value is None or value is ... or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if name := _OF_THE_PROCESS.get(id(value)):
            return name
        if type(value) in (bytes, bytearray):
            return blake2b(value, digest_size=8).hexdigest()
        if type(value) not in (tuple, frozenset, CodeType):
            if id(value) in self._seen:
                return f"#{self._seen[id(value)][0]}"
            self._seen[id(value)] = len(self._seen), value
        parts = [self.hash(each) for each in self._parts(value)]
        parts = sorted(parts) if isinstance(value, set | frozenset) else parts
        return blake2b(ascii([type(value).__name__, parts]).encode(), digest_size=8).hexdigest()

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (tuple, list, set, frozenset, dict):
            yield from value.items() if isinstance(value, dict) else value
        elif isinstance(value, CodeType):
            yield from self._of_code(value)
        elif isinstance(value, ModuleType):
            self._note(value)
            yield value.__name__
            yield from () if _is_library(value) else _members(value)
        elif isinstance(value, FunctionType | type | _CACHED) and _in_library(value):
            self._note(home := sys.modules[value.__module__])
            yield value.__module__, value.__qualname__, _version(home)
        elif isinstance(value, FunctionType):
            self._note(_home(value))
            yield from self._of_function(value)
        elif isinstance(value, type):
            self._note(_home(value))
            yield value.__name__, type(value), value.__bases__, *_members(value)
        elif type(value) is cached_property:
            yield value.func
        else:
            yield from (value.__wrapped__,) if isinstance(value, _CACHED) else _reduced(value)

    def _note(self, module: ModuleType | None) -> None:
        if module and _is_library(module):
            self.libraries.add(package_of(module.__name__))
        elif module and _is_importable(module):
            self.modules.add(module)

    def _of_code(self, code: CodeType) -> Iterator[Any]:
        yield code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
        yield code.co_names, code.co_varnames, code.co_freevars, code.co_exceptiontable
        for each in dis.get_instructions(code):
            if each.opname == "IMPORT_NAME":
                self.libraries.add(package_of(each.argval))
            constant = each.opcode in dis.hasconst
            yield each.opname, code.co_consts[each.arg or 0] if constant else each.arg

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        code = function.__code__
        if not _is_library(_home(function)):
            file = function.__globals__.get("__file__")
            self.origins[code.co_filename] = Path(file).name if file else "the notebook"
        yield function.__name__, code, *_members(function)
        first, names = code.co_firstlineno, function.__globals__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        used = [(name, line, names[name]) for name, line in _globals_of(code) if name in names]
        used += [(name, first, cell) for name, cell in cells]
        used += [("a default", first, (function.__defaults__, function.__kwdefaults__))]
        for name, line, value in used:
            try:
                yield name, self.hash(value)
            except (TypeError, pickle.PicklingError) as error:
                if is_installed(code.co_filename):  # The user's own line says more.
                    raise
                place = f"line {line} of {function.__name__} uses {name}"
                raise Mistake(f"{place}, which cannot be copied: {error}") from None


def _globals_of(code: CodeType) -> Iterator[tuple[str, int]]:
    """The globals that it may read, and their lines."""
    for each in dis.get_instructions(code):
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield each.argval, (each.positions and each.positions.lineno) or code.co_firstlineno
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_of(constant)


def _members(owner: Any) -> list[tuple[str, Any]]:
    return [(name, each) for name, each in sorted(vars(owner).items()) if name not in _IGNORED]


def _reduced(value: Any) -> Iterator[Any]:
    """What a pickle would hold of it."""
    import cloudpickle

    reduce = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        if _home(value) and not _is_library(_home(value)):
            raise TypeError(f"can send this {type(value).__name__} by its name alone")
        yield getattr(value, "__module__", None), reduced
    else:
        yield from (tuple(each) if isinstance(each, Iterator) else each for each in reduced)
