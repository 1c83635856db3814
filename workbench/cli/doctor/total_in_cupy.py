"""The kernel of the CuPy trial."""

from typing import Any

from cupyx import jit


@jit.rawkernel()  # type: ignore[untyped-decorator]
def total(x: Any, result: Any) -> None:
    jit.atomic_add(result, 0, x[jit.threadIdx.x])
