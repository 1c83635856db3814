"""`kernel[grid](...)`. On a GPU the arrays are CuPy's, and each launch is repeated, to take the fast path too."""

import importlib
import types

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from workbench.errors import WorkbenchWarning
from workbench.runtime.interop import to_host

pytestmark = pytest.mark.needs("triton")


@pytest.fixture
def samples():
    return importlib.import_module("tests.support.triton_samples")


@pytest.fixture
def xp(device):
    return importlib.import_module("cupy") if device == "gpu" else np


def built(function, **keywords):
    (kernel,) = wb.compile(function, **keywords).kernels.values()
    return kernel


def test_every_specialisation_gets_its_own_build(xp, samples):
    scale, host = built(samples.scale, knobs={"BLOCK": 64}), np.arange(200, dtype=np.float32)
    calls = [(0, 128, 2), (1, 128, 2), (0, 100, 2), (0, 1, 2), (0, 128, 1), (0, 128, 0.5), (0, 128, 2**33)]
    seen = []
    for start, n, factor in calls * 2 + [(4, 112, 3)]:
        x, y = xp.asarray(host), xp.zeros(200, np.float32)
        seen.append(scale[lambda meta: (wb.cdiv(meta["n"], meta["BLOCK"]),)](x[start:], y, n, factor).kernel)
        np.testing.assert_array_equal(to_host(y), np.pad(host[start : start + n] * factor, (0, 200 - n)))
    assert len(set(seen)) == len(calls)
    assert seen[:7] == seen[7:14]
    assert seen[-1] is seen[0]


@pytest.mark.gpu
def test_a_repeated_launch_takes_the_fast_path_with_any_grid(samples, monkeypatch):
    import cupy

    scale, x, y = built(samples.scale), cupy.asarray(np.ones(256, np.float32)), cupy.zeros(256, np.float32)
    scale[(1,)](x, y, 256, 2.0, BLOCK=64)
    monkeypatch.setattr(scale, "_checked_launch", None)
    scale[(3, 1)](x, y, 256, 3.0, BLOCK=64)
    scale[[0]](x, y, 256, 4.0, BLOCK=64)
    assert y.get().tolist() == [3] * 192 + [0] * 64


@pytest.mark.gpu
def test_an_argument_left_to_its_default_keeps_the_fast_path(samples, monkeypatch):
    import cupy

    offset, out = built(samples.offset), cupy.zeros(1, np.float32)
    offset[1](out, 2.0)
    monkeypatch.setattr(offset, "_checked_launch", None)
    offset[1](out, 3.0)
    assert out.get()[0] == 3.5


def test_constexprs_that_python_holds_equal_get_their_own_builds(xp, samples):
    put, first, out = built(samples.put_constant), built(samples.put_first), xp.zeros(1, np.float32)
    assert len({put[1](out, zero).kernel for zero in (0.0, -0.0, 0.0)}) == 2
    assert len({first[1](out, values).kernel for values in ((2,), (2.0,), (2,))}) == 2


def test_an_array_may_take_a_numbers_place_in_a_tuple(xp, samples):
    pairs, x, out = built(samples.pairs), xp.asarray(np.arange(4, dtype=np.float32)), xp.zeros(4, np.float32)
    pairs[1](out, samples.Pair(x, 10), (x, 2, 3))
    pairs[1](out, samples.Pair(x, 10), (x, 5, np.zeros(4)))
    assert to_host(out).tolist() == [0, 15, 30, 45]


def test_a_constexpr_comes_from_the_call_then_the_knob_then_the_default(xp, samples):
    import triton.language as tl

    plain, knobbed = built(samples.put_constant), built(samples.put_constant, knobs={"VALUE": 2.5})
    out, got = xp.zeros(1, np.float32), []
    for kernel, given, keywords in 2 * [
        (plain, (), {}),
        (knobbed, (), {}),
        (knobbed, (3.5,), {}),
        (knobbed, (), {"VALUE": 4.5}),
        (knobbed, (), {"TYPE": tl.int32, "VALUE": 5}),
        (knobbed, (), {"TYPE": tl.float16, "VALUE": 2049.0}),
    ]:
        kernel[1](out, *given, **keywords)
        got += to_host(out).tolist()
    assert got == [7, 2.5, 3.5, 4.5, 5, 2048] * 2


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (True, bool),
        (-(2**31), np.int32),
        (2**63 + 16, np.uint64),
        (np.int8(-3), np.int8),
        (np.float16(1.5), np.float16),
    ],
)
def test_numbers_arrive_whole(xp, samples, value, dtype):
    put = built(samples.put)
    for _ in range(2):
        put[1](out := xp.zeros(1, dtype), value=value)
        assert to_host(out)[0] == value


def test_none_tuples_and_functions_are_arguments(xp, samples):
    optional, pairs, apply = map(built, (samples.optional, samples.pairs, samples.apply))
    host = np.arange(4, dtype=np.float32)
    for _ in range(2):
        x, out = xp.asarray(host.copy()), xp.zeros(4, np.float32)
        optional[1](x, None, out)
        assert to_host(out).tolist() == [0, 1, 2, 3]
        optional[1](x, x, out)
        assert to_host(out).tolist() == [0, 2, 4, 6]
        for factor in (1, 3, 0.5):
            pairs[1](out, samples.Pair(x, 10), (x, factor))
            np.testing.assert_array_equal(to_host(out), host * (10 + factor))
        apply[1](x, samples.hyperbolic)
        apply[1](x, FUNCTION=samples.shifted)
        np.testing.assert_allclose(to_host(x), np.tanh(host) + 100, rtol=1e-6)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float64])
def test_element_types(samples, dtype):
    x, out = np.array([1, -2, 0.5, 4, 0, 0, 0, 0]).astype(dtype), np.zeros(4, np.float32)
    built(samples.column, device="sim")[1](x, out, 1)
    assert out.tolist() == [1, -2, 0.5, 4]


def test_a_view_passes_only_where_the_kernel_can_know_its_strides(xp, samples):
    x, out = xp.asarray(np.arange(12, dtype=np.float32)), xp.zeros(4, np.float32)
    column, scale = built(samples.column), built(samples.scale, knobs={"BLOCK": 16})
    column[1](x[::3], out, 3)
    assert to_host(out).tolist() == [0, 3, 6, 9]
    scale[1](x, out, 4, 2.0)
    with pytest.raises(wb.LaunchError, match=r"ascontiguousarray\(x\), or wb.strided\(x\)"):
        scale[1](x[::3], out, 4, 2.0)
    scale[1](wb.strided(x[::3]), out, 4, 2.0)
    assert to_host(out).tolist() == [0, 2, 4, 6]


def test_one_accepted_view_does_not_let_others_through(xp, samples):
    x, out = xp.asarray(np.arange(32, dtype=np.float32)), xp.zeros(4, np.float32)
    column = built(samples.column)
    column[1](x[::3], out, 3)
    with pytest.raises(wb.LaunchError, match="transposed or sliced view"):
        column[1](x[::5], out, 3)


def test_launch_pdl_is_said_to_have_no_effect(samples):
    with pytest.warns(WorkbenchWarning, match="launch_pdl has no effect"):
        built(samples.put, device="sim")[1](out := np.zeros(1, np.float32), 2.0, launch_pdl=True)
    assert out[0] == 2


def test_arrays_that_are_permuted_alike_are_elementwise(samples):
    x, scale = np.arange(12, dtype=np.float32).reshape(3, 4).T, built(samples.scale, knobs={"BLOCK": 16}, device="sim")
    scale[1](x, y := np.zeros_like(x), 12, 2.0)
    np.testing.assert_array_equal(y, 2 * x)
    with pytest.raises(wb.LaunchError, match="transposed or sliced view"):
        scale[1](x, np.zeros(x.shape, x.dtype), 12, 2.0)


def test_overlapping_and_read_only_host_arrays(device, samples):
    scale, x = built(samples.scale, knobs={"BLOCK": 16}), np.arange(64, dtype=np.float32)
    scale[1](x[1:], x[32:], 16, 2.0)
    assert x[32:48].tolist() == list(range(2, 34, 2))
    x.flags.writeable = False
    scale[1](x, y := np.zeros(16, np.float32), 16, 2.0)
    assert y[15] == 30
    with pytest.raises(wb.LaunchError, match="read-only"):
        scale[1](y, x, 16, 2.0)


def test_configs_heuristics_pruning_and_hooks_act_at_each_launch(samples):
    summed, total = built(samples.summed, device="sim"), np.ones(1, np.int32)
    for n, block, whole in [(512, 256, True), (300, 256, False), (64, 64, True)]:
        launched = summed[lambda meta: (wb.cdiv(meta["n"], meta["BLOCK"]),)](np.arange(n, dtype=np.int32), total, n)
        assert total[0] == n * (n - 1) // 2
        assert f"BLOCK={block}, WHOLE={whole}" in repr(launched)


def test_a_missing_mask_is_found_at_its_line(device, samples):
    column = built(samples.column, check_out_of_bound=True)
    with pytest.raises(wb.OutOfBoundsError) as caught:
        column[1](np.zeros(9, np.float32), np.zeros(4, np.float32), 3)
    assert (caught.value.argument, caught.value.index) == ("x", 9)
    assert "tl.load(x + at * step)" in str(caught.value)


def test_printing_and_asserting(device, samples, capsys):
    built(samples.talk, debug=False)[1](np.array([-5], np.int32), num_warps=1)
    assert "value: -5" in capsys.readouterr().out
    assert not list(built(samples.talk, sig="*i32").module.globals)
    with pytest.raises(wb.DeviceFault, match="it must be positive"):
        built(samples.talk, debug=True)[1](np.array([-5], np.int32), num_warps=1)


def test_the_simulator_runs_code_for_hopper_and_shows_code_for_blackwell(samples):
    a, (b, c) = np.eye(64, dtype=np.float16) * 3, np.zeros((2, 64, 64), np.float32)
    hopper, blackwell = built(samples.product, device="sim"), built(samples.product, arch="sm_100", device="sim")
    hopper[1](a, a, b, 64)
    with pytest.warns(WorkbenchWarning, match="as built for sm_90a, not sm_100"):
        blackwell[1](a, a, c, 64)
    np.testing.assert_array_equal([b, c], [np.eye(64) * 9] * 2)
    assert "wgmma" in hopper.ptx
    assert "tcgen05" in blackwell.ptx


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.int8, np.float32])
@pytest.mark.parametrize("size", [32, 64], ids=["mma", "wgmma"])
def test_the_simulator_multiplies_each_type(samples, dtype, size):
    (a, b), c = np.random.default_rng(0).integers(-3, 4, (2, size, size)), np.zeros((size, size), np.float32)
    built(samples.product, device="sim")[1](a.astype(dtype), b.astype(dtype), c, size)
    np.testing.assert_array_equal(c, a @ b)


def test_types_are_knobs(samples):
    import triton.language as tl

    module = wb.compile(samples.put_constant, knobs={"VALUE": 257.0, "TYPE": [tl.bfloat16, tl.int32]}, device="sim")
    out = np.zeros(3, np.float32)
    for at, value in enumerate((tl.bfloat16, np.float16, "tl.bfloat16")):
        module.rebuild({"TYPE": value})["put_constant"][1](out[at:])
    assert out.tolist() == [256, 257, 256]


def test_warmup_builds_and_gives_what_tritons_users_read(xp, samples):
    scale = built(samples.scale)
    compiled = scale.warmup(np.dtype("f4"), np.dtype("f4"), 64, 2.0, BLOCK=64, num_warps=2, grid=(1,))
    assert (compiled.n_regs, compiled.metadata.num_warps) == (scale.resources.registers, 2)
    assert list(compiled.asm) == ["ttir", "ttgir", "llir", "ptx", "cubin"]
    x = xp.asarray(np.ones(64, np.float32))
    assert compiled[(1, 1, 1)](x, x, 64, 2.0, 64).kernel is compiled.kernel
    assert to_host(x)[63] == 2


def test_a_block_in_the_brackets_is_pointed_out(samples):
    with pytest.warns(WorkbenchWarning, match="hold the grid alone"):
        built(samples.put, device="sim")[1, 32](np.zeros(1, np.float32), 2.0)


X = np.zeros(16, np.float32)


@pytest.mark.parametrize(
    ("grid", "given", "keywords", "said"),
    [
        (1, (X, X, 4, 2.0), {}, "the constexpr BLOCK has no value"),
        (1, (X, X, 4), {"BLOCK": 4}, "factor is missing"),
        (1, (X, X, 4, 2.0, 4, 5), {}, "takes 5 arguments, and got 6"),
        (1, (X, X, 4, 2.0, 4), {"BLOCK": 4}, "BLOCK is given twice"),
        (1, (X, X, 4, 2.0, 4), {"num_warp": 4}, "Did you mean num_warps"),
        (1, (X, X, 4, 2.0, 4), {"num_warps": 64}, "a power of two from 1 to 32"),
        (1, ([1.0], X, 4, 2.0, 4), {}, r"argument 1 \(x\): got list"),
        (1, (X, X, 4, "two", 4), {}, "declare it as `factor: tl.constexpr`"),
        (1, (X, X, 2**64, 2.0, 4), {}, "does not fit in 64 bits"),
        (1, (X.astype("c8"), X, 4, 2.0, 4), {}, "Triton has no type for complex64"),
        (1, (X, X, 4, 2.0, X), {}, "must be known when the kernel is compiled"),
        ((4 / 2,), (X, X, 4, 2.0, 4), {}, "grid must be one to three whole numbers"),
        (((1,), (128,)), (X, X, 4, 2.0, 4), {}, "takes no block"),
        (1, (X, wb.out(4, "f4"), 4, 2.0, 4), {}, "belongs in a Case"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(samples, grid, given, keywords, said):
    with pytest.raises(wb.LaunchError, match=said):
        built(samples.scale, device="sim")[grid](*given, **keywords)


@pytest.mark.needs("torch")
class TestTritonOnTensors:
    @pytest.fixture
    def torch(self):
        return importlib.import_module("torch")

    @pytest.fixture
    def place(self, device):
        return "cuda" if device == "gpu" else "cpu"

    def test_descriptors_from_the_host_and_from_the_kernel(self, torch, place, samples):
        from triton.tools.tensor_descriptor import TensorDescriptor

        tiles, own_tiles = built(samples.tiles), built(samples.own_tiles)
        for rows in (32, 32, 20, 48):
            x, y, z = torch.randn(rows, 32, device=place), *torch.zeros(2, rows, 32, device=place)
            tiles[lambda meta: (wb.cdiv(meta["source"].shape[0], meta["ROWS"]),)](
                *(TensorDescriptor.from_tensor(each, [1, 1]) for each in (x, y))
            )
            own_tiles[(wb.cdiv(rows, 8),)](x, z, rows)
            assert torch.equal(y, x + 1)
            assert torch.equal(z, x + 1)

    def test_a_reinterpreted_tensor(self, torch, place, samples):
        import triton
        import triton.language as tl

        column, out = built(samples.column), torch.zeros(4, device=place)
        for _ in range(2):
            column[1](triton.reinterpret(torch.arange(4.0, device=place).view(torch.int32), tl.float32), out, 1)
            assert out.tolist() == [0, 1, 2, 3]

    def test_an_object_that_points_into_a_tensor(self, torch, place, samples):
        class Inside:
            def __init__(self, tensor, at):
                self.dtype, self._tensor, self._at = tensor.dtype, tensor, at

            def data_ptr(self):
                return self._tensor[self._at :].data_ptr()

        column, x, out = built(samples.column), torch.arange(8.0, device=place), torch.zeros(8, device=place)
        for at in (4, 4, 7, 5):
            column[1](Inside(x, at), Inside(out, 4), -1)
            assert out.tolist() == [0, 0, 0, 0, at, at - 1, at - 2, at - 3]

    def test_the_attribute_that_holds_a_tensor_may_have_any_name(self, torch, place, samples):
        out, put = torch.zeros(1, device=place), built(samples.put)
        pointer = types.SimpleNamespace(dtype=out.dtype, data_ptr=out.data_ptr, **{"the tensor)": out})
        for value in (2.0, 3.0):
            put[1](pointer, value)
            assert out.item() == value

    def test_autograd_learns_of_the_tensors_that_are_written(self, torch, place, samples):
        scale, (x, y) = built(samples.scale, knobs={"BLOCK": 16}), (torch.ones(16, device=place) for _ in "xy")
        weight = torch.ones(16, device=place, requires_grad=True)
        for _ in range(3):
            kept, spoilt = (weight * x).sum(), (weight * y).sum()
            scale[1](x, y, 16, 2.0)
            scale[1](y, x.data, 16, 0.5)
            scale[0](y, x, 16, 2.0)
            kept.backward()
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                spoilt.backward()

    def test_a_store_through_a_loaded_address_marks_no_input(self, torch, place, samples):
        table, x = torch.zeros(1, dtype=torch.int64, device=place), torch.ones(1, device=place)
        for _ in range(2):
            built(samples.indirect)[1](table, x)
        assert (table._version, x._version) == (0, 0)

    def test_fake_tensors_launch_nothing(self, torch, samples):
        scale = built(samples.scale)
        with torch._subclasses.FakeTensorMode():
            assert scale[(1,)](torch.ones(4), torch.ones(4), 4, 2.0, BLOCK=4) is None
        assert "scale" in scale.module.waiting

    def test_under_torch_compile_bare_and_as_an_operator(self, torch, place, samples):
        scale = built(samples.scale, knobs={"BLOCK": 16})

        def tripled(x: torch.Tensor) -> torch.Tensor:
            y, n = torch.empty_like(x), x.numel()
            scale[lambda meta: (wb.cdiv(n, meta["BLOCK"]),)](x, y, n, 3.0)
            return y

        operator, x = wb.torch_op(f"triton_test::tripled_{place}")(tripled), torch.arange(40.0, device=place)
        assert torch.equal(torch.compile(lambda x: tripled(x + 1) + 1, backend="eager")(x), 3 * x + 4)
        whole = torch.compile(lambda x: operator(x + 1) + 1, backend="aot_eager", fullgraph=True, dynamic=True)
        assert torch.equal(whole(x), 3 * x + 4)

    @pytest.mark.gpu
    def test_a_launch_is_captured_in_a_graph_on_the_current_stream(self, torch, samples):
        scale, x = built(samples.scale), torch.ones(64, device="cuda")
        scale[(1,)](x, x, 64, 2.0, BLOCK=64)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            scale[(1,)](x, x, 64, 3.0, BLOCK=64)
            scale[(2,)](x, x, 64, 5.0, BLOCK=32)
        assert x[0] == 2
        graph.replay()
        assert x.tolist() == [30] * 64

    @pytest.mark.gpu
    def test_a_cluster_of_two_blocks(self, torch, samples):
        if torch.cuda.get_device_capability() < (9, 0):
            pytest.skip("clusters need sm_90")
        scale, x = built(samples.scale), torch.ones(4096, device="cuda")
        for blocks in (4, 4, 2):
            scale[(blocks,)](x, x, 4096, 2.0, BLOCK=1024, num_ctas=2)
        assert x.tolist() == [8] * 2048 + [4] * 2048
