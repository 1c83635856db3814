"""A function's syntax tree, with its file's own line numbers."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from types import CodeType

Function = ast.FunctionDef | ast.Lambda

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


@functools.lru_cache(maxsize=8)
def _functions(text: str) -> list[Function]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Function)]
    except (SyntaxError, ValueError):
        return []


def definitions_at(code: CodeType, text: str) -> list[Function]:
    """Those that may be of `code`, in the text of its file. One line can hold several lambdas."""
    return [
        node
        for node in _functions(text)
        if getattr(node, "name", "<lambda>") == code.co_name
        if min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]) == code.co_firstlineno
        if tuple(each.arg for each in (*node.args.posonlyargs, *node.args.args)) == code.co_varnames[: code.co_argcount]
    ]


def find(code: CodeType, text: str) -> Function | None:
    """The definition of `code` in the text of its file. It is shared: copy it before changing it."""
    found = definitions_at(code, text)
    return found[0] if len(found) == 1 else None


def body_of(function: Function) -> list[ast.stmt]:
    if isinstance(function, ast.Lambda):
        return [ast.copy_location(ast.Return(function.body), function.body)]
    return function.body


def own_nodes(function: Function) -> Iterator[ast.AST]:
    """Those of the function's own scope. A nested function is one node, and a comprehension's targets are none."""
    stack: list[ast.AST] = [*reversed(body_of(function))]
    while stack:
        yield (node := stack.pop())
        if isinstance(node, ast.comprehension):
            stack += [*node.ifs, node.iter]
        elif not isinstance(node, SCOPES):
            stack += reversed(list(ast.iter_child_nodes(node)))


def returns_value(node: ast.AST) -> bool:
    if not isinstance(node, ast.Return) or node.value is None:
        return False
    return not (isinstance(node.value, ast.Constant) and node.value.value is None)


def name_bound(node: ast.AST) -> str | None:
    """The name that this node itself assigns or deletes."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.MatchAs(name=captured) | ast.MatchStar(name=captured) | ast.ExceptHandler(name=captured):
            return captured
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
    return None


def parameters_of(function: Function) -> set[str]:
    given = function.args
    return {
        each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg) if each
    }


def locals_of(function: Function) -> list[str]:
    """The names that it binds, in order, and that are not declared to live elsewhere."""
    nodes = list(own_nodes(function))
    outer = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return [name for name in dict.fromkeys(map(name_bound, nodes)) if name and name not in outer]


def name_of(node: ast.expr) -> str:
    """`float32`, of `float32` or `np.float32`."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def last_name(node: ast.expr) -> str:
    """`jit`, of `numba.cuda.jit(device=True)`."""
    return name_of(node.func if isinstance(node, ast.Call) else node)


def root_name(node: ast.expr, *, attributes: bool = False) -> str:
    """`table`, of `table[i][j]`; with `attributes`, of `table[i].flat` too."""
    while isinstance(node, ast.Subscript) or (attributes and isinstance(node, ast.Attribute)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
