"""What the shipped recording says of a comparison. A figure is given only for the setting that it was measured with."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from workbench.measure.records import Bench, Point
from workbench.ops import recording
from workbench.ops.comparison import L2, Comparison
from workbench.ops.passes import Variant
from workbench.ops.recording import Load, Recording, Series
from workbench.options import OPTIONS, Options


def _changed_options(stored: Recording, options: Options) -> list[str]:
    """Those that make other code than was recorded. One that only follows from another is left out."""
    recorded = Options.of({}).replace({"arch": stored.origin.arch})
    changed = [n for n, row in OPTIONS.items() if row.builds and getattr(options, n) != getattr(recorded, n)]
    named = [name for name in changed if name in options.given] or changed
    return [f"{name}={OPTIONS[name].kind.format(getattr(options, name))}" for name in named]


def _settings(stored: Recording, asked: Comparison) -> Iterator[tuple[Series, Comparison]]:
    """Each series of this operation and dtype, with the comparison that it is of."""
    for series in stored.series:
        if (series.operation, series.dtype) == (asked.operation, asked.dtype):
            own = {name: getattr(series, name) for name in ("batch", "total_bytes", "knob", "data")}
            yield series, dataclasses.replace(asked, **own)


def _variants(asked: Comparison, size: int, path: str, arch: str) -> list[Variant]:
    return [step.variant for step in asked.passes(size, path, arch)]


def _serves(asked: Comparison, made: Comparison, size: int, rival: str, arch: str) -> bool:
    """Whether a rival did the same work, with the same kernels, in the comparison that was `made`."""
    paths = asked.kind.paths
    if asked.rows(size) != made.rows(size) or made.knob != (asked.knob if rival == paths[1] else None):
        return False
    return rival not in paths or _variants(asked, size, rival, arch) == _variants(made, size, rival, arch)


def array_bytes(asked: Comparison) -> int | None:
    """What the recording's arrays fill where no batch is given, if it has this view."""
    series = recording.shipped().find(asked.operation, asked.dtype, asked.data)
    return series.total_bytes if series else None


def sizes(asked: Comparison) -> tuple[int, ...]:
    """Those that the recording has with default settings."""
    series = recording.shipped().find(asked.operation, asked.dtype, asked.data)
    return tuple(dict.fromkeys(p.size for p in series.points if isinstance(p.size, int))) if series else ()


def load(asked: Comparison, size: int, path: str, options: Options) -> Load | None:
    """The load time of these very kernels. Another batch often has the same ones."""
    if _changed_options(stored := recording.shipped(), options):
        return None
    wanted = _variants(asked, size, path, options.arch)
    for series, made in _settings(stored, asked):
        for each in series.loads:
            if (each.path, each.size) == (path, size) and _variants(made, size, path, options.arch) == wanted:
                return each
    return None


def bench(asked: Comparison, options: Options) -> Bench:
    """The points that were recorded with these settings. Its notes say why the others are missing."""
    stored = recording.shipped()
    alike = [(series, made) for series, made in _settings(stored, asked) if made.data == asked.data]
    if not alike:
        what = f"{asked.operation} on {asked.dtype}" + " with data in L2" * (asked.data == L2)
        return Bench(stored.origin, (), skipped=asked.sizes, notes=(f"The recording has no times of {what}.",))
    first = alike[0][0]
    origin = dataclasses.replace(stored.origin, method=first.method or stored.origin.method)
    if changed := _changed_options(stored, options):
        note = f"The recording has no times for {', '.join(changed)}: it is of {origin.arch} with default options."
        return Bench(origin, (), skipped=asked.sizes, notes=(note,))

    filled = dataclasses.replace(asked, total_bytes=asked.total_bytes or first.total_bytes)
    found: dict[tuple[int, str], Point] = {}
    for size in asked.sizes:
        for series, made in alike:
            for point in series.points:
                if point.size == size and _serves(filled, made, size, point.rival, options.arch):
                    found.setdefault((size, point.rival), point)
    ranks = {path: rank for rank, path in enumerate(asked.kind.paths)}
    keys = sorted(found, key=lambda key: (asked.sizes.index(key[0]), ranks.get(key[1], len(ranks))))
    skipped = tuple(size for size in asked.sizes if not any((size, path) in found for path in ranks))
    notes = (*_gaps(asked, alike, found, skipped), *(first.notes if found else ()))
    return Bench(
        origin, tuple(found[key] for key in keys), None if asked.data == L2 else stored.ceilings, skipped, notes
    )


def _amount(size: int) -> str:
    units = (("GiB", 2**30), ("MiB", 2**20), ("bytes", 1))
    return next(f"{size // each:,} {unit}" for unit, each in units if size % each == 0)


def _gaps(
    asked: Comparison,
    alike: list[tuple[Series, Comparison]],
    found: dict[tuple[int, str], Point],
    skipped: tuple[int, ...],
) -> Iterator[str]:
    kind = asked.kind
    known = {point.size for series, _ in alike for point in series.points}

    def at(sizes: list[int]) -> str:
        return "" if len(sizes) == len(asked.sizes) else f" at {', '.join(map(str, sizes))}"

    if unknown := [size for size in skipped if size not in known]:
        yield f"The recording lacks these sizes: {', '.join(map(str, unknown))}."
    if other_rows := [size for size in skipped if size in known]:
        setting = f"batch={asked.batch}" if asked.batch else f"arrays of {_amount(asked.total_bytes or 0)}"
        auto = "square matrices" if kind.square else f"arrays of {_amount(alike[0][0].total_bytes)}"
        batches = dict.fromkeys(f"batch={made.batch}" if made.batch else f"{auto} (batch=auto)" for _, made in alike)
        yield f"The recording has no times for {setting}{at(other_rows)}: it is of {' and '.join(batches)}."
    knob = f"{kind.knob}={asked.knob}"
    for path in kind.paths:
        if lacking := [size for size in asked.sizes if size not in skipped and (size, path) not in found]:
            setting = f" for {knob}" if asked.knob and path == kind.paths[1] else ""
            yield f"The recording has no times of {path}{setting}{at(lacking)}."
