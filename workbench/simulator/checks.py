"""What becomes of a race, an undefined value or a divergent barrier in one launch: the `sim_checks` option."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workbench.errors import DeviceFault, UnsupportedError
from workbench.simulator.faults import Hazard

MEMORY_LIMIT = 2 << 30
MOST_FINDINGS = 8


@dataclass(frozen=True)
class Finding:
    message: str
    line: int | None


class Checks:
    """The costly checks are those of global memory, and of ordering by fences, atomics and mbarriers.

    They give way past `MEMORY_LIMIT`, or once they have taken `most_seconds`.
    """

    def __init__(self, kernel: str, mode: str, most_seconds: float = math.inf) -> None:
        self.mode = mode
        self.enabled = self.costly = mode != "off"
        self.findings: dict[object, Finding] = {}
        self.left_out: str | None = None
        self.seconds = 0.0
        self.explain: Callable[[Hazard], tuple[Hazard, DeviceFault]]  # The running batch sets it.
        self._kernel = kernel
        self._most_seconds = most_seconds
        self._bytes = 0

    def wants(self, subject: object, fatal: bool) -> bool:
        """Whether a hazard would stop the launch or be news."""
        if self.mode == "error" or (fatal and self.mode == "auto"):
            return True
        return self.enabled and subject not in self.findings and len(self.findings) < MOST_FINDINGS

    def report(self, hazard: Hazard) -> None:
        if self.wants(hazard.subject, hazard.fatal):
            shown, error = self.explain(hazard)
            if self.mode == "error" or (hazard.fatal and self.mode == "auto"):
                raise error
            self.findings.setdefault(shown.subject, Finding(str(error), error.line))

    def spend(self, size: int) -> None:
        self._bytes += size
        self.require_room(self._bytes)

    def require_room(self, size: int) -> None:
        if size > MEMORY_LIMIT:
            self.give_way(f"would take over {MEMORY_LIMIT / 2**30:g} GiB of memory")

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        if self.mode != "error":
            self.seconds += time.monotonic() - began
            if self.seconds > self._most_seconds:
                self.give_way("took a quarter of launch_timeout")

    def give_way(self, why: str) -> None:
        if not self.costly:
            return
        what = "the checks of global memory, fences and asynchronous operations"
        if self.mode == "error":
            raise UnsupportedError(
                f'{self._kernel}: {what} {why}, and sim_checks="error" leaves none out. '
                'Use a smaller size, or sim_checks="auto".'
            )
        self.costly = False
        self.left_out = f"{self._kernel}: {what} {why}, and were left out. Check it at a smaller size."
