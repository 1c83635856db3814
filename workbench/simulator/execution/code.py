"""Decodes functions into basic blocks of steps."""

from __future__ import annotations

import functools
import threading
from collections import Counter
from collections.abc import Iterator

import numpy as np

from workbench import ptx
from workbench.ptx.parser import gc_paused
from workbench.simulator import instructions  # noqa: F401  (Importing them registers their decoders.)
from workbench.simulator.decoding.control_flow import Choose, Jump, Leave
from workbench.simulator.decoding.decoder import Decoder
from workbench.simulator.decoding.symbol_table import Symbols
from workbench.simulator.execution import accumulators, dataflow, flow
from workbench.simulator.faults import Unsupported
from workbench.simulator.machine.image import Image
from workbench.simulator.machine.threads import BasicBlock, ControlOp, DecodedFunction, Op, Reader, Step, Threads
from workbench.simulator.values import spread


def _refusal(reason: Unsupported) -> Step:
    """An instruction that cannot be decoded matters only if a thread reaches it."""

    def refuse(threads: Threads) -> None:
        raise Unsupported(*reason.args)

    return refuse


def _predicated(step: Step, guard: Reader, reads: set[int], writes: set[int]) -> Step:
    def run(threads: Threads) -> None:
        chosen = guard(threads)
        count = np.count_nonzero(chosen)
        if count == len(chosen):
            step(threads)
        elif count:
            which = np.flatnonzero(chosen)
            step(part := threads.part(which, reads))
            for register in writes:
                merged = np.array(spread(threads[register], len(chosen))).view(part[register].dtype)
                merged[which] = part[register]
                threads[register] = merged

    return run


class _FunctionDecoder:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._last_line: int | None = None
        self._located: tuple[ptx.Location | None, int | None] = None, None

    def decode(self, scope: ptx.Scope) -> Iterator[Op | ptx.Label]:
        self._symbols.enter(scope)
        for statement in scope.statements:
            if isinstance(statement, ptx.Scope):
                yield from self.decode(statement)
            elif isinstance(statement, ptx.Label):
                yield statement
            elif isinstance(statement, ptx.Instruction):
                yield self._op(statement)
        self._symbols.leave()

    def _op(self, instruction: ptx.Instruction) -> Op:
        image, location = self._symbols.image, instruction.location
        if location is not self._located[0]:
            self._located = location, image.module.source_line(location, image.file_name)
        op = Op(instruction, self._located[1])
        if op.line is None and location and location.line and "debug" in image.module.target:
            op.line = self._last_line  # A debug build does not say where a header's function was inlined.
        op.last_line = self._last_line = op.line or self._last_line
        if location:
            op.in_toolkit = location.file in image.toolkit_files
        elif instruction.opcode == "bra":  # The functions of the maths library have no lines at all.
            op.in_toolkit = bool(image.module.files)
        decoder = Decoder(instruction, self._symbols, op)
        try:
            decoded = decoder.decode()
        except Unsupported as reason:
            decoded = _refusal(reason)
        op.sources = frozenset(op.reads)
        if instruction.guard:
            op.guard = decoder.source(instruction.guard, "pred")
            op.guard_register = decoder.register_number(instruction.guard)
        op.registers = frozenset(op.reads | op.writes)
        if isinstance(decoded, ControlOp):
            op.control = decoded
        elif op.guard:
            op.unguarded = decoded
            op.run = _predicated(decoded, op.guard, set(op.reads), op.writes)
            op.reads |= op.writes
        else:
            op.run = op.unguarded = decoded
        return op


def _basic_blocks(items: Iterator[Op | ptx.Label]) -> list[BasicBlock]:
    """In text order. Every jump becomes a `Choose` among successors, or just the one successor."""
    blocks = [BasicBlock()]
    starts: dict[ptx.Label, int] = {}
    jumps: list[tuple[BasicBlock, tuple[ptx.Label, ...]]] = []

    def end_block(last: Op | None, *ahead: int) -> None:
        blocks[-1].last = last
        blocks[-1].successors = [len(blocks) + distance for distance in ahead]
        blocks.append(BasicBlock())

    end_block(None, 0)  # So that the entry is never the head of a loop.
    for item in items:
        if isinstance(item, ptx.Label):
            if blocks[-1].ops:
                end_block(None, 0)
            starts[item] = len(blocks) - 1
        elif (control := item.control) is None:
            blocks[-1].ops.append(item)
            blocks[-1].stores |= item.stores and item.line is not None
        elif isinstance(control, Jump) and control.choice is None:
            jumps.append((blocks[-1], control.labels))
            item.control = Choose(item.guard) if item.guard else None
            end_block(item, *([0] if item.guard else []))
        else:
            if item.guard:
                test = Op(item.instruction, item.line, in_toolkit=item.in_toolkit, control=Choose(item.guard))
                test.reads, test.guard_register = item.reads, item.guard_register
                end_block(test, 1, 0)
            if isinstance(control, Jump) and control.choice:
                jumps.append((blocks[-1], control.labels))
                item.control = Choose(control.choice)
            end_block(item, *([] if isinstance(control, Jump | Leave) else [0]))
    blocks[-1].last = Op(control=Leave(thread=False))
    for block, labels in jumps:
        block.successors += [starts[label] for label in labels]
    return _without_idle_labels(blocks)


def _without_idle_labels(blocks: list[BasicBlock]) -> list[BasicBlock]:
    """Debug builds put a label on nearly every instruction. Blocks that nothing jumps to join the one before."""
    entries = Counter(target for block in blocks for target in block.successors)
    for block in blocks:
        while block.last is None and block.successors and entries[block.successors[0]] == 1:
            following = blocks[block.successors[0]]
            block.ops += following.ops
            block.stores |= following.stores
            block.last, block.successors = following.last, following.successors
            following.successors = []
    return blocks


def _decode(image: Image, function: ptx.Function) -> DecodedFunction:
    assert function.body
    symbols = Symbols(image, function)
    blocks = flow.arrange(_basic_blocks(_FunctionDecoder(symbols).decode(function.body)))
    if "debug" not in image.module.target:  # There the assembler waits for each wgmma at once.
        accumulators.instrument(blocks, symbols.register_types)
    flow.mark_live_registers(blocks)
    dataflow.mark_copies(blocks)
    if any(name.startswith(dataflow.MATHS_TABLES) for name in image.module.variables):
        dataflow.mark_table_lookups(blocks)
    dataflow.mark_tests(blocks)
    if image.has_atomics:
        dataflow.mark_guesses(blocks)
    dataflow.mark_constant_stores(blocks, function.kind == "entry")
    crossing = functools.reduce(int.__or__, (block.live_in for block in blocks))
    unassigned = dataflow.unassigned(blocks)
    return DecodedFunction(blocks, symbols.register_types, symbols.frame_bytes, crossing.bit_count(), unassigned)


class DecodedImage(Image):
    """Decodes each function on first use."""

    def __init__(self, text: str, file_name: str) -> None:
        super().__init__(text, file_name)
        self._codes: dict[str, DecodedFunction] = {}
        self._lock = threading.Lock()

    def code(self, name: str) -> DecodedFunction:
        with self._lock:
            if name not in self._codes:
                with gc_paused():
                    self._codes[name] = _decode(self, self.module.functions[name])
            return self._codes[name]
