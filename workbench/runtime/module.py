"""What `wb.compile` returns: a build, with its kernels ready to read and to launch."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from workbench import compiler
from workbench.compiler import Knob
from workbench.compiler.bounds.notes import with_notes
from workbench.compiler.model import Build, Entry, KnobValue, Parameter, Request, Resources, Timings
from workbench.errors import (
    CompileError,
    LaunchError,
    OptionError,
    UnknownNameError,
    UnsupportedError,
    WorkbenchWarning,
)
from workbench.options import OPTIONS, Options, at_launch
from workbench.runtime import limits
from workbench.runtime.backends import backend_for, targeted, untargeted
from workbench.runtime.host import HostFunctions
from workbench.runtime.interop import dynamo
from workbench.runtime.launch import Configured, FastPath, Loader
from workbench.runtime.shape import Dims, dim3
from workbench.runtime.variables import Globals

_KEPT_CONFIGURATIONS = 256


def _holds_array(shape: Any) -> bool:
    """A tensor of one element serves as a size. It is hashed by identity, and may be changed in place."""
    return any(map(_holds_array, shape)) if isinstance(shape, tuple) else hasattr(shape, "__len__")


@dataclasses.dataclass
class Staleness:
    """Why a module, or a kernel of it by its bare name, is not what its cell now says. Its rebuilds share this."""

    run: Any = None  # The run of a cell that built it, if one did.
    module: str = ""
    kernels: dict[str, str] = dataclasses.field(default_factory=dict)
    dropped: dict[str, str] = dataclasses.field(default_factory=dict)  # Its cell compiles, but no longer has these.


class Kernel:
    """One `__global__` function. Launch it as `kernel[grid, block](*arguments)`.

    `grid` and `block` are a number or up to three. After the arguments may come `shared` (dynamic shared bytes),
    `stream`, `cluster` and `cooperative`. Arguments or a shape that do not suit it raise `LaunchError`.
    """

    def __init__(self, module: Module, entry: Entry) -> None:
        self.module = module
        self.entry = entry
        self._configured: dict[Any, Configured] = {}

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def symbol(self) -> str:
        """Its mangled name, by which `cuModuleGetFunction` finds it in `module.cubin`."""
        name = self.entry.name  # In an anonymous namespace, its symbol is another in each build.
        return next(entry.symbol for entry in self.module._whole_build().entries if entry.name == name)

    @property
    def is_template(self) -> bool:
        """Whether it is a C++ template whose types are deduced at each launch."""
        return False

    @property
    def resources(self) -> Resources:
        return self.entry.resources

    @property
    def knobs(self) -> dict[str, KnobValue]:
        return self.module.knobs

    @property
    def options(self) -> Options:
        return self.module.options

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return compiler.parameters(self.module.build, self.entry)

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def ptx(self) -> str:
        """The PTX of the kernel's whole module, as the compiler wrote it."""
        return self.module.build.ptx

    @property
    def sass(self) -> str:
        """The machine code that is loaded for this kernel."""
        return compiler.format_sass(compiler.sass_listing(self.module.build, self.entry))

    @property
    def stages(self) -> dict[str, str]:
        """The listings before PTX, by name: "ttir", "ttgir" and "llir" from Triton, and "cpp" from CuPy."""
        return {stage.name: stage.text for stage in self.module.build.stages.get(self.name, {}).values()}

    def occupancy(self, block: Dims, shared: int = 0) -> limits.Occupancy:
        """How much of a multiprocessor blocks of this size and dynamic `shared` bytes can fill. It needs no GPU.

        The result has `.blocks`, `.warps`, their `.fraction` of the most, and the `.limiter` that stops more.
        """
        threads = math.prod(dim3(self.name, "block", block))
        return limits.occupancy(self.module.build.arch, self.resources, threads, shared, self.entry.max_threads)

    def specialise(self, arguments: Sequence[Any]) -> Kernel:
        """The kernel that serves these arguments: itself, unless its types come from them."""
        return self

    def _resolve(self, arguments: Sequence[Any]) -> tuple[Loader, Entry, Sequence[Parameter]]:
        kernel = self.specialise(arguments)
        return kernel.module.loader, kernel.entry, kernel.parameters

    @dynamo.untraced
    def __getitem__(self, shape: tuple[Dims, Dims]) -> Configured:
        try:
            configured = self._configured.get(shape)
        except TypeError:  # A list cannot be a key, nor can a size that PyTorch is tracing.
            return self._configure(shape)
        if configured is None:
            if len(self._configured) >= _KEPT_CONFIGURATIONS:
                self._configured.clear()
            configured = self._configure(shape)
            if not _holds_array(shape):
                self._configured[shape] = configured
        return configured

    def _configure(self, shape: Any) -> Configured:
        if not isinstance(shape, tuple) or len(shape) != 2:
            raise LaunchError(
                f"Launch it as {self.name}[grid, block](...), not with {shape!r} in the brackets. "
                "shared= and stream= go after the arguments."
            )
        name, (grid, block) = self.name, shape
        return Configured(name, self._resolve, dim3(name, "grid", grid), dim3(name, "block", block), self._fast_paths)

    @functools.cached_property
    def _fast_paths(self) -> list[FastPath]:
        return []

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self.module, self.name)

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        raise LaunchError(f"A kernel needs a shape: launch it as {self.name}[grid, block](...).")

    def __repr__(self) -> str:
        return f"<Kernel {self.name}: {self.module.build.arch}, {self.resources.registers} registers>"


class Module:
    """The kernels of one source, built with one choice of knobs and options."""

    templates: Mapping[str, Kernel] = MappingProxyType({})  # By name, those that deduce their types at each launch.

    def __init__(self, build: Build, knobs: Mapping[str, Knob] | None = None) -> None:
        self.loader = Loader(with_notes(build))
        self.knob_space: Mapping[str, Knob] = MappingProxyType(dict(knobs or {}))
        self.kernels: dict[str, Kernel] = {entry.name: Kernel(self, entry) for entry in build.entries}

    @property
    def build(self) -> Build:
        return self.loader.build

    @property
    def globals(self) -> Globals:
        return self.loader.globals

    @functools.cached_property
    def staleness(self) -> Staleness:
        return Staleness()

    @functools.cached_property
    def host(self) -> HostFunctions:
        """The source's host functions, by name. Their code is built at the first call.

        Example:
            >>> m = wb.compile("__global__ void k(int* y) { *y = 7; }  void fill(int* y) { k<<<1, 1>>>(y); }")
            >>> list(m.host)
            ['fill']
        """
        return HostFunctions(self)

    @property
    def options(self) -> Options:
        return self.build.request.options

    @property
    def knobs(self) -> dict[str, KnobValue]:
        return dict(self.build.request.knobs)

    @property
    def log(self) -> str:
        return self.build.log

    @property
    def cubin(self) -> bytes:
        """The machine code, as `cuModuleLoadData` takes it. It holds every instantiation so far."""
        return self._code_of(None).cubin

    def _whole_build(self) -> Build:
        return self.build

    def _code_of(self, kernel: str | None) -> Build:
        build = self._whole_build()
        if kernel is not None:
            return build.of(self[kernel].entry)
        if build.parts and len(build.entries) > 1:
            names = [entry.name for entry in build.entries]
            raise UnsupportedError(
                f"Triton makes a cubin for each kernel, and this module has {', '.join(names)}. "
                f"Name one, as in m.export('k.cubin', kernel={names[0]!r})."
            )
        if build.waiting and not build.entries:
            raise CompileError(" ".join(build.waiting.values()))
        return build.of(build.entries[0]) if build.entries else build

    def export(self, path: str | os.PathLike[str], *, kernel: str | None = None) -> Path:
        """Writes one file that needs nothing of the workbench, with the nvcc command that builds it at the top.

        Args:
            path: A `.cu` file gets the source with its knobs, macros, instantiations and own headers written in.
                A `.ptx` or a `.cubin` gets the compiled code, which Python kernels and linked modules have too.
            kernel: Of several Triton kernels, the one to write.
        Returns:
            The path.
        Raises:
            CompileError: There is no kernel with code yet. UnsupportedError: The module has no such form.
        Example:
            >>> m = wb.compile("__global__ void fill(int* y) { *y = K; }", knobs={"K": 7}, arch="sm_80")
            >>> m.export("fill.cu").read_text().startswith("// nvcc -arch=sm_80 ")
            True
        """
        written = compiler.export(self._code_of(kernel), path)
        if assigned := ", ".join(self.globals.assigned):
            message = f"{written.name} does not hold what was assigned to {assigned}. Its user must set that."
            warnings.warn(message, WorkbenchWarning, stacklevel=2)
        return written

    @property
    def timings(self) -> Timings:
        return dataclasses.replace(self.build.timings, load=self.loader.seconds)

    @property
    def waiting(self) -> Mapping[str, str]:
        """The Python kernels and templates with no types yet, and so no code; each with a sentence that says so."""
        return self.build.waiting

    @property
    def typed(self) -> Module:
        """The kernels that have code, as a module whose build will not change."""
        return self

    def watch(self, method: Callable[[], None]) -> None:
        """Calls a bound method, while its object lives, whenever new types give this module a new build."""

    def __getitem__(self, name: str) -> Kernel:
        if not isinstance(name, str):
            raise UnknownNameError(f"A module is indexed by a kernel's name, not by {name!r}: {self!r}.")
        return self.kernels.get(name) or self.kernels[compiler.find_entry(self.build, name).name]

    def __contains__(self, name: str) -> bool:
        try:
            kernel = self[name]
        except UnknownNameError:
            return False
        return not kernel.is_template or kernel.name in self.kernels

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def __repr__(self) -> str:
        return f"<Module {self.build.arch}: {'; '.join(self.kernels) or 'no kernels'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """The build travels, with what was assigned to its variables; what is loaded stays behind."""
        return _unpickle, (type(self), self.build, dict(self.knob_space), self.globals.assigned)

    def variant(self, knobs: Mapping[str, Any] | None, options: Mapping[str, Any]) -> tuple[Request, dict[str, Knob]]:
        """The request and the knobs that `rebuild` would use."""
        space, knobs = dict(self.knob_space), dict(knobs or {})
        if name := next((name for name in options if name in space and name not in OPTIONS), None):
            raise OptionError(f"{name} is a knob, not an init option. Write knobs={{{name!r}: {options[name]!r}}}.")
        # A sweep's point may hold init options among its knobs.
        swept = {name: knobs.pop(name) for name in list(knobs) if name in OPTIONS and name not in space}
        for name, knob in compiler.knobs_from(knobs).items():
            if name not in space:
                known = f"It has {', '.join(space)}." if space else "Declare knobs with knobs= or --knob."
                raise OptionError(f"The module has no knob {name!r}. {known}")
            # One value is a choice among the knob's values, rather than a new list of them.
            space[name] = space[name].at(knob.current) if len(knob.values) == 1 else knob
        chosen = targeted(untargeted(self.options).replace({**swept, **options}))
        current = {name: knob.current for name, knob in space.items()}
        return dataclasses.replace(self.build.request, options=chosen, knobs=current), space

    def rebuild(self, knobs: Mapping[str, Any] | None = None, **options: Any) -> Module:
        """The same source with some knobs or options changed. Assigned globals carry over, and this module stays.

        Args:
            knobs: New values by name, as in `m.rebuild({"BLOCK": 128})`.
            options: Init options, as in `m.rebuild(fast_math=True)`.
        Returns:
            The new module.
        Raises:
            CompileError: It does not build so. OptionError: There is no such knob or option.
        """
        request, space = self.variant(knobs, options)
        module = self._rebuilt(compiler.build(request), space)
        module.globals.carry_over(self.globals)
        module.staleness = self.staleness
        return module

    def _rebuilt(self, build: Build, knobs: Mapping[str, Knob]) -> Module:
        return Module(build, knobs)

    @property
    def device(self) -> str:
        """Where its kernels run: the card's name, or "simulator"."""
        return backend_for(at_launch(self.options)).name

    @property
    def why_not_runnable(self) -> str | None:
        return backend_for(at_launch(self.options)).refusal(self.build.arch)

    def load(self) -> float | None:
        """Loads the module on the GPU, if there is one that runs it, and gives the seconds that took."""
        return self.loader.load() if self.build.cubin else None


def _unpickle(kind: type[Module], build: Build, knobs: Mapping[str, Knob], assigned: Mapping[str, bytes]) -> Module:
    module = kind(build, knobs)
    module.globals.inherit(assigned)
    return module
