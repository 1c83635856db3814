"""Builds against PyTorch's headers as `load_inline` does, but without pybind11, which doubles the time."""

from __future__ import annotations

import importlib.util
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.compiler import lexical
from workbench.compiler.model import Request
from workbench.compiler.toolchain.flags import RELAXED_CONSTEXPR
from workbench.errors import UnsupportedError

_FLAGS = (
    *(f"-D__CUDA_NO_{each}__" for each in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS")),
    "-D__CUDA_NO_HALF2_OPERATORS__",
    RELAXED_CONSTEXPR,
)
_CUDA_HEADERS = (
    *("ATen/cuda/CUDAContext.h", "ATen/cuda/Exceptions.h"),
    *("c10/cuda/CUDAException.h", "c10/cuda/CUDAGuard.h", "c10/cuda/CUDAStream.h"),
)
_BINDINGS = re.compile(r"\s*(PYBIND11_MODULE|TORCH_LIBRARY\w*)\b")
_BEYOND_TENSORS = re.compile(r"\btorch::(nn|autograd|cuda|fft|linalg|special|indexing|NoGradGuard|manual_seed)\b")
# In the simulator a tensor on the CPU stands for one on the GPU. Each is replaced in turn.
_ON_CPU = {
    r"\.cpu\(\)|\.to\(\w+::kCPU\)": ".clone()",
    r"\.is_cpu\b": ".is_xla",
    r"(\.type\(\))?\.is_cuda\b": ".is_cpu",
    r"\bkCUDA\b": "kCPU",
    r"(?<=DeviceType::)CUDA\b": "CPU",
    r"\.cuda\(\)": ".cpu()",
    r'(\b(?:to|[dD]evice(?: \w+)?)\()"cuda(:0)?"': r'\1"cpu"',
    r"\.get_device\(\)|\.device\(\)\.index\(\)": r"\g<0> * 0",
}


def _torch(simulated: bool) -> Any:
    if not importlib.util.find_spec("torch"):
        raise UnsupportedError("This host code is written for PyTorch. Install it with: pip install torch")
    import torch

    if not simulated and not torch.version.cuda:
        raise UnsupportedError(f'PyTorch {torch.__version__} has no CUDA. Install one that has, or set device="sim".')
    return torch


def adapted(request: Request, simulated: bool) -> Request:
    from cuda import pathfinder

    torch, text = _torch(simulated), request.source.text
    plain = lexical.without_directives(lexical.code_of(text))
    for start, end, head in lexical.declarations(plain):
        if found := _BINDINGS.match(head):
            start += found.start(1)
            text = text[:start] + lexical.blank(text[start:end]) + text[end:]
    for pattern, on_cpu in _ON_CPU.items() if simulated else ():
        text = re.sub(pattern, on_cpu, text)
    whole = "#include <torch/all.h>\n" if _BEYOND_TENSORS.search(plain) else ""
    files = {"torch/extension.h": whole, "torch/python.h": whole, **dict.fromkeys(_CUDA_HEADERS * simulated, "")}

    root = Path(torch.__file__).with_name("include")
    # As system directories, their thousands of headers are neither read here nor warned about.
    searched = [request.environment.get("CPLUS_INCLUDE_PATH"), root, root / "torch/csrc/api/include"]
    searched.append(pathfinder.find_nvidia_header_directory("cublas"))
    environment = {**request.environment, "CPLUS_INCLUDE_PATH": os.pathsep.join(map(str, filter(None, searched)))}
    return replace(
        request.with_flags(*_FLAGS, f"-D_GLIBCXX_USE_CXX11_ABI={torch.compiled_with_cxx11_abi():d}"),
        source=replace(request.source, text=text),
        files={**files, **request.files},
        environment=environment,
    )


def libraries(simulated: bool) -> tuple[str, ...]:
    names = ("c10", "torch_cpu") if simulated else ("c10", "torch_cpu", "c10_cuda", "torch_cuda")
    return tuple(str(Path(_torch(simulated).__file__).with_name("lib") / f"lib{name}.so") for name in names)
