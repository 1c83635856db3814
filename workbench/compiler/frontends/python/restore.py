"""Unpickles a script in a worker, under a request's knobs."""

from __future__ import annotations

import io
import linecache
import pickle
import traceback
from collections.abc import Iterator
from dataclasses import replace
from types import FunctionType
from typing import Any

from workbench.compiler.frontends.python import bytecode, cell, decorators, messages, syntax
from workbench.compiler.frontends.python.dialect import Jitted
from workbench.compiler.frontends.python.script import Script
from workbench.compiler.frontends.python.undefined import assignment
from workbench.compiler.model import Request
from workbench.errors import CompileError, UnsupportedError, WorkbenchError


class Restored(pickle.Unpickler):
    """The script's functions. Each has been given to its own compiler's decorator, with the request's options."""

    def __init__(self, request: Request) -> None:
        super().__init__(io.BytesIO(request.script.captured))
        self.script: Script = request.script
        self.request = replace(request, knobs=self.script.as_globals(request.knobs))
        self._made: dict[int, tuple[Any, Jitted]] = {}
        for name, text in self.script.files.items():
            linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        try:
            self._scope, inputs, starts, self._targets = self.load()
        except ImportError as error:
            raise UnsupportedError(f"The compiler's process cannot import what the kernel uses: {error}") from None
        self._scope.update(inputs)
        self._derived: dict[str, int] = {}  # The line of each name that was recomputed.
        self._replay(starts)
        self._final = dict(self._scope)

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return (lambda *fields: self._decorate(Jitted(*fields))) if found is Jitted else found

    def _decorate(self, jitted: Jitted) -> Any:
        made = jitted.dialect.decorate(jitted, self.request.options)
        self._made[id(made)] = made, jitted
        return made

    def _replay(self, starts: dict[str, Any]) -> None:
        script, main = self.script, self.request.source.name
        cell.set_knobs(self._scope, self.request.knobs)
        if not script.cell:
            for target in self._targets.values():
                self._set_closures(self._made[id(target)][1].function)
            return
        numbers = set(script.registrations)
        # Under the cell's own knobs nothing is derived again, so a random table stays the notebook's.
        if repr(dict(self.request.knobs)) != repr(dict(script.knobs)):
            numbers |= set(script.derivations)
            self._scope.update(starts)
        hook = decorators.hook(self._decorate, [each.dialect for each in script.definitions])
        self._scope |= {**self._targets, decorators.HOOK: hook}
        late = self.request.knobs.keys() - script.knobs.keys()
        statements = cell.statements_of(script.files[main], main) if numbers or late else []
        if derived := cell.derived_from(statements, late, self._targets):
            reason = f"this was worked out before {', '.join(sorted(late))} became a knob, and would not follow it."
            raise self.error([(main, derived.node.lineno)], reason, advice="Declare the knob with --knob.")
        for number in sorted(numbers):
            try:
                exec(statements[number].code, self._scope)
            except WorkbenchError:
                raise
            except Exception as error:
                frames = reversed(traceback.extract_tb(error.__traceback__))
                places = [(frame.filename, frame.lineno or 0) for frame in frames if frame.filename in script.files]
                raise self.error(places, f"with these knobs, {type(error).__name__}: {error}") from None
            if number in script.derivations:
                self._derived |= dict.fromkeys(statements[number].binds, statements[number].node.lineno)
            cell.set_knobs(self._scope, self.request.knobs)
        self._targets = {name: self._scope[name] for name in self._targets}

    def _set_closures(self, kernel: FunctionType) -> None:
        """A knob may be a variable of the function that made the kernel, which only its helpers read."""
        maker = kernel.__code__.co_qualname.rpartition(".")[0]
        siblings = [
            each.function for _, each in self._made.values() if each.function.__code__.co_qualname.startswith(maker)
        ]
        for name in self.request.knobs:
            variables = bytecode.cells_named(name, [kernel]) or bytecode.cells_named(name, siblings if maker else [])
            if len(variables) == 1:
                variables[0].cell_contents = self._scope[name]

    def _restore_globals(self, name: str) -> None:
        """The globals as the kernel had them, if the cell launched it and then rebound some."""
        frozen = self._final.get(cell.FROZEN, {}).get(name, {})
        if stale := sorted(frozen.keys() & self._derived.keys()):
            reason = f"`{stale[0]}` is bound again after {name} has read it, so it cannot follow a knob."
            raise self.error([(self.request.source.name, self._derived[stale[0]])], reason, advice="Use a new name.")
        self._scope.update(self._final | {key: each for key, each in frozen.items() if key not in self.request.knobs})

    def target(self, name: str) -> Jitted:
        """The kernel called `name`. The shared globals have its frozen values until the next call."""
        self._restore_globals(name)
        value = self._targets[name] if self.script.cell else next(iter(self._targets.values()))
        if id(value) not in self._made and (wrapped := decorators.as_jitted(value)):  # As by `triton.autotune`.
            value = next((made for made, each in self.decorated if each.function is wrapped.function), value)
        if id(value) not in self._made:
            raise CompileError(f"With these knobs, {name} is no longer a kernel.")
        return self._made[id(value)][1]

    @property
    def decorated(self) -> list[tuple[Any, Jitted]]:
        """Every function, as decorated and as described."""
        return list(self._made.values())

    def input(self, name: str) -> Any:
        """One of the values that were captured beside the functions."""
        return self._final[name]

    def reachable(self, start: Jitted) -> list[tuple[Any, Jitted]]:
        """`start` and the functions that it may call, as decorated and as described, with callees first."""
        found = [start]
        for jitted in found:
            for value in _mentioned(jitted.function):
                plain = isinstance(value, FunctionType) and id(value) not in self._made
                if plain and jitted.dialect.adopt(value, self.tree(value)):
                    self._made[id(value)] = value, Jitted(value, jitted.dialect, device=True)
                if id(value) in self._made and (callee := self._made[id(value)][1]) not in found:
                    self._check_dialect(jitted, callee)
                    found.append(callee)
        return [(made, jitted) for made, jitted in self._made.values() if jitted in found]

    def _check_dialect(self, caller: Jitted, callee: Jitted) -> None:
        if caller.dialect != callee.dialect:
            raise self.error(
                [self.place(caller.function)],
                f"{caller.function.__name__} is {caller.dialect.package.name}'s, and cannot call "
                f"{callee.function.__name__}, which is {callee.dialect.package.name}'s.",
            )

    def tree(self, function: FunctionType) -> syntax.Function | None:
        return syntax.find(function.__code__, self.script.files.get(function.__code__.co_filename, ""))

    def place(self, function: FunctionType) -> messages.Place:
        """That of its `def`."""
        tree = self.tree(function)
        return function.__code__.co_filename, tree.lineno if tree else function.__code__.co_firstlineno

    def error(self, places: list[messages.Place], reason: str, *, advice: str = "", log: str = "") -> CompileError:
        return messages.located(self.script.files, self.request.source.name, places, reason, advice=advice, log=log)


def _mentioned(function: FunctionType) -> Iterator[Any]:
    values = [*bytecode.outer_values(function).values(), *(value for *_, value in bytecode.module_members(function))]
    for value in values:
        yield from value if isinstance(value, tuple) else (value,)


def check_assignments(request: Request) -> list[str]:
    """Raises `UndefinedVariableError`. The result has a note for each function that could not be checked."""
    restored = Restored(request)
    notes = []
    findings: dict[object, tuple[str, assignment.Finding]] = {}
    for definition in (each for each in restored.script.definitions if not each.dialect.standalone):
        for function in (jitted.function for _, jitted in restored.reachable(restored.target(definition.name))):
            if tree := restored.tree(function):
                for finding in assignment.undefined_reads(tree, bytecode.outer_values(function)):
                    findings.setdefault(finding.read, (function.__code__.co_filename, finding))
            else:
                name = function.__name__
                notes.append(f"{name} was not checked for undefined variables: its source is not to be had.")
    if findings:
        first, *others = findings.values()
        raise messages.undefined(restored.script.files, request.source.name, *first, len(others))
    return list(dict.fromkeys(notes))
