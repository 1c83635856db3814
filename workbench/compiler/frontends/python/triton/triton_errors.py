"""Triton's errors, which count lines from each `def`, as a reason and the user's own lines."""

from __future__ import annotations

import os
import re
from types import FunctionType

from workbench.compiler.frontends.python.dialect import Jitted
from workbench.compiler.frontends.python.messages import Place
from workbench.compiler.frontends.python.restore import Restored
from workbench.compiler.frontends.python.triton import triton_adapter
from workbench.errors import CompileError

_LONGEST = 500
_MLIR = re.compile(r"^(?:(\S+?):(\d+):\d+|loc\(.*\)): error: (.*)$", re.MULTILINE)
_CALLER = re.compile(r"^(\S+?):(\d+):\d+: note: called from", re.MULTILINE)
_ASSEMBLER = re.compile(r"^ptxas.*?(?:error|fatal) *: (.*)$", re.MULTILINE)
_ADVICE = {
    r"Cannot access global variable": "Write `NAME = tl.constexpr(...)`, pass it as an argument, or make it a knob.",
    r"\w+'? is not defined": (
        "Globals are read when the kernel's cell runs, or at wb.compile. A name that is first assigned inside a "
        "loop or a branch does not exist after it."
    ),
    r"arange's arguments must be|Shape element \d+ must have type": "Declare the size as `: tl.constexpr`.",
    r"must be a power of 2": "Round the size up with triton.next_power_of_2, and mask the rest.",
    r"^\(triton\.language\.": "The libdevice function has no form for these types. Convert them with .to(...).",
    r"Unsupported function referenced|is a plain function": "What a kernel calls needs @triton.jit.",
    r"`_semantic` argument": (
        "A kernel's values take only Triton's operations: write tl.load(x + i) for x[i], tl.store(x + i, value) for "
        "x[i] = value, and tl.sqrt for np.sqrt."
    ),
}


def _reason(message: str) -> str:
    """Triton gives the `repr` of an exception that it did not raise itself."""
    if wrapped := re.fullmatch(r"(\w+)\((['\"])(.*)\2\)", message, re.DOTALL):
        kind = "" if wrapped[1] in ("ValueError", "AssertionError", "NameError") else f"{wrapped[1]}: "
        message = kind + wrapped[3].replace("\\n", " ").replace("\\'", "'")
    message = re.sub(r"(Cannot access global variable \w+).*", r"\1 from a Triton kernel.", message, flags=re.DOTALL)
    return " ".join(message.split())[:_LONGEST]


def explain(restored: Restored, jitted: Jitted, types: object, error: Exception, printed: str) -> CompileError:
    """`printed` is what the compiler wrote to its standard streams, where MLIR puts its diagnostics."""
    failures = triton_adapter.failures(error)
    starts = {made.src: restored.place(each.function) for made, each in restored.decorated if hasattr(made, "src")}
    places: list[Place] = [
        (starts[text][0], starts[text][1] + line - 1) for text, line, _ in failures if text in starts
    ]
    if failures:
        reason = next(filter(None, (message for *_, message in failures)), "")
        if (
            type(error).__name__ == "CompileTimeAssertionFailure"
            or "AssertionFailure" in type(error.__cause__).__name__
        ):
            reason = f"tl.static_assert failed. {reason}"
    elif diagnostic := _MLIR.search(printed):
        named = [diagnostic.groups("0")[:2], *_CALLER.findall(printed)]
        places, reason = [(os.path.basename(path), int(line)) for path, line in named], diagnostic[3]
    elif assembled := _ASSEMBLER.search(str(error)):
        reason = f"ptxas: {assembled[1]}"
    else:
        reason = f"{type(error).__name__}: {error}"
    reason = _reason(reason or str(error).split("\n")[-1].strip(" ^")) or "Triton refused this line."
    unread = re.match(r"Cannot access global variable (\w+)", reason)
    if unread and any(
        isinstance(each.function.__globals__.get(unread[1]), FunctionType) for _, each in restored.decorated
    ):
        reason = f"{unread[1]} is a plain function."
    places = [place for place in dict.fromkeys(places) if place[0] in restored.script.files]
    advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, reason)), "")
    context = f"Triton was compiling {jitted.function.__name__}({types}); its whole report is in the error's .log."
    return restored.error(
        places or [restored.place(jitted.function)],
        reason,
        advice=f"{advice}\n{context}".strip(),
        log=f"{printed}\n{error}".strip(),
    )
