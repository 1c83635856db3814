"""Logic, shifts and bit fields. NumPy's shifts, like PTX's, move everything out when the count is too large."""

from __future__ import annotations

import numpy as np

from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.machine.threads import Step
from workbench.simulator.values import LOGIC, Array, bits_of, join, split

_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
# Each mode of prmt, as the selectors that it stands for.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _count(count: Array, like: Array) -> Array:
    return np.minimum(count, 64).astype(like.dtype)


def _low_ones(count: Array, like: Array) -> Array:
    return ~(~np.zeros(1, like.dtype) << _count(count, like))


def _bit_length(value: Array) -> Array:
    shift = 1
    while shift < 8 * value.itemsize:
        value, shift = value | value >> shift, 2 * shift
    return np.bitwise_count(value).astype(np.int32)


@decodes(*LOGIC)
def _logic(d: Decoder) -> Step:
    name = d.type()
    return d.compute(LOGIC[d.opcode], name, name, name)


@decodes("not", "cnot")
def _not(d: Decoder) -> Step:
    name = d.type()
    return d.compute(np.invert if d.opcode == "not" else np.logical_not, name, name)


@decodes("lop3")
def _three_input_logic(d: Decoder) -> Step:
    name, table = d.type(), d.integer(4)

    def look_up(a: Array, b: Array, c: Array, _: Array) -> Array:
        result = np.zeros(1, a.dtype)
        for row in range(8):
            if table >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return d.compute(look_up, name, name, name, name, name)


@decodes("shl", "shr")
def _shift(d: Decoder) -> Step:
    name, shift = d.type(), np.left_shift if d.opcode == "shl" else np.right_shift
    return d.compute(lambda a, count: shift(a, _count(count, a)), name, name, "u32")


@decodes("shf")
def _funnel_shift(d: Decoder) -> Step:
    left, clamp, name = d.need("l", "r") == "l", d.need("clamp", "wrap") == "clamp", d.need("b32")

    def shift(low: Array, high: Array, count: Array) -> Array:
        count = np.minimum(count, 32) if clamp else count & 31
        return np.asarray(join([low, high]) >> (32 - count if left else count))

    return d.compute(shift, name, name, name, "u32")


@decodes("popc")
def _population(d: Decoder) -> Step:
    return d.compute(np.bitwise_count, "u32", d.need("b32", "b64"))


@decodes("clz")
def _leading_zeros(d: Decoder) -> Step:
    return d.compute(lambda a: 8 * a.itemsize - _bit_length(a), "u32", d.need("b32", "b64"))


@decodes("bfind")
def _find_leading_bit(d: Decoder) -> Step:
    as_shift = d.flag("shiftamt")

    def find(a: Array) -> Array:
        length = _bit_length(bits_of(np.where(a < 0, ~a, a)))
        return np.where(length == 0, -1, 8 * a.itemsize - length if as_shift else length - 1)

    return d.compute(find, "u32", d.type())


@decodes("fns")
def _find_nth_set_bit(d: Decoder) -> Step:
    def find(mask: Array, base: Array, offset: Array) -> Array:
        mask, base, offset = mask[:, None], base[:, None], offset[:, None]
        places: Array = base.astype(np.int64) + np.sign(offset) * np.arange(32)
        is_set = (places >= 0) & (places < 32) & (mask >> (places & 31) & 1 == 1)
        found = is_set & (is_set.cumsum(axis=1) == np.maximum(np.abs(offset), 1))
        return np.where(found.any(axis=1), (places * found).sum(axis=1), -1)

    return d.compute(find, d.need("b32"), "u32", "u32", "s32")


@decodes("brev")
def _reverse(d: Decoder) -> Step:
    name = d.need("b32", "b64")
    return d.compute(lambda a: _REVERSED_BYTES[split(a, np.dtype("u1"))].view(a.dtype)[:, 0].byteswap(), name, name)


@decodes("bfe")
def _extract(d: Decoder) -> Step:
    def extract(a: Array, start: Array, length: Array) -> Array:
        start, length = start & 255, length & 255
        mask = _low_ones(length, a)
        field = a >> _count(start, a) & mask
        if a.dtype.kind == "u":
            return np.asarray(field)
        negative = (length > 0) & (a >> _count(start + length - 1, a) & 1 == 1)
        return np.where(negative, field | ~mask, field)

    name = d.type()
    return d.compute(extract, name, name, "u32", "u32")


@decodes("bfi")
def _insert(d: Decoder) -> Step:
    def insert(field: Array, into: Array, start: Array, length: Array) -> Array:
        start = _count(start & 255, into)
        mask = _low_ones(length & 255, into) << start
        return np.asarray(into & ~mask | field << start & mask)

    name = d.type()
    return d.compute(insert, name, name, name, "u32", "u32")


@decodes("bmsk")
def _mask(d: Decoder) -> Step:
    limit = 31 if d.need("clamp", "wrap") == "wrap" else 0xFFFFFFFF
    name = d.need("b32")
    return d.compute(lambda start, width: _low_ones(width & limit, start) << (start & limit), name, name, name)


@decodes("szext")
def _extend(d: Decoder) -> Step:
    wrap, name = d.need("clamp", "wrap") == "wrap", d.type()

    def extend(a: Array, width: Array) -> Array:
        spare = _count(32 - (width & 31 if wrap else np.minimum(width, 32)), a)
        return np.asarray(a << spare >> spare)

    return d.compute(extend, name, name, "u32")


@decodes("prmt")
def _permute(d: Decoder) -> Step:
    name, mode = d.need("b32"), d.take(*_PERMUTATIONS)

    def permute(a: Array, b: Array, selectors: Array) -> Array:
        if mode:
            selectors = np.array(_PERMUTATIONS[mode], np.uint32)[selectors & 3]
        source, chosen = join([a, b]), []
        for place in range(4):
            selector = selectors >> 4 * place
            byte = (source >> (selector & 7) * 8).astype(np.int8)
            chosen.append(np.where(selector & 8, byte >> 7, byte) if (selector & 8).any() else byte)
        return join(chosen)

    return d.compute(permute, name, name, name, name)
