"""Whole programs of the kinds that courses set. Each `.txt` is what plain nvcc's build printed on an H100."""

import contextlib
import time
from pathlib import Path

import pytest

import workbench as wb
from tests.support.builds import needs_nvcc
from workbench.magics import program

pytestmark = needs_nvcc

FOLDER = Path(__file__).with_name("programs")


def results(output):
    return [line for line in output.splitlines() if not line.startswith(("[simulator]", "time:"))]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.cu")), ids=lambda path: path.stem)
def test_it_prints_what_it_does_on_a_gpu(device, path, capsys):
    program.run_if_asked(wb.compile(path, sim_checks="error"), asked=True)
    assert results(capsys.readouterr().out) == results(path.with_suffix(".txt").read_text())


def run(text, **options):
    return wb.compile(text, device="sim", **options).host["main"]()


def test_what_cuda_13_dropped_still_runs(device, capsys):
    text = """#include <cstdio>
    int main() {
        cudaDeviceProp device;
        int* x;
        cudaMallocManaged(&x, 4);
        int failed = cudaGetDeviceProperties(&device, 0) || cudaMemPrefetchAsync(x, 4, 0) || cudaThreadSynchronize();
        failed = failed || cudaMemAdvise(x, 4, cudaMemAdviseSetPreferredLocation, cudaCpuDeviceId);
        printf("%d %d %d", failed, device.deviceOverlap, device.clockRate > 0);
    }"""
    program.run_if_asked(wb.compile(text), asked=True)
    assert capsys.readouterr().out == f"0 1 {device == 'gpu':d}"


def test_events_give_no_time_and_the_output_says_so(capsys):
    run(FOLDER / "timed_greyscale.cu")
    assert capsys.readouterr().out.splitlines()[1:] == [
        "time: nan ms",
        "[simulator] Nothing is timed without a GPU, so cudaEventElapsedTime gave nan.",
    ]


def test_the_hosts_clock_gets_a_note(capsys):
    run("#include <chrono>\nint main() { std::chrono::steady_clock::now(); }")
    assert "clock times the simulator" in capsys.readouterr().out


def test_output_that_nobody_waited_for_is_lost_with_a_note(capsys):
    run('#include <cstdio>\n__global__ void k() { printf("unseen"); }\nint main() { k<<<1, 1>>>(); }')
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("[simulator] What a kernel printed is lost")


@pytest.mark.parametrize(
    ("head", "call", "name"),
    [
        ("", "cudaGraph_t graph; cudaGraphCreate(&graph, 0);", "cudaGraphCreate"),
        ("#include <cuda.h>", "CUdeviceptr p; cuMemAlloc(&p, 4);", "cuMemAlloc"),
        ('extern "C" int cublasCreate_v2(void*);', "cublasCreate_v2(nullptr);", "cublasCreate"),
    ],
)
def test_an_api_that_is_lacking_is_named_where_it_is_called(head, call, name, capsys):
    text = f'#include <cstdio>\n{head}\nint main() {{\n puts("before");\n {call}\n}}'
    with pytest.raises(wb.UnsupportedError, match=f"line 5: the simulator lacks {name},"):
        run(text, compiler_flags="-lcublas -lcuda")
    assert capsys.readouterr().out == "before\n"


@pytest.mark.parametrize("loop", ["for (volatile int i = 0;; i = i + 1);", "for (;;) cudaDeviceSynchronize();"])
def test_an_endless_program_is_stopped(loop, capsys):
    with pytest.raises(wb.DeviceFault, match=r"main\(\) did not finish within launch_timeout \(1 s\)") as caught:
        run(f'#include <cstdio>\nint main() {{ puts("begun"); {loop} }}', launch_timeout=1)
    assert caught.value.timed_out
    assert capsys.readouterr().out == "begun\n"


def test_output_is_bounded(capsys):
    run('#include <cstdio>\nint main() { for (int i = 0; i < 200000; i++) puts("a long line of output"); }')
    printed = capsys.readouterr().out
    assert len(printed) < 2**20 + 100
    assert printed.endswith("is left out.]\n")


@pytest.mark.parametrize(
    "head",
    [
        "#define KERNEL(name) __global__ void name() {}\nKERNEL(idle)\nint main() {",
        "#if 0\nvoid unfinished() {\n#endif\nint main() {",
        "#ifdef A\nint main(int, char**) {\n#else\nint main() {\n#endif",
        "int backtrace[4], read[4], write[4];\nint main() {",
    ],
)
def test_main_is_found_however_it_is_written(head, capsys):
    run(f'#include <cstdio>\n{head}\ncudaFree(nullptr); puts("ran"); }}')
    assert capsys.readouterr().out == "ran\n"


def test_a_child_of_the_program_ends_with_it(capsys):
    text = """#include <cstdio>
    #include <unistd.h>
    int main() { if (int child = fork()) printf("%d", child); else sleep(20); }"""
    run(text, launch_timeout=15)
    status = Path(f"/proc/{capsys.readouterr().out}/status")
    for _ in range(200):
        with contextlib.suppress(OSError):
            if "sleeping" in status.read_text():
                time.sleep(0.05)
                continue
        return
    pytest.fail("it still runs")


def test_linked_files_have_their_kernels_and_device_functions(device, tmp_path, capsys):
    (other := tmp_path / "other.cu").write_text(
        "__device__ int triple(int x) { return 3 * x; }\n"
        "static __global__ void bump(int* y) { ++*y; }\nvoid bumped(int* y) { bump<<<1, 1>>>(y); }"
    )
    text = """#include <cstdio>
    __device__ int triple(int);
    void bumped(int*);
    __global__ void start(int* y) { *y = triple(SEED); }
    int main() {
        int *y, got;
        cudaMalloc(&y, 4);
        start<<<1, 1>>>(y);
        bumped(y);
        cudaMemcpy(&got, y, 4, cudaMemcpyDeviceToHost);
        printf("%d\\n", got);
    }"""
    program.run_if_asked(wb.compile(text, link=[other], knobs={"SEED": 7}), asked=True)
    assert capsys.readouterr().out == "22\n"


@pytest.mark.gpu
def test_relocatable_code_and_nvidias_libraries_link_on_a_gpu(capsys):
    text = """#include <cstdio>
    #include <cublas_v2.h>
    __global__ void child(float* x) { x[threadIdx.x] = 2; }
    __global__ void parent(float* x) { child<<<1, 8>>>(x); }
    int main() {
        float *x, sum;
        cudaMalloc(&x, 32);
        parent<<<1, 1>>>(x);
        cublasHandle_t handle;
        cublasCreate(&handle);
        cublasSasum(handle, 8, x, 1, &sum);
        printf("%g\\n", sum);
    }"""
    program.run_if_asked(wb.compile(text, compiler_flags="-rdc=true"), asked=True)
    assert capsys.readouterr().out == "16\n"


def test_a_function_that_nothing_defines_is_named():
    with pytest.raises(wb.CompileError, match=r"uses helper\(int\), which nothing defines"):
        run("int helper(int);\nint main() { return helper(1); }")
