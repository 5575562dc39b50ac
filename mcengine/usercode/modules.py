"""Each piece of users' code imports its own modules, and they are visible only while it runs.

So two files may each have a `helper`, and a module that a notebook imported before an edit is never
taken for the edited one.
"""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType
from typing import Any

from mcengine.usercode.reads import is_installed


def is_users(module: object) -> bool:
    """Whether a module comes from files that are not installed."""
    attributes = getattr(module, "__dict__", {})  # a lazy module must not be asked
    places = [attributes["__file__"]] if attributes.get("__file__") else attributes.get("__path__")
    return any(not is_installed(str(place)) for place in places or ())


def package_of(name: str) -> str:
    return name.partition(".")[0]


def take_packages(packages: Collection[str]) -> dict[str, ModuleType]:
    """Out of `sys.modules`."""
    if sys.modules.keys().isdisjoint(packages):
        return {}
    return _take(name for name in list(sys.modules) if package_of(name) in packages)


def _take(names: Iterable[str]) -> dict[str, ModuleType]:
    """A package with compiled modules stays, since it cannot be imported twice."""
    found = {name: sys.modules[name] for name in names if name in sys.modules}
    compiled = {
        package_of(name)
        for name, module in found.items()
        if str(getattr(module, "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES))
    }
    return {name: sys.modules.pop(name) for name in found if package_of(name) not in compiled}


@dataclass
class Imports:
    """What one piece of code has added to `sys.modules`, and to both ends of `sys.path`."""

    packages: set[str]
    path_start: list[str]
    path_end: list[str] = field(default_factory=list)
    modules: dict[str, ModuleType] = field(default_factory=dict)
    # What its import gave.
    main: Any = None
    _depth: int = 0

    @contextmanager
    def visible(self) -> Iterator[None]:
        with self._swapped() if not self._depth else nullcontext():
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    @contextmanager
    def _swapped(self) -> Iterator[None]:
        hidden, path = take_packages(self.packages), sys.path.copy()
        sys.modules.update(self.modules)
        known = sys.modules.copy()
        sys.path[:] = [*self.path_start, *path, *self.path_end]
        try:
            yield
        finally:
            added = sys.modules.keys() - known if len(sys.modules) != len(known) else ()
            new = [name for name in added if is_users(sys.modules[name])]
            self.modules = _take([*self.modules, *new])
            self.packages.update(map(package_of, self.modules))
            sys.modules.update(hidden)
            self._restore(path)

    def _restore(self, path: list[str]) -> None:
        starts = range(len(sys.path))
        first = next((i for i in starts if sys.path[i : i + len(path)] == path), len(sys.path))
        self.path_start = list(dict.fromkeys(sys.path[:first]))
        self.path_end = list(dict.fromkeys(sys.path[first + len(path) :]))
        # A library stays imported, and so needs what it has added.
        added = [*self.path_start, *self.path_end]
        sys.path[:] = path + [e for e in added if e not in path and is_installed(str(e))]
