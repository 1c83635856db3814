"""A C++ kernel template as a generic kernel: its template arguments are deduced from those of a launch."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from workbench.compiler import symbols
from workbench.compiler.cpp import templates
from workbench.compiler.cpp.templates import Head, TemplateParameter
from workbench.compiler.frontends.frontend import Generic
from workbench.compiler.knobs import ELEMENT_TYPES
from workbench.compiler.model import Build, Parameter, Request, Source, Strided
from workbench.compiler.toolchain.entries import how_to_instantiate
from workbench.errors import CompileError, LaunchError, describe_value, wrong_count

# A template does arithmetic on its type, which `float2` has none of.
_TYPES = ELEMENT_TYPES | {"complex64": "cuda::std::complex<float>", "complex128": "cuda::std::complex<double>"}


class Template(Generic):
    """Its types are the name of an instantiation, as `instantiate` takes it.

    A template parameter is deduced from the first of these that there is: the arrays given for `T*`, a NumPy scalar
    given for `T`, the knob of its name, its default, and a Python number given for `T`.
    """

    is_template = True

    def __init__(self, head: Head, knobs: Collection[str]) -> None:
        self._head, self._knobs = head, knobs
        self.name, self.parameters = head.name, tuple(each.name for each in head.parameters)

    @property
    def deducible(self) -> bool:
        known = {*self._knobs, *(each.type for each in self._head.parameters)}
        return all(each.name in known or each.default is not None for each in self._head.template_parameters)

    def applies_to(self, build: Build) -> bool:
        return self.name in build.types or self.name in build.waiting

    def alone(self, request: Request) -> tuple[Source, Any]:
        raise CompileError(
            f"{self.name} is built from C++ source. To change its knobs or options, use .module.rebuild."
        )

    def types_for(self, arguments: Sequence[Any], bind: Callable[[Sequence[Parameter]], object]) -> str:
        if len(arguments) != len(self.parameters):
            raise wrong_count(self.name, self.parameters, len(arguments))
        declared = self._head.template_parameters
        found = [self._deduce(each, arguments) for each in declared]
        while found and found[-1] is None:
            found.pop()
        spelled: dict[str | int, str] = {}
        for number, (parameter, deduced) in enumerate(zip(declared, found, strict=False)):
            # C++ cannot skip a default in the middle, so it is written out, with the earlier arguments in it.
            default = re.sub(r"(?<![:\w])\w+", lambda word: spelled.get(word[0], word[0]), parameter.default or "")
            spelled[parameter.name or number] = deduced or default
        return f"{self.name}<{', '.join(spelled.values())}>"

    def _deduce(self, wanted: TemplateParameter, arguments: Sequence[Any]) -> str | None:
        """None leaves it to its default."""
        given = [pair for pair in zip(self._head.parameters, arguments, strict=True) if pair[0].type == wanted.name]
        arrays = {each.name: value.dtype for each, value in given if each.pointer and isinstance(value, Strided)}
        scalars = {each.name: value.dtype for each, value in given if not each.pointer and hasattr(value, "itemsize")}
        if dtypes := arrays or scalars:
            return self._common(wanted.name, dtypes)
        if wanted.name in self._knobs:
            return wanted.name
        if wanted.default is not None:
            return None
        if numbers := [value for each, value in given if not each.pointer and isinstance(value, int | float)]:
            return _literal_type(numbers)
        (parameter, value), *_ = given
        got = "an array" if isinstance(value, Strided) else describe_value(value)
        raise LaunchError(
            f"{self.name}: {wanted.name} cannot be deduced, as {parameter.name} got {got} where it needs "
            f"{'an array' if parameter.pointer else 'a number'}."
        )

    def _common(self, parameter: str, dtypes: dict[str, Any]) -> str:
        (first, dtype), *others = dtypes.items()
        for name, other in others:
            if other != dtype:
                raise LaunchError(
                    f"{self.name}: {first} is {dtype} and {name} is {other}, but both are declared with {parameter}. "
                    "Convert one, or give each a template parameter of its own."
                )
        if dtype.name not in _TYPES or not dtype.isnative:
            raise LaunchError(
                f"{self.name}: {first} is {dtype}, for which no C++ type is known, so it needs an instantiation. "
                + how_to_instantiate(f"{self.name}<...>")
            )
        return _TYPES[dtype.name]


def _literal_type(numbers: Sequence[int | float]) -> str:
    """What C++ would deduce from them as literals."""
    if any(isinstance(each, float) for each in numbers):
        return "double"
    if all(isinstance(each, bool) for each in numbers):
        return "bool"
    if all(-(2**31) <= each < 2**31 for each in numbers):
        return "int"
    return "long long" if max(numbers) < 2**63 else "unsigned long long"


def deducible(request: Request) -> list[Template]:
    """The templates whose arguments a launch can give, and that `instantiate` does not name."""
    named = {symbols.bare_name(each).strip() for each in request.instantiate}
    heads = templates.heads(request.source.text) if request.script is None and not request.compiled else ()
    found = [Template(head, request.knobs) for head in heads if symbols.bare_name(head.name) not in named]
    return [template for template in found if template.deducible]
