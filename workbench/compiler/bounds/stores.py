"""Which of a kernel's pointers it can write or read through, whether or not they are declared const."""

from __future__ import annotations

import functools

from workbench import ptx
from workbench.compiler.bounds import accesses, scopes
from workbench.compiler.bounds.message import Verb
from workbench.compiler.bounds.origins import Tracer
from workbench.compiler.bounds.scopes import Names

Place = tuple[int, int]  # A PTX parameter's position, and an offset into it.

_HARMLESS_CALLS = ("vprintf", "__assertfail", "malloc", "free")
_NOT_GLOBAL = ("wgmma", "tcgen05", "mbarrier")
_READ_ONLY = ("tex", "tld4", "suld", *_NOT_GLOBAL)  # As to global memory.


def written(text: str, symbol: str, pointers: tuple[Place, ...]) -> frozenset[Place]:
    """Those of `pointers` that a store in the PTX derives from; all of them if any store cannot be traced."""
    found, complete = traced(text, symbol, pointers)
    return found if complete else frozenset(pointers)


def read(text: str, symbol: str, pointers: tuple[Place, ...]) -> frozenset[Place]:
    """As `written`, for loads."""
    found, complete = traced(text, symbol, pointers, but="writes")
    return found if complete else frozenset(pointers)


@functools.lru_cache(maxsize=256)
def traced(text: str, symbol: str, pointers: tuple[Place, ...], but: Verb = "reads") -> tuple[frozenset[Place], bool]:
    """Those of `pointers` that an access is known to derive from, and whether that accounts for every access.

    Accesses that only do `but` are left out.
    """
    harmless = _READ_ONLY if but == "reads" else _NOT_GLOBAL
    module = ptx.parse(text) if text else None
    if module is None or symbol not in module.kernels:
        return frozenset(), False
    found: set[Place] = set()
    complete = True
    traces = [Tracer(module).kernel(module.kernels[symbol], pointers)]
    for trace in traces:
        assert trace.function.body is not None
        traces += [called for called in dict.fromkeys(trace.calls.values()) if called not in traces]
        for instruction, names in scopes.instructions(trace.function.body, Names.around(module, trace.function)):
            if instruction.opcode == "call" and instruction.span.start not in trace.calls:
                opaque = getattr(instruction.operands[scopes.callee(instruction)], "name", "") not in _HARMLESS_CALLS
            else:
                opaque = bool(accesses.unguardable(instruction)) and instruction.opcode not in harmless
            counted = (a for a in accesses.accesses(instruction) if a.verb != but and a.space in (None, "global"))
            addresses = [trace.of(each.address.base or "", names) for each in counted]
            complete = complete and not opaque and all(address.traced for address in addresses)
            found |= {pointers[int(o.name)] for each in addresses for o in each.origins if o.space == "argument"}
    return frozenset(found), complete
