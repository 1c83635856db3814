"""What goes into the compiler and what comes out: immutable, picklable, and free of any device."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from workbench.options import Options

if TYPE_CHECKING:
    import numpy as np

# A string is a type name (`float`, `__half`) or a constant expression, as it would be typed in the source.
KnobValue = bool | int | float | str
Stamp = tuple[str | int, ...]  # A file's real path, size and times of change.

NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH")


def compute_capability(arch: str) -> int:
    """90, of `sm_90a`."""
    return int(re.sub(r"\D", "", arch) or 0)


@dataclass(frozen=True)
class Source:
    """`first_line` is the number that the user sees beside the text's first line: 2 under a magic line.

    Every line number that leaves the compiler (errors, listings, `.loc`) is in the user's numbering.
    """

    text: str
    name: str = "cell.cu"
    language: str = "cuda"  # Names its front end.
    first_line: int = 1
    directory: str | None = None  # Searched for quoted includes; None is the current one.
    encoding: str = "UTF-8"  # What the file was saved in.


Output = Literal["ptx", "ltoir"]
CodeKind = Literal["ptx", "ltoir", "cubin", "fatbin", "object", "library"]


@dataclass(frozen=True, repr=False)
class Code:
    """Compiled code that can be linked: `code` is text for PTX, and bytes for every other kind.

    `origin` is the request that made it, where we did; parameter names and the source pane come from there.
    """

    kind: CodeKind
    code: str | bytes
    name: str
    origin: Request | None = None

    @property
    def data(self) -> bytes:
        return self.code.encode() if isinstance(self.code, str) else self.code

    def __repr__(self) -> str:
        return f"<{self.kind} of {self.name}, {len(self.code)} bytes>"


@dataclass(frozen=True)
class Request:
    """All that decides a build. `options.arch` names a real target here, never `auto`.

    `files` are the texts that `%%cuda_file` keeps, by name. With `compiled`, `link` already holds the
    source's own code, and the source is only shown. `script` is None where the text is the C++ to compile;
    otherwise it is whatever the front end builds from. `types` has those that arguments have given generic kernels.
    """

    source: Source
    options: Options
    knobs: Mapping[str, KnobValue] = field(default_factory=dict)
    defines: Mapping[str, str] = field(default_factory=dict)
    instantiate: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    link: tuple[Source | Code, ...] = ()
    compiled: bool = False
    forceinline: bool = False  # The source's device functions are inlined wherever LTO finds them called.
    script: Any = None
    types: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(
        default_factory=lambda: {n: os.environ[n] for n in NVCC_VARIABLES if n in os.environ}
    )

    def bare(self) -> Request:
        """Without the linked items and the kept files, to send to a worker that needs neither."""
        return replace(self, link=(), files={})

    def with_flags(self, *flags: str) -> Request:
        return replace(self, options=replace(self.options, compiler_flags=(*self.options.compiler_flags, *flags)))

    def for_linked(self, source: Source) -> Request:
        """A linked file gets the options and the macros, but not the knobs, which are the cell's own names."""
        return Request(source, self.options, defines=self.defines, files=self.files, environment=self.environment)


@dataclass(frozen=True)
class Resources:
    """What one thread (or, for `shared_bytes`, one block before any dynamic shared memory) uses."""

    registers: int
    spill_stores: int
    spill_loads: int
    stack_bytes: int
    shared_bytes: int


@dataclass(frozen=True)
class Spellings:
    """How a kernel's language writes what the cure for a race may call for."""

    barrier: str = "__syncthreads()"
    warp_barrier: str = "__syncwarp()"
    fence: str = "__threadfence()"
    atomic: str = "atomicAdd"


@dataclass(frozen=True)
class Entry:
    """One kernel. `name` is unique in its build and reads as typed: `ns::scale<float, 4>`.

    `aliases` are the other spellings that find it and no other kernel: `scale`, `ns::scale`, the symbol.
    """

    name: str
    symbol: str
    resources: Resources
    aliases: tuple[str, ...] = ()
    max_threads: int | None = None  # From __launch_bounds__.
    cluster: tuple[int, int, int] | None = None  # From __cluster_dims__.
    cooperative: bool = False  # A Python kernel that syncs its grid, which its own launcher would know.
    dynamic_shared: int = 0  # Bytes that every launch needs, where the compiler decides that.
    managed_shared: bool = False  # Only the compiler touches shared memory, so no race there is the user's.
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)  # What else its front end's launch needs.
    spellings: Spellings = Spellings()


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel, as its source declares it.

    For a `value`, `dtype` is its exact layout: structured for a struct or vector type, with pointer fields as
    uint64 whose dtype carries `metadata={"pointer": True}`, and under `"target"` the dtype of any number or vector
    that it points to. For a `pointer` it is the layout of the element, or None for `void*` and types that NumPy
    cannot describe.
    """

    name: str
    spelling: str  # "const float* x"
    kind: Literal["value", "pointer", "composite"]
    dtype: np.dtype[Any] | None
    size: int  # Bytes in the kernel's parameter space.
    const: bool = False  # A pointer to const: nothing is copied back.
    alignment: int = 1  # What a pointer's target needs: 16 for float4.
    dense: bool = True  # Otherwise a pointer takes any view, since the kernel is told the strides.


@dataclass(frozen=True)
class Strided:
    """An array's layout, wherever its elements are. `strides` are in bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    readonly: bool = field(default=False, kw_only=True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, c_strides(self.shape, self.dtype.itemsize), strict=True)
        return self.size == 0 or all(length == 1 or have == want for length, have, want in axes)

    @property
    def fortran(self) -> bool:
        return Strided(self.shape[::-1], self.strides[::-1], self.dtype).contiguous

    def span(self, start: int = 0) -> tuple[int, int]:
        """With element zero at byte `start`: the lowest byte of any element, and the one after the highest."""
        if 0 in self.shape:
            return start, start
        steps = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        return start + sum(s for s in steps if s < 0), start + sum(s for s in steps if s > 0) + self.dtype.itemsize


def c_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Variable:
    """A `__constant__` or `__device__` variable. `dtype` and `shape` are None where they are not known."""

    name: str
    symbol: str
    size: int
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Timings:
    """Seconds, or None for a step that did not happen. Load is module load plus function resolution."""

    compile: float | None = None
    link: float | None = None
    load: float | None = None
    cache_hit: bool = False


@dataclass(frozen=True)
class Build:
    """`key` is a digest of everything that decided `ptx` and `cubin`: equal keys, equal code.

    `parts` has, by name, each kernel whose compiler made a cubin for it alone. `entries` lists those too, but `ptx`
    and `cubin` hold one only if it is the sole kernel.
    """

    request: Request
    key: str
    compiler: str  # "NVRTC 13.0"
    ptx: str
    cubin: bytes
    entries: tuple[Entry, ...]
    timings: Timings
    log: str = ""  # Warnings and the assembler's report.
    notes: tuple[str, ...] = ()  # What was done for the user, or could not be: one sentence each.
    templates: tuple[str, ...] = ()  # Kernel templates with no instantiation.
    digests: tuple[str, ...] = ()  # Of each source with its headers, as they were for this build.
    headers: Mapping[str, str] = field(default_factory=dict)  # A digest of each of the user's own, by path or name.
    dependencies: tuple[Stamp, ...] = ()  # The other files that nvcc read.
    stages: Mapping[str, Mapping[str, Stage]] = field(default_factory=dict)  # Before PTX: by kernel, title.
    types: Mapping[str, Hashable] = field(default_factory=dict)  # What each generic kernel is built for,
    waiting: Mapping[str, str] = field(default_factory=dict)  # or a sentence on why it has no types and no code yet.
    parts: Mapping[str, Build] = field(default_factory=dict)

    @property
    def arch(self) -> str:
        own = {self.of(entry).request.options.arch for entry in self.entries} if self.parts else ()
        return next(iter(own)) if len(own) == 1 else self.request.options.arch

    def of(self, entry: Entry) -> Build:
        """The build whose `ptx` and `cubin` hold this kernel."""
        return self.parts.get(entry.name, self)


@dataclass(frozen=True)
class Line:
    """One line of a PTX or SASS listing, and the line of the user's source that it came from."""

    text: str
    source_line: int | None = None
    kind: Literal["instruction", "label", "directive", "comment"] = "instruction"
    address: int | None = None  # SASS only.
    live_registers: int | None = None  # SASS only.
    callers: tuple[int, ...] = ()  # For inlined code, the lines of the calls that led to it, innermost first.


@dataclass(frozen=True)
class Stage:
    """A listing from before PTX: "cpp", "ttir", "ttgir" or "llir". Each row has the user's line that it came from."""

    name: str
    text: str
    source_lines: tuple[int | None, ...]

    def __iter__(self) -> Iterator[Line]:
        return map(Line, self.text.split("\n"), self.source_lines)
