"""The devices that run kernels, each a `Backend`, and the choice among them that the `device` option makes."""

from __future__ import annotations

from workbench.errors import UnsupportedError
from workbench.options import Options
from workbench.runtime.backends.backend import Backend
from workbench.runtime.backends.cuda import gpus
from workbench.runtime.backends.cuda.driver import explained, pending_fault
from workbench.runtime.backends.simulator import SIMULATOR

__all__ = ["Backend", "explained", "gpus", "pending_fault"]

DEFAULT_ARCH = "sm_90"
FROM_CARD, WITHOUT_CARD = "the GPU", "the default with no GPU"


def backend_for(options: Options) -> Backend:
    """Raises `UnsupportedError` for a GPU that is missing, or is there but unusable."""
    if options.device == "sim":
        return SIMULATOR
    present = gpus()
    if options.device == "auto":
        return present[0] if present else SIMULATOR
    index = int(options.device)
    if index >= len(present):
        found = ", ".join(f"{gpu.index} ({gpu.name})" for gpu in present) or "no NVIDIA driver or card"
        raise UnsupportedError(
            f"{options.origin('device')} asks for GPU {index}, and this machine has {found}. Set device to auto or sim."
        )
    return present[index]


def runnable_on(options: Options, arch: str) -> Backend:
    """The options' backend, or an `UnsupportedError` if it cannot run a build for `arch`."""
    if reason := (backend := backend_for(options)).refusal(arch):
        raise UnsupportedError(reason)
    return backend


def targeted(options: Options) -> Options:
    """`options` with a real target in place of `arch="auto"`."""
    if options.arch != "auto":
        return options
    if arch := backend_for(options).arch:
        return options.replace({"arch": arch}, FROM_CARD)
    return options.replace({"arch": DEFAULT_ARCH}, WITHOUT_CARD)


def counting(options: Options) -> Options:
    """`options` for a device that counts memory traffic by source line."""
    return options.replace({"device": "sim"})


def untargeted(options: Options) -> Options:
    """Undoes `targeted`, for options that move to another device."""
    return options.replace({"arch": None}) if options.origin("arch") in (FROM_CARD, WITHOUT_CARD) else options
