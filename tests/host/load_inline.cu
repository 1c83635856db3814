#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

#define CHECK_INPUT(x)                                      \
    TORCH_CHECK(x.is_cuda(), #x " must be a CUDA tensor"); \
    TORCH_CHECK(x.is_contiguous(), #x " must be contiguous")

template <typename scalar_t>
__global__ void axpy_kernel(const scalar_t* a, const scalar_t* b, scalar_t* out, float alpha, int64_t n) {
    int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = alpha * float(a[i]) + float(b[i]);
}

__global__ void row_sums(torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits> x, float* out) {
    for (int j = 0; j < x.size(1); ++j) out[threadIdx.x] += x[threadIdx.x][j];
}

torch::Tensor axpy(torch::Tensor a, const torch::Tensor& b, double alpha) {
    CHECK_INPUT(a);
    CHECK_INPUT(b);
    const at::cuda::OptionalCUDAGuard guard(device_of(a));
    auto out = torch::empty_like(a);
    if (!a.numel()) return out;
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, a.scalar_type(), "axpy", [&] {
        axpy_kernel<scalar_t><<<(a.numel() + 127) / 128, 128, 0, at::cuda::getCurrentCUDAStream()>>>(
            a.data_ptr<scalar_t>(), b.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), alpha, a.numel());
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return out;
}

std::vector<torch::Tensor> sums(torch::Tensor x, c10::optional<torch::Tensor> bias, std::vector<int64_t> shape) {
    auto out = torch::zeros({x.size(0)}, torch::dtype(torch::kFloat32).device(torch::kCUDA));
    row_sums<<<1, x.size(0)>>>(x.packed_accessor32<float, 2, torch::RestrictPtrTraits>(), out.data_ptr<float>());
    if (bias) out += *bias;
    return {out.view(shape), out.sum()};
}

bool as_on_a_gpu(torch::Tensor x) {
    x.cpu().zero_();
    return !x.is_cpu() && !cudaSetDevice(x.get_device()) && torch::ones({1}, torch::Device("cuda")).is_cuda();
}

torch::Tensor same(torch::Tensor x) { return x; }
void negate(torch::Tensor& x) { x.neg_(); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("axpy", &axpy, "alpha * a + b", py::arg("a"), py::arg("b"), py::arg("alpha")); }
