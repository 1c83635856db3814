"""C++ symbols as the names that people type."""

from __future__ import annotations

import ctypes
import functools
import re
from typing import Any, NamedTuple

from workbench.compiler.knobs import split_values


class Declaration(NamedTuple):
    name: str  # ns::scale<float, 4>
    parameters: tuple[str, ...] | None  # None where the symbol does not say, as for extern "C".


@functools.cache
def _demangler() -> tuple[Any, Any]:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free
    free.argtypes = [ctypes.c_void_p]
    return demangle, free


def demangle(symbol: str) -> str:
    # Relocatable code prefixes what is `static` with a mark of its file.
    mangled = re.sub(r"^__nv_static_\w+?_(?=_Z)", "", symbol)
    if not mangled.startswith("_Z"):
        return symbol
    function, free = _demangler()
    if not (address := function(mangled.encode(), None, None, ctypes.byref(ctypes.c_int()))):
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    free(address)
    return re.sub(r"\(anonymous namespace\)::|_INTERNAL_?\w+::", "", text).replace(" >", ">")


def declaration(symbol: str) -> Declaration:
    text = demangle(symbol)
    if not text.endswith(")"):
        return Declaration(text, None)
    depth = 0
    for opening in reversed(range(len(text))):
        depth += (text[opening] == ")") - (text[opening] == "(")
        if not depth:
            break
    listed = text[opening + 1 : -1]
    types = [re.sub(r"^(.*?) const(?=[*&]|$)", r"const \1", each) for each in split_values(listed) if each]
    # A template's symbol holds its result's type too, and its integer arguments their suffixes.
    name = re.sub(r"\b(\d+)u?l{0,2}\b", r"\1", text[:opening].removeprefix("void "))
    return Declaration(name, tuple(types))


def without_arguments(name: str) -> str:
    return re.split(r"[<(]", name)[0]


def bare_name(name: str) -> str:
    """`scale`, of `ns::scale<float, 4>`."""
    return without_arguments(name).rpartition("::")[2]


def normal(name: str) -> str:
    """Equal for two spellings that differ only in spaces, a leading `&` or `::`, or where `const` stands."""
    name = re.sub(r"(\w+) const\b", r"const \1", name.strip().lstrip("&:"))
    return re.sub(r"\s+", "", re.sub(r"\bunsigned\b(?! (int|char|short|long))", "unsigned int", name))


def shared_symbol(name: str, number: int) -> str:
    """For a Python kernel's shared array, which needs a symbol of its own."""
    return f"{name}__shared{number}"


def array_name(symbol: str) -> str:
    """As it was declared, without the function that it is in."""
    name = demangle(symbol.partition("$__")[0])
    return re.sub(r"__shared\d+$", "", name.rpartition("::")[2] if ")::" in name or symbol.startswith("_ZZ") else name)
