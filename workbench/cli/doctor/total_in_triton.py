"""The kernel of the Triton trial."""

import triton
import triton.language as tl


@triton.jit
def total(x, result):  # type: ignore[no-untyped-def]
    tl.store(result, tl.sum(tl.load(x + tl.arange(0, 32))))
