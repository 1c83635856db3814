"""Repeated products on device arrays: bare launches, the summary in pinned memory, and the guess of the moduli."""

import threading

import numpy as np
import pytest

import workbench as wb
from tests.support.products import normal, share_of_bound, spread, whole
from workbench.ops.ozaki import NativeFallbackWarning, gemm, launchers, product, repeats

pytestmark = [pytest.mark.mockgpu, pytest.mark.filterwarnings("error::workbench.ops.ozaki.NativeFallbackWarning")]

A, B = whole(5, 40, largest=9), whole(40, 5, largest=9)


@pytest.fixture
def events(monkeypatch):
    """The bare launches by name, the host's waits, and each use of the checked path."""
    seen, launcher = [], launchers.PackedLauncher
    launch, summarize, checked = launcher.launch, launcher.summarize, gemm._gemm

    def logged(event, function):
        return lambda *arguments: (seen.append(event or arguments[1]), function(*arguments))[1]

    monkeypatch.setattr(launcher, "launch", logged(None, launch))
    monkeypatch.setattr(launcher, "summarize", lambda *arguments: logged("wait", summarize(*arguments)))
    monkeypatch.setattr(gemm, "_gemm", logged("checks", checked))
    product.planned.cache_clear()
    repeats._known.clear()
    return seen


@pytest.fixture
def steady(cp, events):
    """Device arrays whose product has been made twice, so that the next call guesses."""
    a, b = cp.asarray(A), cp.asarray(B)
    for _ in range(2):
        assert np.array_equal(wb.ozaki_gemm(a, b).get(), A @ B)
    assert events == ["checks", *["survey", "summarize", "wait", "split", "multiply", "rebuild"] * 2]
    events.clear()
    return a, b


def test_a_right_guess_splits_while_the_host_waits(cp, events, steady):
    # The same norms, and so the same choice, from other numbers.
    c = wb.ozaki_gemm(cp.asarray(A[::-1]), cp.asarray(-B))
    assert np.array_equal(c.get(), A[::-1] @ -B)
    assert events == ["survey", "summarize", "split", "wait", "multiply", "rebuild"]


def test_a_wrong_guess_is_dropped_and_not_made_again(cp, events, steady):
    a, b = spread(5, 40, bits=4), normal(40, 5)
    assert share_of_bound(wb.ozaki_gemm(cp.asarray(a), cp.asarray(b)).get(), a, b) <= 1
    assert events[:5] == ["survey", "summarize", "split", "wait", "split"]
    events.clear()
    assert np.array_equal(wb.ozaki_gemm(*steady).get(), A @ B)
    assert events[:4] == ["survey", "summarize", "wait", "split"]


def test_a_guess_that_finds_no_memory_is_not_an_error(cp, events, steady, monkeypatch):
    alloc = cp.cuda.alloc

    def short_at_first(size):
        if events[-1:] == ["summarize"]:
            raise cp.cuda.memory.OutOfMemoryError
        return alloc(size)

    monkeypatch.setattr(cp.cuda, "alloc", short_at_first)
    assert np.array_equal(wb.ozaki_gemm(*steady).get(), A @ B)
    assert events == ["survey", "summarize", "wait", "split", "multiply", "rebuild"]


def test_a_repeated_call_still_falls_back_and_warns(cp, steady, monkeypatch):
    monkeypatch.setattr(cp, "matmul", lambda a, b, out: cp.apply(np.matmul, a, b, out=out), raising=False)
    a = A.copy()
    a[1, 2] = np.nan
    with pytest.warns(NativeFallbackWarning, match="a holds a NaN") as caught:
        c = wb.ozaki_gemm(cp.asarray(a), steady[1])
    assert [each.filename for each in caught] == [__file__]
    assert np.array_equal(c.get(), a @ B, equal_nan=True)


def test_other_strides_dtypes_and_an_overlapping_out_take_the_checked_path(cp, events, steady):
    a, b = steady
    with pytest.raises(wb.LaunchError, match="b is float32"):
        wb.ozaki_gemm(a, b.astype(np.float32))
    wb.ozaki_gemm(a, b)
    with pytest.raises(wb.LaunchError, match=r"out must be float64 of shape \(5, 5\)"):
        wb.ozaki_gemm(a, b, out=cp.zeros((5, 6)))
    wb.ozaki_gemm(a, b)
    assert np.array_equal(wb.ozaki_gemm(b.T, a.T).get(), B.T @ A.T)
    wb.ozaki_gemm(a, b)
    events.clear()
    out = a.reshape(-1)[175:].reshape(5, 5)
    assert np.array_equal(wb.ozaki_gemm(a, b, out=out).get(), A @ B)
    assert events[0] == "checks"


def test_a_new_result_is_dense_after_a_strided_out(cp, events):
    a, b, memory = cp.asarray(A), cp.asarray(B)[::-1], cp.zeros((5, 10))
    for _ in range(2):
        memory.fill(0)
        wb.ozaki_gemm(a, b, out=memory[::-1, ::2])
    assert events.count("checks") == 1
    assert np.array_equal(memory.get()[::-1, ::2], A @ B[::-1])
    assert np.array_equal(wb.ozaki_gemm(a, b).get(), A @ B[::-1])


def test_a_repeated_call_is_ordered_on_the_callers_stream(cp, events, steady):
    (a, b), out, stream = steady, cp.zeros((5, 5)), cp.cuda.Stream(non_blocking=True)
    cp.cuda.Device().synchronize()
    with stream:
        a += 1
    wb.ozaki_gemm(a, b, out=out, stream=stream)
    with stream:
        assert np.array_equal(out.get(), (A + 1) @ B)
    assert "checks" not in events


def test_a_thread_with_no_context_can_repeat_a_product(steady):
    results = []
    thread = threading.Thread(target=lambda: results.append(wb.ozaki_gemm(*steady).get()))
    thread.start()
    thread.join()
    assert np.array_equal(results[0], A @ B)


def test_options_that_watch_launches_end_the_bare_ones(events, steady):
    with wb.using(isolate="always"):
        assert np.array_equal(wb.ozaki_gemm(*steady).get(), A @ B)
    assert events == ["checks"]
