"""`wb.compile`, `wb.compile_all` and `wb.link`: arguments made into a request, and its build into a module."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from workbench import compiler
from workbench.compiler import Code, Knob, Request, Source, frontends
from workbench.compiler.knobs import spell
from workbench.errors import OptionError
from workbench.options import Options, resolve
from workbench.runtime.backends import targeted, untargeted
from workbench.runtime.module import Module
from workbench.runtime.specialisation import GenericKernel, make_module

SourceLike = str | os.PathLike[str] | Source | Callable[..., Any]


def compile(
    source: SourceLike,
    *,
    sig: Any = None,
    knobs: Mapping[str, Any] | None = None,
    defines: Mapping[str, Any] | None = None,
    instantiate: str | Iterable[str] = (),
    link: Any = (),
    **options: Any,
) -> Module:
    """Builds kernels. It needs no GPU.

    Args:
        source: CUDA C++ or PTX as text or as a path, or a Triton, CuPy or Numba kernel.
        sig: A Python kernel's types, as in "float32[::1], int32". Without it they come from its arguments.
        knobs: By name, a value or several, of which the first is current.
        defines: Macros by name.
        instantiate: The template kernels to build, as in "scale<float, TILE>".
        link: Files of source or of compiled code to link with.
        options: Any init option, for this module alone.
    Returns:
        The module, whose kernels are `m["name"]`.
    Raises:
        CompileError: The source does not build. OptionError: An argument or an option cannot take its value.
    Example:
        >>> m = wb.compile("__global__ void fill(int* y) { y[threadIdx.x] = K; }", knobs={"K": [7, 8]})
        >>> m["fill"][1, 2](y := np.zeros(2, np.int32))
        >>> y.tolist()
        [7, 7]
    """
    request, space = _read(source, options, knobs, defines=defines, instantiate=instantiate, link=link)
    return make_module(compiler.build(frontends.named(request.source.language).declare(request, sig)), space)


def compile_all(
    source: SourceLike,
    *,
    sig: Any = None,
    link: Any = (),
    output: str = "ltoir",
    device: bool = False,
    abi: str | None = None,
    forceinline: bool = False,
    knobs: Mapping[str, Any] | None = None,
    defines: Mapping[str, Any] | None = None,
    instantiate: str | Iterable[str] = (),
    **options: Any,
) -> list[Code]:
    """Compiles without linking. The arguments that are not listed here are those of `wb.compile`.

    Args:
        output: "ltoir" or "ptx". Each `.cu` file in `link` is compiled to it too, and compiled files pass through.
        device: Whether a Python function is a device function.
        abi: A Python device function's: "c", the default, which keeps its name, or "numba".
        forceinline: Whether the linker inlines the source's device functions into their callers.
    Returns:
        A list for `wb.link`: the source's own code, then that of each file in `link`. Each has `.kind` and `.code`.
    Raises:
        CompileError: A source does not build. OptionError: The arguments do not go together.
    Example:
        >>> [code.kind for code in wb.compile_all("__device__ int two() { return 2; }", output="ptx")]
        ['ptx']
    """
    if output not in ("ltoir", "ptx"):
        raise OptionError(f"output cannot be {output!r}. Give 'ltoir' or 'ptx'.")
    if forceinline and output != "ltoir":
        raise OptionError("forceinline needs output='ltoir': linked PTX is never inlined across files.")
    request, _ = _read(source, options, knobs, defines=defines, instantiate=instantiate, link=link)
    request = dataclasses.replace(request, forceinline=bool(forceinline))
    front_end = frontends.named(request.source.language)
    return front_end.compile_all(request, "ptx" if output == "ptx" else "ltoir", sig, device, abi)


def link(objects: Any, **options: Any) -> Module:
    """Links compiled code into a module.

    Args:
        objects: What `wb.compile_all` returned, and any paths beside it.
        options: Init options. Those that the first object was compiled with hold unless they are given again.
    Returns:
        The module, as from `wb.compile`.
    Raises:
        CompileError: A symbol is missing or is defined twice. OptionError: There is nothing that can be linked.
    Example:
        >>> list(wb.link(wb.compile_all("__global__ void idle() {}")))
        ['idle']
    """
    items = compiler.read_linkables(objects)
    if not items:
        raise OptionError("wb.link needs something to link: a list from wb.compile_all, or paths.")
    origins = [item.origin for item in items if isinstance(item, Code) and item.origin]
    if origins:
        shown = next((origin for origin in origins if _has_kernels(origin)), origins[0])
        chosen = targeted(untargeted(origins[0].options).replace(options))
        # Knobs stay only so that `k<TILE>` still finds its kernel: compiled code cannot be rebuilt.
        request = dataclasses.replace(shown, options=chosen, forceinline=False)
    else:
        first = next((item for item in items if isinstance(item, Source)), Source("", items[0].name))
        request = Request(first, targeted(resolve(options)))
    request = dataclasses.replace(request, link=items, compiled=True, files=compiler.kept_files())
    return Module(compiler.build(request), {})


def _has_kernels(request: Request) -> bool:
    return bool(frontends.generics(request)) or "__global__" in request.source.text


def _read(given: SourceLike, options: Mapping[str, Any], knobs: Any, **rest: Any) -> tuple[Request, dict[str, Knob]]:
    space = compiler.knobs_from(knobs)
    if isinstance(given, GenericKernel):  # It was built before, and brings its knobs.
        (source, script), space = given.generic.alone(given.module.build.request), {**given.module.knob_space, **space}
    else:
        source, script = frontends.read(given, space)
        space = frontends.named(source.language).knobs(script) | space
    return dataclasses.replace(make_request(source, resolve(options), knobs=space, **rest), script=script), space


def make_request(
    source: str | os.PathLike[str] | Source,
    options: Options,
    *,
    knobs: Mapping[str, Knob] | None = None,
    defines: Mapping[str, Any] | None = None,
    instantiate: str | Iterable[str] = (),
    link: Any = (),
) -> Request:
    """For the magics and the command line, whose options carry origins of their own."""
    return Request(
        source=compiler.read_source(source),
        options=targeted(options),
        knobs={name: knob.current for name, knob in (knobs or {}).items()},
        defines=_macros(defines),
        instantiate=_instantiations(instantiate),
        files=compiler.kept_files(),
        link=compiler.read_linkables(link),
    )


def _macros(defines: Mapping[str, Any] | None) -> dict[str, str]:
    """As for `-DNAME`, no value means 1."""
    if defines is not None and not isinstance(defines, Mapping):
        raise OptionError(f"defines must map names to values, as {{'TILE': 16}} does; got {defines!r}.")
    macros = {}
    for name, value in (defines or {}).items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name, re.ASCII):
            raise OptionError(f"{name!r} cannot name a macro.")
        if value is None or isinstance(value, bool):
            text = "0" if value is False else "1"
        else:
            text = value if isinstance(value, str) else spell(compiler.knob_value(name, value))
        if re.search(r"[\n\r\0]|\\$", text):
            raise OptionError(f"The macro {name} must fit on one line; got {value!r}.")
        macros[name] = text
    return macros


def _instantiations(given: str | Iterable[str]) -> tuple[str, ...]:
    expressions = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for expression in expressions:
        if not isinstance(expression, str) or not re.fullmatch(r"[^\n\r\0;]+", expression.strip()):
            raise OptionError(f"instantiate takes names such as 'scale<float, 4>'; got {expression!r}.")
    return tuple(dict.fromkeys(expression.strip() for expression in expressions))
