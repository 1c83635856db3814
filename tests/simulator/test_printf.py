"""The conversions, against the C library's."""

import ctypes
import itertools
import struct

import pytest

from workbench.simulator.execution.printf import convert

VALUES = {
    "diouxX": [0, 1, -1, 255, 70000, -(2**31)],
    "feEgGa": [0.0, -0.0, 1.5, -1e-7, 123456.789, 1e300, float("inf")],
}


def by_libc(template, value):
    text = ctypes.create_string_buffer(512)
    ctypes.CDLL(None).snprintf(text, ctypes.c_size_t(512), template.encode(), value)
    return text.value.decode()


@pytest.mark.parametrize("kind", "".join(VALUES))
def test_conversions_match_libc(kind):
    whole = kind in "diouxX"
    values = next(values for kinds, values in VALUES.items() if kind in kinds)
    flag_sets = ["", "-"] if kind == "a" else ["", "-", "0", "+", " ", "#", "-0", "+0", "#0"]
    lengths = [None, "h", "hh", "ll"] if whole else [None]
    for flags, width, precision, length, value in itertools.product(flag_sets, [0, 12], [None, 0, 3], lengths, values):
        template = f"%{flags}{width or ''}{'' if precision is None else f'.{precision}'}{length or ''}{kind}"
        bits = value if whole else struct.unpack("<Q", struct.pack("<d", value))[0]
        expected = by_libc(template, ctypes.c_longlong(value) if whole else ctypes.c_double(value))
        assert convert(flags, width, precision, length, kind, bits) == expected, (template, value)
