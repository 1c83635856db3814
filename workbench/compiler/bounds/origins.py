"""Traces each address back to the argument or the array that it was computed from.

A register's value is the join of everything that is ever assigned to it, which loses little since compilers
assign most registers once. A device function is traced anew for each set of arguments that it is called with.
The analysis is conservative: an address whose origin is uncertain is tested against every array.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from workbench import ptx
from workbench.compiler.bounds import accesses, scopes
from workbench.compiler.bounds.scopes import Names

_MOST_CONTEXTS = 48  # For one function; further calls share one copy, traced with unknown arguments.
_DEEPEST_CALL = 60
_SYSTEM_REGISTERS = ("%envreg", "%reserved_smem")


class Origin(NamedTuple):
    """`space` is a variable's, or "argument": then `name` is the pointer's place among the kernel's."""

    space: str
    name: str


# Memory that is not checked: the driver's, the parameters, a caller's stack.
TRUSTED = Origin("trusted", "")


class Otherwise(IntEnum):
    """What else a value may be, besides an address derived from its origins. Joins take the maximum."""

    NOTHING = 0
    NULL = 1
    NUMBER = 2
    ANY_ADDRESS = 3


class Value(NamedTuple):
    origins: frozenset[Origin] = frozenset()
    otherwise: Otherwise = Otherwise.NOTHING
    rounded: bool = False  # Down to a word, as atomics on narrower types do.
    remote: bool = False  # Mapped to another block of the cluster.

    @property
    def traced(self) -> bool:
        return bool(self.origins) and self.otherwise <= Otherwise.NULL


_UNSET = Value()
_NUMBER = Value(otherwise=Otherwise.NUMBER)
_UNKNOWN = Value(otherwise=Otherwise.ANY_ADDRESS)

Place = tuple[str, int, int]  # A name, where it is declared, and an offset into it.
Slots = Mapping[tuple[int, int], Value]  # By a parameter's position and an offset into it.
_Rule = Callable[[list[Value]], Value]


def address_in(origin: Origin) -> Value:
    return Value(frozenset([origin]))


def _join(a: Value, b: Value) -> Value:
    return Value(a.origins | b.origins, max(a.otherwise, b.otherwise), a.rounded or b.rounded, a.remote or b.remote)


def _either(values: list[Value]) -> Value:
    return functools.reduce(_join, values, _UNSET)


def _sum(values: list[Value]) -> Value:
    """An address plus anything is taken to stay with that address, as C++ requires."""
    joined = _either(values)
    certain = any(value.otherwise == Otherwise.NOTHING for value in values)
    return joined._replace(otherwise=Otherwise.NOTHING if certain else max(joined.otherwise, Otherwise.NUMBER))


def _difference(values: list[Value]) -> Value:
    """`p - q` keeps the origins of `p`, since an optimiser may turn `p + (r - q)` into `(p - q) + r`."""
    left, right = values[:2]
    if right.origins or right.otherwise == Otherwise.ANY_ADDRESS:
        return left._replace(otherwise=Otherwise.ANY_ADDRESS)
    return _sum([left, _NUMBER])


def _xor(values: list[Value]) -> Value:
    """A swizzle stays in its array, but XOR with a value loaded from memory can give any address."""
    joined = _either(values)
    return joined if joined.otherwise == Otherwise.ANY_ADDRESS else _sum(values)


def _opaque(values: list[Value]) -> Value:
    origins = _either(values).origins
    return Value(origins, Otherwise.ANY_ADDRESS if origins else Otherwise.NUMBER)


def _masked(mask: int, bits: int) -> _Rule:
    low = ~mask % 2**bits
    if low < 1 << 16:
        return lambda values: _sum(values)._replace(rounded=low == 3 or _either(values).rounded)
    return (lambda values: _NUMBER) if mask % 2**bits < 1 << 16 else _opaque


def _integers_only(instruction: ptx.Instruction) -> bool:
    return not any(each.startswith(("f", "bf", "tf", "pred")) for each in instruction.modifiers)


def _rule(instruction: ptx.Instruction) -> tuple[_Rule, tuple[ptx.Operand, ...]]:
    """How the result follows from the operands, and which operands those are."""
    opcode, sources, size = instruction.opcode, instruction.operands[1:], accesses.itemsize(instruction)
    if opcode == "mov" and isinstance(sources[0], ptx.Vector):
        return _packed, sources[0].items
    if opcode in ("mov", "cvta") and isinstance(instruction.operands[0], ptx.Name):
        return _either, sources
    if opcode == "selp":
        return _either, sources[:2]
    if opcode == "mapa":
        return (lambda values: values[0]._replace(remote=True)), sources[:1]
    if opcode == "alloca":
        return (lambda values: address_in(TRUSTED)), ()
    if any(isinstance(each, ptx.Address) for each in sources) or not _integers_only(instruction):
        return (lambda values: _UNKNOWN if size >= 8 else _NUMBER), ()
    if opcode == "cvt" and all(ptx.TYPE_BYTES.get(each, 0) >= 4 for each in instruction.modifiers):
        return (lambda values: values[0] if values[0].origins or not values[0].otherwise else _NUMBER), sources
    if opcode == "xor":
        return _xor, sources
    if opcode in ("add", "or") and "cc" not in instruction.modifiers:
        return _sum, sources
    if opcode == "mad":
        return (lambda values: _sum([_opaque(values[:2]), values[2]])), sources
    if opcode == "sub":
        return _difference, sources
    if opcode == "and" and isinstance(sources[1], ptx.Integer):
        return _masked(sources[1].value, 8 * size), sources
    return (_packed if opcode == "bfi" else _opaque), sources


def _packed(values: list[Value]) -> Value:
    """The address of a cooperative launch's workspace comes in two halves."""
    halves = [value for value in values if value.origins or not value.otherwise]
    whole = len(halves) > 1 and all(half.origins <= {TRUSTED} and not half.otherwise for half in halves)
    return _either(halves) if whole else _opaque(values)


def _across_call(value: Value) -> Value:
    """A function cannot name another's stack frame."""
    return value._replace(origins=frozenset(TRUSTED if each.space == "local" else each for each in value.origins))


@dataclass(eq=False)
class Trace:
    """One function, under one set of arguments. `calls` has the callees' traces, by the call's place in the text."""

    function: ptx.Function
    values: dict[Place, Value] = field(default_factory=dict)
    results: dict[tuple[int, int], Value] = field(default_factory=dict)
    calls: dict[int, Trace] = field(default_factory=dict)
    finished: bool = False

    def of(self, name: str, names: Names) -> Value:
        declared = names.find(name)
        if declared is None:
            return address_in(TRUSTED) if name.startswith(_SYSTEM_REGISTERS) else _NUMBER
        if declared.space == "reg":
            return self.values.get((name, declared.span.start, 0), _UNSET)
        sized = declared.space in ("global", "const", "local") and declared.size
        return address_in(Origin(declared.space, name) if sized or declared.space == "shared" else TRUSTED)


class Tracer:
    def __init__(self, module: ptx.Module) -> None:
        self.module = module
        self._traces: dict[tuple[str, object], Trace] = {}
        self._contexts: Counter[str] = Counter()
        self._body = functools.cache(lambda name: _Body(module, module.functions[name]))
        self._active: list[str] = []

    def kernel(self, function: ptx.Function, pointers: Iterable[tuple[int, int]]) -> Trace:
        """`pointers` gives the position and offset of each pointer among the parameters."""
        slots = {place: address_in(Origin("argument", str(number))) for number, place in enumerate(pointers)}
        return self._trace(function, slots)

    def called(self, function: ptx.Function, arguments: Slots) -> Trace:
        known = {slot: _across_call(value) for slot, value in arguments.items() if value.origins}
        crowded = self._contexts[function.name] >= _MOST_CONTEXTS or len(self._active) > _DEEPEST_CALL
        if (function.name, frozenset(known.items())) not in self._traces and (crowded or function.name in self._active):
            known = {}
        return self._trace(function, known)

    def _trace(self, function: ptx.Function, arguments: Slots) -> Trace:
        key = function.name, frozenset(arguments.items())
        if key not in self._traces:
            self._traces[key] = trace = Trace(function)
            self._contexts[function.name] += 1
            self._active.append(function.name)
            self._body(function.name).solve(self, trace, arguments)
            self._active.pop()
        return self._traces[key]


class _Body:
    """A function's instructions, as assignments that are iterated to a fixed point."""

    def __init__(self, module: ptx.Module, function: ptx.Function) -> None:
        assert function.body is not None
        self.module = module
        self.function = function
        self.code = list(scopes.instructions(function.body, Names.around(module, function)))
        self.writes = Counter(
            self._register(name, names) for each, names in self.code for name in scopes.destinations(each)
        )
        self.rules = [_rule(each) if each.operands[1:] and each.opcode != "call" else None for each, _ in self.code]
        # Registers that hold a parameter's address, through which a struct's fields are often read.
        self.aliases: dict[Place | None, Place] = {}
        for instruction, names in self.code:
            match instruction:
                case ptx.Instruction("mov", operands=(ptx.Name(target), ptx.Name(source, offset=offset))):
                    register = self._register(target, names)
                    if self.writes[register] == 1 and (slot := self._slot(source, offset, names)):
                        self.aliases[register] = slot

    @staticmethod
    def _register(name: str, names: Names) -> Place | None:
        declared = names.find(name)
        return (name, declared.span.start, 0) if declared and declared.space == "reg" else None

    def _slot(self, name: str | None, offset: int, names: Names) -> Place | None:
        declared = names.find(name) if name else None
        if name and declared and declared.space == "param":
            return name, declared.span.start, offset
        alias = self.aliases.get(self._register(name, names)) if name else None
        return (alias[0], alias[1], alias[2] + offset) if alias else None

    def solve(self, tracer: Tracer, trace: Trace, arguments: Slots) -> None:
        parameters = self.function.parameters
        for (position, offset), value in arguments.items():
            if position < len(parameters):
                trace.values[parameters[position].name, parameters[position].span.start, offset] = value
        for each in parameters:
            if each.space == "reg":
                trace.values[each.name, each.span.start, 0] = _UNKNOWN
        before = None
        while before != trace.values:
            before = dict(trace.values)
            for (instruction, names), rule in zip(self.code, self.rules, strict=True):
                if instruction.opcode == "call":
                    self._call(tracer, trace, instruction, names)
                elif instruction.opcode in ("ld", "st") and accesses.spaces(instruction) == ["param"]:
                    self._pass(trace, instruction, names)
                elif rule and (targets := scopes.destinations(instruction)):
                    value = rule[0]([self._operand(trace, each, names) for each in rule[1]])
                    for name in targets:
                        self._assign(trace, self._register(name, names), value)
        for position, result in enumerate(self.function.results):
            for offset, value in self._fields(trace, result).items():
                trace.results[position, offset] = _across_call(value)
        trace.finished = True

    @staticmethod
    def _assign(trace: Trace, place: Place | None, value: Value) -> None:
        if place and (old := trace.values.get(place)) != value:
            trace.values[place] = _join(old, value) if old else value

    @staticmethod
    def _operand(trace: Trace, operand: ptx.Operand, names: Names) -> Value:
        if isinstance(operand, ptx.Name):
            return trace.of(operand.name, names)
        return Value(otherwise=Otherwise.NULL) if operand == ptx.Integer(0) else _NUMBER

    @staticmethod
    def _fields(trace: Trace, parameter: ptx.Variable) -> dict[int, Value]:
        places = ((parameter.name, parameter.span.start, offset) for offset in range(0, parameter.size, 4))
        return {place[2]: trace.values[place] for place in places if place in trace.values}

    def _pass(self, trace: Trace, instruction: ptx.Instruction, names: Names) -> None:
        """`ld.param` and `st.param`. What was not stored whole is read as unknown."""
        loads, size = instruction.opcode == "ld", accesses.itemsize(instruction)
        address, data = instruction.operands[loads], instruction.operands[not loads]
        assert isinstance(address, ptx.Address)
        for number, item in enumerate(ptx.members(data)):
            slot = self._slot(address.base, address.offset + number * size, names)
            if not loads:
                self._assign(trace, slot, self._operand(trace, item, names) if size >= 4 else _NUMBER)
            elif isinstance(item, ptx.Name):
                scalar = self.function.kind == "entry" and slot and names.find(slot[0]) in self.function.parameters
                value = trace.values.get(slot) if slot else None
                if value is None:
                    value = _NUMBER if size < 8 or scalar else _UNKNOWN
                elif size < 8 and any(each.space != "shared" and each != TRUSTED for each in value.origins):
                    value = _opaque([value])  # Only a part of the address.
                self._assign(trace, self._register(item.name, names), value)

    def _call(self, tracer: Tracer, trace: Trace, instruction: ptx.Instruction, names: Names) -> None:
        at = scopes.callee(instruction)
        target, listed = instruction.operands[at], instruction.operands[at + 1 : at + 2]
        assert isinstance(target, ptx.Name)
        function = self.module.functions.get(self.module.aliases.get(target.name, target.name))
        results: Slots = {}
        if function and function.body and not names.find(target.name):
            arguments: dict[tuple[int, int], Value] = {}
            for position, item in enumerate(listed[0].items if listed and isinstance(listed[0], ptx.Group) else ()):
                if isinstance(item, ptx.Name) and (declared := names.find(item.name)) and declared.space == "param":
                    arguments |= {(position, at): value for at, value in self._fields(trace, declared).items()}
            trace.calls[instruction.span.start] = called = tracer.called(function, arguments)
            results = called.results if called.finished else {}
        for position, name in enumerate(scopes.destinations(instruction) if at else ()):
            if declared := names.find(name):
                for offset in range(0, declared.size, 4):
                    value = results.get((position, offset), _UNKNOWN)
                    self._assign(trace, (name, declared.span.start, offset), value)
