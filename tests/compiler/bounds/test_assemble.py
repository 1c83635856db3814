"""Guarded builds assemble, fit where their plain builds do, are cached, and own up to what they cannot see."""

import pytest

import workbench as wb
from tests.support.bounds import cases
from workbench.compiler import pool
from workbench.compiler.bounds import assemble, notes
from workbench.compiler.bounds.rewrite import GuardSpec
from workbench.runtime import limits
from workbench.runtime.backends.cuda.bounds import register_cap


def guarded_build(module):
    entries = module.build.entries
    return assemble.guarded(
        module.build, {e.symbol: GuardSpec([(0, 0)], register_cap(e.resources.registers)) for e in entries}
    )


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_a_twin_has_the_occupancy_of_its_kernel(arch):
    source = """template <int N> __global__ void k(float* o, float** more) {
        __shared__ float tile[1024];
        float v[N];
        _Pragma("unroll") for (int i = 0; i < N; ++i) v[i] = o[threadIdx.x * i];
        tile[threadIdx.x] = **more;
        __syncthreads();
        _Pragma("unroll") for (int i = 0; i < N; ++i) o[threadIdx.x + i] = v[N - 1 - i] * tile[i];
    }"""
    module = wb.compile(source, instantiate=["k<2>", "k<40>", "k<80>"], arch=arch)
    assert len({limits.warps_by_registers(k.resources.registers) for k in module.kernels.values()}) == 3
    for plain, guarded in zip(module.build.entries, guarded_build(module).build.entries, strict=True):
        for block in (32, 96, 256, 640, 1024):
            fit = [limits.occupancy(arch, each.resources, block).blocks for each in (plain, guarded)]
            assert fit[1] >= fit[0]


def test_the_systems_features_assemble():
    module = wb.compile(cases.FOLDER / "system.cu", arch="sm_90")
    made = guarded_build(module)
    assert [entry.name for entry in made.build.entries] == list(module.kernels)
    assert made.tables.foreign_global


def test_a_full_constant_bank_leaves_room_for_the_tables():
    made = guarded_build(wb.compile("__constant__ int c[16384]; __global__ void k(int* o) { o[1] = c[o[0]]; }"))
    assert [site.name for site in made.tables.sites] == ["0", "c", "0"]


def test_a_twin_comes_from_the_cache_the_second_time(monkeypatch):
    module = wb.compile("__global__ void k(int* o) { o[3] = 1; }")
    first = guarded_build(module)
    assemble._made.clear()
    monkeypatch.setattr(pool, "call", None)
    second = guarded_build(module)
    assert (second.build.cubin, second.tables) == (first.build.cubin, first.tables)


def test_what_cannot_be_guarded_is_named_with_its_lines():
    source = """__device__ __noinline__ float sample(cudaTextureObject_t t) { return tex1Dfetch<float>(t, 0); }
    __global__ void plain(float* o) { o[0] = 1; }
    __global__ void textured(float* o, cudaTextureObject_t t) { o[0] = sample(t) + tex1Dfetch<float>(t, 1); }"""
    sentence = "In textured, check_out_of_bound cannot guard texture reads (lines 1, 3)."
    assert list(notes.unguarded(wb.compile(source).build).values()) == [sentence]
    assert sentence in wb.compile(source, check_out_of_bound=True).build.notes
    assert sentence not in wb.compile(source).build.notes
