"""What only a GPU can show: every length, device arrays, streams, memory and very large arrays."""

import numpy as np
import pytest

import workbench as wb
from tests.support import hadamard
from tests.support.hadamard import BOUND, DTYPES, error, random, random_signs, rotated, transform
from tests.support.kernels import DELAY
from workbench.ops import compare, library, reference
from workbench.ops import transform as planner
from workbench.ops.factors import Factor
from workbench.ops.passes import Signs
from workbench.options import resolve
from workbench.runtime import targeted

pytestmark = pytest.mark.gpu


@pytest.fixture
def cp():
    import cupy

    yield cupy
    cupy.get_default_memory_pool().free_all_blocks()


def upload(cp, x):
    return cp.asarray(x.view(np.uint8)).view(x.dtype)


def download(y):
    return y.view(np.uint8).get().view(y.dtype)


def build_ahead(cases):
    """Side by side, which the calls one after another would not."""
    options = targeted(resolve())
    plans = (planner.plan(shape, axis, np.dtype(dtype), path, options.arch) for shape, axis, dtype, path in cases)
    library.build_all((step.variant for passes in plans for step in passes), options)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_length(cp, batch, dtype):
    shapes = [(max(3, (1 << 13 >> bits) + 8), 1 << bits) for bits in range(21)]
    build_ahead((shape, 1, dtype, path) for shape in shapes for path in ("fwt", "tc"))
    for shape in shapes:
        x, scale = random(shape, dtype), shape[1] ** -0.5
        wanted = transform(x) * scale
        bound = BOUND[dtype] * (1.2 if shape[1] > 1 << 16 else 1)  # More steps round more often.
        for path in ("fwt", "tc"):
            y = wb.fwt(upload(cp, x), path=path, scale=scale)
            assert isinstance(y, cp.ndarray)
            assert error(download(y), wanted) < bound, (shape, path)


def test_other_axes(cp):
    shapes = [(5, 2, 3), (3, 256, 4), (3, 32, 200), (2, 4096, 33), (1, 1 << 15, 6), (3, 8, 1 << 14)]
    shapes += [(3, 1 << 13, 8), (2, 1 << 11, 100), (1, 1 << 13, 70)]  # For clusters, on Hopper.
    cases = [(s, 1, d, p) for s in shapes for d in ("float16", "complex64", "float64") for p in ("fwt", "tc")]
    build_ahead(cases)
    for shape, axis, dtype, path in cases:
        x = random(shape, dtype)
        y = upload(cp, x)
        wb.fwt(y, axis=axis, path=path, out=y)
        assert error(download(y), transform(x, axis)) < 1.2 * BOUND[dtype], (shape, dtype, path)


@pytest.mark.parametrize("order", [12, 20, 28, 36, 40, 52, 60, 108, 140, 148, 156, 172])
def test_every_factor(cp, order):
    factor, options = wb.hadamard(order), targeted(resolve())
    cases = [("bfloat16", "tc", bits) for bits in range(12)] + [("float16", "tc", 7), ("float16", "fwt", 6)]
    if order < 100:  # The larger take long to compile as sums.
        cases += [(dtype, path, bits) for dtype in DTYPES[2:] for path, bits in (("fwt", 2), ("fwt", 9), ("tc", 7))]
    cases = [(dtype, path, (3 + (300 >> bits), order << bits), bits % 2) for dtype, path, bits in cases]
    matrices = (
        {"factor": Factor.of(factor), "signs": Signs(False, 4)},
        {"factor": Factor.of(factor.T), "signs": Signs(True, 4)},
    )
    plans = (planner.plan(s, 1, np.dtype(d), path, options.arch, **matrices[back]) for d, path, s, back in cases)
    library.build_all((step.variant for passes in plans for step in passes), options)
    for dtype, path, shape, inverse in cases:
        x, signs, scale = random(shape, dtype), random_signs(shape[1], "float32"), shape[1] ** -0.5
        y = upload(cp, x)
        wb.fwt(y, out=y, path=path, scale=scale, factor=factor, signs=cp.asarray(signs), inverse=inverse)
        assert error(download(y), rotated(x, factor, 1, signs, inverse) * scale) < BOUND[dtype], (dtype, path, shape)


@pytest.mark.parametrize(("dtype", "length"), [("float16", 768), ("float16", 64), ("float32", 40)])
def test_arrays_and_signs_that_are_not_aligned(cp, dtype, length):
    x, signs = random((5 * length + 1,), dtype), random_signs(length + 1, "float32")
    y = upload(cp, x)[1:].reshape(5, length)
    wb.fwt(y, out=y, signs=cp.asarray(signs)[1:], path="tc")
    wanted = hadamard.widen(x[1:].reshape(5, length)) * signs[1:] @ wb.hadamard(length).T
    assert error(download(y), wanted) < BOUND[dtype]


def test_overlapping_passes_see_each_others_writes(cp):
    """Whole numbers, so that 200 transforms there and back are exact."""
    x = cp.random.default_rng(0).integers(-4, 4, (2, 1 << 19)).astype(np.float32)
    y, stream = x.copy(), cp.cuda.Stream()
    with stream:
        wb.fwt(wb.fwt(y, out=y), out=y, inverse=True)
        stream.begin_capture()
        for _ in range(100):
            wb.fwt(wb.fwt(y, out=y), out=y, inverse=True)
        stream.end_capture().launch()
        assert cp.array_equal(x, y)


def test_views(cp):
    x = random((8, 514), "float32")
    on_gpu = cp.asarray(x)
    assert error(wb.fwt(on_gpu[::-1, 2:]).get(), transform(x[::-1, 2:])) < BOUND["float32"]
    assert error(wb.fwt(on_gpu.T).get(), transform(x.T)) < BOUND["float32"]

    flat, wanted = on_gpu.ravel(), x.ravel().astype(np.longdouble)
    wanted[3:515] = transform(x.ravel()[1:513])
    wb.fwt(flat[1:513], out=flat[3:515])  # Unaligned, and overlapping.
    assert error(flat.get(), wanted) < BOUND["float32"]


def test_aligned_arrays_that_overlap_and_bad_arguments(cp):
    x = random((1 << 20,), "float32")
    flat = cp.asarray(x)
    source, out = flat[:-1024].reshape(-1, 64), flat[1024:].reshape(-1, 64)
    wb.fwt(source, out=out)
    assert error(out.get(), transform(x[:-1024].reshape(-1, 64))) < BOUND["float32"]
    with pytest.raises(wb.LaunchError, match="is 16368, and has no Hadamard matrix"):
        wb.fwt(source, axis=0)
    with pytest.raises(wb.LaunchError, match=r"x is on GPU .*, and out on the host"):
        wb.fwt(flat, out=x)


def test_no_extra_memory_in_place(cp):
    x = cp.ones((4, 1 << 20), np.float32)
    pool = cp.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    wb.fwt(x, out=x)
    wb.fwt(x.T, axis=0, out=x.T, scale=2.0**-20)
    assert pool.total_bytes() == before
    assert (x == 1).all()


def test_a_failed_allocation_is_clear_and_leaks_nothing(cp):
    pool = cp.get_default_memory_pool()
    params = cp.zeros((64, 465))
    before = pool.used_bytes()
    with pytest.raises(wb.LaunchError, match=r"iqp_encode: GPU \d+ is out of memory"):
        wb.iqp_encode(params, 30)
    assert pool.used_bytes() == before


@pytest.mark.parametrize("explicit", [False, True])
def test_work_is_ordered_on_the_callers_stream(cp, explicit):
    late_fill = wb.compile(
        DELAY
        + """__global__ void late_fill(float* x, int n) {
        delay(100000000);
        for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = 1;
    }"""
    )["late_fill"]
    x = cp.zeros(1 << 16, np.float32)
    wb.fwt(x)
    cp.cuda.Device().synchronize()
    stream = cp.cuda.Stream(non_blocking=True)
    late_fill[1, 256](x, x.size, stream=stream)
    with cp.cuda.Stream.null if explicit else stream:
        y = wb.fwt(x, stream=stream if explicit else None)
    stream.synchronize()
    assert np.array_equal(y.get(), np.eye(1, x.size)[0] * x.size)


def test_more_than_2_to_the_32_elements(cp):
    if cp.cuda.runtime.memGetInfo()[0] < 10 << 30:
        pytest.skip("needs 10 GiB of GPU memory")
    for length in (256, 1 << 18, 1 << 20):
        x = cp.zeros(((1 << 32) // length + 3, length), np.float16)
        ends = random((2, length), "float16")
        x[0], x[-1] = cp.asarray(ends)
        wb.fwt(x, out=x, scale=length**-0.5)
        assert error(cp.stack([x[0], x[-1]]).get(), transform(ends) * length**-0.5) < 1.2 * BOUND["float16"]
        del x


@pytest.mark.needs("torch")
def test_tensors(cp):
    import torch

    x = random((3, 256), "bfloat16")
    for place in ("cpu", "cuda"):
        y = wb.fwt(torch.tensor(x.astype(np.float32)).to(place, torch.bfloat16))
        assert (y.dtype, y.device.type) == (torch.bfloat16, place)
        assert error(y.float().cpu().numpy(), transform(x)) < BOUND["bfloat16"]
    side = torch.cuda.Stream()
    state = wb.iqp_encode(torch.tensor([np.pi / 2], dtype=torch.float64).cuda(), 1, stream=side)
    side.synchronize()
    assert np.allclose(state.cpu().numpy(), [[0.5 + 0.5j, 0.5 - 0.5j]], rtol=0, atol=1e-15)
    with pytest.raises(wb.LaunchError, match="detach"):
        wb.iqp_encode(torch.ones(1, requires_grad=True), 1)


@pytest.mark.parametrize(("dtype", "bound"), [("complex128", 1e-13), ("complex64", 5e-7)])
def test_iqp_at_each_size(cp, dtype, bound):
    sizes = (1, 3, 7, 9, 11, 12, 13, 15, 17, 18)
    compare.build_ahead([compare.Comparison("iqp", dtype, sizes)], resolve())
    for qubits in sizes:
        params = np.random.default_rng(qubits).uniform(0, 2 * np.pi, (3, qubits * (qubits + 1) // 2))
        params = np.round(params * 2**30) / 2**30
        wanted = hadamard.iqp(params, qubits) if qubits < 14 else sum(reference.iqp(params, qubits))
        for path in ("fwt", "tc"):
            state = wb.iqp_encode(cp.asarray(params), qubits, path=path, dtype=dtype)
            assert error(state.get(), wanted) < bound, (qubits, path)
    out = cp.empty_like(state)
    assert cp.array_equal(wb.iqp_encode(params, qubits, path="tc", dtype=dtype, out=out), state)


@pytest.mark.parametrize(("operation", "dtype", "size"), [("fwt", "float32", 1 << 27), ("iqp", "complex128", 27)])
def test_sizes_whose_second_pass_takes_a_cluster(operation, dtype, size):
    asked = compare.Comparison(operation, dtype, [size], batch=1)
    assert dict(asked.passes(size, "fwt", "sm_90")[1].variant.knobs)["CLUSTER_BITS"]
    bench = compare.measure(asked, resolve())
    assert [point.check.ok for point in bench.points] == [True, True]


def test_a_live_comparison():
    asked = compare.Comparison("fwt", "float64", [64, 1 << 17], batch=5, knob=3)
    seen = []
    bench = compare.measure(asked, resolve(), seen.append)
    assert bench.ok
    assert bench.origin.recorded is None
    assert [len(partial.points) for partial in seen] == [2, 4]
    for row in compare.table(bench):
        assert row.error["fwt"] < 1e-15
        assert 1e-8 < row.error["tc"] < 1e-5  # Three slices hold 22 bits.
    assert compare.shown(asked, 64, resolve())["tc"].load_seconds > 0
