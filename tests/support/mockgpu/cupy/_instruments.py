"""`cupy.RawModule`, for the kernels that measuring itself launches. Simulating them would take minutes, so each has
a model: the layout of its parameters, and a function that has its effect and returns its seconds."""

import functools
import math
import re
import struct

from tests.support.mockgpu import card, driver
from tests.support.mockgpu.status import Status

from . import cuda
from ._arrays import ndarray


def _hold(code, context, threads, cycles):
    return cycles / card.CYCLES_PER_SECOND


def _flush_l2(code, context, threads, scratch, count):
    driver.memory.bytes_at(scratch, 16 * count)
    return card.kernel_seconds(threads, context.l2.touch(scratch, 16 * count))


def _fma(dtype, lanes, code, context, threads, sink, scale, rounds):
    chains = int(re.search(r"CHAINS = (\d+)", code)[1])
    return 2 * lanes * chains * rounds * threads / card.FLOPS[dtype]


_MODELS = {
    "hold": ("<q", _hold),
    "flush_l2": ("<QI", _flush_l2),
    "fma_float16": ("<Qfi", functools.partial(_fma, "float16", 2)),
    "fma_float32": ("<Qfi", functools.partial(_fma, "float32", 1)),
    "fma_float64": ("<Qfi", functools.partial(_fma, "float64", 1)),
}


def _packed(argument):
    return struct.pack("<Q", argument.data.ptr) if isinstance(argument, ndarray) else argument.tobytes()


class RawModule:
    def __init__(self, *, code, options=()):
        self._code = code

    def get_function(self, name):
        if f"__global__ void {name}(" not in self._code:
            raise cuda.driver.CUDADriverError(Status.NOT_FOUND)
        if name not in _MODELS:
            raise NotImplementedError(f"The stand-in for CuPy has no model of the kernel {name}.")
        layout, model = _MODELS[name]

        def launch(grid, block, arguments):
            values = struct.unpack(layout, b"".join(map(_packed, arguments)))
            context = driver.contexts[cuda.runtime.getDevice()]
            run = functools.partial(model, self._code, context, math.prod(grid) * math.prod(block), *values)
            cuda.runtime.queue_kernel(cuda.get_current_stream().ptr, run)

        return launch
