// How PyTorch's types cross between Python and a host function, with no need of pybind11 or Python's headers.
#pragma once

#include <ATen/DLConvertor.h>
#include <cuda.h>
#include <torch/types.h>
#include <workbench/exports.h>

namespace workbench {

// As `LAYOUT` in relocations/tensor.py. `owner` is a TensorImpl on the way in, and a DLManagedTensor on the way out.
struct TensorLayout {
    void *data, *owner;
    int64_t dtype, axes, sizes[16], strides[16];
};

#ifdef WORKBENCH_SIMULATED
constexpr at::DeviceType kDevice = at::kCPU;
#else
constexpr at::DeviceType kDevice = at::kCUDA;
#endif

// What the last call returned, until Python has copied it.
static thread_local auto& returned = *new std::vector<at::Tensor>;

template <> struct Crossing<at::Tensor> {
    using type = Type<kTensor, sizeof(TensorLayout)>;

    static at::Tensor get(void* bytes) {
        const TensorLayout& given = *static_cast<TensorLayout*>(bytes);
        if (given.owner) {
            using Owner = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
            return at::Tensor(Owner::reclaim_copy(static_cast<c10::TensorImpl*>(given.owner)));
        }
        at::IntArrayRef sizes(given.sizes, given.axes), strides(given.strides, given.axes);
        auto options = at::device(kDevice).dtype(at::ScalarType(given.dtype));
        if (!c10::multiply_integers(sizes)) return at::empty(sizes, options);
        return at::from_blob(given.data, sizes, strides, options);
    }

    static void put(const at::Tensor& tensor, Results& results) {
        TensorLayout layout{nullptr, nullptr, -1};
        if (!results.size) returned.clear();
        if (tensor.defined()) {
            TORCH_CHECK(tensor.dim() <= 16, "the result has over 16 axes");
            layout.dtype = int64_t(tensor.scalar_type());
            layout.axes = tensor.dim();
            std::copy_n(tensor.sizes().begin(), tensor.dim(), layout.sizes);
            if (results.shared) {
                layout.owner = at::toDLPack(tensor);
            } else {
                layout.data = returned.emplace_back(tensor.contiguous()).data_ptr();
            }
        }
        results.append(&layout, sizeof layout);
    }
};

template <> struct Crossing<std::optional<at::Tensor>> {
    using type = Type<kOptionalTensor, sizeof(TensorLayout)>;

    static std::optional<at::Tensor> get(void* bytes) {
        if (static_cast<TensorLayout*>(bytes)->dtype < 0) return std::nullopt;
        return Crossing<at::Tensor>::get(bytes);
    }
    static void put(const std::optional<at::Tensor>& tensor, Results& results) {
        Crossing<at::Tensor>::put(tensor.value_or(at::Tensor()), results);
    }
};

// As results alone.
template <> struct Crossing<std::vector<at::Tensor>> {
    using type = Type<kTensors, 0>;

    static std::vector<at::Tensor> get(void*) { return {}; }
    static void put(const std::vector<at::Tensor>& tensors, Results& results) {
        for (const at::Tensor& tensor : tensors) Crossing<at::Tensor>::put(tensor, results);
    }
};

template <class... Rest>
struct Crossing<std::tuple<at::Tensor, Rest...>, std::enable_if_t<(std::is_same_v<Rest, at::Tensor> && ...)>> {
    using type = Type<kTensors, 0>;

    static std::tuple<at::Tensor, Rest...> get(void*) { return {}; }
    static void put(const std::tuple<at::Tensor, Rest...>& tensors, Results& results) {
        std::apply([&](const auto&... each) { (Crossing<at::Tensor>::put(each, results), ...); }, tensors);
    }
};

// A count, then the integers. As parameters alone.
template <class List> struct Integers {
    using type = Type<kIntegers, 0>;

    static List get(void* bytes) {
        const int64_t* words = static_cast<int64_t*>(bytes);
        return List(words + 1, words + 1 + words[0]);
    }
    static void put(const List&, Results&) {}
};
template <> struct Crossing<at::IntArrayRef> : Integers<at::IntArrayRef> {};
template <> struct Crossing<std::vector<int64_t>> : Integers<std::vector<int64_t>> {};

}  // namespace workbench
