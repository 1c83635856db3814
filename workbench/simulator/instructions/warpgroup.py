"""What four warps do as one: `wgmma` and `setmaxnreg`.

A product is worked out when it is issued. Its reads of shared memory count as running until the wait for it.
"""

from __future__ import annotations

import re

import numpy as np

from workbench import ptx
from workbench.simulator.access import Access, Trait
from workbench.simulator.decoding.control_flow import Await
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Fault, Hazard, Unsupported
from workbench.simulator.group import Group
from workbench.simulator.instructions.fragments import ELEMENT_BITS, fragment, numbers_of
from workbench.simulator.machine import undefined
from workbench.simulator.machine.load_store import load_marked
from workbench.simulator.machine.threads import Step, Threads, nothing
from workbench.simulator.memory.definedness import Marks
from workbench.simulator.memory.tensor_map import swizzled
from workbench.simulator.values import UNSIGNED, WARP, WARPGROUP, Array, spread

_WARPS = WARPGROUP // WARP
_M, _WARP_ROWS = 64, 16
_PIECE = Access("reads", "shared", UNSIGNED[4], 4, Trait.WGMMA)
_SPANS = np.array([16, 128, 64, 32])  # By a descriptor's swizzle mode. 16 bytes is none.
_REGISTER_FILE, _FEWEST_REGISTERS = 1 << 16, 24


def _piece_addresses(descriptors: Array, rows: int, transposed: bool) -> Array:
    """The 16-byte pieces of each descriptor's matrix: by row and half of K, or if transposed, by K and 8 rows."""
    fields = descriptors.view(np.int64)[:, None, None]
    start, leading, stride = ((fields >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    span, phase = _SPANS[fields >> 62 & 3], fields >> 49 & 7
    lines, pieces = np.ogrid[:16, : rows // 8] if transposed else np.ogrid[:rows, :2]
    across, down = (
        (np.where(span == 16, stride, leading), np.where(span == 16, leading, stride))
        if transposed
        else (leading, stride)
    )
    offsets = lines % 8 * span + lines // 8 * down + 16 * pieces % span + 16 * pieces // span * across
    return swizzled(start + offsets, span, phase).astype(np.uint32)


def _from_shared(
    threads: Threads, descriptor: Array, name: str, rows: int, transposed: bool, by_warp: bool
) -> tuple[Array, Array | None]:
    """A matrix of `rows` by K for each warpgroup, and the origins of the rows that are undefined.

    The warpgroup's first thread stands for it in the checks; or `by_warp`, each warp's does for its own rows.
    """
    group = threads.group
    descriptors = spread(descriptor, group.size).reshape(-1, WARPGROUP)
    if (differs := descriptors != descriptors[:, :1]).any():
        raise Fault(group.ids[differs.argmax()], "gives wgmma another descriptor than the rest of its warpgroup.")
    places = _piece_addresses(descriptors[:, 0], rows, transposed)
    places = places.swapaxes(1, 2) if transposed else places
    ids = group.ids[:: WARP if by_warp else WARPGROUP]
    readers = Threads(threads.batch, threads.frame, Group(ids.repeat(places.size // len(ids)), threads.batch.stride))
    words, marks = load_marked(readers, _PIECE, places.reshape(-1))

    def arranged(pieces: Array) -> Array:
        if transposed:
            return pieces.reshape(len(places), rows // 8, 16, 8).swapaxes(2, 3).reshape(len(places), rows, -1)
        return pieces.reshape(len(places), rows, -1)

    elements = UNSIGNED[ELEMENT_BITS[name] // 8]
    origins = marks and arranged((marks.bits.view(elements) != 0) * marks.origins[:, None]).max(axis=2)
    return numbers_of(arranged(words.view(elements)), name), origins


def _together(threads: Threads) -> Array:
    group = threads.group
    leaders = group.ids - group.ranks % WARPGROUP
    return np.asarray(np.bincount(leaders)[leaders] == WARPGROUP)


def _incomplete(threads: Threads) -> Fault:
    return Fault(
        threads.group.ids[0],
        "waits for the rest of its warpgroup, which never comes. Four whole warps, from a warp whose number is a "
        "multiple of 4, must execute a wgmma together.",
    )


@decodes("wgmma.mma_async")
def _product(d: Decoder) -> Await:
    d.ignore("sync", "aligned")
    _, n, k = map(int, re.findall(r"\d+", d.need(*(word for word in d.modifiers if word.startswith("m64n")))))
    names = [d.need(*ELEMENT_BITS) for _ in "dab"]
    if d.flag("sp"):
        raise Unsupported("a sparse matrix")
    sums, left = fragment("d", names[0], _WARP_ROWS, n, k), fragment("a", names[1], _WARP_ROWS, n, k)
    saturate, in_registers = d.flag("satfinite"), isinstance(d.operands[1], ptx.Vector)
    # After scale-d come the signs of A and B, and then whether each one in shared memory is transposed.
    settings = [d.integer(position) for position in range(4, len(d.operands))]
    sign = settings[0] * settings[1] if settings else 1
    transposed = [bool(each) for each in (0, 0, *settings[2:])[-2:]]
    left_readers = left.readers(d, 1) if in_registers else [d.source(1, "b64")]
    right, keeps = d.source(2, "b64"), d.source(3, "pred")
    readers, writers = sums.readers(d, 0), sums.writers(d, 0)
    outputs, inputs = ([d.register_number(item) for item in d.items(position)] for position in (0, 1))
    d.op.flops = 0 if sums.type == "s32" else 2 * _M * n * k // WARPGROUP

    def run(threads: Threads) -> None:
        warps, kept = threads.group.size // WARP, spread(keeps(threads), threads.group.size)
        threads.batch.ordering.tick()
        b, b_origins = _from_shared(threads, right(threads), names[2], n, transposed[1], by_warp=False)
        if in_registers:
            a, a_origins = left.matrices(threads, left_readers).reshape(-1, _M, k), None
        else:
            a, a_origins = _from_shared(threads, left_readers[0](threads), names[1], _M, transposed[0], by_warp=True)
        total = (sign * a @ b.swapaxes(1, 2)).reshape(warps, _WARP_ROWS, n)
        if kept.any():
            total += np.where(kept[::WARP, None, None], sums.matrices(threads, readers), 0)
        threads.batch.run.modelled |= sums.type != "s32"
        if threads.frame.undefined or a_origins is not None or b_origins is not None:
            mark(threads, kept, a_origins, b_origins)
        sums.assign_matrices(threads, writers, np.clip(total, -(2**31), 2**31 - 1) if saturate else total)

    def mark(threads: Threads, kept: Array, a_origins: Array | None, b_origins: Array | None) -> None:
        """An element is undefined if its row of A or its column of B is, or if it was and is added to."""
        origins = np.zeros((threads.group.size // WARPGROUP, _M, n), np.int64)
        for position, register in enumerate(inputs if in_registers else ()):
            if register is not None and (marks := undefined.marks_of(threads, register)):
                rows = (marks.origins * marks.rows()).reshape(-1, 8, 4).max(axis=2)
                half = origins.reshape(-1, 2, 8, n)[:, position % 2]
                np.maximum(half, rows[:, :, None], out=half)
        if a_origins is not None:
            origins = np.maximum(origins, a_origins[:, :, None])
        if b_origins is not None:
            origins = np.maximum(origins, b_origins[:, None, :])
        fresh = origins.reshape(-1, _WARP_ROWS * n).take(sums.places.reshape(-1), axis=1)
        for register, own in zip(
            outputs, fresh.reshape(threads.group.size, len(outputs), -1).max(axis=2).T, strict=True
        ):
            if register is not None:
                if marks := undefined.marks_of(threads, register):
                    own = np.maximum(own, marks.origins * marks.rows() * kept)
                undefined.mark(threads, register, Marks((own != 0) * np.uint32(0xFFFFFFFF), own))

    return Await(_together, run, _incomplete)


@decodes("wgmma")
def _group(d: Decoder) -> Step:
    d.ignore("sync", "aligned")
    kind = d.need("fence", "commit_group", "wait_group")
    if kind == "fence":
        return nothing
    if kind == "commit_group":
        return lambda threads: threads.batch.commit_groups(Trait.WGMMA).commit(threads.group)
    unfinished = d.integer(0)

    def wait(threads: Threads) -> None:
        until = threads.batch.commit_groups(Trait.WGMMA).wait(threads.group, unfinished)
        threads.batch.ordering.complete(threads.group, Trait.WGMMA, until)

    return wait


@decodes("setmaxnreg")
def _set_registers(d: Decoder) -> Step:
    """No registers are allocated here, but a block that asks for more than a multiprocessor has would hang."""
    d.ignore("sync", "aligned", "u32", "inc", "dec")
    count = d.integer(0)

    def run(threads: Threads) -> None:
        batch = threads.batch
        batch.warp_registers[threads.group.warps] = count
        totals = WARP * np.maximum(batch.warp_registers, _FEWEST_REGISTERS).reshape(batch.blocks, -1).sum(axis=1)
        if (over := totals[threads.group.blocks] > _REGISTER_FILE).any():
            what = (
                f"setmaxnreg would wait for ever: its block's warps ask for at least {totals.max():,} registers, and a "
                f"multiprocessor has {_REGISTER_FILE:,}."
            )
            batch.checks.report(Hazard(threads.group.ids[over.argmax()], what, "registers", fatal=False))

    return run
