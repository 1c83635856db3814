"""`m.host[name](...)`: a source's host functions, built on first use and called with checked arguments."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from workbench.compiler import host, lexical, source, symbols
from workbench.compiler.host import Function, HostCode
from workbench.errors import CompileError, LaunchError, UnknownNameError, UnsupportedError
from workbench.options import Options, at_launch, stamp
from workbench.runtime import host_results, launch
from workbench.runtime.backends import Backend, runnable_on
from workbench.runtime.backends.backend import ResidentCall, warn_once
from workbench.runtime.binding import host_arguments
from workbench.runtime.binding.arguments import Binding
from workbench.runtime.binding.staging import Staging
from workbench.runtime.interop import dynamo
from workbench.runtime.job import HostStep, Program
from workbench.runtime.launch import Loader

_FORGOTTEN = (
    "The host's variables ({}) may not last from one call to the next, and never do in the simulator. "
    "Put calls that share them in one case, as run=[wb.Call(...), wb.Call(...)]."
)


class Owner(Protocol):
    """A module. One with templates has a new loader after each instantiation."""

    loader: Loader


@dataclass(frozen=True)
class BoundCall:
    """One overload with its arguments, and the `binary` that has it."""

    code: HostCode
    binary: bytes
    function: Function
    binding: Binding

    def step(self, staging: Staging, program: Program) -> HostStep:
        binding = self.binding
        patches = staging.patches(binding)
        return HostStep(program, self.code, self.binary, self.function, binding.slots, patches, binding.floats)


class HostFunctions(Mapping[str, "HostFunction"]):
    """By name. `m.host["launch<float, 128>"]` instantiates a template, and `m.host["ns::f"]` names a namespace."""

    def __init__(self, module: Owner) -> None:
        self.module = module
        request = module.loader.build.request
        is_cpp = request.script is None and not request.compiled and request.source.language == "cuda"
        text = source.clean(request.source)[0] if is_cpp else ""
        self.definitions, self._code = host.definitions(text), lexical.code_of(text)
        self.calls = 0  # That ran in a process of their own.
        self._functions: dict[str, HostFunction] = {}
        self._built: dict[tuple[Backend, str | None], tuple[HostCode, bytes]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(each.name for each in self.definitions))

    def __len__(self) -> int:
        return len({each.name for each in self.definitions})

    def __contains__(self, name: object) -> bool:
        return any(each.name == name for each in self.definitions)

    def __repr__(self) -> str:
        return f"<host functions: {', '.join(self) or 'none'}>"

    def __getitem__(self, name: str) -> HostFunction:
        if isinstance(name, str) and name in self._functions:
            return self._functions[name]
        if not isinstance(name, str) or not re.fullmatch(r"[\w:]+(<[\w\s:,<>*&+\-().]*>)?", name):
            raise UnknownNameError(f"m.host takes the name of a function, not {name!r:.80}.")
        bare = symbols.bare_name(name)
        found = [each for each in self.definitions if each.name == bare]
        if not found and any(symbols.bare_name(entry.name) == bare for entry in self.module.loader.build.entries):
            raise UnknownNameError(f"{name} is a kernel. Launch it as m[{name!r}][grid, block](...), or wb.Launch.")
        if not found and not re.search(rf"\b{bare}\b", self._code):  # A macro may hide a definition.
            guess = "".join(f" Did you mean {each!r}?" for each in difflib.get_close_matches(bare, list(self), 1))
            listed = f"The host functions are: {', '.join(self)}." if self.definitions else "The source defines none."
            raise UnknownNameError(f"There is no host function {name!r}.{guess} {listed}")
        if name == bare and found and all(each.is_template for each in found):
            raise UnknownNameError(f"{name} is a template. Give its arguments, as in m.host['{name}<float>'].")
        return self._functions.setdefault(name, HostFunction(self, name))

    def built(self, backend: Backend, named: str | None) -> tuple[HostCode, bytes]:
        if (backend, named) not in self._built:
            code = host.build(self.module.loader.build.request, backend.hardware is None, named)
            self._built[backend, named] = code, backend.link_host(code)
        return self._built[backend, named]


class HostFunction:
    """Call it with the function's arguments: an array for a device pointer, and a tensor for a `torch::Tensor`.

    It gives the number, struct or tensors that the function returns. Arguments that do not suit it, and an exception
    that it throws, raise `LaunchError`. A crash, `exit()` or a failed CUDA call raises `DeviceFault`.
    """

    def __init__(self, owner: HostFunctions, name: str) -> None:
        self._owner, self.module, self.name = owner, owner.module, name
        self._last: tuple[object, ResidentCall] | None = None

    def __repr__(self) -> str:
        return f"<host function {self.name}>"

    def _built(self, options: Options | None = None) -> tuple[HostCode, bytes, list[Function]]:
        build = self.module.loader.build
        options = options or at_launch(build.request.options)
        backend, name = runnable_on(options, build.arch), self.name
        if options.cpp_standard < 17 and name != "main":
            raise UnsupportedError(f"{name}: calling a host function needs cpp_standard 17 or later.")
        # One that was not exported where it is defined gets a build of its own.
        for named in [None] * (name == "main" or name in self._owner) + [name] * (name != "main"):
            try:
                code, binary = self._owner.built(backend, named)
            except CompileError as error:
                if f'identifier "{named}" is undefined' not in error.log:
                    raise
                break
            if overloads := [each for each in code.functions if each.name == name]:
                return code, binary, overloads
        raise UnknownNameError(f"The host's code has no function {name}, as where an #if leaves it out.")

    @property
    def signature(self) -> Function:
        """That of the first overload."""
        return self._built()[2][0]

    @property
    def key(self) -> str:
        """A digest of all that decided its code."""
        return self._built()[0].build.key

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.signature.parameters]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.module, self.name)

    def bind(self, values: Sequence[Any], options: Options) -> BoundCall:
        """To the one overload that takes these values."""
        code, binary, overloads = self._built(options)
        bound, errors = [], []
        for function in overloads:
            try:
                bound.append(
                    BoundCall(code, binary, function, host_arguments.bind(self.module.loader.build, function, values))
                )
            except LaunchError as error:
                errors.append(str(error))
        if len(bound) > 1:
            listed = " and ".join(f"({', '.join(p.spelling for p in each.function.parameters)})" for each in bound)
            raise LaunchError(f"{self.name} has overloads for {listed}, and the arguments suit each. Rename one.")
        if not bound:
            raise LaunchError("\n".join(errors))
        return bound[0]

    @dynamo.untraced
    def __call__(self, *arguments: Any, **others: NoReturn) -> Any:
        if others:
            raise LaunchError(f"{self.name}: its arguments go by position, so it takes no {next(iter(others))}=.")
        if (last := self._last) and last[0] == stamp() and (slots := last[1].packed(arguments)) is not None:
            return last[1].run(slots)
        loader = self.module.loader
        options = at_launch(loader.build.request.options)
        call = self.bind(arguments, options)
        binding, function = call.binding, call.function
        for reference in binding.references:
            launch.require_usable(reference)
        on_device = [each for each in binding.references if each.view.device is not None]
        options = launch.on_device_of(options, on_device)
        hardware = runnable_on(options, loader.build.arch).hardware
        here = hardware is not None and options.isolate != "always" and bool(on_device or binding.raw_pointers)
        if hardware and here and len(on_device) == len(binding.references) and not len(loader.globals):
            resident = hardware.resident_call(call.code, call.binary, function, binding)
            if len(self._built(options)[2]) == 1:
                self._last = stamp(), resident
            return resident(binding)
        if binding.raw_pointers and not here:
            raise LaunchError(binding.raw_pointers[0])
        self._owner.calls += 1
        if not here and self._owner.calls > 1 and call.code.statics and function.number != host.MAIN:
            warn_once(call.code.build.key, [_FORGOTTEN.format(", ".join(call.code.statics[:3]))])
        returned = launch.run_as_job(loader, self.name, options, binding, None, here, call.step).returned
        return host_results.plain(returned, on_device[0].view.device if on_device else None)


def _unpickle(module: Any, name: str) -> Any:
    return module.host[name]
