"""The PTX that guards one memory instruction.

Where the address has a known origin, the test has no branch: the access is predicated, and a thread's first
failure is kept in two registers until the end of the loop iteration or the function. Loads can still overlap.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from workbench import ptx
from workbench.compiler.bounds import scopes, tables
from workbench.compiler.bounds.accesses import Access, MatrixTile
from workbench.compiler.bounds.origins import TRUSTED, Origin, Trace, Value
from workbench.compiler.bounds.scopes import Names
from workbench.compiler.bounds.tables import Site

_MOST_ORIGINS = 4  # With more, searching the table of arrays takes less code than a test for each.
_FRAME_REGISTERS = ("%SP", "%SPL")  # The compiler adds only constants to these.
_SCRATCH = ("address", "start", "size", "offset", "width", "gap", "best", "nearest")

DECLARATIONS = [
    ".reg .pred %wb_ok, %wb_run, %wb_exempt, %wb_p;",
    ".reg .b32 %wb_failed, %wb_site, %wb_word;",
    ".reg .b64 %wb_where;",
    *(f".reg .b{bits} {', '.join(f'%wb_{name}{bits}' for name in _SCRATCH)};" for bits in (32, 64)),
    "mov.u32 %wb_failed, 0;",
    "mov.u64 %wb_where, 0;",
]


def call(function: str, *arguments: tuple[int, str], result: str | None = None) -> list[str]:
    """Each argument is its width in bits and its value. A result has 32 bits."""
    names = [f"__wb_param{number}" for number in range(len(arguments))]
    return [
        "{",
        *(f".param .b{bits} {name};" for name, (bits, _) in zip(names, arguments, strict=True)),
        *[".param .b32 __wb_result;"] * bool(result),
        *(f"st.param.b{bits} [{name}], {value};" for name, (bits, value) in zip(names, arguments, strict=True)),
        f"call {'(__wb_result), ' * bool(result)}{function}, ({', '.join(names)});",
        *[f"ld.param.b32 {result}, [__wb_result];"] * bool(result),
        "}",
    ]


def report_failure(number: int) -> list[str]:
    """Reports the failure that the thread has kept in its registers, if any."""
    return [
        "setp.eq.u32 %wb_p, %wb_failed, 0;",
        f"@%wb_p bra $__wb_clean{number};",
        *call("__wb_report", (32, "%wb_failed"), (64, "%wb_where")),
        "mov.u32 %wb_failed, 0;",
        f"$__wb_clean{number}:",
    ]


def publish_shared(position: int, array: ptx.Variable) -> list[str]:
    """Writes a shared array's address and size to the table, since the host cannot know them."""
    return [
        f"mov.u64 %wb_start64, {array.name};",
        f"and.b64 %wb_start64, %wb_start64, {2**tables.SHARED_OFFSET_BITS - 1};",
        *_size_of(array, 64),
        f"st.global.v2.u64 [{tables.SHARED}+{16 * position}], {{%wb_start64, %wb_size64}};",
    ]


def _size_of(array: ptx.Variable, bits: int) -> list[str]:
    if array.size:
        return [f"mov.u{bits} %wb_size{bits}, {array.size};"]
    return ["mov.u32 %wb_size32, %dynamic_smem_size;", *["cvt.u64.u32 %wb_size64, %wb_size32;"] * (bits == 64)]


def _spell(operand: ptx.Operand) -> str:
    if isinstance(operand, ptx.Integer):
        return str(operand.value)
    assert isinstance(operand, ptx.Name)
    return "!" * operand.negated + operand.name


def negated(predicate: ptx.Name) -> str:
    return "!" * (not predicate.negated) + predicate.name


@dataclass
class Checker:
    """Writes the tests of one module, and keeps the list of their sites."""

    module: ptx.Module
    argument_space: str
    sites: list[Site] = field(default_factory=list)
    itemsizes: dict[str, int] = field(default_factory=dict)  # By symbol, the narrowest type seen to be accessed.
    arrays: dict[str, ptx.Variable] = field(default_factory=dict)

    def guard(
        self, instruction: ptx.Instruction, found: list[Access], names: Names, trace: Trace, line: int | None
    ) -> list[str] | None:
        """What replaces the instruction, or None if it needs no test."""
        code: list[str] = []
        for access in found:
            value = trace.of(access.address.base, names) if access.address.base else Value()
            if test := _Test(self, instruction, access, names, line).code(value):
                code += [*test, "and.pred %wb_run, %wb_run, %wb_ok;" if code else "mov.pred %wb_run, %wb_ok;"]
        if not code:
            return None
        text, condition = self.module.text_of(instruction.span), instruction.guard
        prefix = f"@{_spell(condition)} " if condition else ""
        if found[0].by_warp:
            code.append(f"{prefix}vote.sync.all.pred %wb_run, %wb_run, 0xFFFFFFFF;")
        if condition:
            text = text[text.index(condition.name) + len(condition.name) :].lstrip()
            code.append(f"and.pred %wb_p, %wb_run, {_spell(condition)};")
        access_itself = f"@{'%wb_p' if condition else '%wb_run'} {text}"
        instead = self._if_skipped(instruction, names)
        named = {_name(item) for each in instruction.operands[1:] for item in ptx.members(each)}
        if condition or instruction.opcode == "cp" or named & {*scopes.destinations(instruction)}:
            return [*code, access_itself, *(f"@!%wb_run {each}" for each in instead)]
        return [*code, *instead, access_itself]  # Unconditional zeros tell ptxas that the old values are dead.

    def _if_skipped(self, instruction: ptx.Instruction, names: Names) -> list[str]:
        """A skipped load gives zeros, and a skipped copy must still tell its barrier that it is done."""
        if instruction.opcode == "cp" and "mbarrier::complete_tx::bytes" in instruction.modifiers:
            size, barrier = (self.module.text_of(span) for span in instruction.operand_spans[2:4])
            space = next(each for each in instruction.modifiers if each.startswith("shared"))
            return [f"mbarrier.complete_tx.relaxed.cluster.{space}.b64 {barrier}, {size};"]
        registers = {name: names.find(name) for name in scopes.destinations(instruction)}
        return [
            f"mov.b{8 * declared.size} {name}, 0;"
            for name, declared in registers.items()
            if declared and declared.vector == 1 and declared.size in (2, 4, 8)
        ]

    def add(self, site: Site) -> int:
        self.sites.append(site)
        return tables.site_code(len(self.sites) - 1)


def _name(operand: ptx.Operand) -> str | None:
    if isinstance(operand, ptx.Address):
        return operand.base
    return operand.name if isinstance(operand, ptx.Name) else None


class _Test:
    """Leaves in `%wb_ok` whether one access may go ahead."""

    def __init__(
        self, checker: Checker, instruction: ptx.Instruction, access: Access, names: Names, line: int | None
    ) -> None:
        self.checker, self.instruction, self.access, self.names, self.line = checker, instruction, access, names, line
        self.base = names.find(access.address.base) if access.address.base else None
        self.symbol = self.base if self.base and self.base.space != "reg" else None
        self.space = self.symbol.space if self.symbol else access.space
        self.bits = 8 * self.base.size if self.base and not self.symbol else 64
        self.lines: list[str] = []
        self.exempt = False

    def code(self, value: Value) -> list[str]:
        origins = sorted(each for each in value.origins if self._suits(each)) if value.traced else []
        traced = 0 < len(origins) <= _MOST_ORIGINS and TRUSTED not in origins
        arrays = {each: found for each in origins if (found := self.names.find(each.name)) and each.space != "argument"}
        if self.access.itemsize and len(origins) == 1:
            seen = self.checker.itemsizes
            seen[origins[0].name] = min(seen.get(origins[0].name, 16), self.access.itemsize)
        if origins == [TRUSTED] or self._surely_inside() or (self.space == "local" and not traced):
            return []
        width = self._width()
        self._exemptions()
        address = self.access.address
        self._emit("mov.u# %wb_address#, {};", address.base or 0)
        if address.offset:
            self._emit("add.s# %wb_address#, %wb_address#, {};", address.offset)
        if traced and all(each in arrays or each.space == "argument" for each in origins):
            self.checker.arrays |= {each.name: array for each, array in arrays.items()}
            self._against(origins, arrays, value, width)
        else:
            self._search("1" if value.rounded and width in ("1", "2", "4") else width)
        self.lines += [
            "setp.eq.and.u32 %wb_p, %wb_failed, 0, !%wb_ok;",
            "selp.b32 %wb_failed, %wb_site, %wb_failed, %wb_p;",
            "selp.b64 %wb_where, %wb_nearest64, %wb_where, %wb_p;",
        ]
        return self.lines

    def _emit(self, template: str, *values: object) -> None:
        """`#` stands for the address's width in bits."""
        self.lines.append(template.replace("#", str(self.bits)).format(*values))

    def _suits(self, origin: Origin) -> bool:
        space = "global" if origin.space == "argument" else origin.space
        return origin == TRUSTED or (self.space in (None, space) and (self.bits == 64 or space != "global"))

    def _surely_inside(self) -> bool:
        address, width = self.access.address, self.access.width
        if self.symbol and isinstance(width, ptx.Integer):
            return 0 <= address.offset <= self.symbol.size - width.value
        return address.base in _FRAME_REGISTERS

    def _exempt_when(self, predicate: str) -> None:
        if self.exempt:
            self._emit("or.pred %wb_exempt, %wb_exempt, {};", predicate)
        else:
            self._emit("{}.pred %wb_exempt, {};", "not" if predicate[0] == "!" else "mov", predicate.lstrip("!"))
        self.exempt = True

    def _exemptions(self) -> None:
        if self.instruction.guard:
            self._exempt_when(negated(self.instruction.guard))
        if self.access.lanes < 32:
            self._emit("mov.u32 %wb_word, %laneid;")
            self._emit("setp.ge.u32 %wb_p, %wb_word, {};", self.access.lanes)
            self._exempt_when("%wb_p")

    def _width(self) -> str:
        """A number, or the register that holds it."""
        width = self.access.width
        if isinstance(width, MatrixTile):
            self._emit("mov.u32 %wb_word, {};", _spell(width.stride))
            per_stride, last_line = (width.lines - 1) * width.bits, width.length * width.bits  # In bits.
            self._emit("mad.wide.u32 %wb_width64, %wb_word, {}, {};", per_stride, last_line)
            self._emit("shr.u64 %wb_width64, %wb_width64, 3;")
            self._emit("cvt.u32.u64 %wb_width32, %wb_width64;")
            return f"%wb_width{self.bits}"
        if isinstance(width, ptx.Name) and (declared := self.names.find(width.name)) and declared.type == "pred":
            self._exempt_when(_spell(width))
            width = self.instruction.operands[2]
        if isinstance(width, ptx.Integer) and width.value:
            return str(width.value)
        self._emit("mov.u32 %wb_width32, {};", _spell(width))
        self._emit("cvt.u64.u32 %wb_width64, %wb_width32;")
        self._emit("setp.eq.u32 %wb_p, %wb_width32, 0;")
        self._exempt_when("%wb_p")
        return f"%wb_width{self.bits}"

    def _against(self, origins: list[Origin], arrays: Mapping[Origin, ptx.Variable], value: Value, width: str) -> None:
        for number, origin in enumerate(origins):
            self._region(origin, arrays.get(origin))
            self._emit("sub.s# %wb_offset#, %wb_address#, %wb_start#;")
            if value.remote and origin.space == "shared":
                self._emit("bfe.s# %wb_offset#, %wb_offset#, 0, {};", tables.SHARED_OFFSET_BITS)
            # `%wb_size` becomes the number of offsets at which the access may start.
            tested = "%wb_offset#"
            if value.rounded and width in ("1", "2", "4"):
                self._emit("add.s# %wb_gap#, %wb_offset#, 3;")
                self._emit("add.s# %wb_size#, %wb_size#, 3;")
                tested = "%wb_gap#"
            else:
                self._emit("sub.s# %wb_size#, %wb_size#, {};", width)
                self._emit("add.s# %wb_size#, %wb_size#, 1;")
                self._emit("max.s# %wb_size#, %wb_size#, 0;")
            earlier = ", %wb_ok" if number else ", %wb_exempt" * self.exempt
            self._emit(f"setp.lt{'.or' * bool(earlier)}.u# %wb_ok, {tested}, %wb_size#{earlier};")
            site = self.checker.add(
                Site(self.line, self.access.verb, origin.space, origin.name, self.access.itemsize or 1)
            )
            self._record_nearest(site, first=number == 0, alone=len(origins) == 1)
        if self.bits == 32:
            self._emit("cvt.s64.s32 %wb_nearest64, %wb_nearest32;")

    def _region(self, origin: Origin, array: ptx.Variable | None) -> None:
        """Loads `%wb_start` and `%wb_size`."""
        if array is None:
            row = f"[{tables.ARGUMENTS}+{16 * (int(origin.name) + 1)}]"
            self._emit("ld.{}.v2.u64 {{%wb_start64, %wb_size64}}, {};", self.checker.argument_space, row)
            return
        self._emit("mov.u# %wb_start#, {};", array.name)
        if self.space is None:
            self._emit("cvta.{}.u# %wb_start#, %wb_start#;", array.space)
        self.lines += _size_of(array, self.bits)

    def _record_nearest(self, site: int, *, first: bool, alone: bool) -> None:
        """With several possible origins, a failure is attributed to the array nearest the address."""
        if not alone:
            self._emit("sub.s# %wb_gap#, %wb_offset#, %wb_size#;")
            self._emit("neg.s# %wb_size#, %wb_offset#;")
            self._emit("max.s# %wb_{}#, %wb_gap#, %wb_size#;", "best" if first else "gap")
        if first:
            self._emit("mov.u32 %wb_site, {};", site)
            self._emit("mov.b# %wb_nearest#, %wb_offset#;")
        else:
            self._emit("setp.lt.s# %wb_p, %wb_gap#, %wb_best#;")
            self._emit("min.s# %wb_best#, %wb_gap#, %wb_best#;")
            self._emit("selp.b32 %wb_site, {}, %wb_site, %wb_p;", site)
            self._emit("selp.b# %wb_nearest#, %wb_offset#, %wb_nearest#, %wb_p;")

    def _search(self, width: str) -> None:
        site = self.checker.add(Site(self.line, self.access.verb, itemsize=self.access.itemsize or 1))
        site += self.space == "shared"  # The low bit of a site's code.
        self._emit("{} %wb_nearest64, %wb_address#;", "mov.b64" if self.bits == 64 else "cvt.u64.u32")
        if self.space in ("global", "const", "local"):
            self._emit("cvta.{}.u64 %wb_nearest64, %wb_nearest64;", self.space)
        if width.isdigit():
            self._emit("mov.u64 %wb_width64, {};", width)
        if self.exempt:
            self._emit("selp.b64 %wb_width64, 0, %wb_width64, %wb_exempt;")
        self._emit("mov.u32 %wb_site, {};", site)
        arguments = (64, "%wb_nearest64"), (64, "%wb_width64"), (32, "%wb_site")
        self.lines += call("__wb_search", *arguments, result="%wb_site")
        self._emit("setp.eq.u32 %wb_ok, %wb_site, 0;")
