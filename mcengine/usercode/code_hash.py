"""The hash of a function: all the code that it can reach, and nothing else of its file.

Comments, docstrings and layout do not count. A top-level statement is left out only if it is known
to do nothing but define names, and the function cannot reach those. Where that is in doubt, more
is hashed: a needless recomputation is cheap, and a stale row is wrong.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from hashlib import blake2b

# Code that uses one of these can reach anything, without naming it.
_REFLECTIVE = {"globals", "vars", "exec", "__import__", "import_module", "modules", "__main__"}
_REFLECTIVE |= {"eval", "__globals__", "__subclasses__", "__init_subclass__", "__doc__"}
_HARMLESS_CALLS = {"Path", "dataclass", "cache", "lru_cache", "property", "staticmethod"}
_HARMLESS_CALLS |= {"classmethod", "float", "int", "range", "tuple", "list", "dict", "len"}
_HARMLESS_CALLS |= {"sqrt", "log", "exp", "array", "arange", "linspace", "ones", "zeros", "full"}
_HARMLESS_CALLS |= {"log2", "log10", "log1p", "abs", "min", "max", "sum", "eye", "geomspace"}
_HARMLESS_CALLS |= {"model", "mechanism", "method", "metric", "claim"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# These differ between versions of Python, or say only how the code was written.
_IGNORED_FIELDS = {"ctx", "kind", "type_comment", "type_ignores"}


def reach_digest(source: str, name: str, others: Iterable[str] = ()) -> str:
    """`others` are the user's further modules, each of which counts whole."""
    statements = [
        each for each in ast.parse(source).body if not _is_main_block(each) and not _is_text(each)
    ]
    reached = _reached(statements, name)
    texts = [name, *map(_canonical, reached), *map(_canonical_module, others)]
    if any("__doc__" in _mentioned(each) for each in reached):
        texts.append(source)
    return blake2b("\n".join(texts).encode(), digest_size=4).hexdigest()


def _canonical_module(text: str) -> str:
    try:
        return _canonical(ast.parse(text))
    except SyntaxError:  # a package may hold a template
        return text


def _is_text(node: ast.AST) -> bool:
    """A docstring, or a text that stands alone like one."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _reached(statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    statements = [piece for each in statements for piece in _one_name_each(each)]
    defined = [_defined_names(each) for each in statements]
    # A call by one of the harmless names is harmless only if the file gives it no other meaning.
    own = {each.name for each in statements if isinstance(each, _DEFINITIONS)}
    kept = {i for i, each in enumerate(statements) if not defined[i] or _has_effects(each, own)}
    if name not in own:  # the function was made by other code
        return statements
    while True:
        names = {name}.union(*(_mentioned(statements[i]) for i in kept))
        if names & _REFLECTIVE:
            return statements
        grown = kept | {i for i, each in enumerate(defined) if each & names}
        if grown == kept:
            return [statements[i] for i in sorted(kept)]
        kept = grown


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


def _has_effects(node: ast.AST, own: set[str]) -> bool:
    """Whether importing the file makes a call here that could change what other code sees."""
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
    elif isinstance(node, ast.NamedExpr | ast.AugAssign | ast.Delete) or (
        isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
    ):
        return True
    names = {getattr(each, "attr", None) or getattr(each, "id", "") for each in called}
    return not names <= _HARMLESS_CALLS - own or any(_has_effects(each, own) for each in children)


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


def _body(
    node: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef,
) -> list[ast.stmt]:
    return node.body[1:] if ast.get_docstring(node, clean=False) is not None else node.body


def _canonical(node: object) -> str:
    """Like `ast.dump`, but the same in every version of Python."""
    if isinstance(node, list):
        return f"[{','.join(map(_canonical, node))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return ascii(node)
    values = dict(ast.iter_fields(node))
    if isinstance(node, (ast.Module, *_DEFINITIONS)):
        values["body"] = _body(node)
    if isinstance(node, ast.JoinedStr):
        values["values"] = [each for each in node.values if _canonical(each) != "''"]
    parts = (
        f"{field}={_canonical(value)}"
        for field, value in sorted(values.items())
        if field not in _IGNORED_FIELDS and value not in (None, [])
    )
    return f"{type(node).__name__}({','.join(parts)})"
