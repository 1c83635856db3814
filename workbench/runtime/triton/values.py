"""A Triton call's values: as the compiler specialises on them, and as the compiled kernel's parameters take them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.compiler.frontends.python.triton import arguments
from workbench.compiler.frontends.python.triton.arguments import DIVISOR, Members, Passed, Specialisation
from workbench.compiler.model import Entry
from workbench.errors import LaunchError
from workbench.imported import is_instance
from workbench.runtime.interop import ArrayView, view_array
from workbench.runtime.relocations import Relocated
from workbench.runtime.relocations.pointer import Address
from workbench.runtime.relocations.tensor_map import TensorMap

# Triton numbers these three element types as the device does, and the driver has them in another order.
_DRIVER_ELEMENTS = {8: 10, 9: 8, 10: 9}
_TF32 = 11


def is_descriptor(value: Any) -> bool:
    return is_instance(value, "triton.tools.tensor_descriptor", "TensorDescriptor")


def is_constexpr(value: Any) -> bool:
    return is_instance(value, "triton.language", "constexpr")


def holder_of(value: Any) -> str | None:
    """Triton takes any object with `data_ptr()` and `dtype` as a pointer. Gives the attribute with its tensor."""
    if not hasattr(value, "data_ptr") or not hasattr(value, "dtype") or is_instance(value, "torch", "Tensor"):
        return None
    held = getattr(value, "__dict__", {}).items()
    return next((name for name, each in held if is_instance(each, "torch", "Tensor")), None)


def array_of(value: Any) -> Any:
    return value.base if is_descriptor(value) else getattr(value, name) if (name := holder_of(value)) else value


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        yield from (leaf for each in value for leaf in leaves(each))
    else:
        yield value


def viewed(kernel: str, named: Mapping[str, Any]) -> tuple[dict[str, Any], list[ArrayView]]:
    """The values as `TritonGeneric.specialise` takes them, and all the arrays among them."""
    views: list[ArrayView] = []

    def look(value: Any) -> Any:
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(map(look, value))
        if type(value) in (int, float, bool, str) or (view := view_array(array_of(value))) is None:
            return value
        views.append(view)
        if is_descriptor(value):
            return Passed(f"tensordesc<{arguments.type_name(view.dtype)}{list(value.block_shape)}>")
        if holder_of(value):
            from triton._utils import canonicalize_dtype

            return Passed(f"*{canonicalize_dtype(value.dtype)}", value.data_ptr() % DIVISOR == 0)
        return view

    found = {}
    for number, (name, value) in enumerate(named.items(), 1):
        try:
            found[name] = look(value)
        except LaunchError as error:
            raise LaunchError(f"{kernel}, argument {number} ({name}): {error}") from None
    return found, views


def as_copied(named: Mapping[str, Any], views: Sequence[ArrayView]) -> dict[str, Any]:
    """A job copies overlapping arrays as one, from the lowest on. If that is not aligned, nor are the others then."""
    odd = [view for view in views if view.bounds[0] % DIVISOR and view.address]

    def shifted(view: ArrayView) -> bool:
        return any(each.device == view.device and each.bounds[0] <= view.address < each.bounds[1] for each in odd)

    moved = {name: value for name, value in named.items() if isinstance(value, ArrayView) and shifted(value)}
    return {**named, **{name: dataclasses.replace(view, address=view.address | 1) for name, view in moved.items()}}


def passed(types: Specialisation, named: Mapping[str, Any]) -> list[Any]:
    """The values that are not compiled in, with tuples spread out."""

    def parts(argument: arguments.Argument, value: Any) -> Iterator[Any]:
        if isinstance(argument, Members):
            yield from (part for pair in zip(argument.members, value, strict=True) for part in parts(*pair))
        elif isinstance(argument, Passed):
            yield value

    return [part for name, argument in types.arguments for part in parts(argument, named[name])]


def spread(values: Sequence[Any], entry: Entry) -> list[Any]:
    """With each descriptor as its parameters."""
    maps, flat = iter(entry.metadata["tensor_maps"]), []
    for value in values:
        if holder_of(value):
            flat.append(Relocated(array := array_of(value), Address(offset=value.data_ptr() - array.data_ptr())))
        elif not is_descriptor(value):
            flat.append(value)
        elif described := next(maps, None):
            flat += [Relocated(value.base, _tensor_map(value, described)), *value.shape, *value.strides]
        else:
            flat += [value.base, *_without_map(value, entry)]
    return flat


def packed(descriptor: Any, described: Mapping[str, Any] | None, entry: Entry) -> tuple[Any, ...]:
    """As `spread` gives one, in the numbers and bytes of a launch from this process."""
    address = descriptor.base.data_ptr()
    if described is None:
        return address, *_without_map(descriptor, entry)
    return _tensor_map(descriptor, described).encode(address), *descriptor.shape, *descriptor.strides


def _without_map(descriptor: Any, entry: Entry) -> tuple[Any, ...]:
    flags = [getattr(descriptor, name) in ("nan", True) for name in entry.metadata["descriptor_flags"]]
    return *descriptor.shape, *descriptor.strides, *flags, *descriptor.shape, *descriptor.strides


def _tensor_map(descriptor: Any, described: Mapping[str, Any]) -> TensorMap:
    """`described` is what the compiler decided of it."""
    *outer, inner = descriptor.shape
    element = _TF32 if getattr(descriptor, "round_f32_to_tf32", False) else described["elem_type"]
    return TensorMap(
        _DRIVER_ELEMENTS.get(element, element),
        (*outer, inner * (2 if described["fp4_padded"] else 1)),
        tuple([stride * described["elem_size"] for stride in descriptor.strides]),
        tuple(described["block_size"]),
        described["swizzle"],
        descriptor.padding == "nan",
    )


def takes_view(view: ArrayView, named: Mapping[str, Any], views: Sequence[ArrayView]) -> bool:
    """Whether a kernel can be reading this array by its strides, rather than as if it were dense.

    It can if it is given one of them. A permuted array also passes beside others that are all permuted alike, since
    an elementwise kernel need not know the order.
    """
    numbers = {leaf for value in named.values() for leaf in leaves(value) if isinstance(leaf, int | np.integer)}
    strides = {stride // view.dtype.itemsize for n, stride in zip(view.shape, view.strides, strict=True) if n > 1}
    if numbers & (strides - {1}):
        return True
    low, high = view.span()
    steps = {tuple(s // each.dtype.itemsize for s in each.strides) for each in views if each.shape == view.shape}
    return (low, high) == (0, view.size * view.dtype.itemsize) and len(steps) == 1
