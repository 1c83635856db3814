"""A compiler's log as an error that shows the user's own line, and names the fix where we know one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from workbench import ptx
from workbench.compiler import lexical, source
from workbench.compiler.cpp.unit import KNOB_FILE, Unit
from workbench.compiler.product import Product
from workbench.errors import CompileError

_SHOWN = 5
_WIDTH = 160
_SEVERITY = r"(?P<severity>(?:catastrophic |fatal |internal |command-line )?error|warning|fatal)"
_HEADS = [
    re.compile(pattern + r"(?: #[\w-]+)?\s*: (?P<text>.*)", re.IGNORECASE)
    for pattern in (
        rf"ptxas [^\n]*, line (?P<ptx_line>\d+); {_SEVERITY}",
        rf"(?P<file>\S[^\n]*?)\((?P<line>\d+)\): {_SEVERITY}",
        rf"(?P<file>\S[^\n]*?):(?P<line>\d+):(?:\d+:)? {_SEVERITY}",
        rf"(?P<file>At end of source): {_SEVERITY}",
        rf"(?:[\w+]+:? +)?{_SEVERITY}",
    )
]
_NOISE = re.compile(
    r"^Remark: The warnings can be suppressed.*\n+"
    # libcu++ defines the C library's macros again, to the same values as our headers do.
    r"|^.*/cuda/std/.*: warning #47-D: incompatible redefinition of macro.*\n(?:[ \t].*\n)*\n*",
    re.MULTILINE,
)
# A note joins the detail of the message before it, without its own echo and caret.
_NOTE = re.compile(r"^\S.*?\(\d+\): note #[\w-]+: (.*)\n(?:[ \t].*\n\s*\^\n)?", re.MULTILINE)
_MISSING = re.compile(r'open source file "([^"]+)"|^(\S+): No such file')
_HINTS = {
    r"(wgmma|setmaxnreg).* not supported on": "This needs another target: --arch sm_90a, or arch='sm_90a'.",
    r"tcgen05.* not supported on": "This needs another target: --arch sm_100a, or arch='sm_100a'.",
    r"requires \.target (sm_\d+\w?)": r"This needs a newer target: --arch \1, or arch='\1'.",
    r"Unresolved extern function|Undefined reference": "Pass the file that defines it with --link, or link=.",
    r"curand_kernel\.h": "Install cuRAND's headers with: pip install 'cuda-toolkit[curand]'",
    r"\bhelper_(cuda|functions|timer|string|image|math|gl)\w*\.h": (
        "It is in Common/ of NVIDIA's cuda-samples. Name that directory with -I or include_dirs."
    ),
    r'(?<![\w/])cupy/[\w./]+("|: No such)': "CuPy ships the cupy/ headers: check that it is installed, and the name.",
    r"open source file|No such file or directory": (
        "Name the header's directory with -I or include_dirs, or keep it with %%cuda_file."
    ),
    r'identifier "(__)?half2?" is undefined': "Add #include <cuda_fp16.h>.",
    r'identifier "(__)?nv_bfloat162?" is undefined': "Add #include <cuda_bf16.h>.",
    r"requires separate compilation mode": "A kernel that launches one needs compiler_flags=-rdc=true, and a GPU.",
    r"DeprecatedTypeProperties.* to .*ScalarType": "PyTorch's dispatch macros now take x.scalar_type(), not x.type().",
    r"Optimized debugging": "With debug on, cuda_jit_opt_level must be 0 or left unset.",
    r"JIT mode": "NVRTC builds device code alone. Set compiler to auto or nvcc.",
    r"too much shared data": (
        "Static shared memory ends at 48 KiB. Declare it `extern __shared__`, and launch with shared=BYTES."
    ),
    r'identifier "[A-Z][A-Z0-9_]*" is undefined': "--knob NAME=VALUE or -D NAME=VALUE defines a constant.",
}


@dataclass(frozen=True)
class Message:
    """`detail` is the indented lines that follow: an echo of the source, a caret, template instantiations."""

    is_error: bool
    text: str
    file: str | None
    line: int | None
    ptx_line: int | None
    detail: list[str]


def tidy(log: str) -> str:
    return _NOISE.sub("", log).strip("\n")


def errors_in(log: str) -> list[Message]:
    messages: list[Message] = []
    for text in _NOTE.sub(r"  \1\n", log).split("\n"):
        if head := next(filter(None, (pattern.match(text[:2000]) for pattern in _HEADS)), None):
            parts = head.groupdict()
            line, ptx_line = (int(parts[name]) if name in parts else None for name in ("line", "ptx_line"))
            is_error = parts["severity"].lower() != "warning"
            messages.append(Message(is_error, parts["text"].strip(), parts.get("file"), line, ptx_line, []))
        elif messages and text[:1] in (" ", "\t"):
            messages[-1].detail.append(text)
    return [message for message in messages if message.is_error]


def missing_header(log: str) -> str | None:
    """The header whose absence stopped the build."""
    found = (_MISSING.search(message.text) for message in errors_in(log))
    return next((each[1] or each[2] for each in found if each), None)


def hint(text: str) -> list[str]:
    for pattern, advice in _HINTS.items():
        if found := re.search(pattern, text):
            return [found.expand(advice)]
    return []


def compile_error(unit: Unit, product: Product) -> CompileError:
    errors = [message for message in errors_in(product.log) if "aborted due to errors" not in message.text]
    if errors and '"__global__" does not apply' in errors[0].text:
        # With an unknown type in its first parameter a kernel reads as a variable, and the cause comes fourth.
        errors = [message for message in errors if message.text.endswith("is undefined")][:1] or errors
    if not errors:
        # The back end's errors name no place, and would be lost among the front end's warnings.
        said = "\n".join(re.findall(r"(?im)^ *error\b.*", product.log)) or product.log
        return CompileError("\n".join([f"{product.tool} failed.", said[-2000:], *product.notes]), log=product.log)
    lines = [_user_line(unit, message, product.ptx) for message in errors[:_SHOWN]]
    shown: list[str] = []
    seen = set()
    for message, line in zip(errors, lines, strict=False):
        if line is None or line not in seen:  # Later errors on a line mostly follow from its first.
            shown += _show(unit, message, line)
        seen.add(line)
    if len(errors) > _SHOWN:
        shown.append(f"... and {len(errors) - _SHOWN} more, in the exception's .log.")
    advice = [*(_stray_character(unit, lines[0]) or hint(errors[0].text)), *product.notes]
    return CompileError("\n".join([*shown, *advice]), log=product.log, line=lines[0])


def _is_users(unit: Unit, message: Message) -> bool:
    return message.file in (unit.name, "At end of source")


def _user_line(unit: Unit, message: Message, ptx_text: str) -> int | None:
    if _is_users(unit, message):
        return message.line or unit.request.source.first_line + unit.text.rstrip().count("\n")
    if message.ptx_line:
        return _line_of_ptx(unit, ptx_text, message.ptx_line)
    sites = re.findall(rf"at line (\d+) of {re.escape(unit.name)}", "\n".join(message.detail))
    return int(sites[0]) if sites else None


def _line_of_ptx(unit: Unit, text: str, ptx_line: int) -> int | None:
    """The PTX may not parse, as when the error is in inline assembly: so only its `.loc`s are read."""
    before = "\n".join(text.split("\n")[:ptx_line])
    locations = re.findall(r"^\s*\.loc\s.*", before[before.rfind("\n{\n") :], re.MULTILINE)
    files = re.findall(r"^\s*\.file\s.*", text, re.MULTILINE)
    probe = "\n".join([".version 8.0 .target sm_90 .entry k {", *locations, "ret; }", *files])
    try:
        module = ptx.parse(probe)
    except ptx.PtxError:
        return None
    return module.source_line(next(module.kernels["k"].instructions()).location, unit.name)


def _source_text(unit: Unit, line: int | None) -> str | None:
    lines = unit.text.split("\n")
    index = -1 if line is None else line - unit.request.source.first_line
    return lines[index] if 0 <= index < len(lines) else None


def _show(unit: Unit, message: Message, line: int | None) -> Iterator[str]:
    echo, caret = [*message.detail, "", ""][:2]
    name = unit.request.source.name
    if message.file == KNOB_FILE:
        declared = re.sub(r" ?__attribute__\(\(unused\)\)", "", echo).strip()
        yield f"A knob cannot be declared as `{declared}`: {message.text}"
        yield "If it is meant as a macro, name it in a directive, such as #ifdef."
    elif message.file in ("<instantiate>", "__nv_name_map"):
        yield f"{', '.join(unit.request.instantiate)} cannot be instantiated: {message.text}"
    elif message.file and not _is_users(unit, message):
        generated = os.path.basename(message.file) == unit.name  # An include that was moved to the top.
        yield (f"{name}: {message.text}" if generated else f"{message.file}, line {message.line}: {message.text}")
        yield from (f"    {text[:_WIDTH]}" for text in (echo, caret) if caret.strip().endswith("^"))
        if line:
            yield f"reached from {name}, line {line}:"
    else:
        yield f"{name}, line {line}: {message.text}" if line else f"{name}: {message.text}"
    if (text := _source_text(unit, line)) is None:
        return
    # The compiler echoes the line after two spaces; nvcc's has been through the preprocessor, and may differ.
    column = None
    if _is_users(unit, message) and caret.strip() == "^" and echo.strip() and text.strip().startswith(echo.strip()):
        column = len(caret.rstrip()) - 1 - (len(echo) - len(echo.lstrip())) + (len(text) - len(text.lstrip()))
    start = max(0, (column or 0) - _WIDTH + 20)
    yield f"{line:>5} | {text[start : start + _WIDTH]}"
    if column is not None:
        yield "      | " + re.sub(r"[^\t]", " ", text[start:column]) + "^"
    for detail in message.detail[2:8]:
        if _is_users(unit, message) and detail.strip() not in ("", "^") and not re.match(r"\s*\d*\s*\|", detail):
            yield f"        {detail.strip()[: 2 * _WIDTH]}"


def _stray_character(unit: Unit, line: int | None) -> list[str]:
    for column, character in enumerate(lexical.code_of(_source_text(unit, line) or ""), 1):
        if not re.match(r"[ -~\s]", character, re.ASCII):
            return [f"Line {line}, column {column} holds {source.describe_character(character)}: retype it."]
    return []
