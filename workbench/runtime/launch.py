"""`kernel[grid, block](...)`: checks a launch, and sends it to the place where it should run."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from workbench.errors import LaunchError, UnsupportedError
from workbench.options import Options, at_launch, stamp
from workbench.runtime.backends.cuda import bounds
from workbench.runtime.backends.cuda.cards import Card, card, cards
from workbench.runtime.binding.arguments import Binding, Reference, bind
from workbench.runtime.binding.staging import Staging
from workbench.runtime.dispatch import announce_simulator, execute, refusal, run_on_device
from workbench.runtime.interop import streams
from workbench.runtime.job import Job
from workbench.runtime.progress import progress_line
from workbench.runtime.shape import Dims, Shape, checked_shape

if TYPE_CHECKING:
    from workbench.runtime.module import Kernel

_Repeat = Callable[[tuple[Any, ...], Any], bool]


class Configured:
    """A kernel with its grid and block. Call it with the kernel's arguments."""

    def __init__(self, kernel: Kernel, grid: Dims, block: Dims) -> None:
        self._kernel = kernel
        self._grid = grid
        self._block = block
        self._repeat: tuple[object, _Repeat] | None = None

    def __repr__(self) -> str:
        return f"<{self._kernel.name}[{self._grid!r}, {self._block!r}]: call it with the kernel's arguments>"

    def __call__(
        self,
        *arguments: Any,
        shared: int = 0,
        stream: Any = None,
        cluster: Dims | None = None,
        cooperative: bool = False,
        **others: NoReturn,
    ) -> None:
        if others:
            raise LaunchError(
                f"{self._kernel.name}: a launch takes no {next(iter(others))}=. The kernel's arguments go by position, "
                "and the keywords are shared, stream, cluster and cooperative."
            )
        setting = shared, cluster, cooperative, stamp()
        last = self._repeat
        if last is not None and last[0] == setting and last[1](arguments, stream):
            return
        kernel = self._kernel.specialise(arguments)
        shape = checked_shape(kernel.entry, kernel.module.build.arch, self._grid, self._block, *setting[:3])
        if (repeat := _launch(kernel, shape, arguments, stream)) and not isinstance(cluster, list):
            self._repeat = setting, repeat


def _launch(kernel: Kernel, shape: Shape, arguments: tuple[Any, ...], stream: Any) -> _Repeat | None:
    options = at_launch(kernel.options)
    binding = bind(kernel.name, kernel.parameters, arguments)
    for reference in binding.references:
        _require_real(reference)
    if stream is not None:
        streams.stream_handle(stream)
    on_device = [reference for reference in binding.references if reference.view.device is not None]
    gpu = _card_for(options, on_device)
    if reason := refusal(kernel.module.build.arch, gpu):
        raise UnsupportedError(reason)
    if gpu is not None and gpu.index != options.device:
        options = options.replace({"device": gpu.index}, "the arrays")
    here = gpu is not None and options.isolate != "always" and bool(on_device or binding.raw_pointers)
    if gpu is not None and here and len(on_device) == len(binding.references) and not options.check_out_of_bound:
        return _launch_directly(kernel, options, gpu, shape, binding, arguments, stream)
    if binding.raw_pointers and not here:
        raise LaunchError(binding.raw_pointers[0])
    _launch_as_job(kernel, options.replace({"isolate": "never"}) if here else options, shape, binding, stream, here)
    return None


def _require_real(reference: Reference) -> None:
    if reference.view.library == "blank":
        raise LaunchError(f"{reference.label}: wb.out(...) belongs in a Case. Pass an array to hold the result.")
    if reference.written and reference.view.readonly:
        raise LaunchError(
            f"{reference.label}: the array is read-only, and the kernel may write to it. "
            f"Declare the parameter const, or pass {reference.name}.copy()."
        )


def _card_for(options: Options, on_device: Sequence[Reference]) -> Card | None:
    """Under `device="auto"`, the launch follows its arrays."""
    gpu = card(options)
    if gpu is None or not on_device:
        return gpu
    if options.device == "auto":
        gpu = cards()[on_device[0].view.device or 0]
    for reference in on_device:
        if reference.view.device != gpu.index:
            raise LaunchError(
                f"{reference.label}: the array is on GPU {reference.view.device}, and the launch on GPU {gpu.index}."
            )
    return gpu


def _launch_directly(
    kernel: Kernel,
    options: Options,
    gpu: Card,
    shape: Shape,
    binding: Binding,
    arguments: tuple[Any, ...],
    stream: Any,
) -> _Repeat | None:
    from workbench.runtime.backends.cuda import array_repeat, fast_launch, loaded
    from workbench.runtime.backends.cuda.session import on_card

    with on_card(gpu, kernel.name):
        loaded.set_stack_limit(options.cuda_stack_limit, exact=False)
        launcher = kernel.module.loaded_here(gpu).launcher(kernel.entry, shape)
        fast_launch.launch(launcher, binding, stream)
    if any(parameter.kind == "composite" for parameter in kernel.parameters):
        return array_repeat.repeater(launcher, kernel.parameters, arguments, binding, gpu.index)
    return fast_launch.repeater(launcher, kernel.parameters, arguments, gpu.index)


def _launch_as_job(
    kernel: Kernel, options: Options, shape: Shape, binding: Binding, stream: Any, in_place: bool
) -> None:
    """Copies in what must travel, waits for the kernel, and copies back. A failure leaves those arrays alone."""
    module, views = kernel.module, [reference.view for reference in binding.references]
    if devices := [view.device for view in views if view.device is not None]:
        handle, others = streams.choose_stream(stream, views)
        streams.wait(devices[0], {handle, *others})
    staging = Staging(((r.view, r.written) for r in binding.references), in_place=in_place)
    announce_simulator(options)
    # Variables travel with the job and back, so another thread's launch in between would lose its changes.
    with module.globals.held(), progress_line() as show:
        step = staging.step(module.globals.program(), kernel.entry, shape, binding)
        job = bounds.with_guards(Job(options, staging.buffers(), (step,)))
        outcome = run_on_device(options, execute, job, on_event=show, subject=kernel.name)
        staging.write_back(outcome.buffers)
        module.globals.update(outcome.variables)
    module.note_load(outcome.report.loads.get(module.build.key))
    sys.stdout.write(outcome.report.output)
    bounds.warn(module.build.key, outcome.report.unchecked)
