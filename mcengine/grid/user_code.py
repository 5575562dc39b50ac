"""Finding the users' code that a grid names, and noting what a results folder keeps of it."""

from pathlib import PurePath

from mcengine.errors import BadValue
from mcengine.grid.inputs import Inputs, unescaped
from mcengine.usercode.files import Code, find_code
from mcengine.usercode.live import LiveCode, from_bytes, frozen, to_bytes
from mcengine.usercode.plugins.discovery import describe, describe_estimator
from mcengine.usercode.plugins.functions import Function, UserComponent, error_text


def estimator_function(name: str, reference: str, inputs: Inputs) -> Function:
    """`file.py:name`, or `module:name` for a module beside the grid or an installed one."""
    where, _, attribute = reference.strip().rpartition(":")
    if not where or not attribute.isidentifier():
        raise BadValue('must look like "module:Class" or "file.py:function"')
    code, doing = _find(where, attribute, inputs), f"importing {where}"
    function = inputs.caller(doing, describe_estimator, code, where, name, importing=True)
    _note(function.code, where, inputs)
    return function


def plugin_components(reference: str, inputs: Inputs) -> list[UserComponent]:
    code, doing = _find(reference, "", inputs), f"importing {reference}"
    components = inputs.caller(doing, describe, code, reference, importing=True)
    _note(components[0].function.code, reference, inputs)
    return components


def live_code(reference: str, reading: str, inputs: Inputs) -> LiveCode:
    """From the caller's Python, or else from the results folder that the grid lies in."""
    file, value = f"objects/{reference.partition(':')[2]}.pickle", inputs.objects.get(reference)
    try:
        code = (
            from_bytes(inputs.path(file).read_bytes()) if value is None else frozen(value, reading)
        )
    except Exception as error:
        if value is None:
            raise BadValue(
                f"holds an object of a notebook or a script, which cannot be had here ({error}). "
                "Run the grid from there"
            ) from None
        name, cause = getattr(value, "__name__", f"a {type(value).__name__}"), error_text(error)
        raise BadValue(f"holds {name}, which cannot be sent to a worker: {cause}") from None
    inputs.codes.add(code)
    inputs.sources[file] = to_bytes(code)
    return code


def live_components(code: LiveCode, inputs: Inputs) -> list[UserComponent]:
    try:
        return inputs.caller(f"loading {code.text}", describe, code, code.origin, importing=True)
    except BadValue as error:
        raise BadValue(f"holds {code.text}, which {error}") from None


def _find(where: str, attribute: str, inputs: Inputs) -> Code:
    found = str(inputs.path(where).absolute()) if where.endswith(".py") else unescaped(where)
    return find_code(found, attribute, inputs.folder)


def _note(code: Code, where: str, inputs: Inputs) -> None:
    inputs.codes.add(code)
    for name, text in code.sources.items():
        path = PurePath(name)
        if where.endswith(".py"):
            path = PurePath(where) if name == f"{code.module}.py" else PurePath(where).parent / name
        inputs.sources[path.as_posix()] = text.encode()
