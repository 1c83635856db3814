"""The output of `printf`."""

from __future__ import annotations

OUTPUT_LIMIT = 1 << 20


class Console:
    """What kernels print, up to the size of the driver's buffer."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self.calls_dropped = 0

    @property
    def full(self) -> bool:
        return self._length >= OUTPUT_LIMIT

    def write(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text) or 1

    def text(self) -> str:
        dropped = f"\n[{self.calls_dropped} more calls of printf left out]\n" if self.calls_dropped else ""
        return "".join(self._pieces).encode("latin-1").decode(errors="replace") + dropped
