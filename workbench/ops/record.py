"""Makes a recording: every operation, dtype and size of the library, checked and timed on this card."""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Callable, Iterable, Iterator, Sequence

from workbench.errors import OptionError, UnsupportedError
from workbench.measure import timing
from workbench.measure.records import Bench
from workbench.ops import compare, overheads
from workbench.ops.comparison import DEFAULT_BYTES, L2, MODEL_WIDTHS, OPERATIONS, Comparison
from workbench.ops.recording import Load, Recording, Series
from workbench.options import Options

# The tutorial on IQP has this setting, and invites the reader to lower `slices`.
_IQP_BATCH, _IQP_DTYPE = 1024, "complex128"


def comparisons(
    operations: Sequence[str] = (), dtypes: Sequence[str] = (), sizes: Iterable[object] | None = None
) -> list[Comparison]:
    """What a recording holds. Without a choice, that is everything."""
    chosen = [Comparison(name).operation for name in operations or OPERATIONS]
    known = dict.fromkeys(dtype for name in chosen for dtype in OPERATIONS[name].dtypes)
    if unknown := [dtype for dtype in dtypes if dtype not in known]:
        raise OptionError(f"dtype must be one of {', '.join(known)}; got {unknown[0]!r}.")
    listed = None if sizes is None else tuple(sizes)
    return [
        asked
        for name in dict.fromkeys(chosen)
        for dtype in OPERATIONS[name].dtypes
        if not dtypes or dtype in dtypes
        for asked in _settings(name, dtype, listed)
    ]


def _settings(name: str, dtype: str, sizes: tuple[object, ...] | None) -> Iterator[Comparison]:
    """The default is first, since the first release reads no other."""
    kind = OPERATIONS[name]
    yield (default := Comparison(name, dtype, sizes or kind.recorded_sizes, total_bytes=DEFAULT_BYTES))
    if kind.recorded_in_l2:
        yield Comparison(name, dtype, sizes or kind.recorded_in_l2, data=L2)
    if (name, dtype) == ("iqp", _IQP_DTYPE) and (usual := [size for size in default.sizes if size in kind.sizes]):
        default = dataclasses.replace(default, sizes=usual)
        yield (batched := dataclasses.replace(default, batch=_IQP_BATCH))
        for slices in kind.knob_values(dtype)[:-1]:
            yield from (dataclasses.replace(asked, knob=int(slices)) for asked in (default, batched))


def record(wanted: Sequence[Comparison], options: Options, on_series: Callable[[Comparison, Bench], None]) -> Recording:
    if (ceilings := timing.ceilings(options)) is None:
        raise UnsupportedError("A recording holds measured times, so it needs an NVIDIA GPU, and none is in use.")
    wanted = [compare.sized(asked, options) for asked in wanted]
    # The kernels of model widths take longest to compile, so they start first.
    widths = [(asked, [size for size in asked.sizes if size in MODEL_WIDTHS]) for asked in wanted]
    compare.build_ahead([*(dataclasses.replace(asked, sizes=own) for asked, own in widths if own), *wanted], options)
    origin, series, compiler = timing.origin_of(options), [], ""
    for asked in wanted:
        paths, loads = asked.kind.paths[1:] if asked.knob else asked.kind.paths, []
        for size in asked.sizes:
            for path, shown in compare.shown(asked, size, options).items():
                if path in paths and shown.load_seconds is not None:
                    loads.append(Load(path, size, shown.load_seconds, shown.load_samples))
                    compiler = shown.launches[0].kernel.module.build.compiler
        bench = compare.measure(asked, options, paths=paths)
        on_series(asked, bench)
        series.append(
            Series(
                asked.operation,
                asked.dtype,
                asked.total_bytes or DEFAULT_BYTES,
                bench.points,
                tuple(loads),
                asked.data,
                asked.batch,
                asked.knob,
                method="" if bench.origin.method == origin.method else bench.origin.method,
                notes=bench.notes,
            )
        )
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    origin = dataclasses.replace(origin, recorded=today)
    return Recording(origin, compiler, ceilings, tuple(series), overheads.measure(options))
