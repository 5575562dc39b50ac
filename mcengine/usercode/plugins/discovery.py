"""Reading a plugin: from its code to its components. This runs the code."""

import inspect
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

import numpy as np

from mcengine.errors import BadValue
from mcengine.messages import nearest
from mcengine.usercode.calls import isolated
from mcengine.usercode.code_hash import Reach
from mcengine.usercode.files import Code, library_identity
from mcengine.usercode.helpers import digest_of, find_helpers
from mcengine.usercode.live import MARK, MARKED, LiveCode
from mcengine.usercode.modules import package_of
from mcengine.usercode.plugins.claim import UserClaim
from mcengine.usercode.plugins.data import UserMechanism, UserModel
from mcengine.usercode.plugins.functions import (
    GRID_KEYS,
    INPUTS,
    OPTION_PREFIXES,
    Function,
    UserComponent,
    error_text,
)
from mcengine.usercode.plugins.method import UserMethod
from mcengine.usercode.plugins.metric import UserMetric
from mcengine.usercode.reads import is_copy, start_generation

COMPONENTS: dict[str, type[UserComponent]] = {
    kind.kind: kind for kind in (UserModel, UserMechanism, UserMethod, UserMetric, UserClaim)
}


def describe(code: Code, file: str) -> list[UserComponent]:
    """Its marked functions, whose code now knows its helpers."""
    with _loaded(code, file) as loaded:
        marked = dict(_marked(loaded))
        functions = [_describe(loaded, file, *entry) for entry in marked.items()]
        problems = list(_lost(loaded.module, list(marked.values())))
    problems += [
        f"{each.kind} {each.name} {problem}"
        for each in functions
        for parameter in inspect.signature(marked[each.attribute]).parameters.values()
        for problem in _problems(each.kind, parameter)
    ]
    if problems:
        raise BadValue("has mistakes:\n    " + "\n    ".join(problems))
    if not functions:
        raise BadValue(
            "has no marked function; put @plugin.model, @plugin.mechanism, @plugin.method, "
            "@plugin.metric or @plugin.claim above yours"
        )
    return [COMPONENTS[each.kind](each) for each in functions]


def describe_estimator(code: Code, file: str, name: str) -> Function:
    with _loaded(code, file) as loaded:
        code, attribute = loaded.code, code.attribute
        getattr(loaded.module, attribute)
        installed = not (code.sources or code.helpers)
        digest = (
            code.digest if installed else loaded.reach(loaded.module.__name__).digest(attribute)
        )
    return Function.of_estimator(name, digest, file, code)


@dataclass
class _Loaded:
    code: Code
    module: ModuleType
    # The texts of its helpers.
    outside: list[str]
    _reaches: dict[str, Reach] = field(default_factory=dict)

    def reach(self, home: str) -> Reach:
        """Of one of its modules."""
        if home not in self._reaches:
            source, others = self.code.texts(sys.modules[home])
            self._reaches[home] = Reach(source, [*others, *self.outside])
        return self._reaches[home]


@contextmanager
def _loaded(code: Code, file: str) -> Iterator[_Loaded]:
    """Imports it anew. Its helpers are known only then, since it may add to `sys.path`."""
    start_generation()
    try:
        with isolated(code, file, 0) as module:
            helpers = (
                {} if isinstance(code, LiveCode) else find_helpers(code.imports, code.packages)
            )
            if not (code.sources or code.library):
                code = replace(code, library=library_identity(module, code.attribute))
        code = replace(code, helpers={name: digest_of(texts) for name, texts in helpers.items()})
        # A plugin that is named as a module may itself be a helper.
        helpers.pop(package_of(code.module), None)
        with isolated(code, file, 0) as module:
            yield _Loaded(code, module, [text for texts in helpers.values() for text in texts])
    except (Exception, SystemExit) as error:
        where = f"line {line}: " if (line := code.line_of(error)) else ""
        cause = code.without_module_name(error_text(error))
        if isinstance(error, OSError) and is_copy(str(error.filename)):
            cause = (
                "it opens a file beside itself, but it runs from a copy. Name the file in an "
                'option whose default is a Path, as in data=Path("data.csv")'
            )
        raise BadValue(f"cannot be loaded: {where}{cause}") from None


def _marked(loaded: _Loaded) -> Iterator[tuple[str, Any]]:
    """Not those that it only imports from another plugin."""
    package, seen = package_of(loaded.module.__name__), set()
    for attribute, value in list(vars(loaded.module).items()):
        if inspect.isfunction(value) and hasattr(value, MARK) and value not in seen:
            seen.add(value)
            if isinstance(loaded.code, LiveCode) or package_of(value.__module__) == package:
                yield attribute, value


def _describe(loaded: _Loaded, file: str, attribute: str, function: Any) -> Function:
    code, (kind, about) = loaded.code, getattr(function, MARK)
    name = function.__name__ if function.__name__.isidentifier() else attribute
    parameters = inspect.signature(function).parameters.values()
    defaults = {
        each.name: stored
        for each in parameters
        if each.default is not each.empty and (stored := _stored_default(each.default, code))
    }
    # A default may come from a file that was read at import, which the code does not show.
    values = json.dumps([each["value"] for each in defaults.values() if "value" in each])
    unreached: frozenset[str] = frozenset()
    if isinstance(code, LiveCode):
        digest = code.library[:8]
    else:
        digest = (reach := loaded.reach(function.__module__)).digest(name, values)
        if function.__module__ == loaded.module.__name__:
            unreached = reach.unreached(name)
    asks = tuple(each.name for each in parameters if each.default is each.empty)
    doc = inspect.getdoc(function) or ""
    return Function(
        kind, name, digest, file, attribute, code, doc, asks, defaults, about, unreached
    )


def _lost(module: ModuleType, found: list[Any]) -> Iterator[str]:
    """A claim that is lost would go unjudged without a word."""
    marks = {id(getattr(function, MARK)) for function in found}
    for function in vars(module).get(MARKED, ()):
        if id(getattr(function, MARK)) not in marks:
            yield (
                f"{getattr(function, MARK)[0]} {function.__name__} is defined twice, or hidden by "
                "a decorator above it; give each function a name of its own at the top of the "
                "file, and put mcengine's decorator first"
            )


def _problems(kind: str, parameter: inspect.Parameter) -> Iterator[str]:
    name, choices = parameter.name, (*INPUTS[kind], *GRID_KEYS)
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        yield f"has the parameter {parameter}; name each input, since they are filled by name"
    elif kind == "claim" and (name == "covariance" or isinstance(parameter.default, PurePath)):
        yield f"asks for {name}, but a claim gets no matrices or files; use a key instead"
    elif parameter.default is not parameter.empty:
        if name in INPUTS[kind]:
            yield f"gives {name} a default, which makes it an option; remove the default"
        elif isinstance(parameter.default, list | tuple) and any(
            isinstance(each, PurePath) for each in parameter.default
        ):
            yield f"has several files in {name}; give each an option, so that they are tracked"
        elif name in ("name", "estimator", "label"):
            yield f"has the option {name}, a word that the grid uses itself; rename it"
    elif name not in choices and not (kind == "claim" and name.startswith(OPTION_PREFIXES)):
        guess = nearest(name, choices)
        yield (
            f"asks for {name}, which is not known: "
            + (f"{guess} " if guess.endswith("?") else "")
            + f"A {kind} may ask for {', '.join(dict.fromkeys(choices))}. "
            "Give the parameter a default to make it an option."
        )


def _stored_default(value: Any, code: Code) -> dict[str, Any] | None:
    """None for a default that no grid could replace, such as a function."""
    if isinstance(value, PurePath):
        return {"path": code.original_path(Path(value)).as_posix()}
    plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return {"value": plain, "type": type(value).__name__} if _is_plain(plain) else None


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, bool | int | float | str | None)
