"""Compiles one function with Numba. Runs in a worker."""

from __future__ import annotations

import collections
import re
import time
import warnings
from dataclasses import replace
from typing import Any

from workbench.compiler.frontends.python import links
from workbench.compiler.frontends.python.dialect import Compiled, Definition, Jitted
from workbench.compiler.frontends.python.numba import numba_adapter, numba_errors
from workbench.compiler.frontends.python.restore import Restored
from workbench.compiler.frontends.python.signature import Array, Group, Pointer, Signature, Type, parse
from workbench.compiler.model import compute_capability
from workbench.compiler.product import Product
from workbench.compiler.toolchain import translate
from workbench.errors import UnsupportedError, WorkbenchError
from workbench.options import Options

# The decorator's keywords that act on Numba's own launcher, which is not used.
_LAUNCHER_ONLY = ("extensions", "shared_memory_carveout")
_KEYWORDS = (
    *("debug", "opt", "lineinfo", "fastmath", "inline", "forceinline", "max_registers", "launch_bounds", "lto"),
    *("cache", "abi", "abi_info", "nopython", *_LAUNCHER_ONLY),
)
# Each function gets a slot for a Python environment, which no kernel reads.
_ENVIRONMENT = re.compile(r"^\.common \.global [^\n]*_ZN08NumbaEnv[^\n]*\n", re.MULTILINE)
# LTO refuses to join modules that disagree on how to merge this flag. Numba says 2 (warn), and NVRTC 1 (fail).
_DEBUG_FLAG = 'i32 {}, !"Debug Info Version"'


def _settings(jitted: Jitted, options: Options) -> dict[str, Any]:
    """Fast math and debugging are on if either the options or the decorator ask for them."""
    debug = options.debug or bool(jitted.settings.get("debug"))
    return {
        "debug": debug,
        "opt": options.cfg_optimization and not debug and jitted.settings.get("opt") is not False,
        "lineinfo": options.lineinfo and not debug,
        "fastmath": options.fast_math or bool(jitted.settings.get("fastmath")),
    }


def as_callee(jitted: Jitted, options: Options) -> Jitted:
    """The function as others call it. Any of Numba's can be called so, with `device=True` or without."""
    inlining = {name: jitted.settings[name] for name in ("inline", "forceinline") if name in jitted.settings}
    return Jitted(jitted.function, jitted.dialect, device=True, settings=inlining | _settings(jitted, options))


def _type(given: Type) -> Any:
    import numba
    from numba.cuda import types

    if isinstance(given, Group):
        kind = collections.namedtuple("Named", given.fields, rename=True) if given.fields else None
        return types.BaseTuple.from_types([_type(each) for each in given.members], kind)
    element = getattr(types, given.dtype.name.replace("bool", "boolean"), None) or numba.from_dtype(given.dtype)
    if isinstance(given, Array):
        return types.Array(element, given.ndim, given.layout, readonly=given.const)
    return types.CPointer(element) if isinstance(given, Pointer) else element


def numba_types(signature: Signature) -> tuple[tuple[Any, ...], Any]:
    return tuple(map(_type, signature.parameters)), signature.result and _type(signature.result)


def _nvvm_options(options: Options, settings: dict[str, Any], lto: bool) -> dict[str, Any]:
    if settings["fastmath"] and not options.fast_math:
        options = options.replace({"fast_math": True})
    chosen: dict[str, Any] = {"arch": options.arch.replace("sm_", "compute_"), "opt": 3 * settings["opt"]}
    arithmetic = {"fma": options.fmad, "ftz": options.ftz, "prec-div": options.prec_div, "prec-sqrt": options.prec_sqrt}
    chosen |= {name: int(on) for name, on in arithmetic.items()}
    flags = {"g": settings["debug"], "gen-lto": lto}
    return chosen | {flag: None for flag, wanted in flags.items() if wanted}


def _lower(restored: Restored, definition: Definition, signature: Signature, lto: bool) -> numba_adapter.Lowered:
    request, jitted = restored.request, restored.target(definition.name)
    capability = divmod(compute_capability(request.options.arch), 10)
    arguments, result = numba_types(signature)
    kernel = not definition.device
    with numba_adapter.mock_device(capability):
        for dispatcher, callee in restored.reachable(jitted):
            if callee.signatures and (callee is not jitted or definition.device):
                numba_adapter.fix_types(
                    dispatcher, [numba_types(parse(each, request.knobs)) for each in callee.signatures]
                )
        return numba_adapter.lower(
            jitted.function,
            result(*arguments) if result else arguments,
            jitted.settings.get("max_registers") if kernel and not request.options.gpu_max_reg else None,
            cc=capability,
            device=not kernel,
            abi="numba" if kernel else definition.abi,
            forceinline=request.forceinline,
            launch_bounds=jitted.settings.get("launch_bounds") if kernel else None,
            lto=lto,
            **_settings(jitted, request.options),
        )


def compile_function(restored: Restored, definition: Definition, signature: Signature, lto: bool) -> Compiled:
    jitted, options = restored.target(definition.name), restored.request.options
    settings = _settings(jitted, options)
    flags = _nvvm_options(options, settings, lto)
    numba_adapter.load()
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            lowered = _lower(restored, definition, signature, lto)
            # Numba's own name holds a counter, and so would differ from one process to the next.
            modules = [text.replace(f'"{lowered.symbol}"', f'"{definition.symbol}"') for text in lowered.modules]
            modules = [text.replace(_DEBUG_FLAG.format(2), _DEBUG_FLAG.format(1)) for text in modules]
            groups = [[text] for text in modules] if settings["debug"] and not lto else [modules]
            outputs = [numba_adapter.run_nvvm(group, flags) for group in groups]
        except (WorkbenchError, MemoryError):
            raise
        except (ImportError, OSError) as error:
            raise UnsupportedError(f"Numba cannot compile here: {error}\nRun `workbench doctor`.") from None
        except Exception as error:
            raise numba_errors.explain(restored, jitted, signature, error) from None

    spelled = " ".join(f"-{key}" if value is None else f"-{key}={value}" for key, value in flags.items())
    blank = Product(numba_adapter.PACKAGE.title, f"nvvm {spelled} {definition.name}({signature})", "")
    products = [
        replace(blank, binary=output) if lto else replace(blank, ptx=_tidy(output, alone=len(outputs) == 1))
        for output in outputs
    ]
    log = "\n".join(dict.fromkeys(f"warning: {numba_errors.plain(str(each.message))}" for each in caught))
    notes = _notes(definition, jitted, options)
    products[0] = replace(products[0], log=log, notes=notes, seconds=time.perf_counter() - started)
    wanted = (*map(links.describe, lowered.links), *([links.SHIM, *shim] for shim in lowered.shims))
    return Compiled(tuple(products), wanted, cooperative=lowered.cooperative)


def _tidy(output: bytes, *, alone: bool) -> str:
    text = translate.relative_files(_ENVIRONMENT.sub("", output.replace(b"\0", b"").decode()))
    # Two kernels' helpers can have one name and differ, so the linker must not take one for the other.
    return re.sub(r"^\.weak \.func", ".func", text, flags=re.MULTILINE) if alone else text


def _notes(definition: Definition, jitted: Jitted, options: Options) -> tuple[str, ...]:
    notes = [
        f"{definition.name} is built with {option} on, as its decorator asks."
        for keyword, option in (("fastmath", "fast_math"), ("debug", "debug"))
        if jitted.settings.get(keyword) and not getattr(options, option)
    ]
    notes += [
        f"{definition.name}: {keyword}= belongs to Numba's own launcher, and has no effect here."
        for keyword in _LAUNCHER_ONLY
        if jitted.settings.get(keyword) not in (None, [], ())
    ]
    notes += [
        f"{definition.name}: {keyword}= is not a keyword of cuda.jit, and has no effect."
        for keyword in jitted.settings
        if keyword not in (*_KEYWORDS, "link")
    ]
    if jitted.settings.get("lto") and not options.lto:
        notes.append(f"{definition.name}: lto= in a decorator has no effect here. Use the lto option.")
    return tuple(notes)
