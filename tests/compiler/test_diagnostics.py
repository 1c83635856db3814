import pytest

import workbench as wb
from tests.support.builds import kernel, needs_nvcc
from workbench import compiler


def failure(text, **keywords):
    with pytest.raises(wb.CompileError) as caught:
        wb.compile(compiler.Source(text, first_line=2), **keywords)
    return caught.value


@pytest.mark.parametrize("tool", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)])
def test_the_users_line_is_shown_with_a_caret(tool):
    error = failure(
        "#include <cmath>\n\n\n\n__global__ void k(float* o) {\n  o[B] = nope;\n}", knobs={"B": 1}, compiler=tool
    )
    assert error.line == 7
    assert str(error).split("\n") == [
        'cell.cu, line 7: identifier "nope" is undefined',
        "    7 |   o[B] = nope;",
        "      |          ^",
    ]
    assert "nope" in error.log


def test_an_error_in_a_header_names_both_places():
    compiler.keep_file("broken.cuh", "template <class T>\n__device__ T first(T x) { return x.first; }")
    error = failure('#include "broken.cuh"\n__global__ void k(float* o) {\no[0] = first(o[1]); }')
    assert "broken.cuh, line 2: expression must have class type" in str(error)
    assert "    4 | o[0] = first(o[1]); }" in str(error)
    assert error.line == 4


def test_a_missing_brace_points_at_the_last_line():
    assert failure("__global__ void k() {\n  int x;\n\n").line == 3


def test_many_errors_are_cut_short():
    error = failure(kernel("".join(f"\no[0] = nope{i};" for i in range(30))))
    assert "and 25 more" in str(error)
    assert "nope29" in error.log


@pytest.mark.parametrize(
    ("text", "keywords", "fix"),
    [
        (kernel('asm("wgmma.fence.sync.aligned;");'), {"arch": "sm_90"}, "--arch sm_90a"),
        (kernel('asm("cp.async.commit_group;");'), {"arch": "sm_75"}, "--arch sm_80"),
        (kernel("o[0] = f();", "__device__ float f();"), {}, "--link"),
        (kernel("__shared__ float s[20000]; s[threadIdx.x] = 1; o[0] = s[9];"), {}, "extern __shared__"),
        (kernel("", '#include "nowhere.h"'), {"compiler": "nvrtc"}, "-I or include_dirs"),
        (kernel("", "void host() {}"), {"compiler": "nvrtc"}, "Set compiler to auto"),
        ("__global__ void k(half* o) {}", {}, "#include <cuda_fp16.h>"),
        (kernel(""), {"instantiate": "nope<1>"}, "nope<1> cannot be instantiated"),
    ],
)
def test_the_message_names_the_fix(text, keywords, fix):
    assert fix in str(failure(text, **keywords))


def test_an_assembler_error_is_traced_to_its_line():
    assert failure('__global__ void k() {\n\n  asm("no such [instruction;");\n}').line == 4


@pytest.mark.parametrize(("arch", "fix"), [("sm_30", "older toolkit"), ("sm_990", "--upgrade"), ("sm_80a", "sm_90a")])
def test_an_arch_that_the_compiler_lacks(arch, fix):
    with pytest.raises(wb.OptionError, match=f"cannot build for {arch}.*{fix}"):
        wb.compile(kernel(""), arch=arch)


def test_a_note_does_not_repeat_the_line():
    error = failure(kernel('static_assert(1 > 2, "no");'))
    assert str(error).count("static_assert(") == 1
