"""A launch comes after the work that makes its arrays, and their library hears of what it writes."""

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import DELAY

SOURCE = """
struct Pair { float *in, *out; };
__device__ __noinline__ void put(float* to, float value) { *to = value; }
__global__ void plain(float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
__global__ void atomic(float* x, float* y) { atomicAdd(y + threadIdx.x, x[threadIdx.x]); }
__global__ void staged(float* x, float* y) {
    __shared__ float tile[32];
    put(tile + threadIdx.x, x[threadIdx.x]);
    __syncthreads();
    put(y + threadIdx.x, tile[threadIdx.x ^ 1]);
}
__global__ void fields(Pair p) { p.out[threadIdx.x] = p.in[threadIdx.x]; }
__global__ void hidden(float* x, float* y) {
    __shared__ float* volatile where;
    where = y;
    where[threadIdx.x] = x[threadIdx.x];
}
"""
ROWS = """
template <class T> __global__ void last_row(const T* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[(size_t)(n - 1) * n + i];
}
"""


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def tensor(request):
    import torch

    return lambda **keywords: torch.randn(8, device=request.param, **keywords)


@pytest.mark.needs("torch")
class TestTensorVersions:
    @pytest.mark.parametrize("name", ["plain", "atomic", "staged", "hidden"])
    def test_autograd_objects_to_a_launch_that_overwrote_what_it_saved(self, tensor, name):
        weight, saved = tensor(requires_grad=True), tensor()
        kernel = wb.compile(SOURCE)[name]
        for _ in range(3):  # Later launches may take a fast path.
            loss = (weight * saved).sum()
            kernel[1, 8](tensor(), saved)
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                loss.backward()

    @pytest.mark.parametrize("name", ["plain", "atomic", "staged"])
    def test_an_input_that_is_not_declared_const_is_left_alone(self, tensor, name):
        weight, saved = tensor(requires_grad=True), tensor()
        loss = (weight * saved).sum()
        wb.compile(SOURCE)[name][1, 8](saved, tensor())
        loss.backward()
        assert weight.grad.tolist() == saved.tolist()

    def test_so_is_the_input_of_a_python_kernel_under_debug(self, tensor):
        def first(x, y):
            y[0] = x[0]

        x, y = tensor(), tensor()
        wb.compile(first, debug=True)["first"][1, 1](x, y)
        assert (x._version, y._version) == (0, 1)

    def test_a_view_and_a_structs_fields(self, tensor):
        x, y = tensor(), tensor()
        wb.compile(SOURCE)["fields"][1, 4]({"in": x, "out": y[4:]})
        assert (x._version, y._version) == (0, 1)

    def test_a_python_kernel(self, tensor):
        from numba import cuda

        @cuda.jit
        def double(x, y):
            y[cuda.grid(1)] = 2 * x[cuda.grid(1)]

        x, y = tensor(), tensor()
        wb.compile(double)["double"][1, 8](x, y)
        assert (x._version, y._version) == (0, 1)

    def test_a_check_and_inference_mode_bump_nothing(self, tensor):
        import torch

        x, y, kernel = tensor(), tensor(), wb.compile(SOURCE)["plain"]
        assert wb.check(kernel, wb.Case((x, y), grid=1, block=8, expect={"y": 2 * x})).ok
        assert y._version == 0
        with torch.inference_mode():
            kernel[1, 8](x, z := tensor())
        assert z.tolist() == (2 * x).tolist()


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    return jax


@pytest.mark.needs("jax")
class TestJax:
    @pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
    def test_the_result_is_a_jax_array(self, jax, dtype):
        result = wb.fwt(jax.numpy.array([1, 2, 3, 4], dtype))
        assert isinstance(result, jax.Array)
        assert (result.tolist(), result.dtype.name) == ([10, -2, -4, 0], dtype)

    def test_a_traced_or_deleted_array_is_refused(self, jax):
        with pytest.raises(wb.LaunchError, match=r"outside jax\.jit"):
            jax.jit(wb.fwt)(jax.numpy.ones(4))
        (x := jax.numpy.ones(4)).delete()
        with pytest.raises(wb.LaunchError, match="deleted"):
            wb.fwt(x)

    @pytest.mark.gpu
    @pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
    def test_a_hundred_launches_on_arrays_that_are_still_being_computed(self, jax, dtype):
        import cupy

        n, kind = 4096, {"float32": "float", "bfloat16": "__nv_bfloat16"}[dtype]
        kernel = wb.compile(ROWS, instantiate=f"last_row<{kind}>")["last_row"]
        ones, stream, unready = jax.numpy.ones((n, n), dtype), cupy.cuda.Stream(non_blocking=True), 0

        @jax.jit
        def slow(a, value):
            return jax.lax.fori_loop(0, 20, lambda _, x: x @ a / n, a) * value

        for value in range(1, 101):
            x = slow(ones, value)
            unready += not x.is_ready()
            if value % 4 == 0:
                assert wb.fwt(x)[-1, :2].tolist() == [n * value, 0]
                continue
            y = np.zeros(n, np.float32) if value % 4 == 1 else cupy.empty(n, np.float32)
            kernel[n // 256, 256](x, y, n, stream=stream if value % 4 == 2 else None)
            stream.synchronize()
            assert y.tolist() == [value] * n
        assert unready > 90  # Otherwise this proves nothing.


SLOW_FILL = (
    DELAY
    + """
__global__ void slow_fill(float* x, float value) {
    delay(20000000);
    x[threadIdx.x] = value;
}
"""
)


class OnlyDlpack:
    def __init__(self, array, stream):
        self.array, self.stream, self.__dlpack_device__ = array, stream, array.__dlpack_device__

    def __dlpack__(self, **keywords):
        with self.stream:
            return self.array.__dlpack__(**keywords)


class OnlyInterface:
    def __init__(self, array, stream):
        self.__cuda_array_interface__ = {**array.__cuda_array_interface__, "stream": stream.ptr}


@pytest.mark.gpu
@pytest.mark.parametrize("wrapper", [OnlyDlpack, OnlyInterface])
@pytest.mark.parametrize("explicit", [False, True])
def test_a_launch_waits_for_a_producer_whose_stream_the_caller_cannot_see(wrapper, explicit):
    import cupy

    theirs, ours = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    fill, double = wb.compile(SLOW_FILL)["slow_fill"], wb.compile(SOURCE)["plain"]
    x, y = cupy.zeros(8, np.float32), cupy.zeros(8, np.float32)
    for value in (1, 2, 3):
        cupy.cuda.Device().synchronize()
        fill[1, 8](x, value, stream=theirs)
        double[1, 8](wrapper(x, theirs), y, stream=ours if explicit else None)
        cupy.cuda.Device().synchronize()
        assert y.tolist() == [2 * value] * 8


@pytest.mark.needs("torch")
def test_a_python_kernel_names_the_argument_that_it_cannot_take():
    import torch

    def put(a, x):
        x[0] = a

    with pytest.raises(wb.LaunchError, match=r"put, argument 2 \(x\): got a torch.sparse_coo"):
        wb.compile(put)["put"][1, 1](1, torch.ones(4).to_sparse())
