"""`wb.fwt` as PyTorch's users call it: model widths, small calls and a few long rows. Each result is checked first.

python -m benchmarks.fwt_calls

If the `fast_hadamard_transform` package is installed, its small call is timed too.
"""

import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

import torch

import workbench as wb
from benchmarks.clock import back_to_back

WIDTHS = {3072: 12, 5120: 20, 14336: 28, 28672: 28, 11008: 172, 13824: 108}  # With the order of the factor.
BOUND = {torch.bfloat16: 3.4e-3, torch.float16: 5.2e-4, torch.float32: 2e-7}
CALLS_IN_GRAPH = 50

timed = functools.partial(back_to_back, torch.cuda.synchronize)


def error(y: torch.Tensor, x: torch.Tensor, order: int = 1) -> float:
    """Of the last rows of an orthonormal transform, against products in float64."""
    length = x.shape[-1]
    wanted, done = x[-4:].double(), 1
    while done < length:
        size = min(length // order // done, 32) if done < length // order else order
        wanted = torch.tensor(wb.hadamard(size)).to(wanted) @ wanted.reshape(-1, size, done)
        done *= size
    wanted = wanted.reshape(-1, length) * length**-0.5
    found = float((y[-4:] - wanted).norm() / wanted.norm())
    if not found < BOUND[x.dtype]:
        sys.exit(f"The result for {tuple(x.shape)} is wrong: its error is {found:.1e}.")
    return found


def orthonormal(x: torch.Tensor, **keywords: Any) -> Callable[[], torch.Tensor]:
    scale = x.shape[-1] ** -0.5
    return functools.partial(wb.fwt, x, scale=scale, **keywords)


def widths(dtype: torch.dtype) -> None:
    print(f"\n{dtype}, 1 GiB: whole calls over x.clone()\n width  clone, µs    auto     fwt   signs  inverse    error")
    for width, order in WIDTHS.items():
        x = torch.randn((1 << 30) // (width * dtype.itemsize), width, device="cuda", dtype=dtype)
        signs = 1 - 2 * torch.randint_like(x[0], 2)
        calls = [orthonormal(x), orthonormal(x, path="fwt"), orthonormal(x, signs=signs)]
        calls.append(orthonormal(calls[2](), signs=signs, inverse=True))
        found, _, _ = error(calls[0](), x, order), error(calls[1](), x, order), error(calls[2](), x * signs, order)
        if not (calls[3]() - x).norm() < 2 * BOUND[dtype] * x.norm():
            sys.exit(f"The inverse for {width} is wrong.")
        copy, *times = timed(x.clone, *calls)
        print(f"{width:6}{copy * 1e6:11.0f}", *(f"{each / copy:7.2f}" for each in times), f"{found:9.1e}")


def orders(dtype: torch.dtype) -> None:
    print(f"\n{dtype}, 1 GiB: whole calls over x.clone()\n  length natural sequency")
    for length in (256, 4096, 1 << 15, 1 << 18):
        x = torch.randn((1 << 30) // (length * dtype.itemsize), length, device="cuda", dtype=dtype)
        natural, sequency = orthonormal(x), orthonormal(x, order="sequency")
        error(natural(), x)
        gray = (index := torch.arange(length, device="cuda")) ^ index >> 1
        bits = length.bit_length() - 1
        y = torch.empty_like(x[-4:])
        y[:, sum((gray >> bit & 1) << (bits - 1 - bit) for bit in range(bits))] = sequency()[-4:]
        error(y, x)
        copy, *times = timed(x.clone, natural, sequency)
        print(f"{length:8}", *(f"{each / copy:7.2f}" for each in times))


def small_calls() -> None:
    x = torch.randn(16, 4096, device="cuda", dtype=torch.float16)
    learnt, ones = x.clone().requires_grad_(), torch.ones_like(x[0])
    calls = {
        "wb.fwt": orthonormal(x),
        "with out=": orthonormal(x, out=torch.empty_like(x)),
        "with signs=": orthonormal(x, signs=ones),
        "recording a gradient": orthonormal(learnt),
    }
    if importlib.util.find_spec("fast_hadamard_transform"):
        from fast_hadamard_transform import hadamard_transform

        calls["fast_hadamard_transform"] = functools.partial(hadamard_transform, x, 1 / 64)
        calls["the same, recording a gradient"] = functools.partial(hadamard_transform, learnt, 1 / 64)
    for call in calls.values():
        call()  # So that the call that is checked is a repeated one.
        error(call().detach(), x)
    neg, *times = timed(functools.partial(torch.neg, x), *calls.values())
    print(f"\nfloat16, 16 x 4096: whole calls, in µs and over torch.neg's {neg * 1e6:.1f}")
    for name, each in zip(calls, times, strict=True):
        print(f"{name:32}{each * 1e6:7.1f}{each / neg:7.2f}")


def replay_of(*works: Callable[[], object]) -> Callable[[], None]:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for work in works * CALLS_IN_GRAPH:
            work()
    return graph.replay


def long_rows() -> None:
    print("\nDevice time in a CUDA graph, in µs and over torch.neg's. Last, what a call adds between two torch.neg.")
    for dtype in (torch.float16, torch.float32):
        for rows, bits in ((128, 12), (8, 15), (1, 18), (1, 20)):
            x = torch.randn(rows, 1 << bits, device="cuda", dtype=dtype)
            y = torch.empty_like(x)
            neg, call = functools.partial(torch.neg, x, out=y), orthonormal(x, out=y)
            call()
            replays = replay_of(neg), replay_of(call), replay_of(neg, call)
            replays[2]()
            found = error(y, x)
            floor, ours, both = (each / CALLS_IN_GRAPH * 1e6 for each in timed(*replays))
            ratios = f"{ours:7.2f}{floor:7.2f}{ours / floor:7.2f}{both / floor - 1:7.2f}"
            print(f"{dtype!s:14}{rows:4} x 2^{bits}{ratios}{found:9.1e}")


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs an NVIDIA GPU.")
    print(torch.cuda.get_device_name(), "and PyTorch", torch.__version__)
    small_calls()
    long_rows()
    for dtype in (torch.bfloat16, torch.float32):
        widths(dtype)
        orders(dtype)


if __name__ == "__main__":
    main()
