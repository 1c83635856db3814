import ctypes

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from workbench import compiler
from workbench.compiler.inspect import declared_types, signatures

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


@pytest.mark.parametrize(
    ("space", "name", "bits", "number"),
    [
        ("cutlass", "half_t", "uint16", "float16"),
        ("cutlass", "bfloat16_t", "uint16", "bfloat16"),
        ("cutlass", "float_e4m3_t", "uint8", "float8_e4m3fn"),
        ("c10", "Half", "uint16", "float16"),
        ("c10", "Float8_e5m2", "uint8", "float8_e5m2"),
    ],
)
def test_a_librarys_float_takes_its_dtype_or_its_bits(space, name, bits, number):
    kernel = wb.compile(
        f"namespace {space} {{ struct {name} {{ {bits}_t x; }}; }} using T = {space}::{name};"
        "struct Two { T a[2]; }; __global__ void put(T* y, Two* z, T v) { *y = z->a[1] = v; }"
    )["put"]
    y, z = np.zeros((2, 2), getattr(ml_dtypes, number, number))
    kernel[1, 1](y, z, 1.5)
    assert (y[0], z[1]) == (1.5, 1.5)
    kernel[1, 1](y.view(bits), z.view(bits), (3,))
    assert y.view(bits)[0] == 3
    with pytest.raises(wb.LaunchError, match=f"got a float64 array. Pass .*{number}"):
        kernel[1, 1](np.zeros(2), z, 1)
    assert signatures.parameter_of("y", declared_types.layout_of(f"{space}::{name}*")).dtype.metadata == {
        "wraps": y.dtype
    }


def test_with_cutlass_plain_parameters_cost_no_second_compile(tmp_path, monkeypatch):
    (tmp_path / "cutlass").mkdir()
    (tmp_path / "cutlass/cutlass.h").write_text("namespace cutlass { struct half_t { unsigned short storage; }; }")
    source = """#include <cutlass/cutlass.h>
    struct Pair { int a, b; };
    __global__ void plain(const cutlass::half_t* x, int n) {}
    __global__ void paired(Pair p) {}"""
    module = wb.compile(source, include_dirs=[tmp_path])
    with monkeypatch.context() as patch:
        patch.delattr(signatures, "_describe")
        assert [each.spelling for each in module["plain"].parameters] == ["const cutlass::half_t* x", "int n"]
    assert module["paired"].parameters[0].dtype.names == ("a", "b")
