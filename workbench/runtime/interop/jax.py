"""JAX's arrays. XLA computes and frees them on a stream that it does not export, so the host has to wait."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

import numpy as np

from workbench.errors import LaunchError
from workbench.imported import is_instance
from workbench.runtime.interop import streams
from workbench.runtime.interop.exchange import Exchange
from workbench.runtime.interop.library import ArrayView
from workbench.runtime.interop.numpy import NumPy


class Jax(Exchange):
    def view(self, value: Any) -> ArrayView | None:
        if not is_instance(value, "jax", "Array"):
            return None
        if is_instance(value, "jax.core", "Tracer"):
            raise LaunchError("got an array that JAX is tracing. Launch outside jax.jit, jax.grad and jax.vmap.")
        if value.is_deleted() or len(value.devices()) > 1:
            raise LaunchError("got a JAX array that was deleted, or is spread over several devices.")
        if value.device.platform == "cpu":  # DLPack would not take bfloat16 to NumPy.
            view = NumPy().view(np.asarray(value))
            return view and dataclasses.replace(view, library=self)
        return super().view(value.block_until_ready())

    def wrap(self, array: Any, like: Any, stream: int | None) -> Any:
        return (
            sys.modules["jax"].device_put(array, like.device) if stream is None else super().wrap(array, like, stream)
        )

    def release(self, view: ArrayView, stream: int | None) -> None:
        if view.device is not None:
            streams.wait(view.device, [stream])
