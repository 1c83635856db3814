import random
import re
import struct

import pytest

import workbench as wb
from workbench import ptx
from workbench.ptx import Address, Float, Group, Integer, Name, Pair, Reference, Vector

HEAD = ".version 8.7\n.target sm_90\n.address_size 64\n"
SAMPLE = (
    HEAD
    + r"""
.extern .func (.param .b32 result) vprintf (.param .b64 format, .param .b64 arguments);
.const .align 4 .b8 TABLE[8] = {1, 2, 255};
.visible .global .attribute(.managed) .align 8 .u64 links[] = {generic(TABLE)+4, helper, 7};
.global .s32 grid[2][3] = {{1}, {-4, 5, 6}};
.global .u8 packed[2] = {0xFF(generic(TABLE)), 0xFF00(TABLE+2)};
.extern .shared .align 16 .b8 dynamic[];
.global .u32 unused;
.func helper() { ret; }
.visible .entry k(.param .u64 .ptr .global .align 16 k_param_0, .param .align 8 .b8 k_param_1[24])
.maxntid 128, 2, 1
{
    .reg .b32 %r<5>, spare; /* a comment; with { in it */
    .loc 1 10 5
    mov.u32 %r1, %tid.x; // ret;
    .loc 2 70 3, function_name $L__info_string0, inlined_at 1 10 5
    .loc 3 9 1, function_name $L__info_string0+4, inlined_at 2 70 3
    { .reg .pred p; @!p atom.shared::cta.add.u32 %r2, [links+-8], 1; }
$L__top:
    .pragma "nounroll";
    .loc 1 0 0
    bra.uni $L__top;
}
.file 1 "/a b/caf\303\251.cu"
.file 2 "outer.h", 0, 0
.file 3 "inner.h"
.section .debug_str { $L__info_string0: .b8 95,0 }
"""
)


def only(text):
    (instruction,) = ptx.parse(f"{HEAD}.entry k() {{ {text} }}").kernels["k"].instructions()
    return instruction


@pytest.mark.parametrize(
    ("text", "operands"),
    [
        ("ret;", ()),
        ("add.s32 a, %r1, -0x10;", (Name("a"), Name("%r1"), Integer(-16))),
        ("mov.b32 a, 010U;", (Name("a"), Integer(8))),
        ("mov.b32 a, ((32-WARP_SZ/2)<<8)|0x1f;", (Name("a"), Integer(0x101F))),
        ("mov.f32 a, -0f3F800000;", (Name("a"), Float(0xBF800000, 32))),
        ("mov.f64 a, 1.5e1;", (Name("a"), Float(struct.unpack("<Q", struct.pack("<d", 15))[0], 64))),
        ("mov.u64 a, table+8;", (Name("a"), Name("table", offset=8))),
        ("ld.v2.f32 {a, _}, [ b + 4*2 ];", (Vector((Name("a"), Name("_"))), Address("b", 8))),
        ("ld.u8 a, [256];", (Name("a"), Address(None, 256))),
        ("setp.lt.and.s32 p|q, a, 1, !r;", (Pair(Name("p"), Name("q")), Name("a"), Integer(1), Name("r", True))),
        ("tex.1d {a}, [t, {x}];", (Vector((Name("a"),)), Address("t", 0, (Vector((Name("x"),)),)))),
        ("call.uni (r),\n f,\n (\n a,\n b\n);", (Group((Name("r"),)), Name("f"), Group((Name("a"), Name("b"))))),
        ("call f, ();", (Name("f"), Group(()))),
    ],
)
def test_operands(text, operands):
    assert only(text).operands == operands


def test_variables():
    variables = ptx.parse(SAMPLE).variables
    assert (variables["TABLE"].size, variables["TABLE"].initialiser) == (8, (Integer(1), Integer(2), Integer(255)))
    assert variables["links"].initialiser == (Reference("TABLE", 4, generic=True), Reference("helper"), Integer(7))
    assert (variables["links"].shape, variables["links"].attributes) == ((3,), ("managed",))
    assert [each.value for each in variables["grid"].initialiser] == [1, 0, 0, -4, 5, 6]
    assert variables["packed"].initialiser == (Reference("TABLE", 0, True, 0xFF), Reference("TABLE", 2, False, 0xFF00))
    assert (variables["dynamic"].size, variables["dynamic"].alignment, variables["dynamic"].linkage) == (
        0,
        16,
        "extern",
    )


def test_functions_scopes_and_spans():
    module = ptx.parse(SAMPLE)
    k = module.kernels["k"]
    assert module.functions["vprintf"].body is None
    assert [(each.size, each.alignment) for each in k.parameters] == [(8, 8), (24, 8)]
    assert k.directives == {"maxntid": (128, 2, 1)}
    kinds = [type(each).__name__ for each in k.body.statements]
    assert kinds == ["Variable", "Variable", "Instruction", "Scope", "Label", "Directive", "Instruction"]
    _, atom = k.body.statements[3].statements
    assert (atom.opcode, atom.modifiers, atom.guard) == ("atom", ("shared::cta", "add", "u32"), Name("p", True))
    assert module.text_of(atom.span) == "@!p atom.shared::cta.add.u32 %r2, [links+-8], 1;"
    assert [module.text_of(span) for span in atom.operand_spans] == ["%r2", "[links+-8]", "1"]
    assert [item.name for item in module.reachable(k)] == ["k", "links", "TABLE", "helper"]


def test_inlined_code_is_traced_back_to_the_source():
    module = ptx.parse(SAMPLE)
    places = [each.location for each in module.kernels["k"].instructions()]
    assert [module.source_line(place, "café.cu") for place in places] == [10, 10, None]
    assert module.source_line(places[1], "outer.h") == 70


def test_an_outline_has_the_same_spans():
    whole, outline = ptx.parse(SAMPLE), ptx.parse(SAMPLE, bodies=False)
    assert [item.span for item in outline.items] == [item.span for item in whole.items]
    assert not list(outline.kernels["k"].instructions())


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "expected .version"),
        (HEAD + ".entry k() {\n add.s32 a, [b;\n}", 5, "expected ']'"),
        (HEAD + ".entry k() {\n add.s32 a, b\n sub.s32 a, b;\n}", 5, "found 'sub.s32'"),
        (HEAD + ".entry k() {\n ret;", 5, "expected '}'"),
        (HEAD + ".global .q32 a;", 4, "unknown type .q32"),
        (HEAD + ".entry k() " + "{" * 999, 4, "nest more than"),
        (HEAD + ".entry k() { mov.b32 a, " + "(" * 999 + "; }", 4, "nests more than"),
    ],
)
def test_errors_name_the_line(text, line, message):
    with pytest.raises(ptx.PtxError, match=re.escape(message)) as caught:
        ptx.parse(text)
    assert caught.value.line == line


def test_damaged_text_parses_or_raises_our_error():
    generator = random.Random(0)
    refused = 0
    for _ in range(1500):
        at = generator.randrange(len(SAMPLE))
        patch = "".join(generator.choices('{}[]();,.:|"-0 x\n', k=generator.randrange(3)))
        try:
            ptx.parse(SAMPLE[:at] + patch + SAMPLE[at + generator.randrange(6) :])
        except ptx.PtxError:
            refused += 1
    assert 500 < refused < 1500


@pytest.mark.parametrize("options", [{"arch": "sm_75"}, {"arch": "sm_120"}, {"arch": "sm_90", "debug": True}])
def test_the_compilers_own_output(options):
    source = """
    #include <cuda_fp16.h>
    __device__ __noinline__ int twice(int x) { return 2 * x; }
    __device__ __noinline__ int half_of(int x) { return x / 2; }
    __device__ int (*choices[2])(int) = {twice, half_of};
    __global__ void k(__half* h, int* o) {
        atomicAdd(h, hexp(h[1]));
        o[0] = choices[o[1]](__shfl_xor_sync(~0u, o[2], 1));
        printf("%d; {", o[0]);
    }"""
    text = wb.compile(source, **options).build.ptx
    module = ptx.parse(text)
    bodies = [module.text_of(f.body.span) for f in module.functions.values() if f.body]
    statements = sum(re.sub(r"//.*", "", body).count(";") for body in bodies)
    walked = {each.span for f in module.functions.values() if f.body for each in f.body.walk()}
    assert sum(module.text[span.end - 1] == ";" for span in walked) == statements > 40
