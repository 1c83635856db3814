"""The devices that run kernels, each a `Backend`, and the choice among them that the `device` option makes."""

from __future__ import annotations

import warnings

from workbench.compiler.toolchain import flags
from workbench.errors import OptionError, UnsupportedError, WorkbenchWarning
from workbench.options import FROM_CARD, WITHOUT_CARD, Options
from workbench.runtime.backends.backend import FOR_CUDA_12, Backend
from workbench.runtime.backends.cuda import gpus
from workbench.runtime.backends.cuda.driver import explained, pending_fault
from workbench.runtime.backends.simulator import SIMULATOR, Simulator
from workbench.runtime.limits import capability

DEFAULT_ARCH = "sm_90"
FROM_FLAGS = "compiler_flags"


def backend_for(options: Options) -> Backend:
    """Raises `UnsupportedError` for a GPU that is missing, or is there but unusable."""
    if options.device == "sim":
        return SIMULATOR
    present = gpus()
    if options.device == "auto":
        for gpu in present:
            if not gpu.too_old:
                return gpu
        return Simulator(present[0].too_old) if present else SIMULATOR
    index = int(options.device)
    if index >= len(present):
        found = ", ".join(f"{gpu.index} ({gpu.name})" for gpu in present) or "no NVIDIA driver or card"
        raise UnsupportedError(
            f"{options.origin('device')} asks for GPU {index}, and this machine has {found}. Set device to auto or sim."
        )
    if reason := present[index].too_old:
        raise UnsupportedError(f"{options.origin('device')}: {reason}. Set device to auto or sim. {FOR_CUDA_12}")
    return present[index]


def runnable_on(options: Options, arch: str) -> Backend:
    """The options' backend, or an `UnsupportedError` if it cannot run a build for `arch`."""
    if reason := (backend := backend_for(options)).refusal(arch):
        raise UnsupportedError(reason)
    return backend


def targeted(options: Options) -> Options:
    """`options` with a real target in place of `arch="auto"`: one that `compiler_flags` name, or the device's."""
    if named := flags.named_targets(options):
        return options.replace({"arch": _choose(named, options)}, FROM_FLAGS)
    if options.arch != "auto":
        return options
    if arch := backend_for(options).arch:
        return options.replace({"arch": arch}, FROM_CARD)
    return options.replace({"arch": DEFAULT_ARCH}, WITHOUT_CARD)


def _choose(named: list[str], options: Options) -> str:
    """A build has one target: the newest that agrees with `arch`, and that the device runs if it runs any."""
    agreeing = [arch for arch in named if options.arch == "auto" or capability(arch) == capability(options.arch)]
    if not agreeing:
        message = (
            f"compiler_flags ask for {', '.join(named)}, so arch={options.arch} (from {options.origin('arch')}) is "
            "ignored. Take the target out of the flags, and set arch alone."
        )
        warnings.warn(message, WorkbenchWarning, stacklevel=2)
    return max(agreeing or named, key=lambda arch: (backend_for(options).refusal(arch) is None, capability(arch)))


def counting(options: Options) -> Options:
    """`options` for a device that counts memory traffic by source line."""
    return options.replace({"device": "sim"})


def untargeted(options: Options) -> Options:
    """Undoes `targeted`, for options that move to another device."""
    return (
        options.replace({"arch": None}) if options.origin("arch") in (FROM_CARD, WITHOUT_CARD, FROM_FLAGS) else options
    )
