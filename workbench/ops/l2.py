"""Times the library's kernels on an array that stays in L2, beside a copy of that array.

One launch on such an array is over in a few microseconds, much of which go to starting it and draining the card. So a
CUDA graph runs many launches on several streams, where one's start hides behind another's work, and a time is the mean
of them all. They share their arrays, so what they leave there is no result: that is checked in a launch of its own.
"""

from __future__ import annotations

import dataclasses
import gc
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.compiler.model import Parameter
from workbench.measure.records import Origin, Timing
from workbench.measure.timing import origin_of, time_work
from workbench.ops import library
from workbench.ops.library import BuiltPass
from workbench.ops.operands import real_dtype
from workbench.ops.passes import Pass, Variant
from workbench.options import Options, adopting
from workbench.runtime import Kernel, backend_for, run_on_device
from workbench.runtime.backends.backend import Work
from workbench.runtime.interop import Blank

COPY = "copy"
EMPTY = "empty"  # A launch that does nothing: the least that any time can be.

_STREAMS, _ROUNDS = 8, 16
_THREADS, _VECTORS, _VECTOR_BYTES = 128, 4, 16
# Two arrays take a third of L2. From Ampere on, L2 has two halves, and a line that both use lies in each.
_SHARE_OF_L2 = 6

# By build. A kernel that a graph has captured is never unloaded, so the worker keeps one copy of each.
_kernels: dict[str, Kernel] = {}


def array_bytes(options: Options) -> int:
    """The largest power of two of which two arrays stay in this card's L2."""
    return 1 << (run_on_device(options, _l2_bytes) // _SHARE_OF_L2).bit_length() - 1


def _l2_bytes() -> int:
    import cupy

    return int(cupy.cuda.Device().attributes["L2CacheSize"])


def origin(options: Options) -> Origin:
    method = f"CUDA events, median, warm L2, the mean of {_STREAMS * _ROUNDS} launches on {_STREAMS} streams of a graph"
    return dataclasses.replace(origin_of(options), method=method)


def copy_pass(size: int) -> Pass:
    """Copies `size` bytes, rounded up to 16."""
    vectors = -(-size // _VECTOR_BYTES)
    variant = Variant("copy.cu", "copy_vectors", (("THREADS", _THREADS), ("VECTORS", _VECTORS)))
    return Pass(variant, max(-(-vectors // (_THREADS * _VECTORS)), 1), _THREADS, 0, (vectors,))


def time_paths(paths: Mapping[str, Sequence[BuiltPass]], x: Blank, y: Blank, options: Options) -> dict[str, Timing]:
    """The time of each path from `x` to `y`, of a `COPY` into `y`, and of an `EMPTY` launch."""
    yardsticks = {COPY: copy_pass(_size(y)), EMPTY: copy_pass(0)}
    rivals = {**paths, **{name: library.prepare([step], options) for name, step in yardsticks.items()}}
    # A kernel travels without its parameters, which would cost the worker a compile.
    parameters = {_key(step): step.kernel.parameters for steps in rivals.values() for step in steps}
    return run_on_device(options, _time_rivals, rivals, parameters, x, y, options, subject="Timing in L2")


def _size(array: Blank) -> int:
    return math.prod(array.shape) * array.dtype.itemsize


def _placed(array: Blank) -> tuple[Any, Any]:
    """On the card: as bytes that fill whole vectors, and as real numbers."""
    import cupy

    size = _size(array)
    content = np.zeros(1, np.uint8) if array.pattern is None else array.pattern.ravel().view(np.uint8)
    padded = np.tile(content, -(-(size + _VECTOR_BYTES) // content.size))[: size + -size % _VECTOR_BYTES]
    raw = cupy.asarray(padded)
    return raw, raw[:size].view(real_dtype(array.dtype))


def _key(step: BuiltPass) -> str:
    return step.kernel.module.build.key


def _kept(step: BuiltPass, parameters: tuple[Parameter, ...]) -> BuiltPass:
    kernel = _kernels.setdefault(_key(step), step.kernel)
    kernel.parameters = parameters
    return dataclasses.replace(step, kernel=kernel)


def _time_rivals(
    rivals: Mapping[str, Sequence[BuiltPass]],
    parameters: Mapping[str, tuple[Parameter, ...]],
    x: Blank,
    y: Blank,
    options: Options,
) -> dict[str, Timing]:
    hardware = backend_for(options).hardware
    assert hardware is not None
    (x_bytes, x_reals), (y_bytes, y_reals) = _placed(x), _placed(y)
    copied = x_bytes if _size(x) == _size(y) else _placed(y)[0]
    timings, runs = {}, _STREAMS * _ROUNDS
    # A launch that is watched waits for its kernel, which a graph cannot.
    with adopting(options.replace({"check_out_of_bound": False, "isolate": "never"})):
        for name, given in rivals.items():
            steps = [_kept(step, parameters[_key(step)]) for step in given]
            arrays = (copied, y_bytes) if name in (COPY, EMPTY) else (x_reals, y_reals)
            library.run(steps, *arrays)  # It loads the kernels, which a capture must not.
            whole = time_work(hardware, _graph(_overlapped(steps, *arrays)), l2="warm", limit=options.launch_timeout)
            timings[name] = Timing(whole.median / runs, whole.low / runs, whole.high / runs, whole.samples)
    return timings


def _overlapped(steps: Sequence[BuiltPass], x: Any, y: Any) -> Work:
    """Runs `steps` `_ROUNDS` times on each of `_STREAMS` streams, between two points of the current one."""
    import cupy

    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(_STREAMS)]

    def work() -> None:
        main = cupy.cuda.get_current_stream()
        start = main.record()
        for stream in streams:
            stream.wait_event(start)
            with stream:
                for _ in range(_ROUNDS):
                    library.run(steps, x, y)
            main.wait_event(stream.record())

    return work


def _graph(work: Work) -> Work:
    """The same as one CUDA graph, which starts kernels several times as fast as streams do."""
    import cupy

    collecting = gc.isenabled()
    gc.disable()  # To collect a module waits for the card, and that would spoil the capture.
    try:
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
    finally:
        if collecting:
            gc.enable()
    return lambda: graph.launch(cupy.cuda.get_current_stream())
