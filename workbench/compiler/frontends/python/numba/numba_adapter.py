"""Every use of a private name of numba-cuda's. Only the two `read_` functions run outside a worker."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from workbench import worker
from workbench.compiler.frontends.python.dialect import Dialect, Jitted
from workbench.compiler.frontends.python.signature import declared_from
from workbench.compiler.frontends.python.versions import Package
from workbench.compiler.symbols import shared_symbol
from workbench.imported import is_instance

_NEEDS = ("numba", "llvmlite", "nvidia-nvvm")
PACKAGE = Package("Numba", "numba-cuda", ("numba-cuda",), (0, 22), (0, 31), _NEEDS, "NUMBA_ENABLE_CUDASIM")

Capability = tuple[int, int]


def read_dispatcher(dialect: Dialect, value: Any) -> Jitted | None:
    """What `@cuda.jit` was told. A function under the CPU's `@njit` can be called by a kernel too."""
    if is_instance(value, "numba.core.registry", "CPUDispatcher"):
        settings = {"fastmath": bool(value.targetoptions.get("fastmath"))}
        return Jitted(value.py_func, dialect, True, settings=settings)
    if not is_instance(value, "numba.cuda.dispatcher", "CUDADispatcher"):
        return None
    settings = {key: each for key, each in value.targetoptions.items() if key != "lto"}  # Set even if not asked for.
    declared = () if value._can_compile else tuple(map(declared_from, value.nopython_signatures))
    return Jitted(value.py_func, dialect, bool(settings.pop("device", False)), declared, settings)


class ExternDeclaration(NamedTuple):
    """`arguments` repeat a call of `cuda.declare_device`, without its `links`."""

    arguments: tuple[Any, ...]
    links: list[Any]


def read_declaration(value: Any) -> ExternDeclaration | None:
    if not is_instance(value, "numba.cuda.compiler", "ExternFunction"):
        return None
    from numba.cuda.descriptor import cuda_target

    _, lowering = cuda_target.target_context._defns[value].versions[0]
    (library,) = lowering.libs
    arguments: tuple[Any, ...] = (value.name, value.sig, None, library.use_cooperative)
    if described := inspect.signature(lowering).parameters.get("fndesc"):  # Older versions have Numba's ABI alone.
        convention = type(described.default.call_conv).__name__
        arguments += ({"CUDACABICallConv": "c", "CUDACallConv": "numba"}[convention],)
    return ExternDeclaration(arguments, _files(library))


def declare_device(*arguments: Any) -> Any:
    from numba import cuda

    return cuda.declare_device(*arguments)


def _files(library: Any) -> list[Any]:
    return sorted(library._linking_files, key=lambda each: str(getattr(each, "name", each)))


def load() -> None:
    """Fills Numba's registries, which takes a second or two."""
    assert worker.in_worker(), "nothing is patched in the user's process"
    import numpy as np
    from numba.cuda.descriptor import cuda_target

    vars(np).setdefault("row_stack", np.vstack)  # NumPy 2.5 dropped it, and numba-cuda still registers it.
    cuda_target.target_context.refresh()
    _name_shared_arrays()


@contextlib.contextmanager
def mock_device(capability: Capability) -> Iterator[None]:
    """A call of a device function asks the current GPU what to compile for."""
    from unittest import mock

    load()
    device = SimpleNamespace(compute_capability=capability)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        yield


@functools.cache
def _name_shared_arrays() -> None:
    """Gives each shared array's symbol the name of the variable that is being assigned, for errors to use."""
    from numba.cuda import cudaimpl

    def symbol(default: str) -> str:
        statements = (frame.f_locals.get("inst") for frame, _ in traceback.walk_stack(None))
        target = next((each.target.name for each in statements if type(each).__name__ == "Assign"), "")  # type: ignore[union-attr]
        name = re.match(r"[A-Za-z_]\w*", target, re.ASCII)
        return shared_symbol(name[0] if name else default, next(numbers))

    numbers = itertools.count(1)
    cudaimpl._get_unique_smem_id = symbol


def make_jitable(function: Any) -> None:
    from numba.cuda.extending import register_jitable

    register_jitable(function)


def fix_types(dispatcher: Any, signatures: list[tuple[Any, Any]]) -> None:
    """What a signature in a device function's decorator does, put off until its globals exist."""
    from numba.cuda.core import typeinfer

    for arguments, result in signatures:
        with typeinfer.register_dispatcher(dispatcher):
            dispatcher.compile_device(arguments, result)
    dispatcher.disable_compile()


class Lowered(NamedTuple):
    """The LLVM modules of a function, its own first, and the name that it has there."""

    modules: list[str]
    symbol: str
    links: list[Any]
    shims: list[tuple[str, str]]  # The C++ functions of Numba's own that it calls, each with its includes.
    cooperative: bool


def lower(function: Any, signature: Any, max_registers: int | None, **settings: Any) -> Lowered:
    """`settings` are `cuda.compile`'s. That function would go on to PTX, with no choice of NVVM's options."""
    from llvmlite import ir
    from numba.cuda import CUSource, compiler

    library, _ = compiler._compile_pyfunc_with_fixup(function, signature, **settings)
    main = library.modules[0]
    entry = library.get_function(library._entry_name) if library._entry_name else None
    entry = entry or next(each for each in main.functions if not each.is_declaration)
    if max_registers:
        main.get_named_metadata("nvvm.annotations").add(
            main.add_metadata([entry, ir.MetaDataString(main, "maxnreg"), ir.IntType(32)(max_registers)])
        )
    modules = _failing_on_raise(list(dict.fromkeys(library.llvm_strs)))
    if settings["debug"]:  # Each module is then compiled alone, and older versions let NVVM drop its functions.
        modules = [re.sub(r"(?m)^define linkonce_odr ", "define weak_odr ", text) for text in modules]
    links, shims = [], []
    for file in _files(library):
        # One such file gathers the functions of every kernel that the process has compiled.
        if type(getattr(file, "_data", None)).__name__ == "_KeyedStringIO":
            includes, *functions = re.split(r'(?=extern "C")', file.data)
            names = (re.findall(r"(\w+)\(", function)[0] for function in functions)
            called = (f for f, name in zip(functions, names, strict=True) if any(f'"{name}"' in m for m in modules))
            shims += [(includes.strip(), function.strip()) for function in called]
        else:
            links.append(file)
    files = []
    if any('@"cudaCG' in text for text in modules):
        modules = [text.replace('@"cudaCG', '@"numba_cudaCG') for text in modules]
        files.append(Path(__file__).with_name("include") / "numba_grid.cu")
    if any("nocopy_reshape" in text or "nocopy_empty_reshape" in text for text in modules):
        files.append(Path(compiler.__file__).with_name("reshape_funcs.cu"))
    links += [CUSource(path.read_text(encoding="utf-8"), path.name) for path in files]
    return Lowered(modules, entry.name, links, shims, library.use_cooperative)


def lines_at_fault(error: BaseException) -> list[tuple[str, int]]:
    """Innermost first. Many of Numba's messages name no line, but the frames that raised them were at one."""
    lines: list[tuple[str, int]] = []
    cause: BaseException | None = error
    while cause is not None:
        for frame, _ in traceback.walk_tb(cause.__traceback__):
            at: Any = frame.f_locals.get("inst") or frame.f_locals.get("constraint") or frame.f_locals.get("self")
            if re.search(r"Constraint|Assign|Item|Propagate", type(at).__name__) and getattr(at, "loc", None):
                lines.insert(0, (at.loc.filename, at.loc.line))
        cause = cause.__cause__ or cause.__context__
    return lines


def _failing_on_raise(modules: list[str]) -> list[str]:
    """A debug build notes an exception in a variable that Numba's launcher reads. Here it fails an assert."""
    noting = re.compile(r'^ *%"[^"]+" = cmpxchg i32\* @"[^"]+__errcode__".*$', re.MULTILINE)
    if not noting.search(modules[0]):
        return modules
    words = "Numba raised an exception in the kernel: a failed assert, a raise, or a division by zero"
    array = f"[{len(words) + 1} x i8]"
    text = f"i8* getelementptr ({array}, {array}* @raised, i32 0, i32 0)"
    empty = f"i8* getelementptr ({array}, {array}* @raised, i32 0, i32 {len(words)})"
    call = f"  call void @__assertfail({text}, {empty}, i32 0, {empty}, i64 1)"
    declarations = [
        f'@raised = internal constant {array} c"{words}\\00"',
        "declare void @__assertfail(i8*, i8*, i32, i8*, i64)",
    ]
    return ["\n".join([noting.sub(lambda found: f"{found[0]}\n{call}", modules[0]), *declarations]), *modules[1:]]


def run_nvvm(modules: list[str], options: dict[str, Any]) -> bytes:
    """PTX or LTO-IR."""
    from numba.cuda.cudadrv import nvvm

    return bytes(nvvm.compile_ir(modules, **options))
