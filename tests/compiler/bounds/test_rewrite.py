"""What the rewriting makes of PTX that compilers seldom write. `tests/runtime/test_bounds.py` runs the result."""

import pytest

from workbench import ptx
from workbench.compiler.bounds import accesses
from workbench.compiler.bounds.rewrite import GuardSpec, rewrite

HEAD = ".version 8.8\n.target sm_90\n.address_size 64\n"


def kernel(body, before=""):
    return f"""{HEAD}{before}
    .visible .entry k(.param .u64 a, .param .u64 b, .param .u64 n) {{
        .reg .b64 %a, %b, %n, %t, %p;
        .reg .b32 %r<9>;
        .reg .pred %q;
        ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u64 %n, [n];
        {body}
        ret;
    }}"""


def checked_against(body, before=""):
    """For the stores: the arguments by number and the arrays by name; "" is a search of everything."""
    _, tables = rewrite(kernel(body, before), "k.cu", {"k": GuardSpec([(0, 0), (1, 0)], 64)})
    return [site.name for site in tables.sites if site.verb == "writes"]


@pytest.mark.parametrize(
    ("arithmetic", "origins"),
    [
        ("add.s64 %p, %n, %b;", ["1"]),
        ("ld.global.u64 %t, [%a]; add.s64 %p, %b, %t;", ["1"]),
        ("sub.s64 %p, %a, %n;", ["0"]),
        ("add.s64 %t, %a, 15; and.b64 %p, %t, -16;", ["0"]),
        ("and.b64 %t, %a, 15; add.s64 %p, %b, %t;", ["1"]),
        ("selp.b64 %p, %a, 0, %q;", ["0"]),
        ("selp.b64 %p, %a, %b, %q;", ["0", "1"]),
        ("sub.s64 %t, %a, %b; add.s64 %p, %t, %b;", ["0", "1"]),
        ("xor.b64 %t, %a, %b; xor.b64 %p, %t, %b;", ["0", "1"]),
        ("mov.u64 %p, %a; { .reg .b64 %p; mov.u64 %p, %b; }", ["0"]),
        ("mov.u64 %p, %a; again: st.u32 [%t], 0; mov.u64 %t, %p; mov.u64 %p, %b; @%q bra again;", ["0", "1"] * 2),
        ("mov.u64 %p, %n;", [""]),
        ("ld.global.u64 %t, [%b]; xor.b64 %p, %t, %a;", [""]),
        ("selp.b64 %p, %a, %n, %q;", [""]),
        ("mov.u64 %p, %a; @%q ld.global.u64 %p, [%b];", [""]),
        ("ld.global.v2.u64 {%t, %p}, [%b]; sub.s64 %t, %a, %t; add.s64 %p, %p, %t;", [""]),
        ("mov.b64 {%r0, %r1}, %a; shfl.sync.idx.b32 %r0, %r0, 0, 31, -1; mov.b64 %p, {%r0, %r1};", [""]),
    ],
)
def test_an_address_is_traced_only_as_far_as_is_sure(arithmetic, origins):
    assert checked_against(f"{arithmetic} st.u32 [%p], 0;") == origins


def test_a_constant_index_inside_its_array_costs_nothing():
    declared = ".shared .align 4 .b8 tile[16];"
    assert checked_against("st.shared.u32 [tile+12], 0;", declared) == []
    assert checked_against("st.shared.u32 [tile+16], 0;", declared) == ["tile"]


def test_copies_of_a_function_share_its_shared_array():
    function = """.func f(.param .b64 p) {
        .reg .b64 %p; .reg .b32 %v; .shared .align 4 .b8 own[4];
        ld.param.u64 %p, [p]; ld.shared.u32 %v, [own]; st.u32 [%p], %v; ret;
    }"""
    calls = "".join(f"{{ .param .b64 x; st.param.b64 [x], {each}; call f, (x); }}" for each in ("%a", "%b", "%a"))
    assert checked_against(calls, function) == ["0", "1"]
    text, _ = rewrite(kernel(calls, function), "k.cu", {"k": GuardSpec([(0, 0), (1, 0)], 64)})
    assert text.count(".b8 own[4]") == 1


def test_the_guards_own_names_cannot_be_taken_for_a_users():
    module = ptx.parse(rewrite(kernel("st.u32 [%n], 0;"), "k.cu", {"k": GuardSpec([], 64)})[0])
    names = [*module.variables, *module.functions]
    for function in module.functions.values():
        inner = (each for each in function.body.walk() if isinstance(each, ptx.Variable) and each.space != "reg")
        names += [each.name for each in (*function.parameters, *function.results, *inner)]
    assert {name for name in names if not name.startswith("__wb_")} == {"k", "a", "b", "n"}


def spans(text, used=None):
    *_, instruction, _ = ptx.parse(kernel(text)).kernels["k"].instructions()
    return [(each.verb, each.address.offset, each.width) for each in accesses.accesses(instruction, used)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ld.global.nc.L1::no_allocate.v4.f32 {%r0, %r1, %r2, %r3}, [%a+16];", [("reads", 16, 16)]),
        ("st.global.v4.b32 [%a], {_, %r1, %r2, _};", [("writes", 4, 8)]),
        ("red.global.add.noftz.bf16x2 [%a], %r0;", [("updates", 0, 4)]),
        ("atom.global.add.v2.f32 {%r0, %r1}, [%a], {%r0, %r1};", [("updates", 0, 8)]),
        ("cp.async.ca.shared.global.L2::cache_hint [%r0], [%a], 8, %n;", [("reads", 0, 8), ("writes", 0, 8)]),
        ("cp.async.ca.shared.global [%r0], [%a], 16, 4;", [("reads", 0, 4), ("writes", 0, 16)]),
        ("cp.async.bulk.global.shared::cta.bulk_group [%a], [%r0], 64;", [("reads", 0, 64), ("writes", 0, 64)]),
        ("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r0], {%r1};", [("writes", 0, 16)]),
        ("prefetch.global.L2 [%a];", []),
    ],
)
def test_the_bytes_that_an_instruction_touches(text, expected):
    assert spans(text) == [(verb, offset, ptx.Integer(width)) for verb, offset, width in expected]


def test_the_part_of_a_widened_load_that_is_not_wanted_is_not_tested():
    load = "ld.global.v4.f32 {%r0, %r1, %r2, %r3}, [%a];"
    text, _ = rewrite(kernel(f'.pragma "used_bytes_mask 0xfff"; {load}'), "k.cu", {"k": GuardSpec([(0, 0)], 64)})
    assert "%wb_size64, 12;" in text
    assert spans(load, 0xFF0) == [("reads", 4, ptx.Integer(8))]
