import math
import multiprocessing
import pickle
import textwrap
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench import panels
from workbench.runtime.backends.cuda import gpus

pytestmark = pytest.mark.filterwarnings("ignore:cupyx.jit.rawkernel is experimental")

# The same cell in either dialect, line for line.
WORDS = {
    "numba": {
        "imports": "from numba import cuda as gpu",
        "kernel": "@gpu.jit",
        "device": "@gpu.jit(device=True)",
        "lane": "gpu.laneid",
    },
    "cupy": {
        "imports": "from cupyx import jit as gpu",
        "kernel": "@gpu.rawkernel()",
        "device": "@gpu.rawkernel(device=True)",
        "lane": "gpu.laneid()",
    },
}

SCALE = """
{imports}
OFFSET = wb.cdiv(20 * STEP, 2)
{kernel}
def scale(x):
    i = gpu.grid(1)
    if i < x.size:
        x[i] = x[i] * STEP + OFFSET
"""

LANE_ZERO = """
{imports}
{kernel}
def spread(x):
    lane = {lane}
    if lane == 0:
        value = x[0]
    x[lane] = gpu.shfl_sync(0xFFFFFFFF, value, 0)
"""


@pytest.fixture(params=WORDS)
def dialect(request):
    return request.param


@pytest.fixture
def run(shell):
    """Runs a cell, whose body starts on line 2, and gives the namespace."""
    wb.init(device="sim")

    def run_cell(flags, body, dialect="numba"):
        shell.user_ns.update(np=np, wb=wb)
        shell.run_cell_magic("py_kernel", flags, textwrap.dedent(body).lstrip("\n").format(**WORDS[dialect]))
        return shell.user_ns

    return run_cell


def launched(kernel, dtype=np.int32):
    x = np.arange(4, dtype=dtype)
    kernel[1, 4](x)
    return x.tolist()


def scale_case(n, STEP):
    x = np.arange(n, dtype=np.int32)
    return wb.Case({"x": x}, grid=1, block=n, expect={"x": x * STEP + 10 * STEP})


def test_what_the_cell_derives_from_a_knob_follows_it(run, dialect):
    names = run("--quiet --knob STEP=2,3 --name m", SCALE, dialect)
    assert (names["STEP"], names["OFFSET"]) == (2, 20)
    assert launched(names["scale"]) == [20, 22, 24, 26]
    assert launched(pickle.loads(pickle.dumps(names["m"])).rebuild({"STEP": 3})["scale"]) == [30, 33, 36, 39]
    sweep = wb.tune(names["m"], scale_case, size=4)
    assert [(trial.knobs, trial.status) for trial in sweep.trials] == [({"STEP": 2}, "ok"), ({"STEP": 3}, "ok")]


@pytest.mark.parametrize(
    "statement",
    [
        "table[0][0] = STEP",
        "table[0, 0] = from_an_earlier_cell()",
        "np.add(table, STEP, out=table)",
        "np.fill_diagonal(table, STEP)",
        "fill(table, STEP)",
    ],
)
def test_a_table_that_is_filled_from_a_knob_follows_it(run, shell, statement):
    shell.run_cell("def from_an_earlier_cell(): return STEP\ndef fill(array, value): array[:] = value")
    body = f"{{imports}}\ntable = np.zeros((1, 1))\n{statement}\n{{kernel}}\ndef k(x):\n    x[0] = table[0, 0]\n"
    assert launched(run("--quiet --knob STEP=2,7 --name m", body)["m"].rebuild({"STEP": 7})["k"]) == [7, 1, 2, 3]


def test_a_kernel_keeps_the_globals_that_its_compiler_would_have_read(run):
    names = run(
        "--quiet --knob STEP=1,2 --name m",
        """
        from numba import cuda
        SHIFT = 10 * STEP
        @cuda.jit("void(int32[:])")
        def declared(x):
            x[0] = SHIFT
        SHIFT = 20
        @cuda.jit
        def used(x):
            x[0] = SHIFT
        used[1, 1](np.zeros(1, np.int32))
        @cuda.jit
        def unused(x):
            x[0] = SHIFT
        SHIFT = 30
        """,
    )
    assert [launched(names[name])[0] for name in ("declared", "used", "unused")] == [10, 20, 30]
    with pytest.raises(wb.CompileError, match="line 15: `SHIFT` is bound again after declared has read it"):
        names["m"].rebuild({"STEP": 2})


def test_a_late_knob_that_others_were_derived_from_is_refused(run):
    module = run("--quiet --name m", "STEP = 2\n" + SCALE.lstrip())["m"]
    trials = wb.tune(module, scale_case, size=4, knobs={"STEP": [3]}).trials
    assert trials[0].status == "compile_error"
    assert "line 4" in trials[0].message
    assert "--knob" in trials[0].message


def test_the_panel_waits_for_types_and_then_links_the_lines(run, dialect):
    names = run("--quiet --knob STEP=2 --name m", SCALE, dialect)
    panel = wb.panel(names["m"])
    assert "scale(x) is waiting for its types" in str(panel)
    launched(names["scale"])
    panel.wait()
    (kernel,) = panel.payload.kernels
    assert [pane.title for pane in kernel.panes] == ["C++"] * (dialect == "cupy") + ["PTX", "SASS"]
    for pane in kernel.panes:
        stores = [
            row for row in panels.code.listings.decode(pane.rows) if row.text.strip().startswith(("st.", "STG", "x["))
        ]
        assert {row.line for row in stores} == {8}


def test_types_come_from_the_case(run, shell):
    shell.user_ns["scale_case"] = scale_case
    names = run("--knob STEP=2 --case scale_case --sizes 4", SCALE)
    assert [each.spelling for each in names["scale"].parameters] == ["x: int32[::1]"]


def test_keep_in_cell_rebinds_the_kernel_and_its_knobs(run, shell, monkeypatch):
    shown = []
    monkeypatch.setattr(panels.KernelPanel, "show", lambda panel: shown.append(panel))
    names = run("--knob STEP=2,3 --sig 'int32[::1]'", SCALE)
    shown[0].set("knob:STEP", "3")
    shown[0].wait()
    assert "STEP=2,[3]" in shown[0].act("keep")["line"]
    assert (names["STEP"], names["OFFSET"], launched(names["scale"])) == (3, 30, [30, 33, 36, 39])


def test_a_pasted_script_runs_as_it_stands(run, capsys):
    names = run(
        "--quiet --knob TPB=4,2 --name m",
        """
        from numba import cuda, int32
        TPB = 64
        @cuda.jit(device=True, cache=True)
        def plus(a, b):
            return a + b
        @cuda.jit("int32(int32)", device=True)
        def twice(v):
            return plus(v, v)
        @cuda.jit(["void(int32[:])", "void(float64[:])"], launch_bounds=TPB)
        def double(x):
            x[cuda.grid(1)] = twice(x[cuda.grid(1)])
        x = np.arange(4, dtype=np.int32)
        double[1, TPB](x)
        def make(step):
            @cuda.jit
            def add(x):
                x[cuda.grid(1)] += step
            return add
        add_tpb = make(TPB)
        add_tpb.forall(4, 4)(x)
        [make(100)][0][1, 4, 0, 0](x)
        print(x)
        """,
    )
    assert "[104 106 108 110]" in capsys.readouterr().out
    module = names["m"]
    assert list(module) == ["double", "add_tpb"]
    assert not module.waiting
    assert "TPB is a knob, so its assignment on line 3 was left out." in module.build.notes
    assert launched(names["double"], np.float64) == [0, 2, 4, 6]
    with pytest.raises(wb.LaunchError, match="No signature of double"):
        launched(names["double"], np.int8)
    smaller = module.rebuild({"TPB": 2})
    assert (module["double"].entry.max_threads, smaller["double"].entry.max_threads) == (4, 2)
    assert launched(smaller["add_tpb"]) == [2, 3, 4, 5]
    assert capsys.readouterr().out == ""


def test_helpers_and_constants_come_from_earlier_cells(run, dialect):
    run("--quiet", "{imports}\nBIAS = 5\n{device}\ndef biased(v):\n    return v + BIAS\n", dialect)
    names = run("--quiet", "{kernel}\ndef k(x):\n    x[gpu.grid(1)] = biased(x[gpu.grid(1)])\n", dialect)
    assert launched(names["k"]) == [5, 6, 7, 8]


def test_a_knob_can_be_a_type_or_a_function(run):
    names = run(
        "--quiet --knob T=int32,float64 --knob OP=plus,minus --sig 'T[::1]' --name m",
        """
        from numba import cuda
        plus = cuda.jit(device=True)(lambda a, b: a + b)
        minus = cuda.jit(device=True)(lambda a, b: a - b)
        @cuda.jit
        def k(x):
            x[cuda.grid(1)] = OP(x[cuda.grid(1)], T(1.5))
        """,
    )
    assert launched(names["k"]) == [1, 2, 3, 4]
    assert launched(names["m"].rebuild({"T": np.float64, "OP": "minus"})["k"], np.float64) == [-1.5, -0.5, 0.5, 1.5]


def test_both_dialects_share_a_cell_and_their_helpers_stay_apart(run):
    names = run(
        "--quiet --sig 'int32[::1]' --sig 'third=int64[::1]'",
        """
        from cupyx import jit
        from numba import cuda
        def make(step):
            @jit.rawkernel(device=True)
            def helper(v):
                return v // 2 + step
            @jit.rawkernel()
            def kernel(x):
                x[jit.grid(1)] = helper(x[jit.grid(1)])
            return kernel
        first, second = make(1), make(2)
        @cuda.jit
        def third(x):
            x[cuda.grid(1)] = 3
        """,
    )
    x = np.arange(4, dtype=np.int32)
    names["second"]((1,), (4,), (x,))
    assert (launched(names["first"]), x.tolist()) == ([1, 1, 2, 2], [2, 2, 3, 3])
    assert launched(names["third"], np.int64) == [3] * 4


@pytest.mark.parametrize(
    ("flags", "function", "expected"),
    [
        ("--lto", "cupy.sqrt", math.sqrt(3)),
        ("", "special.k0", np.exp(-3 * np.cosh(np.arange(-50, 51) / 10)).sum() / 20),  # By its integral.
    ],
)
def test_two_cupy_kernels_can_bring_the_same_library_code(run, flags, function, expected):
    kernels = (f"{{kernel}}\ndef {name}(x):\n    x[0] = {function}(x[3])\n" for name in ("one", "other"))
    body = "import cupy\nfrom cupyx.scipy import special\n{imports}\n" + "".join(kernels)
    names = run(f"--quiet --sig 'float64[::1]' {flags}", body, "cupy")
    assert launched(names["other"], np.float64)[0] == pytest.approx(expected, rel=1e-13)


def test_a_device_function_with_a_signature_can_recurse(run):
    names = run(
        "--quiet",
        """
        from numba import cuda
        @cuda.jit("int64(int64)", device=True)
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
        @cuda.jit
        def k(x):
            x[cuda.grid(1)] = fibonacci(x[cuda.grid(1)] + 3)
        """,
    )
    assert launched(names["k"]) == [2, 3, 5, 8]


def test_a_sweep_runs_in_other_processes(run):
    module = run("--quiet --knob STEP=2,3 --name m", SCALE)["m"]

    def case(STEP):
        return wb.Case((np.ones(4, np.int32),), grid=1, block=4, expect={"x": np.full(4, 11 * STEP)})

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert [trial.status for trial in wb.tune(module, case, executor=executor).trials] == ["ok", "ok"]


def test_an_overload_in_the_cell_reaches_the_compiler(run):
    names = run(
        "--quiet",
        """
        from numba import cuda
        from numba.cuda.extending import overload
        def tripled(v):
            raise NotImplementedError
        @overload(tripled)
        def _(v):
            return lambda v: 3 * v
        @cuda.jit
        def k(x):
            x[cuda.grid(1)] = tripled(x[cuda.grid(1)])
        """,
    )
    assert launched(names["k"]) == [0, 3, 6, 9]


@pytest.mark.parametrize("flags", ["", "--lto"])
def test_declare_device_finds_a_kept_file(run, shell, flags):
    text = 'extern "C" __device__ int plus7(int* result, int v) { *result = v + 7; return 0; }'
    shell.run_cell_magic("cuda_file", "plus7.cu", text)
    names = run(
        f"--quiet --sig 'int32[::1]' {flags}",
        """
        from numba import cuda
        plus7 = cuda.declare_device("plus7", "int32(int32)", link="plus7.cu")
        @cuda.jit
        def k(x):
            x[cuda.grid(1)] = plus7(x[cuda.grid(1)])
        """,
    )
    assert launched(names["k"]) == [7, 8, 9, 10]
    assert ("call.uni" in names["k"].ptx) == (not flags)
    assert launched(wb.link(wb.compile_all(names["k"], output="ptx"))["k"]) == [7, 8, 9, 10]


def test_an_undefined_variable_shows_the_read_and_the_path(run, dialect):
    with pytest.raises(wb.UndefinedVariableError) as caught:
        run("--quiet", LANE_ZERO, dialect)
    assert isinstance(caught.value, UnboundLocalError)
    assert caught.value.line == 8
    assert str(caught.value).split("\n") == [
        "cell.py, line 8: `value` can be read before it is assigned, in spread.",
        "    8 |     x[lane] = gpu.shfl_sync(0xFFFFFFFF, value, 0)",
        "      |                                         ^^^^^",
        "The path that skips the assignment on line 7:",
        "    6 |     if lane == 0:    ← `lane == 0` is false",
        "Assign `value` before line 6. If this is deliberate, set check_undefined=False.",
    ]


def test_a_deliberate_case_can_be_let_through(run, dialect):
    x = np.arange(5, 37, dtype=np.int32)
    run("--quiet --no-check-undefined", LANE_ZERO, dialect)["spread"][1, 32](x)
    assert x.tolist() == [5] * 32


def test_the_check_reaches_a_device_function_and_follows_a_knob(run, dialect):
    body = """
    {imports}
    {device}
    def last(x):
        for i in range(COUNT):
            value = x[i]
        return value
    {kernel}
    def k(x):
        x[0] = last(x)
    """
    module = run("--quiet --knob COUNT=2,0 --name m", body, dialect)["m"]
    with pytest.raises(wb.UndefinedVariableError, match=r"(?s)line 7: `value`.* in last.*5 \|.*the loop does not run"):
        module.rebuild({"COUNT": 0})


def test_the_check_reaches_a_jitable_function(run):
    body = """
    {imports}
    from numba.cuda.extending import register_jitable
    @register_jitable
    def sign(v):
        if v > 0:
            result = 1
        return result
    {kernel}
    def k(x):
        x[0] = sign(x[0])
    """
    with pytest.raises(wb.UndefinedVariableError, match=r"line 8: `result`.* in sign"):
        run("--quiet", body)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("x[0] = missing + 1", "missing"),
        ("x[0, 0, 0] = 1", "(?i)ind(ex|ices)|setitem"),
        ("x[0] = x.nothing", "nothing"),
        ("x[0] = len({{1: 2}})", "(?i)dict"),
        ("import math", "(?i)import"),
        ("x[0] = (1 +", "never closed"),
        ("x[0] =\xa01", r"U\+00A0"),
    ],
)
def test_an_error_points_at_the_cells_line_in_a_few_lines(run, dialect, statement, words):
    body = f"{{imports}}\n{{kernel}}\ndef k(x):\n    i = gpu.grid(1)\n    {statement}\n    x[i] = 0\n"
    with pytest.raises(wb.CompileError, match=words) as caught:
        run("--quiet --sig 'float32[::1]'", body, dialect)
    lines = str(caught.value).split("\n")
    assert caught.value.line == 6
    assert lines[0].startswith("cell.py, line 6: ")
    assert lines[1] == f"    6 |     {statement.format()}"
    assert len(lines) <= 4
    assert max(map(len, lines)) < 200


def test_an_error_in_a_helper_shows_the_call_too(run, dialect):
    body = "{imports}\n{device}\ndef f(v):\n    return v.nothing\n{kernel}\ndef k(x):\n    x[0] = f(x[1])\n"
    with pytest.raises(wb.CompileError, match=r"(?s)^cell.py, line 5: [^\n]*nothing.*called from cell.py, line 8"):
        run("--quiet --sig 'float32[::1]'", body, dialect)


@pytest.mark.parametrize(
    ("flags", "body", "message"),
    [
        ("--sig 'scael=int32[:]' --knob STEP=1", SCALE, "Did you mean 'scale'"),
        ("--sig 'int32[:], int32' --knob STEP=1", SCALE, r"has 2 types, and scale\(x\) takes 1"),
        ("--knob N=1", "for N in range(3): pass", "Knob N is also set on line 2"),
    ],
)
def test_flags_that_do_not_fit_the_cell(run, flags, body, message):
    with pytest.raises(wb.OptionError, match=message):
        run(flags, body)


@pytest.fixture
def without_gpu():
    if gpus():
        pytest.skip("Numba's and CuPy's own arrays work here")


def test_numbas_arrays_and_streams_work_on_host_memory(run, without_gpu):
    body = """
    from numba.cuda import to_device
    {imports}
    {kernel}
    def add(x, y):
        y[gpu.grid(1)] = x[gpu.grid(1)] + 1
    def main():
        host, stream = gpu.pinned_array(4, np.float32), gpu.stream()
        host[:] = 1
        with gpu.pinned(host), stream.auto_synchronize():
            x = to_device(host, stream=stream)
            host[:] = 9
            y, z = gpu.device_array_like(x), gpu.device_array(4, np.float32)
            add[1, 4, stream](x, y)
            add[1, 2](y[2:], z[:2])
            z[:2].copy_to_host(host[:2], stream=stream)
        gpu.synchronize()
        return y.copy_to_host(), host
    first = main()
    """
    names = run("--quiet", body)
    for y, host in (names["first"], names["main"]()):
        assert (type(y), y.tolist(), host.tolist()) == (np.ndarray, [2] * 4, [3, 3, 9, 9])
    cuda = names["gpu"]
    with pytest.raises(TypeError, match="dtype"):
        cuda.to_device(y).copy_to_host(np.zeros(4))
    with pytest.warns(UserWarning, match="nothing is timed"):
        assert math.isnan(cuda.event_elapsed_time(cuda.event(), cuda.event()))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import cupy\nx = cupy.zeros(4)", "CuPy's arrays need a GPU.*NumPy"),
        ("{imports}\ngpu.get_current_device()", "This call of Numba's needs a GPU"),
    ],
)
def test_what_needs_a_gpu_gets_one_line(run, without_gpu, body, message):
    with pytest.raises(wb.UnsupportedError, match=f"^Line 3: {message}.*$"):
        run("--quiet", body)


def test_numbas_overloads_and_inspection(run):
    body = """
    {imports}
    from numba import float32, int32
    @gpu.jit(["void(float32[::1])", "void(int32[:])"])
    def bump(y):
        y[0] += 1
    blocks = bump.overloads[(int32[:],)].max_cooperative_grid_blocks(1024)
    """
    names = run("--quiet", body)
    bump, types = names["bump"], (names["float32"][::1],)
    assert (names["blocks"], len(bump.overloads)) == (2, 2)
    assert "add.f" in bump.inspect_asm(types)
    assert bump.get_regs_per_thread()[types] == bump.overloads[types].resources.registers


def test_a_kernel_passes_an_array_to_cpp_through_cffi(run, shell):
    pytest.importorskip("cffi")
    shell.run_cell_magic(
        "cuda_file", "head.cu", 'extern "C" __device__ int head(float* r, float* p) { *r = *p; return 0; }'
    )
    body = """
    {imports}
    import cffi
    ffi = cffi.FFI()
    head = gpu.declare_device("head", "float32(CPointer(float32))", link="head.cu")
    {kernel}
    def first(y, x):
        y[0] = head(ffi.from_buffer(x))
    """
    run("--quiet", body)["first"][1, 1](y := np.zeros(1, np.float32), np.full(2, 5, np.float32))
    assert y[0] == 5


@pytest.mark.parametrize(("group", "cooperative"), [("this_grid", True), ("this_thread_block", False)])
def test_cupys_sync_function_makes_a_grids_launch_cooperative(run, group, cooperative):
    body = "{imports}\n{kernel}\ndef meet(y):\n    group = gpu.cg.GROUP()\n    gpu.cg.sync(group)\n    y[0] = 1"
    kernel = run("--quiet", body.replace("GROUP", group), "cupy")["meet"]
    kernel[2, 1](np.zeros(1))
    assert kernel.entry.cooperative == cooperative


def test_cupys_call_names_a_forgotten_comma(run):
    mark = run("--quiet", "{imports}\n{kernel}\ndef mark(y):\n    y[0] = 1", "cupy")["mark"]
    with pytest.raises(wb.LaunchError, match=r"mark\(grid, block, \(y,\)\).*comma"):
        mark((1,), (1,), np.zeros(1))
