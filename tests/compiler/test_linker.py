import subprocess

import numpy as np
import pytest

import workbench as wb
from tests.support.builds import require_matching_nvcc
from workbench import compiler, ptx
from workbench.compiler.toolchain import toolkit

KERNEL = """extern __device__ float scaled(float x);
extern __device__ float offset;
static __device__ __noinline__ float own(float x) { return x + 1; }
__global__ void k(float* o) {
    __shared__ float staged[8];
    staged[threadIdx.x] = own(o[threadIdx.x]);
    __syncthreads();
    o[threadIdx.x] = scaled(staged[7 - threadIdx.x]) + offset;
    if (o[0] < 0) printf("in the kernel");
}
"""
LIBRARY = """__device__ float offset = 0.5f;
static __device__ __noinline__ float own(float x) { return 3 * x; }
__device__ float scaled(float x) {
    if (x < 0) printf("in the library");
    return own(x);
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("link") / "my library.cu"
    path.write_text(LIBRARY)
    return path


@pytest.fixture(scope="module")
def compiled(library):
    """The library in each of nvcc's forms."""
    require_matching_nvcc()
    nvcc = [toolkit.find_program("nvcc"), "-arch=sm_90", "-rdc=true", "-include", "stdio.h", "lib.cu"]
    library.with_name("lib.cu").write_text(LIBRARY)
    for command in (
        [*nvcc, "-c", "--keep"],
        [*nvcc, "-ltoir", "-dlto", "-o", "lib.ltoir"],
        ["ar", "rcs", "lib.a", "lib.o"],
    ):
        subprocess.run(command, cwd=library.parent, check=True)
    next(library.parent.glob("lib*.cubin")).rename(library.with_name("lib.cubin"))
    return library.with_name("lib.o")


def run(module):
    values = np.arange(8, dtype=np.float32)
    module["k"][1, 8](values)
    np.testing.assert_array_equal(values, 3 * (np.arange(8)[::-1] + 1) + 0.5)


@pytest.mark.parametrize("output", ["ptx", "ltoir"])
def test_compile_all_gives_own_code_first_and_link_runs_it(output, library, device):
    codes = wb.compile_all(KERNEL, link=[library], output=output)
    assert [(code.kind, code.name) for code in codes] == [(output, "kernel.cu"), (output, "my library.cu")]
    assert all(isinstance(code.code, str if output == "ptx" else bytes) for code in codes)
    module = wb.link(codes)
    assert [each.spelling for each in module["k"].parameters] == ["float* o"]
    assert module["k"].resources.shared_bytes == 32
    assert module.build.request.source.text == KERNEL
    run(module)


@pytest.mark.parametrize("lto", [False, True])
def test_lto_inlines_across_files(lto, library):
    module = wb.compile(KERNEL, link=library, lto=lto, offline_cache=False)
    assert ("_Z6scaledf" in module["k"].sass) != lto
    assert ("_Z6scaledf" in module["k"].ptx) != lto
    assert module.timings.compile > 0
    assert module.timings.link > 0


def test_linked_ptx_is_whole_and_assembles_alone(library):
    module = wb.compile(KERNEL, link=library)
    merged = ptx.parse(module.build.ptx)
    assert [name for name, function in merged.functions.items() if not function.body] == ["vprintf"]
    texts = {bytes(each.value for each in v.initialiser) for v in merged.variables.values() if v.type == "b8"}
    assert texts == {b"in the kernel", b"in the library"}
    assert wb.link([compiler.Code("ptx", module.build.ptx, "merged.ptx")])["k"].resources.shared_bytes == 32
    listing = compiler.ptx_listing(module.build, module["k"].entry)
    assert {line.source_line for line in listing if "0f40400000" in line.text} == {None}
    assert {line.source_line for line in listing if "bar.sync" in line.text} == {7}


def test_ptx_may_call_lto_ir(device):
    run(wb.link(wb.compile_all(KERNEL, output="ptx") + wb.compile_all(LIBRARY, device=True)))


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [
        (".ptx", "ptx"),
        (".cubin", "cubin"),
        (".fatbin", "fatbin"),
        (".ltoir", "ltoir"),
        (".o", "object"),
        (".a", "library"),
    ],
)
def test_compiled_files_pass_through(suffix, kind, compiled):
    path = compiled.with_suffix(suffix)
    _, passed = codes = wb.compile_all(KERNEL, link=[path], arch="sm_90")
    assert (passed.kind, passed.code) == (kind, path.read_text() if kind == "ptx" else path.read_bytes())
    module = wb.link(codes)
    assert module["k"].resources.registers > 0
    assert any("machine code" in note for note in module.build.notes) == (kind not in ("ptx", "ltoir"))


@pytest.mark.gpu
@pytest.mark.parametrize("suffix", [".cubin", ".fatbin", ".ltoir", ".o", ".a"])
def test_compiled_files_run(suffix, compiled):
    module = wb.compile(KERNEL, link=compiled.with_suffix(suffix), arch="sm_90")
    if module.why_not_runnable:
        pytest.skip(module.why_not_runnable)
    run(module)


def test_debug_and_lineinfo_reach_the_linked_files(library):
    def linked(**options):
        return wb.compile_all(KERNEL, link=[library], output="ptx", **options)[1].code

    assert ".debug_info" in linked(debug=True)
    assert ".loc" in linked().split()
    assert ".debug_info" not in linked()
    assert ".loc" not in linked(lineinfo=False).split()


def test_forceinline_inlines_even_in_a_debug_build():
    caller = "extern __device__ float f(float); __global__ void k(float* o) { o[0] = f(o[1]) + f(o[2]); }"
    callee = f"__device__ float f(float x) {{ {'x = x * x + 1; ' * 100} return x; }}"
    calls = {}
    for forced in (False, True):
        codes = wb.compile_all(caller, debug=True) + wb.compile_all(callee, device=True, forceinline=forced, debug=True)
        calls[forced] = wb.link(codes)["k"].ptx.count("call.uni")
    assert calls[True] == 0
    if not calls[False]:
        pytest.skip("this nvJitLink inlines a debug build unasked, so forceinline has no effect to see")
    assert calls[False] == 2


def test_an_option_that_comes_too_late_for_compiled_code_is_pointed_out(library):
    module = wb.link(wb.compile_all(KERNEL, link=library, output="ptx"))
    assert module.build.notes == module.rebuild(gpu_max_reg=32).build.notes == ()
    assert "compiled before fast_math changed" in module.rebuild(fast_math=True).build.notes[0]


def test_a_kept_file_links_and_an_edit_relinks():
    for factor, bits in ((3, "0f40400000"), (5, "0f40A00000")):
        compiler.keep_file("kept_library.cu", LIBRARY.replace("3 * x", f"{factor} * x"))
        assert bits in wb.compile(KERNEL, link="kept_library.cu").build.ptx
    assert wb.compile(KERNEL, link="kept_library.cu").timings.cache_hit


def test_link_errors_name_the_function(library):
    with pytest.raises(wb.CompileError, match=r"(?s)link failed.*'scaled\(float\)'.*--link"):
        wb.link(wb.compile_all(KERNEL))
    with pytest.raises(wb.CompileError, match=r"offset is defined in both my library\.cu and again\.cu"):
        wb.compile(KERNEL, link=[library, compiler.Source(LIBRARY, "again.cu")])
    with pytest.raises(wb.CompileError, match=r"broken\.cu, line 1"):
        wb.compile(KERNEL, link=[compiler.Source("nonsense", "broken.cu")])


def test_what_cannot_be_linked_is_refused(tmp_path):
    (tmp_path / "junk.o").write_text("junk")
    (tmp_path / "junk.ptx").write_text("junk")
    (tmp_path / "whole.cubin").write_bytes(wb.compile("__global__ void k() {}").build.cubin)
    for name, message in [
        ("junk.o", "it is no object"),
        ("junk.ptx", "junk.ptx, PTX line 1"),
        ("whole.cubin", "-rdc=true"),
        ("absent.a", "cannot be read"),
        ("header.h", "only needs #include"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.compile(KERNEL, link=tmp_path / name)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"output": "ptx", "forceinline": True}, "forceinline needs output='ltoir'"),
        ({"output": "cubin"}, "Give 'ltoir' or 'ptx'"),
        ({"abi": "numba"}, "C ABI"),
        ({"sig": "float32[::1]"}, "Python kernel"),
    ],
)
def test_bad_arguments(keywords, message):
    with pytest.raises(wb.OptionError, match=message):
        wb.compile_all(KERNEL, **keywords)


def test_ptx_from_a_newer_toolkit_names_that_cause():
    newer = compiler.Code("ptx", ".version 99.0\n.target sm_90\n.address_size 64\n", "newer.ptx")
    with pytest.raises(wb.CompileError, match="by a CUDA toolkit no newer than the linker"):
        wb.link([newer], arch="sm_90")
