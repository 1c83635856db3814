"""Generic kernels, which take their types from their arguments: each new set of types is a new build."""

from __future__ import annotations

import dataclasses
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from workbench import compiler
from workbench.compiler import Build, Entry, Knob, Parameter, frontends
from workbench.compiler.frontends.frontend import Generic
from workbench.errors import CompileError, LaunchError, UnknownNameError
from workbench.runtime.binding.arguments import bind
from workbench.runtime.interop import view_array
from workbench.runtime.module import Kernel, Module
from workbench.runtime.shape import Dims

_FORALL_BLOCK = 256

Launcher = Callable[..., None]


def make_module(build: Build, knobs: Mapping[str, Knob] | None = None) -> Module:
    return (GenericModule if frontends.generics(build.request) else Module)(build, knobs)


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
    def parameter_names(self) -> list[str]:
        return list(self.generic.parameters)

    def _latest(self) -> Kernel:
        if self.name not in (typed := self.module.typed).kernels:
            raise CompileError(typed.build.waiting[self.name])
        return typed.kernels[self.name]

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
    def cpp(self) -> str | None:
        """The C++ that CuPy made of it. Numba makes none."""
        lines = self._latest().module.build.stages.get(self.name, {}).get("C++")
        return None if lines is None else "\n".join(line.text for line in lines)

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
        if not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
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
        if not isinstance(arguments := named.pop("args", None), tuple | list):
            return super().__call__()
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
        return f"<Kernel {self.name}({signature}): {self.module.build.arch}, {self.resources.registers} registers>"


class TypedModule(Module):
    """One build of generic kernels, with its types fixed."""

    def _rebuilt(self, build: Build, knobs: Mapping[str, Knob]) -> Module:
        return GenericModule(build, knobs)


class GenericModule(TypedModule):
    """`build` is the latest: each new set of types for one kernel gives a build with the others' as they were."""

    def __init__(self, build: Build, knobs: Mapping[str, Knob] | None = None) -> None:
        self.knob_space = MappingProxyType(dict(knobs or {}))
        self._lock = threading.RLock()
        self._watchers: list[weakref.WeakMethod[Callable[[], None]]] = []
        self._built: dict[tuple[str, Hashable], Kernel] = {}
        self._adopt(TypedModule(build, knobs))
        own = {each.name: GenericKernel(self, each) for each in frontends.generics(build.request)}
        self.kernels = {**own, **{name: k for name, k in self._typed.kernels.items() if name not in own}}

    def _adopt(self, typed: Module) -> None:
        self._typed, self.loader = typed, typed.loader
        self._built |= {(name, types): typed.kernels[name] for name, types in typed.build.types.items()}

    def built_for(self, name: str, signature: Hashable) -> Kernel:
        """The kernel `name` with these types, which are compiled if they are new."""
        with self._lock:
            assigned = self._typed.globals.assigned
            if kernel := self._built.get((name, signature)):
                if kernel.module.globals.assigned != assigned:
                    kernel.module.globals.inherit(assigned)
                return kernel
            request = self.build.request
            request = dataclasses.replace(request, types={**request.types, name: signature})
            typed = TypedModule(compiler.build(request), self.knob_space)
            typed.globals.inherit(assigned)
            self._adopt(typed)
            self._watchers = [each for each in self._watchers if each()]
        for watcher in [each() for each in self._watchers]:
            if watcher:
                watcher()
        return typed.kernels[name]

    @property
    def typed(self) -> Module:
        return self._typed

    def watch(self, method: Callable[[], None]) -> None:
        with self._lock:
            self._watchers.append(weakref.WeakMethod(method))

    def __getitem__(self, name: str) -> Kernel:
        only_generic = all(isinstance(kernel, GenericKernel) for kernel in self.kernels.values())
        if isinstance(name, str) and name not in self.kernels and only_generic:
            raise UnknownNameError(
                f"There is no kernel {name!r}. The kernels are: {', '.join(self.kernels) or 'none'}."
            )
        return super().__getitem__(name)
