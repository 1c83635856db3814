"""Keeps the cases that a case function has made, so that a move which leaves their data alone need not make it again.

A case serves other values of a knob that its function does not take, or uses only to work out the launch's shape.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import linecache
import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType
from typing import Any

from workbench.compiler.frontends.python import syntax
from workbench.errors import WorkbenchError
from workbench.lru import Lru
from workbench.measure.case import Case, CaseSource
from workbench.measure.tuning.fingerprint import Fingerprints
from workbench.runtime import ArrayView, view_array

MOST_BYTES = min(1 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8)
# Of the arrays that a function reads from outside itself. Telling whether more have changed would slow each move.
MOST_BYTES_READ = 32 << 20

_LAUNCH_FIELDS = {"grid", "block", "shared", "run", "bytes", "flops"}
_ARITHMETIC = {
    *("Call", "Launch", "abs", "cdiv", "ceil", "divmod", "floor", "int", "len", "max", "min", "round", "tuple"),
}
_REFLECTION = {"_getframe", "currentframe", "eval", "exec", "locals", "vars"}


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _only_computes(node: ast.AST) -> bool:
    """Whether running it again can change nothing but the names that it assigns."""
    return not any(
        isinstance(each, ast.NamedExpr)
        or (isinstance(each, ast.Call) and syntax.last_name(each) not in _ARITHMETIC)
        or (isinstance(each, ast.Subscript | ast.Attribute) and isinstance(each.ctx, ast.Store))
        for each in ast.walk(node)
    )


@dataclass(frozen=True)
class _Slice:
    """The part of a case function that depends on its knobs: some statements, then the launch's fields as a dict."""

    statements: CodeType
    fields: CodeType
    reads: frozenset[str]


def _slice(function: FunctionType, knobs: Collection[str]) -> _Slice | None:
    """None unless the knobs provably reach nothing but the launch's fields of the final `return wb.Case(...)`."""
    code = function.__code__
    if (tree := syntax.find(code, "".join(linecache.getlines(code.co_filename)))) is None:
        return None
    *body, last = syntax.body_of(tree)
    nodes = list(syntax.own_nodes(tree))
    if not (isinstance(last, ast.Return) and isinstance(call := last.value, ast.Call)):
        return None
    if syntax.last_name(call) != "Case" or sum(isinstance(node, ast.Return) for node in nodes) > 1:
        return None
    if tree.args.kwarg or _REFLECTION & {syntax.name_of(each) for each in ast.walk(tree) if isinstance(each, ast.expr)}:
        return None
    if any(isinstance(node, ast.Global | ast.Nonlocal) for node in nodes):  # Other functions see what it assigns.
        return None

    moving, statements, others = set(knobs), [], list[ast.AST]()
    for statement in body:
        if isinstance(statement, ast.Assign | ast.Assert) and _names(statement) & moving and _only_computes(statement):
            statements.append(statement)
            moving |= {name for each in ast.walk(statement) if (name := syntax.name_bound(each))}
        else:
            others.append(statement)
    fields = [each for each in call.keywords if each.arg in _LAUNCH_FIELDS and _names(each) & moving]
    others += [each for each in (*call.args, *call.keywords) if each not in fields]
    if any(_names(each) & moving for each in others) or not all(map(_only_computes, fields)):
        return None
    # The statements run again on the values at the return, so each name that they use must have had only one.
    bindings = [*syntax.parameters_of(tree), *filter(None, map(syntax.name_bound, nodes))]
    if any(bindings.count(name) > 1 for statement in statements for name in _names(statement)):
        return None
    listed = ast.Dict([ast.Constant(each.arg) for each in fields], [each.value for each in fields])
    return _Slice(
        compile(ast.Module(list(statements), []), code.co_filename, "exec"),
        compile(ast.fix_missing_locations(ast.Expression(listed)), code.co_filename, "eval"),
        frozenset(name for each in (*statements, *fields) for name in _names(each)),
    )


def _call_keeping_locals(function: FunctionType, call: Callable[[], Any]) -> tuple[Any, Mapping[str, Any]]:
    frames: list[FrameType] = []
    profiler = sys.getprofile()

    def catch(frame: FrameType, event: str, _: Any) -> None:
        if frame.f_code is function.__code__:
            frames.append(frame)
            sys.setprofile(None)

    if profiler is not None:  # Some profilers cannot be put back.
        return call(), {}
    sys.setprofile(catch)
    try:
        return call(), dict(frames.pop().f_locals)
    finally:
        sys.setprofile(None)


def _views(values: Any) -> list[ArrayView]:
    listed = (
        values.values() if isinstance(values, Mapping) else values if isinstance(values, tuple | list) else [values]
    )
    views: list[ArrayView] = []
    for value in listed:
        with contextlib.suppress(WorkbenchError):  # An array that no launch can take.
            views += filter(None, [view_array(value)])
    return views


def _on_host(views: Iterable[ArrayView]) -> bool:
    """Only these are kept: GPU memory is scarce, and making data there is quick."""
    return all(view.device is None for view in views)


def _remembering(reference: Callable[..., Any]) -> Callable[..., Any]:
    results: list[Any] = []

    @functools.wraps(reference)
    def remembered(*arguments: Any, **named: Any) -> Any:
        result = results[0] if results else reference(*arguments, **named)
        results[:] = [result] if _on_host(_views(result)) else []
        return result

    return remembered


@dataclass(frozen=True)
class _Kept:
    case: Case
    size: int  # In bytes. An output counts too, for the reference's result.
    local_values: Mapping[str, Any]
    owner: weakref.ref[KeptCases]


_kept: Lru[_Kept] = Lru(MOST_BYTES, lambda kept: kept.size)


class KeptCases:
    """The cases of one function. They are forgotten when anything that it reads has changed, by its own call too."""

    def __init__(self, source: CaseSource) -> None:
        self._source = source
        self._fingerprint = ""
        self._generation = object()

    def forget(self) -> None:
        """With those of the panels that are gone."""
        self._generation = object()
        _kept.discard(key for key, kept in _kept.items() if kept.owner() in (self, None))

    def source(self) -> CaseSource:
        """What to use in the function's place, for one run."""
        if not isinstance(function := self._source, FunctionType):
            return self._source
        self._forget_if_changed()
        return functools.wraps(function)(lambda *size, **knobs: self._case(function, size, knobs))

    def _forget_if_changed(self) -> bool:
        earlier, self._fingerprint = self._fingerprint, Fingerprints(MOST_BYTES_READ).of(self._source)
        if changed := earlier != self._fingerprint:
            self.forget()
        return changed

    def _case(self, function: FunctionType, size: tuple[Any, ...], knobs: Mapping[str, Any]) -> Any:
        part = _slice(function, knobs) if knobs else None
        key = self._generation, repr(size), repr(list(knobs) if part else knobs)

        def fields(kept: _Kept) -> dict[str, Any]:
            assert part is not None
            values = {**function.__globals__, **kept.local_values, **knobs}
            exec(part.statements, values)
            return dict(eval(part.fields, values))

        if kept := _kept.get(key):
            with contextlib.suppress(Exception):  # The function itself then raises it, from the user's own frame.
                return dataclasses.replace(kept.case, **fields(kept)) if part else kept.case
        call = functools.partial(function, *size, **knobs)
        case, local_values = _call_keeping_locals(function, call) if part else (call(), {})
        if self._forget_if_changed():  # It may have written over an array that an earlier case holds.
            return case
        if not isinstance(case, Case) or not _on_host(views := _views(case.args) + _views(case.expect or {})):
            return case
        if case.reference:
            case = dataclasses.replace(case, reference=_remembering(case.reference))
        read = {name: value for name, value in local_values.items() if part and name in part.reads}
        kept = _Kept(case, sum(view.size * view.dtype.itemsize for view in views) + 4096, read, weakref.ref(self))
        with contextlib.suppress(Exception):  # The slice must give this very case back.
            if not part or all(repr(value) == repr(getattr(case, name)) for name, value in fields(kept).items()):
                _kept.put(key, kept)
        return case
