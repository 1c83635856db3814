"""Binds arguments that are like those of an earlier launch, which passed every check.

With their types known to be right, what is left to check is a few attributes of each array. That is generated as
straight-line code, since loops over the arguments would add a tenth to the cost of a launch.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.compiler.model import Parameter
from workbench.runtime.binding.arguments import Binding, Reference, bind
from workbench.runtime.binding.dtypes import is_float
from workbench.runtime.interop import CuPy, StridedArray, streams
from workbench.runtime.interop.library import AddressOf, DType, Layout

Encode = Callable[[Any], bytes | None]  # None is for a value that does not fit, and `struct` refuses it.

# `struct` range-checks each of these, as the checked path does.
_CODES = {
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float16": "e",
    "float32": "f",
    "float64": "d",
}
_LAUNCH = """
def launch(grid, arguments, stream):
    if len(arguments) != {count}:
        return False
    [{names}] = arguments
    if {refusals}:
        return False
    if not packed(grid, current_stream(device) if stream is None else stream_handle(stream), ({numbers})):
        return False
    {marking}
    return True
"""


class Repeat(NamedTuple):
    """`codes` are `struct`'s, for the kernel's parameters. `around` makes a `FastLaunch` of a `PackedLaunch`."""

    codes: list[str]
    around: Callable[[Callable[..., bool]], Callable[..., bool]]


def code_of(parameter: Parameter) -> str:
    """`struct`'s code for an address, a number or a struct's bytes; empty if it has none."""
    if parameter.kind == "pointer" or parameter.dtype is None or parameter.dtype.names:
        return "Q" if parameter.kind == "pointer" else f"{parameter.size}s"
    return "?" if parameter.dtype.kind == "b" else _CODES.get(parameter.dtype.name, "")


def repeat(binding: Binding, marked: Sequence[Reference], device: int) -> Repeat | None:
    """None unless the arguments are plain values and one library's arrays. It marks `marked` as written."""
    library, *others = {each.view.library for each in binding.references} or {CuPy()}
    if others:
        return None
    scope: dict[str, Any] = {f"type{at}": type(value) for at, value in enumerate(binding.values)}
    refusals = [f"type(a{at}) is not type{at}" for at in range(len(binding.values))]
    codes, numbers, written = [], [], []
    for at, (parameter, value) in enumerate(zip(binding.parameters, binding.values, strict=True)):
        if value is None:
            codes.append("8x")
        elif form := _form_of(parameter, value):
            code, scope[f"encode{at}"] = form
            codes.append(code)
            numbers.append(f"encode{at}(a{at})" if form[1] else f"a{at}")
            if type(value) is int and not -(2**31) <= value < 2**31:  # A smaller one may deduce a narrower type.
                refusals.append(f"-{2**31} <= a{at} < {2**63 if value >= 2**63 else 2**31}")
        else:
            own = bind("", [parameter], [value])
            if len(own.references) != 1 or not (read := _address_reader(parameter, value, array := own.references[0])):
                return None
            owner = f"a{at}.array" if array.view.strided else f"a{at}"
            scope |= {f"read{at}": read, f"kind{at}": type(array.view.owner)}
            refusals += [f"type({owner}) is not kind{at}"] * array.view.strided
            refusals.append(f"(p{at} := read{at}({owner})) is None or p{at} & {array.alignment - 1}")
            written += [owner] * any(each.name == parameter.name for each in marked)
            # A Python kernel's array also passes its shape and strides, which are packed once around its address.
            before, after = b"".join(own.slots[: array.slot]), b"".join(own.slots[array.slot :])[8:]
            scope |= {f"before{at}": before, f"after{at}": after}
            codes.append(f"{len(before)}sQ{len(after)}s" if before or after else "Q")
            numbers.append(f"before{at}, p{at}, after{at}" if before or after else f"p{at}")
    source = _LAUNCH.format(
        count=len(binding.values),
        names=", ".join(f"a{at}" for at in range(len(binding.values))),
        refusals=" or ".join(refusals) or False,
        numbers="".join(f"{each}, " for each in numbers),
        marking=f"if 0 not in grid: mark(({', '.join(written)},))" * bool(written),
    )
    scope |= {"device": device, "stream_handle": streams.stream_handle}
    scope |= {"current_stream": library.stream_reader(), "mark": library.write_marker()}

    def around(packed: Callable[..., bool]) -> Callable[..., bool]:
        made: dict[str, Callable[..., bool]] = {}
        exec(_compiled(source), {**scope, "packed": packed}, made)
        return made["launch"]

    return Repeat(codes, around)


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> Any:
    return compile(source, "<fast launch>", "exec")


def _form_of(parameter: Parameter, value: Any) -> tuple[str, Encode | None] | None:
    """`struct`'s code for a number or a structured scalar, and what makes bytes of one that `struct` cannot pack."""
    if parameter.kind != "value" or (dtype := parameter.dtype) is None:
        return None
    if type(value) is np.void:
        return (f"{parameter.size}s", functools.partial(_record, dtype)) if value.dtype == dtype else None
    if getattr(value, "__len__", None) or (dtype.kind == "b" and type(value) is not bool):
        return None
    if code := code_of(parameter):
        return code, None
    return (f"{parameter.size}s", functools.partial(_rounded, dtype)) if is_float(dtype) else None


def _record(dtype: DType, record: np.void) -> bytes | None:
    return record.tobytes() if record.dtype == dtype else None


def _rounded(dtype: DType, number: Any) -> bytes | None:
    """For bfloat16 and the 8-bit floats."""
    try:
        rounded = dtype.type(float(number))
    except OverflowError:
        return None
    return rounded.tobytes() if math.isfinite(rounded) or not math.isfinite(number) else None


def _address_reader(parameter: Parameter, value: Any, reference: Reference) -> AddressOf | None:
    view = reference.view
    if view.owner is not (value.array if type(value) is StridedArray else value) or parameter.kind == "value":
        return None
    layout: Layout = "dense" if parameter.dense and not view.strided else "any"
    return view.library.address_reader(view, layout if parameter.kind == "pointer" else "same")
