"""What the diagnostic options ask for once a build is done: printing, dumps, and `ptxas_check`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from workbench.compiler import sass
from workbench.compiler.build import Build
from workbench.compiler.product import Product
from workbench.errors import CompileError, OptionError

_ASSEMBLER = re.compile(r"ptxas info|ptxas +\.|info +:|\s+\d+ bytes stack frame")


def warnings_of(build: Build) -> str:
    """The log without the assembler's routine report."""
    return "\n".join(line for line in build.log.split("\n") if not _ASSEMBLER.match(line)).strip("\n")


def announce(build: Build, steps: Sequence[Product]) -> None:
    options = build.request.options
    if options.print_compiler_command:
        for step in steps:
            print(f"{step.tool}{' (from the cache)' if step.seconds is None else ''}: {step.command}")
    if options.ptxas_verbose:
        print("\n".join(filter(_ASSEMBLER.match, build.log.split("\n"))))
    if options.dump_ptx:
        _dump(build, "ptx", build.ptx)
    if options.dump_sass:
        _dump(build, "sass", sass.sass_text(build))
    if options.ptxas_check:
        check_local_memory(build)


def _dump(build: Build, suffix: str, text: str) -> None:
    directory = Path(build.request.options.dump_dir or ".")
    stem = Path(build.request.source.name).stem
    if stem in ("cell", "kernel") and build.entries:
        stem = re.sub(r"\W+", "_", build.entries[0].name).strip("_")[:80]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{stem}.{build.arch}.{build.key[:8]}.{suffix}").write_text(text, encoding="utf-8")
    except OSError as error:
        raise OptionError(f"dump_dir {directory.absolute()} cannot be written: {error.strerror}.") from None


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
