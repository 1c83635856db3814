"""`kernel[grid, block](...)`: checks a launch, and sends it to the place where it should run."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from workbench import compiler
from workbench.compiler.bounds import stores
from workbench.compiler.model import Build, Entry, Parameter
from workbench.errors import CompileError, LaunchError
from workbench.options import Options, at_launch, stamp
from workbench.runtime import program_output
from workbench.runtime.backends import backend_for, runnable_on
from workbench.runtime.backends.backend import FastLaunch, Hardware, Resident, warn_of, warn_once
from workbench.runtime.binding.arguments import Binding, Reference, bind
from workbench.runtime.binding.staging import Staging
from workbench.runtime.dispatch import execute, run_on_device
from workbench.runtime.interop import Blank, dynamo, skips_launch, streams
from workbench.runtime.job import HostStep, Job, Program, Report, Step
from workbench.runtime.progress import progress_line
from workbench.runtime.shape import Dim3, Dims, Shape, checked_shape
from workbench.runtime.variables import Globals


class Loader:
    """What a build has on the devices: its variables, its copies in this process, and its load time in `seconds`."""

    def __init__(self, build: Build) -> None:
        self.build, self.globals = build, Globals(build)
        self.seconds: float | None = None
        dynamo.mark_untraced()
        self.residents: dict[int, Resident] = {}

    def load(self) -> float | None:
        options = at_launch(self.build.request.options)
        backend = backend_for(options)
        if self.seconds is None and backend.hardware and not backend.refusal(self.build.arch):
            program = Program(self.build, compiler.variables(self.build))
            self.note_load(run_on_device(options, backend.hardware.load, program))
        return self.seconds

    def note_load(self, seconds: float | None) -> None:
        if self.seconds is None and seconds is not None:
            self.seconds = seconds
            if (options := at_launch(self.build.request.options)).print_load_time:
                names = ", ".join(entry.name for entry in self.build.entries)
                print(f"Loaded {names} on {backend_for(options).name} in {seconds * 1e3:.3f} ms.")

    def resident(self, hardware: Hardware) -> Resident:
        """The copy that launches on device arrays use."""
        if hardware.index not in self.residents:
            self.residents.setdefault(hardware.index, hardware.resident(self.globals.program()))
            self.note_load(self.residents[hardware.index].seconds)
        self.globals.hold_in(resident := self.residents[hardware.index])
        return resident


# Gives the code that serves some arguments. A Python kernel's depends on their types.
Resolver = Callable[[Sequence[Any]], tuple[Loader, Entry, Sequence[Parameter]]]


# A fast path, with all but the grid and the arguments that it was made for.
FastPath = tuple[object, FastLaunch]

_KEPT_FAST_PATHS = 8


class Configured:
    """A kernel with its grid and block. Call it with the kernel's arguments.

    `fast_paths` are the kernel's latest, which serve any grid.
    """

    def __init__(self, name: str, resolve: Resolver, grid: Dim3, block: Dim3, fast_paths: list[FastPath]) -> None:
        self._name, self._resolve, self._grid, self._block = name, resolve, grid, block
        self._fast_paths = fast_paths
        self._last: FastPath | None = None

    def __repr__(self) -> str:
        return f"<{self._name}[{self._grid!r}, {self._block!r}]: call it with the kernel's arguments>"

    @dynamo.untraced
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
                f"{self._name}: a launch takes no {next(iter(others))}=. The kernel's arguments go by position, "
                "and the keywords are shared, stream, cluster and cooperative."
            )
        setting = self._block, shared, cluster, cooperative, stamp()
        last = self._last
        if last is not None and last[0] == setting and last[1](self._grid, arguments, stream):
            return
        for path in self._fast_paths:
            if path is not last and path[0] == setting and path[1](self._grid, arguments, stream):
                self._last = path
                return
        dynamo.mark_untraced()
        if skips_launch(self._name, arguments):
            return
        loader, entry, parameters = self._resolve(arguments)
        shape = checked_shape(entry, loader.build.arch, self._grid, *setting[:4])
        fast = _launch(loader, entry, shape, bind(entry.name, parameters, arguments), stream)
        if fast and not isinstance(cluster, list):
            self._last = setting, fast
            self._fast_paths[:] = [self._last, *self._fast_paths[: _KEPT_FAST_PATHS - 1]]


def _launch(loader: Loader, entry: Entry, shape: Shape, binding: Binding, stream: Any) -> FastLaunch | None:
    """Launches, marks what is written, and gives a fast path for like arguments if there is one."""
    resident = launch_bound(loader, entry, shape, binding, stream)
    marked = _mark_written(loader.build, entry, binding) if shape.blocks else []
    if resident is None:
        return None
    fast = resident.fast_path(entry, shape, binding, marked)
    if fast and len(loader.globals):  # A launch on another GPU, or of another build, takes them away.
        return lambda *given: not loader.globals.must_move_to(resident) and fast(*given)
    return fast


def launch_bound(loader: Loader, entry: Entry, shape: Shape, binding: Binding, stream: Any) -> Resident | None:
    """Gives the module that it was queued on, if the launch stayed in this process and did not wait."""
    for reference in binding.references:
        require_usable(reference)
    if stream is not None:
        streams.stream_handle(stream)
    on_device = [reference for reference in binding.references if reference.view.device is not None]
    options = on_device_of(at_launch(loader.build.request.options), on_device)
    hardware = runnable_on(options, loader.build.arch).hardware
    if not shape.blocks:
        return None
    here = hardware is not None and options.isolate != "always" and bool(on_device or binding.raw_pointers)
    if hardware and here and len(on_device) == len(binding.references) and not options.check_out_of_bound:
        if loader.globals.must_move_to(loader.residents.get(hardware.index)):
            why = "its module's variables must first be copied to the GPU. Launch it once just before the capture"
            _refuse_capture(entry.name, binding, stream, why)
        resident = loader.resident(hardware)
        resident.launch(entry, shape, binding, stream, options.cuda_stack_limit)
        return resident
    if binding.raw_pointers and not here:
        raise LaunchError(binding.raw_pointers[0])
    run_as_job(loader, entry.name, options, binding, stream, here, lambda on, of: on.step(of, entry, shape, binding))
    return None


def _refuse_capture(name: str, binding: Binding, stream: Any, why: str) -> None:
    """For a launch that waits for the GPU, which would spoil the whole capture."""
    handle, _ = streams.choose_stream(stream, [reference.view for reference in binding.references])
    if streams.is_capturing(handle):
        raise LaunchError(f"{name}: this launch cannot be captured in a CUDA graph, as {why}.")


def _mark_written(build: Build, entry: Entry, binding: Binding) -> list[Reference]:
    """Tells the libraries that track writes, and gives the arrays that they were told of."""
    tracked = any(each.written and each.view.library.tracks_writes for each in binding.references)
    marked = stored_to(build, entry, binding) if tracked else []
    for each in marked:
        each.view.library.mark_written(each.view.owner)
    return marked


def stored_to(build: Build, entry: Entry, binding: Binding) -> list[Reference]:
    """The arrays that a kernel can write, by its PTX: inputs are often not declared const."""
    if (options := build.request.options).debug:  # Unoptimised code takes its pointers through the stack.
        with contextlib.suppress(CompileError):
            build = compiler.build(dataclasses.replace(build.request, options=options.replace({"debug": False})))
    written = stores.written(build.ptx, entry.symbol, tuple((each.slot, each.at) for each in binding.references))
    return [each for each in binding.references if each.written and (each.slot, each.at) in written]


def require_usable(reference: Reference) -> None:
    if isinstance(reference.view.owner, Blank):
        raise LaunchError(f"{reference.label}: wb.out(...) belongs in a Case. Pass an array to hold the result.")
    if reference.written and reference.view.readonly:
        raise LaunchError(
            f"{reference.label}: the array is read-only, and the kernel may write to it. "
            f"Declare the parameter const, or pass {reference.name}.copy()."
        )


def on_device_of(options: Options, on_device: Sequence[Reference]) -> Options:
    """Under `device="auto"`, the launch follows its arrays."""
    if not on_device or not backend_for(options).hardware:
        return options
    if options.device == "auto":
        options = options.replace({"device": on_device[0].view.device}, "the arrays")
    for reference in on_device:
        if reference.view.device != options.device:
            raise LaunchError(
                f"{reference.label}: the array is on GPU {reference.view.device}, "
                f"and the launch on GPU {options.device}."
            )
    return options


def run_as_job(
    loader: Loader,
    name: str,
    options: Options,
    binding: Binding,
    stream: Any,
    here: bool,
    make_step: Callable[[Staging, Program], Step | HostStep],
) -> Report:
    """Copies in what must travel, waits for the step, and copies back. A failure leaves those arrays alone."""
    views, backend = [reference.view for reference in binding.references], backend_for(options)
    devices = [view.device for view in views if view.device is not None]
    if devices or here:  # A raw address is on the device too.
        why = 'it waits for the kernel. Pass only device arrays, without check_out_of_bound or isolate="always"'
        _refuse_capture(name, binding, stream, why)
        handle, others = streams.choose_stream(stream, views)
        streams.wait(backend.hardware.index if backend.hardware else devices[0], {handle, *others})
    staging = Staging(((r.view, r.written) for r in binding.references), in_place=here)
    options = options.replace({"isolate": "never"}) if here else options
    backend.announce(options)
    # Variables travel with the job and back, so another thread's launch in between would lose its changes.
    with loader.globals.held(), progress_line() as show:

        def listen(event: object) -> None:
            program_output.echo(event)
            show(event)

        step = make_step(staging, loader.globals.program())
        job = backend.prepare(Job(options, staging.buffers(), (step,)))
        outcome = run_on_device(options, execute, job, on_event=listen, subject=name)
        staging.write_back(outcome.buffers)
        loader.globals.update(outcome.variables)
    loader.note_load(outcome.report.loads.get(loader.build.key))
    sys.stdout.write(outcome.report.output)
    warn_once(loader.build.key, outcome.report.unchecked)
    warn_of(outcome.report.findings)
    return outcome.report
