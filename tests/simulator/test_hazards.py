"""What the simulator finds that a GPU hides, and the correct code that it must leave alone."""

import re

import numpy as np
import pytest

import workbench as wb

# The body starts at line 3.
HEAD = "__global__ void k(int* y) {\n__shared__ __align__(16) int s[64]; int t = threadIdx.x;\n"
COPY = (
    'asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" : : "r"((unsigned)__cvta_generic_to_shared(s + t)), '
    '"l"(y + t) : "memory");'
)
SIGNAL = (
    "__shared__ volatile int ready; ready = 0; __syncthreads(); "
    "if (t >= 32) {{ s[t] = 2 * t; {} if (t == 32) {{ __threadfence_block(); ready = 1; }} }} "
    "else {{ if (t == 0) while (!ready); __syncwarp(); y[t] = s[t + 32]; }}"
)


def run(body, *, grid=2, block=64, shared=0, **options):
    y = np.arange(64, dtype=np.int32)
    wb.compile(HEAD + body + "\n}", device="sim", isolate="never", **options)["k"][grid, block](y, shared=shared)
    return y


FAULTS = {
    "read after write": (
        "s[t] = t;\ny[t] = s[63 - t];",
        r"line 4, thread \(0, 0, 0\) of block \(0, 0, 0\): shared-memory race: reads byte 252 of s, "
        r"which thread \(63, 0, 0\) wrote at line 3",
    ),
    "write after read": (
        "s[t] = t; __syncthreads();\nint v = s[t ^ 32];\ns[t] = v + 1; __syncthreads(); y[t] = s[t ^ 1];",
        r"line 5, .*race: writes byte 0 of s, which thread \(32, 0, 0\) read at line 4",
    ),
    "write after everybody's read": (
        "s[t] = t; __syncthreads();\nint v = s[0];\nif (t == 63) s[y[0]] = v + 1; __syncthreads(); y[t] = s[t] + v;",
        r"line 5, thread \(63, 0, 0\).*race: writes .* read at line 4",
    ),
    "two writes at once": ("s[t / 2] = t; __syncthreads(); y[t] = s[t / 2];", "line 3, .*race.*another value"),
    "within a warp": ("s[t] = t;\ny[t] = s[t ^ 1];", "line 4, .*race.*__syncwarp"),
    "a warp's barrier for a block's": ("s[t] = t; __syncwarp();\ny[t] = s[t ^ 32];", "line 4, .*race"),
    "half a warp's barrier": ("s[t] = t; __syncwarp(0xffffu << (t & 16));\ny[t] = s[t ^ 16];", "line 4, .*race"),
    "a counter with no atomic": (
        "if (!t) s[0] = 0; __syncthreads();\ns[0]++;\n__syncthreads(); y[t] = s[0];",
        "line 4, .*race: writes byte 0 of (part 0 of )?s, .*atomicAdd",
    ),
    "a signal that does not wait for its warp": (SIGNAL.format(""), r"race: reads byte 132 .*thread \(33, 0, 0\)"),
    "a fence for a barrier": ("s[t] = t; __threadfence_block();\ny[t] = s[t ^ 32];", "line 4, .*race"),
    "bytes within a word": ("s[t] = t;\ny[t] = ((char*)s)[255 - 4 * t];", "line 4, .*race: reads byte 255"),
    "atomics before the zeroing ends": (
        "s[t] = 0;\natomicAdd(s + 5, 1); __syncthreads(); y[t] = s[t];",
        "line 4, .*race",
    ),
    "a loop's second barrier": (
        "int v = 0; for (int i = 0; i < y[3]; ++i) {\ns[t] = t + i; __syncthreads();\nv += s[63 - t]; } y[t] = v;",
        "line 4, .*race: writes .* read at line 5",
    ),
    "in a later block only": (
        "s[t] = t; if (blockIdx.x == 0) __syncthreads();\ny[t] = s[63 - t];",
        r"line 4, thread \(0, 0, 0\) of block \(1, 0, 0\).*race",
    ),
    "never written": (
        "if (t < 40) s[t] = t; __syncthreads();\ny[t] = s[t];",
        r"line 4, thread \(40, 0, 0\) .*reads byte 160 of s, which was never written",
    ),
    "atomics on what was never written": (
        "atomicAdd(s + t, 1); __syncthreads(); y[t] = s[t];",
        "line 3, .*never written",
    ),
    "no wait for cp.async": (
        COPY + " __syncthreads();\ny[t] = s[t];",
        "line 4, .*cp.async may still be writing.*line 3",
    ),
    "a barrier in a conditional": (
        "if (t < 16) {\n__syncthreads(); }\ny[t] = t;",
        r"line 4, thread \(0, 0, 0\) .*divergent barrier.*thread \(16, 0, 0\) went past it",
    ),
    "a barrier in a conditional, after an early return": (
        "if (t >= 60) return;\nif (t < 16) {\n__syncthreads(); }\ny[t] = t;",
        r"line 5, .*thread \(16, 0, 0\) went past it",
    ),
    "a barrier in each branch": (
        "if (t < 32) { y[t] = 1;\n__syncthreads(); y[t] += y[t + 32]; } "
        "else { y[t] *= 7;\n__syncthreads(); atomicAdd(y, 1); }",
        r"line [45], .*divergent barrier.*is at another at line [45]",
    ),
    "a barrier in an uneven loop": (
        "int sum = 0; for (int i = t; i < y[63] + 20; i += 64) { sum += i;\n__syncthreads(); }\ny[t] = sum;",
        "line 4, .*divergent barrier",
    ),
    "a barrier in a reduction's conditional": (
        "s[t] = t; __syncthreads(); for (int g = blockDim.x / 2; g; g /= 2) if (t < g) { s[t] += s[t + g];\n"
        "__syncthreads(); }\nif (!t) y[0] = s[0];",
        r"line 4, .*divergent barrier.*thread \(32, 0, 0\) went past it",
    ),
    "a named barrier that never fills": ('asm volatile("bar.sync %0, 64;" : : "r"(1 + t / 32));', "32 of the 64"),
    "a mask that names lanes elsewhere": (
        "int v = t; if (t < 8)\nv = __shfl_down_sync(~0u, v, 1);\n__syncthreads(); y[t] = v;",
        "line 4, .*waits for lanes",
    ),
    "a lane outside its mask": ("y[t] = __shfl_sync(0xffff, t, 0);", r"line 3, thread \(16, 0, 0\).*not in the mask"),
    "misaligned": (
        "if (t < 9)\ny[t] = *(int*)((char*)y + 2 * t);",
        r"line 4, thread \(1, 0, 0\).*misaligned.*byte 2 of y",
    ),
    "a misaligned vector": ("if (t < 9) *(int4*)(y + t) = *(int4*)(y + 32);", "line 3, .*misaligned.*16 bytes"),
    "assert": ('printf("at %d\\n", t);\nassert(t != 37);', r"(?s)line 4, thread \(37, 0, 0\).*`t != 37` failed.*at 63"),
    "trap": ("if (t == 5)\n__trap();", r"line 4, thread \(5, 0, 0\).*trap instruction\.\n"),
    "freeing twice": ("void* volatile p = malloc(8); free(p);\nfree(p);", "line 4, .*free already"),
}


@pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
@pytest.mark.parametrize("name", FAULTS)
def test_faults_name_the_line_and_the_thread(name, debug):
    body, message = FAULTS[name]
    with pytest.raises(wb.DeviceFault) as caught:
        run(body, debug=debug)
    assert re.search(message, str(caught.value)), caught.value


T = np.arange(64)
CORRECT = {
    "its own cell": ("s[t] = t; s[t] += y[t]; y[t] = s[y[t]];", 2 * T),
    "syncwarp": ("s[t] = t; __syncwarp(); y[t] = s[t ^ 1];", T ^ 1),
    "syncwarp in halves": ("s[t] = t; __syncwarp(0xffffu << (t & 16)); y[t] = s[t ^ 1];", T ^ 1),
    "word by way of a third lane": ("s[t] = t; __syncwarp(0xffffu << (t & 16)); __syncwarp(0x55555555u << (t & 1)); "
                                    "y[t] = s[t ^ 17];", T ^ 17),
    "a struct's padding": ("struct P { double d; int i; }; __shared__ P p[64]; p[t].d = t; p[t].i = 2 * t; "
                           "__syncthreads(); if (t < 32) p[t] = p[t + 32]; __syncthreads(); y[t] = p[t].d + p[t].i;",
                           3 * (T | 32)),
    "one lane signals for its warp": (SIGNAL.format("__syncwarp();"), np.where(T < 32, 2 * T + 64, T)),
    "all write the same": ("s[y[t]] = 7; y[t] = s[y[t]] * (t > 0);", 7 * (T > 0)),
    "some raise a flag": ("s[t] = 0; __syncthreads(); if (t & 1) s[0] = 1; else if (t & 2) s[y[0]] = 1; "
                          "__syncthreads(); y[t] = s[0];", T * 0 + 1),
    "neighbouring bytes": ("((char*)s)[t] = t; __syncthreads(); y[t] = s[t / 4] >> t % 4 * 8 & 255;", T),
    "atomics": ("s[t] = 0; __syncthreads(); atomicAdd(s, 1); atomicMax(s + y[1], t); atomicAdd(s + y[0], 1); "
                "__syncthreads(); y[t] = s[0] + s[1];", T * 0 + 191),
    "a volatile warp": ("volatile int* v = s; v[t] = 1; __syncthreads(); if (t < 32) for (int g = 32; g; g /= 2) "
                        "v[t] += v[t + g]; __syncthreads(); y[t] = s[0];", T * 0 + 64),
    "a vector's unused tail": ("if (t < 3) s[t] = t + 1; __syncthreads(); int4 v = *(int4*)s; "
                               "y[t] = v.x + v.y + v.z;", T * 0 + 6),
    "an early return": ("if (t >= 40) return; s[t] = t; __syncthreads(); y[t] = s[39 - t];",
                        np.where(T < 40, 39 - T, T)),
    "an early return that writes": ("if (t >= 40) { y[t] = -1; return; } s[t] = t; __syncthreads(); y[t] = s[39 - t];",
                                    np.where(T < 40, 39 - T, -1)),
    "cp.async": (COPY + 'asm volatile("cp.async.wait_all;" : : : "memory"); __syncthreads(); y[t] = s[63 - t];',
                 63 - T),
}  # fmt: skip


@pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
@pytest.mark.parametrize("name", CORRECT)
def test_correct_code_raises_no_alarm(name, debug):
    body, expected = CORRECT[name]
    np.testing.assert_array_equal(run(body, grid=1, debug=debug), expected)


@pytest.mark.parametrize(
    ("body", "where"),
    [
        ("y[blockIdx.x * 40 + t] = 1;", ("y", 64, 64, (1, 0, 0), (24, 0, 0))),
        ("y[t] = y[t - 1];", ("y", -1, 64, (0, 0, 0), (0, 0, 0))),
        ("if (t == 9) atomicAdd(y + (1 << 30), 1);", ("y", 1 << 30, 64, (0, 0, 0), (9, 0, 0))),
        ("s[t + 1] = t; __syncthreads(); y[t] = s[y[1]];", ("s", 64, 64, (0, 0, 0), (63, 0, 0))),
        ("extern __shared__ int d[]; d[t] = t; __syncthreads(); y[t] = d[0];", ("d", 8, 8, (0, 0, 0), (8, 0, 0))),
        ("*(int*)(size_t)y[0] = 1;", (None, None, None, (0, 0, 0), (0, 0, 0))),
    ],
)
def test_out_of_bounds(body, where):
    with pytest.raises(wb.OutOfBoundsError) as caught:
        run(body, shared=32)
    error = caught.value
    assert (error.kernel, error.line) == ("k", 3)
    assert (error.argument, error.index, error.extent, error.block, error.thread) == where


def test_an_atomic_on_a_local_variable():
    with pytest.raises(wb.DeviceFault, match=r"line 3, .*atomic on a local variable"):
        run("int v[4] = {}; int* volatile p = v; atomicAdd(p, 1); y[t] = v[0];", debug=True)


def test_a_null_write_that_the_optimiser_made_a_trap():
    with pytest.raises(wb.DeviceFault, match=r"line 3, .*null pointer.*debug=True"):
        run("*(int*)0 = 1;")


def test_overrunning_a_local_array():
    with pytest.raises(wb.OutOfBoundsError, match=r"line 4: thread \(8, 0, 0\).*local"):
        run("int v[8]; for (int i = 0; i < 8; ++i) v[y[i]] = i;\ny[t] = v[t];")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y[t] = surf1Dread<int>(y[0], t);", r"line 3: the simulator cannot run suld\.b\.1d"),
        ('asm volatile("mov.u32 %0, %%pm0;" : "=r"(y[t]));', r"line 3: .*mov\.u32 \(%pm0\)"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(body, message):
    with pytest.raises(wb.UnsupportedError, match=message):
        run(body)


def test_an_unsupported_instruction_that_no_thread_reaches_is_harmless():
    assert run("y[t] = y[0] > 5 ? surf1Dread<int>(y[0], t) : 1;", grid=1).sum() == 64
