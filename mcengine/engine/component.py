"""The one shape of models, mechanisms, methods, metrics and claims: a name and frozen options."""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, ClassVar, NoReturn, Self, TypeVar, get_args

_Class = TypeVar("_Class", bound=type)
# In a stored name, a longer list stands as its hash. It enters cell ids, so it may not change.
_LONGEST_LIST = 20


class Mistake(ValueError):
    """Users' code broke its contract. The text names the function and what was expected."""


@dataclass(frozen=True)
class Option:
    """The type of the default is the option's type."""

    default: Any
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    # The grid must give it, so its default only shows its type.
    required: bool = False
    # For an option that is no axis: turns what the grid holds into its one value.
    read: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Component:
    """The public fields of a built-in component are its options in a grid."""

    kind: ClassVar[str]
    # Whether it runs users' code.
    user_code: ClassVar[bool] = False

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def description(self) -> str:
        """What the report says of it."""
        raise NotImplementedError

    @property
    def declared(self) -> dict[str, Option]:
        return {
            each.name: each.metadata.get("option")
            or Option(each.default, each.metadata.get("range"), get_args(each.type))
            for each in fields(self)
            if not each.name.startswith("_")
        }

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declared}

    @property
    def settings(self) -> Mapping[str, Any]:
        """The options, and whatever else the grid hands it by name."""
        return self.options

    def with_options(self, values: Mapping[str, Any]) -> Self:
        return replace(self, **values)

    def loaded(self, inputs: Any) -> Self:
        """With the files that its options name read through the grid's `Inputs`."""
        return self

    @property
    def files(self) -> Collection[Any]:
        """The data files that a worker must have before it can use this component."""
        return ()

    @property
    def facts(self) -> dict[str, Any]:
        """What a results folder records beside the options, in values that JSON can hold."""
        return {}

    def restored(self, facts: Mapping[str, Any]) -> Self:
        """With recorded `facts` in place of what `loaded` reads. It serves a report, not a run."""
        return self

    def unused_options(self) -> tuple[str, ...]:
        """Options that mean nothing beside the values of the others."""
        return ()

    @cached_property
    def title(self) -> str:
        """The name, with the options that differ from their defaults."""
        return self.title_without(())

    def title_without(self, hidden: Collection[str], shown: Collection[str] = ()) -> str:
        """The settings in `shown` appear even where they have their default."""
        declared = self.declared
        changed = [
            f"{name}={option_text(value)}"
            for name, value in sorted(self.settings.items())
            if name not in hidden
            and (name in shown or (name in declared and value != declared[name].default))
        ]
        return f"{self.name}({', '.join(changed)})" if changed else self.name

    @cached_property
    def stored_name(self) -> str:
        """What the rows store: the title, and for users' code `@` and a hash of that code."""
        return self.title

    def stored_as(self, name: str) -> Self:
        """A copy under the name that a folder's rows have, whatever today's defaults would give."""
        vars(renamed := copy(self))["stored_name"] = name
        return renamed

    @property
    def stream_name(self) -> str:
        """Its part in the name of the random streams."""
        return self.title

    @property
    def in_words(self) -> str:
        """The description, unless an option makes it untrue."""
        return self.description


def option_text(value: Any) -> str:
    if isinstance(value, tuple | list):
        text = f"[{', '.join(map(option_text, value))}]"
        if len(value) <= _LONGEST_LIST:
            return text
        digest = blake2b(text.encode(), digest_size=8).hexdigest()
        return f"[{option_text(value[0])}, … {len(value)} values #{digest}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and not value.isidentifier():
        return repr(value)  # so that no text can pass for a number or for two options
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def sealed(cls: _Class) -> _Class:
    """For a value that evaluators have formulas for.

    A subclass could draw or predict in another way and still be scored by those formulas.
    """

    def refuse(_: type, /, **options: object) -> NoReturn:
        raise TypeError(f"{cls.__name__} cannot be subclassed: its formulas would no longer hold")

    setattr(cls, "__init_subclass__", classmethod(refuse))  # noqa: B010
    return cls
