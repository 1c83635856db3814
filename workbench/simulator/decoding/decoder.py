"""Turns one instruction's modifiers and operands into the pieces that its step is made of."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from workbench import ptx
from workbench.simulator.decoding import special_registers
from workbench.simulator.decoding.symbol_table import Register, Symbols
from workbench.simulator.faults import Unsupported
from workbench.simulator.machine.threads import ControlOp, Op, Reader, Step, Threads, Writer
from workbench.simulator.memory import addresses
from workbench.simulator.values import DTYPES, FLOATING, SIGNED, UNSIGNED, Array, DType, bits_of, literal, uniform

Decode = Callable[["Decoder"], Step | ControlOp]

# By opcode, perhaps with its first modifiers, and whether the instruction's last type is a floating-point one.
DECODERS: dict[tuple[str, bool], Decode] = {}


def decodes(*opcodes: str, floating: bool | None = None) -> Callable[[Decode], Decode]:
    def register(decode: Decode) -> Decode:
        for kind in (False, True) if floating is None else (floating,):
            DECODERS.update({(opcode, kind): decode for opcode in opcodes})
        return decode

    return register


def _resized(value: Array, dtype: DType) -> Array:
    return bits_of(value).astype(UNSIGNED[dtype.itemsize], copy=False).view(dtype)


class Decoder:
    """Modifiers are taken as they are understood. One that is left over makes the instruction unsupported."""

    def __init__(self, instruction: ptx.Instruction, symbols: Symbols, op: Op) -> None:
        self.opcode = instruction.opcode
        self.operands = instruction.operands
        self.modifiers = list(instruction.modifiers)
        self.symbols = symbols
        self.op = op

    def decode(self) -> Step | ControlOp:
        last_type = next((word for word in reversed(self.modifiers) if word in DTYPES), None)
        for taken in (2, 1, 0):
            if decode := DECODERS.get((".".join([self.opcode, *self.modifiers[:taken]]), last_type in FLOATING)):
                del self.modifiers[:taken]
                break
        else:
            raise Unsupported
        decoded = decode(self)
        if self.modifiers:
            raise Unsupported(f".{self.modifiers[0]}")
        return decoded

    def take(self, *words: str) -> str | None:
        """The first modifier that is one of `words`."""
        found = next((word for word in self.modifiers if word in words), None)
        if found:
            self.modifiers.remove(found)
        return found

    def need(self, *words: str) -> str:
        if found := self.take(*words):
            return found
        raise Unsupported

    def flag(self, word: str) -> bool:
        return self.take(word) is not None

    def ignore(self, *prefixes: str) -> None:
        self.modifiers = [word for word in self.modifiers if not word.startswith(prefixes)]

    def type(self) -> str:
        return self.need(*DTYPES)

    def _operand(self, operand: ptx.Operand | int) -> ptx.Operand:
        if not isinstance(operand, int):
            return operand
        if operand >= len(self.operands):
            raise Unsupported(f"{len(self.operands)} operands")
        return self.operands[operand]

    def items(self, operand: ptx.Operand | int) -> tuple[ptx.Operand, ...]:
        return ptx.members(self._operand(operand))

    def name(self, operand: ptx.Operand | int) -> str:
        operand = self._operand(operand)
        if not isinstance(operand, ptx.Name):
            raise Unsupported("this kind of operand")
        return operand.name

    def integer(self, operand: ptx.Operand | int) -> int:
        operand = self._operand(operand)
        if not isinstance(operand, ptx.Integer):
            raise Unsupported("an operand that is not a constant")
        return operand.value

    def read_register(self, register: Register, dtype: DType) -> Reader:
        number = register.number
        self.op.reads.add(number)
        self.symbols.read_registers.add(number)
        if register.dtype.itemsize == dtype.itemsize:
            return lambda threads: threads[number].view(dtype)
        return lambda threads: _resized(threads[number], dtype)

    def source(self, operand: ptx.Operand | int, type_name: str) -> Reader:
        operand, dtype = self._operand(operand), DTYPES[type_name]
        if isinstance(operand, ptx.Integer | ptx.Float):
            value = literal(operand, type_name)
            return lambda _: value
        if not isinstance(operand, ptx.Name):
            raise Unsupported("this kind of operand")
        found = self.symbols.find(operand.name) or special_registers.reader(operand.name)
        if isinstance(found, Register):
            read = self.read_register(found, dtype)
        else:
            read = lambda threads: _resized(found(threads), dtype)  # noqa: E731
        if operand.negated:
            return lambda threads: ~read(threads)
        if operand.offset:
            offset = uniform(operand.offset, dtype)
            return lambda threads: read(threads) + offset
        return read

    def sources(self, operand: ptx.Operand | int, type_name: str) -> list[Reader]:
        return [self.source(item, type_name) for item in self.items(operand)]

    def address(self, operand: ptx.Operand | int, space: str | None) -> tuple[Reader, int]:
        """What reads the base, in 32 bits for shared memory and else in 64, and the offset from it."""
        operand, type_name = self._operand(operand), "u32" if space == "shared" else "u64"
        if not isinstance(operand, ptx.Address) or operand.rest:
            raise Unsupported("this kind of address")
        found = self.symbols.find(operand.base) if operand.base else None
        if isinstance(found, Register):
            self.op.addresses.add(found.number)
        if (start := addresses.SHORT_POINTERS.get(space)) and isinstance(found, Register) and found.dtype.itemsize == 4:
            short = self.source(ptx.Name(operand.base or ""), "s32")
            return lambda threads: (short(threads).astype(np.int64) + start).view(np.uint64), operand.offset
        return self.source(ptx.Name(operand.base) if operand.base else ptx.Integer(0), type_name), operand.offset

    def pointer(self, operand: ptx.Operand | int, space: str | None) -> Reader:
        """What reads an address with its offset added."""
        base, offset = self.address(operand, space)
        added = uniform(offset, UNSIGNED[4 if space == "shared" else 8])
        return (lambda threads: base(threads) + added) if offset else base

    def write_register(self, register: Register, dtype: DType) -> Writer:
        number, size = register.number, register.dtype.itemsize
        self.op.writes.add(number)

        def write(threads: Threads, value: Array) -> None:
            threads[number] = value.astype(dtype, copy=False)

        def extend(threads: Threads, value: Array) -> None:
            value = value.astype(dtype, copy=False)
            threads[number] = value.astype(SIGNED[size]) if dtype.kind == "i" else _resized(value, UNSIGNED[size])

        return write if size == dtype.itemsize else extend

    def _register(self, operand: ptx.Operand | int) -> Register | None:
        if (name := self.name(operand)) == "_":
            return None
        if not isinstance(found := self.symbols.find(name), Register):
            raise Unsupported(f"{name} as a destination")
        return found

    def register_number(self, operand: ptx.Operand | int) -> int | None:
        found = self.symbols.find(self.name(operand))
        return found.number if isinstance(found, Register) else None

    def target(self, operand: ptx.Operand | int, type_name: str) -> Writer:
        """Converts what it is given to the type, as a C cast would, and extends that to the register's width."""
        register = self._register(operand)
        return self.write_register(register, DTYPES[type_name]) if register else lambda _, __: None

    def targets(self, operand: ptx.Operand | int, type_name: str) -> list[Writer]:
        return [self.target(item, type_name) for item in self.items(operand)]

    def is_used(self, operand: ptx.Operand | int) -> Callable[[], bool]:
        """Whether anything reads this destination, which is known once the whole function is decoded."""
        register, read = self._register(operand), self.symbols.read_registers
        return lambda: register is not None and register.number in read

    def compute(self, function: Callable[..., Array], result: str, *types: str) -> Step:
        """The step of `opcode d, a, b, ...` that sets d to `function(a, b, ...)`."""
        if len(self.operands) != len(types) + 1:
            raise Unsupported(f"{len(self.operands)} operands")
        write = self.target(0, result)
        readers = [self.source(position, name) for position, name in enumerate(types, 1)]
        if len(readers) == 1:
            (a,) = readers
            return lambda threads: write(threads, function(a(threads)))
        if len(readers) == 2:
            a, b = readers
            return lambda threads: write(threads, function(a(threads), b(threads)))
        return lambda threads: write(threads, function(*[read(threads) for read in readers]))
