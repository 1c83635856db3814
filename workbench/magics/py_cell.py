"""One run of a `%%py_kernel` cell: its code runs as it stands, and its kernels become the workbench's."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from workbench import compiler
from workbench.compiler.frontends.python import capture, decorators, frontend, requests
from workbench.compiler.frontends.python.cell import PythonCell
from workbench.compiler.frontends.python.dialect import Dialect, Jitted
from workbench.compiler.frontends.python.script import Script
from workbench.errors import CompileError, LaunchError, UnsupportedError, WorkbenchError
from workbench.magics import build_flags, py_host_memory
from workbench.magics.flags import Parsed
from workbench.runtime import Kernel, Module, backend_for, make_module
from workbench.runtime.interop import dynamo
from workbench.runtime.specialisation import GenericKernel, kernel_class

# For errors that Triton raises as a cell runs, and that do not name their cause.
_ADVICE = {
    "0 active drivers": 'Triton\'s own driver needs a GPU. With tensors on "cpu", kernels run in the simulator.',
    "has no attribute 'arg_names'": "@triton.jit goes last, below @triton.autotune and @triton.heuristics.",
}
# By the package that raised it: for the errors that mean only that there is no GPU.
_NEEDS_GPU = {
    ("cupy_backends", "CUDARuntimeError"): "CuPy's arrays need a GPU, and there is none: use NumPy's (np for cupy).",
    ("numba", "CudaSupportError"): "This call of Numba's needs a GPU, and there is none. Its arrays and streams work.",
}


@dataclass(frozen=True, eq=False)
class _Defined(Jitted):
    """What the decorators give back while the cell runs. The cell itself may launch it."""

    kernel: Callable[[Jitted], Kernel] = dataclasses.field(kw_only=True)

    @dynamo.untraced
    def __getitem__(self, shape: Any) -> Any:
        return self.kernel(self)[shape]

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        self.kernel(self)(*arguments, **keywords)

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        """Triton's wrappers launch what they wrap by this name."""
        return self.kernel(self).run(*arguments, **keywords)  # type: ignore[attr-defined]

    def warmup(self, *arguments: Any, **keywords: Any) -> Any:
        return self.kernel(self).warmup(*arguments, **keywords)  # type: ignore[attr-defined]

    def __getattr__(self, name: str) -> Any:
        if self.original is not None and not hasattr(GenericKernel, name):
            return getattr(self.original, name)
        if name.startswith("_") or not hasattr(kernel_class(self.dialect.convention), name):
            instead = "It is a workbench kernel here: see its .ptx, .sass and .resources."
            raise AttributeError(f"{self.function.__name__} has no attribute {name!r}. {instead}")
        return getattr(self.kernel(self), name)


class PythonRun:
    def __init__(self, parsed: Parsed, body: compiler.Source, namespace: dict[str, Any]) -> None:
        self._parsed, self._text, self._namespace = parsed, body.text, namespace
        self._knobs = build_flags.knobs_of(parsed)
        self._request = build_flags.request_of(parsed, dataclasses.replace(body, language="python"))
        self.options = self._request.options
        self._has_gpu = backend_for(self.options.replace({"device": "auto"})).hardware is not None
        self._cell = PythonCell(body, namespace, self._request.knobs)
        self._made: list[Any] = []
        self._named: dict[str, Any] = {}
        self._module: Module | None = None
        self._unnamed: dict[Jitted, Kernel] = {}
        self._ready: dict[Jitted, Kernel] = {}
        self._aliases: dict[str, str] = {}
        self._bound = dict(self._request.knobs)
        self._running = False
        self._warming = threading.Thread(target=self._warm_up, daemon=True)

    def _warm_up(self) -> None:
        """The worker imports the compiler while the cell does."""
        with contextlib.suppress(WorkbenchError, ImportError):  # The build will raise it again.
            frontend.warm_up(self.options, self._text)

    def _stand_in_for_gpu(self, text: str) -> None:
        if not self._has_gpu:
            py_host_memory.install(text)

    def _receive(self, jitted: Jitted) -> Any:
        """A device function gets its real decorator if that needs no GPU, so that any kernel can call it."""
        if jitted.device and not jitted.signatures:
            self._made.append(jitted.dialect.decorate(jitted))
        else:
            self._made.append(_Defined(**vars(jitted), kernel=self._kernel))
            if jitted.signatures and not jitted.device:
                self._cell.freeze_globals(self._made[-1])
        return self._made[-1]

    def _claim(self, names: Iterable[str]) -> None:
        """After each statement: takes what decorators such as `triton.autotune` have made of its functions."""
        self._ready.clear()
        self._stand_in_for_gpu("")  # The statement may have imported Numba.
        found = {name: decorators.as_jitted(self._namespace.get(name)) for name in names}
        for name, jitted in found.items():
            if jitted and jitted.dialect.standalone and not any(self._namespace[name] is made for made in self._made):
                inner = any(getattr(made, "function", None) is jitted.function for made in self._made)
                if not isinstance(self._namespace[name], Kernel) and (inner or self._cell.defines(jitted.function)):
                    self._namespace[name] = self._receive(jitted)
        for dialect in {jitted.dialect for jitted in found.values() if jitted and jitted.dialect.standalone}:
            self._release_helpers(dialect)

    def _release_helpers(self, dialect: Dialect) -> None:
        """Puts the compiler's own objects back for the functions that others call, so that any kernel can call them."""
        own = {name: made for name, made in self._targets().items() if getattr(made, "dialect", None) == dialect}
        every = {name: decorators.as_jitted(made) for name, made in self._targets().items()}
        settled = dialect.settle([capture.define(name, jitted) for name, jitted in every.items() if jitted])
        for made in (own[each.name] for each in settled if each.device and each.name in own):
            helper = dialect.as_helper(made, made.run)
            self._made = [helper if each is made else each for each in self._made]
            self._namespace.update({name: helper for name, value in self._namespace.items() if value is made})

    def _targets(self) -> dict[str, Any]:
        """What the cell has decorated, each by one of the names that it has given it."""
        targets: dict[str, Any] = {}
        for made in self._made:
            names = [name for name, value in self._namespace.items() if value is made and name not in self._knobs]
            own = getattr(getattr(made, "function", made), "__name__", "")
            targets |= dict.fromkeys([own] if own in names else names[:1], made)
        return targets

    def _request_for(
        self, source: compiler.Source, script: Script, knobs: Mapping[str, compiler.Knob]
    ) -> compiler.Request:
        current = {name: knob.current for name, knob in knobs.items()}
        return dataclasses.replace(self._request, source=source, script=script, knobs=current)

    def _build(self, *, complete: bool) -> Module:
        """The module of the kernels so far, with any types that a launch in the cell has given them."""
        targets, earlier = self._targets(), self._module
        script, source = self._cell.capture(targets, requests.words_of(self._knobs))
        knobs = script.brought() | self._knobs
        request = self._request_for(source, script, knobs)
        request = requests.with_signatures(request, self._parsed.values("--sig"), complete=complete)
        if earlier is not None:
            if request.script == earlier.build.request.script:
                return earlier
            types = earlier.build.request.types
            kept = {name: types[name] for name, made in targets.items() if name in types and self._named[name] is made}
            request = dataclasses.replace(request, types=kept)
        self._ready.clear()
        self._module, self._named = make_module(compiler.build(request), knobs), targets
        return self._module

    def _kernel(self, jitted: Jitted) -> Kernel:
        """Kept until the next statement, since the cell may be timing its launches."""
        if (kernel := self._ready.get(jitted)) is None:
            self._ready[jitted] = kernel = self._find_kernel(jitted)
        return kernel

    def _find_kernel(self, jitted: Jitted) -> Kernel:
        name = next((name for name, made in self._targets().items() if made is jitted), None)
        if capture.define("", jitted).device:
            kind = "returns a value, so it is a helper" if jitted.dialect.standalone else "is a device function"
            raise LaunchError(f"{jitted.function.__name__} {kind}: only a kernel can call it.")
        if name is not None and self._running:
            self._warming.join()
            self._cell.freeze_globals(jitted)
            known = self._module if self._named.get(name) is jitted else None
            if name in (module := known or self._build(complete=False)).kernels:  # Else it is also a helper.
                return module[name]
        for known_as, made in self._named.items():
            if made is jitted and self._module is not None and known_as in self._module.kernels:
                return self._module[known_as]
        if jitted not in self._unnamed:  # It has no name of its own: it is in a list, say.
            source, script = requests.read_function(jitted, {})
            build = compiler.build(self._request_for(source, script, knobs := script.brought()))
            (self._unnamed[jitted],) = make_module(build, knobs).kernels.values()
        return self._unnamed[jitted]

    def execute(self) -> Module:
        """If the cell fails to compile, each name that held a kernel holds it again."""
        earlier = {name: value for name, value in self._namespace.items() if issubclass(type(value), Kernel)}
        try:
            return self._execute()
        except CompileError:
            made = {name for name in earlier if any(self._namespace.get(name) is each for each in self._made)}
            self._namespace.update({name: earlier[name] for name in made})
            raise

    def _execute(self) -> Module:
        self._warming.start()
        self._running = True
        try:
            self._stand_in_for_gpu(self._text)
            self._cell.run(decorators.hook(self._receive), self._claim)
        except (RuntimeError, AttributeError, ImportError) as error:
            kind = type(error).__module__.partition(".")[0], type(error).__name__
            if kind in _NEEDS_GPU and not self._has_gpu:
                line = self._cell.line_of(error)
                raise UnsupportedError(f"{f'Line {line}: ' if line else ''}{_NEEDS_GPU[kind]}") from None
            for advice in (advice for sign, advice in _ADVICE.items() if sign in str(error)):
                error.add_note(advice)
            raise
        finally:
            self._running = False
        self._warming.join()
        module = self._build(complete=True)
        names = {id(made): name for name, made in self._named.items() if name in module.kernels}
        self._aliases = {alias: names[id(value)] for alias, value in self._namespace.items() if id(value) in names}
        self._ready.clear()
        self._bound = module.knobs
        if self._parsed.has("--quiet"):
            frontend.warn_of_options(module.build.request)
        return module

    def bind(self, module: Module) -> None:
        """Gives the knobs, and every name of each kernel, what `module` has."""
        script = module.build.request.script
        if script is not None and repr(module.knobs) != repr(self._bound):
            self._cell.move_knobs(script, module.knobs, decorators.hook(self._receive))
            self._bound = module.knobs
        self._namespace.update({alias: module[name] for alias, name in self._aliases.items()})
