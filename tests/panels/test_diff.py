import functools
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.compiler.model import Line
from workbench.panels.code import diff, listings

WORDS = st.lists(st.sampled_from("abcd"), max_size=14)


def longest(old, new):
    @functools.cache
    def length(i, j):
        if not i or not j:
            return 0
        return length(i - 1, j - 1) + 1 if old[i - 1] == new[j - 1] else max(length(i - 1, j), length(i, j - 1))

    return length(len(old), len(new))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(WORDS, WORDS)
def test_the_common_part_is_as_long_as_the_textbook_recurrence_says(old, new):
    pairs = diff.common(old, new)
    assert len(pairs) == longest(old, new)
    assert all(old[i] == new[j] for i, j in pairs)
    assert all(a[0] < b[0] and a[1] < b[1] for a, b in itertools.pairwise(pairs))


def rows(language, *texts):
    return listings.assembly_rows(
        [Line(t, kind="label" if t.endswith(":") else "instruction") for t in texts], language
    )


@settings(derandomize=True, deadline=None)
@given(*[st.lists(st.sampled_from(["FADD R0", "FMUL R0", "EXIT", "NOP"]), max_size=10)] * 2)
def test_both_listings_can_be_read_back_from_the_merged_one(old, new):
    merged = diff.merge(rows("sass", *old), rows("sass", *new))
    assert [row.text for row in merged if row.change != "-"] == new
    assert [row.text for row in merged if row.change != "+" and row.text != "NOP"] == [t for t in old if t != "NOP"]


@pytest.mark.parametrize(
    ("language", "old", "new", "same"),
    [
        ("sass", "@P0 FFMA R2, R4.reuse, UR6, R2", "@P3 FFMA R10, R7, UR4, R9", True),
        ("sass", "BSSY B0, `(.L_x_3)", "BSSY B1, `(.L_x_12)", True),
        ("sass", "@!P0 BRA 0x1f0", "@!P1 BRA 0x2a0", True),
        ("sass", "LDG.E R2, [R2.64+0x10]", "LDG.E R2, [R2.64+0x20]", False),
        ("sass", "FADD R0, R1, R2", "FADD.FTZ R0, R1, R2", False),
        ("sass", "@P0 EXIT", "@!P0 EXIT", False),
        ("sass", "MOV R1, R2", "MOV R1, RZ", False),
        ("ptx", "@%p1 bra $L__BB0_2;", "@%p7 bra $L__BB1_9;", True),
        ("ptx", "ld.param.u64 %rd1, [_Z1kILi4EEvPf_param_0];", "ld.param.u64 %rd9, [_Z1kILi8EEvPf_param_0];", True),
        ("ptx", "ld.param.u64 %rd1, [k_param_0];", "ld.param.u64 %rd1, [k_param_1];", False),
        ("ptx", "shl.b32 %r4, %r3, 8;", "shl.b32 %r4, %r3, 7;", False),
    ],
)
def test_registers_and_addresses_do_not_count_but_all_else_does(language, old, new, same):
    changes = [row.change for row in diff.merge(rows(language, old), rows(language, new))]
    assert changes == ([" "] if same else ["-", "+"])


def test_twenty_thousand_repetitive_lines_give_a_small_diff():
    old = ["FFMA R0, R1, R2, R3", "FADD R0, R1, R2", "LDS R0, [R1]"] * 7000
    new = ["EXIT", *old[:9000], *old[9001:], "EXIT"]
    changes = [row.change for row in diff.merge(rows("sass", *old), rows("sass", *new))]
    assert (changes.count("+"), changes.count("-")) == (2, 1)
