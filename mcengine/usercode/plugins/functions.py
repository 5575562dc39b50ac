"""A function of a plugin file: what it asks for, its hash, and how it is called."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from mcengine.engine.cell import KEYS, Cell
from mcengine.engine.component import Component, Mistake, Option
from mcengine.engine.covariances import covariance_of
from mcengine.usercode.boosting import refused_our_labels
from mcengine.usercode.calls import isolated
from mcengine.usercode.data_files import DataFile
from mcengine.usercode.files import Code
from mcengine.usercode.matrices import matrix_of
from mcengine.usercode.named_files import named_files
from mcengine.usercode.reads import note_named, reads_of

# Given a seed for the global generators, it surrounds a call into users' code.
Enter = Callable[[int], AbstractContextManager[Any]]

# What each kind of function may ask for, beside the keys of the grid.
INPUTS = {
    "model": ("rng",),
    "mechanism": ("rng", "rows", "X", "y", "population"),
    "method": ("rng", "X", "y", "sizes", "counts", "means", "covariance", "estimated_covariance"),
    "metric": ("rule", "population", "X", "y", "scores", "probabilities", "posterior"),
    "claim": (),
}
# The keys that choose components or say how rules are scored are the engine's own business.
_NOT_HANDED_OVER = ("model", "mechanism", "measure", "evaluation", "patterns", "n_test")
GRID_KEYS = tuple(key for key in KEYS if key not in _NOT_HANDED_OVER)
OPTION_PREFIXES = ("model_", "mechanism_", "method_", "test_")
PLAIN_FACTS = ("kind", "name", "digest", "file", "attribute", "doc", "about")


@dataclass(frozen=True)
class Function:
    """All that is known of it without running it."""

    kind: str
    name: str
    digest: str
    # The plugin as the grid names it, and the function's name in that module.
    file: str = field(compare=False)
    attribute: str = field(compare=False)
    code: Code = field(compare=False, repr=False)
    doc: str = field(compare=False)
    asks: tuple[str, ...] = field(compare=False)
    # By option: its default's "value" and "type", or its "path" as seen from the plugin.
    stored_defaults: Mapping[str, Mapping[str, Any]] = field(compare=False)
    # The arguments of its decorator.
    about: Mapping[str, Any] = field(compare=False)
    # The names in its file that it cannot reach. The files that only those open do not count.
    unreached: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @classmethod
    def of_estimator(cls, name: str, digest: str, file: str, code: Code) -> "Function":
        return cls("method", name, digest, file, code.attribute, code, "", ("X", "y"), {}, {})

    @cached_property
    def defaults(self) -> dict[str, Any]:
        folder = Path(self.file).parent
        return {
            name: folder / each["path"] if "path" in each else nested(tuple, each["value"])
            for name, each in self.stored_defaults.items()
        }

    @cached_property
    def types(self) -> dict[str, str | None]:
        """The name of each default's type. A list that the grid sets arrives with that type."""
        return {name: each.get("type") for name, each in self.stored_defaults.items()}


@dataclass(frozen=True)
class UserComponent(Component):
    """A component made of a function. `chosen` holds the options that the grid sets."""

    user_code = True

    function: Function
    chosen: tuple[tuple[str, Any], ...] = ()

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def codes(self) -> set[Code]:
        return {self.function.code}

    @property
    def files(self) -> list[DataFile]:
        data = [value for value in self.options.values() if isinstance(value, DataFile)]
        return data + [file for code in self.codes for file in code.files]

    def reads(self) -> set[tuple[str, str]]:
        """The files that this process has read for it so far, and their digests."""
        unreached = self.function.unreached
        return {read for code in self.codes for read in reads_of(code.digest, unreached)}

    @property
    def facts(self) -> dict[str, Any]:
        function = self.function
        plain = {name: getattr(function, name) for name in PLAIN_FACTS}
        return plain | {"asks": list(function.asks), "defaults": function.stored_defaults}

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(name for name in self.function.asks if name not in INPUTS[self.function.kind])

    @property
    def description(self) -> str:
        first_paragraph = " ".join(self.function.doc.partition("\n\n")[0].split())
        return first_paragraph or f"The {self.kind} {self.name} of {self.function.file}."

    @property
    def in_words(self) -> str:
        """For the middle of a sentence."""
        if not self.function.doc:
            return f"the {self.kind} {self.name} of {self.function.file}"
        return f"“{self.description.removesuffix('.')}”"

    @property
    def declared(self) -> dict[str, Option]:
        return {name: Option(default) for name, default in self.function.defaults.items()}

    @property
    def options(self) -> dict[str, Any]:
        return {**self.function.defaults, **dict(self.chosen)}

    def with_options(self, values: Mapping[str, Any]) -> Self:
        defaults, merged = self.function.defaults, {**dict(self.chosen), **values}
        changed = [(name, value) for name, value in merged.items() if value != defaults[name]]
        return replace(self, chosen=tuple(sorted(changed)))

    @cached_property
    def stored_name(self) -> str:
        return f"{self.title}@{self.function.digest}"

    def asks(self, *names: str) -> bool:
        return any(name in self.function.asks for name in names)

    @contextmanager
    def enter(self, seed: int) -> Iterator[Callable[..., Any]]:
        """Gives the function. Whatever goes wrong inside is told with the function's name."""
        function = self.function
        try:
            with isolated(function.code, self.stored_name, seed) as module:
                found = getattr(module, function.attribute)
                named = partial(named_files, [found, self.settings])
                note_named(function.code.digest, function.attribute, self.stored_name, named)
                yield _with_fresh_defaults(found, function.types)
        except (Mistake, Raised) as error:
            if getattr(error, "__notes__", None):  # a function that this one called has told it
                raise
            raise _told(Mistake(f"{self.kind} {self.name} in {function.file}: {error}")) from error
        except (Exception, SystemExit) as error:
            line = function.code.line_of(error)
            where = f"{function.file}, line {line}" if line else function.file
            cause = function.code.without_module_name(f"{type(error).__name__}: {error}")
            if refused_our_labels(error):
                cause = "XGBoost's refusal of the label −1: give it y > 0 in place of y"
            raise _told(Raised(f"{self.kind} {self.name} in {where}, raised {cause}")) from error

    def arguments(self, cell: Cell) -> dict[str, Any]:
        """The keys that it asks for, and its options, for one call that may change them."""
        found = {key: _key_value(cell, key) for key in self.keys}
        for name, value in self.chosen:
            value = value.path() if isinstance(value, DataFile) else value
            kind = self.function.types[name]
            value = nested(list, value) if kind == "list" else value
            found[name] = np.array(value) if kind == "ndarray" else value
        return found


def _with_fresh_defaults(
    function: Callable[..., Any], types: Mapping[str, str | None]
) -> Callable[..., Any]:
    """Python keeps one default for all calls, so `w *= 2` would reach the next repetition."""
    if not (names := [name for name, kind in types.items() if kind in ("list", "ndarray")]):
        return function
    parameters = inspect.signature(function).parameters
    defaults = {name: parameters[name].default for name in names}
    return lambda **arguments: function(**deepcopy(defaults) | arguments)


def nested(container: type, value: Any) -> Any:
    """The value with every list or tuple in it turned into this container."""
    if isinstance(value, list | tuple):
        return container(nested(container, each) for each in value)
    return value


class Raised(Exception):
    """Users' code raised an error of its own."""


def error_text(error: BaseException) -> str:
    told = isinstance(error, Mistake | Raised)
    return str(error) if told else f"{type(error).__name__}: {error}"


def _told(error: Exception) -> Exception:
    error.add_note("The fault lies in a plugin.")
    return error


def _key_value(cell: Cell, key: str) -> Any:
    """As users' code gets it. None if the key does not apply to the cell."""
    if key == "covariance" and cell.covariance:
        return matrix_of(covariance_of(cell))
    if (value := getattr(cell, key)) is None:
        return cell.model.implied(cell).get(key)
    return np.array(value) if isinstance(value, tuple) else value
