import numpy as np
import pytest

import workbench as wb
from workbench import compiler
from workbench.panels.code import diff, listings

ADD = "__global__ void add(float* x, float* y) {\n  int i = threadIdx.x;\n  x[i] = x[i] - y[i];\n}\n"
COUNT = "__global__ void count(int* n) { atomicAdd(n, 1); }\n"


def after_edit(before, after, case=None):
    """The panel of a cell that was pinned, edited and run again."""
    first, second = wb.panel(before, case), wb.panel(after, case)
    first.wait()
    first.act("pin")
    second.succeed(first)
    return second.wait()


def changed(kernel, title):
    (pane,) = (pane for pane in kernel.panes if pane.title == title)
    return [(row.change, row.text.split()[0]) for row in listings.decode(pane.rows) if row.change != " "]


def comparisons(payload):
    return {kernel.name: (kernel.panes[0].compared, kernel.note) for kernel in payload.kernels}


@pytest.mark.parametrize("source", [ADD + COUNT, COUNT])
def test_a_new_kernel_is_compared_with_nothing(source):
    compared, note = comparisons(after_edit(wb.compile(ADD), wb.compile(source)))["count"]
    assert (compared, note.startswith("The pinned build has no kernel like count")) == (False, True)


def test_a_renamed_kernel_is_compared_with_itself():
    payload = after_edit(wb.compile(ADD + COUNT), wb.compile(COUNT + ADD.replace("add", "subtract")))
    assert comparisons(payload) == {"count": (True, ""), "subtract": (True, "Compared with the pinned add.")}


@pytest.mark.parametrize("how", ["flag", "source"])
def test_an_instantiation_is_compared_with_itself_though_another_takes_its_name(how):
    source, typed = "template <int V> __global__ void k(int* y) { *y = V; }\n", ["k<N>", "k<2*N>"]
    if how == "source":
        source, typed = source + "".join(f"template __global__ void {each}(int*);\n" for each in typed), []
    panel = wb.panel(wb.compile(source, knobs={"N": [2, 4]}, instantiate=typed))
    slots = [kernel.slot for kernel in panel.wait().kernels]
    panel.act("pin")
    panel.set("knob:N", 4)
    assert comparisons(panel.wait()) == {
        "k<4>": (True, "Compared with the pinned k<2>."),
        "k<8>": (True, "Compared with the pinned k<4>."),
    }
    assert [kernel.slot for kernel in panel.payload.kernels] == slots


def test_pinned_counts_follow_their_lines():
    lines = [
        "__global__ void k(float* y) {",
        "  y[threadIdx.x] = 1;",
        "  __syncthreads();",
        "  y[32 * threadIdx.x] = 2;",
        "}",
    ]
    edited = ["// one", "// two", *lines[:3], lines[4]]
    case = wb.Case((np.zeros(1024, np.float32),), grid=1, block=32)
    figure = after_edit(wb.compile("\n".join(lines)), wb.compile("\n".join(edited)), case).results.figures[0]
    bars = {series.name: {figure.x.labels[mark.x]: mark.y for mark in series.marks} for series in figure.series}
    assert bars == {"k": {"4: global": 1}, "k (pinned)": {"4: global": 1, "old 4: global": 8}}


def test_a_macro_and_a_header_are_named(tmp_path):
    source = '#include "kept.h"\n#include "disk.h"\n__global__ void k(int* y) { *y = A * B * C; }'

    def built(a=2, b=3, c=5):
        compiler.keep_file("kept.h", f"#define B {b}")
        (tmp_path / "disk.h").write_text(f"#define C {c}")
        return wb.compile(source, defines={"A": a}, include_dirs=[tmp_path])

    assert after_edit(built(), built()).pinned == "this build"
    assert after_edit(built(), built(b=7)).pinned == "the earlier kept.h"
    payload = after_edit(built(), built(a=4, c=11))
    assert payload.pinned == "the earlier disk.h, -D A=2"
    assert [change for change, _ in changed(payload.kernels[0], "PTX")] == ["-", "+"]


@pytest.mark.parametrize(
    ("before", "after", "opcodes"),
    [
        ("a - b", "b - a", ("sub.f32", "FADD")),
        ("fmaf(a, b, c)", "fmaf(a, c, b)", ("fma.rn.f32", "FFMA")),
    ],
)
def test_operands_that_change_places_are_a_difference(before, after, opcodes):
    source = "__global__ void k(float* o, volatile float* x) {{\n float a = x[0], b = x[1], c = x[2];\n *o = {};\n}}"
    (kernel,) = after_edit(wb.compile(source.format(before)), wb.compile(source.format(after))).kernels
    for title, opcode in zip(("PTX", "SASS"), opcodes, strict=True):
        assert changed(kernel, title) == [("-", opcode), ("+", opcode)]


def test_arrays_that_change_places_are_a_difference():
    (kernel,) = after_edit(wb.compile(ADD), wb.compile(ADD.replace("x[i] - y[i]", "y[i] - x[i]"))).kernels
    assert ("+", "sub.f32") in changed(kernel, "PTX")
    assert ("+", "FADD") in changed(kernel, "SASS")


@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        ("namespace n { __device__ float a[9], b[9]; } KERNEL { *x = n::EDIT[i]; }", "a", "b"),
        (
            "KERNEL { __shared__ float a[9], b[9]; a[i] = x[0]; b[i] = x[1]; __syncthreads(); *x = EDIT; }",
            "a[0] - b[1]",
            "b[0] - a[1]",
        ),
        (
            "KERNEL { float s = 0, t = 0;\n#pragma unroll 1\n"
            "for (int j = 0; j < i; j++) { float u = EDIT; t = s; s = u + x[j]; } x[0] = s; x[1] = t; }",
            "s - t",
            "t - s",
        ),
    ],
    ids=["variables", "shared arrays", "a loop's variables"],
)
def test_the_ptx_is_not_the_same_where_one_name_has_taken_anothers_place(source, before, after):
    source = source.replace("KERNEL", "__global__ void k(float* x, int i)")
    (kernel,) = after_edit(*(wb.compile(source.replace("EDIT", text)) for text in (before, after))).kernels
    assert {change for change, _ in changed(kernel, "PTX")} == {"-", "+"}


def test_a_shared_array_is_the_same_under_a_templates_other_arguments():
    source = "template <int N> __global__ void k(int* y) { __shared__ int t[9]; t[*y] = 1; __syncthreads(); *y = *t; }"
    (kernel,) = after_edit(*(wb.compile(source, instantiate=[name]) for name in ("k<4>", "k<128>"))).kernels
    assert (kernel.panes[0].compared, changed(kernel, "PTX")) == (True, [])


def merged(kind, before, after):
    rows = ([listings.Row(text, kind) for text in listing.split(";")] for listing in (before, after))
    return [row.change + row.text for row in diff.merge(*rows) if row.change != " "]


def test_a_shuffles_result_in_another_register_is_no_difference():
    listing = "S2R R0, SR_TID.X;S2R R1, SR_TID.Y;IADD3 R2, R0, R1, RZ;SHFL.DOWN PT, R{0}, R2, 0x8;STS [R2], R{0}"
    assert merged(listings.ARITHMETIC, listing.format(0), listing.format(1)) == []


def test_operands_that_change_places_in_a_compilers_ir_are_a_difference():
    listing = "%{0} = tt.load %a;%{1} = tt.load %b;%{2} = arith.subf %{3}, %{4};tt.store %o, %{2}"
    pinned = listing.format(0, 1, 2, 0, 1)
    assert merged(listings.TEXT, pinned, listing.format(5, 6, 7, 5, 6)) == []
    swapped = merged(listings.TEXT, pinned, listing.format(5, 6, 7, 6, 5))
    assert swapped == ["-%2 = arith.subf %0, %1", "+%7 = arith.subf %6, %5"]


def test_deduced_types_are_named_only_where_they_are_the_difference():
    def pinned(*kernels):
        source = "template <class T> __global__ void {}(T* y) {{ *y = 1; }}"
        first, second = (
            wb.panel(wb.compile(source.format(name)), wb.Case((np.zeros(1, dtype),), grid=1, block=1))
            for name, dtype in kernels
        )
        first.act("pin")
        second.succeed(first)
        return second.wait().pinned

    assert pinned(("k", "f4"), ("k", "f8")) == "k<float>"
    assert pinned(("k", "f4"), ("renamed", "f4")) == "the earlier source"
