import pytest

import workbench as wb
from tests.support.builds import constants, kernel
from workbench import compiler


def test_a_knob_is_a_constant_so_it_leaves_template_parameters_alone():
    head = "template <int N> constexpr int twice = 2 * N; // #if N"
    assert constants(["N", "twice<10>", "sizeof(N)", "X", "ON"], head, knobs={"N": 4, "X": 0.5, "ON": True}) == [
        *(4, 20, 4, 0.5, 1)
    ]


def test_a_knob_that_a_directive_names_is_a_macro():
    head = "#if MODE == 2\n#define PICK 20\n#else\n#define PICK 10\n#endif\n#ifndef SIZE\n#define SIZE 1\n#endif"
    assert constants(["PICK", "SIZE"], head, knobs={"MODE": 2, "SIZE": 7}) == [20, 7]


def test_pragma_unroll_follows_its_knob():
    source = "__global__ void k(float* o, int n) {\n#pragma unroll U\nfor (int i = 0; i < n; i++) o[i] = i; }"
    one, eight = (wb.compile(source, knobs={"U": u}).build.ptx.count("st.global") for u in (1, 8))
    assert one == 1
    assert eight >= 8


@pytest.mark.parametrize(
    ("value", "size"),
    [("double", 8), ("unsigned short", 2), ("__half2", 4), ("uint8_t", 1), ("Mine", 12), ("Row<5>", 20)],
)
def test_a_type_knob_is_an_alias_and_can_name_the_cells_own_types(value, size):
    head = "struct Mine { int a, b, c; };\ntemplate <int N> struct Row { float at[N]; };\n#if 1\nT* nothing();\n#endif"
    assert constants(["sizeof(T)"], head.replace("T* n", "__device__ T* n"), knobs={"T": value}) == [size]


def test_a_knob_can_be_the_cells_own_enumerator_and_lines_stay_right():
    source = "enum class Mode { A, B }; __device__ int first = int(MODE);\n" + kernel("o[0] = nope;")
    with pytest.raises(wb.CompileError, match='line 3: identifier "nope"'):
        wb.compile(source, knobs={"MODE": "Mode::B"})
    assert constants(["int(MODE)"], "enum class Mode { A, B };", knobs={"MODE": "Mode::B"}) == [1]


def test_knobs_can_name_a_headers_types():
    compiler.keep_file("shapes.cuh", "namespace shapes { struct Line { char at[2]; }; struct Cube { char at[8]; }; }")
    knobs = {"A": "shapes::Line", "B": "shapes::Cube"}
    assert constants(["sizeof(A[3])", "sizeof(B*[1])"], '#include "shapes.cuh"', knobs=knobs) == [6, 8]


def test_a_knob_can_name_a_function():
    source = kernel("o[0] = F(o[1]);", "__device__ float halve(float x) { return x / 2; }")
    assert "sin.approx" in wb.compile(source, knobs={"F": "__sinf"}).build.ptx
    assert "0f3F000000" in wb.compile(source, knobs={"F": "halve"}).build.ptx


def test_a_header_sees_the_knobs():
    compiler.keep_file("sees_knob.cuh", "constexpr int AREA = SIDE * SIDE;")
    assert constants(["AREA"], '#include <cmath>\n#include "sees_knob.cuh"', knobs={"SIDE": 3}) == [9]


def test_a_knob_that_a_header_tests_is_a_macro():
    text = "#ifndef SIDE\n#define SIDE 16\n#endif\n#if WIDE\n#define PICK 2\n#else\n#define PICK 1\n#endif"
    compiler.keep_file("tests_knobs.cuh", text)
    assert constants(["SIDE", "PICK"], '#include "tests_knobs.cuh"', knobs={"SIDE": 3, "WIDE": 1}) == [3, 2]


def test_a_header_that_would_override_a_knob_is_refused():
    compiler.keep_file("sets_knob.cuh", "#define SIDE 16\n#define OWN 1\n#undef OWN")
    assert constants(["OWN"], '#include "sets_knob.cuh"', knobs={"OWN": 3}) == [3]
    with pytest.raises(wb.OptionError, match="Knob SIDE is also a macro in sets_knob"):
        wb.compile(kernel("o[0] = SIDE;", '#include "sets_knob.cuh"'), knobs={"SIDE": 3})


def test_a_sum_keeps_its_value_as_a_macro():
    assert constants(["2 * PITCH"], "#if PITCH\n#endif", knobs={"PITCH": "32 + 1"}) == [66]


@pytest.mark.parametrize("head", ["#define B 32", "constexpr int B = 32;", "__device__ void f() { const int B = 2; }"])
def test_a_cell_that_would_override_its_knob_is_refused(head):
    with pytest.raises(wb.OptionError, match="Knob B is also defined on line 1"):
        wb.compile(kernel("o[0] = 1;", head), knobs={"B": 64})


def test_defines_are_macros():
    defines = {"A": 3, "B": None, "TWICE(x)": "(2 * (x))", "OFF": False}
    assert constants(["A", "B", "TWICE(4)", "OFF"], defines=defines) == [3, 1, 8, 0]
    with pytest.raises(wb.OptionError, match="both a knob and a -D"):
        wb.compile(kernel(""), knobs={"A": 1}, defines={"A": 2})


def test_a_knob_that_does_not_compile_is_named():
    with pytest.raises(wb.CompileError, match=r"A knob cannot be declared as `constexpr auto B = 12px;`"):
        wb.compile(kernel("o[0] = B;"), knobs={"B": "12px"})
