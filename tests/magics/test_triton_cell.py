"""Triton in `%%py_kernel`."""

import csv
import textwrap

import numpy as np
import pytest

import workbench as wb
from workbench import panels
from workbench.panels.code import listings

pytestmark = pytest.mark.needs("triton")

FILL = """
@triton.jit
def fill(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, BLOCK, at < n)
"""
TUNED = (
    '@triton.autotune([triton.Config({"BLOCK": 32}, num_warps=1), triton.Config({"BLOCK": 64}, num_warps=2)], ["n"])'
)


@pytest.fixture
def run(shell):
    wb.init(device="sim")
    shell.ex("import numpy as np, triton, triton.language as tl, workbench as wb")

    def cell(line, text):
        shell.run_cell_magic("py_kernel", f"{line} --name m", textwrap.dedent(text).lstrip("\n"))
        return shell.user_ns

    return cell


@pytest.fixture
def shown(monkeypatch):
    made = []
    monkeypatch.setattr(panels.KernelPanel, "show", lambda panel: made.append(panel))
    return made


def pane(panel, title):
    (view,) = panel.wait().kernels
    return listings.decode(next(each for each in view.panes if each.title == title).rows)


def test_a_pasted_script_runs_and_its_knobs_move_the_code(run, shown):
    launch = "x = np.zeros(100, np.int32)\nfill[lambda meta: (triton.cdiv(100, meta['BLOCK']),)](x, 100, BLOCK=128)"
    assert (run("--knob BLOCK=64,256 --knob num_warps=2,4", FILL + launch)["x"] == 128).all()
    (panel,) = shown
    assert [each.title for each in panel.wait().kernels[0].panes] == ["TTIR", "TTGIR", "LLVM IR", "PTX", "SASS"]
    assert any("BLOCK=128 from its last launch" in note for note in panel.payload.notes)
    panel.set("knob:BLOCK", 256)
    (store,) = (row for row in pane(panel, "TTIR") if "tt.store" in row.text)
    assert ("tensor<256x" in store.text, store.line) == (True, 5)


def test_a_case_gives_the_types_and_tune_tries_the_configs(run, shell, shown):
    shell.ex(
        "def case(n, BLOCK):\n    return wb.Case((wb.out(n, 'i4'), n), grid=wb.cdiv(n, BLOCK), expect={'x': BLOCK})"
    )
    assert "BLOCK" not in run("--case case --sizes 64,100", TUNED + FILL)
    (panel,) = shown
    assert not panel.wait().results.problems
    panel.act("pin")
    panel.set("knob:BLOCK", 64)
    assert {"+", "-"} <= {row.change for row in pane(panel, "PTX")}
    panel.act("tune")
    panel.wait()
    rows = csv.DictReader(panel.act("save_csv")["text"].splitlines())
    assert [(row["BLOCK"], row["num_warps"], row["status"]) for row in rows] == [("32", "1", "ok"), ("64", "2", "ok")]
    assert "--knob BLOCK=32,[64]" in panel.act("keep")["line"]


def test_the_panes_stay_on_the_first_size_when_each_has_its_own_build(run, shell, shown):
    shell.ex("case = lambda n: wb.Case((wb.out(n, 'i4'), n, n), grid=1, expect={'x': n})")
    run("--knob num_warps=1,2 --case case --sizes 32..128", FILL)
    (panel,) = shown
    for warps in (1, 2):
        panel.set("knob:num_warps", warps)
        assert "tensor<32x" in next(row.text for row in pane(panel, "TTIR") if "tt.store" in row.text)
        assert [point.status for point in panel.bench.points] == ["ok"] * 3


def test_a_kept_knob_still_leaves_the_configs_as_the_points(run):
    module = run("--quiet --knob BLOCK=32,[64]", TUNED + FILL)["m"]
    trials = wb.tune(module, wb.Case((wb.out(32, "i4"), 32), grid=1)).trials
    assert [(trial.knobs["BLOCK"], trial.knobs["num_warps"]) for trial in trials] == [(32, 1), (64, 2)]


def test_kernels_of_one_cell_keep_their_own_configs_and_code(run):
    scope = run("--quiet", TUNED + FILL + FILL.replace("fill", "other") + "fill[1](x := np.zeros(8, np.int32), 8)")
    module, x = scope["m"], scope["x"]
    assert module.knobs == {"fill_BLOCK": 32, "fill_num_warps": 1, "fill_num_stages": 3}
    assert scope["other"][1](x, 4, 16).metadata.num_warps == 4
    assert x.tolist() == [16] * 4 + [32] * 4
    assert ".entry other" in module["other"].ptx
    assert ".entry other" not in module["fill"].ptx
    assert "STG" in module["fill"].sass
    assert scope["other"][1](x, 4, 16).kernel.module.cubin.startswith(b"\x7fELF")


@pytest.mark.filterwarnings("ignore:cupyx.jit.rawkernel is experimental")
def test_a_cell_may_hold_another_compilers_kernel_too(run):
    cupy = "from cupyx import jit\n@jit.rawkernel()\ndef bump(x):\n    x[jit.threadIdx.x] += 1\n"
    scope = run("--quiet", cupy + FILL + "x = np.zeros(4, np.int32)\nfill[1](x, 4, 4)\nbump[1, 2](x)\nfill[1](x, 1, 8)")
    assert scope["x"].tolist() == [8, 5, 4, 4]
    assert [list(scope[name].stages) for name in ("bump", "fill")] == [["cpp"], ["ttir", "ttgir", "llir"]]


def test_helpers_stay_tritons_and_serve_later_cells(run):
    import triton

    first = """
    @triton.jit
    def write(x, value):
        tl.store(x, value)
    @triton.jit
    def one(x):
        write(x, 1)
    assert one.original.cache_key  # Triton itself can follow the call.
    write[1](y := np.zeros(1, np.int32), 5)
    """
    scope = run("--quiet", first)
    assert scope["y"][0] == 5
    assert list(scope["m"]) == ["one"]
    assert isinstance(scope["write"], triton.JITFunction)
    run("--quiet", "@triton.jit\ndef both(x):\n    one(x)\n    write(x + 1, 2)\nboth[1](x := np.zeros(2, np.int32))")
    assert scope["x"].tolist() == [1, 2]


def test_decorators_may_be_called_and_kernels_made_by_functions(run):
    text = """
    def plain(x, BLOCK: tl.constexpr):
        tl.store(x, BLOCK)
    plain = triton.jit(plain)
    plain = triton.heuristics({"BLOCK": lambda args: args["x"].size})(plain)
    def make(value):
        VALUE = tl.constexpr(value)
        @triton.heuristics({"AT": lambda args: 1})
        @triton.jit(do_not_specialize=["x"])
        def made(x, AT: tl.constexpr):
            tl.store(x + AT, VALUE)
        return made
    made = make(2 * SIZE)
    x = np.zeros(3, np.int32)
    plain[1](x)
    make(7)[1](x[1:])
    made[1](x)
    """
    scope = run("--quiet --knob SIZE=4,5", text)
    assert scope["x"].tolist() == [3, 8, 7]
    scope["m"].rebuild({"SIZE": 5})["made"][1](scope["x"])
    assert scope["x"][1] == 10


def test_a_knob_may_be_a_global_a_type_a_function_or_text(run):
    text = """
    STEP = tl.constexpr(1)
    TWICE = tl.constexpr(2 * STEP)
    @triton.jit
    def square(v):
        return v * v
    @triton.jit
    def negate(v):
        return -v
    @triton.jit
    def k(x, F: tl.constexpr, MODE: tl.constexpr):
        value = F(tl.load(x).to(T)) + STEP + TWICE
        if MODE == "negate":
            value = negate(value)
        tl.store(x, value)
    """
    knobs = "--knob STEP=1,10 --knob T=float32,tl.int32 --knob F=square --knob MODE=none,negate"
    module, results = run(f"--quiet {knobs}", text)["m"], []
    for moved in ({}, {"STEP": 10}, {"T": "tl.int32"}, {"MODE": "negate"}):
        module.rebuild(moved)["k"][1](x := np.array([2.5], np.float32))
        results.append(float(x[0]))
    assert results == [9.25, 36.25, 7, -9.25]


@pytest.mark.parametrize("text", [FILL, "@cuda.jit\ndef k(x):\n    # It's Numba's.\n    x[0] = 1\n"])
def test_python_under_the_magic_for_cpp_is_pointed_out(shell, text):
    with pytest.raises(wb.CompileError, match=r"^This cell is Python.*use %%py_kernel"):
        shell.run_cell_magic("cuda_kernel", "--quiet", text)
    with pytest.raises(wb.CompileError, match=r"^cell.cu, line 2"):
        shell.run_cell_magic("cuda_kernel", "--quiet", "__global__ void k() { def(1); }")


def test_an_error_is_at_the_cells_line(run):
    with pytest.raises(wb.CompileError, match=r"cell.py, line 4: .*power of 2") as caught:
        run("--quiet --knob BLOCK=100 --sig '*i32, i32'", FILL)
    assert caught.value.line == 4
