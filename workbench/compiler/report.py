"""What the diagnostic options ask for once a build is done: printing, dumps, and `ptxas_check`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from workbench import files
from workbench.compiler import cache
from workbench.compiler.inspect import sass
from workbench.compiler.model import Build, Code
from workbench.compiler.product import Product
from workbench.errors import CompileError, OptionError, explaining_files
from workbench.options import Options

_ASSEMBLER = re.compile(r"ptxas info|ptxas +\.|info +:|\s+\d+ bytes stack frame")


def warnings_of(build: Build) -> str:
    """The log without the assembler's routine report."""
    return "\n".join(line for line in build.log.split("\n") if not _ASSEMBLER.match(line)).strip("\n")


def announce(build: Build, steps: Sequence[Product]) -> None:
    options = build.request.options
    _print_commands(options, steps)
    if options.ptxas_verbose:
        print("\n".join(filter(_ASSEMBLER.match, build.log.split("\n"))))
    stem = Path(build.request.source.name).stem
    if stem in ("cell", "kernel") and build.entries:
        stem = re.sub(r"\W+", "_", build.entries[0].name).strip("_")[:80]
    if options.dump_ptx:
        _dump(options, stem, build.key, "ptx", build.ptx)
    if options.dump_sass:
        _dump(options, stem, build.key, "sass", sass.sass_text(build))
    if options.ptxas_check:
        check_local_memory(build)


def announce_codes(options: Options, codes: Sequence[Code], steps: Sequence[Product]) -> None:
    """Before a link there is no SASS, and nothing for the assembler to report."""
    _print_commands(options, steps)
    for code in codes:
        if options.dump_ptx and code.origin and isinstance(code.code, str):
            _dump(options, Path(code.name).stem, cache.digest(code.code), "ptx", code.code)


def _print_commands(options: Options, steps: Sequence[Product]) -> None:
    for step in steps if options.print_compiler_command else ():
        print(f"{step.tool}{' (from the cache)' if step.seconds is None else ''}: {step.command}")


def _dump(options: Options, stem: str, key: str, suffix: str, text: str) -> None:
    directory = Path(options.dump_dir or ".")
    with explaining_files(OptionError, f"dump_dir {directory.absolute()} cannot be written"):
        directory.mkdir(parents=True, exist_ok=True)
        files.write(directory / f"{stem}.{options.arch}.{key[:8]}.{suffix}", text)


def check_local_memory(build: Build) -> None:
    offenders = [
        f"  {entry.name}: {used.stack_bytes} bytes of stack, {used.spill_stores} bytes of spill stores, "
        f"{used.spill_loads} bytes of spill loads"
        for entry in build.entries
        if (used := entry.resources).stack_bytes or used.spill_stores or used.spill_loads
    ]
    if offenders:
        raise CompileError(
            "\n".join(["ptxas_check: local memory is in use.", *offenders])
            + "\nSpills come from too few registers. Stack without spills comes from arrays indexed at run "
            "time, from calls, or from the slow paths of sin and cos.",
            log=build.log,
        )
