"""Compiles one kernel with Triton, down to its cubin. Runs in a worker."""

from __future__ import annotations

import collections
import contextlib
import os
import re
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from workbench.compiler.cpp import includes
from workbench.compiler.frontends.python.dialect import Compiled, Definition
from workbench.compiler.frontends.python.restore import Restored
from workbench.compiler.frontends.python.script import Script
from workbench.compiler.frontends.python.triton import stages, triton_adapter, triton_errors
from workbench.compiler.frontends.python.triton.arguments import (
    Argument,
    Constant,
    Members,
    Specialisation,
    TypeName,
    Word,
)
from workbench.compiler.frontends.python.triton.spelling import knob_meaning
from workbench.compiler.model import Entry, Request, Spellings, Stage, compute_capability
from workbench.compiler.product import Product
from workbench.compiler.toolchain import entries, translate
from workbench.errors import WorkbenchError
from workbench.options import Options

_TITLES = {"ttir": "TTIR", "ttgir": "TTGIR"}
_SPELLINGS = Spellings("tl.debug_barrier()", "tl.debug_barrier()", 'sem="acq_rel"', "tl.atomic_add")
_NOT_SIMULATED = re.compile(r"\btcgen05\.|\bredux\.sync\S*\.f32|::(gather|scatter)4\b|\.cta_group\b")
_TF32 = (
    'tl.dot rounds float32 to TF32, which keeps three digits. Give it input_precision="ieee", or give the case '
    "rtol=1e-2"
)


def _value(given: Any, restored: Restored, scope: Mapping[str, Any]) -> Any:
    import triton.language as tl

    if isinstance(given, Script):
        return Restored(replace(restored.request, script=given, knobs={})).input("value")
    if isinstance(given, TypeName):
        return next(each for each in vars(tl).values() if type(each) is tl.dtype and each.name == given)
    if isinstance(given, Word):
        found = scope.get(given)
        return found if hasattr(found, "cache_key") or isinstance(found, tl.constexpr | tl.dtype) else str(given)
    return given


def _set_knobs(restored: Restored, scope: dict[str, Any]) -> None:
    """A kernel can read only a global that is a `tl.constexpr`."""
    import triton.language as tl

    for name, given in restored.request.knobs.items():
        value = _value(knob_meaning(given, restored.script), restored, scope) if isinstance(given, str) else given
        scope[name] = value if hasattr(value, "cache_key") else tl.constexpr(value)


def _signature(
    types: Specialisation, value_of: Callable[[Any], Any]
) -> tuple[dict[str, Any], dict[tuple[int, ...], Any], list[tuple[int, ...]]]:
    """As `Pipeline` takes it."""
    constants, divisible = {}, []

    def spelt(argument: Argument, path: tuple[int, ...]) -> Any:
        if isinstance(argument, Members):
            members = [spelt(each, (*path, at)) for at, each in enumerate(argument.members)]
            return collections.namedtuple("Named", argument.fields)(*members) if argument.fields else tuple(members)
        if isinstance(argument, Constant):
            constants[path] = value_of(argument.value)
            return "constexpr"
        divisible.extend([path] * argument.divisible)
        return argument.type

    return {name: spelt(each, (at,)) for at, (name, each) in enumerate(types.arguments)}, constants, divisible


def _options(options: Options, types: Specialisation) -> dict[str, Any]:
    """The launch's options, with the init options that the user has set on top."""
    chosen = dict(types.options)
    if not options.fmad or "fmad" in options.given:
        chosen["enable_fp_fusion"] = options.fmad
    if options.gpu_max_reg:
        chosen["maxnreg"] = options.gpu_max_reg
    if options.debug:
        chosen["debug"] = True
    given = includes.flag_values(options.compiler_flags, ("-Xptxas", "--ptxas-options"))
    flags = [flag for each in given for flag in re.split("[, ]", each) if flag]
    flags += [f"-O{options.cuda_jit_opt_level}"] * (options.cuda_jit_opt_level >= 0)
    if flags:
        chosen["ptx_options"] = " ".join([*str(chosen.get("ptx_options", "")).split(), *flags])
    return chosen


@contextlib.contextmanager
def _printed() -> Iterator[Callable[[], str]]:
    """Gives a function that reads what the block has written, from Python or from C++."""
    with tempfile.TemporaryFile("a+", errors="replace") as file:

        def read() -> str:
            file.flush()
            file.seek(0)
            return file.read()

        sys.stderr.flush()
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            with contextlib.redirect_stdout(file):
                yield read
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def compile_kernel(
    request: Request, definition: Definition, types: Specialisation, variables: Mapping[str, str]
) -> Compiled:
    import triton  # noqa: F401 (the import is no part of the compile's time)

    restored = Restored(request)
    jitted = restored.target(definition.name)
    function = next(made for made, each in restored.decorated if each is jitted)
    _set_knobs(restored, scope := jitted.function.__globals__)
    signature = _signature(types, lambda given: _value(given, restored, scope))
    options, main = _options(request.options, types), request.source.name
    capability, started = compute_capability(request.options.arch), time.perf_counter()
    steered = triton_adapter.steered(variables, lineinfo=request.options.lineinfo)
    listings: dict[str, Stage] = {}
    notes: list[str] = []
    with steered, _printed() as printed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            pipeline = triton_adapter.Pipeline(function, *signature, capability, options)
            for name in pipeline.run():
                if name in _TITLES:
                    listings[_TITLES[name]] = stages.mlir(name, str(pipeline.module), main)
                elif name == "llir":
                    listings["LLVM IR"] = stages.llvm(pipeline.module, main)
                elif name == "ptx":
                    text = pipeline.module = stages.ptx(translate.relative_files(pipeline.module), main)
        except (WorkbenchError, MemoryError):
            raise
        except Exception as error:
            raise triton_errors.explain(restored, jitted, types, error, printed()) from None
        report = re.sub(r"^ptxas\S*", "ptxas", printed(), flags=re.MULTILINE).strip()

    entry = replace(
        _entry(definition, pipeline.metadata, report, text),
        managed_shared=not function.is_gluon(),
        spellings=_SPELLINGS,
    )
    if "inputPrecision = tf32 " in listings["TTGIR"].text and re.search(r"mma\S*\.tf32\b|kind::tf32", text):
        entry = replace(entry, metadata={**entry.metadata, "rounding": _TF32})
        notes.append(f"In {definition.name}, {_TF32}.")
    said = [f"warning: {each.message}" for each in caught if "TRITON_DEFAULT_FP_FUSION" not in str(each.message)]
    arch = re.findall(r"^\.target (\w+)", text, re.MULTILINE)[0]
    product = Product(
        triton_adapter.PACKAGE.title,
        f"triton {arch} {definition.name}({types})",
        "\n".join([*dict.fromkeys(said), report]),
        text,
        pipeline.module,
        entries=(entry,),
        notes=tuple(notes),
        seconds=time.perf_counter() - started,
    )
    return Compiled((product,), stages=listings, arch=arch)


def _entry(definition: Definition, metadata: Mapping[str, Any], report: str, ptx: str) -> Entry:
    ctas = metadata["num_ctas"]
    return Entry(
        definition.name,
        metadata["name"],
        entries.read_report(report)[metadata["name"]],
        max_threads=32 * metadata["num_warps"],
        cluster=(ctas, 1, 1) if ctas > 1 else None,
        cooperative=bool(metadata["launch_cooperative_grid"]),
        dynamic_shared=metadata["shared"],
        metadata={
            "num_stages": metadata["num_stages"],
            "needs_hardware": bool(_NOT_SIMULATED.search(ptx)),
            "axes": [axis for axis in "xyz" if re.search(rf"%n?(ctaid|clusterid)\.{axis}", ptx)],
            "nvdisasm": triton_adapter.nvdisasm(),
            "scratch": metadata["global_scratch_size"],
            "tensor_maps": metadata.get("tensordesc_meta") or [],
            "descriptor_flags": triton_adapter.descriptor_flags(),
        },
    )
