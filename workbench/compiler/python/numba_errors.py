"""Numba's error, which can run to a hundred lines, as a reason and the user's line."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from workbench.errors import CompileError

if TYPE_CHECKING:
    from workbench.compiler.python.restore import Restored
    from workbench.compiler.python.script import Jitted
    from workbench.compiler.python.signature import Signature

_LONGEST = 300
_PLACE = re.compile(r'File "([^"\n]+)", line (\d+)|(?: at |Raised from )(\S+\.py) \((\d+)\)')
_FAILED = re.compile(r"Failed in .*? pipeline \(step: [^\n]*\)\n")
_ARRAY = re.compile(r"(readonly )?array\((\w+), (\d)d, ([CFA])\)")
_ADVICE = {
    r"name '\w+' is not defined": (
        "Globals are read when the kernel's cell runs, or at wb.compile: define it before then, or make it a knob."
    ),
    r"Cannot determine Numba type of <class 'function'>": "A function that a kernel calls needs @cuda.jit(device=True).",
    r"NRT required|reflected list|\blist\(|Dict": "A kernel cannot allocate: use cuda.local.array or a tuple.",
    r"(shared|local)\.array": "Its shape must be a constant: a literal, a global or a knob.",
}


def plain(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text).strip()


def _array(found: re.Match[str]) -> str:
    axes = [":"] * int(found[3])
    if axes and found[4] != "A":
        axes[-1 if found[4] == "C" else 0] = "::1"
    return f"{'const ' * bool(found[1])}{found[2]}[{', '.join(axes)}]"


def _reason(text: str) -> str:
    """The first thing said after the last "Failed in": an error in a device function is nested in its caller's."""
    parts = _FAILED.split(text)
    users = [part for part in parts if not re.search(r"^\s*Internal error at", part)]
    lines = [line.strip() for line in (users[1] if len(users) > 1 else users[0] if users else text).split("\n")]
    lines = [line for line in lines if line]
    reason = lines[0] if lines else ""
    if call := re.match(r"No implementation of function .* found for signature", reason):
        spelled = next((line.removeprefix(">>> ") for line in lines if line.startswith(">>> ")), call[0])
        reason = f"there is no {spelled}."
        if detail := re.search(r"raised a specific error:\s+\w+: (?!Failed in)(.+)", "\n".join(lines)):
            reason += f" {detail[1]}"
    reason = re.sub(r"Literal\[\w+\]\((.*?)\)", r"\1", _ARRAY.sub(_array, reason))
    reason = re.sub(
        r",? defined at \S+ \(\d+\)|\s*Raised from .*|Function\(<[\w -]*function (\w+)[^>]*>\)", r"\1", reason
    )
    return re.sub(r"'(\w+)\.\d+'", r"'\1'", reason)[:_LONGEST]


def explain(restored: Restored, jitted: Jitted, signature: Signature, error: Exception) -> CompileError:
    log = plain(str(error))
    named = [(os.path.basename(a or c), int(b or d)) for a, b, c, d in _PLACE.findall(log)]
    if (location := getattr(error, "loc", None)) and location.line:
        named.append((os.path.basename(location.filename), location.line))
    places = list(dict.fromkeys(place for place in named if place[0] in restored.script.files))
    reason = _reason(log) or type(error).__name__
    advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, reason)), "")
    context = f"Numba was compiling {jitted.function.__name__}({signature}); its whole report is in the error's .log."
    return restored.error(
        places or [restored.place(jitted.function)], reason, advice=f"{advice}\n{context}".strip(), log=log
    )
