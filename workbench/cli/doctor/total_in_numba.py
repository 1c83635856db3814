"""The kernel of the Numba trial."""

from typing import Any

from numba import cuda


@cuda.jit  # type: ignore[untyped-decorator]
def total(x: Any, result: Any) -> None:
    cuda.atomic.add(result, 0, x[cuda.threadIdx.x])
