"""Reading a plugin: from its file to a plain description, and from that to components.

Only the first step runs its code. The description is stored with the results.
"""

import inspect
import json
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

import numpy as np

from mcengine.engine.component import Mistake
from mcengine.errors import BadValue
from mcengine.messages import nearest
from mcengine.usercode.calls import isolated
from mcengine.usercode.code_hash import reach_digest
from mcengine.usercode.files import Code, installed_sources
from mcengine.usercode.helpers import digest_of, find_helpers, imported_packages
from mcengine.usercode.plugins.claim import UserClaim
from mcengine.usercode.plugins.data import UserMechanism, UserModel
from mcengine.usercode.plugins.functions import (
    GRID_KEYS,
    INPUTS,
    OPTION_PREFIXES,
    Function,
    UserComponent,
)
from mcengine.usercode.plugins.method import UserMethod
from mcengine.usercode.plugins.metric import UserMetric

# The attribute under which a decorator leaves the function's kind and its own arguments.
MARK = "_mcengine_plugin"
# The global of a module in which the decorators list all that they have marked there.
MARKED = "_mcengine_marked"
COMPONENTS: dict[str, type[UserComponent]] = {
    kind.kind: kind for kind in (UserModel, UserMechanism, UserMethod, UserMetric, UserClaim)
}


def describe(code: Code, file: str) -> tuple[Code, list[dict[str, Any]]]:
    """The code with its helpers, and its marked functions as JSON can hold them."""
    try:
        with isolated(code, file, 0):
            helpers = _helpers(code)
        code = replace(code, helpers={name: digest_of(texts) for name, texts in helpers.items()})
        helpers.pop(code.module.partition(".")[0], None)
        outside = [text for texts in helpers.values() for text in texts]
        with isolated(code, file, 0) as module:
            marked = list(_marked(module))
            described = [_describe(code, module, outside, *entry) for entry in marked]
            problems = list(_lost(module, [function for _, function in marked]))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if code.is_main(frame.filename)]
        where = f"line {lines[-1]}: " if lines else ""
        cause = str(error) if isinstance(error, Mistake) else f"{type(error).__name__}: {error}"
        if isinstance(error, OSError) and "mcengine-" in cause:
            cause = (
                "it opens a file beside itself, but it runs from a copy. Name the file in an "
                'option whose default is a Path, as in data=Path("data.csv")'
            )
        raise BadValue(f"cannot be loaded: {where}{cause}") from None
    if not described and not problems:
        raise BadValue(
            "has no marked function; put @plugin.model, @plugin.mechanism, @plugin.method, "
            "@plugin.metric or @plugin.claim above yours"
        )
    problems += [problem for each in described for problem in each.pop("problems")]
    if problems:
        raise BadValue("has mistakes:\n    " + "\n    ".join(problems))
    return code, described


def _helpers(code: Code) -> dict[str, list[str]]:
    """A plugin that is named as a module may itself be one."""
    own = {Path(name).parts[0].removesuffix(".py") for name in code.sources}
    return find_helpers(imported_packages(code.sources.values() or [f"import {code.module}"]), own)


def _marked(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Not those that it only imports from another plugin."""
    package, seen = module.__name__.partition(".")[0], set()
    for attribute, value in list(vars(module).items()):
        own = inspect.isfunction(value) and value.__module__.partition(".")[0] == package
        if own and hasattr(value, MARK) and value not in seen:
            seen.add(value)
            yield attribute, value


def _describe(
    code: Code, module: ModuleType, outside: list[str], attribute: str, function: Any
) -> dict[str, Any]:
    kind, about = getattr(function, MARK)
    name = function.__name__ if function.__name__.isidentifier() else attribute
    if code.sources:
        sources, home = dict(code.sources), code.file_of(function.__module__)
    else:
        sources, home = installed_sources(sys.modules[function.__module__])
    source = sources.pop(home)
    parameters = inspect.signature(function).parameters.values()
    defaults = {
        each.name: stored
        for each in parameters
        if each.default is not each.empty and (stored := _stored_default(each.default, code))
    }
    problems = [problem for each in parameters for problem in _problems(kind, each)]
    # A default may come from a file that was read at import, which the code does not show.
    values = json.dumps([each["value"] for each in defaults.values() if "value" in each])
    others = [*(sources[key] for key in sorted(sources)), *outside, values]
    return {
        "kind": kind,
        "name": name,
        "attribute": attribute,
        "digest": reach_digest(source, name, others),
        "doc": inspect.getdoc(function) or "",
        "asks": [each.name for each in parameters if each.default is each.empty],
        "defaults": defaults,
        "about": about,
        "problems": [f"{kind} {name} {problem}" for problem in problems],
    }


def _lost(module: ModuleType, found: list[Any]) -> Iterator[str]:
    """A claim that is lost would go unjudged without a word."""
    marks = [getattr(function, MARK) for function in found]
    for function in vars(module).get(MARKED, ()):
        if not any(getattr(function, MARK) is mark for mark in marks):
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


def components_of(described: list[Mapping[str, Any]], code: Code, file: str) -> list[UserComponent]:
    functions = (Function.of({**each, "file": file}, code) for each in described)
    return [COMPONENTS[each.kind](each) for each in functions]
