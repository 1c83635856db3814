"""What a panel says about the machine. An unusable card is reported here, never raised: the code still shows."""

from __future__ import annotations

from workbench.errors import WorkbenchError
from workbench.options import Options
from workbench.runtime.backends import backend_for, gpus


def gpu_count() -> int:
    try:
        return len(gpus())
    except WorkbenchError:
        return 0


def can_time(options: Options) -> bool:
    try:
        return backend_for(options).hardware is not None
    except WorkbenchError:
        return False


def device_name(options: Options) -> str:
    try:
        return backend_for(options).describe(options)
    except WorkbenchError:
        return "no usable GPU"
