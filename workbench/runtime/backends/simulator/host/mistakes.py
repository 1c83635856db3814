"""What host code did wrong, and where."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from workbench.runtime.backends.simulator.host.process import Frames


class Status(enum.IntEnum):
    """Of `cudaError_t`."""

    INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONFIGURATION, INVALID_SYMBOL = 1, 2, 9, 13
    INVALID_DIRECTION, INVALID_FUNCTION, INVALID_DEVICE, INVALID_HANDLE = 21, 98, 101, 400
    COOPERATIVE_LAUNCH_TOO_LARGE = 720


@dataclass(eq=False)
class Refused(Exception):
    """A call that CUDA would refuse: it gives `status`, and the program goes on.

    It is `seen`, and no error of ours, once the program has read it, or if a program may well try it and fall back.
    """

    cause: str
    status: int = Status.INVALID_VALUE
    frames: Frames = ()
    is_launch: bool = False
    seen: bool = False


@dataclass(eq=False)
class Stop(Exception):
    """What would crash the program or corrupt its memory, and so ends it."""

    cause: str
    frames: Frames = ()


@dataclass(eq=False)
class Lacking(Exception):
    """A part of CUDA that the simulator does not have."""

    what: str
    frames: Frames = ()
