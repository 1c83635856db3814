"""Cases of tensors, and `arrays="torch"`."""

import ml_dtypes
import numpy as np
import pytest

import workbench as wb

pytestmark = pytest.mark.needs("torch")

SILU = """template <class T> __global__ void silu(const T* x, T* y, int n) {
    int i = blockIdx.x * 128 + threadIdx.x;
    if (i < n) y[i] = T(float(x[i]) / (1 + expf(-SIGN * float(x[i]))));
}"""


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def m():
    return wb.compile(SILU, knobs={"SIGN": [1, -1]})


def case_of(x, **settings):
    n = len(x)
    return wb.Case({"x": x, "y": wb.out(x.shape, x.dtype), "n": n}, grid=wb.cdiv(n, 128), block=128, **settings)


@pytest.mark.parametrize(
    ("name", "cpp"),
    [("bfloat16", "__nv_bfloat16"), ("float8_e4m3fn", "__nv_fp8_e4m3"), ("float8_e5m2", "__nv_fp8_e5m2")],
)
def test_pytorchs_dtypes_go_wherever_numpys_do(torch, device, name, cpp):
    dtype = getattr(torch, name)
    m = wb.compile(SILU.replace("template <class T>", ""), knobs={"T": [dtype, torch.int64, torch.bool], "SIGN": 1})
    assert m.knob_space["T"].values == (cpp, "long long", "bool")
    x = torch.randn(200, device="cpu" if device == "sim" else "cuda").to(dtype)
    case = case_of(x, arrays="torch", reference=lambda x: torch.nn.functional.silu(x.double()))
    assert wb.check(m, case).ok
    assert not wb.check(m.rebuild({"SIGN": -1}), case).ok


def test_a_dtype_that_a_kernel_cannot_take_is_named(torch, m):
    with pytest.raises(wb.LaunchError, match=r"torch\.qint8"):
        wb.out(4, torch.qint8)
    with pytest.raises(wb.LaunchError, match=r"argument 1 \(x\): got a torch\.bits8 tensor\. Pass its bytes"):
        m["silu"][1, 1](torch.zeros(1, dtype=torch.uint8).view(torch.bits8), None, 0)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_reference_and_compare_get_tensors_of_their_own(torch, m, library):
    x = torch.randn(200).bfloat16()
    given = x.clone().requires_grad_() if library == "torch" else x.float().numpy().astype(ml_dtypes.bfloat16)

    def compare(got, want):
        return got.dtype == want.dtype == torch.bfloat16 and torch.allclose(got, want, rtol=2**-7)

    case = case_of(given, arrays="torch", reference=lambda x: torch.nn.functional.silu(x, True), compare=compare)
    with wb.using(isolate="never", device="sim"):
        assert wb.check(m, case).ok
        assert "fails compare" in str(wb.check(m.rebuild({"SIGN": -1}), case).mismatch)
    assert given.tolist() == x.tolist()


def test_a_compiled_baseline_does_not_stop_a_sweep_from_resuming(torch, m, tmp_path):
    compiled = torch.compile(lambda x: x * x.sigmoid())

    def case():
        x = torch.ones(4)
        return case_of(x, arrays="torch", baselines={"compiled": compiled}, expect={"y": x.sigmoid()})

    with wb.using(device="sim"):
        notes = [wb.tune(m, case, save=tmp_path / "sweep.json").notes for _ in range(2)]
    assert notes == [(), ("Resumed: 2 points were tried before.",)]


def test_a_function_that_wanted_tensors_is_told_how_to_get_them(torch, m):
    with pytest.raises(wb.LaunchError, match='give the case arrays="torch"'):
        wb.check(m, case_of(torch.ones(4), reference=lambda x: x.sigmoid()))
    with pytest.raises(wb.LaunchError, match="arrays cannot be <module 'torch'"):
        case_of(torch.ones(4), arrays=torch)


@pytest.mark.gpu
@pytest.mark.needs("triton")
def test_eager_compiled_and_triton_baselines_are_checked_and_timed(torch, m):
    import triton
    import triton.language as tl

    @triton.jit
    def kernel(x, y, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        v = tl.load(x + i, i < n).to(tl.float32)
        tl.store(y + i, v * tl.sigmoid(v), i < n)

    def eager(x):
        return (x.float() * x.float().sigmoid()).to(x.dtype)

    ours = wb.compile(kernel)["kernel"]

    @wb.torch_op("tests::triton_silu")
    def operator(x: torch.Tensor) -> torch.Tensor:
        ours[(wb.cdiv(len(x), 1024),)](x, y := torch.empty_like(x), len(x), BLOCK=1024)
        return y

    baselines = {
        "eager": eager,
        "compiled": torch.compile(eager, dynamic=False),
        "triton": lambda x, y, n: kernel[(triton.cdiv(n, 1024),)](x, y, n, BLOCK=1024),
        "operator": operator,
        "compiled operator": torch.compile(lambda x: operator(x), fullgraph=True),
        "wrong": lambda x: x.relu(),
    }

    def case(n):
        x = torch.randn(n, device="cuda", dtype=torch.bfloat16)
        return case_of(x, arrays="torch", baselines=baselines, reference=lambda x: x.double() * x.double().sigmoid())

    with torch.cuda.stream(torch.cuda.Stream()):
        points = wb.bench(m, case, sizes=[1000, 2**22]).points
    assert [(p.rival, p.status) for p in points] == 2 * [
        (n, "wrong" if n == "wrong" else "ok") for n in ["silu", *baselines]
    ]
    # Work that escaped the timed stream would seem to move its bytes faster than any memory can.
    assert all(point.bytes_per_second < 1e13 for point in points)


@pytest.mark.gpu
def test_a_compiled_baseline_is_compiled_at_every_size(torch, m):
    graphs = []
    compiled = torch.compile(lambda x: x * x.sigmoid(), backend=lambda g, _: graphs.append(g) or g, dynamic=False)
    for n in range(2, 14):
        x = np.linspace(-1, 1, n, dtype=np.float32)
        assert wb.check(m, case_of(x, arrays="torch", baselines={"c": compiled}, expect={"y": x / (1 + np.exp(-x))}))
    assert len(graphs) == 12


@pytest.mark.gpu
@pytest.mark.parametrize("isolate", ["auto", "always"])
def test_a_baseline_gets_views_as_they_are_and_leaves_the_cases_tensors_alone(torch, isolate):
    m = wb.compile("__global__ void k(const float* x, float* y, float* none) { y[threadIdx.x] = x[2 * threadIdx.x]; }")
    x = torch.arange(9.0, device="cuda")[1::2]

    def baseline(x, y, none):
        assert (x.stride(), none.shape) == ((2,), (0, 3))
        y.copy_(x)
        x.zero_()

    args = {"x": wb.strided(x), "y": wb.out(4, torch.float32), "none": torch.ones(0, 3)}
    case = wb.Case(
        args,
        grid=1,
        block=4,
        arrays="torch",
        baselines={"copy": baseline},
        reference=lambda x: x,
        compare=lambda got, want: got.equal(want),
    )
    with wb.using(isolate=isolate):
        assert list(map(bool, wb.check(m, case).rivals.values())) == [True, True]
    assert x.tolist() == [1, 3, 5, 7]


@pytest.mark.gpu
def test_a_kernel_that_faulted_in_the_worker_is_not_run_here_by_a_baseline(torch):
    m = wb.compile(
        "__global__ void k(const float* x, float* y, int n) { if (n > 1) __trap(); *y = *x; }", knobs={"U": [1]}
    )
    sizes = set()

    def case(n):
        baselines = {"operator": lambda x: sizes.add(len(x)) or x.clone()}
        return case_of(torch.ones(n), arrays="torch", baselines=baselines, expect={"y": 1})

    bench = wb.bench(m, case, sizes=[1, 2])
    assert [(p.rival, p.status) for p in bench.points] == [("k", "ok"), ("operator", "ok"), ("k", "fault")]
    sweep = wb.tune(m, case, sizes=[1, 2])
    assert [point.size for point in sweep.baselines] == [*sizes] == [1]
    assert "Baselines run in this process, so they were left out where k failed." in {*bench.notes} & {*sweep.notes}
