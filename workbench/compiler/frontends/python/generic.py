"""Chooses the types that a Python kernel is built for, from its arguments and any declared signatures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.compiler.frontends.frontend import Generic
from workbench.compiler.frontends.python.dialect import Definition
from workbench.compiler.frontends.python.signature import Signature, parse
from workbench.compiler.model import KnobValue, Parameter, Request, Source
from workbench.errors import LaunchError, wrong_count


class PythonKernel(Generic):
    def __init__(self, definition: Definition, knobs: Mapping[str, KnobValue]) -> None:
        self.name, self.parameters = definition.name, definition.parameters
        self.called_with_shape = definition.dialect.called_with_shape
        self._definition, self._abi = definition, definition.dialect.abi
        self._declared = [parse(each, knobs) for each in definition.signatures]

    def types_for(self, arguments: Sequence[Any], bind: Callable[[Sequence[Parameter]], object]) -> Signature:
        """Declared types are binding: the signature that the arguments have, else the first that takes them."""
        if len(self._declared) == 1:
            return self._abi.widened(self._declared[0], arguments)
        exact = self._signature(arguments)
        if not self._declared or exact in self._declared:
            return exact
        refusals = []
        for signature in self._declared:
            try:
                bind(self._definition.typed(signature))
                return self._abi.widened(signature, arguments)
            except LaunchError as error:
                refusals.append(str(error))
        raise LaunchError("\n".join([f"No signature of {self.name} takes ({exact}).", *refusals]))

    def _signature(self, arguments: Sequence[Any]) -> Signature:
        if len(arguments) != len(self.parameters):
            raise wrong_count(self.name, self.parameters, len(arguments))
        types = []
        for number, (name, value) in enumerate(zip(self.parameters, arguments, strict=True), 1):
            try:
                types.append(self._abi.type_of(name, value, self._definition.narrow))
            except LaunchError as error:
                raise LaunchError(f"{self.name}, argument {number} ({name}): {error}") from None
        return Signature(tuple(types))

    def alone(self, request: Request) -> tuple[Source, Any]:
        learnt = request.types.get(self.name)
        signatures = self._definition.signatures or ((learnt.narrow(),) if learnt else ())
        definitions, links = (replace(self._definition, signatures=signatures),), (*request.script.links, *request.link)
        return request.source, replace(request.script, definitions=definitions, links=links)
