import pytest

from workbench.compiler.model import Line, Source
from workbench.panels.code import listings
from workbench.panels.code.listings import ARITHMETIC, CONTROL, LABEL, MEMORY, MOVE, NOISE, SPILL, TENSOR


@pytest.mark.parametrize(
    ("language", "text", "kind"),
    [
        ("sass", "@!P0 LDG.E.128 R4, desc[UR4][R2.64]", MEMORY),
        ("sass", "LDGSTS.E.BYPASS.128 [R3], [R4.64]", MEMORY),
        ("sass", "LDGDEPBAR", CONTROL),
        ("sass", "STL.64 [R1+0x8], R4", SPILL),
        ("sass", "HMMA.16816.F32 R4, R8, R12, R4", TENSOR),
        ("sass", "HFMA2.MMA R5, -RZ, RZ, 0, 0", MOVE),
        ("sass", "HFMA2.MMA R5, R1, R2, R3", ARITHMETIC),
        ("sass", "IMAD.MOV.U32 R1, RZ, RZ, 0x4", MOVE),
        ("sass", "IMAD.WIDE R2, R7, 0x4, R2", ARITHMETIC),
        ("sass", "REDUX.SUM UR4, R0", ARITHMETIC),
        ("sass", "NOP", NOISE),
        ("ptx", "ld.param.u32 %r2, [k_param_2];", MOVE),
        ("ptx", "st.local.f32 [%rd1], %f1;", SPILL),
        ("ptx", "wmma.load.a.sync.aligned.row.m16n16k16.f16 {%r1}, [%rd1], %r2;", MEMORY),
        ("ptx", "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {%f1}, {%r1}, {%r2}, {%f2};", TENSOR),
        ("ptx", "@%p1 bra $L__BB0_2;", CONTROL),
    ],
)
def test_instructions_fall_in_their_class(language, text, kind):
    assert listings.assembly_rows([Line(text)], language)[0].kind == kind


def test_a_label_is_noise_unless_something_jumps_to_it():
    lines = [Line(".L_x_1:", kind="label"), Line(".L_x_10:", kind="label"), Line("BRA `(.L_x_10)")]
    assert [row.kind for row in listings.assembly_rows(lines, "sass")] == [NOISE, LABEL, CONTROL]


def test_rows_survive_encoding():
    source = listings.source_rows(Source("a\r\n\n\tb  // \x0c\u2028", first_line=2))
    assert [(row.line, row.text[:5]) for row in source] == [(2, "a"), (3, ""), (4, "    b")]
    rows = [*source, *listings.assembly_rows([Line("EXIT", 4, address=0, live_registers=0)], "sass")]
    assert listings.decode(listings.encode(rows)) == rows
