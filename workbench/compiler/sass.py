"""A cubin's SASS, from nvdisasm. A call costs half a second whatever the input, so results are cached."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workbench.compiler import cache, symbols, toolkit
from workbench.compiler.build import Build, Entry, Line
from workbench.compiler.unit import file_name
from workbench.errors import CompileError, UnsupportedError
from workbench.options import Options

_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,\s]+)")
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_LABEL = re.compile(r"([\w.$]+):")
_PLACE = re.compile(r'"([^"]*)", line (\d+)')
_LIVE = re.compile(r"//\s*\|\s*(\d*)")
_CALLED = re.compile(r"`\(([\w$]+)\)|32@(?:lo|hi)\(([\w$]+)\)")

Sections = Mapping[str, tuple[Line, ...]]


class _Disassembly:
    """Made once for each cubin; a second thread that asks waits for the first."""

    def __init__(self, cubin: bytes, source_name: str) -> None:
        self._cubin = cubin
        self._source_name = source_name
        self._lock = threading.Lock()
        self._sections: Sections | None = None

    def sections(self, options: Options) -> Sections:
        with self._lock:
            if self._sections is None:
                program = _program()
                content = hashlib.sha256(self._cubin).hexdigest()
                key = cache.digest("sass", content, self._source_name, toolkit.stamp(program))
                saved = cache.remember(options, key, lambda: self._disassemble(program, options))
                self._sections = {name: tuple(Line(*row) for row in rows) for name, rows in saved.items()}
            return self._sections

    def _disassemble(self, program: str, options: Options) -> dict[str, list[list[object]]]:
        # nvdisasm gives source lines or live registers, never both.
        with tempfile.TemporaryDirectory(prefix="workbench-") as directory, ThreadPoolExecutor(1) as helper:
            path = Path(directory, "kernel.cubin")
            path.write_bytes(self._cubin)
            counted = helper.submit(_run, [program, "-c", "-plr", "-lrm", "count", str(path)], options)
            lined = _run([program, "-c", "-gi", str(path)], options)
            live = _live_registers(counted.result().stdout)
        if lined.returncode:
            raise CompileError(
                f"nvdisasm cannot read this cubin: {lined.stderr.strip()}\n"
                "If it is older than the compiler: pip install --upgrade nvidia-cuda-nvdisasm"
            )
        return _read(lined.stdout, self._source_name, live)


_disassembly = functools.lru_cache(maxsize=32)(_Disassembly)
_finding = threading.Lock()


def _sections(build: Build) -> Sections:
    with _finding:
        disassembly = _disassembly(build.cubin, file_name(build.request.source.name))
    return disassembly.sections(build.request.options)


def _program() -> str:
    if not (path := toolkit.find_program("nvdisasm")):
        raise UnsupportedError("SASS needs nvdisasm. Install it with: pip install nvidia-cuda-nvdisasm")
    return path


def _run(command: list[str], options: Options) -> subprocess.CompletedProcess[str]:
    try:
        # Its own session keeps an interrupt of some other cell from ending it.
        return subprocess.run(
            command,
            capture_output=True,
            errors="replace",
            timeout=options.compile_timeout,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise CompileError(
            f"nvdisasm was stopped after {options.compile_timeout:g} s. Raise compile_timeout to see the SASS."
        ) from None


def _live_registers(text: str) -> dict[tuple[str, int], int]:
    live, section = {}, ""
    for row in text.split("\n"):
        if found := _SECTION.match(row):
            section = found[1]
        elif (found := _INSTRUCTION.match(row)) and (count := _LIVE.search(row, found.end())):
            live[section, int(found[1], 16)] = int(count[1] or 0)
    return live


def _read(text: str, source_name: str, live: Mapping[tuple[str, int], int]) -> dict[str, list[list[object]]]:
    """Each section's lines, as the fields of `Line`."""
    sections: dict[str, list[list[object]]] = {}
    section, line, chained = "", None, False
    for row in text.split("\n"):
        if found := _SECTION.match(row):
            section, line = found[1], None
            sections[section] = []
        elif row.lstrip().startswith("//## File"):
            # Inlined code has a row for each level, innermost first; the first in the user's file counts.
            own = [int(number) for path, number in _PLACE.findall(row) if os.path.basename(path) == source_name]
            if not chained or line is None:
                line = next(filter(None, own), None)
            chained = " inlined at " in row
        elif found := _INSTRUCTION.match(row):
            address, chained = int(found[1], 16), False
            code = " ".join(re.sub(r'\(\*".*?"\*\)', "", found[2]).split())
            sections[section].append([code, line, "instruction", address, live.get((section, address))])
        elif section and (found := _LABEL.match(row)) and found[1] not in (section, f".text.{section}"):
            sections[section].append([found[0], None, "label", None, None])
    return {name: _without_padding(rows) for name, rows in sections.items()}


def _without_padding(rows: list[list[object]]) -> list[list[object]]:
    """A section ends in a branch to itself and NOPs up to its alignment. None of that ever runs."""
    while rows and (rows[-1][2] == "label" or rows[-1][0] == "NOP"):
        rows.pop()
    if len(rows) > 1 and rows[-1][0] == f"BRA `({str(rows[-2][0])[:-1]})":
        del rows[-2:]
    return rows


def sass_listing(build: Build, entry: Entry) -> tuple[Line, ...]:
    """The kernel, then the functions that it calls."""
    sections = _sections(build)
    names = [entry.symbol]
    lines: list[Line] = []
    for name in names:
        if name != entry.symbol:
            lines.append(Line(f"{name}:", kind="label"))
        lines += sections[name]
        for line in sections[name]:
            called = map("".join, _CALLED.findall(line.text))
            names += [each for each in dict.fromkeys(called) if each in sections and each not in names]
    return tuple(lines)


def format_sass(lines: tuple[Line, ...]) -> str:
    rows = (line.text if line.address is None else f"    /*{line.address:04x}*/  {line.text} ;" for line in lines)
    return "".join(f"{row}\n" for row in rows)


def sass_text(build: Build) -> str:
    """Every function in the cubin."""
    return "\n".join(
        f"// {symbols.demangle(name)}\n{name}:\n{format_sass(lines)}" for name, lines in _sections(build).items()
    )
