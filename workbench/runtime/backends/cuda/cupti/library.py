"""Loading CUPTI, calling it, and what its status codes mean to a user."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.compiler.toolchain import wheels
from workbench.runtime.backends.counters import CountersUnavailable
from workbench.runtime.backends.cuda.cupti import structs

_CLOSED = (
    "The GPU's counters are closed to this user (ERR_NVGPUCTRPERM). To open them, run as root, in a container with "
    "--cap-add SYS_ADMIN, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0."
)
_IN_USE = "Another profiler holds the GPU's counters. End Nsight or torch.profiler, or run: dcgmi profile --pause."
_UNSUPPORTED = "CUPTI does not serve this GPU, or serves it only with a newer driver. Counters need Turing or later."
_REASONS = {
    14: _IN_USE,
    26: _IN_USE,
    27: _UNSUPPORTED,
    33: "This virtual GPU has no counters. Its host can enable profiling for it.",
    35: _CLOSED,
    36: _IN_USE,
    39: _IN_USE,
    40: "The counters are closed on this virtual GPU. Its host can enable profiling for it.",
    41: "A GPU has no counters in confidential computing, except in its devtools mode.",
    42: "A mining card has no counters.",
    43: "CUPTI does not serve this MIG instance. Use a whole GPU.",
    44: "A GPU has no counters in SLI. Turn that off.",
    45: "Under WSL, open the counters to all users in the NVIDIA Control Panel, with driver 525 or later.",
    46: _UNSUPPORTED,
}


@functools.cache
def _library() -> ctypes.CDLL:
    from cuda import pathfinder

    fix = f"Install it with: {wheels.install_line('cupti')}"
    try:
        library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cupti").abs_path)
    except (RuntimeError, OSError):
        raise CountersUnavailable(f"CUPTI, which reads the GPU's counters, is not found. {fix}") from None
    if not hasattr(library, "cuptiRangeProfilerEnable"):
        raise CountersUnavailable(f"CUPTI is from before CUDA 12.6. {fix}")
    return library


def _explain(name: str, status: int) -> str:
    if status in _REASONS:
        return _REASONS[status]
    text = ctypes.c_char_p()
    _library().cuptiGetResultString(status, ctypes.byref(text))
    return (
        f"cupti{name} failed with {(text.value or b'error %d' % status).decode()}. Another profiler may hold the "
        "counters, a sandbox may hide them, or the driver may be older than CUPTI."
    )


def call(name: str, **fields: Any) -> Any:
    """Calls `cupti<name>`, and gives its parameters back with the results filled in. Arrays go by address."""
    kind = structs.PARAMETERS[name]
    values = {key: ctypes.addressof(each) if isinstance(each, _BY_ADDRESS) else each for key, each in fields.items()}
    parameters = kind(structs.declared_size(name), **values)
    if status := getattr(_library(), f"cupti{name}")(ctypes.byref(parameters)):
        raise CountersUnavailable(_explain(name, status))
    return parameters


_BY_ADDRESS = (ctypes.Array, ctypes.Structure, ctypes.c_size_t)


@contextlib.contextmanager
def finishing_with(name: str, **fields: Any) -> Iterator[None]:
    """Makes a call after the block. If the block has failed, its error stands, whatever becomes of the call."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(CountersUnavailable):
            call(name, **fields)
        raise
    call(name, **fields)


def texts(names: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(names))(*(name.encode() for name in names))


@functools.cache
def chip_of(device: int) -> bytes:
    """As in b"GH100". The first call starts CUPTI's profiler."""
    call("ProfilerInitialize")
    return bytes(call("DeviceGetChipName", deviceIndex=device).pChipName)
