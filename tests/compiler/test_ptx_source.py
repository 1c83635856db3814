import numpy as np
import pytest

import workbench as wb

ADD = """// Written by hand.
.version 8.0
.target sm_75
.address_size 64
.visible .entry add(.param .u64 y, .param .f32 by)
{
    .reg .b64 %rd<3>;
    .reg .f32 %f<4>;
    ld.param.u64 %rd1, [y];
    ld.param.f32 %f1, [by];
    cvta.to.global.u64 %rd2, %rd1;
    ld.global.f32 %f2, [%rd2];
    add.f32 %f3, %f2, %f1;
    st.global.f32 [%rd2], %f3;
    ret;
}
"""


@pytest.mark.parametrize("as_file", [True, False])
def test_ptx_gives_its_sass_and_launches(device, tmp_path, as_file):
    (path := tmp_path / "add.ptx").write_text(ADD)
    module = wb.compile(str(path) if as_file else ADD)
    assert "FADD" in module["add"].sass
    assert module["add"].resources.registers > 0
    module["add"][1, 1](y := np.ones(1, np.float32), 0.5)
    assert y[0] == 1.5
    assert module.rebuild(arch="sm_80").build.arch == "sm_80"


def test_an_exported_kernel_keeps_its_types(device, tmp_path):
    source = "__global__ void fill(double* y, short v) { __shared__ volatile int s[8]; s[v] = v; *y = s[v]; }"
    kernel = wb.compile(wb.compile(source).export(tmp_path / "fill.ptx"))["fill"]
    kernel[1, 1](y := np.zeros(1), 3)
    assert (y[0], kernel.resources.shared_bytes) == (3, 32)
    with pytest.raises(wb.LaunchError, match="float32"):
        kernel[1, 1](y.astype(np.float32), 3)
    with pytest.raises(wb.UnsupportedError, match=r"not written in C\+\+"):
        kernel.module.export(tmp_path / "fill.cu")


def test_its_target_decides_an_arch_that_was_not_chosen():
    wb.init(device="sim")
    assert wb.compile(ADD.replace("sm_75", "sm_90a")).build.arch == "sm_90a"
    with pytest.raises(wb.CompileError, match=r"\.target sm_90a, so it cannot be built for sm_80"):
        wb.compile(ADD.replace("sm_75", "sm_90a"), arch="sm_80")


def test_mistakes_are_named(tmp_path):
    with pytest.raises(wb.CompileError, match=r"line 13.*%f9"):
        wb.compile(ADD.replace("%f2, %f1", "%f2, %f9"))
    (path := tmp_path / "not.ptx").write_text("__global__ void k() {}")
    with pytest.raises(wb.CompileError, match="is not PTX"):
        wb.compile(path)
    with pytest.raises(wb.OptionError, match="takes no knobs"):
        wb.compile(ADD, knobs={"N": 1})
