"""Pasted source that fails as it stands builds with a note, or gets the error that names its cause."""

import importlib.util

import numpy as np
import pytest

import workbench as wb
from tests.support.builds import needs_nvcc
from workbench import compiler
from workbench.compiler.cpp import unit
from workbench.compiler.toolchain import cached, mends
from workbench.options import resolve
from workbench.runtime.api import make_request

TWICE = """
__global__ void twice(float* y) { y[threadIdx.x] *= 2; }
void solve(float* y) { twice<<<1, 32>>>(y); }"""
LERP = """#include <math.h>
__device__ float lerp(float a, float b, float t) { return a + t * (b - a); }
__global__ void blend(float* y) { y[0] = lerp(y[0], y[1], 0.5f); }
void solve(float* y) { blend<<<1, 1>>>(y); }"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_object(source, **keywords):
    return cached.compile_unit(unit.prepare(make_request(source, resolve({}), **keywords)), "object")[1]


@needs_nvcc
@pytest.mark.parametrize("name", ["solve.h", "../include/solve.h"])
def test_a_missing_header_is_taken_to_be_empty_until_it_is_there(name, tmp_path, monkeypatch):
    for directory in ("source", "include"):
        (tmp_path / directory).mkdir()
    monkeypatch.chdir(tmp_path / "source")
    source = f'#include "{name}"' + TWICE
    assert f"{name} was not found, so it was taken to be empty" in wb.compile(source).build.notes[0]
    (tmp_path / "source" / name).write_text("void solve(float*);")
    assert "empty" not in str(wb.compile(source).build.notes)


@needs_nvcc
@pytest.mark.parametrize("build", [wb.compile, as_object])
def test_a_missing_header_that_was_needed_is_the_error(build):
    with pytest.raises(wb.CompileError, match=r'(?s)^kernel.cu, line 1: solve.h: No such.*"FACTOR" is undefined'):
        build('#include "solve.h"' + TWICE.replace("= 2", "= FACTOR"))


@needs_nvcc
def test_the_samples_helpers_go_with_the_host_code_but_never_for_an_object():
    source = "#include <helper_cuda.h>\n#include <helper_image.h>" + TWICE + "void f() { checkCudaErrors(0); }"
    assert list(wb.compile(source).kernels) == ["twice"]
    with pytest.raises(wb.CompileError, match=r"(?s)helper_cuda.h: No such.*cuda-samples"):
        as_object(source)


@needs_nvcc
def test_an_object_gets_every_mend_that_keeps_its_host_code():
    source = '#include "solve.h"\n' + LERP + "\n__global__ void k(T* y) {}"
    product = as_object(source, knobs=compiler.knobs_from({"T": "decltype(1)"}))
    assert b"_Z5solvePf" in product.binary
    assert [note[:14] for note in product.notes] == ["solve.h was no", "Built as C++17"]


@needs_nvcc
def test_cpp17_is_tried_unless_the_standard_was_chosen():
    assert mends.AS_CPP17 in wb.compile(LERP).build.notes
    with pytest.raises(wb.CompileError, match='overloaded function "lerp"'):
        wb.compile(LERP, cpp_standard=20)
    with pytest.raises(wb.CompileError, match=r'^kernel.cu, line 4: identifier "z" is undefined'):
        wb.compile(LERP.replace(">>>(y)", ">>>(z)"))


def test_a_keyword_of_cpp20_as_a_name():
    module = wb.compile("__global__ void k(int* y, int requires) { *y = requires; }")
    assert module.build.notes == (mends.AS_CPP17,)
    assert "--std=c++17" in module.export("k.cu").read_text()


@needs_nvcc
def test_std_min_builds_with_a_launcher_as_it_does_without():
    assert list(wb.compile("#include <algorithm>" + TWICE.replace("= 2", "= std::min(*y, 2.f)")).kernels) == ["twice"]


@needs_nvcc
@pytest.mark.parametrize(
    ("head", "given"), [("", "knobs"), ("#ifndef U\n#define U 2\n#endif", "knobs"), ("", "defines")]
)
def test_pragma_unroll_follows_a_knob_or_a_macro_under_nvcc(head, given):
    source = "\n__global__ void k(float* o, int n) {\n#pragma unroll U // deep\nfor (int i = 0; i < n; i++) o[i] = i; }"
    for name in ("nvcc", "nvrtc"):
        one, eight = (wb.compile(head + source, compiler=name, **{given: {"U": u}}).build.ptx for u in (1, 8))
        assert one.count("st.global") == 1 < 8 <= eight.count("st.global")


@needs_nvcc
def test_a_note_blames_no_host_code_that_the_source_lacks(tmp_path):
    (tmp_path / "library.h").write_text("inline int version() { return 1; }")
    notes = wb.compile('#include "library.h"\n__global__ void k() {}').build.notes
    assert notes == ("Built with nvcc, as the header library.h has host code.",)
    notes = wb.compile("#include <opencv2/absent.hpp>\n__global__ void k() {}").build.notes
    assert notes == ("<opencv2/absent.hpp> is not installed, and was left out.",)


@needs_nvcc
def test_a_header_with_an_absolute_name_is_never_written(tmp_path):
    (header := tmp_path / "ops.h").write_text(text := "inline int version() { return 1; }")
    wb.compile(f'#include <helper_cuda.h>\n#include "{header}"' + TWICE, compiler="nvcc")
    assert header.read_text() == text


@pytest.mark.skipif(not importlib.util.find_spec("cupyx"), reason="CuPy is not installed")
def test_cupys_headers_are_found():
    module = wb.compile("#include <cupy/complex.cuh>\n__global__ void square(complex<float>* z) { *z *= *z; }")
    module["square"][1, 1](z := np.array([1 + 2j], np.complex64))
    assert z[0] == -3 + 4j


def test_device_functions_alone_are_shown_in_kernels_that_call_them():
    source = """namespace ours {
    static __device__ __forceinline__ float triple(float x, int by = 3) { return by * x; }
    }
    __device__ void swap(int& a, int &b) { int t = a; a = b; b = t; }"""
    module = wb.compile(source)
    assert sorted(module.kernels) == ["call_swap", "ours::call_triple"]
    assert "triple in call_triple" in module.build.notes[0]
    listing = compiler.ptx_listing(module.build, module["call_triple"].entry)
    assert [line.source_line for line in listing if "mul.f32" in line.text] == [2]
    module["call_triple"][1, 1](y := np.zeros(1, np.float32), 2, 3)
    assert (y[0], module["call_triple"].parameter_names) == (6, ["result", "x", "by"])


def test_a_device_template_alone_gets_a_note_on_what_to_do():
    module = wb.compile("template <class T> __device__ T triple(T x) { return 3 * x; }")
    assert "call it from a kernel" in module.build.notes[-1]


def test_code_that_is_guarded_for_hopper_is_built_for_it():
    wb.init(device="sim")
    source = (
        '__global__ void k() {\n#ifdef __CUDA_ARCH_FEAT_SM90_ALL\nasm volatile("%s;");\n#else\n__trap();\n#endif\n}'
    )
    build = wb.compile(source % "wgmma.fence.sync.aligned").build
    assert (build.arch, "trap" in build.ptx) == ("sm_90a", False)
    assert build.notes == ("Built for sm_90a, since it has instructions that only Hopper runs.",)
    assert "instructions" not in wb.compile(source % "membar.gl").build.notes[0]
    assert wb.compile(source % "membar.gl", arch="sm_90").build.arch == "sm_90"
