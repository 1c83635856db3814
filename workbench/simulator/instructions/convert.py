"""`cvt`: conversions between the integer and floating-point types."""

from __future__ import annotations

import numpy as np

from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Unsupported
from workbench.simulator.instructions import rounding
from workbench.simulator.instructions.floating import Function, flushed, saturated
from workbench.simulator.machine.threads import Step
from workbench.simulator.values import DTYPES, FLOATING, Array, join, split, uniform

_WHOLE_MODES = ("rni", "rzi", "rmi", "rpi")


def _between_integers(d: Decoder, result: str, source: str) -> Function:
    if not d.flag("sat"):
        return lambda a: a
    wanted, given = np.iinfo(DTYPES[result]), np.iinfo(DTYPES[source])
    return lambda a: np.clip(a, max(wanted.min, given.min), min(wanted.max, given.max))


def _to_integer(d: Decoder, result: str, source: str) -> Function:
    whole, flush = rounding.TO_INTEGER[d.need(*_WHOLE_MODES)[:2]], d.flag("ftz")
    d.flag("sat")  # It always saturates.
    dtype, limits = DTYPES[result], np.iinfo(DTYPES[result])
    for_nan = uniform(1 << limits.bits - 1 if source == "f64" or limits.bits == 64 else 0, dtype)

    def convert(a: Array) -> Array:
        x = whole(rounding.widen(flushed(a, source) if flush else a, source))
        value = x.astype(dtype)
        if not (x.min() >= limits.min and x.max() < float(limits.max + 1)):
            value[x < limits.min] = limits.min
            value[x >= float(limits.max + 1)] = limits.max
            value[np.isnan(x)] = for_nan
        return value

    return convert


def _from_integer(d: Decoder, result: str, source: str) -> Function:
    mode, saturate = d.need(*rounding.MODES), d.flag("sat")
    d.flag("ftz")  # No integer is subnormal.

    def convert(a: Array) -> Array:
        if a.itemsize < 8 or (result, mode) == ("f64", "rn"):
            x = a.astype(np.float64)
        elif result == "f64":
            x = np.where(a == 0, 0, rounding.add64(*rounding.integer_terms(a), mode))
        else:
            x = rounding.sum_to_odd(*rounding.integer_terms(a))
        value = rounding.narrow(x, result, mode)
        return saturated(value, result) if saturate else value

    return convert


def _between_floats(d: Decoder, result: str, source: str) -> Function:
    """For single values of the two formats."""
    whole, mode = d.take(*_WHOLE_MODES), d.take(*rounding.MODES, "rna") or "rn"
    flush, saturate, rectify, finite = d.flag("ftz"), d.flag("sat"), d.flag("relu"), d.flag("satfinite")
    largest = rounding.FORMATS[result].largest

    def convert(a: Array) -> Array:
        x = rounding.widen(flushed(a, source) if flush and source == "f32" else a, source)
        if whole:
            x = rounding.TO_INTEGER[whole[:2]](x)
        if rectify:
            x = np.where(x <= 0, 0, x)
        value = rounding.narrow(np.clip(x, -largest, largest) if finite else x, result, mode)
        if flush and result == "f32":
            value = flushed(value, result)
        return saturated(value, result) if saturate else value

    return convert


def _pack_integers(d: Decoder) -> Step:
    d.need("sat")
    field, source = DTYPES[d.need("u8", "s8", "u16", "s16")], d.need("s32")
    limits = np.iinfo(field)

    def pack(a: Array, b: Array, rest: Array | None = None) -> Array:
        pair = join([np.clip(value, limits.min, limits.max).astype(field) for value in (b, a)])
        return pair if rest is None else pair | rest << 16

    return d.compute(pack, "u32", source, source, *(["b32"] if d.flag("b32") else []))


@decodes("cvt")
def _convert(d: Decoder) -> Step:
    if d.flag("pack"):
        return _pack_integers(d)
    result, source = d.type(), d.type()
    if result not in FLOATING:
        return d.compute((_to_integer if source in FLOATING else _between_integers)(d, result, source), result, source)
    if source not in FLOATING:
        return d.compute(_from_integer(d, result, source), result, source)
    single = _between_floats(d, result.removesuffix("x2"), source.removesuffix("x2"))
    if not result.endswith("x2"):
        if source.endswith("x2"):
            raise Unsupported
        return d.compute(single, result, source)
    if not source.endswith("x2"):
        return d.compute(lambda high, low: join([single(low), single(high)]), result, source, source)
    half = DTYPES.get(source.removesuffix("x2"), DTYPES["u8"])
    return d.compute(lambda pair: join([single(value) for value in split(pair, half).T]), result, source)
