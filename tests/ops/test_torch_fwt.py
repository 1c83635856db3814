"""`wb.fwt` under autograd, `torch.func` and `torch.compile`: on CPU tensors in the simulator, and on CUDA tensors."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support.hadamard import matrix, ordered_matrix, random_signs
from tests.support.kernels import DELAY

torch = pytest.importorskip("torch")

make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

FACTOR = wb.hadamard(12)


@pytest.fixture
def place(device):
    torch._dynamo.reset()
    return "cpu" if device == "sim" else "cuda"


@pytest.fixture
def given(place):
    """x, the keywords, and the matrix that they stand for."""
    assert not np.array_equal(FACTOR, FACTOR.T)
    signs = random_signs(24, "float64")
    x = torch.randn(2, 24, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).to(place).requires_grad_()
    keywords = {"factor": torch.tensor(FACTOR.T).to(place), "signs": torch.tensor(signs).to(place), "scale": 0.3}
    return x, keywords, torch.tensor(0.3 * np.kron(FACTOR.T, matrix(2)) * signs).to(place)


def close(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("inverse", [False, True])
def test_gradcheck(given, inverse):
    x, keywords, _ = given

    def rotate(x):
        return wb.fwt(x, inverse=inverse, **keywords)

    x = x[:1].detach().requires_grad_()
    batched = {"check_batched_grad": True}
    assert torch.autograd.gradcheck(rotate, x, check_forward_ad=True, check_batched_forward_grad=True, **batched)
    assert torch.autograd.gradgradcheck(rotate, x, check_fwd_over_rev=True, **batched)


def test_the_gradient_of_a_complex_column_in_sequency_order(place):
    x = torch.randn(8, 2, dtype=torch.complex128, device=place, requires_grad=True)
    weights = torch.randn_like(x)
    walsh = torch.tensor(ordered_matrix(8, "sequency")).to(x)
    got, wanted = (
        torch.autograd.grad((y.conj() * weights).real.sum(), x)[0]
        for y in (wb.fwt(x, axis=0, order="sequency"), walsh @ x)
    )
    close(got, wanted)


def test_opcheck(given):
    x, keywords, _ = given
    wb.fwt(x)  # The operator exists once it has been needed.
    arguments = x, keywords["factor"], keywords["signs"], -1, 0.3, "auto", "natural", False, False
    assert set(torch.library.opcheck(torch.ops.workbench.fwt.default, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_has_one_graph_and_the_gradient(given, dynamic):
    x, keywords, h = given
    compiled = torch.compile(
        lambda x: wb.fwt(x.sin(), **keywords).square(), fullgraph=True, dynamic=dynamic, backend="aot_eager"
    )
    for batch in (x, torch.cat([x, x * 2])):
        got, wanted = compiled(batch), (batch.sin() @ h.T).square()
        close(got, wanted)
        close(*(torch.autograd.grad(y.sum(), batch)[0] for y in (got, wanted)))


@pytest.mark.parametrize("scale", [lambda n: n**-0.5, lambda n: 1 / np.sqrt(n)])
def test_compile_takes_numpy_arguments_and_out(place, scale):
    def rotate(x, out):
        return wb.fwt(x, factor=FACTOR, scale=scale(x.shape[-1]), out=out)

    x = torch.randn(2, 24, dtype=torch.float64, device=place)
    out = torch.empty_like(x)
    torch.compile(rotate, fullgraph=True, backend="aot_eager")(x, out)
    close(out, x @ torch.tensor(np.kron(FACTOR, matrix(2)) / 24**0.5).to(x).T)


def test_vmap_and_function_transforms(given):
    x, keywords, h = given
    x = x.detach()

    def rotate(x):
        return wb.fwt(x, **keywords)

    close(torch.vmap(rotate, in_dims=1)(x.T), x @ h.T)
    close(torch.vmap(lambda column: wb.fwt(column, axis=0, **keywords))(x[..., None]), (x @ h.T)[..., None])
    close(torch.func.jacrev(rotate)(x[0]), h)
    close(torch.func.jacfwd(rotate)(x[0]), h)
    close(torch.func.hessian(lambda x: rotate(x).square().sum())(x[0]), 2 * h.T @ h)
    close(torch.compile(torch.vmap(rotate), fullgraph=True, backend="aot_eager")(x), x @ h.T)
    many = torch.stack([keywords["signs"], -keywords["signs"]])
    wanted = torch.stack([x @ h.T, -x @ h.T])
    close(torch.vmap(lambda signs: wb.fwt(x, **{**keywords, "signs": signs}))(many), wanted)


@pytest.mark.parametrize("transform", [torch.func.jacfwd, torch.func.jacrev])
def test_function_transforms_inside_compiled_code(given, transform):
    x, keywords, h = given
    jacobian = torch.compile(transform(lambda x: x + wb.fwt(x, **keywords)), fullgraph=True, backend="aot_eager")
    close(jacobian(x.detach()[0]), h + torch.eye(24).to(h))


def test_other_tracers(given):
    x, keywords, h = given
    x, signs = x.detach(), keywords["signs"]
    close(torch.func.functionalize(lambda x: wb.fwt(x, **keywords))(x), x @ h.T)
    with pytest.raises(wb.LaunchError, match="no derivative for signs"):
        torch.func.jvp(lambda signs: wb.fwt(x, signs=signs), (signs,), (signs,))
    traced = make_fx(lambda x: wb.fwt(x, scale=x.shape[-1] ** -0.5), tracing_mode="symbolic")(x)
    close(traced(x), x @ torch.tensor(wb.hadamard(24)).to(x).T / 24**0.5)


@pytest.mark.parametrize(("keywords", "message"), [({"inverse": "no"}, "True or False"), ({"axis": 0.7}, "no axis")])
def test_compiled_code_refuses_what_eager_code_does(keywords, message):
    torch._dynamo.reset()
    with pytest.raises(Exception, match=message):  # Dynamo wraps our error in one of its own.
        torch.compile(lambda x: wb.fwt(x, **keywords), backend="eager")(torch.ones(8))


def test_numpy_signs_in_any_layout_with_a_gradient(place):
    x, signs = torch.ones(8, device=place, requires_grad=True), random_signs(8)[::-1]
    wb.fwt(x, signs=signs)[0].backward()
    assert x.grad.tolist() == signs.tolist()


def test_in_place_within_a_graph_of_autograd(given):
    x, keywords, h = given
    y = x * 2
    assert wb.fwt(y, out=y, **keywords) is y
    close(torch.autograd.grad(y.sum(), x)[0], 2 * h.sum(0).expand_as(x))


def test_signs_changed_before_the_backward_pass_are_noticed(given):
    x, keywords, _ = given
    y = wb.fwt(x, **keywords)
    keywords["signs"].neg_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_meta_tensors_and_export():
    assert wb.fwt(torch.empty(3, 5120, device="meta")).shape == (3, 5120)
    with pytest.raises(wb.LaunchError, match="12 times a power of two"):
        wb.fwt(torch.empty(3, 40, device="meta"), factor=FACTOR)
    with pytest.raises(wb.LaunchError, match="nearest lengths"):
        wb.fwt(torch.empty(3, 1000, device="meta"))

    class Rotate(torch.nn.Module):
        def forward(self, x):
            return wb.fwt(x)

    x = torch.randn(2, 24, dtype=torch.float64)
    close(torch.export.export(Rotate(), (x,)).module()(x), x @ torch.tensor(wb.hadamard(24)).double().T)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"signs": torch.ones(8, requires_grad=True)}, r"no derivative for signs.*signs.detach\(\)"),
        ({"signs": torch.ones(8, device="meta")}, "signs is on the meta device"),
        ({"signs": "abc"}, "signs must be a tensor"),
        ({"scale": torch.tensor(2.0)}, r"scale must be a real number.*Pass float\(scale\)"),
        ({"axis": 0.0}, "no axis"),
        ({"stream": 0}, "no gradient with stream="),
        ({"out": torch.ones(4)}, r"out must be torch.float32 of shape \(8,\)"),
    ],
)
def test_bad_input_is_refused_by_name(keywords, message):
    with pytest.raises(wb.LaunchError, match=message):
        wb.fwt(torch.ones(8, requires_grad=True), **keywords)


def test_signs_that_come_to_require_a_gradient_are_refused(place):
    x, signs = torch.ones(2, 64, device=place), torch.ones(64, device=place)
    for _ in range(2):
        assert wb.fwt(x, signs=signs)[0, 0] == 64
    with pytest.raises(wb.LaunchError, match=r"signs\.detach\(\)"):
        wb.fwt(x, signs=signs.requires_grad_())


@pytest.mark.gpu
def test_a_repeated_call_waits_for_signs_of_another_library():
    import cupy

    source = "__global__ void late_flip(float* s) { delay(100000000); s[threadIdx.x] = -s[threadIdx.x]; }"
    late_flip = wb.compile(DELAY + source)["late_flip"]
    x, signs = torch.ones(2, 64, device="cuda"), cupy.ones(64, np.float32)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        for sign in (-1, 1, -1):
            late_flip[1, 64](signs)
            assert wb.fwt(x, signs=signs)[0, 0] == 64 * sign


@pytest.mark.gpu
@pytest.mark.parametrize("length", [5120, 1 << 18])
def test_a_cuda_graph_follows_its_inputs(length):
    x = torch.zeros(length, 2, device="cuda").T
    signs, factor = (
        torch.ones(length, device="cuda"),
        torch.tensor(wb.hadamard(length // (length & -length) * 4)).cuda(),
    )

    def rotate():
        return wb.fwt(wb.fwt(x, signs=signs, factor=factor), signs=signs, factor=factor.T.T, scale=0.5, inverse=True)

    rotate()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        once, back = wb.fwt(x, signs=signs, factor=factor), rotate()
    x.normal_()
    signs[::3] = -1
    graph.replay()
    torch.testing.assert_close(once, wb.fwt(x * signs, factor=factor))
    torch.testing.assert_close(back, 2 * x, rtol=0, atol=1e-5)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_what_a_capture_cannot_hold_is_named():
    x, factor = torch.ones(24, device="cuda"), torch.tensor(FACTOR).cuda()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        with pytest.raises(wb.LaunchError, match="Make the call once before the capture"):
            wb.fwt(x, factor=factor)
        with pytest.raises(wb.LaunchError, match="signs on the host cannot be captured"):
            wb.fwt(x, signs=np.ones(24))


@pytest.mark.gpu
def test_a_training_step_under_inductor_with_cuda_graphs():
    weight = torch.randn(3072, 64, device="cuda", requires_grad=True)
    signs, h = torch.tensor(random_signs(3072, "float32")).cuda(), torch.tensor(wb.hadamard(3072)).cuda().float()
    step = torch.compile(
        lambda x: wb.fwt(x @ weight.T, signs=signs, scale=0.01).tanh().sum(), fullgraph=True, mode="reduce-overhead"
    )
    for _ in range(4):
        x = torch.randn(16, 64, device="cuda") / 8
        wanted = torch.autograd.grad(((x @ weight.T * signs) @ h.T * 0.01).tanh().sum(), weight)[0]
        torch.testing.assert_close(torch.autograd.grad(step(x), weight)[0], wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_factor_on_the_gpu_that_is_changed_in_place(mode):
    with mode():
        x, factor = torch.randn(4, 24, device="cuda"), torch.tensor(FACTOR).cuda()
        first, second = wb.fwt(x, factor=factor), wb.fwt(x, factor=factor)
        assert torch.equal(first, second)
        assert torch.equal(wb.fwt(x, factor=factor.T), wb.fwt(x, factor=FACTOR.T))
        assert torch.equal(wb.fwt(x, factor=factor.neg_()), -first)


def test_compiled_code_may_be_the_first_to_call_it():
    script = """
import torch, workbench as wb
x = torch.ones(4, requires_grad=True)
y = torch.compile(lambda x: wb.fwt(x * 2), fullgraph=True, backend="aot_eager")(x)
y.sum().backward()
print(y.tolist(), x.grad.tolist())
"""
    env = os.environ | {"WB_DEVICE": "sim"}
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, env=env, cwd=Path(__file__).parents[2])
    assert printed.strip() == "[8.0, 0.0, 0.0, 0.0] [8.0, 0.0, 0.0, 0.0]"
