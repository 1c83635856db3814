"""The GPU's bounds check on kernels that were not written for it: the corpus, the library's, and Python's."""

import numpy as np
import pytest

import workbench as wb
from tests.support import corpus
from tests.support.bounds.simulated import guarded
from tests.support.hadamard import BOUND, error, random, transform
from tests.support.products import whole

# The rest of the corpus is slow to build or is plain arithmetic, and is left to the GPU.
ABOUT_MEMORY = ("control", "memory", "tensor")


@pytest.mark.filterwarnings("ignore:.*check_out_of_bound")
@pytest.mark.parametrize("source", corpus.SOURCES, ids=lambda source: source.stem)
def test_the_corpus_raises_no_alarm_and_computes_the_same(device, source):
    if device == "sim" and source.stem not in ABOUT_MEMORY:
        pytest.skip("left to the GPU")
    module = corpus.build(source, device=wb.init().device, **({"arch": "auto"} if device == "gpu" else {}))

    def run(sample):
        y = np.zeros(sample.count("y"), sample.result)
        launch = module[sample.name][sample.shape]
        launch(sample.inputs(), y, shared=sample.shared, cooperative="cooperative" in sample.settings)
        return y.tobytes()

    samples = [sample for sample in corpus.samples(source) if sample.name in module]
    plain = {sample.name: run(sample) for sample in samples}
    module = module.rebuild()  # With its variables as they started.
    with guarded(device):
        assert [sample.name for sample in samples if run(sample) != plain[sample.name]] == []


@pytest.mark.filterwarnings("error:.*check_out_of_bound")
@pytest.mark.parametrize(("dtype", "path"), [("float32", "fwt"), ("float16", "tc"), ("float64", "tc")])
def test_the_transform_raises_no_alarm(device, dtype, path):
    x = random((3, 256), dtype)
    with guarded(device):
        assert error(wb.fwt(x, path=path), transform(x)) < BOUND[dtype]


def test_the_ozaki_product_raises_no_alarm(device):
    a, b = whole(5, 37), whole(37, 3)
    with guarded(device):
        assert np.array_equal(wb.ozaki_gemm(a, b), a @ b)


def cupy_shift():
    from cupyx import jit

    @jit.rawkernel()
    def shift(x, y, by):
        i = np.int32(jit.threadIdx.x)
        y[i] = x[i + by]

    return shift


def numba_shift():
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def shift(x, y, by):
        i = cuda.threadIdx.x
        y[i] = x[i + by]

    return shift


@pytest.mark.parametrize("make", [cupy_shift, numba_shift])
def test_python_kernels_arrays(device, make):
    kernel, x, y = wb.compile(make())["shift"], np.arange(16, dtype=np.float32), np.zeros(8, np.float32)
    with guarded(device):
        kernel[1, 8](x[::-2], y[::-1], 0)
        assert y.tolist() == x[1::2].tolist()
        with pytest.raises(wb.OutOfBoundsError, match=r"y\[i\] = x\[i \+ by\]") as caught:
            kernel[1, 8](x[:8], x[8:], 1)
    found = caught.value
    assert (found.thread, found.argument, found.index, found.extent) == ((7, 0, 0), "x", 8, 8)
