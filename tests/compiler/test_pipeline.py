import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from tests.support.builds import PROGRAM, constants, kernel, needs_nvcc
from workbench import compiler


def test_resources_are_what_the_source_implies():
    source = """
    __global__ void tiled(float* o) { __shared__ float tile[32][33]; tile[0][threadIdx.x] = o[0]; o[1] = tile[1][1]; }
    __global__ void __launch_bounds__(96) __cluster_dims__(2, 1, 1) indexed(float* o, int i) {
        float local[50];
        for (int j = 0; j < i; j++) local[j] = o[j];
        o[0] = local[i / 2];
    }"""
    module = wb.compile(source, arch="sm_90")
    tiled, indexed = module["tiled"], module["indexed"]
    assert (tiled.resources.shared_bytes, tiled.resources.stack_bytes) == (32 * 33 * 4, 0)
    assert (indexed.resources.stack_bytes, indexed.resources.spill_stores) == (200, 0)
    assert (indexed.entry.max_threads, indexed.entry.cluster) == (96, (2, 1, 1))
    assert 0 < tiled.resources.registers < 32


def test_a_build_survives_pickling_and_the_cache():
    first = wb.compile(kernel("o[0] = 11;")).build
    again = wb.compile(kernel("o[0] = 11;")).build
    assert pickle.loads(pickle.dumps(first)) == first
    assert (first.timings.cache_hit, again.timings.cache_hit) == (False, True)
    assert first.timings.compile > 0
    assert again.timings.compile is None
    assert (again.key, again.cubin, again.entries, again.log) == (first.key, first.cubin, first.entries, first.log)


def test_threads_each_get_their_own_build():
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda n: constants(["N"], knobs={"N": n}, num_compile_threads=2), range(1, 7)))
    assert values == [[n] for n in range(1, 7)]


def test_warnings_are_kept_apart_from_the_assemblers_report():
    build = wb.compile(kernel("int idle;")).build
    assert "never referenced" in compiler.warnings_of(build)
    assert "registers" in build.log
    assert "registers" not in compiler.warnings_of(build)


def test_a_source_with_no_kernel_says_so():
    assert "no __global__ function" in wb.compile("__device__ int f() { return 1; }").build.notes[0]


@needs_nvcc
def test_alloca_goes_to_nvcc():
    module = wb.compile("__global__ void k(int* x, int n) { int* p = (int*)alloca(n); p[x[1]] = 1; *x = p[*x]; }")
    assert module.build.notes[0] == "Built with nvcc, as NVRTC has no alloca."


@needs_nvcc
def test_a_whole_program_goes_to_nvcc():
    module = wb.compile(PROGRAM)
    assert module.build.compiler.startswith("nvcc")
    assert module.build.notes == ("Built with nvcc, as the source has host code.",)
    assert [each.spelling for each in module["answer"].parameters] == ["int* o"]
    assert {line.source_line for line in compiler.sass_listing(module.build, module["answer"].entry)} >= {3}


@needs_nvcc
def test_nvcc_takes_knobs_templates_and_odd_directories_as_text(tmp_path):
    directory = tmp_path / "a, b $(touch x) `c`"
    directory.mkdir()
    (directory / "base.h").write_text("constexpr int BASE = 100;")
    source = """
    #include <vector>
    #include <base.h>
    __device__ const char word[] = WORD;
    template <class T, int N> __global__ void fill(T* o) { o[0] = BASE + N + word[o[1]]; }
    """
    module = wb.compile(
        source, knobs={"N": 5}, defines={"WORD": '"$(a), b"'}, instantiate="fill<int, N>", include_dirs=[directory]
    )
    assert "NVRTC has no <vector>" in module.build.notes[0]
    assert module["fill<int, N>"].name == "fill<int, 5>"
    assert ", 105;" in module.build.ptx
    assert ", ".join(map(str, b"$(a), b")) in module.build.ptx


def test_with_no_nvcc_the_error_says_what_would_help(tmp_path):
    with pytest.raises(wb.CompileError, match=r"(?s)iostream.*nvcc might build this.*there is no nvcc at"):
        wb.compile(PROGRAM, nvcc_path=tmp_path / "nvcc")
