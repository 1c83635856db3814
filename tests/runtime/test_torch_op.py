"""`wb.torch_op`, held to PyTorch's own tests of an operator and to its own RMSNorm."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb

pytestmark = pytest.mark.needs("torch")

ADD = """template <class T> __global__ void add(T* x, T a, int n) {
    if (int i = blockIdx.x * 4 + threadIdx.x; i < n) x[i] += a;
}"""


@pytest.fixture
def torch(tmp_path_factory, monkeypatch):
    import torch

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.manual_seed(0)
    yield torch
    torch.compiler.reset()


@pytest.fixture
def place(device):
    return "cpu" if device == "sim" else "cuda"


@pytest.fixture
def norm():
    from tests.support import rmsnorm

    return rmsnorm


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_rmsnorm_passes_opcheck_and_agrees_with_pytorchs(torch, norm, place, name):
    dtype = getattr(torch, name)
    x, w, dy = (torch.randn(shape, device=place).to(dtype).requires_grad_() for shape in [(2, 3, 40), 40, (2, 3, 40)])
    torch.library.opcheck(norm.rms, (x, w))
    torch.library.opcheck(norm.rms_backward, (dy.detach(), x.detach(), w.detach(), norm.rms(x, w)[1]))
    got, wanted = norm.ours(x, w), norm.pytorchs(x.double(), w.double())
    torch.testing.assert_close(got, wanted.to(dtype))
    torch.testing.assert_close(torch.autograd.grad(got, (x, w), dy), torch.autograd.grad(wanted, (x, w), dy.double()))


def test_rmsnorm_passes_gradcheck(torch, norm, place):
    x, w = (torch.randn(shape, device=place, dtype=torch.float64, requires_grad=True) for shape in [(2, 5), 5])
    assert torch.autograd.gradcheck(norm.ours, (x, w))


def test_rmsnorm_of_no_rows_and_of_meta_tensors(torch, norm, place):
    w = torch.ones(8, device=place, requires_grad=True)
    norm.ours(torch.ones(0, 8, device=place), w).sum().backward()
    assert w.grad.tolist() == [0] * 8
    assert norm.ours(torch.ones(3, 8, device="meta"), torch.ones(8, device="meta")).shape == (3, 8)


def train(torch, model, run, x):
    optimiser, losses = torch.optim.SGD(model.parameters(), lr=0.05), []
    for _ in range(6):
        optimiser.zero_grad()
        loss = (run(x).float() - x[:, :1].float()).square().mean()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return torch.tensor(losses)


ON_GPU = [
    pytest.param("cuda", name, settings, marks=pytest.mark.gpu, id=f"gpu-{name}-{label}")
    for name in ("float32", "float16", "bfloat16")
    for label, settings in {"inductor": {}, "graphs": {"mode": "reduce-overhead"}}.items()
]


@pytest.mark.parametrize(("place", "name", "settings"), [("cpu", "float32", {"backend": "aot_eager"}), *ON_GPU])
def test_a_compiled_model_trains_as_the_eager_one_does(torch, norm, place, name, settings):
    from torch._dynamo.utils import counters

    dtype = getattr(torch, name)
    ours, theirs = (norm.Model(each, 64).to(place, dtype) for each in (norm.ours, norm.pytorchs))
    x = torch.randn(16, 64, device=place, dtype=dtype)
    counters.clear()
    got, wanted = (
        train(torch, ours, torch.compile(ours, fullgraph=True, **settings), x),
        train(torch, theirs, theirs, x),
    )
    assert wanted[-1] < wanted[0] / 2
    torch.testing.assert_close(got, wanted, rtol=0, atol=8 * torch.finfo(dtype).eps * float(wanted[0]))
    torch.testing.assert_close(ours.weight, theirs.weight)
    if "mode" in settings:
        assert not counters["inductor"]["cudagraph_skips"]
        assert list(torch._inductor.cudagraph_trees.get_container(0).tree_manager.get_roots())


@pytest.fixture
def plus_one(torch):
    add = wb.compile(ADD)["add"]

    @wb.torch_op("tests::plus_one")
    def plus_one(x: torch.Tensor) -> torch.Tensor:
        y = x.clone()
        add[wb.cdiv(y.numel(), 4), 4](y, 1, y.numel())
        return y

    return plus_one


def test_a_grid_does_not_tie_the_graph_to_one_size(torch, plus_one, place):
    compiled = torch.compile(lambda x: 2 * plus_one(x), backend="aot_eager", dynamic=True, fullgraph=True)
    compiled(torch.ones(5, device=place))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert compiled(torch.ones(19, device=place)).tolist() == [4] * 19


def test_an_operator_is_exported_and_a_bare_launch_is_not_silently_dropped(torch, plus_one):
    class Traced(torch.nn.Module):
        def __init__(self, function):
            super().__init__()
            self.forward = function

    x, add = torch.ones(3), wb.compile(ADD)["add"]
    assert torch.export.export(Traced(lambda x: plus_one(x)), (x,)).module()(x).tolist() == [2] * 3
    with pytest.raises(wb.LaunchError, match=r"leave it out of the graph.*wb\.torch_op"):
        torch.export.export(Traced(lambda x: add[1, 4](x, 1, 3) or x + 0), (x,))


def test_a_bare_launch_runs_between_the_graphs_of_a_compiled_function(torch, place):
    add, graphs = wb.compile(ADD)["add"], []

    def function(x):
        y = 2 * x
        add[wb.cdiv(len(y), 4), 4](y, 1, len(y))
        return 3 * y

    compiled = torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph)
    assert compiled(torch.ones(3, device=place)).tolist() == [9] * 3
    assert len(graphs) == 2  # None is of the workbench's own code.
    assert compiled(torch.ones(9, device=place)).tolist() == [9] * 9
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported, match=r"wb\.torch_op"):
        torch.compile(function, backend="eager", fullgraph=True)(torch.ones(3, device=place))


@pytest.mark.needs("triton")
def test_a_triton_kernel_inside_an_operator(torch, place):
    import triton
    import triton.language as tl

    @triton.jit
    def square(x, y, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + i, tl.load(x + i, i < n) * tl.load(x + i, i < n), i < n)

    kernel = wb.compile(square, knobs={"BLOCK": 32})["square"]

    def save(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @wb.torch_op("tests::square", backward=lambda ctx, dy: 2 * ctx.saved_tensors[0] * dy, setup_context=save)
    def operator(x: torch.Tensor) -> torch.Tensor:
        y, n = torch.empty_like(x), x.numel()
        kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, n)
        return y

    x = torch.randn(40, device=place, requires_grad=True)
    torch.library.opcheck(operator, (x,))
    settings = {"backend": "aot_eager"} if place == "cpu" else {"mode": "reduce-overhead"}
    compiled = torch.compile(lambda x: operator(x).sum(), fullgraph=True, **settings)
    for _ in range(4):
        x = torch.randn_like(x, requires_grad=True)
        (total := compiled(x)).backward()
        torch.testing.assert_close((total, x.grad), (x.square().sum(), 2 * x))


def test_an_operator_that_mutates(torch, place):
    add = wb.compile(ADD)["add"]

    @wb.torch_op("tests::add_", mutates="x")
    def add_(x: torch.Tensor, a: float = 1.0) -> None:
        add[wb.cdiv(x.numel(), 4), 4](x, a, x.numel())

    x = torch.zeros(6, device=place, dtype=torch.bfloat16)
    torch.library.opcheck(add_, (x.clone(), 2.0))
    torch.compile(lambda x: (add_(x), torch.ops.tests.add_(x, 2.5)), backend="aot_eager", fullgraph=True)(x)
    assert x.tolist() == [3.5] * 6


@pytest.mark.needs("g++")
def test_an_edited_operator_replaces_the_old_one_in_compiled_code_too(torch):
    def define(slope):
        @wb.torch_op("tests::edited", backward=lambda ctx, dy: slope * dy)
        def edited(x: torch.Tensor) -> torch.Tensor:
            return slope * x

        edited.register_fake(lambda x: torch.empty_like(x))
        return torch.compile(lambda x: edited(x), fullgraph=True)

    def step(compiled):
        y = compiled(x := torch.ones(1, requires_grad=True))
        y.backward()
        return y.item(), x.grad.item(), torch._functorch.config.enable_autograd_cache

    with ThreadPoolExecutor(1) as panel:  # A setting that one thread makes does not reach another.
        for slope in (2, 3):
            assert panel.submit(step, define(slope)).result() == (slope, slope, True)
    assert step(define(4)) == (4, 4, True)


@pytest.mark.needs("g++")
def test_an_edit_to_the_type_of_a_result_reaches_compiled_code_and_no_edit_hits_the_cache(torch):
    from torch._dynamo.utils import counters

    def define(dtype):
        @wb.torch_op("tests::retyped")
        def retyped(x: torch.Tensor) -> torch.Tensor:
            return x.to(dtype) + 1

        return torch.compile(lambda x: retyped(x) + 2, fullgraph=True)

    for dtype, hits in [(torch.float32, 0), (torch.int32, 0), (torch.float32, 1)]:
        counters.clear()
        torch.testing.assert_close(define(dtype)(torch.ones(2)), torch.full((2,), 4, dtype=dtype))
        assert (counters["inductor"]["fxgraph_cache_hit"], torch.compiler.config.cache_key_tag) == (hits, "")


def test_an_operator_that_does_more_than_launch_is_told_to_have_a_shape_rule(torch):
    @wb.torch_op("tests::transform")
    def transform(x: torch.Tensor) -> torch.Tensor:
        return wb.iqp_encode(x, 4, method="iqp-z")[0, :4].real.float()

    with torch._subclasses.FakeTensorMode():
        with pytest.raises(wb.LaunchError, match="shape rule with its register_fake"):
            transform(torch.ones(4))
        transform.register_fake(torch.empty_like)
        assert transform(torch.ones(4)).shape == (4,)


def test_a_pytorch_without_the_names_that_are_used_launches_or_says_why_not(torch, monkeypatch):
    from torch._subclasses import fake_tensor
    from torch.fx.experimental import proxy_tensor

    add, x = wb.compile(ADD, device="sim")["add"], torch.nn.Parameter(torch.zeros(1))
    with monkeypatch.context() as without:
        without.delattr(fake_tensor, "is_fake")
        without.delattr(proxy_tensor, "get_proxy_mode")
        without.delattr(torch.library, "infer_schema")
        add[1, 4](x, 1, 1)
        assert x.item() == 1
        with pytest.raises(wb.LaunchError, match=r"needs PyTorch 2\.5"):
            add[1, 4](x.to("meta"), 1, 1)
        with pytest.raises(wb.UnsupportedError, match=r"needs PyTorch 2\.5"):
            wb.torch_op("tests::f")


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("rms", {}, "a name with a namespace"),
        (print, {}, "got the function itself"),
        ("tests::f", {"mutates": ["y"]}, "'y'.* not found"),
        ("tests::f", {"backward": 3}, "backward must be a function"),
        ("tests::f", {"setup_context": print}, "Give backward= too"),
        ("tests::f", {"mutates": "x", "backward": print}, "no backward for an operator that mutates"),
    ],
)
def test_refusals(torch, name, keywords, message):
    def function(x: torch.Tensor) -> None:
        pass

    with pytest.raises(wb.OptionError, match=message):
        wb.torch_op(name, **keywords)(function)


def test_a_function_needs_annotations():
    with pytest.raises(wb.OptionError, match="tests::f: Parameter x must have a type annotation"):
        wb.torch_op("tests::f")(lambda x: x)


def test_nothing_but_torch_op_imports_pytorch():
    program = f"""if True:
        import sys, numpy as np, workbench as wb
        assert wb.cdiv(5, 4) == 2
        assert "workbench.measure" not in sys.modules  # It cannot be imported while torch.export replaces builtins.
        [getattr(wb, name) for name in wb.__all__]
        add = wb.compile({ADD!r}, device="sim")["add"]
        add[1, 4](x := np.zeros(4), 1, 4)
        assert wb.check(add, wb.Case((wb.strided(x), 1, 4), grid=wb.cdiv(4, 4), block=4, expect={{"x": 2}}))
        assert not {{"torch", "triton"}} & sys.modules.keys()
        sys.modules["torch"] = None
        wb.torch_op("lab::f")
    """
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert said.endswith("UnsupportedError: torch_op needs PyTorch. Install it with: pip install torch\n")
