"""A plain pointer."""

from __future__ import annotations

from dataclasses import dataclass

from workbench.compiler.model import Strided


@dataclass(frozen=True)
class Address:
    size: int = 8
    offset: int = 0  # Bytes past element zero.

    def encode(self, address: int, array: Strided) -> bytes:
        return (address + self.offset).to_bytes(self.size, "little")


POINTER = Address()
