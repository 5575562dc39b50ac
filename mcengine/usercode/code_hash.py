"""The hash of a function: all the code that it can reach, and nothing else of its file.

Comments, docstrings and layout do not count. A top-level statement is left out only if it is known
to do nothing but define names, and the function cannot reach those. Where that is in doubt, more
is hashed: a needless recomputation is cheap, and a stale row is wrong.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b

IMPORT_CALLS = {"__import__", "import_module"}
# Stands among the names of a file for the modules that its functions import when they are called.
IMPORTS = "<imports>"
# Code that uses one of these can reach anything, without naming it.
_REFLECTIVE = {"globals", "vars", "exec", "modules", "__main__", *IMPORT_CALLS}
_REFLECTIVE |= {"eval", "__globals__", "__subclasses__", "__init_subclass__", "__doc__"}
# With one of these in the user's files, merely defining a class can register it somewhere.
_REGISTERING = re.compile(r"__init_subclass__|__set_name__|__subclasses__|metaclass\s*=")
_DECORATORS = {"model", "mechanism", "method", "metric", "claim"}
_HARMLESS_CALLS = {"Path", "dataclass", "cache", "lru_cache", "property", "staticmethod"}
_HARMLESS_CALLS |= {"classmethod", "float", "int", "range", "tuple", "list", "dict", "len"}
_HARMLESS_CALLS |= {"sqrt", "log", "exp", "array", "arange", "linspace", "ones", "zeros", "full"}
_HARMLESS_CALLS |= {"log2", "log10", "log1p", "abs", "min", "max", "sum", "eye", "geomspace"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# These differ between versions of Python, or say only how the code was written.
_IGNORED_FIELDS = {"ctx", "kind", "type_comment", "type_ignores"}


class Reach:
    """The statements of a module, and which of them each function needs.

    `others` are the user's further modules, each of which counts whole.
    """

    def __init__(self, source: str, others: Sequence[str] = ()) -> None:
        body = (e for e in ast.parse(source).body if not _is_main_block(e) and not _is_text(e))
        statements = [piece for each in body for piece in _one_name_each(each)]
        self._source, self._others = source, [canonical_module(text) for text in others]
        self._texts = [_canonical(_without_wording(each)) for each in statements]
        self._mentioned = [_mentioned(each) for each in statements]
        self._defined = [_defined_names(each) for each in statements]
        self._definitions = {each.name for each in statements if isinstance(each, _DEFINITIONS)}
        self._defining: dict[str, list[int]] = {}
        for index, names in enumerate(self._defined):
            for name in names:
                self._defining.setdefault(name, []).append(index)
        self._importing = {i for i, each in enumerate(statements) if _imports_late(each)}
        registering = any(map(_REGISTERING.search, [source, *others]))
        ours = {name for each in statements for name in _names_from_mcengine(each)}
        self._always = [
            index
            for index, each in enumerate(statements)
            if not self._defined[index]
            or _has_effects(each, self._definitions, ours)
            or (registering and isinstance(each, ast.ClassDef))
        ]

    def digest(self, name: str, *extra: str) -> str:
        reached = self._reached(name)
        texts = [name, *(self._texts[i] for i in reached), *self._others]
        texts += map(canonical_module, extra)
        if any("__doc__" in self._mentioned[i] for i in reached):
            texts.append(self._source)
        return blake2b("\n".join(texts).encode(), digest_size=4).hexdigest()

    def unreached(self, name: str) -> frozenset[str]:
        """The file's functions and classes that this one cannot call."""
        reached = self._reached(name)
        names = self._definitions.difference(*(self._defined[i] for i in reached))
        imports = self._others or self._importing.intersection(reached)
        return frozenset(names if imports else names | {IMPORTS})

    def _reached(self, name: str) -> Sequence[int]:
        everything = range(len(self._texts))
        if name not in self._definitions:  # it was made by other code
            return everything
        kept, waiting = set(), [*self._always, *self._defining[name]]
        while waiting:
            if (index := waiting.pop()) not in kept:
                kept.add(index)
                if self._mentioned[index] & _REFLECTIVE:
                    return everything
                waiting += (i for n in self._mentioned[index] for i in self._defining.get(n, ()))
        return sorted(kept)


def canonical_module(text: str) -> str:
    try:
        return _canonical(ast.parse(text))
    except SyntaxError:  # a package may hold a template
        return text


def called_name(function: ast.expr) -> str:
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _is_text(node: ast.AST) -> bool:
    """A docstring, or a text that stands alone like one."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _without_wording(statement: ast.stmt) -> ast.stmt:
    """A metric's `label` and `better` change no row."""
    if isinstance(statement, ast.FunctionDef):
        for place, each in enumerate(statement.decorator_list):
            if isinstance(each, ast.Call) and ast.unparse(each.func) == "plugin.metric":
                statement.decorator_list[place] = each.func
    return statement


def _imports_late(statement: ast.stmt) -> bool:
    inner = (node for child in ast.iter_child_nodes(statement) for node in ast.walk(child))
    imports = any(isinstance(node, ast.Import | ast.ImportFrom) for node in inner)
    return imports or bool(_mentioned(statement) & _REFLECTIVE)


def _names_from_mcengine(statement: ast.stmt) -> set[str]:
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return set()
    module = getattr(statement, "module", None) or statement.names[0].name
    ours = module.partition(".")[0] == "mcengine"
    return (_defined_names(statement) or _DECORATORS) if ours else set()


def _one_name_each(statement: ast.stmt) -> Iterator[ast.stmt]:
    """So that importing one more name for a claim changes no other function's hash."""
    if isinstance(statement, ast.Import):
        yield from (ast.Import([alias]) for alias in statement.names)
    elif isinstance(statement, ast.ImportFrom):
        yield from (ast.ImportFrom(statement.module, [a], statement.level) for a in statement.names)
    else:
        yield statement


def _defined_names(statement: ast.stmt) -> set[str]:
    """Empty for a statement that does more than to bind plain names."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        (alias,) = statement.names
        return {alias.asname or alias.name.partition(".")[0]} - {"*"}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        nodes = [node for target in targets for node in ast.walk(target)]
        if not any(isinstance(node, ast.Attribute | ast.Subscript) for node in nodes):
            return {node.id for node in nodes if isinstance(node, ast.Name)}
    return set()


def _has_effects(node: ast.AST, definitions: set[str], ours: set[str]) -> bool:
    """Whether importing the file makes a call here that could change what other code sees.

    A harmless name is harmless only if the file gives it no other meaning.
    """
    called: list[ast.expr] = []
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, _DEFINITIONS):
        called = [each for each in node.decorator_list if not isinstance(each, ast.Call)]
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        children = [*node.decorator_list, node.args]
    elif isinstance(node, ast.Lambda):
        children = [node.args]
    elif isinstance(node, ast.Call):
        called = [node.func]
    elif (
        isinstance(node, ast.NamedExpr | ast.AugAssign | ast.Delete)
        or (isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.keyword) and node.arg == "out")
    ):
        return True
    for each in called:
        name, is_ours = called_name(each), ast.unparse(each).partition(".")[0] in ours
        if name in definitions or not (
            name in _HARMLESS_CALLS or (is_ours and name in _DECORATORS)
        ):
            return True
    return any(_has_effects(each, definitions, ours) for each in children)


def _mentioned(node: ast.AST) -> set[str]:
    """The names of the module that this code may read, and any reflective attribute."""
    if isinstance(node, ast.Name):
        return {node.id}
    if _is_text(node):
        return set()
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        # A library may look up the names in a text, as pandas does in query("x > @CUT").
        return set(re.findall(r"\w+", node.value)) - _REFLECTIVE
    if isinstance(node, ast.FunctionDef):
        inside = set().union(*map(_mentioned, node.body)) - (_local_names(node) - _REFLECTIVE)
        return inside.union(*map(_mentioned, [node.args, *node.decorator_list]))
    own = {node.attr} & _REFLECTIVE if isinstance(node, ast.Attribute) else set()
    return own.union(*map(_mentioned, ast.iter_child_nodes(node)))


def _local_names(function: ast.FunctionDef) -> set[str]:
    """Some of them: its parameters, and what its own statements plainly assign."""
    if any(isinstance(node, ast.Global) for node in ast.walk(function)):
        return set()
    names = {each.arg for each in ast.iter_child_nodes(function.args) if isinstance(each, ast.arg)}
    assignments = (each for each in function.body if isinstance(each, ast.Assign))
    return names.union(*map(_defined_names, assignments))


def _is_main_block(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    return ast.unparse(statement.test) == "__name__ == '__main__'"


def _canonical(node: object) -> str:
    """Like `ast.dump`, but the same in every version of Python."""
    if isinstance(node, list):
        return f"[{','.join(map(_canonical, node))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return ascii(node)
    values = dict(ast.iter_fields(node))
    if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
        values["body"] = node.body[1:]
    if isinstance(node, ast.JoinedStr):
        values["values"] = [each for each in node.values if _canonical(each) != "''"]
    parts = (
        f"{field}={_canonical(value)}"
        for field, value in sorted(values.items())
        if field not in _IGNORED_FIELDS and value not in (None, [])
    )
    return f"{type(node).__name__}({','.join(parts)})"
