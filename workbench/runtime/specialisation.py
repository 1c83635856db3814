"""Generic kernels, which take their types from their arguments: each new set of types is a new build."""

from __future__ import annotations

import copy
import dataclasses
import pkgutil
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from workbench import compiler
from workbench.compiler import Build, Entry, Knob, Parameter, frontends
from workbench.compiler.bounds.notes import with_notes
from workbench.compiler.frontends.frontend import Generic
from workbench.compiler.model import Request
from workbench.errors import CompileError, LaunchError, UnknownNameError
from workbench.runtime.binding.arguments import bind
from workbench.runtime.interop import view_array
from workbench.runtime.launch import Loader
from workbench.runtime.module import Kernel, Module
from workbench.runtime.shape import Dims

_FORALL_BLOCK = 256

# By `Generic.convention`: the kernels that have launches or methods of their own.
_CONVENTIONS = {
    "triton": "workbench.runtime.triton.kernel:TritonKernel",
    "numba": "workbench.runtime.numba_kernel:NumbaKernel",
}

Launcher = Callable[..., None]


def make_module(build: Build, knobs: Mapping[str, Knob] | None = None) -> Module:
    return (GenericModule if _generics(build) else Module)(build, knobs)


def _generics(build: Build) -> list[Generic]:
    return [each for each in frontends.generics(build.request) if each.applies_to(build)]


def kernel_class(convention: str) -> type[GenericKernel]:
    return pkgutil.resolve_name(_CONVENTIONS[convention]) if convention else GenericKernel


def _viewed(value: Any) -> Any:
    """As a front end takes an argument: with each array as its view."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(_viewed, value))
    return view_array(value) or value


class GenericKernel(Kernel):
    """Its code, resources and parameters are those of the latest types that it was built for.

    Numba's `k[grid, block, stream, shared]` and `k.forall(n)`, and CuPy's `k(grid, block, args)`, launch it too.
    """

    module: GenericModule

    def __init__(self, module: GenericModule, generic: Generic) -> None:
        self.module, self.generic, self._configured = module, generic, {}

    @property
    def name(self) -> str:
        return self.generic.name

    @property
    def is_template(self) -> bool:
        return self.generic.is_template

    @property
    def parameter_names(self) -> list[str]:
        return list(self.generic.parameters)

    def _latest(self) -> Kernel:
        if self.name in (typed := self.module.typed).waiting:
            raise CompileError(typed.waiting[self.name])
        return typed[self.name]

    @property
    def entry(self) -> Entry:  # type: ignore[override]
        return self._latest().entry

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._latest().parameters

    @property
    def ptx(self) -> str:
        return self._latest().ptx

    @property
    def stages(self) -> dict[str, str]:
        return self._latest().stages

    @property
    def cpp(self) -> str | None:
        """The C++ that CuPy made of it. Numba makes none."""
        return self.stages.get("cpp")

    def specialise(self, arguments: Sequence[Any]) -> Kernel:
        viewed = list(arguments)
        for at, (name, value) in enumerate(zip(self.parameter_names, arguments, strict=False)):
            try:
                viewed[at] = _viewed(value)
            except LaunchError as error:
                raise LaunchError(f"{self.name}, argument {at + 1} ({name}): {error}") from None
        types = self.generic.types_for(viewed, lambda wanted: bind(self.name, wanted, arguments))
        return self.module.built_for(self.name, types)

    def _configure(self, shape: Any) -> Any:
        if self.is_template or not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
            return super()._configure(shape)
        configured = super()._configure(shape[:2])
        if len(shape) == 2 and not self.generic.called_with_shape:
            return configured
        usual_stream, usual_shared = (*shape[2:], 0, 0)[:2]

        def launch(*arguments: Any, shared_mem: int = usual_shared, **keywords: Any) -> None:
            configured(*arguments, **{"shared": shared_mem, "stream": usual_stream or None, **keywords})

        return launch

    def __call__(self, *given: Any, **keywords: Any) -> None:
        named = dict(zip(("grid", "block", "args", "shared_mem", "stream"), given, strict=False)) | keywords
        if not self.generic.called_with_shape or not {"grid", "block"} < named.keys():
            return super().__call__()
        if "args" not in named:
            return super().__call__()
        if not isinstance(arguments := named.pop("args"), tuple | list):
            names, one = ", ".join(self.parameter_names), len(self.parameter_names) == 1
            comma = f" A tuple of one needs its comma: ({names}) is only {names}." * one
            call = f"{self.name}(grid, block, ({names}{',' * one}))"
            raise LaunchError(f"{self.name}: the arguments go in one tuple, as in {call}.{comma}")
        return self[named.pop("grid"), named.pop("block")](*arguments, **named)

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Launcher:
        """A launch with at least `ntasks` threads, in blocks of `tpb`."""
        if ntasks < 0:
            raise LaunchError(f"{self.name}: forall cannot take {ntasks} tasks.")

        def launch(*arguments: Any) -> None:
            block: Dims = tpb or min(_FORALL_BLOCK, self.specialise(arguments).entry.max_threads or _FORALL_BLOCK)
            if ntasks:
                self[-(-ntasks // block), block, stream, sharedmem](*arguments)  # type: ignore[index, operator]

        return launch

    def __repr__(self) -> str:
        signature = self.module.build.types.get(self.name)
        if signature is None:
            return f"<Kernel {self.name}({', '.join(self.parameter_names)}): waiting for its types>"
        typed = self.entry.name if self.is_template else f"{self.name}({signature})"
        return f"<Kernel {typed}: {self.module.build.arch}, {self.resources.registers} registers>"


class FixedKernel(Kernel):
    """A kernel beside generic ones. It runs in the module's latest build, where its symbol may be another."""

    def __init__(self, module: GenericModule, name: str) -> None:
        self.module, self._name, self._configured = module, name, {}

    @property
    def entry(self) -> Entry:  # type: ignore[override]
        return self.specialise(()).entry

    def specialise(self, arguments: Sequence[Any]) -> Kernel:
        return self.module.typed.kernels[self._name]


class TypedModule(Module):
    """One build of generic kernels, with its types fixed. A kernel that is a part of it has a module of its own."""

    def __init__(self, build: Build, knobs: Mapping[str, Knob] | None = None) -> None:
        super().__init__(build, knobs)
        self._parts = {name: TypedModule(part, knobs) for name, part in build.parts.items()}
        self._build = self.loader.build
        if self._parts:
            notes = (note for part in self._parts.values() for note in part.build.notes)
            linked = tuple(entry for entry in build.entries if entry.name not in build.parts)
            own = [Loader(with_notes(dataclasses.replace(build, entries=linked, parts={})))] if linked else []
            self.loader = [*own, *(part.loader for part in self._parts.values())][0]
            self._build = dataclasses.replace(build, notes=tuple(dict.fromkeys([*build.notes, *notes])))
            self.kernels |= {name: part.kernels[name] for name, part in self._parts.items()}

    @property
    def build(self) -> Build:
        return self._build

    def load(self) -> float | None:
        for part in self._parts.values():
            part.load()
        return self.loader.load() if self.loader.build.cubin else None

    def _rebuilt(self, build: Build, knobs: Mapping[str, Knob]) -> Module:
        return GenericModule(build, knobs)


class GenericModule(TypedModule):
    """`build` is the latest: each new set of types for one kernel gives a build with the others' as they were.

    `moved` names the knobs that a rebuild has set. `templates` are among `kernels` only where there are no others,
    so that a spare template does not join every loop and every case.
    """

    def __init__(self, build: Build, knobs: Mapping[str, Knob] | None = None) -> None:
        self.knob_space = MappingProxyType(dict(knobs or {}))
        self.moved: frozenset[str] = frozenset()
        self._lock = threading.RLock()
        self._watchers: list[weakref.WeakMethod[Callable[[], None]]] = []
        self._built: dict[tuple[str, Hashable], Kernel] = {}
        self._adopt(TypedModule(build, knobs))
        own = {each.name: kernel_class(each.convention)(self, each) for each in _generics(build)}
        instances = {self._typed[name].name for name in build.types}
        fixed = {name: FixedKernel(self, name) for name in self._typed.kernels if name not in {*own, *instances}}
        self.templates = {name: kernel for name, kernel in own.items() if kernel.is_template}
        self.kernels = {name: kernel for name, kernel in (own | fixed).items() if not kernel.is_template} or dict(own)

    def _adopt(self, typed: Module) -> None:
        self._typed, self.loader = typed, typed.loader
        for name, types in typed.build.types.items():
            if name not in typed.build.parts or (name, types) not in self._built:  # A part stays loaded.
                self._built[name, types] = typed[name]

    @property
    def build(self) -> Build:
        return self._typed.build

    def load(self) -> float | None:
        return self._typed.load()

    def variant(self, knobs: Mapping[str, Any] | None, options: Mapping[str, Any]) -> tuple[Request, dict[str, Knob]]:
        """A kernel's own knobs need no declaration, and the types that it has learnt follow them."""
        own = {name for each in frontends.generics(self.build.request) for name in each.knob_names}
        known = copy.copy(self)
        new = {name: value for name, value in (knobs or {}).items() if name in own - self.knob_space.keys()}
        known.knob_space = MappingProxyType({**self.knob_space, **compiler.knobs_from(new)})
        request, space = Module.variant(known, knobs, options)
        learnt = (each for each in frontends.generics(request) if knobs and each.name in request.types)
        types = {**request.types, **{each.name: each.moved(request.types[each.name]) for each in learnt}}
        return dataclasses.replace(request, types=types), space

    def rebuild(self, knobs: Mapping[str, Any] | None = None, **options: Any) -> Module:
        module = super().rebuild(knobs, **options)
        assert isinstance(module, GenericModule)
        module.moved = self.moved | frozenset(knobs or ())
        return module

    def built_for(self, name: str, signature: Hashable, *, aside: bool = False) -> Kernel:
        """The kernel `name` with these types, compiled if they are new. A build `aside` does not become the latest."""
        with self._lock:
            if kernel := self._built.get((name, signature)):
                return kernel
            request = self.build.request
            request = dataclasses.replace(request, types={**request.types, name: signature})
            typed = TypedModule(compiler.build(request), self.knob_space)
            typed.globals.share(self.globals)
            if aside and name in self.build.types:
                return self._built.setdefault((name, signature), typed[name])
            self._adopt(typed)
            self._watchers = [each for each in self._watchers if each()]
        for watcher in [each() for each in self._watchers]:
            if watcher:
                watcher()
        return typed[name]

    def types_built(self, name: str) -> list[Any]:
        with self._lock:
            return [types for built, types in self._built if built == name]

    def _whole_build(self) -> Build:
        with self._lock:
            request = self.build.request
            built = [(name, str(types)) for name, types in self._built if name in self.templates]
        earlier = sorted(instance for name, instance in built if instance != request.types[name])
        if not earlier:
            return self.build
        return compiler.build(dataclasses.replace(request, instantiate=(*request.instantiate, *earlier)))

    @property
    def typed(self) -> Module:
        return self._typed

    def watch(self, method: Callable[[], None]) -> None:
        with self._lock:
            self._watchers.append(weakref.WeakMethod(method))

    def __getitem__(self, name: str) -> Kernel:
        if not isinstance(name, str) or name in self.kernels:
            return super().__getitem__(name)
        if name in self.templates:
            return self.templates[name]
        for kernels in (self.kernels, self.templates):
            if len(scoped := [kernel for own, kernel in kernels.items() if own.endswith(f"::{name}")]) == 1:
                return scoped[0]
        for kernel in reversed(self._built.values()):  # An instantiation, as in `scale<float>`.
            if "<" in name and name in kernel.module and kernel.module[name] is kernel:
                return kernel
        only_generic = all(isinstance(kernel, GenericKernel) for kernel in self.kernels.values())
        if only_generic and "<" not in name and name not in self.build.templates:
            raise UnknownNameError(
                f"There is no kernel {name!r}. The kernels are: {', '.join(self.kernels) or 'none'}."
            )
        entry = compiler.find_entry(self.build, name)
        return self.kernels.get(entry.name) or self._typed.kernels[entry.name]
