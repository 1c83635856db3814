"""Digests of Python values that are equal across processes, and differ wherever the values may behave differently."""

from __future__ import annotations

import copyreg
import dis
import functools
import hashlib
import io
import os
import random
import sys
import threading
import uuid
import zlib
from collections.abc import Iterator
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from workbench.compiler.frontends.python import bytecode
from workbench.compiler.frontends.python.capture import is_installed
from workbench.compiler.toolchain.toolkit import stamp
from workbench.runtime import ArrayView, Kernel, Module, view_array
from workbench.runtime.interop import Blank, to_host

_ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes)
_NUMBERS = {bool, int, float, complex}
# Their state changes with use, and is no edit.
_STATEFUL = (np.random.Generator, np.random.RandomState, random.Random, type(threading.Lock()), type(threading.RLock()))
_BOOKKEEPING = {
    *("__annotations__", "__builtins__", "__cached__", "__dataclass_fields__", "__dataclass_params__", "__dict__"),
    *("__doc__", "__firstlineno__", "__loader__", "__slotnames__", "__spec__", "__warningregistry__", "__weakref__"),
    *("__file__", "__path__", "__static_attributes__", "_abc_impl"),
}


def digest(*parts: object) -> str:
    """Of plain data."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class Fingerprints:
    """Follows the user's functions, classes and modules to all that they read. Installed ones count by version.

    A string that names a file counts with the file's size and date. A value that cannot be read gets a digest that
    nothing else has, and so do arrays past `most_bytes` in all.
    """

    def __init__(self, most_bytes: int = sys.maxsize) -> None:
        self._bytes_left = most_bytes
        self._seen: dict[int, tuple[Any, str]] = {}  # Holds each value, so that its id is not used again.

    def of(self, value: Any) -> str:
        if type(value) in _ATOMS:
            return digest(*self._atom(value))
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            try:
                found = digest(type(value).__qualname__, self._contents(value))
            except Exception:  # It is any object of the user's.
                found = self._unreadable(value)
            self._seen[id(value)] = value, found
        return self._seen[id(value)][1]

    def _atom(self, value: Any) -> tuple[Any, ...]:
        return value, stamp(value) if isinstance(value, str) and names_file(value) else None

    def _unreadable(self, value: Any) -> str:
        return uuid.uuid4().hex[:16]

    def _release(self, module: str) -> Any:
        package = sys.modules.get(module.partition(".")[0])
        return module, str(vars(package).get("__version__")) if package else ""

    def _all(self, *values: Any) -> list[str]:
        return [self.of(value) for value in values]

    def _contents(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return digest(value) if {*map(type, value)} <= _NUMBERS else self._all(*value)
        if type(value) in (dict, MappingProxyType):
            return self._all(*value, *value.values())
        if type(value) in (set, frozenset):
            return sorted(self._all(*value))
        if isinstance(value, CodeType):  # Without its line numbers, so that a comment is no edit.
            layout = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_exceptiontable
            return value.co_code, value.co_names, value.co_varnames, layout, self.of(value.co_consts)
        if isinstance(value, FunctionType):
            original = getattr(value, "_torchdynamo_orig_callable", None)  # From `torch.compile`.
            return self.of(original) if original else self._function(value)
        if isinstance(value, ModuleType):
            return self._release(value.__name__) if is_installed(value) else self._members(value)
        if isinstance(value, type):
            if is_installed(sys.modules.get(value.__module__)):
                return value.__qualname__, self._release(value.__module__)
            return self.of(value.__bases__), self._members(value)
        return self._instance(value)

    def _members(self, owner: Any) -> list[str]:
        return self._all(*(item for item in vars(owner).items() if item[0] not in _BOOKKEEPING))

    def _function(self, function: FunctionType) -> Any:
        code, home = function.__code__, function.__globals__.get("__name__", "")
        if is_installed(sys.modules.get(home)):
            # A library's decorator keeps the user's function in a closure.
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            return code.co_qualname, self._release(home), self._all(*cells)
        outer = values_read(function)
        imported = list(_imports(code, function.__globals__.get("__package__")))
        return self._all(code, function.__defaults__, function.__kwdefaults__, vars(function), outer, imported)

    def _array(self, view: ArrayView, flat: Any) -> Any:
        """`flat` has its elements on the host, or is None for an output that holds nothing yet."""
        return view.shape, view.strides, str(view.dtype), None if flat is None else zlib.crc32(flat.view(np.uint8).data)

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, Kernel):
            return value.name, self.of(value.module)
        if isinstance(value, Module):
            return value.build.key, sorted(value.globals.assigned.items())
        if isinstance(value, _STATEFUL) or (isinstance(value, io.TextIOBase) and not value.readable()):
            return None
        if isinstance(value, os.PathLike):
            return self.of(os.fspath(value))
        if isinstance(value, staticmethod | classmethod):
            return self.of(value.__func__)
        if isinstance(value, property | functools.cached_property):
            return self.of(value.fget if isinstance(value, property) else value.func)
        if "__wrapped__" in getattr(value, "__dict__", ()) and is_installed(sys.modules.get(kind.__module__)):
            return self._all(kind, value.__wrapped__)
        if not (isinstance(value, np.ndarray) and value.dtype.hasobject) and (view := view_array(value)):
            self._bytes_left -= 0 if isinstance(value, Blank) else view.size * view.dtype.itemsize
            if self._bytes_left < 0:
                raise LookupError("It is too much to read.")
            source = value.pattern if isinstance(value, Blank) else to_host(value)
            return self._array(view, None if source is None else np.ascontiguousarray(source).reshape(-1))
        # Anything else is what pickle would take it apart into.
        parts = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
        if isinstance(parts, str):
            return parts, self._release(getattr(value, "__module__", None) or kind.__module__)
        return self._all(kind, *(list(part) if isinstance(part, Iterator) else part for part in parts))


def values_read(function: FunctionType) -> dict[str, Any]:
    """Its globals and closure, by name. Raises `LookupError` if it may read others too."""
    outer = bytecode.outer_values(function)
    if {"eval", "exec", "globals", "__import__"} & {*bytecode.globals_read(function.__code__)} - outer.keys():
        raise LookupError("Its code does not name what it reads.")
    return outer


def names_file(text: str) -> bool:
    """A bare word is more likely an argument's name."""
    return ("." in text or "/" in text) and os.path.isfile(text)


def _imports(code: CodeType, package: str | None) -> Iterator[ModuleType]:
    """The user's own modules that the code may import as it runs."""
    for name in (step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"):
        for spelled in (name, f"{package}.{name}".rstrip(".")):
            if (module := sys.modules.get(spelled)) and not is_installed(module):
                yield module
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _imports(inner, package)
