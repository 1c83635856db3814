"""Triton's `@triton.jit`, which compiles a program over tiles, through MLIR and LLVM, to a cubin of its own."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.compiler.frontends.python.abi import Abi
from workbench.compiler.frontends.python.dialect import Compiled, Definition, Dialect, Jitted
from workbench.compiler.frontends.python.triton import triton_adapter, triton_target
from workbench.compiler.frontends.python.triton.host import Deferred, HostCode
from workbench.compiler.frontends.python.triton.interface import TritonInterface
from workbench.compiler.frontends.python.triton.spelling import as_knob
from workbench.compiler.model import KnobValue, Request
from workbench.compiler.toolchain import flags, toolkit
from workbench.options import OPTIONS, Options

_IGNORED = (
    *("compiler", "nvcc_path", "cpp_standard", "compiler_flags", "include_dirs", "lto"),
    *("fast_math", "ftz", "prec_div", "prec_sqrt", "cfg_optimization"),
)
# These are knobs only where the configs differ in them.
_RARE = ("num_ctas", "maxnreg", "ir_override")


def _configs(host: HostCode) -> tuple[dict[str, KnobValue], ...]:
    every = [config.all_kwargs() for config in host.configs]
    names = dict.fromkeys(name for each in every for name in each)
    names = {name: None for name in names if name not in _RARE or len({each.get(name) for each in every}) > 1}
    return tuple({name: as_knob(name, each.get(name)) for name in names} for each in every)


@dataclass(unsafe_hash=True)
class TritonJit(Dialect):
    package, decorator, modules = triton_adapter.PACKAGE, ("triton", "jit"), ("triton",)
    abi = Abi("Triton", lambda array: ([bytes(8)], 0))
    standalone = True

    def read(self, value: Any) -> Jitted | None:
        if not (layers := triton_adapter.layers(value)):
            return None
        return Jitted(layers[-1].fn, self, settings=triton_adapter.settings(layers[-1]), original=layers[0])

    def is_edited(self, jitted: Jitted) -> bool:
        return triton_adapter.is_edited(triton_adapter.layers(jitted.original)[-1])

    def load(self) -> None:
        importlib.import_module("triton")

    def decorate(self, jitted: Jitted, options: Options | None = None) -> Any:
        return triton_adapter.decorate(jitted) if options else jitted.original

    def context(self, request: Request) -> Any:
        options = request.options
        files = [toolkit.stamp(path) for types in request.types.values() for path in types.files]
        return triton_adapter.environment(), "fmad" in options.given, files

    def assemble(self, request: Request, definition: Definition, types: Any, context: Any) -> Compiled:
        return triton_target.compile_kernel(request, definition, types, context[0])

    def define(self, definition: Definition, jitted: Jitted, returns: bool) -> Definition:
        layers = triton_adapter.layers(jitted.original)
        params, host = triton_adapter.params(layers[-1]), triton_adapter.host_code(layers)
        calls = triton_adapter.callees(layers[-1])
        passed = tuple(each.name for each in params if not each.constexpr)
        return replace(
            definition,
            parameters=passed,
            signatures=() if passed else ("",),
            device=returns,
            interface=TritonInterface(params, _configs(host), Deferred(host, jitted.original), calls),
        )

    def settle(self, definitions: Sequence[Definition]) -> list[Definition]:
        """What another function calls is a helper. Beside other kernels, a config's knobs take the kernel's name."""
        own = {each.name: each.interface for each in definitions if isinstance(each.interface, TritonInterface)}
        wrapped = {name for name, each in own.items() if len(triton_adapter.layers(each.host.original)) > 1}
        helpers = {name for each in own.values() for name in each.calls} & own.keys() - wrapped
        settled = [replace(each, device=True) if each.name in helpers else each for each in definitions]
        if sum(not each.device for each in settled) < 2:
            return settled
        return [
            replace(each, interface=replace(own[each.name], prefix=f"{each.symbol}_")) if each.name in own else each
            for each in settled
        ]

    def as_helper(self, jitted: Jitted, run: Callable[..., Any]) -> Any:
        helper = copy.copy(triton_adapter.layers(jitted.original)[0])
        helper.run = run
        return helper

    def reduce(self, value: Any) -> tuple[Any, list[Any]] | None:
        reduced = triton_adapter.reduce(value)
        return reduced and (reduced, [])

    def unhonoured(self, request: Request) -> list[str]:
        options = request.options
        names = [name for name in _IGNORED if name in options.given and getattr(options, name) != OPTIONS[name].default]
        if all(flag.startswith(("-Xptxas=", "--ptxas-options=")) for flag in flags.passed_on(options)):
            names = [name for name in names if name != "compiler_flags"]
        names += ["defines (-D)"] * bool(request.defines) + ["link"] * bool(request.link)
        return [f"Triton cannot honour {name}: its compiler has no such setting." for name in names]


TRITON = TritonJit()
