"""Which version of a kernel compiler is installed, and whether its adapter was written for it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from workbench.compiler.toolchain.wheels import installed
from workbench.errors import UnsupportedError


@dataclass(frozen=True)
class Package:
    """It goes by any of `distributions`, from version `oldest` and below `newest`. Its code also depends on `needs`."""

    name: str  # "Numba"
    label: str  # "numba-cuda", before a version.
    distributions: tuple[str, ...]
    oldest: tuple[int, int]
    newest: tuple[int, int]
    needs: tuple[str, ...] = ()
    disabled_by: str = ""  # A variable of the environment that turns its compiler off.

    @property
    def title(self) -> str:
        return f"{self.label} {installed(*self.distributions)}"

    @property
    def identity(self) -> list[str | None]:
        return [self.title, *map(installed, ("numpy", *self.needs))]

    def require(self) -> None:
        if os.environ.get(self.disabled_by, "0") not in ("", "0"):
            raise UnsupportedError(
                f"{self.disabled_by} turns {self.name}'s compiler off. Unset it, and use device='sim'."
            )
        version = installed(*self.distributions)
        if not self.oldest <= tuple(map(int, re.findall(r"\d+", version or "")[:2])) < self.newest:
            name = next(filter(installed, self.distributions), self.distributions[0])
            wanted = "{}>={}.{},<{}.{}".format(name, *self.oldest, *self.newest)
            raise UnsupportedError(
                f"{self.name} kernels need {wanted}, and {version or 'none'} is installed. Fix: pip install '{wanted}'"
            )
