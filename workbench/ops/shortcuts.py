"""Repeats a call that has passed every check, on arrays like its own, at little more than the cost of its launches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from workbench.errors import LaunchError
from workbench.ops import library
from workbench.ops.library import BuiltPass
from workbench.options import stamp
from workbench.runtime import ArrayView
from workbench.runtime.interop import streams

# Takes the input, `out`, `stream`, and the address of the signs or 0. It gives the result, or None if it has launched
# nothing and the caller must take the checked path.
Shortcut = Callable[[Any, Any, Any, int], Any]

_KEPT = 512


class Shortcuts:
    """An operation's shortcuts, by its input's type, shape and dtype, and its other arguments."""

    def __init__(self) -> None:
        self._known: dict[object, tuple[object, dict[int, Shortcut]]] = {}

    def take(self, settings: object, x: Any, out: Any, stream: Any, signs: int = 0) -> Any:
        """The result, or None. `settings` must compare equal only if they mean the same, which True and 1 may not."""
        try:
            known = self._known.get((type(x), x.shape, x.dtype, settings))
        except (AttributeError, TypeError, RuntimeError):  # It is no array, or an argument cannot be a key.
            return None
        for shortcut in known[1].values() if known and known[0] == stamp() else ():
            if (result := shortcut(x, out, stream, signs)) is not None:
                return result
        return None

    def add(
        self, settings: object, launches: Sequence[BuiltPass], source: ArrayView, result: ArrayView, sign_bytes: int = 0
    ) -> None:
        """After `launches` have read the caller's dense array `source`, and written straight into `result`."""
        if source.device is None or source.library.address_reader(source, "dense") is None:
            return
        key = type(source.owner), source.owner.shape, source.owner.dtype, settings
        known = self._known.get(key)
        by_gpu = known[1] if known and known[0] == stamp() else {}
        if source.device not in by_gpu and (shortcut := _shortcut(launches, source, result, sign_bytes)):
            if len(self._known) >= _KEPT:
                self._known.clear()
            self._known[key] = stamp(), by_gpu | {source.device: shortcut}


def given_stream(stream: Any, current: int, out: Any) -> int | None:
    """Its handle; or None if a new result would have to come from another stream's pool than the current one's."""
    handle = streams.stream_handle(stream)
    return handle if handle == current or out is not None else None


def _shortcut(launches: Sequence[BuiltPass], source: ArrayView, result: ArrayView, sign_bytes: int) -> Shortcut | None:
    arrays, device = source.library, source.device
    if device is None or result.device != device or result.library is not arrays:
        return None
    read_x, read_out = arrays.address_reader(source, "dense"), arrays.address_reader(result, "dense")
    allocate = arrays.allocator(source, result)
    packed = [
        library.packed_launch(step.kernel, step.grid, step.block, step.shared, device, step.overlapping)
        for step in launches
    ]
    if not (read_x and read_out and allocate and all(packed)):
        return None
    steps = [
        (launch, (step.grid, 1, 1), step.arguments[: -1 if step.takes_signs else None], step.takes_signs)
        for launch, step in zip(packed, launches, strict=True)
        if launch
    ]
    (first, first_grid, first_arguments, first_takes_signs), *later = steps
    current_stream, mark = arrays.stream_reader(), arrays.write_marker()
    needs_gradient = arrays.needs_gradient
    kind, shape = type(result.owner), result.shape
    x_bytes, out_bytes = (view.size * view.dtype.itemsize for view in (source, result))
    works_in_place = (source.shape, source.dtype) == (shape, result.dtype) and launches[0].works_in_place

    def shortcut(x: Any, out: Any, stream: Any, signs: int) -> Any:
        start = read_x(x)
        if start is None or start & 15 or needs_gradient(x):
            return None
        handle = current_stream(device) if stream is None else given_stream(stream, current_stream(device), out)
        if handle is None:
            return None
        if out is None:
            if (made := allocate(x)) is None:
                return None
            y, target = made
        else:
            y, target = out, (type(out) is kind and read_out(out)) or 0
            if not target or target & 15 or out.shape != shape or needs_gradient(out):
                return None
            if -out_bytes < target - start < x_bytes and not (works_in_place and target == start):
                return None
            if -out_bytes < target - signs < sign_bytes:
                return None
        last = (), (signs,)
        if not first(first_grid, handle, (start, target, *first_arguments, *last[first_takes_signs])):
            return None
        for launch, grid, arguments, takes_signs in later:
            if not launch(grid, handle, (target, target, *arguments, *last[takes_signs])):
                raise LaunchError("The driver refused a later pass of this call, so its result is incomplete.")
        if out is not None:
            mark((out,))
        return y

    return shortcut
