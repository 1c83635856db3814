"""What only a GPU can show: both kinds of INT8 product at size, device arrays, streams and memory."""

import contextlib
import dataclasses

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import DELAY
from tests.support.products import HARD, normal, relative_error, share_of_bound, whole
from workbench.ops import compare
from workbench.ops.ozaki import NativeFallbackWarning, kernels, repeats
from workbench.options import resolve

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error::workbench.ops.ozaki.NativeFallbackWarning")]


@pytest.fixture
def cp():
    import cupy

    yield cupy
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.fixture(params=["the card's own", "cublas"])
def engine(request, monkeypatch):
    """Gives a dictionary of changes to the `Kernels` that products will take."""
    built, changes, name = kernels.built, {}, "cublas" if request.param == "cublas" else None
    monkeypatch.setattr(kernels, "built", lambda options: dataclasses.replace(built(options, name), **changes))
    monkeypatch.setattr(repeats, "take", lambda *arguments: None)  # A repeat would keep its first call's kernels.
    return changes


def test_hard_factors(cp, engine):
    for name, make in HARD.items():
        a, b = make()
        assert share_of_bound(wb.ozaki_gemm(cp.asarray(a), cp.asarray(b)).get(), a, b) <= 1, name


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (257, 700, 513), (2400, 130, 700), (3, 140_000, 5)])
def test_whole_numbers_are_exact(cp, engine, m, k, n):
    a, b = whole(m, k), whole(k, n)
    for moduli in ("auto", 20):
        c = wb.ozaki_gemm(cp.asarray(a), cp.asarray(b), moduli=moduli)
        assert isinstance(c, cp.ndarray)
        assert np.array_equal(c.get(), a @ b)


@pytest.mark.parametrize("entry", [128.0, -1.0])  # By 256, the largest signed residue and the largest unsigned one.
def test_the_largest_sums_do_not_overflow(cp, engine, entry):
    a = np.full((2, 3 << 16), entry)
    a[0, 0] = 1
    assert np.array_equal(wb.ozaki_gemm(cp.asarray(a), cp.asarray(a).T).get(), a @ a.T)


def test_blocks_give_the_same_bits_within_the_cap(cp, engine):
    a, b = cp.asarray(normal(700, 900)), cp.asarray(normal(900, 600))
    wanted, out, pool = wb.ozaki_gemm(a, b), cp.empty((700, 600)), cp.cuda.MemoryPool()
    engine["memory_cap"] = 4 << 20
    with cp.cuda.using_allocator(pool.malloc):
        wb.ozaki_gemm(a, b, out=out)
    assert np.array_equal(out.get(), wanted.get())
    assert pool.used_bytes() == 0
    assert pool.total_bytes() < 5 << 20


def test_views_and_overlap(cp, engine):
    x = whole(90, 90)
    on_gpu, wanted = cp.asarray(x), x.copy()
    wanted[1::2, 3:48] = (x[::-2, 1:].T[:45] @ x[45:, ::-2]).T
    wb.ozaki_gemm(on_gpu[::-2, 1:].T[:45], on_gpu[45:, ::-2], out=on_gpu[1::2, 3:48].T)
    assert np.array_equal(on_gpu.get(), wanted)


def test_no_more_error_than_cublas(cp):
    a, b = cp.asarray(normal(2048, 4096)), cp.asarray(normal(4096, 2048))
    exact = a[::43].get().astype(np.longdouble) @ b[:, ::43].get().astype(np.longdouble, order="F")
    ours, native = (np.linalg.norm(c[::43, ::43].get() - exact) for c in (wb.ozaki_gemm(a, b), a @ b))
    assert ours <= native


def test_native_fallback_into_a_view(cp):
    a, out = np.array([[1, np.nan], [2, 3]]), cp.zeros((2, 4))
    with pytest.warns(NativeFallbackWarning, match="a holds a NaN"):
        wb.ozaki_gemm(cp.asarray(a), cp.ones((2, 2)), out=out[:, ::2])
    assert np.array_equal(out.get(), [[np.nan, 0, np.nan, 0], [5, 0, 5, 0]], equal_nan=True)


def test_a_failed_allocation_is_clear_and_loses_nothing(cp):
    a, out, pool = cp.asarray(normal(1024, 1024)), cp.ones((1024, 1024)), cp.cuda.MemoryPool()
    pool.set_limit(8 << 20)
    with cp.cuda.using_allocator(pool.malloc), pytest.raises(wb.LaunchError, match=r"GPU \d+ is out of memory") as kept:
        wb.ozaki_gemm(a, a, out=out)
    assert str(kept.value).startswith("ozaki_gemm")
    assert pool.used_bytes() == 0  # Even while the error and its traceback are held, as a notebook holds them.
    assert (out.get() == 1).all()


@pytest.mark.parametrize("explicit", [False, True])
def test_work_is_ordered_on_the_callers_stream(cp, engine, explicit):
    late_fill = wb.compile(
        DELAY
        + """__global__ void late_fill(double* x, int n) {
        delay(100000000);
        for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = 3;
    }"""
    )["late_fill"]
    a, other = cp.zeros((300, 300)), cp.zeros(1)
    wb.ozaki_gemm(a, a)
    cp.cuda.Device().synchronize()
    stream = cp.cuda.Stream(non_blocking=True)
    late_fill[1, 256](a, a.size, stream=stream)
    for _ in range(4):  # Whatever strays on to the default stream will run too late.
        late_fill[1, 32](other, 1, stream=0)
    with cp.cuda.Stream.null if explicit else stream:
        c = wb.ozaki_gemm(a, a, stream=stream if explicit else None)
    assert (c.get(stream=stream) == 2700).all()


@pytest.mark.needs("torch")
def test_tensors(cp):
    import torch

    a, b = normal(30, 500), normal(20, 500)
    for place in ("cpu", "cuda"):
        c = wb.ozaki_gemm(torch.tensor(a).to(place), torch.tensor(b).to(place).T)
        assert (c.dtype, c.device.type) == (torch.float64, place)
        assert relative_error(c.cpu().numpy(), a, b.T) < 1e-15


@pytest.mark.needs("torch")
@pytest.mark.parametrize("on_a_side_stream", [False, True])
def test_repeated_calls_on_tensors(cp, on_a_side_stream):
    import torch

    pairs = [(whole(300, 300, largest=largest), whole(300, 300)) for largest in (9, 9, 9, 9, 10**6, 9)]
    with torch.cuda.stream(torch.cuda.Stream() if on_a_side_stream else None):
        out = torch.empty((300, 300), dtype=torch.float64, device="cuda")
        for a, b in pairs:
            left, right, version = torch.tensor(a).cuda().T, torch.tensor(b).cuda(), out._version
            assert np.array_equal(wb.ozaki_gemm(left, right).cpu().numpy(), a.T @ b)
            assert wb.ozaki_gemm(left, right, out=out) is out
            assert np.array_equal(out.cpu().numpy(), a.T @ b)
            assert out._version > version
        with pytest.raises(wb.LaunchError, match=r"for a, which requires one\. Pass a\.detach"):
            wb.ozaki_gemm(left.requires_grad_(), right)


def test_a_repeated_call_cannot_be_captured_either(cp):
    a, stream = cp.asarray(whole(64, 64)), cp.cuda.Stream(non_blocking=True)
    wanted = a.get() @ a.get()
    with stream:
        for _ in range(3):
            wb.ozaki_gemm(a, a)
        stream.begin_capture()
        with pytest.raises(wb.LaunchError, match="CAPTURE"):
            wb.ozaki_gemm(a, a)
        with contextlib.suppress(cp.cuda.runtime.CUDARuntimeError):
            stream.end_capture()
        assert np.array_equal(wb.ozaki_gemm(a, a).get(), wanted)


def test_arrays_in_two_places(cp):
    with pytest.raises(wb.LaunchError, match=r"a is on the host, and b on GPU"):
        wb.ozaki_gemm(np.eye(2), cp.ones((2, 2)))


def test_a_live_comparison():
    bench = compare.measure(compare.Comparison("ozaki_gemm", sizes=[512], knob=7), resolve())
    assert bench.ok
    (row,) = compare.table(bench)
    assert row.error["native"] < 2e-15
    assert 1e-8 < row.error["ozaki"] < 1e-6  # Seven moduli leave each factor 27 bits of norm.
