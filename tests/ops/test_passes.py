import itertools
import math

import numpy as np
import pytest

from tests.support.hadamard import DTYPES
from workbench.ops import iqp, transform
from workbench.ops.factors import Factor
from workbench.runtime.limits import limits

TARGETS = [(arch, path) for arch in ("sm_75", "sm_80", "sm_86", "sm_90") for path in ("fwt", "tc")]


def assert_launchable(step, arch):
    assert 32 <= step.block <= 1024
    assert step.block * dict(step.variant.knobs)["MAX_REGS"] <= 65536
    assert step.shared <= limits(arch).shared_per_block
    assert 0 < step.grid < 1 << 31
    blocks = 1 << dict(step.variant.knobs)["CLUSTER_BITS"]
    assert blocks <= (8 if arch == "sm_90" else 1)
    assert step.grid % blocks == 0


def bits_of(step):
    knobs = dict(step.variant.knobs)
    return knobs["END_BIT"] - knobs["FIRST_BIT"] + knobs.get("FOLDED", 0)


@pytest.mark.parametrize(("arch", "path"), TARGETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_transform_fits_the_card_and_covers_its_bits(arch, path, dtype):
    path = "fwt" if (arch, dtype) == ("sm_75", "bfloat16") else path
    for bits in range(31):
        for inner in (1, 3, 64, 512):
            passes = transform.plan((3, 1 << bits, inner), 1, np.dtype(dtype), path, arch, scale=-0.003)
            assert sum(map(bits_of, passes)) == bits
            assert math.prod(step.arguments[2] for step in passes) == -0.003
            for step in passes:
                assert_launchable(step, arch)


@pytest.mark.parametrize(("arch", "path"), TARGETS)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_every_encoding_fits_the_card_and_covers_its_qubits(arch, path, dtype):
    for qubits in range(1, 31):
        passes = iqp.plan(3, qubits, "iqp", np.dtype(dtype), path, arch)
        assert sum(map(bits_of, passes)) == qubits
        for step in passes:
            assert_launchable(step, arch)


@pytest.mark.parametrize("dtype", DTYPES)
def test_passes_on_hopper(dtype):
    def count(length):
        return len(transform.plan((1024, length), 1, np.dtype(dtype), "auto", "sm_90"))

    mebibyte = (1 << 20) // np.dtype(dtype).itemsize
    assert [count(mebibyte), count(2 * mebibyte), count(1 << 30)] == [1, 2, 2]


@pytest.mark.parametrize(("arch", "path"), TARGETS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128"])
def test_every_factor_fits_the_card(arch, path, dtype):
    for order, bits, inner in itertools.product((2, 3, 12, 60, 172, 256), range(22), (1, 3, 64)):
        factor = Factor.of(np.ones((order, order)))
        passes = transform.plan((3, order << bits, inner), 1, np.dtype(dtype), path, arch, scale=-0.003, factor=factor)
        assert sum(map(bits_of, passes)) == bits
        assert math.prod(step.arguments[2] for step in passes) == -0.003
        for step in passes:
            assert_launchable(step, arch)


def test_the_batch_does_not_change_the_kernel_of_a_short_row():
    plans = [transform.plan((batch, 64), 1, np.dtype("float32"), "auto", "sm_90") for batch in (1, 16, 1001)]
    assert len({passes[0].variant for passes in plans}) == 1
