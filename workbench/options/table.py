"""The option table: the one source of the keywords, flags, `WB_*` variables, widgets and cache key."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from workbench.errors import OptionError
from workbench.options import kinds

DEFAULT = "the default"
FROM_CARD, WITHOUT_CARD = "the GPU", "the default with no GPU"  # The origins of a target that nobody has chosen.
AMBIENT, INIT, USING, KEYWORD = range(4)  # The ranks of a value's origin, lowest first.


class Given(NamedTuple):
    """A value that someone chose, and where."""

    value: Any
    origin: str
    rank: int = KEYWORD


@dataclass(frozen=True)
class Option:
    """One row of the table. `builds` marks the options that change the built code, and so the cache key."""

    name: str
    default: Any
    kind: kinds.Kind
    group: str
    builds: bool
    help: str

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "WB_" + self.name.upper()

    def parse(self, value: Any, origin: str) -> Any:
        try:
            return self.kind.parse(value)
        except ValueError:
            raise OptionError(f"{origin}: {self.name} cannot be {value!r}. Give {self.kind.allowed}.") from None


def _row(default: Any, kind: kinds.Kind, group: str, help: str, *, builds: bool = False) -> Any:
    return field(default=default, metadata={"kind": kind, "group": group, "builds": builds, "help": help})


def _switch(default: bool, group: str, help: str, *, builds: bool = False) -> Any:
    return _row(default, kinds.Switch(), group, help, builds=builds)


def _user_cache() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kernel-workbench")


# While an option on the left is on, the others take these values unless they are given themselves.
IMPLIES = {
    "fast_math": {"fmad": True, "ftz": True, "prec_div": False, "prec_sqrt": False},
    "debug": {"check_out_of_bound": True},
    "jit_debug": {"ptxas_verbose": True, "print_compiler_command": True, "print_load_time": True},
    "dump_asm": {"dump_ptx": True, "dump_sass": True},
}


@dataclass(frozen=True, repr=False)
class Options:
    """The values in force, with implied ones filled in. Derive another set with `replace`."""

    # fmt: off
    device: str | int = _row("auto", kinds.Device(), "target",
        "Where kernels run: a GPU's index, or sim. auto takes the simulator where there is no NVIDIA "
        "driver, no card, or only a card that is too old.")
    arch: str = _row("auto", kinds.Arch(), "target",
        "The target to build for. auto is the GPU's, else sm_90, and sm_90a for code that needs it. Another GPU's can "
        "be viewed, not run.",
        builds=True)

    compiler: str = _row("auto", kinds.Choice(("auto", "nvrtc", "nvcc")), "compiler",
        "auto is NVRTC, or nvcc where the source needs it.", builds=True)
    nvcc_path: str | None = _row(None, kinds.FilePath(), "compiler",
        "The nvcc to use, in place of the one that is found.", builds=True)
    cpp_standard: int = _row(20, kinds.Choice((11, 14, 17, 20, 23)), "compiler",
        "The C++ dialect.", builds=True)
    compiler_flags: tuple[str, ...] = _row((), kinds.Words(), "compiler",
        "More flags for the compiler. One that names a target, as -arch does, overrides arch.", builds=True)
    include_dirs: tuple[str, ...] = _row((), kinds.PathList(), "compiler",
        "More directories to search for headers.", builds=True)
    lto: bool = _switch(False, "compiler", "Optimise across linked files.", builds=True)
    num_compile_threads: int = _row(min(os.cpu_count() or 1, 4), kinds.Integer(1, 256), "compiler",
        "How many builds run at once.")

    fast_math: bool = _switch(False, "arithmetic",
        "Approximate intrinsics for expf, sinf and their kin; implies ftz, and prec_div and prec_sqrt off.",
        builds=True)
    fmad: bool = _switch(True, "arithmetic", "Fuse a multiply and an add into one FMA.", builds=True)
    ftz: bool = _switch(False, "arithmetic", "Flush fp32 subnormals to zero.", builds=True)
    prec_div: bool = _switch(True, "arithmetic", "IEEE-rounded fp32 division and reciprocal.", builds=True)
    prec_sqrt: bool = _switch(True, "arithmetic", "IEEE-rounded fp32 square root.", builds=True)

    cfg_optimization: bool = _switch(True, "code",
        "Off trades optimisation for compile time (--Ofast-compile).", builds=True)
    cuda_jit_opt_level: int = _row(-1, kinds.Integer(0, 4, unset=-1), "code",
        "The optimisation level of the PTX-to-SASS step; -1 leaves it to the compiler.", builds=True)
    gpu_max_reg: int = _row(0, kinds.Integer(16, 255, unset=0), "code",
        "The most registers that a thread may use; 0 sets no cap.", builds=True)
    cuda_stack_limit: int = _row(0, kinds.Integer(0, 512 * 1024), "code",
        "Stack bytes for each thread; 0 keeps the driver's.")
    lineinfo: bool = _switch(True, "code", "Link source lines to PTX and SASS.", builds=True)

    debug: bool = _switch(False, "checks", "A debug build; implies check_out_of_bound.", builds=True)
    check_out_of_bound: bool = _switch(False, "checks", "Check each access against its buffer's extent.")
    check_undefined: bool = _switch(True, "checks",
        "A Python kernel that reads a variable not assigned on every path does not compile.")
    sim_checks: str = _row("auto", kinds.Choice(("auto", "error", "warn", "off")), "checks",
        "Whether races, undefined values and divergent barriers stop a simulated launch. auto stops for the plainest, "
        "and warns of the rest.")
    ptxas_check: bool = _switch(False, "checks", "A build that uses local memory (stack or spills) fails.")

    offline_cache: bool = _switch(True, "cache", "Off: the disk cache is neither read nor written.")
    cache_dir: str = _row(_user_cache(), kinds.FilePath(), "cache", "Where the disk cache lives.")
    build_ahead: bool = _switch(True, "cache",
        "An idle panel compiles the values next to its knobs', so that a move need not wait.")

    jit_debug: bool = _switch(False, "diagnostics",
        "Turns on ptxas_verbose, print_compiler_command and print_load_time.")
    ptxas_verbose: bool = _switch(False, "diagnostics", "Print the assembler's resource report.")
    print_compiler_command: bool = _switch(False, "diagnostics", "Print the compiler and its flags.")
    print_load_time: bool = _switch(False, "diagnostics", "Print how long each module takes to load.")
    dump_asm: bool = _switch(False, "diagnostics", "Turns on dump_ptx and dump_sass.")
    dump_ptx: bool = _switch(False, "diagnostics", "Write each build's PTX to dump_dir.")
    dump_sass: bool = _switch(False, "diagnostics", "Write each build's SASS to dump_dir.")
    dump_dir: str | None = _row(None, kinds.FilePath(), "diagnostics",
        "Where dumps go, in place of the current directory.")

    isolate: str = _row("auto", kinds.Choice(("auto", "always", "never")), "limits",
        "Which launches go to the device worker. auto: all but k[...] on device arrays.")
    compile_timeout: float = _row(120.0, kinds.Seconds(), "limits", "Seconds that a build may take.")
    launch_timeout: float = _row(60.0, kinds.Seconds(), "limits",
        "Seconds that a launch in the device worker may take.")
    # fmt: on

    given: Mapping[str, Given] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, given: Mapping[str, Given]) -> Options:
        values = {name: chosen.value for name, chosen in given.items()}
        for leader, followers in IMPLIES.items():
            if values.get(leader):
                values = followers | values
        return cls(**values, given=dict(given))

    def replace(self, values: Mapping[str, Any], origin: str = "a keyword") -> Options:
        """These options with `values` on top. `None` takes an option back to its default."""
        return Options.of(overlay(self.given, values, origin)) if values else self

    def origin(self, name: str) -> str:
        """Where the value of `name` came from, in words."""
        if name in self.given:
            return self.given[name].origin
        for leader, followers in IMPLIES.items():
            if name in followers and getattr(self, leader):
                return f"implied by {leader}"
        return DEFAULT

    def build_values(self) -> dict[str, Any]:
        """The options that change the built code."""
        return {name: getattr(self, name) for name, row in OPTIONS.items() if row.builds}

    def __repr__(self) -> str:
        changed = (name for name, row in OPTIONS.items() if getattr(self, name) != row.default)
        return f"Options({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"


OPTIONS: Mapping[str, Option] = {
    column.name: Option(column.name, column.default, **column.metadata) for column in fields(Options) if column.metadata
}


def find(name: str, origin: str) -> Option:
    """The row called `name`, or an error that offers the nearest name."""
    if name in OPTIONS:
        return OPTIONS[name]
    nearest = difflib.get_close_matches(name.lower(), OPTIONS, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"The options are {', '.join(OPTIONS)}."
    raise OptionError(f"{origin}: there is no option {name!r}. {hint}")


def overlay(base: Mapping[str, Given], values: Mapping[str, Any], origin: str, rank: int = KEYWORD) -> dict[str, Given]:
    """`base` with `values` parsed and laid over it; `None` removes an entry."""
    merged = dict(base)
    for name, value in values.items():
        row = find(name, origin)
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = Given(row.parse(value, origin), origin, rank)
    return merged
