"""Options, the cache and linking, through `wb.compile` and through `wb.compile_all`."""

import collections
import importlib
import inspect
import math
import re
import sys
import threading

import cupy as cp
import numpy as np
import pytest
from cupyx import jit
from numba import cuda, float32
from numba.cuda.extending import register_jitable
from numba.cuda.random import xoroshiro128p_dtype, xoroshiro128p_uniform_float32

import workbench as wb
from tests.support.builds import needs_nvcc, require_matching_nvcc
from tests.support.triplets import DIALECTS, in_cupy, in_numba, written_in
from workbench.errors import WorkbenchWarning

pytestmark = pytest.mark.filterwarnings("ignore:cupyx.jit.rawkernel is experimental")

ARRAY = "float32[::1]"
FACTOR = 2


@cuda.jit
def numba_math(x):
    x[0] = math.exp(x[1]) / x[2] + x[3] * x[4]


@jit.rawkernel()
def cupy_math(x):
    x[0] = cp.exp(x[1]) / x[2] + x[3] * x[4]


MATH = {"numba": numba_math, "cupy": cupy_math}


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture(params=["compile", "compile_all"])
def build(request):
    def through_compile_all(function, **keywords):
        return wb.link(wb.compile_all(function, output="ptx", **keywords))

    def only_kernel(function, **keywords):
        (kernel,) = (wb.compile if request.param == "compile" else through_compile_all)(
            function, **keywords
        ).kernels.values()
        return kernel

    return only_kernel


def test_no_flag_is_slipped_in(build, dialect):
    text = build(MATH[dialect], sig=ARRAY).ptx
    assert "div.rn.f32" in text
    assert not re.search(r"div\.\S*ftz", text)


def test_options_reach_the_code(build, dialect):
    text = build(MATH[dialect], sig=ARRAY, fast_math=True, arch="sm_80", lineinfo=False).ptx
    assert ".target sm_80" in text
    assert "div.approx.ftz" in text
    assert not re.search(r"\.loc\s", text)


@pytest.mark.parametrize(
    ("option", "instruction"),
    [({"ftz": True}, "div.rn.ftz.f32"), ({"prec_div": False}, "div.full.f32"), ({"fmad": False}, "add.rn.f32")],
)
def test_each_arithmetic_switch_reaches_numba(build, option, instruction):
    assert instruction in build(numba_math, sig=ARRAY, **option).ptx
    assert instruction not in build(numba_math, sig=ARRAY).ptx


def test_numba_can_trade_optimisation_for_time():
    optimised, quick = (
        wb.compile(numba_math, sig=ARRAY, cfg_optimization=on)["numba_math"].ptx for on in (True, False)
    )
    assert quick.count(";") > optimised.count(";")


def test_the_register_cap(build, dialect):
    sig = ", ".join(["float32[:, :]"] * 3)
    free, capped = (build(written_in(dialect).matmul, sig=sig, gpu_max_reg=cap).resources for cap in (0, 24))
    assert capped.registers <= 24 < free.registers
    assert capped.shared_bytes == 2 * 8 * 8 * 4


def test_numbas_decorator_is_honoured(build):
    decorated = cuda.jit(max_registers=24, launch_bounds=64, fastmath=True)(in_numba.matmul.py_func)
    kernel = build(decorated, sig=", ".join(["float32[:, :]"] * 3))
    assert ".maxnreg 24" in kernel.ptx
    assert kernel.entry.max_threads == 64
    assert "fma.rn.ftz" in kernel.ptx


@pytest.mark.parametrize(
    ("dialect", "options"),
    [("numba", {"compiler": "nvcc"}), ("numba", {"cpp_standard": 17}), ("cupy", {"cpp_standard": 14})],
)
def test_an_option_that_cannot_be_honoured_says_so(build, dialect, options):
    with pytest.warns(WorkbenchWarning, match=f"(?i){dialect} cannot honour {next(iter(options))}"):
        build(MATH[dialect], sig=ARRAY, **options)


@needs_nvcc
def test_cupy_builds_with_nvcc():
    require_matching_nvcc()
    module = wb.compile(in_cupy.fill, sig="int32[::1], int32", compiler="nvcc", device="sim")
    module["fill"][1, 2](x := np.zeros(2, np.int32), 3)
    assert "nvcc" in module.build.compiler
    assert x.tolist() == [3, 3]


def test_the_cache_knows_types_and_globals(monkeypatch):
    @cuda.jit
    def times(x):
        x[0] *= FACTOR

    def result(**keywords):
        module = wb.compile(times, sig=ARRAY, device="sim", **keywords)
        module["times"][1, 1](x := np.ones(1, np.float32))
        return x[0], module.timings.cache_hit

    assert [result(), result()] == [(2, False), (2, True)]
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert [result(), result(knobs={"FACTOR": 4})] == [(3, False), (4, False)]
    assert not wb.compile(times, sig="float64[::1]").timings.cache_hit


def test_a_helper_in_a_module_of_the_users_is_taken_as_it_is_now(monkeypatch):
    @cuda.jit
    def k(x):
        x[0] = in_numba.square(x[0]) + in_numba.TILE

    monkeypatch.setattr(in_numba, "TILE", 100)
    wb.compile(k, device="sim")["k"][1, 1](x := np.full(1, 3))
    assert x[0] == 109


@pytest.mark.parametrize("decorator", ["cuda.jit", "jit.rawkernel()"])
def test_a_file_that_is_edited_and_reloaded_is_read_again(decorator, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def built(body):
        imports = "from cupyx import jit\nfrom numba import cuda\n"
        (tmp_path / "edited.py").write_text(f"{imports}@{decorator}\ndef k(x):\n    {body}\n")
        importlib.invalidate_caches()
        kernel = importlib.import_module("edited").k
        del sys.modules["edited"]
        return wb.compile(kernel, device="sim")["k"]

    built("x[0] = 2")
    built("x[0] = 33")[1, 1](x := np.zeros(1, np.int32))
    assert x[0] == 33
    with pytest.raises(wb.UndefinedVariableError):
        built("if x[0]: v = 1\n    x[0] = v")


def test_a_knob_reaches_a_variable_that_only_a_helper_closes_over():
    step = 1

    @cuda.jit(device=True)
    def stepped(v):
        return v + step

    @cuda.jit
    def k(x):
        x[0] = stepped(x[0])

    wb.compile(k, knobs={"step": 8}, device="sim")["k"][1, 1](x := np.ones(1))
    assert x[0] == 9


def test_numba_calls_a_jitable_function():
    @register_jitable
    def cubed(v):
        return v * in_numba.square(v)

    @cuda.jit
    def k(x):
        x[0] = cubed(x[0])

    wb.compile(k, device="sim")["k"][1, 1](x := np.full(1, 3))
    assert x[0] == 27


def test_numba_takes_a_named_tuple(device):
    @cuda.jit
    def k(x, line):
        x[0] = line.slope * x[0] + line.offset

    wb.compile(k)["k"][1, 1](x := np.full(1, 2.0), collections.namedtuple("Line", "slope offset")(3, 0.5))
    assert x[0] == 6.5


def test_a_misspelt_keyword_of_numbas_is_noted():
    notes = wb.compile(cuda.jit(fastmth=True)(numba_math.py_func), sig=ARRAY).build.notes
    assert notes == ("numba_math: fastmth= is not a keyword of cuda.jit, and has no effect.",)


def test_cupys_tuples_need_no_library(device):
    @jit.rawkernel(device=True)
    def split(v):
        return v // 10, (v % 10, 0.5, v)

    @jit.rawkernel()
    def k(x, y):
        i, j = jit.grid(2)
        rows, columns = x.shape
        tens, (units, half, whole) = split(x[i, j])
        tens, units = units, tens
        y[j, i, 0] = 10 * tens + units + half
        y[j, i][1] = whole * rows + columns + y.strides[2]

    kernel = wb.compile(k)["k"]
    kernel[1, (2, 3)](x := np.array([[12, 34, 56], [78, 90, 13]]), y := np.zeros((3, 2, 2)))
    np.testing.assert_array_equal(y.T, [x % 10 * 10 + x // 10 + 0.5, x * 2 + 3 + 8])
    assert "cuda3std" not in kernel.ptx


def test_cupy_cannot_write_a_read_only_array_through_a_helper():
    @jit.rawkernel(device=True)
    def clear(row):
        row[0] = 0

    @jit.rawkernel()
    def k(x):
        first = x[0]
        clear(first)

    with pytest.raises(wb.CompileError, match=r"(?s)`row` is read-only.*called from.*clear\(first\)"):
        wb.compile(k, sig="const float32[:, :]")


def test_a_global_that_cannot_travel_is_named():
    lock = threading.Lock()

    @cuda.jit
    def k(x):
        x[0] = lock

    with pytest.raises(wb.CompileError, match="`lock`, which k reads, cannot be sent"):
        wb.compile(k)


def test_an_undefined_variable_is_caught(build):
    def k(x):
        if x[0] > 0:
            value = x[0]
        x[1] = value

    with pytest.raises(wb.UndefinedVariableError, match=r"test_pipeline\.py, line \d+: `value`"):
        build(k, sig=ARRAY)
    assert build(k, sig=ARRAY, check_undefined=False).name == "k"


CALLER = 'extern "C" __device__ float square(float); __global__ void k(float* x) { x[0] = square(x[0]); }'


@pytest.mark.parametrize(("output", "forceinline"), [("ptx", False), ("ltoir", True)])
def test_cpp_calls_a_python_device_function(dialect, output, forceinline, device):
    square = written_in(dialect).square
    codes = wb.compile_all(square, sig="float32(float32)", device=True, abi="c", output=output, forceinline=forceinline)
    assert [code.kind for code in codes] == [output]
    kernel = wb.compile(CALLER, link=codes)["k"]
    kernel[1, 1](x := np.full(1, 3, np.float32))
    assert x[0] == 9
    assert ("call" in kernel.ptx) == (not forceinline)


def test_the_numba_abi_returns_through_a_pointer(device):
    codes = wb.compile_all(in_numba.square, sig=float32(float32), abi="numba")
    caller = 'extern "C" __device__ int square(float*, float); __global__ void k(float* x) { square(x, 4); }'
    wb.compile(caller, link=codes)["k"][1, 1](x := np.zeros(1, np.float32))
    assert x[0] == 16


@pytest.mark.parametrize("how", ["declaration", "keyword", "decorator"])
def test_numba_calls_a_cu_file(build, how, tmp_path, device):
    if "abi" not in inspect.signature(cuda.declare_device).parameters:
        pytest.skip("this numba-cuda cannot declare a function with C's ABI")
    text = 'extern "C" __device__ float halve(float x) { return x / 2; }'
    (path := tmp_path / "halve.cu").write_text(text)
    halve = cuda.declare_device("halve", "float32(float32)", link=str(path) if how == "declaration" else None, abi="c")

    @cuda.jit(link=[cuda.CUSource(text)] if how == "decorator" else [])
    def k(x):
        x[0] = halve(x[0])

    build(k, sig=ARRAY, link=[path] if how == "keyword" else [])[1, 1](x := np.full(1, 5, np.float32))
    assert x[0] == 2.5


def test_numbas_random_states_are_an_array_of_records(device):
    @cuda.jit
    def draw(states, x):
        x[0] = xoroshiro128p_uniform_float32(states, 0)

    states = np.array([(2**62, 2**63)], xoroshiro128p_dtype)
    wb.compile(draw)["draw"][1, 1](states, x := np.zeros(1, np.float32))
    assert x[0] == 0.75  # The top bits of the sum of the two words.
    assert states[0]["s0"] != 2**62


@cuda.jit
def numba_grid(x, y):
    x[cuda.grid(1)] = cuda.grid(1)
    cuda.cg.this_grid().sync()
    y[cuda.grid(1)] = x[x.size - 1 - cuda.grid(1)]


@jit.rawkernel()
def cupy_grid(x, y):
    x[jit.grid(1)] = jit.grid(1)
    jit.cg.this_grid().sync()
    y[jit.grid(1)] = x[x.size - 1 - jit.grid(1)]


def test_a_kernel_that_syncs_its_grid_is_launched_cooperatively(dialect, device):
    (kernel,) = wb.compile({"numba": numba_grid, "cupy": cupy_grid}[dialect]).kernels.values()
    kernel[2, 32](np.zeros(64, np.int64), y := np.zeros(64, np.int64))
    assert y.tolist() == list(range(63, -1, -1))


def test_numba_reshapes_and_reads_a_constant_table(device):
    table = np.array([10, 20, 30])

    @cuda.jit
    def k(x):
        x.reshape(2, 3)[1, cuda.threadIdx.x] = cuda.const.array_like(table)[cuda.threadIdx.x]

    wb.compile(k)["k"][1, 3](x := np.zeros(6, np.int64))
    assert x.tolist() == [0, 0, 0, 10, 20, 30]


def test_a_raise_in_a_debug_build_is_a_fault():
    @cuda.jit
    def k(x):
        if x[0] <= 0:
            raise ValueError("x must be positive")

    kernel = wb.compile(k, debug=True, device="sim")["k"]
    kernel[1, 1](np.ones(1))
    with pytest.raises(wb.DeviceFault, match="Numba raised"):
        kernel[1, 1](np.zeros(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wb.compile(in_numba.square), "is a device function"),
        (lambda: wb.compile(in_numba.fill, instantiate="fill<int>"), "instantiate is for C"),
        (lambda: wb.compile(in_numba.fill, sig="int8(int8[:], int8)"), "returns nothing"),
        (lambda: wb.compile(3), "got int"),
        (lambda: wb.compile_all(in_numba.fill), "needs the types of fill"),
        (lambda: wb.compile_all(in_numba.fill, abi="c"), "is for device functions"),
        (lambda: wb.compile_all(in_cupy.fill, forceinline=True), "is for device functions"),
        (lambda: wb.compile_all(in_cupy.square, abi="numba"), "which is CuPy's"),
        (lambda: wb.compile_all(in_numba.square, sig=["int8(int8)", "int16(int16)"]), "one signature"),
    ],
)
def test_a_request_that_makes_no_sense(call, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        call()
