"""Formats numbers, times and sizes for display."""

from __future__ import annotations

from workbench.measure.records import Size

_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def figure(value: float) -> str:
    """Three significant digits, but whole numbers from a thousand up to ten million, rather than an exponent."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e7 else f"{value:.3g}"


def power(base: int, exponent: int) -> str:
    return f"{base}{str(exponent).translate(_SUPERSCRIPT)}"


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * scale:
            return f"{figure(seconds / scale)} {unit}"
    return f"{figure(seconds * 1e6)} µs"


def milliseconds(seconds: float) -> str:
    return f"{figure(seconds * 1e3)} ms"


def size(value: Size) -> str:
    if value is None:
        return "as given"
    if isinstance(value, tuple):
        return "×".join(map(str, value))
    if isinstance(value, int) and value >= 1024 and value.bit_count() == 1:
        return power(2, value.bit_length() - 1)
    return str(value)


def error(value: float) -> str:
    return "0" if value == 0 else f"{value:.1e}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def change(now: int, before: int) -> str:
    return "" if now == before else f"{now - before:+,}".replace("-", "−")
