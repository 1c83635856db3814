"""A cell of Python: runs it, and works out which of its statements a change of knob must run again."""

from __future__ import annotations

import ast
import functools
import linecache
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from workbench.compiler import cache, source
from workbench.compiler.frontends.python import bytecode, capture, decorators, messages, syntax
from workbench.compiler.frontends.python.script import Script
from workbench.compiler.frontends.python.signature import dtype_named
from workbench.compiler.model import KnobValue, Source
from workbench.errors import CompileError, OptionError

NAME = "cell.py"
# The input that holds, for each kernel, the globals that it read before the cell rebound them.
FROZEN = "__frozen__"

# Numba's decorators that change its registries, and so must run again in the worker.
_REGISTERING = ("overload", "overload_method", "overload_attribute", "register_jitable")
# NumPy's functions that change an argument.
_FILLING = ("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "shuffle")


@dataclass(frozen=True)
class Statement:
    """`binds` includes the containers that it fills in."""

    node: ast.stmt
    code: CodeType
    reads: frozenset[str]
    binds: frozenset[str]


def statements_of(text: str, path: str) -> list[Statement]:
    """The top-level ones, with their decorators hooked. Raises `SyntaxError`."""
    found = []
    for node in decorators.hooked(ast.parse(text, path)).body:
        code = compile(ast.Module([node], []), path, "exec", dont_inherit=True)
        reads = frozenset(bytecode.globals_read(code)) - {decorators.HOOK}
        found.append(Statement(node, code, reads, frozenset(bytecode.names_bound(code))))
    return found


def set_knobs(scope: dict[str, Any], knobs: Mapping[str, KnobValue]) -> None:
    scope.update({name: _knob_global(value, scope) for name, value in knobs.items()})


def _knob_global(value: KnobValue, scope: Mapping[str, Any]) -> Any:
    """A word is a NumPy type if it names one, else the global of that name if there is one, else text."""
    if not isinstance(value, str):
        return value
    dtype = dtype_named(value.removeprefix("np.").removeprefix("numpy."), cpp=True)
    return scope.get(value, value.strip("'\"")) if dtype is None else dtype.type


def _filled(node: ast.stmt, scope: Mapping[str, Any]) -> set[str]:
    """What a statement may change in place: `table[i][j] = x`, `weights.append(x)`, `fill(table)`, `out=table`."""
    stored, passed = [], []
    for each in () if isinstance(node, ast.FunctionDef) else ast.walk(node):
        if isinstance(each, ast.Subscript | ast.Attribute) and isinstance(each.ctx, ast.Store):
            stored.append(each)
        elif isinstance(each, ast.keyword) and each.arg == "out":
            passed.append(each.value)
        elif isinstance(each, ast.Expr) and isinstance(call := each.value, ast.Call):
            passed += [call.func, *(call.args if _fills_arguments(call, scope) else ())]
    root = functools.partial(syntax.root_name, attributes=True)
    containers = {name for name in map(root, passed) if isinstance(scope.get(name), list | dict | set | np.ndarray)}
    owners = {name: scope[name] for name in map(root, stored) if name in scope}
    libraries = {name for name, each in owners.items() if isinstance(each, ModuleType) and capture.is_installed(each)}
    return containers | (owners.keys() - libraries)


def _fills_arguments(call: ast.Call, scope: Mapping[str, Any]) -> bool:
    called = scope.get(call.func.id) if isinstance(call.func, ast.Name) else None
    if isinstance(called, FunctionType) and called.__globals__ is scope:
        return bytecode.stores_in_place(called.__code__)
    return syntax.last_name(call) in _FILLING


def _reached(values: Iterable[Any], scope: Mapping[str, Any]) -> set[str]:
    """The globals of `scope` that any functions among `values` read, and those that their callees read."""
    names: set[str] = set()
    seen: set[FunctionType] = set()
    for value in (pending := list(values)):
        function = jitted.function if (jitted := decorators.as_jitted(value)) else value
        if isinstance(function, FunctionType) and function.__globals__ is scope and function not in seen:
            seen.add(function)
            names.update(bytecode.globals_read(function.__code__))
            pending += bytecode.outer_values(function).values()
    return names - {decorators.HOOK}


def _derivations(statements: Mapping[int, Statement], knobs: Collection[str], wanted: Iterable[str]) -> list[int]:
    """The statements that depend on a knob, and that one of `wanted` depends on."""
    moving = _closure(set(knobs), [(each.reads, each.binds) for each in statements.values()])
    needed = _closure(set(wanted), [(each.binds, each.reads) for each in statements.values()])
    again = moving & needed - set(knobs)
    # A module of the user's is pickled by value, so the worker must not import it.
    candidates = {number: each for number, each in statements.items() if not isinstance(each.node, ast.Import)}
    while True:
        chosen = [number for number, each in candidates.items() if each.binds & again]
        # A name that is bound twice had, at the time, a value other than its last.
        read = {name for number in chosen for name in statements[number].reads}
        rebound = {name for name in read if sum(name in each.binds for each in statements.values()) > 1}
        if rebound <= again:
            return chosen
        again |= rebound


def derived_from(statements: Sequence[Statement], names: Collection[str], wanted: Iterable[str]) -> Statement | None:
    """The first statement that computes, from one of `names`, a value on which one of `wanted` depends."""
    chosen = (statements[number] for number in _derivations(dict(enumerate(statements)), names, wanted))
    return next((each for each in chosen if not isinstance(each.node, ast.FunctionDef)), None) if names else None


def _closure(names: set[str], links: Sequence[tuple[frozenset[str], frozenset[str]]]) -> set[str]:
    while more := {name for causes, effects in links if causes & names for name in effects} - names:
        names |= more
    return names


class PythonCell:
    """The cell runs in `namespace`, as any cell does, with the knobs among its globals."""

    def __init__(self, body: Source, namespace: dict[str, Any], knobs: Mapping[str, KnobValue]) -> None:
        if len(body.text) > source.MAX_SOURCE_BYTES:
            raise CompileError(f"The cell is larger than the limit of {source.MAX_SOURCE_BYTES >> 20} MiB.")
        self._body, self._namespace, self._knobs = body, namespace, knobs
        self._before = dict(namespace)
        self._notes: list[str] = []
        # Blank lines stand for those above the body, so that Python counts lines as the editor does.
        text = "\n" * (body.first_line - 1) + source.unix_lines(body.text)
        self._path = f"<py_kernel-{cache.digest(text)[:8]}>"
        linecache.cache[self._path] = (len(text), None, text.splitlines(keepends=True), self._path)
        try:
            every = statements_of(text, self._path)
        except SyntaxError as error:
            raise messages.bad_syntax({NAME: text}, NAME, error) from None
        except (ValueError, RecursionError, MemoryError) as error:
            raise CompileError(f"{NAME} cannot be read as Python: {error}") from None
        self._statements = {number: each for number, each in enumerate(every) if not self._sets_knob(each)}
        self._begun = 0
        self._frozen: dict[Any, dict[str, Any]] = {}

    def _sets_knob(self, statement: Statement) -> bool:
        """A pasted `TILE = 16` is skipped in favour of the knob. Any other binding would undo it, and is refused."""
        for name in statement.binds.intersection(self._knobs):
            line = statement.node.lineno
            if len(statement.binds) > 1 or not isinstance(statement.node, ast.Assign | ast.AnnAssign):
                raise OptionError(
                    f"Knob {name} is also set on line {line} of {NAME}, which would override it. "
                    f"Delete that, or give `{name} = ...` a line of its own."
                )
            self._notes.append(f"{name} is a knob, so its assignment on line {line} was left out.")
            return True
        return False

    def _execute(
        self,
        numbers: Iterable[int],
        knobs: Mapping[str, KnobValue],
        hook: decorators.Hook,
        bound: Callable[[Iterable[str]], None] = lambda names: None,
    ) -> None:
        scope = self._namespace
        scope[decorators.HOOK] = hook
        try:
            for number in numbers:
                # Before each statement, since a knob may name a function that the cell defines.
                set_knobs(scope, knobs)
                self._begun = max(self._begun, number + 1)
                exec(self._statements[number].code, scope)
                bound(self._statements[number].binds)
            set_knobs(scope, knobs)
        finally:
            scope[decorators.HOOK] = _unchanged  # The cell's functions may still call it.

    def run(self, hook: decorators.Hook, bound: Callable[[Iterable[str]], None]) -> None:
        """`bound` is told the names that each statement has bound."""
        self._execute(self._statements, self._knobs, hook, bound)

    def defines(self, function: FunctionType) -> bool:
        return function.__code__.co_filename == self._path

    def line_of(self, error: BaseException) -> int | None:
        """The cell's innermost line in the traceback."""
        lines = [
            line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == self._path
        ]
        return lines[-1] if lines else None

    def freeze_globals(self, kernel: Any) -> None:
        """Records the kernel's globals, at the point where its own compiler would freeze them as constants."""
        if kernel not in self._frozen:
            names = sorted((_reached([kernel], self._namespace) & self._namespace.keys()) - self._knobs.keys())
            self._frozen[kernel] = {name: self._namespace[name] for name in names}

    def move_knobs(self, script: Script, knobs: Mapping[str, KnobValue], hook: decorators.Hook) -> None:
        """Gives the knobs, and what the kernels derive from them, other values."""
        self._execute(script.derivations, script.as_globals(knobs), hook)

    def capture(self, targets: Mapping[str, Any], words: Iterable[str]) -> tuple[Script, Source]:
        """The script of the statements run so far. `words` are the knobs' values that may name globals."""
        scope = self._namespace
        statements = {
            number: replace(
                each, reads=each.reads | self._read_through(each), binds=each.binds | _filled(each.node, scope)
            )
            for number, each in self._statements.items()
            if number < self._begun
        }
        registrations = [
            number
            for number, each in statements.items()
            if any(_registers(decorator) for decorator in getattr(each.node, "decorator_list", ()))
        ]
        named = [word for word in words if word in scope]
        wanted = [*targets, *named, *(name for number in registrations for name in statements[number].binds)]
        derivations = _derivations(statements, self._knobs, wanted)

        inputs = {name: scope[name] for name in named}
        # Wrapped as functions, the statements are pickled with every global that they read.
        inputs["__statements__"] = [FunctionType(statements[n].code, scope) for n in (*derivations, *registrations)]
        starts = {name: self._before[name] for name in self._inherited(statements, derivations) if name in self._before}
        inputs[FROZEN] = {name: self._rebound_globals(made) for name, made in targets.items()}
        script, shown = capture.capture(targets, scope, inputs, self._knobs, self._path, starts)
        script = replace(
            script,
            cell=True,
            derivations=tuple(derivations),
            registrations=tuple(registrations),
            notes=tuple(self._notes),
            digest=cache.digest(script.digest, derivations, registrations),
        )
        return script, replace(self._body, name=NAME, language=shown.language)

    def _read_through(self, statement: Statement) -> set[str]:
        """The globals that it reads through earlier cells' functions. This cell's are statements of their own."""
        scope = self._namespace
        earlier = (name for name in statement.reads if name in scope and scope[name] is self._before.get(name))
        return _reached((scope[name] for name in earlier), scope)

    def _rebound_globals(self, made: Any) -> dict[str, Any]:
        """The frozen values of a kernel's globals that the cell has since rebound."""
        frozen = self._frozen.get(made, {})
        return {name: value for name, value in frozen.items() if self._namespace.get(name) is not value}

    def _inherited(self, statements: Mapping[int, Statement], derivations: Sequence[int]) -> list[str]:
        """Names that the derivations read from an earlier cell before they rebind them, as `N = N * TILE` does."""
        again = {name for number in derivations for name in statements[number].binds}
        inherited: set[str] = set()
        for each in (statements[number] for number in derivations):
            if not isinstance(each.node, ast.FunctionDef | ast.For):
                inherited |= each.reads & again
            again -= bytecode.names_bound(each.code)
        return sorted(inherited)


def _registers(decorator: ast.expr) -> bool:
    return any(syntax.last_name(node) in _REGISTERING for node in ast.walk(decorator) if isinstance(node, ast.expr))


def _unchanged(decorator: Any) -> Any:
    return decorator
