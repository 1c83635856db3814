"""The INT8 products by cuBLAS, through CuPy's binding and on its current stream."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from workbench.errors import LaunchError
from workbench.ops.ozaki.blocks import Block

# From library_types.h and cublas_api.h. CuPy does not name them all.
_INT8, _INT32, _COMPUTE_INT32, _DEFAULT_ALGORITHM = 3, 10, 72, -1

_ONE, _ZERO = np.ones(1, np.int32), np.zeros(1, np.int32)


@contextlib.contextmanager
def explained(subject: str) -> Iterator[None]:
    """Turns a failure of cuBLAS's into our error."""
    try:
        yield
    except RuntimeError as error:
        if type(error).__name__ != "CUBLASError":  # By name, since importing it would load the library.
            raise
        raise LaunchError(f"{subject}: cuBLAS failed with {error}.") from None


def multiply(a: int, b: int, size: Block, count: int, products: int) -> None:
    """For each of `count` moduli: products[m, n] = a[m, k] b[n, k]^T, all in C order at these addresses."""
    import cupy
    from cupy_backends.cuda.libs import cublas

    m, n, k = size.m, size.n, size.k
    handle = cupy.cuda.device.get_cublas_handle()
    # To cuBLAS, whose matrices are in Fortran order, this is b^T a: the one layout with fast INT8 kernels.
    shape = cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, n, m, k
    for i in range(count):
        left, right = (b + i * n * k, _INT8, k), (a + i * m * k, _INT8, k)
        result = products + 4 * i * m * n, _INT32, n
        operands = _ONE.ctypes.data, *left, *right, _ZERO.ctypes.data, *result
        cublas.gemmEx(handle, *shape, *operands, _COMPUTE_INT32, _DEFAULT_ALGORITHM)
