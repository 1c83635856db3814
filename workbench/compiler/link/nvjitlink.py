"""One link. It runs in a worker: nvJitLink crashes on some bad input."""

from __future__ import annotations

import io
import re
import shlex
import time
from collections.abc import Mapping, Sequence
from typing import Any

from workbench import ptx, worker
from workbench.compiler import symbols
from workbench.compiler.link import merge
from workbench.compiler.model import Code, Request, Resources, compute_capability
from workbench.compiler.product import Product
from workbench.compiler.toolchain import diagnostics, entries, flags, translate
from workbench.errors import CompileError, UnsupportedError

# From sm_90 on, the linker counts the shared memory that the system keeps in each block. ptxas does not.
_RESERVED_SHARED = 1024
_LINKED = re.compile(r"Function properties for '([^']+)':\s+info\s*: used (\d+) registers(.*)")
_SPILLS = re.compile(r"Function properties for (\S+)\n.* (\d+) bytes spill stores, (\d+) bytes spill loads")
_CHATTER = re.compile(r"^(INFO: |ERROR (\d+|NVJITLINK\w+): ).*\n?", re.MULTILINE)


def _api() -> Any:
    from cuda.bindings import nvjitlink

    return nvjitlink


def version() -> tuple[int, int]:
    try:
        major, minor = _api().version()
    except (ImportError, RuntimeError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise UnsupportedError(f"nvJitLink cannot be loaded: {cause}\nFix: pip install nvidia-nvjitlink") from None
    return major, minor


def _fetch(handle: int, what: str) -> bytes:
    buffer = bytearray(getattr(_api(), f"get_{what}_size")(handle))
    if buffer:
        getattr(_api(), f"get_{what}")(handle, buffer)
    return bytes(buffer)


def _run(codes: Sequence[Code], arguments: Sequence[str]) -> tuple[bytes | None, str]:
    """The cubin (or with `-ptx` the PTX), or None if the link failed; and the log."""
    api = _api()
    try:
        handle = api.create(len(arguments), list(arguments))
    except api.nvJitLinkError as error:
        return None, f"error: nvJitLink refuses {shlex.join(arguments)} ({error})"
    try:
        result, failure, stage, printed = None, "", "the link", io.StringIO()
        try:
            for code in codes:
                stage = code.name
                data = code.code.encode() + b"\0" if isinstance(code.code, str) else code.code
                api.add_data(handle, getattr(api.InputType, code.kind.upper()), data, len(data), code.name)
            stage = "the link"
            with worker.captured() as printed:
                api.complete(handle)
            result = _fetch(handle, "linked_ptx" if "-ptx" in arguments else "linked_cubin")
        except api.nvJitLinkError as error:
            failure = f"{stage} failed: {error}"
        log = (_fetch(handle, "error_log") + _fetch(handle, "info_log")).replace(b"\0", b"")
        # nvJitLink 12.8 prints the linker's errors and figures, each after a mark, and leaves them out of its log.
        text = re.sub(r"(?m)^@\w@", "", printed.getvalue()) + log.decode(errors="replace")
        return result, _CHATTER.sub("", text) + failure
    finally:
        api.destroy(handle)


def link(request: Request, codes: Sequence[Code], stand_ins: Mapping[int, str]) -> Product:
    """`stand_ins` has, by position, PTX to show for LTO-IR that the PTX inputs call."""
    started = time.perf_counter()
    lto = request.options.lto or any(code.kind == "ltoir" for code in codes)
    found = version()
    arguments = flags.linker_flags(request.options, lto=lto)
    texts = {number: code.code for number, code in enumerate(codes) if isinstance(code.code, str)}
    texts |= stand_ins
    parts = [(codes[number].name, text) for number, text in sorted(texts.items())]
    merged = merge.merge(parts)  # Before the link, which crashes on a function that is defined twice.

    cubin, log = _run(codes, [*arguments, "-verbose", "-Xptxas=-v", "-no-cache"])
    if cubin is None:
        raise _link_error(log)
    rest = [code for number, code in enumerate(codes) if number not in texts]
    if lto and rest:
        # Objects and fatbins may hold LTO-IR too; if they do not, PTX comes from those that surely do.
        for group in dict.fromkeys([tuple(rest), tuple(code for code in rest if code.kind == "ltoir")]):
            if group and (made := _run(group, [*arguments, "-ptx", "-no-cache"])[0]):
                text = translate.relative_files(made.replace(b"\0", b"").decode(errors="replace"))
                merged = merge.merge([(group[0].name, text), *parts])
                rest = [code for code in rest if code not in group]
                break
    notes = [f"{code.name} is machine code: it has no PTX to show or to simulate." for code in rest]
    if not rest and (missing := _undefined(merged)):
        notes.append(f"There is no PTX to show or to simulate for {', '.join(missing)}: only LTO-IR defines it.")
    return Product(
        tool="nvJitLink {}.{}".format(*found),
        command=shlex.join(["nvjitlink", *arguments, *(code.name for code in codes)]),
        log=log.strip("\n"),
        ptx=merged,
        binary=cubin,
        entries=entries.make_entries(merged, _resources(log, merged, request.options.arch), request, ()),
        notes=tuple(notes),
        seconds=time.perf_counter() - started,
    )


def _undefined(text: str) -> list[str]:
    functions = ptx.parse(text, bodies=False).functions.values() if text else ()
    return [symbols.demangle(each.name) for each in functions if each.unresolved]


def _resources(log: str, text: str, arch: str) -> dict[str, Resources]:
    """ptxas reports each function alone; the linker then adds up what each kernel's calls need."""
    resources = entries.read_report(log)
    spills = {name: (int(stores), int(loads)) for name, stores, loads in _SPILLS.findall(log)}
    for symbol, registers, rest in _LINKED.findall(log):
        called = [symbol]
        if text and any(map(any, spills.values())) and symbol in (module := ptx.parse(text)).kernels:
            called = [item.name for item in module.reachable(module.kernels[symbol])]
        stack, shared = (int("".join(re.findall(rf"(\d+) {what}", rest)) or 0) for what in ("stack", "bytes smem"))
        reserved = _RESERVED_SHARED * (compute_capability(arch) >= 90 and shared >= _RESERVED_SHARED)
        resources[symbol] = Resources(
            registers=int(registers),
            spill_stores=sum(spills.get(name, (0, 0))[0] for name in called),
            spill_loads=sum(spills.get(name, (0, 0))[1] for name in called),
            stack_bytes=stack,
            shared_bytes=shared - reserved,
        )
    return resources


def _link_error(log: str) -> CompileError:
    lines = [line for line in log.split("\n") if re.search(r"error|fatal|failed", line, re.IGNORECASE)]
    text = "\n".join(re.sub(r"^(error|ERROR|ptxas fatal)\s*: ", "", line) for line in (lines[:-1] or lines)[:8])
    text = re.sub(r"\b_Z\w+", lambda found: symbols.demangle(found[0]), text)
    advice = diagnostics.hint(text)
    if re.search(r"newer|[Uu]nsupported .version|INVALID_INPUT|INCOMPATIBLE", text):
        advice = [
            "Each input must be built for this arch, by a CUDA toolkit no newer than the linker "
            "(nvJitLink {}.{}). Rebuild it, or: pip install --upgrade nvidia-nvjitlink".format(*version())
        ]
    return CompileError("\n".join([f"The link failed: {text}", *advice]), log=log)
