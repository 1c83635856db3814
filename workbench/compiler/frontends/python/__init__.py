"""Python kernels, built by CuPy's `rawkernel` and Numba's `cuda.jit`.

The caller's process only records a kernel, as a `Script`. Both compilers run in a worker, where they can be told
of a GPU that is not there; their private names appear in `cupy_adapter` and `numba_adapter` alone.
"""
