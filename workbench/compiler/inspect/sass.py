"""A cubin's SASS, from nvdisasm. A call costs half a second whatever the input, so results are cached."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from workbench.compiler import cache, symbols
from workbench.compiler.cpp.unit import file_name
from workbench.compiler.model import Build, Entry, Line
from workbench.compiler.toolchain import toolkit
from workbench.errors import CompileError, UnsupportedError
from workbench.options import Options

_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,\s]+)")
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_LABEL = re.compile(r"([\w.$]+):")
_PLACE = re.compile(r'"([^"]*)", line (\d+)')
_LIVE = re.compile(r"//\s*\|\s*(\d*)")
_CALLED = re.compile(r"`\(([\w$]+)\)|32@(?:lo|hi)\(([\w$]+)\)")

Sections = Mapping[str, Sequence[Line]]


class _Disassembly:
    """Each kind of nvdisasm output is made once for a cubin; a second thread that asks waits for the first."""

    def __init__(self, cubin: bytes, source_name: str, ptx: str) -> None:
        self._cubin = cubin
        self._ptx = ptx
        self._source_name = source_name
        self._locks = {"lines": threading.Lock(), "live": threading.Lock()}
        self._readings: dict[str, Any] = {}

    def sections(self, options: Options, roots: Sequence[str] | None = None) -> Sections:
        """Those in `roots` and those that they call; or all of them."""

        def read(text: str) -> dict[str, list[tuple[Any, ...]]]:
            return {
                name: [tuple(vars(line).values()) for line in lines]
                for name, lines in _read(text, self._source_name, _own_roots(self._ptx, self._source_name)).items()
            }

        rows = self._reading("lines", ["--print-line-info-inline"], read, options)
        names = list(roots or rows)
        for name in names:
            called = ("".join(groups) for row in rows[name] for groups in _CALLED.findall(row[0]))
            names += [each for each in dict.fromkeys(called) if each in rows and each not in names]
        return {name: [replace(Line(*row), callers=tuple(row[-1])) for row in rows[name]] for name in names}

    def live_registers(self, options: Options, own: str = "") -> Mapping[str, Mapping[str, int]]:
        """nvdisasm gives source lines or live registers, never both, and the latter not for every cubin.

        `own` is the nvdisasm of the compiler that made it. CUDA 13's gives none for a cubin in CUDA 12's format.
        """
        flags = ["--print-life-ranges", "--life-range-mode", "count"]
        for program in ("", own) if os.path.isfile(own) else ("",):
            with contextlib.suppress(CompileError):
                return dict(self._reading("live", flags, _read_live, options, program))
        return {}

    def _reading(
        self, kind: str, flags: list[str], read: Callable[[str], Any], options: Options, program: str = ""
    ) -> Any:
        with self._locks[kind]:
            if kind not in self._readings:
                program, content = program or _program(), hashlib.sha256(self._cubin).hexdigest()
                key = cache.digest("sass", kind, content, self._source_name, toolkit.stamp(program))
                self._readings[kind] = cache.remember(
                    options, key, dict, lambda: read(_run(program, flags, self._cubin, options))
                )
            return self._readings[kind]


_disassemblies = functools.lru_cache(maxsize=32)(_Disassembly)
_lookup_lock = threading.Lock()


def _disassembly(build: Build) -> _Disassembly:
    with _lookup_lock:
        return _disassemblies(build.cubin, file_name(build.request.source.name), build.ptx)


def _program() -> str:
    if not (path := toolkit.find_program("nvdisasm")):
        raise UnsupportedError("SASS needs nvdisasm. Install it with: pip install nvidia-cuda-nvdisasm")
    return path


def _run(program: str, flags: list[str], cubin: bytes, options: Options) -> str:
    with tempfile.NamedTemporaryFile(prefix="workbench-", suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        try:
            done = subprocess.run(
                [program, "--print-code", *flags, file.name],
                capture_output=True,
                errors="replace",
                timeout=options.compile_timeout,
                start_new_session=True,  # So that interrupting some other cell does not end it.
            )
        except subprocess.TimeoutExpired:
            raise CompileError(
                f"nvdisasm was stopped after {options.compile_timeout:g} s. Raise compile_timeout to see the SASS."
            ) from None
    if done.returncode:
        raise CompileError(
            f"nvdisasm cannot read this cubin: {done.stderr.strip()}\n"
            "If it is older than the compiler: pip install --upgrade nvidia-cuda-nvdisasm"
        )
    return done.stdout


def _read_live(text: str) -> dict[str, dict[str, int]]:
    """By section, then by address in hexadecimal."""
    live: dict[str, dict[str, int]] = {}
    counts: dict[str, int] = {}
    for row in text.split("\n"):
        if found := _SECTION.match(row):
            counts = live[found[1]] = {}
        elif (found := _INSTRUCTION.match(row)) and (count := _LIVE.search(row, found.end())):
            counts[found[1]] = int(count[1] or 0)
    return live


def _own_roots(ptx: str, source_name: str) -> Set[int]:
    """The line numbers that the PTX gives as outermost locations in the user's file, and in no other file."""
    files = re.findall(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', ptx, re.MULTILINE)
    own = {number for number, path in files if os.path.basename(path) == source_name}
    roots = re.findall(r"^\s*\.loc\s+(\d+) (\d+) \d+$", ptx, re.MULTILINE)
    return {int(line) for file, line in roots if file in own} - {int(line) for file, line in roots if file not in own}


def _read(text: str, source_name: str, own_roots: Set[int]) -> Sections:
    sections: dict[str, list[Line]] = {}
    section, chained = "", False
    chain: list[int] = []
    for row in text.split("\n"):
        if found := _SECTION.match(row):
            section, chain = found[1], []
            sections[section] = []
        elif row.lstrip().startswith("//## File"):
            # Inlined code has a row for each level, innermost first; those in the user's file count.
            places = _PLACE.findall(row)
            own = [int(number) for path, number in places if os.path.basename(path) == source_name]
            if chained and len(places) == 1 and int(places[0][1]) in own_roots:
                own.append(int(places[0][1]))  # ptxas attributes a call after a header's code to that header.
            chain = list(dict.fromkeys(filter(None, [*chain, *own] if chained else own)))
            chained = " inlined at " in row
        elif found := _INSTRUCTION.match(row):
            code = " ".join(re.sub(r'\(\*".*?"\*\)', "", found[2]).split())
            line = chain[0] if chain else None
            sections[section].append(Line(code, line, address=int(found[1], 16), callers=tuple(chain[1:])))
            chained = False
        elif section and (found := _LABEL.match(row)) and found[1] not in (section, f".text.{section}"):
            sections[section].append(Line(found[0], kind="label"))
    return {name: _without_padding(lines) for name, lines in sections.items()}


def _without_padding(lines: list[Line]) -> list[Line]:
    """A section ends in a branch to itself and NOPs up to its alignment. None of that ever runs."""
    while lines and (lines[-1].kind == "label" or lines[-1].text == "NOP"):
        lines.pop()
    if len(lines) > 1 and lines[-1].text == f"BRA `({lines[-2].text[:-1]})":
        del lines[-2:]
    return lines


def sass_listing(build: Build, entry: Entry, *, live_registers: bool = False) -> tuple[Line, ...]:
    """The kernel, then the functions that it calls. `live_registers` takes a second nvdisasm, beside the first."""
    disassembly, options = _disassembly(build.of(entry)), build.request.options
    with ThreadPoolExecutor(1) as helper:
        own = entry.metadata.get("nvdisasm", "")
        counting = helper.submit(disassembly.live_registers, options, own) if live_registers else None
        sections = disassembly.sections(options, [entry.symbol])
        live = counting.result() if counting else {}
    lines: list[Line] = []
    for name, section in sections.items():
        counts = live.get(name, {})
        lines += [Line(f"{name}:", kind="label")] if lines else []
        lines += [
            line if line.address is None else replace(line, live_registers=counts.get(f"{line.address:04x}"))
            for line in section
        ]
    return tuple(lines)


def format_sass(lines: Sequence[Line]) -> str:
    rows = (line.text if line.address is None else f"    /*{line.address:04x}*/  {line.text} ;" for line in lines)
    return "".join(f"{row}\n" for row in rows)


def sass_text(build: Build) -> str:
    """Every function in the cubin."""
    return "\n".join(
        f"// {symbols.demangle(name)}\n{name}:\n{format_sass(lines)}"
        for name, lines in _disassembly(build).sections(build.request.options).items()
    )
