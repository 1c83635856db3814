"""Notes when a name holds a build that its cell no longer gives, so that `wb.check` does not pass it for the cell's.

A cell is known by its id, where the front end sends one. The names that it would have bound tell the rest.
"""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from workbench.compiler import lexical, symbols
from workbench.errors import CompileError
from workbench.magics.kernel_cell import Family

if TYPE_CHECKING:
    from workbench.runtime import Module

_GLOBAL = re.compile(r"\b_+global_*\b([^;{]*)")
_ATTRIBUTE = re.compile(r"__\w+__\s*\((?:[^()]|\([^()]*\))*\)")
_PLAIN = re.compile(r"^[ \t]*(?:def|void)\s+(\w+)", re.MULTILINE)
_NAME_FLAG = re.compile(r"--name[=\s]+['\"]?(\w+)")
_KERNEL_MAGIC = re.compile(r"^\s*%%?\s*(?:cuda|py)\W?_?k.*", re.MULTILINE | re.IGNORECASE)


class _Running:
    """The cell that the shell is running. `reached` says whether it got as far as a kernel magic."""

    def __init__(self, cell_id: str | None = None) -> None:
        self.cell_id, self.reached = cell_id or None, False


_running = _Running()


def _defined_in(text: str) -> set[str]:
    """The names that the text may be giving to kernels. It need not compile."""
    heads = [_ATTRIBUTE.sub("", head).partition("(")[0] for head in _GLOBAL.findall(lexical.code_of(text))]
    return {name for head in heads for name in re.findall(r"\w+", head)} or set(_PLAIN.findall(text))


def _held(namespace: Mapping[str, Any]) -> dict[str, Module]:
    """By each name that holds it, or one of its kernels, a module that a cell has built."""
    if (runtime := sys.modules.get("workbench.runtime")) is None:
        return {}
    kinds = runtime.Kernel, Family, runtime.Module
    values = {name: value for name, value in [*namespace.items()] if issubclass(type(value), kinds)}
    modules = {name: getattr(value, "module", value) for name, value in values.items()}
    return {name: module for name, module in modules.items() if module.staleness.run is not None}


def _kernel_names(module: Module) -> set[str]:
    return set(map(symbols.bare_name, (*module.kernels, *module.templates)))


def _from_earlier_run(module: Module) -> bool:
    """Of the running cell."""
    run = module.staleness.run
    return run is not _running and _running.cell_id is not None and run.cell_id == _running.cell_id


def _failed(error: BaseException, line: str, text: str, held: Mapping[str, Module], *, by_id: bool = True) -> None:
    what = "failed to compile" if isinstance(error, CompileError | SyntaxError) else "failed before it compiled"
    what = "was stopped before it compiled" if isinstance(error, KeyboardInterrupt) else what
    reason = f"its cell {what}, so this is an earlier build. Mend the cell, and run it again."
    defined, named = _defined_in(text), _NAME_FLAG.findall(line)
    for name, module in held.items():
        stale, own = module.staleness, _kernel_names(module)
        if by_id and _from_earlier_run(module):
            stale.module, stale.kernels = reason, dict.fromkeys(own, reason)
        if name in named and name not in own:
            stale.module = reason
            stale.kernels |= dict.fromkeys(own & defined, reason)
        elif (kernel := name if name in own else name.removesuffix("_")) in own & defined:
            stale.kernels[kernel] = reason
            if not any(other is module and each.removesuffix("_") not in own for each, other in held.items()):
                stale.module = reason  # One with a name of its own is not what this cell would have replaced.


def _built(module: Module, before: Mapping[str, Module], namespace: Mapping[str, Any]) -> None:
    now, defined = _held(namespace), _kernel_names(module)
    module.staleness.run = _running
    for name, earlier in before.items():
        stale = earlier.staleness
        if _from_earlier_run(earlier):
            instead = f" It now has {', '.join(sorted(defined))}." * bool(defined)
            stale.module, stale.kernels = "", {}
            stale.dropped = {
                gone: f"its cell no longer defines {gone}, so this is an earlier build.{instead}"
                for gone in _kernel_names(earlier) - defined
            }
        elif now.get(name) is not earlier:
            stale.module, stale.kernels = "", {each: why for each, why in stale.kernels.items() if each not in defined}


@contextlib.contextmanager
def watching(line: str, text: str, namespace: Mapping[str, Any]) -> Iterator[Callable[[Module], None]]:
    """Surrounds a kernel magic up to where it has bound its names, and gives it a function to call with its module."""
    _running.reached, before = True, _held(namespace)
    try:
        yield lambda module: _built(module, before, namespace)
    except BaseException as error:
        _failed(error, line, text, before)
        raise


def register(shell: Any) -> None:
    def begin(info: Any) -> None:
        global _running
        _running = _Running(getattr(info, "cell_id", None))

    def end(result: Any) -> None:
        """A cell whose magic line is misspelt, moved or gone fails before any magic sees it."""
        error = result and (result.error_before_exec or result.error_in_exec)
        if (
            not error
            or _running.reached
            or not (isinstance(error, SyntaxError) or type(error).__name__ == "UsageError")
        ):
            return
        text, held = result.info.raw_cell or "", _held(shell.user_ns)
        if magic := _KERNEL_MAGIC.search(text):
            _failed(error, magic[0], text, held)
        else:
            _failed(error, "", text, {n: each for n, each in held.items() if _from_earlier_run(each)}, by_id=False)

    shell.events.register("pre_run_cell", begin)
    shell.events.register("post_run_cell", end)
