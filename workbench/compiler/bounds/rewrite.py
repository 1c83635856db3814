"""A PTX module with its accesses guarded.

Each kernel is written out with the functions that it reaches. A function gets a copy for each set of origins
that its pointers have, and a header's function one for each line that calls it, so that a debug build, which
inlines nothing, is checked as precisely as an optimised one.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from workbench import ptx
from workbench.compiler import symbols
from workbench.compiler.bounds import accesses, checks, scopes
from workbench.compiler.bounds.message import KINDS, Target
from workbench.compiler.bounds.origins import Trace, Tracer
from workbench.compiler.bounds.scopes import Names
from workbench.compiler.bounds.tables import Tables

_CONSTANT_BANK = 64 * 1024
_MOST_COPIES = 64  # Of one function; later ones do not know the line that called them.
_HARMLESS_EXTERNS = ("vprintf", "__assertfail")
_STATIC_SPACES = ("shared", "global", "const")
_REGISTER_DIRECTIVES = re.compile(r"\.(maxntid|minnctapersm|maxnctapersm|maxnreg)\s+\d+(\s*,\s*\d+)*")


@dataclass(frozen=True)
class GuardSpec:
    """For one kernel: the position and offset of each pointer among its parameters, and its cap on registers."""

    pointers: Sequence[tuple[int, int]]
    registers: int


def rewrite(
    text: str, file_name: str, kernels: Mapping[str, GuardSpec], *, exports: bool = False
) -> tuple[str, Tables]:
    """Lines are those of the file `file_name`. `exports` keeps the functions that other linked code may call."""
    module = _hoisted(ptx.parse(text))
    rewriter = _Rewriter(module, file_name, kernels)
    for function in module.functions.values():
        if exports and function.linkage:
            rewriter.keep(function.name)
    return rewriter.result()


def _hoisted(module: ptx.Module) -> ptx.Module:
    """Moves arrays that functions declare to the top: copies must share them, and callees must name them."""
    taken = {*module.variables, *module.functions}
    pieces, at = [], 0
    for function in (item for item in module.items if isinstance(item, ptx.Function) and item.body):
        assert function.body is not None
        own = [each for each in function.body.walk() if isinstance(each, ptx.Variable) and each.space in _STATIC_SPACES]
        if not own:
            continue
        spans = sorted({each.span for each in own})
        edges = [function.span.start, *(edge for span in spans for edge in span), function.span.end]
        rest = "".join(module.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        moved = "\n".join([*map(module.text_of, spans), rest])
        for each in own:
            if each.name in taken:
                moved = re.sub(rf"(?<![\w$%.]){re.escape(each.name)}(?![\w$])", rf"\g<0>$__{len(taken)}", moved)
            taken.add(f"{each.name}$__{len(taken)}" if each.name in taken else each.name)
        pieces += [module.text[at : function.span.start], moved]
        at = function.span.end
    return ptx.parse("".join([*pieces, module.text[at:]])) if pieces else module


class _Rewriter:
    def __init__(self, module: ptx.Module, file_name: str, kernels: Mapping[str, GuardSpec]) -> None:
        self.module, self.file_name, self.kernels = module, file_name, kernels
        self.pointer_count = max((len(spec.pointers) for spec in kernels.values()), default=0)
        constants = sum(each.size + each.alignment for each in module.variables.values() if each.space == "const")
        fits = constants + 16 * (self.pointer_count + 2) <= _CONSTANT_BANK
        self.checker = checks.Checker(module, "const" if fits else "global")
        self.tracer = Tracer(module)
        self.shared = [name for name, each in module.variables.items() if each.space == "shared"]
        self.copies: dict[tuple[Trace, int | None], str] = {}
        self.copy_counts: Counter[str] = Counter()
        self.queue: list[tuple[Trace, int | None, str]] = []
        self.kept: set[str] = set()
        self.labels = itertools.count(1)
        self.mnemonics: set[str] = set()
        self.externs: set[str] = set()
        self._in_source: dict[str, bool] = {}

    def result(self) -> tuple[str, Tables]:
        module = self.module
        for variable in module.variables.values():
            for value in variable.initialiser or ():
                if isinstance(value, ptx.Reference):
                    self.keep(value.name)
        for symbol, spec in self.kernels.items():
            self.queue.append((self.tracer.kernel(module.kernels[symbol], spec.pointers), None, symbol))
        written = [(trace.function, name, _Writer(self, trace, line).body()) for trace, line, name in self.queue]

        searches = any(site.space is None for site in self.checker.sites)
        prototypes = [module.text_of(each.span) for each in module.functions.values() if not each.body]
        bodies = []
        for function, name, body in written:
            header, opening = self._header(function, name), list(checks.DECLARATIONS)
            if function.kind == "func":
                prototypes.append(header + ";")
            elif searches:
                used = (each for each in module.reachable(function) if each.name in self.shared)
                for array in (each for each in used if isinstance(each, ptx.Variable)):
                    opening += checks.publish_shared(self.shared.index(array.name), array)
            bodies.append("\n".join([header, "{", *opening, *body, "}"]))

        made = self._tables(searches)
        declarations = dict.fromkeys(module.text_of(each.span) for each in module.variables.values())
        clusters = any(mnemonic.startswith("mapa") for mnemonic in self.mnemonics)
        blocks = [
            f".version {module.version[0]}.{module.version[1]}",
            ".target " + ", ".join(word for word in module.target if word != "debug"),
            f".address_size {module.address_size}",
            *prototypes,
            *declarations,
            made.support(self.checker.argument_space, clusters),
            *bodies,
        ]
        return "\n".join(blocks) + "\n", made

    def _header(self, function: ptx.Function, name: str) -> str:
        assert function.body is not None
        text = re.sub(r"//[^\n]*", "", self.module.text[function.span.start : function.body.span.start]).rstrip()
        if function.kind == "func":
            if name != function.name:
                text = re.sub(r"^\.(visible|weak)\s+", "", text)
            return re.sub(rf"(?<![\w$%.]){re.escape(function.name)}(?![\w$])", lambda _: name, text, count=1)
        return f"{_REGISTER_DIRECTIVES.sub('', text)}\n.maxnreg {self.kernels[name].registers}"

    def _tables(self, searches: bool) -> Tables:
        module, checker = self.module, self.checker
        statics = [each for each in module.variables.values() if each.space in ("global", "const")]
        listed = [each for each in statics if each.size and not each.attributes and not each.type.endswith("ref")]
        arrays = {}
        for each in (*module.variables.values(), *checker.arrays.values()):
            itemsize = 1 if each.space == "local" else checker.itemsizes.get(each.name, ptx.TYPE_BYTES[each.type])
            kind = KINDS.get(each.space, "variable")
            name = "local arrays" if each.space == "local" else symbols.array_name(each.name)
            arrays[each.name] = Target(kind, name, each.size, 1 if each.size % itemsize else itemsize)
        return Tables(
            pointer_count=self.pointer_count,
            sites=tuple(checker.sites),
            arrays=arrays,
            shared=tuple(self.shared),
            variables=tuple(each.name for each in listed if searches),
            foreign_global=len(listed) < len(statics)
            or bool(self.externs.difference(_HARMLESS_EXTERNS))
            or any(mnemonic.startswith("cvta.param") for mnemonic in self.mnemonics)
            or "%envreg" in module.text,
            foreign_shared="%reserved_smem" in module.text,
        )

    def line_of(self, instruction: ptx.Instruction) -> int | None:
        return self.module.source_line(instruction.location, self.file_name)

    def keep(self, name: str) -> None:
        """A function whose address is taken keeps its own name, and is traced with unknown arguments."""
        function = self.module.functions.get(self.module.aliases.get(name, name))
        if function and function.body and function.kind == "func" and name not in self.kept:
            self.kept.add(name)
            self.queue.append((self.tracer.called(function, {}), None, name))

    def note(self, instruction: ptx.Instruction) -> None:
        self.mnemonics.add(instruction.mnemonic)
        if instruction.opcode != "call":
            for operand in instruction.operands[1:]:
                if isinstance(operand, ptx.Name) and operand.name[0] != "%":
                    self.keep(operand.name)

    def copy_of(self, trace: Trace, line: int | None) -> str:
        """The name of the copy to call from `line`. It will be written in its turn."""
        function = trace.function
        if function.name not in self._in_source:
            self._in_source[function.name] = any(map(self.line_of, function.instructions()))
        crowded = self.copy_counts[function.name] >= _MOST_COPIES and (trace, line) not in self.copies
        if crowded or self._in_source[function.name] or not self._touches_memory(function):
            line = None
        if (trace, line) not in self.copies:
            self.copy_counts[function.name] += 1
            self.copies[trace, line] = name = f"{function.name}$__wb{self.copy_counts[function.name]}"
            self.queue.append((trace, line, name))
        return self.copies[trace, line]

    @staticmethod
    def _touches_memory(function: ptx.Function) -> bool:
        return any(each.opcode == "call" or accesses.accesses(each) for each in function.instructions())


class _Writer:
    """One copy of one function. `line` is the last line of the user's source seen, or at first the caller's.

    Instructions with no line get it: a debug build does not say where it inlined a header's function.
    """

    def __init__(self, rewriter: _Rewriter, trace: Trace, line: int | None) -> None:
        self.rewriter, self.trace, self.line = rewriter, trace, line
        self.module = rewriter.module
        self.passed: set[str] = set()
        self.lines: list[str | None] = []  # None marks a place where a kept failure is reported.
        self.guards = False

    def body(self) -> list[str]:
        function = self.trace.function
        assert function.body is not None
        self._scope(function.body, Names.around(self.module, function), outermost=True)
        last = function.body.statements[-1] if function.body.statements else None
        if not isinstance(last, ptx.Instruction) or last.guard or last.opcode not in ("ret", "exit", "bra"):
            self.lines.append(None)
        written = []
        for line in self.lines:
            if line is not None:
                written.append(line)
            elif self.guards:
                written += checks.report_failure(next(self.rewriter.labels))
        return written

    def _scope(self, scope: ptx.Scope, outer: Names, *, outermost: bool = False) -> None:
        names, previous, used = outer.inside(scope), None, None
        for statement in scope.statements:
            if isinstance(statement, ptx.Scope):
                # Nothing may branch between a call and the stores of its arguments.
                for each in statement.statements:
                    if isinstance(each, ptx.Instruction) and each.opcode == "call":
                        self._before(each)
                self.lines.append("{")
                self._scope(statement, names)
                self.lines.append("}")
            elif isinstance(statement, ptx.Instruction):
                if outermost or statement.opcode != "call":
                    self._before(statement)
                self._instruction(statement, names, used)
                used = None
            elif mask := accesses.used_bytes(statement):
                used = mask
            elif statement.span != previous:
                previous = statement.span
                self.lines.append(self.module.text_of(statement.span))
                if isinstance(statement, ptx.Label):
                    self.passed.add(statement.name)

    def _before(self, instruction: ptx.Instruction) -> None:
        opcode = instruction.opcode
        target = instruction.operands[scopes.callee(instruction)] if opcode in ("call", "bra") else None
        name = target.name if isinstance(target, ptx.Name) else None
        if opcode in ("ret", "exit", "trap", "brx", "call") or name in self.passed:
            self.lines.append(None)
        if opcode == "trap" or name == "__assertfail":
            condition, label = instruction.guard, f"$__wb_spared{next(self.rewriter.labels)}"
            if condition:
                self.lines.append(f"@{checks.negated(condition)} bra {label};")
            self.lines += [*checks.call("__wb_exit_if_failed"), f"{label}:"]

    def _instruction(self, instruction: ptx.Instruction, names: Names, used: int | None) -> None:
        rewriter, text = self.rewriter, self.module.text_of(instruction.span)
        rewriter.note(instruction)
        self.line = rewriter.line_of(instruction) or self.line
        if instruction.opcode == "setmaxnreg":  # Its counts were worked out for the plain kernel.
            return
        if instruction.opcode == "call":
            start, end = (at - instruction.span.start for at in instruction.operand_spans[scopes.callee(instruction)])
            if called := self.trace.calls.get(instruction.span.start):
                text = text[:start] + rewriter.copy_of(called, self.line) + text[end:]
            elif not names.find(text[start:end]):
                rewriter.externs.add(text[start:end])
        elif found := accesses.accesses(instruction, used):
            guarded = rewriter.checker.guard(instruction, found, names, self.trace, self.line)
            self.guards |= bool(guarded)
            self.lines += guarded or [text]
            return
        self.lines.append(text)
