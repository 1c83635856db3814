"""How a Python kernel takes its arguments: the types that values have, and the parameters that types become."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.compiler.frontends.python.signature import Array, Group, Pointer, Scalar, Signature, Type
from workbench.compiler.model import Parameter, Strided
from workbench.errors import LaunchError, describe_value

_MOST_NARROW_BYTES = 2**31 - 1


@dataclass(frozen=True)
class Abi:
    """`array` gives an array's PTX parameters, and the number of the one that starts with its address."""

    name: str
    array: Callable[[Strided], tuple[list[bytes], int]]
    own_call_abi: bool = False  # Its device functions can have its own ABI, named as it is, as well as C's.
    aggregates: bool = False  # It takes tuples, and arrays of records.
    bfloat16: bool = False
    fortran: bool = False  # It has a type for arrays in Fortran order.
    narrow_index: bool = False  # It indexes an array with 32 bits where that is enough.
    split_complex: bool = False  # It passes and loads a complex number by halves.
    half_as_float: bool = False  # It takes a float16 scalar as a float.

    def parameter(self, name: str, given: Type) -> Parameter:
        spelling = f"{name}: {given}"
        if isinstance(given, Pointer):
            return Parameter(name, spelling, "pointer", given.dtype, 8, alignment=given.dtype.alignment)
        if isinstance(given, Scalar) and not (self.split_complex and given.dtype.kind == "c"):
            dtype = np.dtype(np.float32) if self.half_as_float and given.dtype == np.float16 else given.dtype
            return Parameter(name, spelling, "value", dtype, dtype.itemsize)
        return Composite(name, spelling, "composite", None, 0, type=given, abi=self)

    def type_of(self, name: str, value: Any, narrow: bool) -> Type:
        """The type that the compiler itself would give `value`. With `narrow`, Python's numbers have 32 bits."""
        if isinstance(value, np.generic):
            return Scalar(self._checked(value.dtype, records=False))
        if isinstance(value, bool):
            return Scalar(np.dtype(np.bool_))
        if isinstance(value, int):
            small = narrow and -(2**31) <= value < 2**31
            return Scalar(np.dtype(np.int32 if small else np.int64 if value < 2**63 else np.uint64))
        if isinstance(value, float):
            return Scalar(np.dtype(np.float32 if narrow else np.float64))
        if isinstance(value, complex):
            return Scalar(np.dtype(np.complex64 if narrow else np.complex128))
        if isinstance(value, tuple) and self.aggregates:
            return Group(tuple(self.type_of(name, each, narrow) for each in value), getattr(value, "_fields", ()))
        if not isinstance(value, Strided):
            hint = f" Pass np.array({name}, dtype=...)." if isinstance(value, list | tuple) else ""
            takes = "an array, a number or a tuple of them" if self.aggregates else "an array or a number"
            raise LaunchError(f"got {describe_value(value)}, where it needs {takes}.{hint}")
        dtype, rank = self._checked(value.dtype, records=self.aggregates), len(value.shape)
        layout: Any = "C" if value.contiguous else "F" if self.fortran and value.fortran else "A"
        return Array(dtype, rank, layout, value.readonly, self._is_wide(value))

    def widened(self, declared: Signature, values: Sequence[Any]) -> Signature:
        """`declared`, with 64-bit indexing for any array that needs it."""
        if len(values) != len(declared.parameters):
            return declared
        types = zip(declared.parameters, values, strict=True)
        return Signature(
            tuple(replace(t, wide=True) if isinstance(t, Array) and self._is_wide(v) else t for t, v in types)
        )

    def _is_wide(self, value: Any) -> bool:
        if not self.narrow_index or not isinstance(value, Strided):
            return False
        low, high = value.span()
        return max(high - low, value.size) > _MOST_NARROW_BYTES

    def _checked(self, dtype: np.dtype[Any], *, records: bool) -> np.dtype[Any]:
        number = dtype.kind in "biufc" and dtype.char not in "gG"
        known = number or (self.bfloat16 and dtype.name == "bfloat16") or (records and dtype.names)
        if not known or dtype.hasobject or not dtype.isnative:
            raise LaunchError(f"{self.name} kernels cannot take this {dtype}. Convert it with .astype(...).")
        return dtype


@dataclass(frozen=True, kw_only=True)
class Composite(Parameter):
    """An array, tuple or complex number, which `abi` lays out over one or more PTX parameters."""

    type: Type
    abi: Abi
