"""Users' components from a folder's record. They can be named and described, but not run."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from mcengine.engine.component import Component
from mcengine.engine.models.base import Outline
from mcengine.usercode.estimator import UserEstimator
from mcengine.usercode.files import Code
from mcengine.usercode.params import decoded
from mcengine.usercode.plugins.data import UserModel
from mcengine.usercode.plugins.discovery import COMPONENTS
from mcengine.usercode.plugins.functions import PLAIN_FACTS, Function, nested

_NO_CODE = Code("", "", {})


def restored(kind: str, facts: Mapping[str, Any], options: Mapping[str, Any]) -> Component:
    """From a component's `facts` and `options`. It runs and unpickles nothing."""
    if "reference" in facts:
        params = {key: decoded(value) for key, value in facts["params"].items()}
        function = Function.of_estimator(facts["name"], facts.get("code", ""), "", _NO_CODE)
        swept = tuple(facts["swept"])
        return UserEstimator(function, (), facts["digest"], facts["reference"], params, swept)
    given = {name: facts[name] for name in PLAIN_FACTS}
    asks, defaults = tuple(facts["asks"]), facts["defaults"]
    function = Function(**given, code=_NO_CODE, asks=asks, stored_defaults=defaults)
    known = {each.name for each in fields(Outline)}
    outline = Outline(**{k: v for k, v in facts.get("outline", {}).items() if k in known})
    plain = UserModel(function, seen=outline) if kind == "model" else COMPONENTS[kind](function)
    return plain.with_options({name: nested(tuple, value) for name, value in options.items()})
