import pytest

import workbench as wb
from tests.support.builds import needs_nvcc
from workbench import compiler
from workbench.compiler.toolchain import toolkit

EXTENSION = """#include <torch/extension.h>
#define CHECK(x) TORCH_CHECK(x.is_cuda(), "no")
#define BOTH __host__ __device__
using namespace torch::indexing;
constexpr int TILE = (8 + 8);
const int STEP = sizeof(float);
struct __align__(8) Pair { float a, b; __device__ float sum() const { return a + b; } };
torch::Tensor wrapper(torch::Tensor x);
BOTH float twice(float x) { return 2 * x; }
namespace ours {
inline int cdiv(int a, int b = 1) { return (a + b - 1) / b; }
extern "C" __global__ void __launch_bounds__(64) k(const Pair* x, half* y) {
    y[TILE * STEP] = twice(x->sum());
}
}
torch::Tensor wrapper(torch::Tensor x) {
    CHECK(x);
#ifdef FAST
    AT_DISPATCH_FLOATING_TYPES(x.type(), "}", ([&] { ours::k<<<1, 1>>>(nullptr, nullptr); }));
#endif
    return x;
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("wrapper", &wrapper); }
"""


def test_a_pytorch_extension_shows_its_kernels():
    module = wb.compile(EXTENSION)
    assert module.build.notes == ("The host code uses PyTorch, so it is built when it is first called through m.host.",)
    assert [each.spelling for each in module["k"].parameters] == ["const Pair* x", "__half* y"]
    stores = [line for line in compiler.ptx_listing(module.build, module["k"].entry) if "st.global" in line.text]
    assert [(line.source_line, "+128]" in line.text) for line in stores] == [(13, True)]


def test_host_code_in_the_users_headers_is_left_out_too(tmp_path):
    (tmp_path / "ops.h").write_text("#include <torch/types.h>\ntorch::Tensor op();\nconstexpr int N = 3;")
    (tmp_path / "ops.cu").write_text('#include "ops.h"\n__global__ void k(int* o) { *o = N; }')
    assert list(wb.compile(tmp_path / "ops.cu").kernels) == ["k"]


def test_an_error_in_its_kernel_is_shown_rather_than_the_missing_header():
    with pytest.raises(wb.CompileError, match=r'line 13: identifier "thrice" is undefined'):
        wb.compile(EXTENSION.replace("= twice", "= thrice"))


def test_a_missing_header_of_the_users_is_still_an_error():
    with pytest.raises(wb.CompileError, match=r"settings\.h"):
        wb.compile('#include "settings.h"\n__global__ void k() {}', compiler="nvrtc")


@needs_nvcc
def test_a_program_for_an_older_cuda_shows_its_kernels():
    module = wb.compile("__global__ void k() {}\nint main() { k<<<1, 1>>>(); cudaThreadSynchronize(); }")
    assert list(module.kernels) == ["k"]
    assert ("cudaThreadSynchronize" in module.build.notes[0]) == (
        float(toolkit.nvcc_release(toolkit.find_program("nvcc"))) >= 13
    )
