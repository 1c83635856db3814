"""What a function or statement refers to, read from its bytecode."""

from __future__ import annotations

import contextlib
import dis
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def globals_read(code: CodeType) -> list[str]:
    steps = (step for each in _nested(code) for step in dis.get_instructions(each))
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})


def names_bound(code: CodeType) -> set[str]:
    """By a top-level statement."""
    return {step.argval for step in dis.get_instructions(code) if step.opname in ("STORE_NAME", "DELETE_NAME")}


def stores_in_place(code: CodeType) -> bool:
    """Whether it assigns to an item, a slice or an attribute of anything."""
    steps = (step for each in _nested(code) for step in dis.get_instructions(each))
    return any(step.opname in ("STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR") for step in steps)


def last_line(code: CodeType) -> int:
    return max((end or 0 for each in _nested(code) for _, end, _, _ in each.co_positions()), default=0)


def relabelled(code: CodeType, file: str) -> CodeType:
    constants = tuple(relabelled(each, file) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=file, co_consts=constants)


def outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and closure variables that it reads and that exist."""
    scope = function.__globals__
    values = {name: scope[name] for name in globals_read(function.__code__) if name in scope}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # Not assigned yet.
            values[name] = cell.cell_contents
    return values


def cells_named(name: str, functions: Iterable[FunctionType]) -> list[CellType]:
    """The distinct closure variables of that name."""
    pairs = (pair for f in functions for pair in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
    return list({id(cell): cell for known_as, cell in pairs if known_as == name}.values())


def module_members(function: FunctionType) -> Iterator[tuple[ModuleType, str, Any]]:
    """Every `module.name` that the function might spell, with its value."""
    names = sorted({name for each in _nested(function.__code__) for name in each.co_names})
    modules = [value for value in outer_values(function).values() if isinstance(value, ModuleType)]
    for module in modules:
        for name in filter(vars(module).__contains__, names):
            yield module, name, (value := vars(module)[name])
            if isinstance(value, ModuleType) and value not in modules:
                modules.append(value)
