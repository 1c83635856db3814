import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench import compiler
from workbench.ops import iqp, library, transform
from workbench.options import resolve


def built(dtype, length, path, arch="sm_90", **options):
    passes = transform.plan((4, length), 1, np.dtype(dtype), path, arch)
    return library.prepare(passes, resolve({"arch": arch, **options}))[0]


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"])
def test_every_kernel_builds_without_a_warning(arch):
    options = resolve({"arch": arch})
    passes = [
        *transform.plan((4, 1024), 1, np.dtype("float16"), "fwt", arch),
        *iqp.plan(4, 8, "iqp", np.dtype("complex64"), "fwt", arch),
        *transform.plan((4, 1024), 1, np.dtype("float16"), "tc", arch),
        *transform.plan((4, 8), 1, np.dtype("float64"), "tc", arch),
    ]
    for launch in library.prepare(passes, options):
        assert launch.kernel.module.build.arch == arch
        assert not compiler.warnings_of(launch.kernel.module.build)


def test_only_tc_issues_tensor_core_instructions():
    cases = [("float16", 2, "tc"), ("float16", 1024, "tc"), ("float64", 8, "tc"), ("float16", 1024, "fwt")]
    with ThreadPoolExecutor(2) as pool:
        short, long, sliced, butterfly = pool.map(lambda case: built(*case).kernel.sass, cases)
    assert "HMMA.16816.F32" in short
    assert "HMMA.16816.F32" in long
    assert "IMMA.16832.S8.S8" in sliced
    assert "MMA." not in butterfly.replace("HFMA2.MMA.", "")
    assert "LDG.E.128" in butterfly


@pytest.mark.parametrize(("rows", "bits", "inner"), [(4, 16, 1), (999, 16, 1), (999, 19, 1), (999, 13, 64)])
def test_the_largest_16_bit_tiles_stay_in_registers(rows, bits, inner):
    passes = transform.plan((rows, 1 << bits, inner), 1, np.dtype("float16"), "tc", "sm_90")
    (launch,) = library.prepare(passes, resolve({"arch": "sm_90"}))
    assert launch.kernel.resources.stack_bytes == 0


def test_the_register_cap_applies_and_other_options_do_not_stop_the_build():
    assert built("float16", 1024, "fwt").kernel.resources.registers > 32
    capped = built("float16", 1024, "fwt", gpu_max_reg=32, ptxas_check=True, cpp_standard=11).kernel
    assert capped.resources.registers <= 32


def test_options_follow_init_and_using():
    wb.init(fast_math=True)
    assert library.options_in_force().fast_math
    with wb.using(fast_math=False):
        assert not library.options_in_force().fast_math
    assert library.options_in_force().fast_math


def test_a_launch_can_travel_to_a_worker():
    launch = built("float16", 1024, "fwt")
    copy = pickle.loads(pickle.dumps(launch))
    assert copy.kernel.module.build.cubin == launch.kernel.module.build.cubin
    assert (copy.grid, copy.block, copy.arguments) == (launch.grid, launch.block, launch.arguments)


def test_variants_of_a_kernel_take_no_second_compile(monkeypatch):
    assert not compiler.variables(built("float16", 1024, "tc").kernel.module.build)
    monkeypatch.delattr(compiler, "parameters")
    monkeypatch.delattr(compiler, "variables")
    launch = built("float16", 2, "tc")
    assert launch.kernel.parameter_names == ["x", "y", "rows", "columns", "scale", "signs"]
    assert not launch.kernel.module.globals


@pytest.mark.parametrize(
    ("dtype", "write"),
    [
        ("float32", lambda out: wb.fwt(out, out=out)),
        ("complex128", lambda out: wb.iqp_encode(np.ones((4, 3)), 2, out=out)),
        ("float64", lambda out: wb.ozaki_gemm(np.eye(4), np.eye(4), out=out)),
    ],
)
def test_autograd_knows_that_out_was_written(dtype, write):
    torch = pytest.importorskip("torch")
    saved = torch.ones(4, 4, dtype=getattr(torch, dtype))
    loss = (torch.ones(4, 4, requires_grad=True) * saved).real.sum()
    wb.fwt(saved)  # Reading it changes nothing.
    loss.backward(retain_graph=True)
    write(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
