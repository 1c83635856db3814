"""Python kernels, which take their types from their arguments: each new set of types is a new build."""

from __future__ import annotations

import dataclasses
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from workbench import compiler
from workbench.compiler import Build, Entry, Knob, Parameter, Timings
from workbench.compiler.frontends.python import script
from workbench.compiler.frontends.python.parameters import parameter
from workbench.compiler.frontends.python.script import Definition
from workbench.compiler.frontends.python.signature import Signature, parse
from workbench.errors import CompileError, LaunchError, UnknownNameError
from workbench.runtime.backends.cuda.cards import Card
from workbench.runtime.binding import composites
from workbench.runtime.binding.arguments import bind
from workbench.runtime.module import Kernel, Module
from workbench.runtime.shape import Dims
from workbench.runtime.variables import Globals

_FORALL_BLOCK = 256

Launcher = Callable[..., None]


class GenericKernel(Kernel):
    """Its code, resources and parameters are those of the latest types that it was built for.

    Numba's `k[grid, block, stream, shared]` and `k.forall(n)`, and CuPy's `k(grid, block, args)`, launch it too.
    """

    module: GenericModule

    def __init__(self, module: GenericModule, definition: Definition) -> None:
        self.module = module
        self.definition = definition
        self._configured = {}
        self._declared = [parse(each, module.knobs) for each in definition.signatures]

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def parameter_names(self) -> list[str]:
        return list(self.definition.parameters)

    def _latest(self) -> Kernel:
        if self.name not in (typed := self.module.typed).kernels:
            raise CompileError(self.module.waiting[self.name])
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
    def sass(self) -> str:
        return self._latest().sass

    @property
    def cpp(self) -> str | None:
        """The C++ that CuPy made of it. Numba makes none."""
        lines = self._latest().module.build.generated.get(self.name)
        return None if lines is None else "\n".join(line.text for line in lines)

    def specialise(self, arguments: Sequence[Any]) -> Kernel:
        if self._declared:
            signature = composites.widened(self._choose(arguments), self.definition.dialect, arguments)
        else:
            signature = composites.signature_for(self.definition, arguments)
        return self.module.built_for(self.name, signature)

    def _choose(self, arguments: Sequence[Any]) -> Signature:
        """Declared types are binding: the signature that the arguments have, else the first that takes them."""
        if len(self._declared) == 1:
            return self._declared[0]
        if (exact := composites.signature_for(self.definition, arguments)) in self._declared:
            return exact
        refusals = []
        for signature in self._declared:
            types = zip(self.definition.parameters, signature.parameters, strict=True)
            try:
                bind(self.name, [parameter(name, given, self.definition.dialect) for name, given in types], arguments)
            except LaunchError as error:
                refusals.append(str(error))
            else:
                return signature
        raise LaunchError("\n".join([f"No signature of {self.name} takes ({exact}).", *refusals]))

    def _configure(self, shape: Any) -> Any:
        if not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
            return super()._configure(shape)
        configured = super()._configure(shape[:2])
        if len(shape) == 2 and self.definition.dialect == "numba":
            return configured
        usual_stream, usual_shared = (*shape[2:], 0, 0)[:2]

        def launch(*arguments: Any, shared_mem: int = usual_shared, **keywords: Any) -> None:
            configured(*arguments, **{"shared": shared_mem, "stream": usual_stream or None, **keywords})

        return launch

    def __call__(self, *given: Any, **keywords: Any) -> None:
        named = dict(zip(("grid", "block", "args", "shared_mem", "stream"), given, strict=False)) | keywords
        if self.definition.dialect != "cupy" or not {"grid", "block"} < named.keys():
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
        signature = script.signature_of(self.module.build.request, self.definition)
        if signature is None:
            return f"<Kernel {self.name}({', '.join(self.parameter_names)}): waiting for its types>"
        return f"<Kernel {self.name}({signature}): {self.module.build.arch}, {self.resources.registers} registers>"


class TypedModule(Module):
    """One build of Python kernels, with its types fixed."""


class GenericModule(Module):
    """`build` is the latest: each new set of types for one kernel gives a build with the others' as they were."""

    def __init__(self, build: Build, knobs: Mapping[str, Knob] | None = None) -> None:
        assert build.request.script is not None
        self.knob_space = MappingProxyType(dict(knobs or {}))
        self._lock = threading.RLock()
        self._watchers: list[weakref.WeakMethod[Callable[[], None]]] = []
        self._built: dict[tuple[str, Signature | None], Kernel] = {}
        self._definitions = build.request.script.kernels
        self._adopt(TypedModule(build, knobs))
        own = {each.name: GenericKernel(self, each) for each in self._definitions}
        self.kernels = {**own, **{name: k for name, k in self._typed.kernels.items() if name not in own}}

    def _adopt(self, typed: Module) -> None:
        self._typed = typed
        for each in self._definitions:
            if each.name in typed.kernels:
                key = each.name, script.signature_of(typed.build.request, each)
                self._built[key] = typed.kernels[each.name]

    def built_for(self, name: str, signature: Signature) -> Kernel:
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

    @property
    def waiting(self) -> Mapping[str, str]:
        return script.waiting(self.build.request)

    def watch(self, method: Callable[[], None]) -> None:
        with self._lock:
            self._watchers.append(weakref.WeakMethod(method))

    @property
    def build(self) -> Build:  # type: ignore[override]
        return self._typed.build

    @property
    def globals(self) -> Globals:  # type: ignore[override]
        return self._typed.globals

    @property
    def timings(self) -> Timings:
        return self._typed.timings

    def __getitem__(self, name: str) -> Kernel:
        if isinstance(name, str) and name not in self.kernels and len(self.kernels) == len(self._definitions):
            raise UnknownNameError(
                f"There is no kernel {name!r}. The kernels are: {', '.join(self.kernels) or 'none'}."
            )
        return super().__getitem__(name)

    def load(self) -> float | None:
        return self._typed.load() if self._typed.kernels else None

    def note_load(self, seconds: float | None) -> None:
        self._typed.note_load(seconds)

    def loaded_here(self, gpu: Card) -> Any:
        return self._typed.loaded_here(gpu)
