"""A kernel's parameters and a module's variables, with the names and layouts that the compiler gave them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench import ptx
from workbench.compiler import cache, pool, symbols
from workbench.compiler.cpp import unit
from workbench.compiler.inspect import debug_types, declared_types
from workbench.compiler.inspect.debug_types import Layout
from workbench.compiler.model import Build, Code, Entry, Parameter, Request, Variable
from workbench.compiler.toolchain import cached
from workbench.errors import CompileError, MachineError, UnsupportedError
from workbench.lru import Lru

if TYPE_CHECKING:
    import numpy as np

_SLOW_HEADER = re.compile(r"/(cutlass/cutlass\.h|cute/config\.hpp)$")

_described: Lru[dict[str, Any]] = Lru(256)


def parameters(build: Build, entry: Entry) -> tuple[Parameter, ...]:
    """A build's first call costs a second compile. Where that fails, the symbol and the PTX are read."""
    function = ptx.parse(build.ptx, bodies=False).kernels.get(entry.symbol) if build.ptx else None
    sizes = [each.size for each in function.parameters] if function else None
    declared = _without_compile(build, entry, function)
    if declared is None:
        declared = _describe(build)["kernels"].get(symbols.demangle(entry.symbol))
    if declared is None or (sizes is not None and [layout["size"] for _, layout in declared] != sizes):
        declared = declared_types.parameters(build, entry, function)
    return tuple(parameter_of(name or f"arg{number}", layout) for number, (name, layout) in enumerate(declared))


def _without_compile(build: Build, entry: Entry, function: ptx.Function | None) -> list[tuple[str, Layout]] | None:
    """With CUTLASS a second compile takes as long as the first, so it is spared where it would tell nothing more."""
    paths = (*build.headers, *(str(stamp[0]) for stamp in build.dependencies))
    if function is None or not any(map(_SLOW_HEADER.search, paths)):
        return None
    declared = declared_types.parameters(build, entry, function)
    if entry.symbol.startswith("_ZN7cutlass"):  # Its one parameter is a struct that only its own host code can fill.
        return declared
    types = symbols.declaration(entry.symbol).parameters or [layout["spelling"] for _, layout in declared]
    layouts = [layout.get("target", layout) for layout in map(declared_types.layout_of, types)]
    known = all(each["size"] and "target" not in each for each in layouts) and len(layouts) == len(declared)
    return declared if known and all(name for name, _ in declared) else None


def variables(build: Build) -> tuple[Variable, ...]:
    declared = ptx.parse(build.ptx, bodies=False).variables.values() if build.ptx else ()
    found = []
    for each in declared:
        name = symbols.demangle(each.name)
        # Left out: string literals, function-local statics, and the libraries' own.
        if each.space not in ("global", "const") or re.search(
            r"^(\$|__|cuda::|thrust::|cub::|cute::|cutlass::)|[$(]", name
        ):
            continue
        if name in build.request.knobs or re.fullmatch(r"(printf|assert)[A-Z][a-z]+_\d+", name):  # Triton's strings.
            continue
        layout = _describe(build)["variables"].get(name)
        if layout and layout.get("const") and each.space == "global":
            continue  # Its value is folded into the code, so assigning it would do nothing.
        if layout is None or layout["size"] != each.size:
            found.append(Variable(name, each.name, each.size))
        else:
            dtype = _dtype(layout.get("element", layout))
            found.append(Variable(name, each.name, each.size, dtype, tuple(layout.get("shape", ()))))
    return tuple(found)


def _origins(build: Build) -> Iterator[Request]:
    """The C++ sources behind a build, but for those whose headers have changed since: they would mislead."""
    request = build.request
    own = [] if request.compiled or request.script is not None else [replace(request, link=())]
    for origin in [*own, *(request.for_linked(each) for each in request.link if not isinstance(each, Code))]:
        if unit.prepare(origin).digest in build.digests:
            yield origin
    for linked in request.link:
        if isinstance(linked, Code) and linked.origin and linked.origin.script is None:
            yield replace(linked.origin, forceinline=False)


def _describe(build: Build) -> dict[str, Any]:
    """Keyed by demangled name, since the symbol of what is `static` differs from one compile to the next."""
    if known := _described.get(build.key):
        return known
    merged: dict[str, Any] = {"kernels": {}, "variables": {}}
    for origin in _origins(build):
        for kind, found in _describe_unit(origin, build).items():
            merged[kind] = {symbols.demangle(symbol): value for symbol, value in found.items()} | merged[kind]
    return _described.put(build.key, merged)


def _describe_unit(request: Request, build: Build) -> dict[str, Any]:
    # Options that cannot change a type are reset, so that moving their widgets needs no second compile.
    tuning = ("fmad", "ftz", "prec_div", "prec_sqrt", "fast_math", "gpu_max_reg", "cuda_jit_opt_level", "lto")
    neutral = {name: getattr(type(request.options), name) for name in (*tuning, "cfg_optimization", "lineinfo")}
    options = replace(request.options, debug=True, **neutral)
    prepared = unit.prepare(replace(request, options=options))

    def describe() -> dict[str, Any]:
        return pool.call(options, debug_types.describe, prepared)

    try:
        if not prepared.cacheable:
            return describe()
        return cache.remember(
            options, cache.digest(cached.key_of(prepared, "types"), build.dependencies), dict, describe
        )
    except MachineError:
        raise
    except (CompileError, UnsupportedError):
        return {}  # A debug build can refuse code that an optimised one takes.


def parameter_of(name: str, layout: Layout) -> Parameter:
    spelling = f"{layout['spelling']} {name}"
    if "target" not in layout:
        return Parameter(name, spelling, "value", _dtype_or_bytes(layout), layout["size"])
    target = layout["target"]
    element = _dtype(target.get("element", target))
    return Parameter(name, spelling, "pointer", element, 8, target.get("const", False), target.get("align", 1))


def _dtype_or_bytes(layout: Layout) -> np.dtype[Any]:
    import numpy as np

    dtype = _dtype(layout)
    return np.dtype((np.void, layout["size"])) if dtype is None else dtype


def _dtype(layout: Layout) -> np.dtype[Any] | None:
    import numpy as np

    if scalar := layout.get("scalar"):
        if scalar.startswith(("bfloat", "float8")):
            import ml_dtypes

            return np.dtype(getattr(ml_dtypes, scalar)) if hasattr(ml_dtypes, scalar) else None
        return np.dtype(scalar)
    if "target" in layout:
        target = _dtype(layout["target"])
        return np.dtype(np.uint64, metadata={"pointer": True, **({} if target is None else {"target": target})})
    if "element" in layout:
        element = _dtype(layout["element"])
        return None if element is None else np.dtype((element, tuple(layout["shape"])))
    if "fields" not in layout or not layout["size"]:
        return None
    fields = {name: (_dtype_or_bytes(inner), offset) for name, offset, inner in layout["fields"]}
    formats, offsets = [each[0] for each in fields.values()], [each[1] for each in fields.values()]
    struct = np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": layout["size"]})
    number = _dtype({"scalar": layout.get("wraps")})
    return struct if number is None else np.dtype(struct, metadata={"wraps": number})
