"""Check and time the library's kernels, and the workbench's own overheads, on this card.

The recording that ships with the package, which %fwt_compare shows where there is no GPU, is
  workbench record -o workbench/ops/recording.json
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from workbench import files
from workbench.errors import OptionError, WorkbenchError, explaining_files
from workbench.measure import parse_sizes
from workbench.measure.records import Bench
from workbench.ops import compare, record, recording
from workbench.options import resolve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("recording.json"), metavar="FILE")
    parser.add_argument("--operation", action="append", default=[], choices=compare.OPERATIONS, help="default: all")
    parser.add_argument("--dtype", action="append", default=[], help="default: all")
    parser.add_argument("--sizes", help="of one operation, as in 2**4..2**15")
    parser.add_argument("--device", help="the index of a GPU")


def report(asked: compare.Comparison, bench: Bench) -> None:
    kind = compare.OPERATIONS[asked.operation]
    print(f"\n{kind.title}, {asked.dtype}")
    print(f"{kind.size_label:>10}" + "".join(f"{path + ' ms':>12}{'error':>10}" for path in kind.paths))
    for row in compare.table(bench):
        cells = (f"{row.ms[p]:12.3f}{row.error[p]:10.1e}" if p in row.ms else f"{'-':>22}" for p in kind.paths)
        print(f"{row.size!s:>10}{''.join(cells)}", flush=True)
    for note in bench.notes:
        print(note)


def run(args: argparse.Namespace) -> int:
    options = resolve({"device": args.device}, "--device")
    if args.sizes and len(args.operation) != 1:
        raise OptionError("--sizes needs exactly one --operation, since each counts its size in its own way.")
    wanted = record.comparisons(args.operation, args.dtype, parse_sizes(args.sizes) if args.sizes else None)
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
