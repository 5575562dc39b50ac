"""The parameters of an estimator, as a grid file and a folder's record hold them."""

import ast
import json
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from mcengine.errors import BadValue
from mcengine.messages import shown

# TOML has no None, no tuples and only text for keys. A table { literal = "…" } holds those.
LITERAL = "literal"


def params_text(params: Mapping[str, Any] | None) -> str:
    """As JSON, in which a tuple reads like a list and a key that is not text is marked."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {k if isinstance(k, str) else f"<{k!r}>": plain(v) for k, v in value.items()}
        if is_dataclass(value):  # a range that `find` is yet to search
            return repr(value)
        return [plain(each) for each in value] if isinstance(value, list | tuple) else value

    return json.dumps(plain(params), sort_keys=True)


def decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [decoded(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    if list(value) != [LITERAL]:
        return {key: decoded(value[key]) for key in sorted(value)}
    try:
        return ast.literal_eval(value[LITERAL])
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        wanted = 'a Python value in quotes, such as "None" or "(0, 1)"'
        raise BadValue(f"has literal = {shown(value[LITERAL])}, which must be {wanted}") from None


def encoded(value: Any) -> Any:
    """A value of `params` from Python, as a grid file holds it."""
    odd_keys = isinstance(value, Mapping) and not all(isinstance(key, str) for key in value)
    if value is None or isinstance(value, tuple) or odd_keys:
        return {LITERAL: _source(value)}
    if isinstance(value, Mapping):
        return {key: encoded(each) for key, each in value.items()}
    return [encoded(each) for each in value] if isinstance(value, list) else value


def _source(value: Any) -> str:
    """Like repr, but infinity is written as a number."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_source(k)}: {_source(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_source, value))}{',' if len(value) == 1 else ''})"
    return repr(value).replace("inf", "1e999") if isinstance(value, float) else repr(value)
