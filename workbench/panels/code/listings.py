"""Listings as a payload stores them: one string, a row to a line.

A row is `change kind callers <tab> source line <tab> address <tab> live registers <tab> text`. One string, because
a notebook indents every item of a JSON list on a line of its own, which would triple the size.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from workbench.compiler.model import Line, Source
from workbench.panels import units
from workbench.panels.payload import Bar

MEMORY, SPILL, ARITHMETIC, TENSOR, CONTROL, MOVE = "m", "s", "a", "t", "c", "o"
LABEL, NOISE, TEXT = "l", "n", "x"

CLASSES = {MEMORY: "memory", ARITHMETIC: "arithmetic", TENSOR: "tensor", CONTROL: "control", MOVE: "move"}

_PTX = {
    TENSOR: r"mma|wmma\.mma|wgmma|tcgen05\.mma",
    SPILL: r"(ld|st)(\.volatile)?\.local",
    MOVE: r"mov|movmatrix|cvta|shfl|prmt|ld\.param|st\.param|vote|match|activemask|mapa|elect",
    MEMORY: r"ld|ldu|st|atom|red|cp|ldmatrix|stmatrix|wmma|tex|tld4|suld|sust|prefetch|multimem|tcgen05",
    CONTROL: r"bra|brx|call|ret|exit|bar|barrier|mbarrier|membar|fence|trap|brkpt|nanosleep|griddepcontrol",
}
_SASS = {
    TENSOR: r"[HIDBQO]MMA|[HIBQ]GMMA|UTC[HIQO]MMA",
    SPILL: r"LDL|STL",
    MOVE: r"U?MOV(32I|M)?|S2U?R|CS2U?R|R2UR|[PR]2[PR]|U?LDCU?|SHFL|U?PRMT|VOTEU?|MATCH|IMAD\.MOV|"
    r"HFMA2\.MMA(?=.*-RZ, RZ)",
    MEMORY: r"LD[GS]?|ST[GS]?|LDSM|STSM|LDGSTS|ATOM[GS]?|REDG?|UTMA\w+|UBLK\w+|TEX|TLD4?|SU(LD|ST)|CCTL|STAS|"
    r"LDTM|STTM",
    CONTROL: r"BRA|BRXU?|JM[PX]|CALL|RET|EXIT|BAR|BSSY|BSYNC|BREAK|BPT|WARPSYNC|WARPGROUP|MEMBAR|ERRBAR|"
    r"(LDG)?DEPBAR|YIELD|NANOSLEEP|FENCE|SYNCS|UCGABAR\w+|CGAERRBAR|ENDCOLLECTIVE|ACQBULK|PREEXIT",
}
_KINDS = {
    language: re.compile(
        r"[\s{]*(?:@!?%?\w+\s+)?(?:" + "|".join(rf"(?P<{kind}>{names})" for kind, names in table.items()) + r")\b"
    )
    for language, table in (("ptx", _PTX), ("sass", _SASS))
}
# A parameter's name repeats its kernel's whole symbol, which pushes the part that matters out of the pane.
_PARAMETER = re.compile(r"[\w$]+(?=_param_\d)")
_LOCAL_LABEL = re.compile(r"[$.]L_+\w+")


class Row(NamedTuple):
    """`change` is `+` or `-` against the pinned build, and otherwise a space.

    `callers` are the lines of the calls at which its code was inlined.
    """

    text: str
    kind: str
    line: int | None = None
    address: int | None = None
    live: int | None = None
    change: str = " "
    callers: tuple[int, ...] = ()

    @property
    def instruction(self) -> bool:
        return self.kind not in (LABEL, NOISE, TEXT)


def _row(line: Line, language: str) -> Row:
    text = " ".join(_PARAMETER.sub("…", line.text).split())
    if line.kind == "instruction" and not text.startswith("NOP"):
        found = _KINDS[language].match(text)
        kind = found.lastgroup if found and found.lastgroup else ARITHMETIC
    else:
        kind = LABEL if line.kind == "label" or re.match(r"(\.\w+ )*\.(entry|func)\b", text) else NOISE
    if language == "sass":
        text = text.removesuffix(";").rstrip()
    return Row(text, kind, line.source_line, line.address, line.live_registers, callers=line.callers)


def assembly_rows(lines: Iterable[Line], language: str) -> tuple[Row, ...]:
    """Labels that nothing jumps to, which only line information needs, count as noise."""
    rows = [_row(line, language) for line in lines]
    targets = {name for row in rows if not row.text.endswith(":") for name in _LOCAL_LABEL.findall(row.text)}
    unused = (row.kind == LABEL and _LOCAL_LABEL.match(row.text) and row.text[:-1] not in targets for row in rows)
    return tuple(row._replace(kind=NOISE) if idle else row for row, idle in zip(rows, unused, strict=True))


def source_rows(source: Source) -> tuple[Row, ...]:
    lines = source.text.rstrip().replace("\r\n", "\n").split("\n")
    return tuple(Row(text.expandtabs(4), TEXT, number) for number, text in enumerate(lines, source.first_line))


def generated_rows(lines: Iterable[Line]) -> tuple[Row, ...]:
    """C++ or IR that was made from Python. Each row carries the Python line that it came from."""
    return tuple(Row(line.text.expandtabs(4), TEXT, line.source_line, callers=line.callers) for line in lines)


def _field(number: int | None) -> str:
    return "" if number is None else str(number)


def encode(rows: Iterable[Row]) -> str:
    return "\n".join(
        f"{row.change}{row.kind}{','.join(map(str, row.callers))}\t"
        f"{_field(row.line)}\t{_field(row.address)}\t{_field(row.live)}\t{row.text}"
        for row in rows
    )


def decode(encoded: str) -> list[Row]:
    rows = []
    for stored in encoded.split("\n") if encoded else ():
        head, *numbers, text = stored.split("\t", 4)
        line, address, live = (int(number) if number else None for number in numbers)
        rows.append(
            Row(text, head[1], line, address, live, head[0], tuple(map(int, filter(None, head[2:].split(",")))))
        )
    return rows


def mix(rows: Sequence[Row], pinned: Sequence[Row] | None = None) -> tuple[Bar, ...]:
    """How many instructions of each class a listing holds: as written, not as executed."""

    def tally(listing: Sequence[Row]) -> Counter[str]:
        return Counter(MEMORY if row.kind == SPILL else row.kind for row in listing)

    now, before = tally(rows), tally(rows if pinned is None else pinned)
    return tuple(Bar(name, now[kind], units.change(now[kind], before[kind])) for kind, name in CLASSES.items())
