"""What host code does wrong is named at its line, with no GPU. One program holds them all, to build only once."""

import re

import pytest

import workbench as wb
from tests.support.builds import needs_nvcc

pytestmark = needs_nvcc

HEAD = """#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <vector>
__constant__ int table[4];
struct Pair { int* left; int n; };
__global__ void twice(int* values) { values[threadIdx.x] *= 2; }
__global__ void first(Pair pair) { pair.left[0] = pair.n; }
__global__ void follow(int** rows) { rows[0][0] = 1; }
__global__ void share() { extern __shared__ int s[]; s[threadIdx.x] = 1; }
int on_host[32];
void commit(int mistake) {
    int *h = (int*)calloc(32, 4), *d, *pinned, stack[32] = {};
    cudaMalloc(&d, 128);
    cudaMemset(d, 0, 128);
    cudaMallocHost(&pinned, 128);
    cudaEvent_t event = nullptr;
    float time;
    switch (mistake) {
"""
MISTAKES = {
    "cudaMemcpy(d, h, 128, cudaMemcpyDeviceToHost);": "wrong direction.* from host memory to device memory",
    "cudaMemcpy(h, d, 128, cudaMemcpyHostToDevice);": "wrong direction.*Use cudaMemcpyDeviceToHost, or swap",
    "cudaMemcpy(h, stack, 128, cudaMemcpyHostToDevice);": "wrong direction.*with cudaMalloc",
    "cudaMemcpy(&d, h, 128, cudaMemcpyHostToDevice);": "wrong direction.* from host memory to host memory",
    "cudaMemcpyAsync(d, h, 128, cudaMemcpyDeviceToDevice);": "cudaMemcpyAsync goes in the wrong direction",
    "cudaMemcpy(d, pinned, 132, cudaMemcpyHostToDevice);": r"writes 132 bytes, past .* allocated on line 15 \(128 ",
    "cudaMemcpy(h, d + 1, 128, cudaMemcpyDeviceToHost);": "reads 128 bytes from byte 4, past the end",
    "cudaMemcpy(malloc(32), d, 128, cudaMemcpyDeviceToHost);": r"past the end of a host allocation \(32 bytes\)",
    "cudaMemcpy(d, std::vector<int>(8).data(), 128, cudaMemcpyHostToDevice);": "reads 128 bytes, past .* host alloc",
    "cudaMemcpy(on_host + 1, d, 128, cudaMemcpyDeviceToHost);": r"past the end of the host's variable on_host \(128 ",
    "cudaMalloc(&d, 9000); cudaMemcpy(stack, d, 9000, cudaMemcpyDeviceToHost);": "past .* function's local variables",
    "cudaMemcpy(h, &table, 4, cudaMemcpyDeviceToHost);": "Use cudaMemcpyToSymbol or cudaMemcpyFromSymbol",
    "cudaDeviceReset(); cudaMemset(d, 0, 4);": "allocated on line 15, which was freed",
    "cudaMemcpy(nullptr, h, 4, cudaMemcpyHostToDevice);": "null pointer for its destination",
    "cudaMemset(d, 0, 512);": "cudaMemset writes 512 bytes, past the end",
    "cudaMemset(h, 0, 4);": "host pointer. Use memset",
    "cudaMemcpyToSymbol(table, h, 20);": r"past the end of the variable table \(16 bytes\)",
    'cudaMemcpyToSymbol("table", h, 4);': "nor its name in quotes",
    "cudaMalloc((void**)d, 128);": "needs the address of a pointer",
    "twice<<<1, 32>>>(h);": "twice is given a host pointer as values",
    "twice<<<1, 32>>>(stack);": "twice is given a host pointer as values",
    "twice<<<1, 32>>>(on_host);": "twice is given a host pointer as values",
    "twice<<<1, 4>>>(table);": "twice is given a host pointer as values",
    "first<<<1, 1>>>({h, 1});": "first is given a host pointer as pair",
    "cudaMemcpy(d, &h, 8, cudaMemcpyHostToDevice); follow<<<1, 1>>>((int**)d);": "memory that holds a host pointer",
    "cudaFree(d); twice<<<1, 32>>>(d);": r"given device memory allocated on line 15, which was freed on line \d+",
    'printf("%d", d[3]);': "the host reads or writes device memory allocated on line 15. Only kernels can",
    "*d = 1;": "the host reads or writes device memory",
    "memcpy(h, d, mistake);": "the host reads or writes device memory",
    "cudaFreeHost(pinned); pinned[0] = 1;": "pinned memory allocated on line 17, which was freed",
    "cudaFree(d); cudaFree(d);": r"cudaFree is a double free.* freed on line \d+",
    "cudaFree(d); cudaMemcpy(h, d, 4, cudaMemcpyDeviceToHost);": "reads device memory .* which was freed",
    "cudaFree(h);": "cudaFree is given a host pointer",
    "cudaFree(d + 1);": "into the middle of device memory",
    "cudaFree(pinned);": "Free it with cudaFreeHost",
    "free(d);": "free or delete is given device memory",
    "delete[] pinned;": "goes back by cudaFreeHost",
    "twice<<<1, 2048>>>(d); cudaDeviceSynchronize();": "launch of twice failed: block.x is 2048.* Nothing checked",
    "twice<<<1, dim3(64, 64)>>>(d);": "4096 threads, and the most is 1024. Nothing checked",
    "twice<<<31 / 32, 32>>>(d);": r"its grid \(0, 1, 1\) is empty",
    "share<<<1, 32, 50000>>>();": "may have 49,152. Allow more with cudaFuncSetAttribute",
    "twice<<<1, 32, 0, (cudaStream_t)h>>>(d);": "stream that was never created",
    "cudaEventElapsedTime(&time, event, event);": "has not recorded",
    "*(volatile int*)nullptr = 1;": "through a null pointer",
    "assert(mistake < 0);": r"signal 6 \(Aborted\)",
}
CODE = [
    *MISTAKES,
    "twice<<<1, 33>>>(d);",
    "share<<<1, 32>>>();",
    'throw std::runtime_error("no luck");',
    "exit(3);",
    "twice<<<1, 2048>>>(d); if (cudaGetLastError()) exit(1);",
    'cudaMallocManaged(&d, 128); *d = 2; twice<<<1, 32>>>(d); printf("%d", *d);',
    'cudaMemcpyAsync(pinned, d, 4, cudaMemcpyDeviceToHost); printf("%d", *pinned);',
    "cudaHostRegister(h, 128, 0); twice<<<1, 32>>>(h);",
    'if (cudaSetDevice(1) && cudaMalloc(&d, 1ull << 44) && cudaLaunchKernel((void*)share, 1, 2048, 0)) puts("on");',
]
TEXT = HEAD + "".join(f"case {number}: {code} break;\n" for number, code in enumerate(CODE)) + "}}"


@pytest.fixture(scope="module")
def commit():
    function = wb.compile(TEXT, device="sim").host["commit"]
    return lambda code: function(next(number for number, each in enumerate(CODE) if each.startswith(code)))


def line_of(code):
    return HEAD.count("\n") + 1 + CODE.index(code)


@pytest.mark.parametrize("code", MISTAKES)
def test_it_is_named_at_its_line(commit, code):
    with pytest.raises((wb.DeviceFault, wb.OutOfBoundsError)) as caught:
        commit(code)
    first, quoted, *_ = str(caught.value).splitlines()
    assert re.match(f"kernel.cu, line {line_of(code)}: .*{MISTAKES[code]}", first), first
    assert code in quoted
    assert caught.value.line == line_of(code)


def test_a_kernels_fault_has_its_own_line_and_the_launchs(commit):
    with pytest.raises(wb.OutOfBoundsError, match=r"line 8: thread \(32, 0, 0\) .* values\[32\]") as caught:
        commit(code := "twice<<<1, 33>>>(d);")
    assert str(caught.value).endswith(f"It was launched on line {line_of(code)}.")


def test_missing_shared_memory_is_asked_for_in_cudas_terms(commit):
    with pytest.raises(wb.OutOfBoundsError, match="third between <<< and >>>"):
        commit("share<<<1, 32>>>")


def test_an_exception_and_an_exit_are_told(commit):
    with pytest.raises(wb.LaunchError, match=r"commit\(\) threw an exception: no luck"):
        commit("throw")
    with pytest.raises(wb.DeviceFault, match=r"commit\(\) called exit\(3\)"):
        commit("exit")


def test_a_program_that_exits_on_an_error_gets_its_cause(commit):
    with pytest.raises(wb.DeviceFault, match=r"(?s)must be from 1 to 1024.\n.*called exit\(1\)"):
        commit("twice<<<1, 2048>>>(d); if")


def test_a_right_call_raises_nothing():
    assert wb.compile(TEXT, device="sim").host["commit"](-1) is None


@pytest.mark.parametrize(("code", "writer"), [(CODE[-4], "twice"), (CODE[-3], "cudaMemcpyAsync")])
def test_a_read_that_did_not_wait_gets_a_note(commit, code, writer, capsys):
    commit(code)
    assert f"line {line_of(code)}: on a GPU, {writer} may still be writing" in capsys.readouterr().out


def test_registered_memory_is_lacking_and_no_mistake(commit):
    with pytest.raises(wb.UnsupportedError, match=f"line {line_of(CODE[-2])}: .* from cudaHostRegister"):
        commit(CODE[-2])


def test_what_a_program_may_try_and_fall_back_from_is_only_noted(commit, capsys):
    commit(CODE[-1])
    first, *notes = capsys.readouterr().out.splitlines()
    assert (first, len(notes)) == ("on", 3)


def test_memory_that_was_never_set_is_undefined_through_a_copy():
    text = """#include <cstdio>
    __global__ void show(int* values) { if (values[threadIdx.x]) printf("set"); }
    void run(int bytes) {
        int *first, *second;
        cudaMalloc(&first, 128), cudaMalloc(&second, 128);
        cudaMemset(first, 0, bytes);
        cudaMemcpy(second, first, 128, cudaMemcpyDeviceToDevice);
        show<<<1, 32>>>(second);
    }"""
    run = wb.compile(text, device="sim", sim_checks="error").host["run"]
    run(128)
    with pytest.raises(wb.DeviceFault, match=r"thread \(31, 0, 0\).*values\[31\]"):
        run(124)
