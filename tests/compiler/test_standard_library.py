import math
import re

import numpy as np
import pytest

import workbench as wb
from tests.support.builds import constants, kernel, mnemonics, require_matching_nvcc
from workbench import compiler
from workbench.compiler.cpp import standard_library


def test_common_names_need_no_include():
    names = {
        "-INFINITY": -math.inf,
        "M_PI": math.pi,
        "M_SQRT2": math.sqrt(2),
        "FLT_MAX": float(np.finfo(np.float32).max),
        "INT_MIN": -(2**31),
        "(uint32_t)-1": 2**32 - 1,
        "(uint)-1": 2**32 - 1,
        "sizeof(std::size_t)": 8,
        "offsetof(float4, z)": 8,
    }
    assert constants(list(names), compiler="nvrtc") == list(names.values())
    assert math.isnan(constants(["NAN"], compiler="nvrtc")[0])


def test_128_bit_integers_need_no_flag():
    high = wb.compile("__global__ void k(long long* x) { *x = (__int128)*x * *x >> 64; }", compiler="nvrtc")["k"]
    x = np.array([3**39])
    high[1, 1](x)
    assert x[0] == 3**78 >> 64


def test_source_that_declares_those_names_itself_still_builds():
    head = "typedef unsigned long uint64_t;\nconstexpr float M_PI = 3;"
    assert constants(["sizeof(uint64_t)", "M_PI"], head, compiler="nvrtc") == [8, 3]


def test_every_constant_in_our_headers_equals_the_host_librarys():
    require_matching_nvcc()
    headers = ("stdint.h", "limits.h", "float.h", "math.h", "stdlib.h", "cuda.h")
    text = "".join((standard_library.DIRECTORY / name).read_text() for name in headers)
    names = [name for name in re.findall(r"#define (\w+) ", text) if name != "CUDA_VERSION"]
    names += ["sizeof(CUtensorMap)", "alignof(CUtensorMap)"]
    # Adding zero shows the type after promotion: its size, and whether it is signed.
    expressions = [each for name in names for each in (name, f"sizeof({name} + 0)", f"decltype({name} + 0)(-1) < 0")]
    head = "".join(f"#include <{name}>\n" for name in headers)
    ours, hosts = (constants(expressions, head, compiler=name) for name in ("nvrtc", "nvcc"))
    assert len(names) > 70
    assert dict(zip(expressions, map(repr, ours), strict=True)) == dict(zip(expressions, map(repr, hosts), strict=True))


def test_the_c_headers_build_with_no_warning():
    names = [name for name in standard_library.FORWARDS if not standard_library.is_heavy(name)]
    names += ["cuda_runtime.h", "cuda.h", "device_launch_parameters.h", "math_constants.h"]
    head = "".join(f"#include <{name}>\n" for name in names) + "using namespace std;"
    body = 'assert(o); std::printf("%" PRIu64, std::uint64_t(1)); o[0] = std::sqrt(o[1]) + sqrt(o[2]) + max(1, 2);'
    module = wb.compile(kernel(body, head), compiler="nvrtc")
    assert compiler.warnings_of(module.build) == ""
    assert "sqrt.rn.f32" in module.build.ptx
    assert "f64" not in module.build.ptx


def test_ndebug_removes_asserts():
    assert "__assertfail" in wb.compile(kernel("assert(o[0]);", "#include <cassert>")).build.ptx
    assert "__assertfail" not in wb.compile(kernel("assert(o[0]);", "#define NDEBUG\n#include <cassert>")).build.ptx


def test_the_cpp_headers_come_from_libcudacxx():
    head = "#include <cstdint>\n#include <cfloat>\n#include <type_traits>\n#include <limits>\n#include <utility>"
    expressions = ["std::is_same_v<int, std::int32_t>", "std::numeric_limits<short>::max()", "std::pair{3, 4}.second"]
    assert constants(expressions, head, compiler="nvrtc") == [1, 32767, 4]


def test_an_idle_algorithm_include_does_not_bring_in_libcudacxx():
    head = "#include <algorithm>\n#ifdef _CUDA_STD_ALGORITHM\n#error too much\n#endif"
    assert constants(["std::min(2, 3)", "std::max(2.5, 1.5)"], head, compiler="nvrtc") == [2, 2.5]


def test_half_wmma_and_cooperative_groups():
    source = """
    #include <cuda_fp16.h>
    #include <mma.h>
    #include <cooperative_groups.h>
    using namespace nvcuda::wmma;
    __global__ void k(const half* x, float* o) {
        fragment<matrix_a, 16, 16, 16, half, row_major> a;
        fragment<matrix_b, 16, 16, 16, half, col_major> b;
        fragment<accumulator, 16, 16, 16, float> c;
        fill_fragment(c, -INFINITY);
        load_matrix_sync(a, x, 16);
        load_matrix_sync(b, x, 16);
        mma_sync(c, a, b, c);
        cooperative_groups::this_thread_block().sync();
        store_matrix_sync(o, c, 16, mem_row_major);
    }"""
    found = " ".join(mnemonics(source, compiler="nvrtc"))
    assert "wmma.mma.sync" in found
    assert "barrier.sync" in found or "bar.sync" in found


def test_unrolling_libcudacxx_less_gives_the_same_code_and_yields_to_the_users_limit(capsys):
    source = """
    #include <cub/block/block_scan.cuh>
    __global__ void k(float* o) {
        using Scan = cub::BlockScan<float, 128>;
        __shared__ Scan::TempStorage storage;
        Scan(storage).InclusiveSum(o[threadIdx.x], o[threadIdx.x]);
    }"""
    ours = wb.compile(source, compiler="nvrtc", print_compiler_command=True)
    assert re.findall(r"UNROLL_LIMIT=(\d+)", capsys.readouterr().out) == ["10"]
    users = ours.rebuild(compiler_flags=["-D_CCCL_META_UNROLL_LIMIT=16"])
    assert re.findall(r"UNROLL_LIMIT=(\d+)", capsys.readouterr().out) == ["16"]
    assert ours["k"].sass == users["k"].sass
    assert "SHFL" in ours["k"].sass


def test_cub_builds_beside_a_knob_called_n_and_follows_edits():
    source = """
    #include <cub/cub.cuh>
    __global__ void k(int* o) {
        using Reduce = cub::BlockReduce<int, N>;
        __shared__ typename Reduce::TempStorage storage;
        o[0] = Reduce(storage).Sum(o[threadIdx.x]) + INT_MAX;
    }"""
    small = wb.compile(source, knobs={"N": 64}, compiler="nvrtc")
    large = small.rebuild(knobs={"N": 1024}, gpu_max_reg=64)
    assert compiler.warnings_of(large.build) == ""
    assert large["k"].resources.shared_bytes > small["k"].resources.shared_bytes > 0
    listing = compiler.ptx_listing(large.build, large["k"].entry)
    assert {line.source_line for line in listing if re.search("shfl|redux", line.text)} == {6}
    with pytest.raises(wb.CompileError, match=r"line 6: .*Summ") as caught:
        wb.compile(source.replace("Sum", "Summ"), knobs={"N": 64}, compiler="nvrtc")
    assert caught.value.line == 6
