"""Changes that let a unit build after it has failed. Each keeps the host code, and gives None unless the log calls
for it."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from workbench.compiler import lexical
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.toolchain import diagnostics
from workbench.compiler.toolchain.flags import RELAXED_CONSTEXPR

AS_CPP17 = "Built as C++17, nvcc's default, since it does not compile as C++20. cpp_standard chooses one."

_CPP20_KEYWORD = re.compile(r"\b(concept|requires|char8_t|consteval|constinit|co_(await|return|yield))\b")
_IN_ANY_STANDARD = re.compile(r"is undefined$|was not declared|^expected |unrecognized token|#error")


def with_relaxed_constexpr(unit: Unit, log: str) -> Unit | None:
    """NVRTC and PyTorch's builds let a kernel call `std::min` and its like, and nvcc does only with a flag."""
    asked = any(RELAXED_CONSTEXPR in each.text for each in diagnostics.errors_in(log))
    if not asked or RELAXED_CONSTEXPR in unit.request.options.compiler_flags:
        return None
    return unit.with_flag(RELAXED_CONSTEXPR)


def with_empty_header(unit: Unit, name: str) -> Unit | None:
    """`unit` with nothing in place of a header that is missing."""
    body = lexical.without_includes(unit.body, {name})
    kept = unit.kept if os.path.isabs(name) else {**unit.kept, name: "\n"}
    if (body, kept) == (unit.body, unit.kept):
        return None
    heavy = tuple(each for each in unit.heavy if each != name)
    return replace(unit, body=body, kept=kept, heavy=heavy, external=unit.external - {name})


def as_cpp17(unit: Unit, log: str) -> Unit | None:
    """C++20 takes names such as `lerp` and `requires`. A plain slip is not worth a second compile."""
    options, first = unit.request.options, next(iter(diagnostics.errors_in(log)), None)
    if unit.chosen_standard or options.cpp_standard <= 17 or first is None or first.file is None:
        return None
    if diagnostics.missing_header(log):
        return None
    if _IN_ANY_STANDARD.search(first.text) and not _CPP20_KEYWORD.search(lexical.code_of(unit.text)):
        return None
    return replace(unit, request=replace(unit.request, options=replace(options, cpp_standard=17)))


def fewer_errors(log: str, before: str) -> bool:
    """Whether the first error of `before` is gone, and no new one has come."""
    now, then = ([(each.file, each.line, each.text) for each in diagnostics.errors_in(text)] for text in (log, before))
    return bool(now) and then[0] not in now and set(now) < set(then)
