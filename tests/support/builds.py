"""Small sources, and ways to read what the compiler made of them."""

import struct

import pytest

import workbench as wb
from tests.support import needs
from workbench import ptx
from workbench.compiler.toolchain import toolkit

needs_nvcc = pytest.mark.needs("g++") if toolkit.find_program("nvcc") else pytest.mark.skip("nvcc is not installed")


def require_matching_nvcc():
    """Under CUDA 12 the wheels have no nvcc, and the system's may be of a later CUDA."""
    path = toolkit.find_program("nvcc")
    if not path or tuple(map(int, toolkit.nvcc_release(path).split("."))) > toolkit.installed().version:
        pytest.skip("there is no nvcc as old as NVRTC")
    needs.require("g++")


# Keeps 64 values live across a loop, so it needs about 70 registers.
HUNGRY = """
__global__ void k(float* o, int n) {
    float held[64];
    #pragma unroll
    for (int i = 0; i < 64; i++) held[i] = o[i + threadIdx.x];
    for (int round = 0; round < n; round++) {
        #pragma unroll
        for (int i = 0; i < 64; i++) held[i] = held[i] * held[(i + 7) % 64] + 1;
    }
    #pragma unroll
    for (int i = 0; i < 64; i++) o[i + threadIdx.x] = held[i];
}
"""

# A million instantiations: it takes minutes and gigabytes, so it never finishes within a test.
RUNAWAY = """
template <int Depth, long Path> struct Tree {
    static constexpr long value = Tree<Depth - 1, 2 * Path>::value + Tree<Depth - 1, 2 * Path + 1>::value;
};
template <long Path> struct Tree<0, Path> { static constexpr long value = Path; };
__global__ void k(long* o) { o[0] = Tree<22, 1>::value; }
"""

PROGRAM = """
#include <iostream>
__global__ void answer(int* o) { *o = 42; printf("from the device\\n"); }
int main() {
    int *device, host = 0;
    cudaMalloc(&device, sizeof host);
    answer<<<1, 1>>>(device);
    cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost);
    std::cout << "the answer is " << host << std::endl;
}
"""


def kernel(body, head=""):
    return f"{head}\n__global__ void k(float* o) {{ {body} }}\n"


def mnemonics(source, **keywords):
    module = ptx.parse(wb.compile(source, **keywords).build.ptx)
    return [each.mnemonic for function in module.functions.values() for each in function.instructions()]


def constants(expressions, head="", **keywords):
    """The values of C++ constant expressions as doubles, read from the PTX with nothing run."""
    table = f"__device__ double table[] = {{{', '.join(f'(double)({each})' for each in expressions)}}};"
    variable = ptx.parse(wb.compile(f"{head}\n{table}\n", **keywords).build.ptx).variables["table"]
    data = bytes(each.value for each in variable.initialiser or ()).ljust(variable.size, b"\0")
    return list(struct.unpack(f"<{len(expressions)}d", data))
