"""Measure on this card, for readers who have none.

Given notebooks, it runs each, and saves it with its outputs and with each panel's code, times and profile at every
setting of the knobs. A cell's --record flag narrows those, or adds init options.

Given none, it checks and times the library's kernels, and the workbench's own overheads.
The recording that ships with the package, which %fwt_compare shows where there is no GPU, is
  workbench record -o workbench/ops/recording.json
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from workbench import files
from workbench.cli import record_notebook
from workbench.errors import OptionError, WorkbenchError, explaining_files
from workbench.measure.records import Bench
from workbench.ops import compare, record, recording
from workbench.ops.comparison import read_sizes
from workbench.options import resolve

_MOST_COMPILERS = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("notebooks", type=Path, nargs="*", metavar="NOTEBOOK", help="an .ipynb file")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: the notebook itself, or recording.json"
    )
    parser.add_argument("--operation", action="append", default=[], choices=compare.OPERATIONS, help="default: all")
    parser.add_argument("--dtype", action="append", default=[], help="default: all")
    parser.add_argument("--sizes", help="of one operation, as in 2**4..2**15, 3072,5120 or model-widths")
    parser.add_argument("--device", help="the index of a GPU")


def report(asked: compare.Comparison, bench: Bench) -> None:
    kind = asked.kind
    settings = {"data": asked.data, "batch": asked.batch, kind.knob: asked.knob}
    print(f"\n{kind.title}, {asked.dtype}", *(f"{name}={value}" for name, value in settings.items() if value), sep=", ")
    unit, scale, rivals = compare.time_columns(asked)
    print(f"{kind.size_label:>10}" + "".join(f"{f'{rival} {unit}':>12}{'error':>10}" for rival in rivals))
    for row in compare.table(bench):
        times = (f"{row.ms[rival] * scale:.3f}" if rival in row.ms else "-" for rival in rivals)
        errors = (f"{row.error[rival]:.1e}" if rival in row.error else "-" for rival in rivals)
        cells = (f"{time:>12}{error:>10}" for time, error in zip(times, errors, strict=True))
        print(f"{row.size!s:>10}{''.join(cells)}", flush=True)
    for note in bench.notes:
        print(note)


def run(args: argparse.Namespace) -> int:
    if args.notebooks:
        if args.operation or args.dtype or args.sizes:
            raise OptionError("--operation, --dtype and --sizes are for the library. A notebook's cells say their own.")
        return record_notebook.record(args.notebooks, args.output, args.device)
    args.output = args.output or Path("recording.json")
    options = resolve({"device": args.device}, "--device")
    if "num_compile_threads" not in options.given:  # There are hundreds of kernels, and nothing else to do meanwhile.
        options = options.replace({"num_compile_threads": min(os.cpu_count() or 1, _MOST_COMPILERS)})
    if args.sizes and len(args.operation) != 1:
        raise OptionError("--sizes needs exactly one --operation, since each counts its size in its own way.")
    sizes = read_sizes(args.operation[0], args.sizes) if args.sizes else None
    wanted = record.comparisons(args.operation, args.dtype, sizes)
    # Found out now, not after minutes of measuring.
    if args.output.is_dir() or not args.output.parent.is_dir() or not os.access(args.output.parent, os.W_OK):
        raise OptionError(f"--output: {args.output} is not a file that can be written.")

    made = record.record(wanted, options, report)
    print(f"\n{made.origin.card}, driver {made.origin.driver}, {made.compiler}")
    print(f"{'device copy':<24}{made.ceilings.copy / 1e9:10.0f} GB/s")
    for what, seconds in made.overheads.items():
        print(f"{what:<24}{seconds * 1e3:10.3f} ms")
    wrong = [(series, point) for series in made.series for point in series.points if point.status != "ok"]
    for series, point in wrong:
        print(f"WRONG: {series.operation} {series.dtype}, {point.rival} at {point.size}: {point.message}")

    with explaining_files(WorkbenchError, f"{args.output} cannot be written"):
        files.write(args.output, recording.dumps(made))
    print(f"Wrote {args.output}.")
    return 1 if wrong else 0
