import numpy as np
import pytest

import workbench as wb
from workbench.compiler.frontends.python.signature import Array, Group, Pointer, Scalar, Signature, declared_from, parse

F4, I4 = np.dtype("f4"), np.dtype("i4")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("float32[::1], int32", Signature((Array(F4, 1, "C"), Scalar(I4)))),
        ("void(f4[:, :], intc)", Signature((Array(F4, 2, "A"), Scalar(I4)))),
        ("(np.float32[::1, :],)", Signature((Array(F4, 2, "F"),))),
        ("const float32[:, :, ::1]", Signature((Array(F4, 3, "C", const=True),))),
        ("float32(float32*, CPointer(int32))", Signature((Pointer(F4), Pointer(I4)), Scalar(F4))),
        ("UniTuple(int32, 2), float32[()]", Signature((Group((Scalar(I4),) * 2), Array(F4, 0, "C")))),
        ("", Signature(())),
    ],
)
def test_the_grammar(text, expected):
    assert parse(text) == expected
    assert parse(str(expected)) == expected


@pytest.mark.parametrize("text", ["void(f8[:, ::1], u1[:], c8, b1)", "int64(int16[::1, :], UniTuple(intp, 3))"])
def test_it_reads_text_as_numba_does(text):
    from numba import types

    assert parse(text) == declared_from(eval(text, dict(vars(types))))


def test_a_tuple_may_mix_kinds_of_type():
    from numba import float32

    assert parse(declared_from((float32[:], np.int32, "bool"))) == parse("float32[:], int32, bool")


def test_a_type_knob_stands_for_a_type():
    assert parse("T[::1], T", {"T": "float"}) == parse("float32[::1], float32")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flaot32[:]", "Did you mean float32"),
        ("int", "no fixed size"),
        ("float32[::2]", "not an array type"),
        ("float32[::1, ::1]", "not an array type"),
        ("float32[:", "cannot be read"),
        ("const int32", "only an array"),
        ("N[:]", "the knob N is 4"),
        ("__import__('os').getcwd()", "is not a type"),
        ("int32, " * 1000, "limit"),
    ],
)
def test_a_bad_signature_is_explained(text, message):
    with pytest.raises(wb.OptionError, match=message):
        parse(text, {"N": 4})
