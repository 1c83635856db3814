import numpy as np
import pytest

from workbench.ops import compare, l2, library
from workbench.ops.comparison import Comparison
from workbench.options import resolve
from workbench.runtime import targeted


@pytest.mark.parametrize("size", [0, 16, 8192 + 48])
def test_the_copy_moves_its_bytes_and_no_others(size):
    x = np.random.default_rng(0).integers(1, 256, 3 * 8192, np.uint8)
    y = np.zeros_like(x)
    library.run(library.prepare([l2.copy_pass(size)], targeted(resolve())), x, y)
    assert (y[:size] == x[:size]).all()
    assert not y[size:].any()


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"isolate": "never"}, {"check_out_of_bound": True}], ids=str)
def test_a_live_view(options):
    bench = compare.measure(Comparison("fwt", "bfloat16", [256, 2**18, 2**28], data="L2"), resolve(options))
    assert [(p.rival, p.size) for p in bench.points] == [(r, n) for n in (256, 2**18) for r in ("fwt", "tc", "copy")]
    assert (bench.ok, bench.skipped, bench.origin.recorded) == (True, (2**28,), None)
    assert {point.bytes for point in bench.points if point.timing} == {2 * l2.array_bytes(resolve())}
