"""Numba's error, which can run to a hundred lines, as a reason and the user's line."""

from __future__ import annotations

import ast
import os
import re

from workbench.compiler.frontends.python import bytecode
from workbench.compiler.frontends.python.dialect import Jitted
from workbench.compiler.frontends.python.messages import Place
from workbench.compiler.frontends.python.numba import numba_adapter
from workbench.compiler.frontends.python.restore import Restored
from workbench.compiler.frontends.python.signature import Signature
from workbench.errors import CompileError

_LONGEST = 300
_PLACE = re.compile(r'File "([^"\n]+)", line (\d+)|(?: at |Raised from )(\S+\.py) \((\d+)\)')
_FAILED = re.compile(r"Failed in .*? pipeline \(step: [^\n]*\)\n")
_ARRAY = re.compile(r"(readonly )?array\((\w+), (\d)d, ([CFA])\)")
_ADVICE = {
    r"insert_unresolved_ref": "A recursive function needs a signature in its decorator.",
    r"name '\w+' is not defined": (
        "Globals are read when the kernel's cell runs, or at wb.compile: define it before then, or make it a knob."
    ),
    r"Cannot determine Numba type of <class 'function'>": "What a kernel calls needs @cuda.jit(device=True).",
    r"NRT required|function empty|reflected list|\blist\(|Dict": "A kernel cannot allocate: use cuda.local.array.",
    r"there is no array\(": "A shared or local array's shape must be a constant: a literal, a global or a knob.",
}


def plain(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text).strip()


def _array(found: re.Match[str]) -> str:
    axes = [":"] * int(found[3])
    if axes and found[4] != "A":
        axes[-1 if found[4] == "C" else 0] = "::1"
    return f"{'const ' * bool(found[1])}{found[2]}[{', '.join(axes)}]"


def _reason(text: str) -> str:
    """The first message in the report: an error in a device function comes ahead of its caller's."""
    lines = [line.strip() for line in _FAILED.sub("", text).split("\n")]
    lines = [line for line in lines if line and not line.startswith("Internal error at")]
    reason = lines[0] if lines else ""
    if call := re.match(r"No implementation of function .* found for signature", reason):
        spelled = next((line.removeprefix(">>> ") for line in lines if line.startswith(">>> ")), call[0])
        reason = f"there is no {spelled}."
        reason = re.sub(
            r"^there is no (set|get)item(\(.*\))\.$", r"these types cannot be indexed so: \1item\2.", reason
        )
        if detail := re.search(r"raised a specific error:\s+\w+: (?!Failed in)(.+)", "\n".join(lines)):
            reason += f" {detail[1]}"
    reason = re.sub(r"Literal\[\w+\]\((.*?)\)", r"\1", _ARRAY.sub(_array, reason))
    reason = re.sub(
        r",? defined at \S+ \(\d+\)|\s*Raised from .*|Function\(<[\w -]*function (\w+)[^>]*>\)", r"\1", reason
    )
    return re.sub(r"'(\w+)\.\d+'", r"'\1'", reason)[:_LONGEST]


def _mentions(restored: Restored, jitted: Jitted, name: str) -> list[Place]:
    functions = [each.function for _, each in restored.reachable(jitted) if name not in each.function.__globals__]
    return sorted(
        (function.__code__.co_filename, node.lineno)
        for function in functions
        if name in bytecode.globals_read(function.__code__) and (tree := restored.tree(function))
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and node.id == name
    )


def explain(restored: Restored, jitted: Jitted, signature: Signature, error: Exception) -> CompileError:
    log = plain(str(error))
    named = [(os.path.basename(a or c), int(b or d)) for a, b, c, d in _PLACE.findall(log)]
    if (location := getattr(error, "loc", None)) and location.line:
        named.append((os.path.basename(location.filename), location.line))
    named = [*numba_adapter.lines_at_fault(error), *named]
    reason = _reason(log) or type(error).__name__
    if unbound := re.search(r"name '(\w+)' is not defined", reason):
        named = [*_mentions(restored, jitted, unbound[1])[:1], *named]
    places = list(dict.fromkeys(place for place in named if place[0] in restored.script.files))
    advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, reason)), "")
    context = f"Numba was compiling {jitted.function.__name__}({signature}); its whole report is in the error's .log."
    return restored.error(
        places or [restored.place(jitted.function)], reason, advice=f"{advice}\n{context}".strip(), log=log
    )
