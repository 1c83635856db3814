import ctypes

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from workbench import compiler

SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
struct Base { char tag; };
struct Node : Base { double weight; Node* next; short grid[2][3]; static constexpr int LIMIT = 3; };
enum class Mode : unsigned char { A = 200 };
struct Bits { int low : 3, high : 5; };
__constant__ float TABLE[2][3];
namespace state { __device__ Node head; }
template <class T>
__global__ void k(const T* __restrict__ x, float4* y, void* raw, Node node, Mode mode, size_t n, bool on, __half h,
                  __nv_bfloat16* b, Bits bits) { printf("%f", TABLE[n][on]); }
"""


class Node(ctypes.Structure):
    _fields_ = (
        ("tag", ctypes.c_byte),
        ("weight", ctypes.c_double),
        ("next", ctypes.c_uint64),
        ("grid", ctypes.c_short * 3 * 2),
    )


@pytest.mark.parametrize("arch", ["sm_90", "sm_120"])
def test_parameters_come_from_the_compiler(arch):
    module = wb.compile(SOURCE, instantiate="k<float>", arch=arch)
    x, y, raw, node, mode, n, on, h, b, bits = module["k"].parameters
    assert (x.spelling, x.kind, x.dtype, x.const) == ("const float* x", "pointer", np.float32, True)
    assert (y.dtype.names, y.alignment, y.const) == (("x", "y", "z", "w"), 16, False)
    assert (raw.spelling, raw.dtype) == ("void* raw", None)
    assert [each.dtype for each in (mode, n, on, h, b)] == [np.uint8, np.uint64, bool, np.float16, ml_dtypes.bfloat16]
    assert (n.spelling, bits.dtype) == ("size_t n", np.dtype("V4"))
    assert node.size == ctypes.sizeof(Node)
    assert {name: field[1] for name, field in node.dtype.fields.items()} == {
        name: getattr(Node, name).offset for name, _ in Node._fields_
    }
    assert node.dtype["grid"] == np.dtype((np.int16, (2, 3)))
    assert node.dtype["next"].metadata == {"pointer": True}

    table, head = compiler.variables(module.build)
    assert (table.name, table.dtype, table.shape, table.size) == ("TABLE", np.float32, (2, 3), 24)
    assert (head.name, head.dtype, head.shape) == ("state::head", node.dtype, ())


@pytest.mark.parametrize("linkage", ["", 'extern "C"'])
def test_types_are_still_known_where_the_debug_build_fails(linkage):
    source = f"""
    #ifdef __CUDACC_DEBUG__
    #error not in a debug build
    #endif
    struct Pair {{ float a, b, c; }};
    {linkage} __global__ void k(const float* __restrict__ x, unsigned n, float4* v, Pair p, T* t) {{}}"""
    x, n, v, p, t = wb.compile(source, knobs={"T": "double"})["k"].parameters
    assert (x.spelling, x.kind, x.dtype, x.const) == ("const float* x", "pointer", np.float32, True)
    assert (n.name, n.dtype, v.alignment, v.dtype.itemsize) == ("n", np.uint32, 16, 16)
    assert (p.name, p.dtype, t.dtype) == ("p", np.dtype("V12"), np.float64)


def test_a_header_edited_after_the_build_lends_it_no_types(tmp_path):
    (tmp_path / "real.h").write_text("typedef float real;")
    (tmp_path / "k.cu").write_text('#include "real.h"\nextern "C" __global__ void k(real* x) {}')
    module = wb.compile(tmp_path / "k.cu")
    (tmp_path / "real.h").write_text("typedef double real;")
    assert module["k"].parameters[0].dtype is None
    assert wb.compile(tmp_path / "k.cu")["k"].parameters[0].dtype == np.float64


def test_knobs_are_not_variables():
    assert compiler.variables(wb.compile("__global__ void k(int* o) { *o = N; }", knobs={"N": 1}).build) == ()
