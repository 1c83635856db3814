"""A Python request in, a build out: check it, compile each kernel that has types, and link them."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import replace

from workbench.compiler import cache, pool, report
from workbench.compiler.frontends.python import links, restore, versions
from workbench.compiler.frontends.python.compiled import Compiled
from workbench.compiler.frontends.python.cupy import cupy_adapter, cupy_target
from workbench.compiler.frontends.python.numba import numba_adapter, numba_target
from workbench.compiler.frontends.python.script import Definition, Dialect, Script, signature_of, waiting
from workbench.compiler.frontends.python.signature import Signature
from workbench.compiler.link import linkables, linker
from workbench.compiler.model import Build, Code, Entry, Request, Timings
from workbench.compiler.product import Product
from workbench.compiler.toolchain import toolkit
from workbench.errors import CompileError
from workbench.options import OPTIONS, Options

# Numba has no C++ stage for these to act on. Of `compiler_flags`, the assembler's do reach its kernels.
_CPP_OPTIONS = ("compiler", "nvcc_path", "cpp_standard", "compiler_flags", "include_dirs")
# These act in the link, so moving them compiles no Python again.
_LINK_OPTIONS = ("cuda_jit_opt_level", "lto")


def _script(request: Request) -> Script:
    assert request.script is not None
    return request.script


def _load(dialect: Dialect) -> None:
    if dialect == "numba":
        numba_adapter.load()
    else:
        importlib.import_module("cupyx.jit")


def warm_up(options: Options, dialect: Dialect) -> None:
    """Has a worker import the dialect's compiler, and waits for it."""
    versions.require(dialect)
    pool.call(options, _load, dialect)


def _check(request: Request) -> tuple[str, ...]:
    if not request.options.check_undefined or not _script(request).definitions:
        return ()
    names = [each.name for each in _script(request).definitions]
    key = cache.digest("assignments", _script(request).digest, names, dict(request.knobs))
    options = request.options
    return tuple(cache.remember(options, key, lambda: pool.call(options, restore.check_assignments, _bare(request))))


def _bare(request: Request) -> Request:
    return replace(request, link=(), files={})


def _in_worker(request: Request, definition: Definition, signature: Signature, lto: bool) -> Compiled:
    compile_function = numba_target.compile_function if definition.dialect == "numba" else cupy_target.compile_function
    return compile_function(restore.Restored(request), definition, signature, lto)


def _compile(request: Request, definition: Definition, signature: Signature, lto: bool) -> Compiled:
    options = request.options
    versions.require(definition.dialect)
    settings = {name: value for name, value in options.build_values().items() if name not in _LINK_OPTIONS}
    settings["gpu_max_reg"] = options.gpu_max_reg > 0 and definition.dialect == "numba"  # It overrides the decorator's.
    key = cache.digest(
        "python",
        _script(request).digest,
        repr((replace(definition, signatures=()), signature, lto, request.forceinline)),
        [dict(request.knobs), dict(request.defines), settings],
        [versions.identity(definition.dialect), toolkit.installed().identity],
    )
    if saved := cache.load(options, key):
        return Compiled.from_json(saved)
    compiled = pool.call(options, _in_worker, _bare(request), definition, signature, lto)
    cache.store(options, key, compiled.to_json())
    return compiled


def _codes(
    request: Request, definitions: Sequence[Definition], output: linker.Output
) -> tuple[list[Code], list[Product], dict[str, Compiled]]:
    """The definitions' own code and then that of what they link with; the steps taken; and each one's result."""
    made: dict[str, Compiled] = {}
    own = []
    for definition in definitions:
        signature = signature_of(request, definition)
        assert signature is not None
        made[definition.name] = compiled = _compile(request, definition, signature, output == "ltoir")
        own += [Code(output, each.binary or each.ptx, definition.name, _bare(request)) for each in compiled.products]
    asked = links.resolve((link for each in made.values() for link in each.links), request.files)
    items = linkables.read_linkables([*own, *request.link, *_script(request).links, *asked])
    codes, steps = linker.compile_codes(replace(request, link=items, compiled=True), output)
    return codes, [*(each.products[0] for each in made.values()), *steps], made


def compile_all(request: Request, output: linker.Output) -> list[Code]:
    toolkit.check_arch(request.options)
    _check(request)
    for definition in _script(request).definitions:
        if signature_of(request, definition) is None:
            example = ", ".join(["float32[::1]", *["int32"] * len(definition.parameters)][: len(definition.parameters)])
            raise CompileError(f"compile_all needs the types of {definition.name}, as in sig='{example}'.")
    codes, steps, _ = _codes(request, _script(request).definitions, output)
    report.announce_codes(request.options, codes, steps)
    return codes


def build(request: Request) -> Build:
    """A kernel that has no types yet is checked, and has no entry."""
    script, options = _script(request), request.options
    toolkit.check_arch(options)
    notes = [*script.notes, *_check(request), *unhonoured(request), *waiting(request).values()]
    if not script.kernels:
        notes.append("There is no @cuda.jit or @jit.rawkernel() kernel in this source, so there is none to show.")
    typed = [each for each in script.kernels if signature_of(request, each) is not None]
    if not typed:
        key = cache.digest("waiting", script.digest, dict(request.knobs), options.build_values())
        tools = ", ".join(dict.fromkeys(versions.title(each.dialect) for each in script.definitions))
        return Build(request, key, tools or "Python", "", b"", (), Timings(), notes=tuple(notes))

    lto = options.lto or any(isinstance(each, Code) and each.kind == "ltoir" for each in (*request.link, *script.links))
    codes, steps, made = _codes(request, typed, "ltoir" if lto else "ptx")
    if not lto and not options.debug and any(links.is_shim(link) for each in made.values() for link in each.links):
        # Numba does each float16 operation in a C++ function, and counts on LTO to inline them.
        first, (codes, steps, made) = steps, _codes(request, typed, "ltoir")
        steps += [replace(step, log="") for step in first]
    key, linked = linker.link_codes(replace(request, script=None, types={}), codes)
    spent = [step.seconds for step in steps if step.seconds is not None]
    steps.append(linked)
    result = Build(
        request=request,
        key=key,
        compiler=", ".join(dict.fromkeys(step.tool for step in steps[: len(typed)])),
        ptx=linked.ptx,
        cubin=linked.binary,
        entries=_entries(linked.entries, typed, made),
        timings=Timings(sum(spent) if spent else None, linked.seconds, cache_hit=not spent and linked.seconds is None),
        log="\n".join(step.log for step in steps if step.log),
        notes=tuple(dict.fromkeys([*notes, *(note for step in steps for note in step.notes)])),
        digests=tuple(step.digest for step in steps if step.digest),
        generated={name: each.generated for name, each in made.items() if each.generated},
    )
    report.announce(result, steps)
    return result


def _entries(linked: Sequence[Entry], typed: Sequence[Definition], made: dict[str, Compiled]) -> tuple[Entry, ...]:
    """The script's in its own order, then any of the linked files'."""
    rest = {entry.symbol: entry for entry in linked}
    own = [replace(rest.pop(each.symbol), name=each.name, cooperative=made[each.name].cooperative) for each in typed]
    return (*own, *rest.values())


def unhonoured(request: Request) -> list[str]:
    """A sentence for each option in force that a compiler of the request's cannot act on."""
    options, dialects = request.options, {each.dialect for each in _script(request).definitions}
    notes = []
    if "numba" in dialects:
        names = [name for name in _CPP_OPTIONS if getattr(options, name) != OPTIONS[name].default]
        if all(flag.startswith(("-Xptxas=", "--ptxas-options=")) for flag in options.compiler_flags):
            names = [name for name in names if name != "compiler_flags"]
        notes += [
            f"Numba cannot honour {name}: it compiles no C++, so this applies to linked .cu files alone."
            for name in names + ["defines (-D)"] * bool(request.defines)
        ]
    if "cupy" in dialects and options.cpp_standard not in (OPTIONS["cpp_standard"].default, cupy_adapter.CPP_STANDARD):
        needed = cupy_adapter.CPP_STANDARD
        notes.append(f"CuPy cannot honour cpp_standard={options.cpp_standard}: its headers are built as C++{needed}.")
    return notes
