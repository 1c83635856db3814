"""Builds the library's kernels on demand, keeps them, and launches them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench import compiler
from workbench.compiler.model import Build, Parameter
from workbench.ops.passes import Pass, Variant
from workbench.options import Options, at_launch, resolve, stamp
from workbench.runtime import Kernel, Module, backend_for, targeted
from workbench.runtime.api import make_request
from workbench.runtime.backends.backend import PackedLaunch
from workbench.runtime.shape import checked_shape
from workbench.runtime.variables import Globals

KERNELS = Path(__file__).with_name("kernels")

_OLDEST_STANDARD = 17

_resolved: tuple[object, Options] | None = None
_parameters: dict[str, tuple[Parameter, ...]] = {}


class _TiledModule(Module):
    """A variant of a transform. Its variables are all `constexpr`, which it would take a second compile to learn."""

    def __init__(self, build: Build, knobs: Mapping[str, compiler.Knob] | None = None) -> None:
        super().__init__(build, knobs)
        self.loader.globals = Globals(build, variables=())


@dataclass(frozen=True)
class BuiltPass(Pass):
    kernel: Kernel


def options_in_force() -> Options:
    """`resolve()` takes longer than a launch, so it is asked again only after `wb.init` or `wb.using`."""
    global _resolved
    known, now = _resolved, stamp()
    if known is None or known[0] != now:
        _resolved = known = now, resolve()
    return known[1]


def targeting(options: Options, device: int | None) -> Options:
    """`options` with a real architecture: under `device="auto"`, that of the GPU which holds the arrays."""
    if device is not None and options.device == "auto":
        options = options.replace({"device": device}, "the arrays")
    return targeted(options)


@functools.lru_cache(maxsize=1024)
def build(variant: Variant, options: Options) -> Kernel:
    knobs = dict(variant.knobs)
    if options.gpu_max_reg and "MAX_REGS" in knobs:  # A kernel's own cap would overrule the option.
        knobs["MAX_REGS"] = min(knobs["MAX_REGS"], options.gpu_max_reg)
    # Two options that are about the user's own source must not stop the library from building.
    needs = {"cpp_standard": max(options.cpp_standard, _OLDEST_STANDARD), "ptxas_check": False}
    options = options.replace({**needs, "arch": variant.arch} if variant.arch else needs, "the library")
    space = compiler.knobs_from(knobs)
    request = make_request(
        KERNELS / variant.file, options, knobs=space, defines=dict(variant.defines), instantiate=variant.kernel
    )
    (kernel,) = (_TiledModule if knobs else Module)(compiler.build(request), space).kernels.values()
    if backend_for(options).hardware and not knobs:
        _ = kernel.parameters  # A launch needs this second compile, and here it runs beside other builds.
    return kernel


def build_all(variants: Iterable[Variant], options: Options) -> None:
    """Builds side by side what `build` will then find ready."""
    pool = ThreadPoolExecutor(options.num_compile_threads)
    try:
        list(pool.map(lambda variant: build(variant, options), dict.fromkeys(variants)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # An interrupt must not wait for the compiler.


def prepare(passes: Sequence[Pass], options: Options) -> tuple[BuiltPass, ...]:
    if len(passes) > 1:
        build_all((step.variant for step in passes), options)
    built = tuple(BuiltPass(**vars(step), kernel=build(step.variant, options)) for step in passes)
    # Parameters cost a second compile. No knob or option changes them, so one variant's serve for all.
    for kernel in (step.kernel for step in built):
        kernel.parameters = _parameters[kernel.name] = _parameters.get(kernel.name) or kernel.parameters
    return built


def packed_launch(
    kernel: Kernel, grid: int, block: int, shared: int, device: int, overlapping: bool = False
) -> PackedLaunch | None:
    """Launches on a GPU with no checks, for any grid like `grid`. None if the options want each launch watched."""
    options = at_launch(kernel.options)
    options = options.replace({"device": device}, "the arrays") if options.device == "auto" else options
    hardware = backend_for(options).hardware
    if not hardware or hardware.index != device or options.isolate == "always" or options.check_out_of_bound:
        return None
    shape = checked_shape(kernel.entry, kernel.module.build.arch, (grid, 1, 1), (block, 1, 1), shared, None, False)
    shape = dataclasses.replace(shape, overlapping=overlapping)
    return kernel.module.loader.resident(hardware).packed_launch(kernel.entry, shape, kernel.parameters)


def run(launches: Iterable[BuiltPass], source: Any, target: Any, stream: int | None = None, signs: Any = None) -> None:
    """The first launch reads `source`. All write `target`, and the later ones read it too."""
    for launch in launches:
        configured = launch.kernel[launch.grid, launch.block]
        arguments = (*launch.arguments[:-1], signs) if launch.takes_signs else launch.arguments
        configured(source, target, *arguments, shared=launch.shared, stream=stream)
        source = target
