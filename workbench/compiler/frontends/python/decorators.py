"""Recognises what the dialects' decorators made, and stands in for them where they would need a GPU."""

from __future__ import annotations

import ast
import pkgutil
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

from workbench.compiler.frontends.python import bytecode, syntax
from workbench.compiler.frontends.python.dialect import Dialect, Jitted, dialects
from workbench.compiler.frontends.python.signature import declared_from
from workbench.errors import CompileError

# The global through which a cell's decorators are looked up.
HOOK = "__workbench_decorator__"

Hook = Callable[[Any], Any]


def as_jitted(value: Any) -> Jitted | None:
    if isinstance(value, Jitted):
        return value
    return next(filter(None, (dialect.read(value) for dialect in dialects())), None)


def from_plain(function: FunctionType) -> Jitted:
    """An undecorated function belongs to the first dialect whose modules it uses."""
    values = bytecode.outer_values(function).values()
    homes = {(v.__name__ if isinstance(v, ModuleType) else type(v).__module__).partition(".")[0] for v in values}
    *others, last = dialects()
    dialect = next((dialect for dialect in others if homes & set(dialect.modules)), last)
    if dialect.standalone:
        return dialect.read(pkgutil.resolve_name(":".join(dialect.decorator))(function)) or Jitted(function, dialect)
    return Jitted(function, dialect)


def hook(receive: Callable[[Jitted], Any], among: Sequence[Dialect] = ()) -> Hook:
    """Gives each dialect's decorator a stand-in, whose result is `receive`'s. All else passes through."""

    def look_up(decorator: Any) -> Any:
        for dialect in (*among, *dialects()):
            module, name = dialect.decorator
            if decorator is getattr(sys.modules.get(module), name, ...):
                break
        else:
            return decorator
        if dialect.standalone:
            return _observed(decorator, dialect, receive)

        def stand_in(func_or_sig: Any = None, device: bool = False, **settings: Any) -> Any:
            bare = isinstance(func_or_sig, FunctionType)
            if func_or_sig is not None and not dialect.takes_signatures:
                spelled = f"@{module.rpartition('.')[2]}.{name}()"
                raise CompileError(f"{name} takes keywords alone: write {spelled}, with the parentheses.")
            listed = [] if bare or func_or_sig is None else func_or_sig
            signatures = tuple(map(declared_from, listed if isinstance(listed, list) else [listed]))

            def decorate(function: Any) -> Any:
                if not isinstance(function, FunctionType):
                    raise CompileError(f"A kernel must be a plain function; got {function!r:.80}.")
                return receive(Jitted(function, dialect, device, signatures, settings))

            return decorate(func_or_sig) if bare else decorate

        return stand_in

    return look_up


def _observed(decorator: Any, dialect: Dialect, receive: Callable[[Jitted], Any]) -> Callable[..., Any]:
    """Runs the real decorator, with keywords or without, and gives what it makes to `receive`."""

    def observe(*arguments: Any, **keywords: Any) -> Any:
        made = decorator(*arguments, **keywords)
        return receive(jitted) if (jitted := dialect.read(made)) else _observed(made, dialect, receive)

    return observe


def hooked(tree: ast.Module) -> ast.Module:
    """Changes `tree` so that decorators, and calls that may be of `cuda.jit`, are looked up through `HOOK`."""

    def through(node: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(ast.copy_location(ast.Name(HOOK, ast.Load()), node), [node], []), node)

    calls, names = [], {dialect.decorator[1] for dialect in dialects()}
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.FunctionDef):
            calls += [each for each in node.decorator_list if isinstance(each, ast.Call)]
            node.decorator_list = [
                each if isinstance(each, ast.Call) else through(each) for each in node.decorator_list
            ]
        elif isinstance(node, ast.Call) and syntax.last_name(node) in names:
            calls.append(node)
    for call in dict.fromkeys(calls):
        call.func = through(call.func)
    return tree
