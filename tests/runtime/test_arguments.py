"""What is refused before a launch, which needs no device, and what arrives in the kernel."""

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import SAXPY, k

X = np.ones(8, np.float32)


def frozen(array):
    array.flags.writeable = False
    return array


@pytest.fixture(scope="module")
def saxpy():
    return wb.compile(SAXPY)["saxpy"]


def test_a_wrong_dtype_names_the_parameter_and_the_fix(saxpy):
    with pytest.raises(wb.LaunchError) as refused:
        saxpy[1, 8](2.0, np.ones(8), X, 8)
    assert str(refused.value) == "saxpy, argument 2 (const float* x): got a float64 array. Pass x.astype(np.float32)."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2.0, X, X), r"takes 4 arguments, and got 3\. int n is missing"),
        ((2.0, X, X, 8, 8), "takes 4 arguments, and got 5"),
        ((2.0, X, X, 2**31), r"argument 4 \(int n\): 2147483648 is outside the range of int32"),
        ((2.0, X, X, 1.5), "1.5, which is not a whole number"),
        ((2.0, X, X, float("nan")), "nan, which is not a whole number"),
        ((1e39, X, X, 8), r"argument 1 \(float a\): 1e\+39 is too large for float32"),
        (("2", X, X, 8), "got str '2', where it needs a number"),
        ((X, X, X, 8), "got an array, where it needs a number"),
        ((2.0, [1.0], X, 8), r"needs an array.*np\.array\(x"),
        ((2.0, 0, X, 8), "got int 0, where it needs an array"),
        ((2.0, np.ones((4, 2), np.float32).T, X, 8), r"\(const float\* x\): got a transposed or sliced view"),
        ((2.0, X[::2], X, 4), r"np\.ascontiguousarray\(x\)"),
        ((2.0, X.astype(">f4"), X, 8), "got a >f4 array"),
        ((2.0, X.astype(np.complex64), X, 8), "got a complex64 array"),
        ((2.0, X, frozen(X.copy()), 8), r"\(float\* y\): the array is read-only"),
        ((2.0, X, wb.out(8, np.float32), 8), "belongs in a Case"),
    ],
)
def test_refusals(saxpy, arguments, message):
    with pytest.raises(wb.LaunchError, match=message):
        saxpy[1, 8](*arguments)


def test_a_stream_must_be_one(saxpy):
    with pytest.raises(wb.LaunchError, match="stream must be"):
        saxpy[1, 8](2.0, X, X.copy(), 8, stream="default")


def test_overlapping_views_must_keep_their_alignment():
    kernel = wb.compile("__global__ void f(const float* a, float4* b) { b->x = *a; }")["f"]
    x = np.zeros(16, np.float32)
    with pytest.raises(wb.LaunchError, match=r"\(float4\* b\): the array starts 4 bytes past a multiple of 16"):
        kernel[1, 1](x, x[1:5])


def test_scalars_take_the_parameters_type(device):
    kernel = wb.compile("""
        #include <cuda_fp16.h>
        #include <cuda_bf16.h>
        __global__ void f(double* o, float a, signed char b, unsigned long long c, bool d, __half e,
                          __nv_bfloat16 g, short h, double i) {
            o[0] = a; o[1] = b; o[2] = c - 0xfffffffffffffff0ull; o[3] = d;
            o[4] = __half2float(e); o[5] = __bfloat162float(g); o[6] = h; o[7] = i;
        }""")["f"]
    o = np.zeros(8)
    kernel[1, 1](o, 2.0, -128, 2**64 - 1, True, 0.5, ml_dtypes.bfloat16(3), 1e3, np.float32(7))
    assert o.tolist() == [2, -128, 15, 1, 0.5, 3, 1000, 7]


STRUCTS = """
struct Scale { char tag; double factor; int shift[2]; };
struct Span { float* data; int n; };
__global__ void scale(double* o, Scale s, float2 z) { o[0] = s.tag + s.factor * s.shift[1]; o[1] = z.x - z.y; }
__global__ void fill(Span s) { if (threadIdx.x < s.n) s.data[threadIdx.x] = 5; }
"""
SCALE = np.dtype([("t", "i1"), ("f", "f8"), ("s", "i4", 2)], align=True)


@pytest.mark.parametrize(
    "value", [np.array((1, 2.5, (3, 4)), SCALE)[()], (1, 2.5, (3, 4)), {"tag": 1, "factor": 2.5, "shift": [3, 4]}]
)
def test_a_struct_arrives_by_value(device, value):
    o = np.zeros(2)
    wb.compile(STRUCTS)["scale"][1, 1](o, value, 5 + 2j)
    assert o.tolist() == [11, 3]


def test_a_struct_may_point_to_an_array(device):
    x = np.zeros(4, np.float32)
    wb.compile(STRUCTS)["fill"][1, 4]({"data": x, "n": 3})
    assert x.tolist() == [5, 5, 5, 0]


def test_structs_are_checked():
    m = wb.compile(STRUCTS)
    packed = np.zeros((), [("t", "i1"), ("f", "f8"), ("s", "i4", 2)])
    with pytest.raises(wb.LaunchError, match="got a struct laid out as"):
        m["scale"][1, 1](np.zeros(2), packed, 0j)
    with pytest.raises(wb.LaunchError, match=r"field shift\[1\]: 4294967296 is outside"):
        m["scale"][1, 1](np.zeros(2), (1, 2.5, (0, 2**32)), 0j)
    with wb.using(device="sim"), pytest.raises(wb.LaunchError, match="holds a raw address"):
        m["fill"][1, 1]((0xDEAD000, 1))


def test_a_vector_pointer_takes_its_scalars(device):
    x = np.arange(8, dtype=np.float32)
    wb.compile("__global__ void f(float4* v) { v[threadIdx.x].w = -1; }")["f"][1, 2](x)
    assert x.tolist() == [0, 1, 2, -1, 4, 5, 6, -1]


def test_overlapping_host_arrays_alias_on_the_device(device):
    kernel = wb.compile("__global__ void f(volatile int* a, volatile int* b) { a[2] = 7; b[1] = b[0] + 1; }")["f"]
    x = np.zeros(4, np.int32)
    kernel[1, 1](x, x[2:])
    assert x.tolist() == [0, 0, 7, 8]


def test_none_and_empty_arrays_are_accepted(device):
    kernel = wb.compile("__global__ void f(int* o, const float* maybe, float* empty) { *o = maybe ? 1 : 2; }")["f"]
    o = np.zeros(1, np.int32)
    kernel[1, 1](o, None, np.empty(0, np.float32))
    assert o[0] == 2


def test_a_dlpack_host_array_is_written_in_place(device):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    o = np.zeros(1, np.float32)
    k("o[0] = 3;")[1, 1](Foreign(o))
    assert o[0] == 3


@pytest.mark.parametrize(
    ("field", "right", "wrong"),
    [("const float*", "f4", "f8"), ("uint32_t*", "u4", "i8"), ("float4*", "f4", "i4"), ("__half*", "f2", "f4")],
)
def test_a_structs_pointer_field_checks_its_array(field, right, wrong):
    source = f"#include <cuda_fp16.h>\nstruct S {{ {field} p; S* next; }};\n__global__ void f(S s) {{}}"
    launch = wb.compile(source, device="sim")["f"][1, 1]
    launch({"p": np.zeros(4, right), "next": None})
    with pytest.raises(wb.LaunchError, match=f"field p: got an? {np.dtype(wrong)} array"):
        launch({"p": np.zeros(4, wrong), "next": None})
