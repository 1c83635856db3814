"""`wb.fwt`: the fast Walsh-Hadamard transform."""

from __future__ import annotations

from typing import Any

from workbench.ops.transform import apply
from workbench.runtime.interop.watchers import is_watched


def fwt(
    x: Any,
    *,
    path: str = "auto",
    scale: float = 1.0,
    axis: int = -1,
    out: Any = None,
    stream: Any = None,
    factor: Any = None,
    signs: Any = None,
    order: str = "natural",
    inverse: bool = False,
) -> Any:
    """The Walsh-Hadamard transform `scale * H @ (signs * x)` along `axis`, where H is `wb.hadamard(length)`.

    On PyTorch's tensors it has derivatives in `x`, and works under `torch.compile`, `torch.vmap` and CUDA graphs.

    Args:
        x: A float16, bfloat16, float32, float64, complex64 or complex128 array, on the host or a GPU.
        path: `"fwt"` for butterflies, `"tc"` for tensor cores, or `"auto"` for the faster. Turing has no
            tensor cores for bfloat16, so there `"tc"` gives way to `"fwt"`, with a warning.
        scale: Applied before rounding. `length**-0.5` makes the transform orthonormal.
        axis: Its length is 2**m or K * 2**m, where K is a multiple of 4 up to 172, and at most 2**30.
        out: An array like `x` for the result. `out=x` works in place.
        stream: A CUDA stream or its handle. By default, the current stream of the library that owns `x`.
        factor: A K x K matrix of +1 and -1, with K up to 256, for a length K * 2**m. H is then
            `kron(factor, wb.hadamard(2**m))`.
        signs: A vector of +1 and -1, as long as the axis. It is cheapest beside `x`, and of the same dtype.
        order: That of the results, for a power of two: `"natural"` (Sylvester's), `"sequency"` (Walsh's, by the
            number of sign changes) or `"dyadic"` (Paley's).
        inverse: Undoes the call that has the same other arguments.

    Returns:
        `out`, or a new array of the kind, shape and dtype of `x`. On a GPU, nothing waits for it.

    Raises:
        LaunchError: An array, `axis` or `scale` does not suit, or memory ran out.
        OptionError: `path` or `order` is unknown.

    Example:
        >>> wb.fwt([1.0, 2.0, 3.0, 4.0]).tolist()
        [10.0, -2.0, -4.0, 0.0]
        >>> wb.fwt([10.0, -4.0, 0.0, -2.0], order="sequency", inverse=True).tolist()
        [1.0, 2.0, 3.0, 4.0]
    """
    if hasattr(x, "__torch_function__") and is_watched(x):  # Some versions of Dynamo fail on `sys.modules`.
        from workbench.ops import torch_fwt

        return torch_fwt.watched(x, out, stream, factor, signs, axis, scale, path, order, inverse)
    return apply(x, out, stream, factor, signs, axis, scale, path, order, inverse)
