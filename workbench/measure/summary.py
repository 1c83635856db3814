"""Times and tables as text, for a terminal or a cell's output."""

from __future__ import annotations

from collections.abc import Sequence


def seconds(value: float) -> str:
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{value * scale:.4g} {unit}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned lines, without the columns that are empty in every row."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    padded = ([cell.ljust(max(map(len, column))) for cell in column] for column in columns)
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def status_line(status: str, message: str) -> str:
    return f"{status}: {message.splitlines()[0]}" if message else status
