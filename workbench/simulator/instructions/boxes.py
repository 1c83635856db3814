"""Tensor maps: where each piece of a box lies in the tensor and in shared memory, and `tensormap`, which edits them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench import ptx
from workbench.simulator.access import Access
from workbench.simulator.decoding.control_flow import Collective
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Fault, Unsupported
from workbench.simulator.instructions.transfer import SCOPES, space_of
from workbench.simulator.machine.load_store import peek, store
from workbench.simulator.machine.threads import Step, Threads
from workbench.simulator.memory.tensor_map import ELEMENTS, LAYOUT, swizzled
from workbench.simulator.values import DTYPES, FLOATING, UNSIGNED, Array, columns, spread

PIECE = 16
_LINE = 128
_LARGEST_BOX = 256
_NAN = b"\xf7\x7f"  # Repeated, whatever the element's width.
_GEOMETRY = ["box_dim", "element_stride", "rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"]


@dataclass(frozen=True)
class Pieces:
    """Copies cut into pieces of `size` bytes. `rows` has each one's thread, as its place in the group.

    A piece whose source is `outside` the tensor is made of `fill`.
    """

    rows: Array
    target: Array
    source: Array
    size: int
    outside: Array | None = None
    fill: bytes = b"\0"
    element: str = "u8"

    def convert(self, values: Array) -> Array:
        if self.element != "tf32":
            return values
        rounded = values + 0xFFF + (values >> 13 & 1) & 0xFFFFE000
        return np.asarray(np.where(np.isnan(values.view(np.float32)), np.uint32(0x7FFFE000), rounded))


def require_aligned(threads: Threads, what: str, values: Array, unit: int) -> None:
    if (odd := values % unit != 0).any():
        raise Fault(
            threads.group.ids[odd.argmax()], f"misaligned bulk copy: its {what} is not a multiple of {unit} bytes."
        )


def _maps(threads: Threads, address: Array) -> Array:
    require_aligned(threads, "tensor map's address", address, 64)
    access = Access("reads", None, UNSIGNED[8], 4)
    quarters = [peek(threads, access, address, offset) for offset in range(0, LAYOUT.itemsize, access.width)]
    return np.concatenate(quarters, axis=1).view(LAYOUT)[:, 0]


def _box(threads: Threads, first: Array, axes: int) -> list[int]:
    box = [int(size) for size in first["box_dim"][:axes]]
    if first["rank"] + 1 != axes:
        raise Fault(
            threads.group.ids[0], f"copies with {axes} coordinates through a tensor map of {first['rank'] + 1} axes."
        )
    if not all(0 < size <= _LARGEST_BOX for size in box) or math.prod(box) >> 18:
        raise Fault(threads.group.ids[0], "copies through an address that holds no valid tensor map.")
    if first["interleave_layout"] or (first["element_stride"][:axes] > 1).any():
        raise Unsupported("a tensor map that is interleaved or skips elements")
    if first["elemtype"] >= len(ELEMENTS) or first["swizzle_mode"] > 3:
        raise Unsupported("Blackwell's packed elements and swizzles")
    return box


def _pieces(
    threads: Threads, rows: Array, maps: Array, corners: Array, tiles: Array, loading: bool, whole: bool
) -> Pieces:
    """For copies of one geometry. With `whole`, no piece is smaller than an element or larger than one."""
    axes, first = corners.shape[1], maps[0]
    box, element = _box(threads, first, axes), ELEMENTS[first["elemtype"]]
    itemsize, span = DTYPES[element].itemsize, PIECE << int(first["swizzle_mode"])
    extents = maps["global_dim"][:, :axes].astype(np.int64)
    require_aligned(threads, "first coordinate", corners[:, 0] * itemsize, PIECE)
    require_aligned(threads, "address in shared memory", tiles, _LINE)
    if not loading and (corners < 0).any():
        raise Fault(threads.group.ids[(corners < 0).any(axis=1).argmax()], "stores a box at a negative coordinate.")
    size = itemsize if whole or (extents[:, 0] * itemsize % PIECE).any() else PIECE
    steps = np.indices((*box[:0:-1], box[0] * itemsize // size)).reshape(axes, -1)[::-1]
    inner, lines = steps[0] * size, np.arange(steps.shape[1]) // (box[0] * itemsize // size)
    pitch = box[0] * itemsize if span == PIECE else span
    in_tile = swizzled(tiles.astype(np.int64)[:, None] + lines * pitch + inner, span).astype(np.uint32)
    in_tensor, outside = maps["global_address"].astype(np.int64)[:, None], np.zeros(in_tile.shape, bool)
    for axis in range(axes):
        place = corners[:, axis, None] + (steps[axis] if axis else inner // itemsize)
        outside |= (place < 0) | (place >= extents[:, axis, None])
        in_tensor = in_tensor + place * (
            maps["global_stride"][:, axis - 1, None].astype(np.int64) if axis else itemsize
        )
    rows, in_tile, in_tensor = rows.repeat(steps.shape[1]), in_tile.reshape(-1), in_tensor.reshape(-1).view(np.uint64)
    beyond = outside.reshape(-1)
    if not loading:
        element = "f32" if element == "tf32" else element
        return Pieces(rows[~beyond], in_tensor[~beyond], in_tile[~beyond], size, element=element)
    fill = _NAN if first["fill_mode"] and element in FLOATING else b"\0"
    return Pieces(rows, in_tile, in_tensor, size, beyond if beyond.any() else None, fill, element)


def box_reader(d: Decoder, axes: int, *, loading: bool, whole: bool) -> Callable[[Threads], list[Pieces]]:
    operand = d.operands[int(loading)]
    if not isinstance(operand, ptx.Address) or len(operand.rest) != 1:
        raise Unsupported("these operands")
    tile, tensor = d.pointer(int(not loading), "shared"), d.pointer(ptx.Address(operand.base, operand.offset), None)
    coordinates = d.sources(operand.rest[0], "s32")

    def read(threads: Threads) -> list[Pieces]:
        count = threads.group.size
        maps, tiles = _maps(threads, tensor(threads)), spread(tile(threads), count)
        corners = spread(columns([each(threads) for each in coordinates]), count).astype(np.int64)
        found, left = [], np.arange(count)
        while len(left):
            alike = maps[left][_GEOMETRY] == maps[left[:1]][_GEOMETRY]
            rows, left = left[alike], left[~alike]
            found.append(_pieces(threads.part(rows, ()), rows, maps[rows], corners[rows], tiles[rows], loading, whole))
        return [pieces for pieces in found if len(pieces.rows)]

    return read


@decodes("tensormap.replace")
def _replace(d: Decoder) -> Step:
    d.need("tile")
    field, space = d.need(*LAYOUT.names or ()), space_of(d)
    d.need("b1024")
    d.need("b32", "b64")
    assert LAYOUT.fields
    dtype, offset = LAYOUT.fields[field][:2]
    offset += d.integer(1) * dtype.base.itemsize if dtype.shape else 0
    target, value = d.pointer(0, space), d.source(d.operands[-1], f"u{8 * dtype.base.itemsize}")
    return lambda threads: store(threads, Access("writes", space, dtype.base), target(threads), offset, value(threads))


@decodes("tensormap.cp_fenceproxy")
def _publish(d: Decoder) -> Collective:
    """A warp copies a tensor map from shared to global memory, a word a lane."""
    d.ignore("global", "shared", "tensormap::generic", "release", "sync", "aligned", *SCOPES)
    target, source = d.pointer(0, "global"), d.pointer(1, "shared")

    def receive(threads: Threads, _: Array) -> None:
        offsets = 4 * threads.group.lanes
        words = peek(threads, Access("reads", "shared", UNSIGNED[4]), source(threads) + offsets.astype(np.uint32))
        store(threads, Access("writes", "global", UNSIGNED[4]), target(threads) + offsets.astype(np.uint64), 0, words)

    return Collective(None, None, receive)
