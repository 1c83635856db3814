"""The interface of a device: a `Backend` opens a job as a `Session`, and says what else it can do."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from workbench.compiler.host import Function, HostCode
from workbench.compiler.model import Entry, Parameter
from workbench.errors import WorkbenchError, WorkbenchWarning
from workbench.options import Options
from workbench.runtime.backends.counters import LaunchCounters
from workbench.runtime.binding.arguments import Binding, Reference
from workbench.runtime.interop import Bytes
from workbench.runtime.job import Job, Program, Report, Traced, Window
from workbench.runtime.shape import Dim3, Shape
from workbench.simulator.checks import Finding

Work = Callable[[], object]  # Queues work on the device, without waiting for it.
# Launches again with a new grid, arguments and stream. False means that it launched nothing, and the caller must take
# the checked path, which either manages or explains.
FastLaunch = Callable[[Dim3, tuple[Any, ...], Any], bool]

FOR_CUDA_12 = (
    "CUDA 12's packages serve it. In a clone, and a new environment: "
    "pip install -r requirements-cuda12.txt && pip install --no-deps ."
)
# As that, for a caller that has checked the arguments itself: a grid, a stream's handle, and each parameter's number.
PackedLaunch = Callable[[Dim3, int, Sequence[Any]], bool]

_warned: set[tuple[str, str]] = set()


class Session(Protocol):
    """A job's memory and code, set up on a device. `addresses` are where its buffers lie."""

    addresses: list[int]

    def run(self) -> Report:
        """Runs the steps in order and waits. Raises `DeviceFault`, `OutOfBoundsError` or `LaunchError`."""

    def read(self, buffer: int) -> Bytes:
        """A buffer's present contents."""

    def take(self, window: Window, positions: NDArray[np.int64]) -> NDArray[Any]:
        """The elements of a dense array at these flat positions, without reading the rest."""
        return window.of(self.read(window.buffer)).take(positions)

    def read_variables(self, program: Program) -> dict[str, bytes]:
        """By symbol, the variables that now differ from what the source says."""


class HardwareSession(Session, Protocol):
    def enqueue(self) -> None:
        """Queues the steps, without waiting for them."""

    def restore(self) -> None:
        """Queues a return of every writable buffer, and every variable, to its first contents."""

    def wait(self) -> None:
        """Waits for all the work on the device, whoever queued it."""

    def array(self, window: Window) -> Any:
        """A CuPy array over part of a buffer."""

    def silenced(self) -> AbstractContextManager[object]:
        """Discards what the kernels print inside the block."""

    def counters(self, limit: float) -> tuple[LaunchCounters, ...]:
        """Each step's performance counters, from replays that start from the first contents and a cold L2.

        In a worker, `limit` bounds each launch's seconds. Raises `CountersUnavailable`.
        """


class Resident(Protocol):
    """A build that stays loaded in this process, for launches on device arrays. Loading it took `seconds`."""

    seconds: float

    def launch(self, entry: Entry, shape: Shape, binding: Binding, stream: Any, stack: int) -> None:
        """Queues one launch, with a stack limit of at least `stack`."""

    def fast_path(self, entry: Entry, shape: Shape, binding: Binding, marked: Sequence[Reference]) -> FastLaunch | None:
        """For launches like one that has just been queued, if there is a faster way. It marks `marked` as written."""

    def packed_launch(self, entry: Entry, shape: Shape, parameters: Sequence[Parameter]) -> PackedLaunch | None:
        """For other grids and values. A pointer is given as its address, and a value with no dtype as its bytes."""

    def pull_variables(self, values: Mapping[str, bytes]) -> dict[str, bytes]:
        """`values` brought up to date with what the launches so far have done. It waits for them."""

    def push_variables(self, values: Mapping[str, bytes]) -> None:
        """Sets the variables, once earlier launches are done. Those not in `values` return to the source's."""


class ResidentCall(Protocol):
    """A host function that is loaded in this process, for calls on device arrays."""

    def __call__(self, binding: Binding) -> Any:
        """Gives what the function returns."""

    def packed(self, arguments: Sequence[Any]) -> list[bytes] | None:
        """Their bytes for `run`, if the arguments are so like the first that they need no more checks."""

    def run(self, slots: Sequence[bytes]) -> Any: ...


class Hardware(Protocol):
    """What only a real device can do: be timed, and hold the user's arrays."""

    index: int  # As device arrays name it.
    memory_bytes: int
    multiprocessors: int

    def open(self, job: Job) -> AbstractContextManager[HardwareSession]: ...

    def load(self, program: Program) -> float:
        """Loads the program for later jobs, and gives the seconds that took."""

    def resident(self, program: Program) -> Resident:
        """Loads a private copy of the program."""

    def resident_call(self, code: HostCode, binary: bytes, function: Function, binding: Binding) -> ResidentCall:
        """Loads a host function in this process, for `binding` and arguments like it."""

    def stopwatch(self, cold: bool) -> Callable[[Work], float]:
        """A function that gives the device's seconds for one run of some work. With `cold`, L2 is flushed first."""

    def peak_workload(self, kind: str) -> tuple[Work, int]:
        """Work at the card's limit, and its bytes or flops. `kind` is "copy", or a dtype's name for FMAs."""

    def raised(self, error: BaseException) -> bool:
        """Whether an error out of a user's host code is the device's, which `Backend.serving` will explain."""


class Backend(Protocol):
    """Hashable and picklable. `name` and `kind` are stored with each figure as its origin."""

    name: str
    kind: Literal["gpu", "sim"]
    preload: str  # A module for its worker to import ahead of the first job.
    arch: str | None = None  # None if it runs every architecture's code.
    driver: str | None = None
    exclusive: bool = False  # Whether only one process at a time may use it.
    passed_over: str | None = None  # Why a GPU that is there is not used in its place.
    counts: bool = False  # Whether a job's report can hold counts by source line.

    @property
    def hardware(self) -> Hardware | None:
        """The part that times and shares memory, if there is one."""
        return None

    def open(self, job: Job) -> AbstractContextManager[Session]:
        """Sets the job up in this process, and frees its memory after the block."""

    def trace(self, job: Job, seconds: float, first_block: bool) -> tuple[Traced, ...]:
        """Where it `counts`: runs as many blocks of each step as fit in about `seconds`, or the first block alone."""
        raise NotImplementedError

    def count(self, job: Job) -> tuple[Report, WorkbenchError | None]:
        """Where it `counts`: runs the job, and reports on as much as ran, with the error that ended it early."""
        raise NotImplementedError

    def initial_variables(self, program: Program) -> dict[str, bytes]:
        """By symbol, what the source puts in each variable."""

    def link_host(self, code: HostCode) -> bytes:
        """The `binary` that this device's host steps need."""
        raise NotImplementedError

    def refusal(self, arch: str) -> str | None:
        """Why a build for `arch` cannot run here, if it cannot."""
        return None

    def prepare(self, job: Job) -> Job:
        """The job with all that must be compiled for it. Called in the user's process, before the job travels."""
        return job

    def serving(self) -> AbstractContextManager[object]:
        """Surrounds each call that is run for this device: makes it current, and turns its errors into ours."""
        return contextlib.nullcontext()

    def describe(self, options: Options) -> str:
        """For a heading: the name, and why this device is in use if the options do not say."""
        return self.name

    def announce(self, options: Options) -> None:
        """Called before work runs in the foreground, to tell the user what they may not expect."""
        return None


def warn_once(key: str, sentences: Iterable[str]) -> None:
    """Each sentence is said once for the build with this key."""
    for sentence in sentences:
        if (key, sentence) not in _warned:
            _warned.add((key, sentence))
            warnings.warn(sentence, WorkbenchWarning, stacklevel=2)


def warn_of(findings: Iterable[Finding]) -> None:
    """Each time, since a launch that is silent on its second run would seem to be mended."""
    for finding in findings:
        warnings.warn_explicit(finding.message, WorkbenchWarning, "<simulator>", finding.line or 0)
