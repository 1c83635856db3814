"""Triton as a compiler: what it is given, what comes back, and its errors."""

import importlib
import itertools
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import workbench as wb
from workbench import compiler
from workbench.errors import WorkbenchWarning

pytestmark = [pytest.mark.needs("triton"), pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")]


@pytest.fixture(autouse=True)
def simulated():
    wb.init(device="sim")


@pytest.fixture
def samples():
    return importlib.import_module("tests.support.triton_samples")


@pytest.fixture
def load(tmp_path):
    """Imports text as a file of the user's, whose first two lines import Triton."""

    def imported(text, name="mine"):
        (path := tmp_path / f"{name}.py").write_text(
            "import triton\nimport triton.language as tl" + textwrap.dedent(text)
        )
        scope = {"__name__": name}
        importlib.import_module("linecache").clearcache()
        exec(compile(path.read_text(), str(path), "exec"), scope)
        return scope

    return imported


@pytest.mark.needs("torch")
def test_arguments_are_specialised_as_tritons_own_binder_does(samples):
    import torch
    from triton.backends.compiler import GPUTarget
    from triton.compiler import make_backend
    from triton.runtime.jit import create_function_from_signature

    from workbench.compiler.frontends.python.triton.arguments import Constant, Members
    from workbench.runtime.triton import values

    def as_triton(argument):
        if isinstance(argument, Members):
            return tuple(zip(*map(as_triton, argument.members), strict=True))
        return ("constexpr", argument.value) if isinstance(argument, Constant) else (argument.type, argument.divisible)

    def hinted(kind, hint):
        if isinstance(kind, tuple):
            return kind, tuple(hinted(*pair)[1] for pair in zip(kind, hint, strict=True))
        return kind, hint if kind == "constexpr" else hint == "D"

    function = samples.every_kind
    binder = create_function_from_signature(
        function.signature, function.params, make_backend(GPUTarget("cuda", 80, 32))
    )
    generic, base = wb.compile(function)["every_kind"].generic, torch.zeros(64)
    arrays = [base, base[1:], base[4:], base.bfloat16(), base.bool(), base.to(torch.float8_e4m3fn), base.byte()[3:]]
    numbers = [0, 1, 16, -16, 17, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**63, True, 1.0, None, (1, 32, base)]
    for array, number in itertools.product(arrays, numbers):
        whole = number if type(number) is int else 3
        given = array, number, number, array, whole, whole, array, 5
        ours = generic.specialise(values.viewed("", generic.bound(given, {}))[0]).arguments
        assert [as_triton(each) for _, each in ours] == [hinted(*each) for each in binder(*given)[1]]


@pytest.mark.parametrize("arch", [80, 90])
def test_the_machine_code_is_tritons_own(arch, tmp_path, monkeypatch):
    import dataclasses

    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    attention = importlib.import_module("benchmarks.triton_kernels").attention
    constants = {"HEAD": 32, "QUERIES": 64, "KEYS": 32}
    signature = dict.fromkeys(("q", "k", "v", "out"), "*fp16") | {"length": "i32", "scale": "fp32"}
    hints = {(at,): [["tt.divisibility", 16]] for at in range(5)}
    source = triton.compiler.ASTSource(attention, signature | dict.fromkeys(constants, "constexpr"), constants, hints)
    theirs = triton.compile(source, GPUTarget("cuda", arch, 32), {"num_stages": 2})
    kernel = wb.compile(attention, knobs=constants, arch=f"sm_{arch}")["attention"]
    ours = kernel.warmup(*[np.dtype("f2")] * 4, 128, 0.5, num_stages=2).kernel
    swapped = dataclasses.replace(ours.module.build, cubin=theirs.asm["cubin"])
    assert ours.sass == compiler.format_sass(compiler.sass_listing(swapped, ours.entry))
    assert ours.entry.dynamic_shared == theirs.metadata.shared > 0


LINES = """
@triton.jit
def halved(value):
    return value * 0.5
@triton.jit
def k(x, n):
    at = tl.arange(0, 256)
    for _ in range(n):
        value = halved(tl.load(x + at))
        total = tl.sum(value)
        tl.store(x, total)
"""


def test_each_row_of_each_listing_has_the_users_line(load):
    module = wb.compile(load(LINES)["k"], sig="*fp32, i32")
    build, kernel = module.build, module["k"]
    listings = {stage.name: list(stage) for stage in build.stages["k"].values()}
    assert {name: "\n".join(line.text for line in lines) for name, lines in listings.items()} == kernel.stages
    listings |= {"ptx": compiler.ptx_listing(build, kernel.entry), "sass": compiler.sass_listing(build, kernel.entry)}
    wanted = {
        "ttir": {"arith.mulf": 5, "scf.for": 9, "tt.load": 10, "arith.addf": 11, "tt.reduce": 11, "tt.store": 12},
        "ttgir": {"arith.mulf": 5, "tt.load": 10, "tt.reduce": 11},
        "llir": {"fmul": 5, "ld.global": 10, "call i32 @llvm.nvvm.shfl": 11, "st.global": 12},
        "ptx": {"ld.global": 10, "shfl": 11, "st.global": 12},
        "sass": {"LDG": 10, "SHFL": 11, "STG": 12},
    }
    for name, marks in wanted.items():
        found = {mark: {line.source_line for line in listings[name] if mark in line.text} for mark in marks}
        assert found == {mark: {line} for mark, line in marks.items()}, name
    assert not re.search(r"loc\(|#loc|!dbg|!DI", "".join(kernel.stages.values()))


def test_live_registers_are_counted(samples):
    """Triton 3.6's cubins need its own nvdisasm for this."""
    build = wb.compile(samples.column, sig="*fp32, *fp32, i32", arch="sm_90").build
    live = [line.live_registers for line in compiler.sass_listing(build, build.entries[0], live_registers=True)]
    assert 1 < max(filter(None, live)) <= build.entries[0].resources.registers


def test_helpers_and_globals_are_in_the_key(load):
    text = """
    STEP = tl.constexpr({})
    @triton.jit
    def helper(value):
        return value {} STEP
    """
    main = load("\n@triton.jit\ndef k(x):\n    tl.store(x, helper(tl.load(x)))\n")
    results, cached = [], []
    for step, operator in [(2, "+"), (3, "+"), (3, "*"), (2, "+")]:
        main["helper"] = load(text.format(2, operator), "helpers")["helper"]
        main["helper"].__globals__["STEP"] = main["tl"].constexpr(step)
        module = wb.compile(main["k"])
        module["k"][1](x := np.array([10], np.int32))
        results.append(int(x[0]))
        cached.append(module.timings.cache_hit)
    assert results == [12, 13, 30, 12]
    assert cached == [False, False, False, True]


@pytest.mark.parametrize("edit", [lambda text: "\n" * 3 + text, lambda text: text.replace("2)", "3)"), lambda _: ""])
def test_a_file_that_was_edited_and_not_reloaded_is_refused(load, tmp_path, edit):
    scope = load("\n@triton.jit\ndef a(x):\n    tl.store(x, 1)\n@triton.jit\ndef b(x):\n    tl.store(x, 2)\n")
    earlier, path = wb.compile(scope["b"]), tmp_path / "mine.py"
    path.write_text(edit(path.read_text()) + "#")
    with pytest.raises(wb.CompileError, match=r"mine.py has changed since b was defined. Reload"):
        wb.compile(scope["b"])
    earlier["b"][1](x := np.zeros(1, np.int32))
    assert x[0] == 2


def test_an_edit_to_an_overriding_file_gives_a_new_build(samples, tmp_path):
    x, path = np.zeros(1, np.float32), tmp_path / "put_constant.ttir"
    text = wb.compile(samples.put_constant)["put_constant"][1](x).asm["ttir"]
    for value in (8, 9):
        path.write_text(text.replace("7.000000e+00", f"{value}.0"))
        wb.compile(samples.put_constant)["put_constant"][1](x, ir_override=str(path))
        assert x[0] == value


@pytest.mark.parametrize(
    "prune",
    ["lambda configs, args: configs[args['n'] :]", "lambda configs, n, **given: configs[given['STEP'] :]"],
)
def test_a_pruned_config_leaves_nothing_behind(load, prune):
    text = f"""
    @triton.autotune(
        [triton.Config(dict(A=10, B=500)), triton.Config(dict(A=20))], ["n"], dict(early_config_prune={prune})
    )
    @triton.jit
    def k(x, n, STEP: tl.constexpr, A: tl.constexpr, B: tl.constexpr = 300):
        tl.store(x, STEP + A + B)
    """
    wb.compile(load(text)["k"], knobs={"STEP": 1})["k"][1](x := np.zeros(1, np.int32), 1)
    assert x[0] == 321


@pytest.mark.parametrize(
    ("decorator", "source"),
    [("autotune([triton.Config(dict(BLOK=8))], [])", "config"), ("heuristics(dict(BLOK=len))", "heuristic")],
)
def test_a_misspelt_name_in_a_decorator_is_refused(load, decorator, source):
    scope = load(f"\n@triton.{decorator}\n@triton.jit\ndef k(x, BLOCK: tl.constexpr = 4):\n    pass\n")
    with pytest.raises(wb.LaunchError, match=f"BLOK, which a {source} sets. Did you mean BLOCK"):
        wb.compile(scope["k"])["k"][1](np.zeros(1))


def test_tritons_variables_steer_the_build_and_its_key(samples, monkeypatch):
    def ptx():
        return wb.compile(samples.product, sig="*fp32, *fp32, *fp32", knobs={"N": 16})["product"].ptx

    assert "tf32" in ptx()
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    assert "tf32" not in ptx()


def test_options_reach_triton_or_are_named(samples):
    module = wb.compile(samples.pairs)
    x = np.ones(4, np.float32)
    module["pairs"][1](x, samples.Pair(x, 2.0), (x, 3.0))
    assert "FFMA" in module["pairs"].sass
    assert "FFMA" not in module.rebuild(fmad=False)["pairs"].sass
    assert ".maxnreg 32" in module.rebuild(gpu_max_reg=32)["pairs"].ptx
    assert module.rebuild(cuda_jit_opt_level=0).build.cubin != module.build.cubin
    with pytest.warns(WorkbenchWarning, match="Triton cannot honour fast_math"):
        wb.compile(samples.pairs, fast_math=True)


def test_a_rebuild_moves_the_constexprs_and_their_heuristics(samples):
    module = wb.compile(samples.summed)
    module["summed"][2](np.ones(320, np.int32), np.zeros(1, np.int32), 320)
    assert "BLOCK=256, WHOLE=False, num_warps=4" in repr(module["summed"])
    assert "BLOCK=64, WHOLE=True, num_warps=8" in repr(module.rebuild({"BLOCK": 64, "num_warps": 8})["summed"])


def test_a_signature_gives_code_before_a_launch_and_binds_the_types(samples):
    assert "each constexpr needs a knob" in wb.compile(samples.scale, sig="*fp32, *fp32, i32, fp32").waiting["scale"]
    scale = wb.compile(samples.scale, sig="float64*, float64[:], int32, float64", knobs={"BLOCK": 4})["scale"]
    assert [each.spelling for each in scale.parameters] == ["x: *fp64", "y: *fp64", "n: i32", "factor: fp64"]
    scale[1](x := np.ones(4), x, 4, 0.1)
    assert x[0] == 0.1
    with pytest.raises(wb.LaunchError, match="got a float32 array"):
        scale[1](x.astype("f4"), x, 4, 0.1)


@pytest.mark.parametrize(
    ("statement", "lines", "said"),
    [
        ("tl.arange(0, 100)", [10], "power of 2.*triton.next_power_of_2"),
        ("tl.arange(0, n)", [10], "tl.constexpr"),
        ("tl.store(x, missing)", [10], "missing'? is not defined"),
        ("tl.store(x, PLAIN)", [10], r"Cannot access global variable PLAIN.*tl.constexpr\(...\)"),
        ("tl.store(x, plain(n))", [10], "plain is a plain function.*@triton.jit"),
        ("tl.store(x, (x + tl.arange(0, 4))[n])", [10], r"tl.load\(x \+ i\) for x\[i\]|unsupported tensor index"),
        ("helper(x)", [6, 10], "called from"),
        ("tl.sum(tl.arange(0, 4), 3)", [10], "axis"),
        ("tl.static_assert(False, 'too small')", [10], "static_assert failed.*too small"),
        ("tl.store(x, [n for n in x])", [10], "."),
        ("tl.inline_asm_elementwise('nonsense $0;', '=r,r', [n], tl.int32, False, 1)", [8], "ptxas: .*nonsense"),
    ],
)
def test_an_error_is_at_the_users_line(load, statement, lines, said):
    text = f"""
    PLAIN, plain = 3, lambda value: value
    @triton.jit
    def helper(x):
        tl.load(x).reshape(3, 5)
    @triton.jit
    def k(x,
          n):
        {statement}
    """
    with pytest.raises(wb.CompileError, match=re.compile(said, re.DOTALL)) as caught:
        wb.compile(load(text)["k"], sig="*fp32, i32")
    assert [int(line) for line in re.findall(r"mine.py, line (\d+)", str(caught.value))] == lines
    assert caught.value.line == lines[0]
    assert len(str(caught.value).split("\n")) < 9


def test_notes_name_a_misspelt_knob_and_tf32(samples):
    module = wb.compile(samples.product, sig="*fp32, *fp32, *fp32", knobs={"N": 32, "num_warp": 2})
    assert any("Did you mean num_warps" in note for note in module.build.notes)
    assert any("rounds float32 to TF32" in note for note in module.build.notes)
    halves = wb.compile(samples.product, sig="*fp16, *fp16, *fp32", knobs={"N": 32})
    assert not any("TF32" in note for note in halves.build.notes)


def test_what_cannot_be_done_is_refused(samples):
    with pytest.raises(wb.OptionError, match="returns a value"):
        wb.compile(samples.shifted)
    with pytest.raises(wb.UnsupportedError, match="cannot be linked"):
        wb.compile_all(samples.put, sig="*fp32, fp32")


def test_the_other_languages_do_not_import_triton():
    script = """if True:
        import sys, numpy as np, workbench as wb, workbench.magics.py_cell
        from workbench.compiler.frontends.python import dialect
        dialect.dialects()
        case = wb.Case((np.ones(1, "i4"),), grid=1, block=1, expect={"x": 1})
        assert wb.check(wb.compile("__global__ void k(int* x) {}", device="sim"), case).ok
        assert not {"triton", "torch"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], check=True)
