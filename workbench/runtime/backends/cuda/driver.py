"""Calls into the CUDA driver, and what its status codes mean to a user."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from workbench import worker
from workbench.errors import DeviceFault, GpuMemoryError, LaunchError, WorkbenchError
from workbench.options import resolve

# After any of these the process's CUDA context is dead, as cuda.h says of each.
_FAULTS = {
    226: "a hardware error, or a bad access to another GPU's memory",
    700: "an illegal memory access",
    702: "the display driver's watchdog (the kernel ran too long)",
    710: "a failed assert",
    714: "a stack overflow (raise cuda_stack_limit)",
    715: "an illegal instruction",
    716: "a misaligned address",
    717: "an address in the wrong memory space",
    718: "a jump to an invalid address",
    719: "a trap or launch failure",
    721: "tensor memory that it did not free (tcgen05.dealloc)",
    810: "the MPS server, which ended this client",
    911: "an error in an external device",
}
_OUT_OF_MEMORY, _UNAVAILABLE = 2, 46
# CuPy's errors from cuBLAS, cuFFT and the like have a `status` too, each in its library's own numbers.
_CUPYS_OWN = ("CUDARuntimeError", "CUDADriverError")


class DriverError(WorkbenchError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@functools.cache
def api() -> Any:
    from cuda.bindings import driver

    return driver


def describe(status: int) -> str:
    try:
        return str(api().CUresult(status).name)
    except ValueError:
        return f"CUDA error {status}"


def call(name: str, *arguments: Any) -> Any:
    """Calls a driver function and returns its results, without the status."""
    status, *results = getattr(api(), name)(*arguments)
    if status:
        raise DriverError(f"{name} failed with {describe(status)}.", int(status))
    return results[0] if len(results) == 1 else results


def status_of(error: BaseException) -> int | None:
    """The CUDA status behind one of our errors or CuPy's. The runtime and the driver share these numbers."""
    if isinstance(error, MemoryError) and type(error).__module__.startswith("cupy"):
        return _OUT_OF_MEMORY
    kind = type(error)
    if isinstance(error, DriverError) or (kind.__module__.startswith("cupy") and kind.__name__ in _CUPYS_OWN):
        return getattr(error, "status", None)
    return None


def explain(error: Exception, subject: str, output: str = "", gpu: str = "the GPU") -> Exception:
    """The error to raise for a CUDA failure while `subject` ran; any other error is returned as it is."""
    status = status_of(error)
    if status is None:
        return error
    if status == _OUT_OF_MEMORY:
        return GpuMemoryError(f"{subject}: {gpu} is out of memory. {error}")
    if status == _UNAVAILABLE:
        return LaunchError(
            f"{subject}: {gpu} admits one process at a time, or none, and is not free (nvidia-smi shows its compute "
            'mode and who holds it). If this notebook holds it, set isolate="never"; if not, use device="sim".'
        )
    if status not in _FAULTS:
        return LaunchError(f"{subject}: the driver refused the launch with {describe(status)}.")
    printed = "".join(f"\n{line}" for line in output.splitlines()[-8:])
    if worker.in_worker():
        worker.retire()
        unchecked = status == 700 and not resolve().check_out_of_bound
        advice = "\nSet check_out_of_bound=True to find the line and thread." if unchecked else ""
        return DeviceFault(f"{subject} was stopped by {_FAULTS[status]}.{printed}{advice}")
    return DeviceFault(
        f"{subject}, or a kernel launched before it in this process, was stopped by {_FAULTS[status]}.{printed}\n"
        "CUDA cannot be used again here until Python is restarted. Afterwards, check_out_of_bound=True finds a "
        'bad access without the fault, and isolate="always" keeps any fault out of this process.'
    )


@contextlib.contextmanager
def explained(subject: str, gpu: str = "the GPU") -> Iterator[None]:
    """Turns the errors of CUDA and CuPy inside the block into ours."""
    try:
        yield
    except Exception as error:
        if (ours := explain(error, subject, gpu=gpu)) is error:
            raise
        raise ours from None


def pending_fault() -> DeviceFault | None:
    """The fault that has killed this process's context, if a launch that nobody waited for has caused one."""
    if f"{__package__}.fast_launch" in sys.modules:
        try:
            call("cuStreamQuery", 0)
        except DriverError as error:
            return fault if isinstance(fault := explain(error, "The last kernel"), DeviceFault) else None
    return None
