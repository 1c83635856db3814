"""What goes into a kernel's parameter once an array has been given its place on the device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from workbench.compiler.model import Strided


class Relocation(Protocol):
    """Picklable, since it travels to the process that launches. An address means nothing in any other."""

    @property
    def size(self) -> int:
        """How many bytes `encode` gives."""

    def encode(self, address: int, array: Strided) -> bytes:
        """The parameter's bytes, for an array whose element zero is at `address`. The device is current."""


@dataclass(frozen=True)
class Relocated:
    """An argument that is worked out from an array's address. It fills a by-value parameter of the same size."""

    array: Any
    relocation: Relocation


@dataclass(frozen=True)
class Named:
    """Stands for what `make` gives for the argument of a case that has this name."""

    name: str
    make: Callable[[Any], Relocated]
