"""Calls a case's own `compare=` function."""

from __future__ import annotations

import functools
import sys
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LaunchError
from workbench.measure import tensors
from workbench.runtime.binding.dtypes import is_float
from workbench.runtime.interop import to_host

Compare = Callable[[Any, Any], Any]

_MOST_CHARACTERS = 500


def _is_torchs(function: Compare) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    return "torch" in sys.modules and (getattr(function, "__module__", None) or "").partition(".")[0] == "torch"


@np.errstate(all="ignore")
def _arguments(function: Compare, got: NDArray[Any], reference: NDArray[Any]) -> list[Any]:
    """Copies of one dtype, the result's: testing libraries refuse two, and choose their tolerance by it."""
    real = reference.dtype.kind != "c"
    rounds = got.dtype.kind == "c" or (is_float(got.dtype) and real)
    fits = rounds or (real and np.array_equal(reference.astype(got.dtype), reference))
    pair = [np.array(got, order="C"), np.array(reference, got.dtype if fits or got.dtype.names else None, order="C")]
    if isinstance(function, tensors.TakesTensors) or _is_torchs(function):
        return [tensors.from_host(each) for each in pair]
    # NumPy's own functions know only NumPy's own floats.
    foreign = is_float(got.dtype) and got.dtype.type.__module__ != "numpy"
    return [each.astype(np.float32) for each in pair] if foreign and fits else pair


def objection(name: str, function: Compare, got: NDArray[Any], reference: NDArray[Any]) -> str | None:
    """What `function` has against the result, on one line; None if it passes."""
    try:
        answer = function(*_arguments(function, got, reference))
    except AssertionError as error:
        return textwrap.shorten(str(error), _MOST_CHARACTERS, placeholder=" ...") or "it raised AssertionError"
    except Exception as error:
        raise LaunchError(f"Case: on {name}, compare raised {type(error).__name__}: {error}") from error
    if answer is None:
        return None
    if isinstance(answer, tuple) or (verdicts := to_host(answer)).dtype != np.bool_:
        raise LaunchError(
            f"Case: compare returned {answer!r:.60}. It must return True or None to pass, and return False or raise "
            "AssertionError to fail."
        )
    return None if verdicts.all() else "it returned False"
