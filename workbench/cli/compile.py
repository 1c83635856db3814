"""Build a CUDA C++ or PTX file, and print each kernel's resources. It needs no GPU.

The exit status is 1 if the file does not build, or if --ptxas-check finds local memory in use, and 2 if a flag
is wrong. With --ptx or --sass the code alone goes to standard output, and the rest to standard error.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from workbench import compiler
from workbench.compiler import Build, Entry, report, source
from workbench.errors import OptionError
from workbench.magics import build_flags, flags, program
from workbench.magics.flags import Flag

ORIGIN = "workbench compile"
FLAGS = (
    Flag("--ptx", None, "Prints the PTX."),
    Flag("--sass", None, "Prints the SASS."),
    Flag("--json", None, "Prints the resources as JSON."),
    Flag("--kernel", "NAME", "Only this kernel.", repeats=True),
    *build_flags.BUILD_FLAGS,
    *flags.OPTION_FLAGS,
)
_COLUMNS = {
    "registers": "registers",
    "spill_stores": "spill stores",
    "spill_loads": "spill loads",
    "stack_bytes": "stack",
    "shared_bytes": "shared",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # The flags are those of %%cuda_kernel, and its parser reads them.
    parser.usage = "%(prog)s FILE [flags]     (FILE may be -, for standard input)"
    parser.epilog = f"flags:\n{flags.describe(FLAGS)}"
    parser.set_defaults(rest=[])


def _read(name: str) -> compiler.Source:
    if name != "-":
        return compiler.read_source(Path(name))
    text, encoding = source.decode(sys.stdin.buffer.read(4 * source.MAX_SOURCE_BYTES + 4), "stdin.cu")
    return source.identified(compiler.Source(text, "stdin.cu", encoding=encoding))


def table(build: Build, entries: Sequence[Entry]) -> str:
    width = max(len(name) for name in ["kernel", *(entry.name for entry in entries)])
    rows = ["  ".join(["kernel".ljust(width), *_COLUMNS.values()])]
    for entry in entries:
        cells = (f"{getattr(entry.resources, field):>{len(title)}}" for field, title in _COLUMNS.items())
        rows.append("  ".join([entry.name.ljust(width), *cells]))
    return "\n".join([f"{build.request.source.name}: {build.arch}, {build.compiler}; sizes in bytes", *rows])


def _as_json(build: Build, entries: Sequence[Entry]) -> str:
    kernels = {entry.name: {"symbol": entry.symbol, **dataclasses.asdict(entry.resources)} for entry in entries}
    return json.dumps({"schema": 1, "arch": build.arch, "compiler": build.compiler, "kernels": kernels}, indent=2)


def run(args: argparse.Namespace) -> int:
    compiler.warm_up()
    parsed = flags.parse(shlex.join(args.rest), FLAGS, ORIGIN, positional=True)
    if len(parsed.positional) != 1:
        raise OptionError(f"{ORIGIN} takes one FILE; others to link with go after --link.")
    request = build_flags.request_of(parsed, _read(parsed.positional[0]))
    # The table is worth seeing when the check fails, so that comes last.
    unchecked = dataclasses.replace(request, options=request.options.replace({"ptxas_check": False}))
    with contextlib.redirect_stdout(sys.stderr):
        build = compiler.build(unchecked)
        for text in filter(None, [compiler.warnings_of(build), *build.notes]):
            print(text)
    entries = [compiler.find_entry(build, name) for name in parsed.values("--kernel")] or build.entries

    wants_code = parsed.has("--ptx") or parsed.has("--sass")
    summary = _as_json(build, entries) if parsed.has("--json") else table(build, entries)
    print(summary, file=sys.stderr if wants_code else sys.stdout)
    if parsed.has("--ptx") and not parsed.has("--kernel"):
        print(build.ptx)
    for entry in entries:
        if parsed.has("--ptx") and parsed.has("--kernel"):
            print(*(line.text for line in compiler.ptx_listing(build, entry)), sep="\n")
        if parsed.has("--sass"):
            print(f"// {entry.name}\n{compiler.format_sass(compiler.sass_listing(build, entry))}")
    if request.options.ptxas_check:
        report.check_local_memory(dataclasses.replace(build, entries=tuple(entries)))
    if parsed.has("--run"):
        from workbench import runtime

        program.run_if_asked(runtime.make_module(build), asked=True)
    return 0
