"""What can be compared: the library's operations, and the settings of one comparison."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.errors import OptionError, UnsupportedError
from workbench.measure import Case, parse_sizes
from workbench.ops import cases, factors, iqp, transform
from workbench.ops.ozaki import moduli, product
from workbench.ops.passes import PATHS, Pass
from workbench.ops.tiles import ELEMENTS
from workbench.runtime.interop import as_dtype

DEFAULT_BYTES = 1 << 30
MEMORY, L2 = PLACES = ("memory", "L2")  # Where the data is as a launch starts.
MODEL_WIDTHS = (3072, 5120, 11008, 13824, 14336, 28672)  # Hidden and feed-forward sizes of language models.

_POWERS_OF_TWO = tuple(1 << bits for bits in range(1, 16))
_MOST_BYTES = 1 << 40


def _slices(dtype: str) -> tuple[int, ...]:
    return tuple(range(2, ELEMENTS[dtype].slices + 1))


@dataclass(frozen=True)
class Operation:
    """One entry of the panel's menu. The first of `dtypes` is the default, and `sizes` are those shown at first."""

    title: str
    size_label: str
    dtypes: tuple[str, ...]
    sizes: tuple[int, ...]
    why_not_size: Callable[[int], str | None]
    recorded_sizes: tuple[int, ...]
    elements: Callable[[int], int]  # Of one row of the result, by size.
    passes: Callable[[Comparison, int, str, str], tuple[Pass, ...]]  # By size, path and architecture.
    cases: Callable[[cases.Workload], list[Case]]
    knob: str = "slices"
    knob_values: Callable[[str], tuple[int | str, ...]] = _slices  # By dtype. The last is the default.
    paths: tuple[str, ...] = PATHS
    square: bool = False  # Without a batch, there are `size` rows.
    simulated: bool = True  # With no GPU, its errors come from the simulator and not from the recording.
    recorded_in_l2: tuple[int, ...] = ()  # Without any, it has no view of data in L2.
    named_sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)


def _why_not_length(length: int) -> str | None:
    if factors.is_length(length):
        return None
    nearest = " or ".join(map(str, factors.nearest_lengths(length)))
    return f"{factors.LENGTHS}; got {length}. Try {nearest}."


def _why_not_among(sizes: range, label: str) -> Callable[[int], str | None]:
    first, second, third, *_, last = sizes
    rule = f"sizes ({label}) go {first}, {second}, {third}, ... up to {last}"
    return lambda size: None if size in sizes else f"{rule}; got {size}."


def _fwt_passes(asked: Comparison, length: int, path: str, arch: str) -> tuple[Pass, ...]:
    shape, scale = (asked.rows(length), length), cases.orthonormal(length)
    given = asked.batch is not None  # Otherwise the rows stand for a large array, in L2 and the simulator too.
    return transform.plan(shape, 1, as_dtype(asked.dtype), path, arch, scale=scale, slices=asked.knob, may_spread=given)


def _iqp_passes(asked: Comparison, qubits: int, path: str, arch: str) -> tuple[Pass, ...]:
    return iqp.plan(asked.rows(qubits), qubits, "iqp", as_dtype(asked.dtype), path, arch, asked.knob)


OPERATIONS = {
    "fwt": Operation(
        title="Walsh-Hadamard transform",
        size_label="length",
        dtypes=tuple(ELEMENTS),
        sizes=_POWERS_OF_TWO,
        why_not_size=_why_not_length,
        recorded_sizes=(*(1 << bits for bits in range(29)), *MODEL_WIDTHS),
        elements=lambda length: length,
        passes=_fwt_passes,
        cases=cases.fwt,
        recorded_in_l2=(*_POWERS_OF_TWO, *MODEL_WIDTHS),
        named_sizes={"powers-of-two": _POWERS_OF_TWO, "model-widths": MODEL_WIDTHS},
    ),
    "iqp": Operation(
        title="IQP encoding",
        size_label="qubits",
        dtypes=("complex128", "complex64"),
        sizes=tuple(range(4, 17, 2)),
        why_not_size=_why_not_among(range(1, iqp.MAX_QUBITS + 1), "qubits"),
        recorded_sizes=(*range(2, 17, 2), 20, 24),
        elements=lambda qubits: 1 << qubits,
        passes=_iqp_passes,
        cases=cases.iqp,
        recorded_in_l2=tuple(range(4, 17, 2)),
    ),
    "ozaki_gemm": Operation(
        title="FP64 matrix product",
        size_label="n",
        dtypes=("float64",),
        sizes=(512, 1024, 2048, 4096, 8192),
        why_not_size=_why_not_among(range(64, 2**15 + 1, 64), "n"),
        recorded_sizes=tuple(1 << bits for bits in range(8, 15)),
        elements=lambda n: n,
        passes=lambda asked, n, path, arch: product.main_passes(asked.knob, arch) if path == "ozaki" else (),
        cases=cases.gemm,
        knob="moduli",
        knob_values=lambda dtype: (*moduli.COUNTS, "auto"),
        paths=("native", "ozaki"),
        square=True,
        simulated=False,
    ),
}


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


@dataclass(frozen=True)
class Comparison:
    """What to compare. Without a `batch`, each size takes as many rows as fill `total_bytes`.

    That is by default 1 GiB for `data` in memory, and for data in L2 as much as stays there.
    """

    operation: str = "fwt"
    dtype: str = ""  # By default the operation's first.
    sizes: Any = None  # Any iterable, by default the operation's own. It becomes a tuple of distinct ints.
    batch: int | None = None
    total_bytes: int | None = None
    knob: int | None = None  # It acts on the second path alone. Its default becomes None.
    data: str = MEMORY

    def __post_init__(self) -> None:
        operation, knob = self.operation, self.knob
        if operation not in OPERATIONS:
            raise OptionError(f"The operation must be one of {', '.join(OPERATIONS)}; got {operation!r}.")
        kind = OPERATIONS[operation]
        dtype = self.dtype or kind.dtypes[0]
        if dtype not in kind.dtypes:
            raise OptionError(f"{operation}: dtype must be one of {', '.join(kind.dtypes)}; got {dtype!r}.")
        listed = kind.sizes if self.sizes is None else tuple(self.sizes)
        if not listed:
            raise OptionError(f"{operation}: give at least one size; got none.")
        for size in listed:
            if why := kind.why_not_size(int(size)) if _is_whole(size) else f"a size is a whole number; got {size!r}.":
                raise OptionError(f"{operation}: {why}")
        data = {place.lower(): place for place in PLACES}.get(str(self.data).lower())
        if data is None:
            raise OptionError(f"data must be {' or '.join(PLACES)}; got {self.data!r}.")
        if data == L2 and not kind.recorded_in_l2:
            raise OptionError(f"{operation} has no view of data in L2: arithmetic bounds it in memory too.")
        for name, count in (("batch", self.batch), ("total_bytes", self.total_bytes)):
            if count is not None and (not _is_whole(count) or not 1 <= count <= _MOST_BYTES):
                raise OptionError(f"{name} must be a whole number from 1 to 2**40; got {count!r}.")
        values = [value for value in kind.knob_values(dtype) if isinstance(value, int)]
        if knob is not None and knob not in values:
            allowed = f"go from {min(values)} to {max(values)}" if values else "do not apply"
            raise OptionError(f"{operation}: for {dtype}, {kind.knob} {allowed}; got {knob!r}.")
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "sizes", tuple(dict.fromkeys(map(int, listed))))
        object.__setattr__(self, "data", data)
        if knob is not None and knob == kind.knob_values(dtype)[-1]:
            object.__setattr__(self, "knob", None)

    @property
    def kind(self) -> Operation:
        return OPERATIONS[self.operation]

    @property
    def knob_value(self) -> int | str | None:
        """The knob's value in force, or None if this dtype has no knob."""
        return self.knob or next(reversed(self.kind.knob_values(self.dtype)), None)

    def row_bytes(self, size: int) -> int:
        return int(self.kind.elements(size) * as_dtype(self.dtype).itemsize)

    def rows(self, size: int) -> int:
        if self.kind.square:
            return int(self.batch or size)
        return int(self.batch or max((self.total_bytes or DEFAULT_BYTES) // self.row_bytes(size), 1))

    def passes(self, size: int, path: str, arch: str) -> tuple[Pass, ...]:
        return self.kind.passes(self, size, path, arch)

    def planned(self, size: int, arch: str) -> tuple[dict[str, tuple[Pass, ...]], dict[str, str]]:
        """By path: the passes of those that `arch` has, and why it lacks the others."""
        passes, missing = {}, {}
        for path in self.kind.paths:
            try:
                passes[path] = self.passes(size, path, arch)
            except UnsupportedError as error:
                missing[path] = str(error)
        return passes, missing


def read_sizes(operation: str, text: str, namespace: Mapping[str, Any] | None = None) -> Sequence[Any]:
    """One of the operation's `named_sizes`, or what `--sizes` takes anywhere."""
    named = Comparison(operation).kind.named_sizes
    if (name := text.strip().lower()) in named:
        return named[name]
    if owner := next((other for other, kind in OPERATIONS.items() if name in kind.named_sizes), None):
        raise OptionError(f"{operation}: the sizes {name} are those of {owner}.")
    try:
        return parse_sizes(text, namespace)
    except OptionError as error:
        if named and name[:1].isalpha():
            raise OptionError(f"{error} {operation} also takes {' and '.join(named)}.") from None
        raise
