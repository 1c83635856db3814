"""What reaches the kernel, by each of the ways to launch it."""

import numpy as np
import pytest

import workbench as wb
from tests.support.mockgpu import driver

pytestmark = pytest.mark.mockgpu

# Neighbours differ in size, so that a wrong width, sign or offset moves some value.
ECHO = """
#include <cuda_fp16.h>
struct Span { short step; const int* data; };
__global__ void scalars(signed char a, double b, unsigned short c, long long d, bool e, float f, unsigned char g,
                        unsigned h, short i, unsigned long long j, __half k, int l, double* o) {
    const double got[] = {double(a), b, double(c), double(d), double(e), f, double(g),
                          double(h), double(i), double(j), __half2float(k), double(l)};
    for (int n = 0; n < 12; ++n) o[n] = got[n];
}
__global__ void pick(char skip, Span span, int* o) { *o = span.data[skip + span.step]; }
__global__ void shape(int* o) {
    unsigned shared;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
    const unsigned got[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z, shared};
    for (int n = 0; n < 7; ++n) o[n] = got[n];
}
"""

VALUES = [
    (-128, 0.1, 65535, -(2**53), True, 2.5, 255, 2**32 - 1, -32768, 2**63, 0.25, -(2**31)),
    (127, -1e300, 40000, 2**40 + 1, False, -(2.0**100), 128, 2**31, 32767, 2**64 - 2**11, -3.0, 2**31 - 1),
    (-1, 3.0, 1, -1, True, 0.5, 1, 1, -1, 1, 1024.0, -1),
]


@pytest.fixture(scope="module")
def echo():
    return wb.compile(ECHO)


@pytest.fixture(params=["host", "device"])
def xp(request, cp):
    return np if request.param == "host" else cp


def test_every_scalar_type_arrives_at_its_extremes(echo, xp):
    launch, outputs = echo["scalars"][1, 1], [xp.zeros(12) for _ in VALUES]
    for values, o in zip(VALUES, outputs, strict=True):
        launch(*values, o)
    assert [tuple(o.tolist()) for o in outputs] == VALUES


def test_a_repeated_launch_is_one_call_to_the_driver(echo, cp):
    """A short cut that cannot pack its arguments falls back on the checked path, and so still gives right answers."""
    launch, o = echo["scalars"][1, 1], cp.zeros(12)
    launch(*VALUES[0], o)
    before = driver.thread.calls
    for values in VALUES:
        launch(*values, o)
    assert driver.thread.calls - before == len(VALUES)


def test_a_pointer_inside_a_struct_keeps_its_views_offset(echo, xp):
    data, o = xp.arange(100, 110, dtype=np.int32), xp.zeros(2, np.int32)
    echo["pick"][1, 1](1, {"step": 2, "data": data[4:]}, o[1:])
    assert o.tolist() == [0, 107]


@pytest.mark.parametrize("more", [{}, {"cluster": (2, 1, 1)}], ids=["plain", "with attributes"])
def test_the_shape_arrives_axis_by_axis(echo, xp, more):
    o = xp.zeros(7, np.int32)
    echo["shape"][(4, 3, 2), (5, 6, 7)](o, shared=50_000, **more)
    assert o.tolist() == [4, 3, 2, 5, 6, 7, 50_000]
