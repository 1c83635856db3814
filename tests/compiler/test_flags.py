"""Each option that changes the code, seen in the code."""

import pytest

import workbench as wb
from tests.support.builds import HUNGRY, constants, kernel, mnemonics, needs_nvcc
from workbench import compiler
from workbench.compiler.toolchain import toolkit
from workbench.options import OPTIONS

MATH = kernel("o[0] = o[1] * o[2] + o[3]; o[4] = o[5] / o[6]; o[7] = sqrtf(o[8]); o[9] = sinf(o[10]);")


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ({}, ["fma.rn.f32", "div.rn.f32", "sqrt.rn.f32"], ["sin.approx.f32", "div.rn.ftz.f32"]),
        ({"fast_math": True}, ["sin.approx.ftz.f32", "div.approx.ftz.f32", "sqrt.approx.ftz.f32"], ["div.rn.f32"]),
        ({"fast_math": True, "ftz": False, "prec_div": True}, ["sin.approx.f32", "div.rn.f32"], []),
        ({"ftz": True}, ["div.rn.ftz.f32"], ["div.rn.f32"]),
        ({"prec_div": False}, ["div.full.f32", "sqrt.rn.f32"], ["div.rn.f32"]),
        ({"prec_sqrt": False}, ["sqrt.approx.f32", "div.rn.f32"], ["sqrt.rn.f32"]),
        pytest.param({"fast_math": True, "ftz": False, "compiler": "nvcc"}, ["sin.approx.f32"], [], marks=needs_nvcc),
        ({"fast_math": True, "lto": True}, ["sin.approx.ftz.f32", "div.approx.ftz.f32"], []),
        ({"lto": True}, ["div.rn.f32", "sqrt.rn.f32"], ["div.rn.ftz.f32"]),
    ],
)
def test_arithmetic(options, present, absent):
    found = set(mnemonics(MATH, **options))
    assert found >= set(present)
    assert not found & set(absent)


def test_fmad():
    source = kernel("o[0] = o[1] * o[2] + o[3];")
    assert "FFMA" in wb.compile(source)["k"].sass
    assert "FFMA" not in wb.compile(source, fmad=False)["k"].sass


@pytest.mark.parametrize(("arch", "number"), [("sm_75", 750), ("sm_90a", 900), ("sm_120", 1200)])
def test_arch(arch, number):
    assert constants(["__CUDA_ARCH__"], arch=arch) == [number]


def test_sm_90a_admits_wgmma():
    assert "wgmma.fence.sync.aligned" in mnemonics(kernel('asm("wgmma.fence.sync.aligned;");'), arch="sm_90a")


@pytest.mark.parametrize(("standard", "macro"), [(11, 201103), (17, 201703), (None, 202002)])
def test_cpp_standard(standard, macro):
    assert constants(["__cplusplus", "N"], cpp_standard=standard, knobs={"N": 1}) == [macro, 1]


@needs_nvcc
def test_compiler_and_nvcc_path(tmp_path):
    head = "#ifdef __CUDACC_RTC__\n#define TOOL 1\n#elif !defined(TOOL)\n#define TOOL 2\n#endif"
    wrapper = tmp_path / "nvcc"
    wrapper.write_text(f'#!/bin/sh\nexec {toolkit.find_program("nvcc")} -DTOOL=3 "$@"\n')
    wrapper.chmod(0o755)
    assert constants(["TOOL"], head) == [1]
    assert constants(["TOOL"], head, compiler="nvcc") == [2]
    assert constants(["TOOL"], head, compiler="nvcc", nvcc_path=wrapper) == [3]


def test_compiler_flags_are_passed_intact():
    assert constants(["sizeof(WORDS)"], compiler_flags=['-DWORDS="a b"']) == [4]
    with pytest.raises(wb.CompileError, match="unrecognized option --no-such-flag"):
        wb.compile(MATH, compiler_flags="--no-such-flag", compiler="nvrtc")
    with pytest.raises(wb.CompileError, match="never referenced"):
        wb.compile(kernel("int idle;"), compiler_flags="--diag-error=177")


@needs_nvcc
def test_a_flag_that_only_nvcc_has_chooses_nvcc():
    assert wb.compile(kernel(""), compiler_flags="-O3").build.notes == ("Built with nvcc, as NVRTC has no flag -O3.",)


def test_cfg_optimization():
    source = kernel("float sum = 0; for (int i = 0; i < 8; i++) sum += o[i]; o[0] = sum;")
    assert "bra" not in mnemonics(source)
    assert "bra" in mnemonics(source, cfg_optimization=False)


@pytest.mark.parametrize("lto", [False, True])
def test_cuda_jit_opt_level_changes_the_sass_alone(lto):
    low, high = (wb.compile(MATH, cuda_jit_opt_level=level, lto=lto) for level in (0, 4))
    assert low.build.ptx == high.build.ptx
    assert low["k"].sass.count("\n") > 1.3 * high["k"].sass.count("\n")


@pytest.mark.parametrize("lto", [False, True])
def test_gpu_max_reg(lto):
    free, capped = (wb.compile(HUNGRY, gpu_max_reg=cap, lto=lto)["k"].resources for cap in (0, 32))
    assert free.registers > 64
    assert (free.spill_stores, capped.registers) == (0, 32)
    assert capped.spill_stores > 0


def test_gpu_max_reg_and_launch_bounds_both_hold_or_a_note_says_which_does():
    def bounded(threads, name="k"):
        return HUNGRY.replace("void k", f"void __launch_bounds__({threads}) {name}")

    assert wb.compile(bounded(128), gpu_max_reg=32)["k"].resources.registers == 32
    # 1024 threads can have 64 registers each.
    assert wb.compile(bounded(1024), gpu_max_reg=128)["k"].resources.registers == 64
    both = wb.compile(bounded(128) + bounded(1024, "wide"), gpu_max_reg=68, arch="sm_90")
    assert both["wide"].resources.registers == 64
    assert both.build.notes == ("gpu_max_reg does not hold for k: its __launch_bounds__ take precedence.",)


def test_debug():
    source = kernel("o[0] = twice(o[1]);", "__device__ float twice(float x) { return 2 * x; }")
    module = wb.compile(source, debug=True)
    assert "call.uni" in module.build.ptx
    assert ".debug_info" in module.build.ptx
    assert module.options.check_out_of_bound
    assert compiler.warnings_of(module.build) == ""
    assert "call.uni" not in wb.compile(source).build.ptx


def test_lineinfo():
    for on, lines in ((True, {2}), (False, {None})):
        module = wb.compile(kernel("o[0] = 1;"), lineinfo=on)
        for listing in (compiler.ptx_listing, compiler.sass_listing):
            shown = listing(module.build, module["k"].entry)
            assert {line.source_line for line in shown if line.kind == "instruction"} == lines


def test_only_options_that_change_the_code_are_in_the_key():
    key = wb.compile(kernel("")).build.key
    idle = {"check_out_of_bound": True, "launch_timeout": 5, "isolate": "never", "cuda_stack_limit": 4096}
    assert not any(OPTIONS[name].builds for name in idle)
    assert wb.compile(kernel(""), **idle).build.key == key
    assert wb.compile(kernel(""), fmad=False).build.key != key
