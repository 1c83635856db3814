"""Makes a recording: every operation, dtype and size of the library, checked and timed on this card."""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Callable, Iterable, Sequence

from workbench.errors import OptionError, UnsupportedError
from workbench.measure import timing
from workbench.measure.records import Bench
from workbench.ops import compare, overheads
from workbench.ops.compare import OPERATIONS, Comparison
from workbench.ops.recording import Load, Recording, Series
from workbench.options import Options


def comparisons(
    operations: Sequence[str] = (), dtypes: Sequence[str] = (), sizes: Iterable[object] | None = None
) -> list[Comparison]:
    """What a recording holds. Without a choice, that is everything."""
    chosen = [Comparison(name).operation for name in operations or OPERATIONS]
    known = dict.fromkeys(dtype for name in chosen for dtype in OPERATIONS[name].dtypes)
    if unknown := [dtype for dtype in dtypes if dtype not in known]:
        raise OptionError(f"dtype must be one of {', '.join(known)}; got {unknown[0]!r}.")
    return [
        Comparison(name, dtype, sizes or OPERATIONS[name].recorded_sizes, total_bytes=compare.DEFAULT_BYTES)
        for name in dict.fromkeys(chosen)
        for dtype in OPERATIONS[name].dtypes
        if not dtypes or dtype in dtypes
    ]


def record(wanted: Sequence[Comparison], options: Options, on_series: Callable[[Comparison, Bench], None]) -> Recording:
    if (ceilings := timing.ceilings(options)) is None:
        raise UnsupportedError("A recording holds measured times, so it needs an NVIDIA GPU, and none is in use.")
    compare.build_ahead(wanted, options)
    series, compiler = [], ""
    for asked in wanted:
        loads = []
        for size in asked.sizes:
            for path, shown in compare.shown(asked, size, options).items():
                if shown.load_seconds is not None:
                    loads.append(Load(path, size, shown.load_seconds))
                    compiler = shown.launches[0].kernel.module.build.compiler
        bench = compare.measure(asked, options)
        on_series(asked, bench)
        total_bytes = asked.total_bytes or compare.DEFAULT_BYTES
        series.append(Series(asked.operation, asked.dtype, total_bytes, bench.points, tuple(loads)))
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    origin = dataclasses.replace(timing.origin_of(options), recorded=today)
    return Recording(origin, compiler, ceilings, tuple(series), overheads.measure(options))
