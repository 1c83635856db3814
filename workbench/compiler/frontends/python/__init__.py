"""Python kernels. Each kernel compiler is a `Dialect` in a folder of its own, and one cell may use several.

The caller's process only records a kernel, as a `Script`. The compilers run in a worker, where they can be told of
a GPU that is not there; their private names appear in their `_adapter` modules alone.
"""
