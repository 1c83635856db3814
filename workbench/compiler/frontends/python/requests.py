"""The parts of a request that only Python has: its script, and the signatures that `sig` gives."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.compiler.frontends.python import capture
from workbench.compiler.frontends.python.dialect import Definition, Jitted
from workbench.compiler.frontends.python.script import Script
from workbench.compiler.frontends.python.signature import Declared, declared_from, parse
from workbench.compiler.knobs import Knob
from workbench.compiler.model import Request, Source
from workbench.errors import OptionError

_NAMED = re.compile(r"\s*(\w+)\s*=(.*)", re.DOTALL)


def words_of(knobs: Mapping[str, Knob]) -> list[str]:
    """The values that might name globals."""
    return sorted({value for knob in knobs.values() for value in knob.values if isinstance(value, str)})


def read_function(jitted: Jitted, knobs: Mapping[str, Knob]) -> tuple[Source, Script]:
    function, scope = jitted.function, jitted.function.__globals__
    inputs = {word: scope[word] for word in words_of(knobs) if word in scope}
    current = {name: knob.current for name, knob in knobs.items()}
    script, source = capture.capture({function.__name__: jitted}, scope, inputs, current, function.__code__.co_filename)
    return source, script


def _listed(sig: Any, definitions: Sequence[Definition]) -> Iterable[tuple[str | None, Declared]]:
    """Each signature, with the name of the kernel that it is for, if it has one."""
    if isinstance(sig, Mapping):
        yield from ((name, each) for name, given in sig.items() for _, each in _listed(given, definitions))
        return
    several = isinstance(sig, list) and not _lists_parameters(sig, definitions)
    for each in map(declared_from, sig if several else [] if sig is None else [sig]):
        named = _NAMED.fullmatch(each) if isinstance(each, str) else None
        yield (named[1], named[2]) if named else (None, each)


def _lists_parameters(sig: list[Any], definitions: Sequence[Definition]) -> bool:
    """A list is of signatures, as in Numba, unless it can only be one type for each parameter."""
    counts = {len(each.parameters) for each in definitions}
    texts = (re.sub(r"\[.*?\]", "", str(each)) for each in sig if isinstance(each, str))
    whole = any(isinstance(each, tuple | list) or hasattr(each, "return_type") for each in sig)
    return len(sig) in counts and 1 not in counts and not whole and not any(re.search("[,=(]", text) for text in texts)


def with_signatures(request: Request, sig: Any, *, complete: bool = True) -> Request:
    """`sig` replaces the decorators' signatures. One with no name is for every kernel that it fits.

    Unless the script is `complete`, one that fits no kernel may be for a kernel that is still to come.
    """
    if request.instantiate:
        raise OptionError("instantiate is for C++ templates. A Python kernel's types come from sig.")
    script, knobs = request.script, request.knobs
    candidates = script.kernels or script.definitions
    named: dict[str, list[Declared]] = {}
    unnamed: dict[str, list[Declared]] = {}
    for name, declared in _listed(sig, candidates):
        count = len(parse(declared, knobs).parameters)
        fitting = [each for each in candidates if each.name == name or (name is None and len(each.parameters) == count)]
        if not fitting and complete:
            raise OptionError(_mismatch(name, declared, count, candidates))
        for each in fitting:
            (named if name else unnamed).setdefault(each.name, []).append(declared)
    definitions = []
    for each in script.definitions:
        signatures = tuple(named.get(each.name) or unnamed.get(each.name) or each.signatures)
        for signature in (parse(declared, knobs) for declared in signatures):
            if len(signature.parameters) != len(each.parameters):
                raise OptionError(_mismatch(None, signature, len(signature.parameters), [each]))
            if signature.result is not None and not each.device:
                raise OptionError(
                    f"sig {str(signature)!r}: {each.name} is a kernel, and returns nothing. "
                    "A device function is built by wb.compile_all(..., device=True)."
                )
        definitions.append(replace(each, signatures=signatures))
    return replace(request, script=replace(script, definitions=tuple(definitions)))


def for_linking(request: Request, sig: Any, device: bool, abi: str | None) -> Request:
    """A device function has the C ABI unless `abi` says otherwise; a kernel has its compiler's own."""
    (definition,) = request.script.definitions
    name, own = definition.name, definition.dialect.abi
    if abi not in (None, "c", "numba"):
        raise OptionError(f"abi cannot be {abi!r}. Give 'c' or 'numba'.")
    if abi not in (None, "c") and not own.own_call_abi:
        raise OptionError(f"abi cannot be {abi!r} for {name}, which is {own.name}'s. Leave it out, or give 'c'.")
    if device or definition.device:
        definition = replace(definition, device=True, abi=abi or "c")
    elif request.forceinline or (abi == "c" and own.own_call_abi):
        asked = "forceinline" if request.forceinline else "abi='c'"
        raise OptionError(f"{asked} is for device functions, and {name} is a kernel. Add device=True.")
    request = with_signatures(replace(request, script=replace(request.script, definitions=(definition,))), sig)
    if len(request.script.definitions[0].signatures) > 1:
        raise OptionError(f"compile_all builds {name} for one signature, and it has several. Choose one with sig=.")
    return request


def _mismatch(name: str | None, declared: Declared, count: int, candidates: Sequence[Definition]) -> str:
    names = [each.name for each in candidates]
    if name is not None:
        guess = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, names, n=1))
        return f"sig: there is no kernel {name!r}.{guess} The kernels are: {', '.join(names) or 'none'}."
    takes = "; ".join(f"{each.name}({', '.join(each.parameters)}) takes {len(each.parameters)}" for each in candidates)
    return f"sig {str(declared)!r} has {count} type{'s' * (count != 1)}, and {takes or 'there is no kernel'}."
