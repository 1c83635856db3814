"""The tensor-core instructions that a warp executes as one: `mma`, `wmma`, `ldmatrix` and their kin."""

from __future__ import annotations

import functools
import re

import numpy as np

from workbench import ptx
from workbench.simulator.access import Access
from workbench.simulator.decoding.control_flow import Collective
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Fault, Unsupported
from workbench.simulator.instructions import rounding
from workbench.simulator.instructions.fragments import ELEMENT_BITS, Fragment, fragment
from workbench.simulator.instructions.transfer import space_of
from workbench.simulator.machine import undefined
from workbench.simulator.machine.load_store import load_marked, store
from workbench.simulator.machine.threads import Threads
from workbench.simulator.memory.definedness import Marks
from workbench.simulator.values import UNSIGNED, WARP, Array, columns, select, spread

_SHAPE = re.compile(r"m(\d+)n(\d+)k(\d+)")


def _shape(d: Decoder) -> tuple[int, int, int]:
    m, n, k = map(int, re.findall(r"\d+", d.need(*filter(_SHAPE.fullmatch, d.modifiers))))
    return m, n, k


def _multiply_add(d: Decoder, shape: tuple[int, int, int], types: list[str]) -> Collective:
    result, *operands = (fragment(role, name, *shape) for role, name in zip("dabc", types, strict=True))
    writers = result.writers(d, 0)
    readers = [operand.readers(d, position) for position, operand in enumerate(operands, 1)]
    saturate = result.type == "s32" and d.flag("satfinite")
    mode = (d.take(*rounding.MODES) or "rn") if result.type == "f64" else None
    d.op.flops = 0 if result.type == "s32" else 2 * shape[0] * shape[1] * shape[2] // WARP

    def receive(threads: Threads, _: Array) -> None:
        a, b, total = (operand.matrices(threads, read) for operand, read in zip(operands, readers, strict=True))
        if mode:  # In double precision it is a chain of fused multiply-adds.
            for i in range(shape[2]):
                x, y, z = (term.reshape(-1) for term in np.broadcast_arrays(a[:, :, i, None], b[:, None, i], total))
                fused = rounding.fma64(x, y, z) if mode == "rn" else rounding.exact_fma64(x, y, z, mode)
                total = fused.reshape(total.shape)
        else:
            total = a @ b + total
            threads.batch.run.modelled |= result.type != "s32"
        result.assign_matrices(threads, writers, np.clip(total, -(2**31), 2**31 - 1) if saturate else total)

    return Collective(None, None, receive)


def _types(d: Decoder) -> list[str]:
    return list(iter(lambda: d.take(*ELEMENT_BITS) or "", ""))


@decodes("mma")
def _mma(d: Decoder) -> Collective:
    d.ignore("sync", "aligned")
    shape, types = _shape(d), _types(d)
    if (d.take("row", "col"), d.take("row", "col")) != ("row", "col") or len(types) != 4 or len(d.operands) != 4:
        raise Unsupported
    if shape == (8, 8, 4) and types[1] != "f64":
        raise Unsupported("Volta's four products a warp")
    return _multiply_add(d, shape, types)


def _element_addresses(threads: Threads, matrix: Fragment, by_rows: bool, base: Array, stride: Array) -> Array:
    """A row a thread and a column for each of its elements."""
    size, count = ELEMENT_BITS[matrix.type] // 8, threads.group.size
    unit = min(16, matrix.shape[by_rows] * size)
    for what, value in (("address", base), ("stride in bytes", stride * size)):
        if (value % unit).any():
            first = (value % unit).argmax()
            raise Fault(threads.group.ids[first], f"misaligned matrix: its {what} is not a multiple of {unit}.")
    rows, places = np.divmod(np.tile(matrix.places, (count // WARP, 1)), matrix.shape[1])
    major, minor = (rows, places) if by_rows else (places, rows)
    return np.asarray(base[:, None] + ((major * stride[:, None] + minor) * size).astype(base.dtype))


def _transfer(d: Decoder, loading: bool) -> Collective:
    role, by_rows, space = d.need("a", "b", "c", "d"), d.need("row", "col") == "row", space_of(d)
    matrix = fragment(role, d.need(*(name for name, bits in ELEMENT_BITS.items() if bits >= 8)), *_shape(d))
    base, offset = d.address(int(loading), space)
    stride = d.source(2 if len(d.operands) > 2 else ptx.Integer(matrix.shape[by_rows]), "s32")
    writers, readers = (matrix.writers(d, 0), []) if loading else ([], matrix.readers(d, 1))
    # Neighbours in a lane that are neighbours in memory move in one access, as they do on the hardware.
    step, places = 1 if by_rows else matrix.shape[1], matrix.places[0]
    run = next((i for i in range(1, len(places)) if places[i] != places[0] + i * step), len(places))
    access = Access("reads" if loading else "writes", space, UNSIGNED[ELEMENT_BITS[matrix.type] // 8], run)
    d.op.stores, data = not loading, d.op.reads - d.op.addresses
    elements_of = functools.partial(matrix.elements, readers=readers)

    def assign(threads: Threads, elements: Array) -> None:
        matrix.assign(threads, writers, elements)

    def receive(threads: Threads, _: Array) -> None:
        origin = base(threads)
        origin = origin + np.array([offset]).astype(origin.dtype)
        starts = _element_addresses(threads, matrix, by_rows, origin, stride(threads))[:, ::run].T
        if loading:
            loaded = [load_marked(threads, access, start) for start in starts]
            assign(threads, np.concatenate([values.reshape(-1, run) for values, _ in loaded], axis=1))
            if found := [marks.origins * marks.rows() for _, marks in loaded if marks]:
                bits = [(marks.bits if marks else np.zeros_like(values)).reshape(-1, run) for values, marks in loaded]
                undefined.loaded(threads, Marks(np.concatenate(bits, axis=1), np.max(found, axis=0)), assign)
            return
        elements, marks = matrix.elements(threads, readers), undefined.stored(threads, data, elements_of)
        for number, start in enumerate(starts):
            piece = slice(number * run, (number + 1) * run) if run > 1 else number
            store(threads, access, start, 0, elements[:, piece], marks and Marks(marks.bits[:, piece], marks.origins))

    return Collective(None, None, receive)


@decodes("wmma")
def _wmma(d: Decoder) -> Collective:
    d.ignore("sync", "aligned")
    if (kind := d.need("load", "store", "mma")) != "mma":
        return _transfer(d, kind == "load")
    d.ignore("row", "col")  # They say how the fragments were loaded, which leaves no trace in them.
    shape, types = _shape(d), _types(d)
    if len(types) not in (2, 4):
        raise Unsupported
    return _multiply_add(d, shape, types if len(types) == 4 else [types[0], "f16", "f16", types[1]])


def _transpose_tiles(words: Array) -> Array:
    """Each 32 words are an 8 x 8 matrix of 16-bit elements."""
    tiles = np.ascontiguousarray(words).view(np.uint16).reshape(-1, 8, 8)
    return np.ascontiguousarray(tiles.swapaxes(1, 2)).view(np.uint32).reshape(words.shape)


@decodes("ldmatrix", "stmatrix")
def _move_tiles(d: Decoder) -> Collective:
    """Lanes 8i to 8i + 7 give the addresses of the rows of tile i."""
    d.ignore("sync", "aligned")
    d.need("m8n8")
    d.need("b16")
    tiles, transpose, space = int(d.need("x1", "x2", "x4")[1]), d.flag("trans"), space_of(d)
    loading = d.opcode == "ldmatrix"
    access = Access("reads" if loading else "writes", space, UNSIGNED[4], 4)
    base, offset = d.address(int(loading), space)
    writers, readers = (d.targets(0, "b32"), []) if loading else ([], d.sources(1, "b32"))

    data = d.op.reads - d.op.addresses

    def assign(threads: Threads, rows: Array) -> None:
        words = spread(rows, len(threads.group.warps) * 8 * tiles).reshape(-1, tiles, WARP)
        for tile, write in enumerate(writers):
            write(threads, (_transpose_tiles(words[:, tile]) if transpose else words[:, tile]).reshape(-1))

    def words_of(threads: Threads) -> Array:
        return spread(columns([read(threads) for read in readers]), threads.group.size)

    def rows_of(words: Array) -> Array:
        words = words.reshape(-1, WARP, tiles).swapaxes(1, 2)
        return (_transpose_tiles(words) if transpose else words).reshape(-1, 4)

    def receive(threads: Threads, _: Array) -> None:
        rows = np.flatnonzero(threads.group.lanes < 8 * tiles)
        givers, address = threads.part(rows, ()), select(base(threads), rows)
        if loading:
            values, marks = load_marked(givers, access, address, offset)
            assign(threads, values)
            if marks:
                origins = (marks.origins * marks.rows()).reshape(-1, 8 * tiles).max(axis=1).repeat(WARP)
                undefined.loaded(threads, Marks(marks.bits, origins), assign)
            return
        if marks := undefined.stored(threads, data, words_of):
            marks = Marks(rows_of(marks.bits), undefined.by_warp(marks.origins, threads)[rows])
        store(givers, access, address, offset, rows_of(words_of(threads)), marks)

    return Collective(None, None, receive)


@decodes("movmatrix")
def _transpose(d: Decoder) -> Collective:
    d.ignore("sync", "aligned", "m8n8", "trans", "b16")
    write = d.target(0, "b32")
    return Collective(
        None, d.source(1, "b32"), lambda threads, sent: write(threads, _transpose_tiles(sent).reshape(-1))
    )
