"""An exported file builds alone, with the command at its top, to the module's own machine code."""

import os
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.support.examples import ipython
from workbench import compiler
from workbench.compiler.toolchain import toolkit

pytestmark = pytest.mark.needs("g++")


def machine_code(cubin):
    """By symbol, the encodings. Bank 4 holds the variables' addresses, and NVRTC gives each constant a slot too."""
    listing = subprocess.check_output([toolkit.find_program("nvdisasm"), "-c", "-hex", cubin], text=True)
    _, *sections = re.split(r"\.section\s+\.text\.([^,\s]+)", re.sub(r"c\[0x4\].*", "", listing))
    return dict(zip(sections[::2], (re.findall(r"/\* (0x\w+) \*/", code) for code in sections[1::2]), strict=True))


@pytest.fixture
def assert_same_code(tmp_path):
    def check(module, name="out.cu"):
        (alone := tmp_path / "alone").mkdir(exist_ok=True)
        file = module.export(alone / name)
        path = f"{Path(toolkit.find_program('nvcc')).parent}:{os.environ['PATH']}"
        command = file.read_text().partition("\n")[0].removeprefix("// ")
        subprocess.run(command, shell=True, check=True, cwd=alone, env={**os.environ, "PATH": path})
        wanted = machine_code(module.export(tmp_path / "ours.cubin"))
        assert all(wanted.values())
        assert machine_code(file.with_suffix(".cubin")) == wanted
        return file.read_text(), wanted

    return check


def test_every_deduced_instantiation_is_in_the_file(assert_same_code):
    m, symbols = wb.compile(Path(__file__).parents[1] / "support/rmsnorm.cu"), set()
    for dtype in (np.float32, np.float16, ml_dtypes.bfloat16):
        x, scale = np.ones(1, dtype), np.ones(1, np.float32)
        symbols.add(m["forward"].specialise((x, x, x, scale, 1, 1.0)).symbol)
    symbols.add(m["backward_x"].specialise((x, x, x, scale, x, 1)).symbol)
    text, code = assert_same_code(m)
    assert len(symbols) == 4
    assert symbols == {symbol for symbol in code if symbol.startswith(("_Z7forward", "_Z10backward"))}
    assert all(f"symbol: {symbol}\n" in text for symbol in symbols)
    assert "#line" not in text


def test_knobs_macros_options_and_headers_are_fixed(assert_same_code, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/a.cuh").write_text('#pragma once\n#include "b.cuh" // Both ways.\nstruct Pair { float a, b; };')
    (tmp_path / "lib/b.cuh").write_text('#ifndef B\n#define B\n#include "a.cuh"\nconstexpr int TWO = 2;\n#endif\n')
    (tmp_path / "my include").mkdir()
    (tmp_path / "my include/far.h").write_text("using Far = Pair;")
    compiler.keep_file("exported.cuh", "#pragma once\n__device__ int checked(int i) {\nassert(i < 99); return i; }")
    (source := tmp_path / "source.cu").write_text("""#include <algorithm>
        #include <cassert>
        #if MODE == 0
        #include "exported.cuh"
        #endif
        #include "lib/a.cuh"
        #include "lib/b.cuh"
        #include "exported.cuh"
        #include <far.h>
        template <int N> __global__ void k(P* p, T* y, uint32_t n) {
            assert(n);
            for (int i = 0; i < N; ++i) y[i] = std::min(p[checked(i + n)].a / p->b, SCALE(TWO + MODE));
        }""")
    knobs = {"MODE": 1, "P": "Far", "T": np.float16, "TILE": [2, 5]}
    settings = {"fast_math": True, "gpu_max_reg": 32, "arch": "sm_80", "include_dirs": [tmp_path / "my include"]}
    m = wb.compile(source, knobs=knobs, defines={"SCALE(x)": "(3.f * (x))"}, instantiate="k<TILE>", **settings)
    text, _ = assert_same_code(m.rebuild({"TILE": 5}))
    assert (text.count("struct Pair"), "workbench" in text.lower()) == (1, False)
    with pytest.raises(wb.OptionError, match="would overwrite"):
        m.export(source)
    (tmp_path / "lib/a.cuh").write_text("")
    with pytest.raises(wb.CompileError, match="A header has changed"):
        m.export(tmp_path / "stale.cu")


def test_host_code_that_needs_pytorch_is_left_out_and_a_name_stays_text(assert_same_code):
    m = wb.compile("""#include <torch/extension.h>
        template <class T> __global__ void neg(T* x) { x[threadIdx.x] = -x[threadIdx.x]; }
        void run(torch::Tensor x) { neg<<<1, 1>>>(x.data_ptr<float>()); }""")
    m["neg"].specialise([np.ones(1)])
    assert_same_code(m, "my kernel.cu")


def test_a_python_kernel_goes_as_ptx(assert_same_code, tmp_path):
    def halve(x):
        x[0] /= 2

    m = wb.compile(halve, sig="float32[::1]", gpu_max_reg=32)
    assert_same_code(m, "halve.ptx")
    with pytest.raises(wb.UnsupportedError, match=r"not written in C\+\+.*\.ptx"):
        m.export(tmp_path / "halve.cu")


@pytest.mark.needs("triton")
def test_triton_kernels_go_one_at_a_time(tmp_path, monkeypatch):
    cell = "import triton, triton.language as tl\n"
    cell += "".join(f"@triton.jit\ndef {name}(y):\n    tl.store(y, 1.0)\n" for name in ("first", "second"))
    with ipython(tmp_path, monkeypatch) as shell:
        shell.run_cell(f"%%py_kernel --quiet --name m\n{cell}").raise_error()
        m = shell.user_ns["m"]
        m["first"].warmup(np.zeros(1), num_warps=2)
        assert m.cubin.startswith(b"\x7fELF")
        m["second"].warmup(np.zeros(1))
    with pytest.raises(wb.UnsupportedError, match="kernel='first'"):
        m.export("both.ptx")
    text = m.export("first.ptx", kernel="first").read_text()
    assert ("threads in a block: 64\n" in text, "second" in text) == (True, False)


def test_what_the_file_cannot_do_is_said(tmp_path):
    m = wb.compile("__constant__ int C; typedef int FILE; __global__ void k(FILE* y) { *y = C; }")
    m.globals["C"] = 1
    with pytest.warns(wb.errors.WorkbenchWarning) as caught:
        m.export(tmp_path / "k.cu")
    assert ["needs an edit" in str(caught[0].message), "assigned to C" in str(caught[1].message)] == [True, True]


def test_a_symbol_in_an_anonymous_namespace_is_the_cubins():
    m = wb.compile("namespace { template <class T> __global__ void k(T*) {} }")
    for dtype in (np.int32, np.float32):
        m["k"].specialise([np.ones(1, dtype)])
    assert f"\0{m['k'].symbol}\0".encode() in m.cubin


def test_refusals(tmp_path):
    m = wb.compile("__global__ void k() {}")
    for name in ("k.txt", "k\n.cu"):
        with pytest.raises(wb.OptionError, match=r"ends in \.cu"):
            m.export(tmp_path / name)
    with pytest.raises(wb.WorkbenchError, match="cannot be written: No such file"):
        m.export(tmp_path / "missing/k.ptx")
    with pytest.raises(wb.CompileError, match="k is a template with no instantiation"):
        wb.compile("template <class T> __global__ void k(T*) {}").export(tmp_path / "k.cu")
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
def test_cupy_loads_the_cubin_by_its_symbol(tmp_path):
    import cupy

    m, y = wb.compile("template <class T> __global__ void put(T* y) { *y = 7; }"), cupy.zeros(1, np.int32)
    for dtype in (np.int32, np.float32):
        m["put"][1, 1](cupy.zeros(1, dtype))
    (file := tmp_path / "put.cubin").write_bytes(m.cubin)
    cupy.RawModule(path=str(file)).get_function(m["put<int>"].symbol)((1,), (1,), (y,))
    assert y.tolist() == [7]
