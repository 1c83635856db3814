"""A template's types come from the arguments of a launch or a case."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.support.examples import ipython

SCALE = "template <class T> __global__ void scale(T* x, float a) { x[threadIdx.x] = T(float(x[threadIdx.x]) * a); }"
F4, F8, I2 = (np.zeros(1, each) for each in (np.float32, np.float64, np.int16))


def test_each_type_is_built_once_and_cached(device):
    m = wb.compile(SCALE)
    assert list(m) == list(m.waiting) == ["scale"]
    builds = []
    for dtype in 2 * [np.float32, np.int16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]:
        x = np.array([1, 2, 3], dtype)
        m["scale"][1, 3](x, 2.0)
        assert x.tolist() == [2, 4, 6]
        builds.append(m["scale"].specialise((x, 2.0)).module.build)
    assert len({id(build) for build in builds}) == 4
    assert [len(build.entries) for build in builds] == [1] * 8
    assert m["scale<short>"].module.build is builds[1]
    assert wb.compile(SCALE)["scale"].specialise((I2, 1)).module.timings.cache_hit


@pytest.mark.parametrize(
    ("head", "arguments", "instantiation"),
    [
        ("<typename A, class B> __global__ void k(B const *__restrict__ b, A a[])", (F4, F8), "k<double, float>"),
        ("<class T> __global__ void k(T a, const T* none, T* x)", (1.5, None, F4), "k<float>"),
        ("<class T> __global__ void k(T*)", (np.zeros(1, np.complex64),), "k<cuda::std::complex<float>>"),
        ("<class I, class J, class S> __global__ void k(I i, J j, S s)", (1, 2**31, 1.0), "k<int, long long, double>"),
        (
            "<class S = float, class U = float> __global__ void k(S s, U u)",
            (1.0, np.uint8(1)),
            "k<float, unsigned char>",
        ),
        ("<class T, int N> static __global__ void __launch_bounds__((N)) k(T* x)", (I2,), "k<short, 32>"),
        (
            "<class T, int V = 16 / sizeof(T), class U = T> __global__ void k(T* x, U* y)",
            (F4, I2),
            "k<float, 4, short>",
        ),
        (
            "<class T, bool Big = (sizeof(T) > 4)>\n__global__ // T* no(\nvoid k(T* x, int n = 0)",
            (F8, 0),
            "k<double, true>",
        ),
        ("<class T> __global__ void k(T* x, Two<T, 2> pair)", (F4, ((1, 2),)), "k<float>"),
    ],
)
def test_what_is_deduced(head, arguments, instantiation):
    m = wb.compile(f"template <class T, int K> struct Two {{ T at[K]; }};\ntemplate {head} {{}}", knobs={"N": 32})
    assert m["k"].specialise(arguments).name.replace("::__4", "") == instantiation


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((F4, F8), "x is float32 and y is float64, but both are declared with T"),
        ((F4,), r"k\(x, y\) takes 2 arguments"),
        (([1.0], None), r"T cannot be deduced, as x got list \[1.0\] where it needs an array"),
        ((np.zeros(1, "f4,f4"), None), "no C\\+\\+ type is known.*--instantiate"),
        ((np.zeros(4, np.float32)[::2], F4), "wb.strided"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(wb.LaunchError, match=message):
        wb.compile("template <class T> __global__ void k(T* x, T* y) {}")["k"][1, 1](*arguments)


def test_a_type_that_does_not_compile_is_an_error_at_its_line_and_others_still_work():
    odd = wb.compile("template <class T>\n__global__ void odd(T* x) {\n*x |= 1; }")["odd"]
    with pytest.raises(wb.CompileError) as caught:
        odd[1, 1](F4)
    odd[1, 1](x := I2.copy())
    assert (caught.value.line, x[0]) == (3, 1)


def test_a_third_number_in_the_brackets_is_not_taken_for_a_stream():
    with pytest.raises(wb.LaunchError, match="shared= and stream= go after"):
        wb.compile(SCALE)["scale"][1, 1, 1024]


def test_a_template_that_is_instantiated_or_cannot_be_deduced_is_not_generic():
    source = f"""{SCALE}
    template __global__ void scale(int*, float);
    template <int N> __global__ void sized(int* x) {{}}
    template <class... T> __global__ void many(T... x) {{}}
    template <class T> __global__ void twice(T* x) {{}}
    template <class T> __global__ void twice(T* x, T* y) {{}}"""
    m = wb.compile(source)
    assert (list(m), m.waiting, m.build.templates) == (["scale<int>"], {}, ("sized", "many", "twice"))


def test_all_instantiations_and_plain_kernels_share_the_modules_variables(device):
    source = """__constant__ int STEP; __device__ int total;
    namespace lab { namespace { template <class T> __global__ void add(T* x) { *x = total += STEP; } } }
    namespace { __global__ void negate(int*) { total = -total; } }"""
    m, xp = wb.compile(source), np if device == "sim" else pytest.importorskip("cupy")
    one, other, wanted = xp.zeros(1, np.int32), xp.zeros(1, np.float32), 0
    for step in (1, 10, 100):
        m.globals["STEP"] = step
        for x in (one, other, one):
            m["add"][1, 1](x)
            assert x.tolist() == [wanted := wanted + step]
        m["negate"][1, 1](one)
        assert m.globals["total"] == (wanted := -wanted)
    assert m["negate"].module is m


FILLS = """
template <class T, int BLOCK> __global__ void generic(T* y, int n) { y[blockIdx.x * BLOCK + threadIdx.x] = 1; }
template <class T> __global__ void unrelated(T* z) {}
__global__ void plain(float* y, int n) { y[blockIdx.x * BLOCK + threadIdx.x] = 1; }
"""


def case(n, BLOCK):
    return wb.Case((wb.out(n, np.float32), n), grid=n // BLOCK, block=BLOCK, expect={"y": 1})


def test_a_template_beside_plain_kernels_is_listed_and_raced_only_where_it_is_named():
    m = wb.compile(FILLS, knobs={"BLOCK": [32, 64]})
    for _ in ("before it has types", "and after"):
        for module in (m, m.rebuild({"BLOCK": 64}), pickle.loads(pickle.dumps(m))):
            assert (list(module), "generic" in module) == (["plain"], False)
            assert list(module.templates) == ["generic", "unrelated"]
            assert all(kernel.resources.registers for kernel in module.kernels.values())
            assert list(wb.check(module, case, size=128).rivals) == ["plain"]
        assert {trial.rival for trial in wb.tune(m, case, size=128).trials} == {"plain"}
        run = {name: wb.Launch(name, 1, 32) for name in ("plain", "generic")}
        raced = wb.check(m, wb.Case((wb.out(32, np.float32), 32), run=run, expect={"y": 1}))
        assert (raced.ok, list(raced.rivals)) == (True, ["plain", "generic"])


def test_a_plain_kernel_keeps_the_bare_name_that_a_template_shares():
    m = wb.compile(f"namespace old {{ {SCALE} }} namespace now {{ __global__ void scale(int*) {{}} }}")
    assert (m["scale"].name, m["old::scale"].name) == ("now::scale", "old::scale")


def test_a_case_races_templates_that_are_alone():
    m = wb.compile(FILLS.split("\n")[1], knobs={"BLOCK": 32})
    assert list(wb.check(m, case, size=64).rivals) == ["generic"]


def test_a_template_is_tuned(device):
    m = wb.compile(FILLS, knobs={"BLOCK": [32, 64]})
    sweep = wb.tune(m["generic"], case, size=128)
    assert [trial.status for trial in sweep.trials] == ["ok", "ok"]
    tuned = pickle.loads(pickle.dumps(sweep.trials[1].module))
    assert tuned["generic"].entry.name == "generic<float, 64>"
    tuned["generic"][1, 64](y := np.zeros(64), 64)
    assert y.all()


def test_namespaces_tell_templates_of_one_name_apart():
    template = "namespace {0} {{ template <class T> __global__ void k(T* y) {{ *y = '{0}'; }} }}"
    m, y = wb.compile(template.format("a") + template.format("b")), I2.copy()
    for name in "aba":
        m[f"{name}::k"][1, 1](y)
        assert (y[0], list(m.rebuild())) == (ord(name), ["a::k", "b::k"])


def test_a_linked_template():
    helper = wb.compile_all("__device__ int seven() { return 7; }", output="ptx")
    m = wb.compile("__device__ int seven(); template <class T> __global__ void k(T* y) { *y = seven(); }", link=helper)
    m["k"][1, 1](y := F8.copy())
    assert y[0] == 7


def test_a_cell_binds_a_template_to_its_name(tmp_path, monkeypatch):
    with ipython(tmp_path, monkeypatch) as shell:
        shell.run_cell(f"%%cuda_kernel\n{SCALE}").raise_error()
        shell.run_cell("x = np.ones(2); scale[1, 2](x, 3)").raise_error()
        assert shell.user_ns["x"].tolist() == [3, 3]
        assert repr(shell.user_ns["scale"]).startswith("<Kernel scale<double>: sm_")


def test_a_template_beside_plain_kernels_takes_no_name_from_python(tmp_path, monkeypatch):
    source = "".join(SCALE.replace("scale", name) for name in ("scale", "sum", "free")) + "__global__ void k() {}"
    with ipython(tmp_path, monkeypatch) as shell:
        shell.run_cell("scale = 0.5").raise_error()
        for _ in range(2):
            shell.run_cell(f"%%cuda_kernel --name m --quiet\n{source}").raise_error()
            assert (shell.user_ns["scale"], "sum" in shell.user_ns) == (0.5, False)
            assert shell.user_ns["free"] is shell.user_ns["m"]["free"]


def test_a_python_int_deduces_the_same_type_whatever_came_before(device):
    source = "template <class I> __global__ void width(I i, int* y) { *y = sizeof(I) * (I(-1) < 0 ? -1 : 1); }"
    width, xp = wb.compile(source)["width"], np if device == "sim" else pytest.importorskip("cupy")
    for number, wanted in [(2**63, 8), (2**31, -8), (1, -4), (-(2**31) - 1, -8), (-(2**31), -4)]:
        width[1, 1](number, y := xp.zeros(1, np.int32))
        assert y.tolist() == [wanted]
