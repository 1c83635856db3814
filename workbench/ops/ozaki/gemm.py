"""`wb.ozaki_gemm`: checks the arguments, and runs the product where its arrays are."""

from __future__ import annotations

import functools
import traceback
import warnings
from typing import Any

import numpy as np

from workbench.errors import LaunchError, OptionError
from workbench.ops import library, operands
from workbench.ops.operands import Workspace, overlap, view_of
from workbench.ops.ozaki import cublas, kernels, launchers, product, repeats
from workbench.ops.ozaki.accuracy import Choice
from workbench.ops.ozaki.kernels import Kernels
from workbench.ops.ozaki.launchers import CheckedLauncher, PackedKernels, PackedLauncher
from workbench.ops.ozaki.moduli import COUNTS
from workbench.ops.ozaki.product import Product
from workbench.ops.ozaki.schedule import Lines
from workbench.options import Options
from workbench.runtime import ArrayView, run_on_device
from workbench.runtime.backends import backend_for, runnable_on

_NAME = "ozaki_gemm"
_FLOAT64 = np.dtype(np.float64)
_NOTHING_TO_DO = Choice(COUNTS[0], exact=True)

_targeting = functools.lru_cache(maxsize=32)(library.targeting)  # It takes longer than a small product.


class NativeFallbackWarning(RuntimeWarning):
    """`ozaki_gemm` multiplied in native FP64, since INT8 tensor cores could not give the right answer."""


def ozaki_gemm(a: Any, b: Any, *, moduli: int | str = "auto", out: Any = None, stream: Any = None) -> Any:
    """`a @ b` for float64 matrices of any shape and strides, computed on INT8 tensor cores.

    Args:
        a: An (m, k) array, on the host or a GPU.
        b: A (k, n) array in the same place.
        moduli: 2 to 20. Each costs one INT8 product and keeps about 4 more bits of each factor. `"auto"` takes the
            fewest for which every entry is within `(4 sqrt(k) + 1) 2**-53 (|a| @ |b|)` of the truth. Where 20 cannot
            promise that, or there is a NaN or an infinity, native FP64 is used, with a `NativeFallbackWarning`.
        out: An (m, n) array for the result. It may overlap a factor.
        stream: A CUDA stream or its handle. By default, the current stream of the library that owns `a`.

    Returns:
        `out`, or a new array of the same kind as `a`. On a GPU the call waits for one pass over the factors, and
        not for the product.

    Raises:
        LaunchError: An array does not suit, or memory ran out.
        OptionError: `moduli` is out of range.

    Example:
        >>> wb.ozaki_gemm([[1.0, 2.0]], [[3.0], [4.0]]).tolist()
        [[11.0]]
    """
    count = _checked_moduli(moduli)
    if (result := repeats.take(a, b, count, out, stream)) is not None:
        return result
    try:
        result, choice = _gemm(a, b, count, out, stream)
    except LaunchError as error:
        # A notebook keeps the last traceback, whose frames would keep the GPU memory taken so far.
        for raised in filter(None, (error, error.__context__)):
            traceback.clear_frames(raised.__traceback__)
        raise
    if choice.reason:
        warnings.warn(f"{_NAME} used native FP64, because {choice.reason}.", NativeFallbackWarning, stacklevel=2)
    return result


def _gemm(a: Any, b: Any, count: int | None, out: Any, stream: Any) -> tuple[Any, Choice]:
    left, right = _checked_factors(a, b)
    shape = left.shape[0], right.shape[1]
    given = None if out is None else operands.view_output(_NAME, out, shape, _FLOAT64)
    if given is not None and given.device != left.device:
        raise LaunchError(f"{_NAME}: a is on {operands.place_of(left)}, and out on {operands.place_of(given)}.")
    with Workspace(_NAME, [left, right] if given is None else [left, right, given], stream, given) as space:
        result = given or space.empty(shape, _FLOAT64, like=left)
        choice = _run(space, left, right, count, result)
    return out if given is not None else left.library.wrap(result.owner, a, space.stream), choice


def choose_moduli(a: Any, b: Any, *, moduli: int | str = "auto", stream: Any = None) -> Choice:
    """What `ozaki_gemm` would do with these arguments. It reads them once, and multiplies nothing.

    Args:
        a, b, moduli, stream: As for `ozaki_gemm`.

    Returns:
        A `Choice`: how many `moduli` and whether the product is `exact`; or None, and the `reason` for native FP64.

    Raises:
        LaunchError, OptionError: As `ozaki_gemm` does.

    Example:
        >>> choice = choose_moduli([[1.0, 2.0]], [[3.0], [4.0]])
        >>> choice.moduli, choice.exact
        (2, True)
    """
    count, (left, right) = _checked_moduli(moduli), _checked_factors(a, b)
    with Workspace(_NAME, [left, right], stream) as space:
        return _run(space, left, right, count, None)


def _checked_moduli(moduli: Any) -> int | None:
    if isinstance(moduli, str) and moduli == "auto":
        return None
    if not isinstance(moduli, int | np.integer) or moduli not in COUNTS:
        raise OptionError(
            f"{_NAME}: moduli must be 'auto' or a whole number from {COUNTS[0]} to {COUNTS[-1]}; got {moduli!r}."
        )
    return int(moduli)


def _checked_factors(a: Any, b: Any) -> tuple[ArrayView, ArrayView]:
    left, right = operands.view_input(_NAME, "a", a), operands.view_input(_NAME, "b", b)
    for name, view in (("a", left), ("b", right)):
        if view.dtype != _FLOAT64:
            fix = view.library.how_to_convert(name, _FLOAT64)
            hint = "Multiply real and imaginary parts apart." if view.dtype.kind == "c" else f"Pass {fix}."
            raise LaunchError(f"{_NAME}: {name} is {view.dtype}, and must be float64. {hint}")
        if len(view.shape) != 2:
            vector = f" For a vector, pass {'a[None, :]' if name == 'a' else 'b[:, None]'}."
            hint = vector if len(view.shape) == 1 else ""
            raise LaunchError(f"{_NAME}: {name} must be a matrix, and has shape {view.shape}.{hint}")
    if left.shape[1] != right.shape[0]:
        raise LaunchError(
            f"{_NAME}: a {left.shape} has {left.shape[1]} columns, and b {right.shape} has {right.shape[0]} rows."
        )
    if left.device != right.device:
        raise LaunchError(f"{_NAME}: a is on {operands.place_of(left)}, and b on {operands.place_of(right)}.")
    return left, right


def _run(space: Workspace, a: ArrayView, b: ArrayView, count: int | None, result: ArrayView | None) -> Choice:
    """With no `result`, only chooses."""
    if not a.size or not b.size:
        if result is not None and result.size:
            with space.current():
                operands.array_of(result).fill(0)
        return _NOTHING_TO_DO
    options = _targeting(library.options_in_force(), space.device)
    backend = runnable_on(options, options.arch)
    if space.device is not None and backend.hardware:
        built = kernels.built(options)
        return _multiply(space, built, launchers.packed(built, space.device), a, b, count, result)

    # Host arrays travel to the device worker once, as copies, and so do device arrays under device="sim".
    backend.announce(options)
    with space.current() as xp:
        factors = [np.require(x, requirements="A") if xp is np else x.get() for x in map(operands.array_of, (a, b))]
    arguments = kernels.built(options), options, *factors, count, result is not None
    choice, on_host = run_on_device(options, _multiply_copies, *arguments, subject=_NAME)
    if result is not None:
        with space.current() as xp:
            operands.array_of(result)[...] = xp.asarray(on_host)
    return choice


def _multiply_copies(
    built: Kernels, options: Options, a: Any, b: Any, count: int | None, wanted: bool
) -> tuple[Choice, Any]:
    if backend_for(options).hardware:
        import cupy

        a, b = cupy.asarray(a), cupy.asarray(b)
    left, right = view_of(a), view_of(b)
    with Workspace(_NAME, [left, right], None) as space:
        result = space.empty((len(a), b.shape[1]), _FLOAT64) if wanted else None
        choice = _multiply(space, built, None, left, right, count, result)
    if result is None:
        return choice, None
    return choice, result.owner if space.device is None else result.owner.get()


def _multiply(
    space: Workspace,
    built: Kernels,
    bare: PackedKernels | None,
    a: ArrayView,
    b: ArrayView,
    count: int | None,
    result: ArrayView | None,
) -> Choice:
    """On arrays that are not empty and are where the kernels run. With no `result`, only chooses."""
    if not all(_aligned(view) for view in (a, b, result or a)):
        raise LaunchError(f"{_NAME}: the elements of an array on the GPU must start on multiples of 8 bytes.")
    overlaps = result and (overlap(result, a) or overlap(result, b))
    work = space.empty((a.shape[0], b.shape[1]), _FLOAT64) if overlaps else result
    plan = _planned(built, a, b, work, count)
    with space.current() as xp, cublas.explained(_NAME):
        launcher = PackedLauncher(bare, space.stream or 0) if bare else CheckedLauncher(built, xp, (a, b, work or a))
        choice = plan.run(launcher, a.bounds[0], b.bounds[0], work.bounds[0] if work else None)
        if work and choice.moduli is None:
            with np.errstate(all="ignore"):
                xp.matmul(operands.array_of(a), operands.array_of(b), out=operands.array_of(work))
    if result and work and overlaps:
        space.copy(result, work)
    elif result and bare and choice.moduli:
        repeats.add(plan, bare, a, b, result, count)
    return choice


def _planned(built: Kernels, a: ArrayView, b: ArrayView, c: ArrayView | None, count: int | None) -> Product:
    rows, columns = Lines.rows_of(a), Lines.rows_of(b).transposed()
    return product.planned(built.target, rows, columns, Lines.rows_of(c) if c else None, count)


def _aligned(view: ArrayView) -> bool:
    steps = (stride for length, stride in zip(view.shape, view.strides, strict=True) if length > 1)
    return all(offset % 8 == 0 for offset in (view.address, *steps))
