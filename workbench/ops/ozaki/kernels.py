"""Which kernels a product takes on each device, and their builds."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from workbench.ops import library
from workbench.ops.ozaki import blocks
from workbench.ops.ozaki.blocks import Engine
from workbench.ops.ozaki.schedule import SUMMARY_THREADS
from workbench.ops.passes import Variant
from workbench.options import Options
from workbench.runtime import Kernel, backend_for
from workbench.runtime.limits import capability

_HOPPER_THREADS = 288
_HOPPER_SHARED = 4 * (48 * 1024 + 16) + 1024  # Four stages with their barriers, and room to align them.


class Target(NamedTuple):
    """All of a device that a product's launches depend on."""

    engine: Engine
    multiprocessors: int
    memory_cap: int


@dataclass(frozen=True, eq=False)
class Kernels:
    """All that a product may launch, built before the data is seen, so that the device worker need not compile."""

    engine: Engine
    by_name: Mapping[str, Kernel]
    multiprocessors: int
    memory_cap: int

    @property
    def target(self) -> Target:
        return Target(self.engine, self.multiprocessors, self.memory_cap)


def engine_for(options: Options) -> Engine:
    """`options` name a real architecture."""
    if not backend_for(options).hardware:
        return "portable"
    # The Hopper kernel's bulk copies cannot be bounds-checked.
    return "cublas" if options.debug or options.check_out_of_bound else engine_on(options.arch)


def engine_on(arch: str) -> Engine:
    return "hopper" if capability(arch) == 90 else "cublas"


def variants(engine: Engine) -> dict[str, Variant]:
    tiled = "true" if engine == "hopper" else "false"
    names = {
        "survey": ("survey", "survey"),
        "summarize": ("summarize", "summarize"),
        "split": ("split", f"split<2, {tiled}>"),
        "split_wide": ("split", f"split<3, {tiled}>"),
        "rebuild": ("rebuild", "rebuild<3>"),
        "rebuild_wide": ("rebuild", "rebuild<4>"),
    }
    if engine == "hopper":
        names["multiply"] = "hopper", "multiply_on_hopper"
    else:
        names["reduce"] = "reduce", "reduce"
    if engine == "portable":
        names["multiply"] = "portable", "multiply_portably"
    return {
        name: Variant(f"ozaki/{file}.cu", kernel, (), "sm_90a" if file == "hopper" else None)
        for name, (file, kernel) in names.items()
    }


def block_of(name: str, engine: Engine) -> tuple[int, int]:
    """A kernel's threads, and its bytes of dynamic shared memory."""
    if name == "multiply":
        return (_HOPPER_THREADS, _HOPPER_SHARED) if engine == "hopper" else (128, 0)
    return SUMMARY_THREADS if name == "summarize" else 256, 0


@functools.lru_cache(maxsize=32)
def built(options: Options, engine: Engine | None = None) -> Kernels:
    engine, gpu = engine or engine_for(options), backend_for(options).hardware
    wanted = variants(engine)
    library.build_all(wanted.values(), options)
    by_name = {name: library.build(variant, options) for name, variant in wanted.items()}
    cap = blocks.memory_cap(gpu.memory_bytes if gpu else None)
    return Kernels(engine, by_name, gpu.multiprocessors if gpu else 1, cap)
