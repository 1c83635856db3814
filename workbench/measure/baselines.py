"""A baseline: host code that is run on a job's arrays, and may return its results in place of writing them."""

from __future__ import annotations

import contextlib
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from workbench.compiler.frontends.python.capture import is_installed
from workbench.compiler.toolchain.toolkit import stamp
from workbench.errors import LaunchError
from workbench.measure import tensors
from workbench.measure.conform import conform, fits
from workbench.measure.verdict.tolerance import finfo
from workbench.options import Options
from workbench.runtime import view_array
from workbench.runtime.backends.backend import Hardware, HardwareSession
from workbench.runtime.binding.dtypes import is_float
from workbench.runtime.dispatch import device_worker
from workbench.runtime.interop import to_host
from workbench.runtime.job import Window
from workbench.worker import Worker

Travelling = bytes | Callable[..., Any]  # A user's function; cloudpickled, if it runs in another process.

_stamps: dict[Worker, dict[str, Any]] = {}  # Of the user's modules, when each worker was last sent a function.


def sent(subject: str, function: Callable[..., Any], options: Options) -> Travelling:
    """The worker imports the user's modules for itself, so it is replaced once one of them has been edited."""
    if options.isolate == "never":
        return function
    modules = [each for each in list(sys.modules.values()) if isinstance(each, ModuleType)]
    now = {path: stamp(path) for each in modules if (path := vars(each).get("__file__")) and not is_installed(each)}
    before = _stamps.setdefault(worker := device_worker(options), {})
    if any(before.get(path, found) != found for path, found in now.items()):
        worker.stop()
    before |= now
    try:
        return bytes(cloudpickle.dumps(function))
    except (pickle.PicklingError, TypeError) as error:
        raise LaunchError(
            f"{subject} cannot be sent to the device worker ({error}). "
            'Create that object inside the function, or run it in this process with isolate="never".'
        ) from None


def arrived(function: Travelling) -> Callable[..., Any]:
    loaded: Callable[..., Any] = pickle.loads(function) if isinstance(function, bytes) else function
    return loaded


@dataclass(frozen=True)
class Baseline:
    """A function and its arguments, with each array as a `Window`."""

    name: str
    function: Travelling
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]
    arrays: str | None = None

    @property
    def windows(self) -> Iterator[Window]:
        return (value for value in (*self.arguments, *self.keywords.values()) if isinstance(value, Window))

    @contextlib.contextmanager
    def bound(self, session: HardwareSession, hardware: Hardware) -> Iterator[Callable[[], Any]]:
        """Yields a call of the function on the session's arrays."""

        def real(value: Any) -> Any:
            if not isinstance(value, Window):
                return value
            return tensors.over(session, value, hardware.index) if self.arrays else session.array(value)

        function = arrived(self.function)
        arguments = [real(value) for value in self.arguments]
        keywords = {key: real(value) for key, value in self.keywords.items()}

        def call() -> Any:
            try:
                return function(*arguments, **keywords)
            except Exception as error:
                if hardware.raised(error):
                    raise
                cause = f"{type(error).__name__}: {error}{tensors.hint(error, self.arrays)}"
                raise LaunchError(f"The baseline {self.name!r} raised {cause}") from error

        with tensors.as_baseline(hardware.index) if self.arrays else contextlib.nullcontext():
            yield call


def results_in(returned: Any, outputs: Mapping[str, Window], memory: Sequence[range]) -> dict[str, Any]:
    """By output, what a baseline returned for it: one result, a dict by name, or a tuple in the outputs' order.

    `memory` has the addresses of the job's buffers. Functions such as `cp.add(x, y, out=y)` return the argument that
    they wrote, which is no result of its own; a view that rearranges one, such as `x.T`, is.
    """
    if isinstance(returned, Mapping):
        named = {name: returned[name] for name in outputs if name in returned}
    else:
        values = returned if isinstance(returned, tuple | list) else [returned]
        named = dict(zip(outputs, values, strict=True)) if len(values) == len(outputs) else {}

    def is_result(value: Any, window: Window) -> bool:
        if isinstance(value, float | complex | np.generic):
            return window.size == 1
        if (view := view_array(value)) is None:
            return False
        inside = view.device is not None and any(view.address in span for span in memory)
        return not inside or (not view.contiguous and view.size == window.size)

    return {name: value for name, value in named.items() if is_result(value, outputs[name])}


def on_host(subject: str, result: Any, window: Window, positions: NDArray[np.int64] | None) -> NDArray[Any]:
    """A returned result in the shape of its output, or only the elements at `positions`."""
    shape = view.shape if (view := view_array(result)) else ()
    if not fits(shape, window.shape):
        raise LaunchError(f"{subject} has shape {shape}, and the argument has {window.shape}.")
    if positions is None:
        values = conform(subject, to_host(result), window.shape, window.dtype)
    else:
        flat = (result if hasattr(result, "ravel") else to_host(result)).ravel()
        values = conform(subject, to_host(flat[positions.ravel()]), positions.shape, window.dtype)
    # A result that is wider than the output is held to the output's tolerance, as a kernel is.
    floats = (
        all(is_float(each) for each in (values.dtype, window.dtype)) or values.dtype.kind == window.dtype.kind == "c"
    )
    return values.astype(window.dtype) if floats and finfo(values.dtype).eps < finfo(window.dtype).eps else values
