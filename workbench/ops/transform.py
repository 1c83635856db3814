"""Plans the passes of a call of `wb.fwt`, and launches them."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

from workbench.errors import LaunchError
from workbench.ops import factors, library, operands, rotation, stacks
from workbench.ops.factors import Factor
from workbench.ops.library import BuiltPass
from workbench.ops.operands import DType, Workspace
from workbench.ops.passes import (
    ORDERS,
    Pass,
    Problem,
    Signs,
    choose_method,
    holds_whole_rows,
    rearranging_pass,
    served_path,
    transform_passes,
)
from workbench.ops.rotation import Rotation
from workbench.ops.shortcuts import Shortcuts
from workbench.ops.tiles import ELEMENTS
from workbench.options import Options
from workbench.runtime import ArrayView

_shortcuts = Shortcuts()


def plan(
    shape: tuple[int, ...],
    axis: int,
    dtype: DType,
    path: str,
    arch: str,
    *,
    scale: float = 1.0,
    aligned: bool = True,
    slices: int | None = None,
    factor: Factor | None = None,
    signs: Signs | None = None,
    order: str = "natural",
    may_spread: bool = True,
) -> tuple[Pass, ...]:
    """The passes for a dense array. `axis` counts from the front, and `factor` is by default ours for its length."""
    element, length = ELEMENTS[dtype.name], shape[axis]
    factor = factor or Factor.of(factors.default_factor(length))
    bits = (length // factor.order).bit_length() - 1
    inner = math.prod(shape[axis + 1 :]) * dtype.itemsize // element.size
    method = choose_method(path, element, arch, bits, inner, factor.order)
    if 0 in shape:
        return ()
    problem = Problem(math.prod(shape[:axis]) * factor.order, bits, inner, aligned, may_spread=may_spread)
    ordering = ORDERS.index(order) if length > 2 else 0

    # Signs and order ride in a pass of the transform where they can, and otherwise take one of their own.
    takes_order = not ordering or holds_whole_rows(method, problem)
    takes_signs = inner == 1 and aligned and length * element.size % 16 == 0 and takes_order
    if factor.order > 1 and not stacks.whole_stack(method, factor.order, problem):
        takes_signs = False
    riding = dataclasses.replace(problem, signs=signs if takes_signs else None, ordering=ordering * takes_order)
    if factor.order > 1:
        passes = stacks.factored_passes(method, factor, riding, scale, slices)
    else:
        passes = transform_passes(method, riding, scale * int(factor.matrix[0, 0]), slices)
    left = None if takes_signs else signs
    before, after = (None, left) if left and left.after else (left, None)
    if before or not takes_order:
        passes = rearranging_pass(element, problem, length, 0 if takes_order else ordering, before), *passes
    if after:
        passes = *passes, rearranging_pass(element, problem, length, 0, after)
    return passes


@functools.lru_cache(maxsize=256)
def _launches(
    shape: tuple[int, ...], dtype: DType, asked: Rotation, aligned: bool, options: Options, device: int | None
) -> tuple[BuiltPass, ...]:
    options = library.targeting(options, device)
    path = served_path(asked.path, ELEMENTS[dtype.name], options.arch)
    matrix: dict[str, Any] = {"factor": asked.factor, "signs": asked.signs, "order": asked.order}
    passes = plan(shape, asked.axis, dtype, path, options.arch, scale=asked.scale, aligned=aligned, **matrix)
    return library.prepare(passes, options)


def apply(
    x: Any,
    out: Any,
    stream: Any,
    factor: Any,
    signs: Any,
    axis: Any,
    scale: Any,
    path: Any,
    order: Any,
    inverse: Any,
    transposed: bool = False,
) -> Any:
    """`wb.fwt` on an array that has memory. If `transposed`, it multiplies by the transpose of that call's matrix."""
    factor = None if factor is None else rotation.read_factor(factor)
    settings = factor, axis, type(axis), scale, type(scale), path, order, inverse, type(inverse), transposed
    known = rotation.known_signs(signs)
    if known and (done := _shortcuts.take((settings, known[0]), x, out, stream, known[1])) is not None:
        return done

    source = operands.view_input("fwt", "x", x)
    vector = None if signs is None else rotation.view_signs(signs, source)
    asked = rotation.checked(source.shape, source.dtype, factor, vector, axis, scale, path, order, inverse, transposed)
    given = None if out is None else operands.view_output("fwt", out, source.shape, source.dtype)
    if given is not None and given.device != source.device:
        raise LaunchError(f"fwt: x is on {operands.place_of(source)}, and out on {operands.place_of(given)}.")
    with Workspace("fwt", [view for view in (source, given, vector) if view is not None], stream, given) as space:
        readable = vector and rotation.signs_for_kernels(space, vector, source, given)
        result = given or space.empty(source.shape, source.dtype, like=source)
        direct = _transform(space, source, result, readable, asked, fresh=given is None)
        one_stream = vector is None or vector.library is source.library  # A shortcut waits for no other library's.
        if direct and one_stream and (known := rotation.known_signs(signs)):
            _shortcuts.add(
                (settings, known[0]), direct, source, result, vector.size * vector.dtype.itemsize if vector else 0
            )
    return out if given is not None else source.library.wrap(result.owner, x, space.stream)


def _transform(
    space: Workspace, source: ArrayView, result: ArrayView, signs: ArrayView | None, asked: Rotation, fresh: bool
) -> tuple[BuiltPass, ...]:
    """Gives the launches, if they would serve any aligned arrays in C order."""
    dense = in_c_order = result.contiguous
    if not dense:  # A transposed array is dense once its axes are taken in the order of memory.
        order = sorted(range(len(result.shape)), key=lambda a: -result.strides[a])
        source, result = operands.transposed(source, order), operands.transposed(result, order)
        asked, dense = dataclasses.replace(asked, axis=order.index(asked.axis)), result.contiguous

    # On the host, the caller's array is written only once every pass has succeeded.
    on_host = space.device is None
    work = result if fresh or (dense and not on_host) else space.empty(result.shape, result.dtype, like=source)
    direct = not on_host and source.contiguous and not operands.partly_overlap(source, work)
    first = source if direct else work
    aligned = on_host or (first.address | work.address) % 16 == 0
    launches = _launches(work.shape, work.dtype, asked, aligned, library.options_in_force(), space.device)
    if not launches:
        return ()
    if not launches[0].works_in_place and first.address == work.address:
        first, direct = space.empty(work.shape, work.dtype, like=source), False
    if not direct:
        space.copy(first, source)
    library.run(launches, operands.reals(first), operands.reals(work), space.stream, signs and operands.array_of(signs))
    if work is not result:
        space.copy(result, work)
    return launches if direct and aligned and in_c_order else ()
