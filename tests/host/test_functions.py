"""`m.host[name]` and `wb.Call`."""

import functools
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support import hopper
from tests.support.builds import needs_nvcc

pytestmark = needs_nvcc

A, B = np.random.default_rng(0).integers(-99, 99, (2, 300)).astype(np.float32)


@pytest.fixture
def m(device):
    return wb.compile(Path(__file__).with_name("launchers.cu"), knobs={"BLOCK": [64, 256, 2048]})


def adding(function="solve", **keywords):
    arguments = {"a": A, "b": B, "c": wb.out(300, np.float32), "n": 300}
    return wb.Case(arguments, **{"run": wb.Call(function), "reference": lambda a, b: a + b} | keywords)


@pytest.mark.parametrize("name", ["solve", "staged"])
@pytest.mark.filterwarnings("error")
def test_a_launcher_fills_its_output(m, name):
    m.host[name](A.copy(), B.copy(), c := np.zeros_like(A), 300)
    assert (c == A + B).all()


def test_the_names_are_listed_and_a_wrong_one_is_explained():
    m = wb.compile(Path(__file__).with_name("launchers.cu"), knobs={"BLOCK": 32})
    assert {"solve", "launch", "set_gain", "last"} <= {*m.host}
    assert not {"add", "amplify", "amplified", "SUITE"} & {*m.host}
    assert ("solve" in m.host, "scratch" in m.host) == (True, False)
    for name, message in {"solv": "Did you mean 'solve'", "amplify": "is a kernel", "launch": "is a template"}.items():
        with pytest.raises(KeyError, match=message):
            m.host[name]
    with pytest.raises(KeyError, match="an #if leaves it out"):
        m.host["absent"]()


def test_what_only_looks_like_a_function_does_not_stop_the_others():
    text = "#define CASE(name) case_##name(int x)\nvoid CASE(one) {}\nint seven() { return 7; }"
    assert wb.compile(text, device="sim").host["seven"]() == 7


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("solve", (A, B, A), "takes 4 arguments"),
        ("solve", (A.astype(float), B, A, 1), r"argument 1 \(const float\* a\): got a float64 array"),
        ("solve", (A[::2], B, A, 1), "transposed or sliced"),
        ("solve", (A, B, A, 2**31), "outside the range of int32"),
        ("doubled", (np.zeros(4), 4), r"(?s)float\* x.*__half\* x"),
        ("many", (), "cannot take what it returns"),
        ("output", (1,), "cannot pass `int& result`"),
        ("takes_a_string", ("text",), "Python cannot pass `const std::string& text`"),
    ],
)
def test_arguments_are_checked(m, name, arguments, message):
    with pytest.raises(wb.LaunchError, match=message):
        m.host[name](*arguments)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_overload_goes_by_its_arguments(m, dtype):
    m.host["doubled"](x := np.arange(4, dtype=dtype), 4)
    assert x.tolist() == [0, 2, 4, 6]


def test_a_template_is_instantiated_by_its_name(m):
    m.host["launch<short, BLOCK>"](np.arange(99, dtype=np.int16), c := np.zeros(99, np.int16), 99, None)
    assert (c == 2 * np.arange(99)).all()
    with pytest.raises(wb.CompileError, match="launch"):
        m.host["launch<3>"]()


def test_a_stream_is_refused_where_the_call_runs_in_another_process(m):
    case = wb.Case((A, A.copy(), 300, 0x1234), run=wb.Call("launch<float, 32>"), expect={1: 2 * A})
    with pytest.raises(wb.LaunchError, match="a stream means nothing where this call runs"):
        wb.check(m, case)


def test_a_value_is_returned_and_output_printed(m, capsys):
    assert m.host["last"](A.copy(), 300, -1) == -A[-1]
    assert m.host["greet"](3) is None
    assert capsys.readouterr().out == "hello 3\n"


def test_defaults_and_odd_definitions(m):
    assert (m.host["volume"]((1, 2, 3)), m.host["volume"]((1, 2, 3), 5), m.host["guarded"](1)) == (12, 30, 2)
    assert wb.check(m, wb.Case({"size": (2, 2, 2)}, run=wb.Call("volume"), expect={"result": 16})).ok


def test_the_hosts_state_lasts_through_a_case_and_bare_calls_are_warned(device):
    m = wb.compile("static int level;\nvoid raise_to(int to) { level = to; }\nint get() { return level; }")
    assert wb.check(m, wb.Case((), run=[wb.Call("raise_to", (4,)), wb.Call("get")], expect={"result": 4})).ok
    m.host["raise_to"](1)
    with pytest.warns(UserWarning, match=r"variables \(level\) may not last"):
        m.host["get"]()


def test_kernels_and_host_functions_share_the_modules_variables(m):
    x = np.ones(4, np.float32)
    m.host["set_gain"](3)
    m["amplify"][1, 32]({"data": x, "n": 4})
    m.globals["gain"] = 5
    m.host["filters::apply"]({"data": x, "n": 2})
    assert (x.tolist(), m.globals["calls"]) == ([15, 15, 3, 3], 2)


@pytest.mark.parametrize(
    ("name", "count", "message"),
    [("read_on_host", 1, "device memory"), ("too_wide", 1, "fail"), ("give_up", 0, r"called exit\(2\)")],
)
def test_a_failure_is_an_error_and_the_next_call_works(m, name, count, message):
    with pytest.raises(wb.DeviceFault, match=message):
        m.host[name](*[A.copy()] * count)
    assert m.host["last"](A.copy(), 1, 1) == A[0]


def test_it_can_be_pickled(m):
    assert pickle.loads(pickle.dumps(m.host["last"]))(A.copy(), 2, 1) == A[1]


def test_a_call_is_checked(m):
    assert wb.check(m, adding()).ok
    assert wb.check(m, adding("staged")).ok
    assert wb.check(m, adding(run=wb.Call("solve", {"n": 299}))).mismatch.index == (299,)


def test_what_it_returns_is_checked(m):
    case = functools.partial(wb.Case, (A, 300, 1), run=wb.Call("last"))
    assert wb.check(m, case(expect={"result": A[-1]})).ok
    assert wb.check(m, case(reference=lambda values: values[-1])).ok
    assert not wb.check(m, case(expect={"result": A[-1] + 1})).ok


def test_calls_and_launches_mix_and_share_variables(m):
    x = np.ones(4, np.float32)
    view = {"data": x, "n": 4}
    steps = [wb.Call("set_gain", (3,)), wb.Launch("amplify", 1, 32, args=(view,)), wb.Call("apply", (view,))]
    assert wb.check(m, wb.Case({"x": x}, run=steps, expect={"x": 9})).ok
    assert wb.check(m, wb.Case({"x": x}, run=steps[2], expect={"x": 7}, globals={"gain": 7})).ok


def test_a_call_races_a_launch(m, device):
    rivals = {"kernel": wb.Launch("add<float>", 5, 64), "launcher": wb.Call(m.host["solve"])}
    kernel, launcher = wb.bench(m, adding(run=rivals)).points
    assert (kernel.status, launcher.status) == ("ok", "ok")
    if device == "sim":
        assert launcher.counts == kernel.counts != ()
        assert launcher.block == 64
    else:
        assert launcher.timing.median > 0


def test_its_knobs_are_tuned(m):
    sweep = wb.tune(m, adding())
    assert {trial.knobs["BLOCK"]: trial.status for trial in sweep.trials} == {64: "ok", 256: "ok", 2048: "fault"}


def test_a_race_in_what_it_launches_makes_it_wrong():
    m = wb.compile(
        "__global__ void k(int* y) { *y += threadIdx.x; }\nvoid f(int* y) { k<<<1, 64>>>(y); }", device="sim"
    )
    (point,) = wb.bench(m, wb.Case((np.zeros(1, np.int32),), run=wb.Call("f"))).points
    assert (point.status, point.line) == ("wrong", 1)


def test_a_profile_has_its_launches(device):
    text = "__global__ void k(int* y) { y[8 * threadIdx.x] = 1; }\nvoid f(int* y) { k<<<1, 32>>>(y); k<<<1, 32>>>(y); }"
    profile = wb.profile(wb.compile(text), wb.Case((wb.out(256, np.int32),), run=wb.Call("f")))
    assert profile.lines[1].sectors == 32
    assert [launch.kernel for launch in profile.launches] == ["k"]


@pytest.mark.gpu
def test_device_arrays_stay_where_they_are_and_a_crash_spares_the_process():
    import cupy

    text = """__global__ void bump(float* x) { x[threadIdx.x] += 1; }
    void run(float* x) { bump<<<1, 32>>>(x); }
    void on(float* x, cudaStream_t stream) { bump<<<1, 32, 0, stream>>>(x); }
    float peek(float* x) { return *x; }"""
    m = wb.compile(text)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        m.host["run"](x := cupy.zeros(32, np.float32))
        with pytest.raises(wb.DeviceFault, match="only kernels can read"):
            m.host["peek"](x)
        m.host["on"](x, stream)
        assert (x == 2).all()
    for _ in range(3):  # The later ones take the fast path, which still checks.
        m.host["run"](x)
    with pytest.raises(wb.LaunchError, match="got a float64 array"):
        m.host["run"](cupy.zeros(32))
    assert (x == 5).all()


@pytest.mark.gpu
def test_a_wait_that_is_put_off_for_timing_still_comes_before_the_next_call():
    text = """__global__ void late(int* y) { __nanosleep(200000); *y = 1; }
    void run(int* y) {
        late<<<1, 1>>>(y);
        cudaDeviceSynchronize();
        if (cudaStreamQuery(0)) exit(1);
        cudaDeviceSynchronize();
    }"""
    (point,) = wb.bench(wb.compile(text), wb.Case((wb.out(1, np.int32),), run=wb.Call("run"), expect={0: 1})).points
    assert point.status == "ok"
    assert point.timing.samples > 1


TMA_LAUNCHER = """
#include <cudaTypedefs.h>
static CUtensorMap tiles(void* data, CUtensorMapDataType type, int size, int rows, int columns, int box, int swizzle) {
    CUtensorMap map;
    cuuint64_t shape[] = {cuuint64_t(columns), cuuint64_t(rows)}, strides[] = {cuuint64_t(columns * size)};
    cuuint32_t tile[] = {64, cuuint32_t(box)}, steps[] = {1, 1};
    auto encode = &cuTensorMapEncodeTiled;
    if (swizzle) cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault);
    if (encode(&map, type, 2, data, shape, strides, tile, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
               CUtensorMapSwizzle(swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE))
        abort();
    return map;
}
void multiply(void* a, void* b, float* c, int m, int n, int k) {
    cudaFuncSetAttribute(gemm, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Storage));
    gemm<<<dim3((n + TILE_N - 1) / TILE_N, (m + TILE_M - 1) / TILE_M), 384, sizeof(Storage)>>>(
        tiles(a, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, m, k, TILE_M, 3),
        tiles(b, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, n, k, TILE_N, 3),
        tiles(c, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4, m, n, 64, 0), k);
}
"""


def test_a_gemm_with_tma_and_wgmma_makes_its_own_tensor_maps(device):
    m = wb.compile((hopper.FOLDER / "gemm.cu").read_text() + TMA_LAUNCHER, include_dirs=[hopper.FOLDER])
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-4, 5, (rows, 200)).astype(np.float16) for rows in (150, 72))
    arguments = a, b, wb.out((150, 72), np.float32), 150, 72, 200
    assert wb.check(m, wb.Case(arguments, run=wb.Call("multiply"), expect={"c": a.astype(int) @ b.astype(int).T})).ok


def test_with_no_host_compiler_the_kernels_still_build_and_one_message_says_what_to_install(tmp_path, monkeypatch):
    text = """#include <vector>
    #include <sys/time.h>
    std::vector<int> kept;
    float table[4];
    __global__ void k(int* y) { *y = 1; }
    int main() { k<<<1, 1>>>(0); }"""
    script = f"""import workbench as wb
m = wb.compile({text!r}, device="sim")
print("EXIT" in m["k"].sass)
try: m.host["main"]()
except wb.UnsupportedError as error: print(error)"""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("NVCC_CCBIN", raising=False)
    assert not shutil.which("g++")
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("True\n"), done.stderr
    assert "apt install g++" in done.stdout
