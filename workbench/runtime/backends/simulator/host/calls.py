"""The table of CUDA's functions that the simulator serves."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any, NewType, TypeVar

from workbench.runtime.backends.simulator.host.process import Request, int32

Int = NewType("Int", int)  # An argument of 32 bits. Those typed `int` have 64.
Handler = Callable[[Request], int | None]
F = TypeVar("F", bound=Callable[..., Any])


def serves(*names: str) -> Callable[[F], F]:
    """Marks a method that takes the request, then as many of the function's arguments as it needs.

    It gives the function's result, or None for success.
    """

    def mark(method: F) -> F:
        vars(method)["serves"] = names
        return method

    return mark


def plain_name(name: str) -> str:
    """Without the marks of a version, or of a default stream for each thread."""
    return re.sub(r"(_v\d)?(_pt[sd][zs])?$", "", name)


def handlers(*servers: object) -> dict[str, Handler]:
    def handler(method: Callable[..., int | None]) -> Handler:
        narrow = [each.annotation == "Int" for each in inspect.signature(method).parameters.values()][1:]
        return lambda request: method(
            request, *(int32(word) if short else word for short, word in zip(narrow, request.arguments, strict=False))
        )

    return {
        name: handler(getattr(server, attribute))
        for server in servers
        for attribute, method in vars(type(server)).items()
        for name in getattr(method, "serves", ())
    }
