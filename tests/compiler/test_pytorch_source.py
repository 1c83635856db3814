"""Source written for PyTorch's `load_inline` gives its kernels without its host code."""

import numpy as np
import pytest

import workbench as wb
from tests.support.builds import needs_nvcc
from workbench.compiler import Source, lexical
from workbench.compiler.cpp import includes, unit
from workbench.compiler.toolchain import host_code, translate

NEGATE = """
__global__ void negate(float* y) { y[threadIdx.x] = std::max(-y[threadIdx.x], std::numeric_limits<float>::lowest()); }
std::vector<torch::Tensor> run(torch::Tensor t) { negate<<<1, 32>>>(t.data_ptr<float>()); return {t}; }
"""
DISPATCHED = """
constexpr int WIDTH = 4;
template <typename scalar_t> __global__ void twice(scalar_t* y) { y[threadIdx.x] *= 2; }
template <int N> __global__ void fill(int* y) { *y = N; }
template <int N> __global__ void local(int* y) { *y = N; }
void run(at::Tensor t) {
    AT_DISPATCH_FLOATING_TYPES(t.scalar_type(), "run", [&] { twice<scalar_t><<<1, 32>>>(t.data_ptr<scalar_t>()); });
    constexpr int depth = 2;
    fill<WIDTH><<<1, 1>>>(nullptr);
    local<depth><<<1, 1>>>(nullptr);
}
"""
OWN_TYPES = """#include <torch/extension.h>
using real = at::Half;
__global__ void halve(real* y, at::Half by) { y[threadIdx.x] = y[threadIdx.x] / by; }
template <typename scalar_t>
__global__ void first(torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits> x) { x[0][1] = 7; }
void run(torch::Tensor t) {
    AT_DISPATCH_FLOATING_TYPES(t.scalar_type(), "run", [&] {
        first<<<1, 1>>>(t.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>());
    });
}
"""


@pytest.mark.parametrize(
    ("text", "uses"),
    [
        ("torch::Tensor f();", True),
        ("using namespace at;", True),
        ("#include <ATen/ATen.h>", True),
        ("namespace at { int x; } int y = at::x;", False),
        ('int y = v.at(1) + ours::at::x; // torch::Tensor\nauto s = "c10::Half";', False),
    ],
)
def test_what_counts_as_pytorch(text, uses):
    assert host_code.uses_pytorch(lexical.code_of(text)) == uses


@pytest.mark.parametrize("head", ["", "#include <torch/extension.h>\n#include <vector>\n#include <iostream>"])
def test_nvrtc_alone_builds_the_kernels(head):
    module = wb.compile(head + NEGATE)
    assert (module.build.notes, module.build.compiler[:5]) == ((host_code.FOR_PYTORCH,), "NVRTC")
    module["negate"][1, 2](y := np.ones(2, np.float32))
    assert y.tolist() == [-1, -1]


def test_templates_get_the_types_that_the_host_code_would_give_and_can_take_others():
    module = wb.compile(DISPATCHED)
    assert sorted(entry.name for entry in module.build.entries) == ["fill<4>", "twice<float>"]
    assert module.build.templates == ("local",)
    module["twice"][1, 2](y := np.ones(2, np.int16))
    assert y.tolist() == [2, 2]


@needs_nvcc
def test_pytorch_under_an_if_leaves_the_host_code_in():
    source = "#ifdef EXTENSION\n#include <torch/extension.h>\n#endif\ntemplate <int N> __global__ void k() {}\n"
    assert list(wb.compile(source + "int main() { const int n = 3; k<n><<<1, 1>>>(); }").kernels) == ["k<3>"]


@needs_nvcc
@pytest.mark.needs("torch")
def test_kernels_that_take_pytorchs_types():
    module = wb.compile(OWN_TYPES)
    assert not any("TensorBody.h" in stamp[0] for stamp in module.build.dependencies)
    module["halve"][1, 2](y := np.ones(2, np.float16), 4)
    module["first"][1, 1]({"data_": (x := np.zeros((2, 2), np.float32)), "sizes_": (2, 2), "strides_": (2, 1)})
    assert (y.tolist(), x[0, 1]) == ([0.25, 0.25], 7)


@needs_nvcc
@pytest.mark.needs("torch")
def test_pytorchs_device_headers_are_read_only_if_they_are_needed():
    source = "#include <ATen/cuda/DeviceUtils.cuh>\n__global__ void k(float* y) { *y = LOADED; }"
    assert wb.compile(source, defines={"LOADED": 1}).build.compiler.startswith("NVRTC")
    assert "shfl" in wb.compile(source, defines={"LOADED": "WARP_SHFL_DOWN(*y, 1)"}).build.ptx


def test_without_pytorch_the_type_that_needs_it_is_named(monkeypatch):
    prepared = unit.prepare(wb.compile("").build.request.for_linked(Source(OWN_TYPES)))
    monkeypatch.setattr(includes, "package_directory", lambda *parts: None)
    with pytest.raises(wb.CompileError, match="uses at::Half, which is PyTorch's, and PyTorch is not installed"):
        translate.translate(prepared, "cubin")
