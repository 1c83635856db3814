"""What the names in one function stand for, scope by scope."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from workbench import ptx
from workbench.compiler.bounds.scopes import Names
from workbench.simulator.faults import Unsupported
from workbench.simulator.machine.image import Image
from workbench.simulator.machine.threads import Reader
from workbench.simulator.memory import addresses
from workbench.simulator.values import DTYPES, UNSIGNED, DType, uniform

STACK_ALIGNMENT = 16


@dataclass(frozen=True)
class Register:
    number: int
    dtype: DType


def parameter_offsets(kernel: ptx.Function) -> list[int]:
    """Where each parameter starts, and last, where they end."""
    offsets, end = [], 0
    for parameter in kernel.parameters:
        offsets.append(addresses.round_up(end, parameter.alignment))
        end = offsets[-1] + parameter.size
    return [*offsets, end]


def _fixed(address: int) -> Reader:
    value = uniform(address, UNSIGNED[8])
    return lambda _: value


def _on_stack(offset: int) -> Reader:
    return lambda threads: np.array([addresses.LOCAL + threads.frame.base + offset], np.uint64)


def _argument(position: int) -> Reader:
    return lambda threads: threads.frame.arguments[position]


def _argument_bytes(scope: ptx.Scope) -> int:
    """The room that calls need. Each has a scope of its own, and sibling scopes can use the same bytes."""
    own = [s for s in scope.statements if isinstance(s, ptx.Variable) and s.space == "param"]
    inner = [_argument_bytes(s) for s in scope.statements if isinstance(s, ptx.Scope)]
    return sum(addresses.round_up(variable.size, STACK_ALIGNMENT) for variable in own) + max(inner, default=0)


class _Scope:
    def __init__(self, arguments_end: int, statements: tuple[ptx.Statement, ...] = ()) -> None:
        self.declared = Names(s for s in statements if isinstance(s, ptx.Variable) and s.space == "reg")
        self.registers: dict[str, Register] = {}
        self.places: dict[str, Reader] = {}
        self.labels: dict[str, ptx.Label] = {}
        self.lists: dict[str, tuple[str, ...]] = {}
        self.arguments_end = arguments_end


class Symbols:
    """A frame holds the arguments of the calls that it makes, then its local arrays, so that overruns leave it."""

    def __init__(self, image: Image, function: ptx.Function) -> None:
        assert function.body
        self.image = image
        self.register_types: list[DType] = [DTYPES["pred"]]
        self.carry = Register(0, DTYPES["pred"])
        self.read_registers: set[int] = set()
        self.frame_bytes = _argument_bytes(function.body)
        self._scopes = [outer := _Scope(0)]
        if function.kind == "entry":
            for parameter, offset in zip(function.parameters, parameter_offsets(function), strict=False):
                outer.places[parameter.name] = _fixed(addresses.PARAMETERS + offset)
        else:
            for position, parameter in enumerate((*function.results, *function.parameters)):
                if parameter.space == "param":
                    outer.places[parameter.name] = _argument(position)

    def enter(self, body: ptx.Scope) -> None:
        self._scopes.append(scope := _Scope(self._scopes[-1].arguments_end, body.statements))
        label = None
        for statement in body.statements:
            if isinstance(statement, ptx.Label):
                scope.labels[label := statement.name] = statement
            elif isinstance(statement, ptx.Directive) and statement.name == "branchtargets" and label:
                scope.lists[label] = statement.arguments
            elif isinstance(statement, ptx.Variable) and statement.space != "reg":
                self._declare(scope, statement)

    def leave(self) -> None:
        self._scopes.pop()

    def _declare(self, scope: _Scope, variable: ptx.Variable) -> None:
        if variable.space == "param":
            scope.places[variable.name] = _on_stack(scope.arguments_end)
            scope.arguments_end += addresses.round_up(variable.size, STACK_ALIGNMENT)
        elif variable.space == "local":
            scope.places[variable.name] = _on_stack(self.frame_bytes)
            self.frame_bytes += addresses.round_up(variable.size, STACK_ALIGNMENT)
        elif (address := self.image.place_of(variable)) is not None:
            scope.places[variable.name] = _fixed(address)

    def find(self, name: str) -> Register | Reader | None:
        """A register, or what reads the address of a variable or function."""
        for scope in reversed(self._scopes):
            if found := scope.registers.get(name) or scope.places.get(name):
                return found
            if variable := scope.declared.find(name):
                if variable.vector > 1 or variable.type not in DTYPES:
                    raise Unsupported(f"a register of type .{variable.type}")
                self.register_types.append(DTYPES[variable.type])
                scope.registers[name] = Register(len(self.register_types) - 1, DTYPES[variable.type])
                return scope.registers[name]
        address = self.image.address_of(name)
        return None if address is None else _fixed(address)

    def label(self, name: str) -> ptx.Label:
        for scope in reversed(self._scopes):
            if name in scope.labels:
                return scope.labels[name]
        raise Unsupported(f"the label {name}")

    def label_list(self, name: str) -> tuple[ptx.Label, ...]:
        for scope in reversed(self._scopes):
            if name in scope.lists:
                return tuple(map(self.label, scope.lists[name]))
        raise Unsupported(f"the list of labels {name}")
