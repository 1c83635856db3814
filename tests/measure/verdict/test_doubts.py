"""Faults that look like rounding, and rounding that looks like a fault."""

import ml_dtypes
import numpy as np
import pytest

import workbench as wb

BF16 = ml_dtypes.bfloat16
HEAD = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n"


def check(parameters, body, arguments, expected, threads=None, **more):
    module = wb.compile(f"{HEAD}__global__ void k({parameters}) {{ int i = blockIdx.x * 32 + threadIdx.x; {body} }}")
    threads = threads or np.size(expected)
    shape = {"grid": wb.cdiv(threads, 32), "block": min(threads, 32)}
    return wb.check(module, wb.Case(arguments, **shape, expect={"y": expected}, **more))


@pytest.mark.parametrize("rate", [0.01, 0.001])
def test_a_small_update_that_is_left_out_in_bfloat16(rate, device):
    w, g = (np.random.default_rng(0).standard_normal((2, 4096)) * [[1], [rate]]).astype(BF16)
    signature, expected = "__nv_bfloat16* y, const __nv_bfloat16* g", w.astype(float) - g.astype(float)
    assert check(signature, "y[i] -= g[i];", (w, g), expected)
    assert "still have their values" in str(check(signature, "", (w, g), expected).mismatch)


def test_a_residual_that_is_left_out_is_told_from_bfloat16_arithmetic(device):
    x, r = np.random.default_rng(0).standard_normal((2, 1 << 16)).astype(BF16)
    signature = "const __nv_bfloat16* x, const __nv_bfloat16* r, __nv_bfloat16* y"
    arguments, x, r = (x, r, wb.out(x.shape, BF16)), x.astype(float), r.astype(float)
    twice_rounded = "y[i] = fmaxf(float(__nv_bfloat16(0.7f * float(x[i]))) + float(r[i]), 0);"
    assert check(signature, twice_rounded, arguments, np.maximum(0.7 * x + r, 0))
    assert not check(signature, "y[i] = x[i];", arguments, x + r / 100)


def test_a_missing_bias_as_small_as_a_16_bit_sums_rounding_is_never_plain_ok(device):
    a, b = np.random.default_rng(0).standard_normal((2, 32, 256)).astype(np.float16)
    bias = np.linspace(-0.05, 0.05, 32)
    body = "float s = 0; for (int j = 0; j < 256; ++j) s += float(a[i / 32 * 256 + j]) * float(b[i % 32 * 256 + j]);"
    arguments = "const __half* a, const __half* b, __half* y", f"{body} y[i] = s;", (a, b, wb.out((32, 32), a.dtype))
    product = a.astype(float) @ b.T.astype(float)
    assert (found := check(*arguments, product)).ok
    assert not found.warnings
    found = check(*arguments, product + bias)
    assert not found.ok or "look for a missing term" in found.warnings[0]


def test_an_index_that_is_held_as_a_float_does_not_cancel():
    x = np.random.default_rng(0).random(4096, np.float32)
    body = "int best = 0; for (int j = 0; j < 4096; ++j) if (x[j] > x[best]) best = j; *y = best + 1;"
    assert not check("const float* x, float* y", body, (x, wb.out(1, x.dtype)), x.argmax())


def test_a_sum_near_zero_passes_and_says_how():
    x = np.random.default_rng(0).standard_normal(512)
    x = (x - x.mean()).astype(np.float32)
    body = "float s = 0; for (int j = 0; j < 512; ++j) s += x[j]; *y = s;"
    found = check("const float* x, float* y", body, (x, wb.out(1, x.dtype)), x.sum(dtype=float))
    assert found.ok
    assert "far larger than any of its elements" in found.warnings[0]


def test_the_rounding_of_a_scalar_argument_is_no_fault(device):
    arguments, expected = (wb.out(2048, np.float32), 0.99), 0.99 ** np.arange(2048)
    assert check("float* y, float r", "y[i] = powf(r, i);", arguments, expected)
    assert not check("float* y, float r", "y[i] = powf(r, i + (i > 1500));", arguments, expected)


def test_a_formula_that_loses_its_small_results_fails_with_the_way_out():
    x = np.random.default_rng(0).normal(0, 4, 4096).astype(np.float16)
    exact = 1 / (2 + 2 * np.cosh(x.astype(float)))
    body = "float s = __half(1 / (1 + expf(-float(x[i])))); y[i] = s * (1 - s);"
    arguments = "const __half* x, __half* y", body, (x, wb.out(x.shape, x.dtype)), exact
    assert "rtol=0.002 judges by the largest" in str(check(*arguments).mismatch)
    assert check(*arguments, rtol=0.002)


def test_a_kernel_that_never_ends_on_moved_inputs_keeps_its_verdict():
    wb.init(device="sim", launch_timeout=3600)
    x = np.append(np.logspace(-6, -1, 63), 1).astype(np.float32)
    body = "while (x[63] != 1); y[i] = 1 - cosf(x[i]);"
    arguments, exact = (x, wb.out(64, x.dtype)), 2 * np.sin(x.astype(float) / 2) ** 2
    found = check("volatile float* x, float* y", body, arguments, exact, atol=1e-6)
    assert found.ok
    assert "did not finish on slightly different inputs" in found.warnings[0]
