"""`printf`, as the driver supplies it to kernels."""

from __future__ import annotations

import re
import struct

import numpy as np

from workbench.simulator.access import Access
from workbench.simulator.machine.load_store import load, store
from workbench.simulator.machine.threads import Threads
from workbench.simulator.values import UNSIGNED, Array, select, spread

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t|L)?([diouxXcspfFeEgGaA%])")
_INTEGER_BITS = {"hh": 8, "h": 16, None: 32}
_WIDEST_FIELD = 4096


def load_word(threads: Threads, address: Array, size: int, offset: int = 0) -> Array:
    value = load(threads, Access("reads", None, UNSIGNED[size]), address, offset)
    return spread(value, threads.group.size)


def load_string(threads: Threads, row: int, address: int) -> str:
    """Bytes as Latin-1, so that widths count as C counts them."""
    if not address:
        return "(null)"
    one, text = threads.part(np.array([row]), set()), bytearray()
    while byte := load_word(one, np.array([address], np.uint64), 1, len(text))[0]:
        text.append(byte)
    return text.decode("latin-1")


def _hexadecimal(value: float, precision: int | None) -> str:
    text = value.hex()
    if "p" not in text:
        return text
    digits, exponent = text.split("p")
    if precision is None:
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}"
    head, fraction = digits.split("x")
    scaled = round(int(fraction.replace(".", "").ljust(14, "0"), 16) / 16 ** (13 - min(precision, 13)))
    shown = f"{scaled:0{min(precision, 13) + 1}x}".ljust(precision + 1, "0")
    return f"{head}x{shown[0]}{'.' * bool(precision)}{shown[1:]}p{exponent}"


def _integer(flags: str, width: int, precision: int | None, kind: str, value: int) -> str:
    digits = "" if precision == 0 == value else format(abs(value), kind if kind in "oxX" else "d")
    digits = digits.zfill(precision or 0)
    prefix = "-" if value < 0 else next((sign for sign in "+ " if sign in flags and kind in "di"), "")
    if "#" in flags and kind in "xX" and value:
        prefix = "0" + kind
    elif "#" in flags and kind == "o" and not digits.startswith("0"):
        prefix = "0"
    zeros = "0" in flags and "-" not in flags and precision is None
    return prefix + digits.zfill(width - len(prefix) if zeros else 0)


def convert(flags: str, width: int, precision: int | None, length: str | None, kind: str, value: int | str) -> str:
    """One conversion, as C's printf makes it. Numbers come as their bits."""
    if width < 0:
        flags, width = flags + "-", -width
    width = min(width, _WIDEST_FIELD)
    precision = None if precision is None or precision < 0 else min(precision, _WIDEST_FIELD)
    if isinstance(value, str):
        text = value[:precision]
    elif kind == "c":
        text = chr(value & 255)
    elif kind == "p":
        text = f"{value:#x}" if value else "(nil)"
    elif kind in "diouxX":
        bits = _INTEGER_BITS.get(length, 64)
        value %= 1 << bits
        text = _integer(flags, width, precision, kind, value - (value >> bits - 1 << bits if kind in "di" else 0))
    elif kind in "aA":
        text = _hexadecimal(struct.unpack("<d", struct.pack("<Q", value))[0], precision)
        text = text.upper() if kind == "A" else text
    else:
        (number,) = struct.unpack("<d", struct.pack("<Q", value))
        flags = flags if np.isfinite(number) else flags.replace("0", "")
        text = f"%{flags}{width or ''}.{6 if precision is None else precision}{kind}" % number
    return text.ljust(width) if "-" in flags else text.rjust(width)


def _format(threads: Threads, template: str, values: Array) -> tuple[list[str], int]:
    """Each thread's text, and how many arguments it took from the buffer at `values`."""
    size, offset, taken, done = threads.group.size, 0, 0, 0
    fields: list[list[str]] = []

    def take(width: int) -> list[int]:
        nonlocal offset, taken
        offset, taken = -(-offset // width) * width + width, taken + 1
        loaded = load_word(threads, values, width, offset - width)
        return list((loaded.view(np.int32) if width == 4 else loaded).tolist())

    for found in _CONVERSION.finditer(template):
        flags, width, precision, length, kind = found.groups()
        fields.append([template[done : found.start()] + "%" * (kind == "%")] * size)
        done = found.end()
        if kind != "%":
            widths = take(4) if width == "*" else [int(width or 0)] * size
            precisions = take(4) if precision == "*" else [None if precision is None else int(precision or 0)] * size
            items = take(4 if kind in "diouxXc" and length in _INTEGER_BITS else 8)
            strings = {item: row for row, item in enumerate(items) if kind == "s"}
            texts = {item: load_string(threads, row, item) for item, row in strings.items()}
            rows = zip(widths, precisions, items, strict=True)
            fields.append([convert(flags, w, p, length, kind, texts.get(item, item)) for w, p, item in rows])
    return ["".join(row) for row in zip(*fields, [template[done:]] * size, strict=True)], taken


def vprintf(threads: Threads, arguments: tuple[Array, ...]) -> None:
    batch, size = threads.batch, threads.group.size
    console, tally, batch.tally = batch.run.console, batch.tally, None  # The library's own reads are not the kernel's.
    templates, buffers = (load_word(threads, address, 8) for address in arguments[-2:])
    texts, taken = np.full(size, "", object), np.zeros(size, np.uint32)
    for template in () if console.full else np.unique(templates):
        rows = np.flatnonzero(templates == template)
        text = load_string(threads, rows[0], int(template))
        texts[rows], taken[rows] = _format(threads.part(rows, set()), text, select(buffers, rows))
    for row, text in enumerate(texts):
        if console.full:
            console.calls_dropped += size - row
            break
        console.write(text)
    if len(arguments) > 2:
        store(threads, Access("writes", None, UNSIGNED[4]), arguments[0], 0, taken)
    batch.tally = tally
