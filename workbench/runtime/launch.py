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
from workbench.runtime.backends import backend_for, runnable_on
from workbench.runtime.backends.backend import FastLaunch, Hardware, Resident, warn_once
from workbench.runtime.binding.arguments import Binding, Reference, bind
from workbench.runtime.binding.staging import Staging
from workbench.runtime.dispatch import execute, run_on_device
from workbench.runtime.interop import Blank, streams
from workbench.runtime.job import Job, Program
from workbench.runtime.progress import progress_line
from workbench.runtime.shape import Dims, Shape, checked_shape
from workbench.runtime.variables import Globals


class Loader:
    """What a build has on the devices: its variables, its copies in this process, and its load time in `seconds`."""

    def __init__(self, build: Build) -> None:
        self.build, self.globals = build, Globals(build)
        self.seconds: float | None = None
        self._residents: dict[int, Resident] = {}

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
        if hardware.index not in self._residents:
            self._residents.setdefault(hardware.index, hardware.resident(self.globals.program()))
            self.note_load(self._residents[hardware.index].seconds)
        self.globals.hold_in(resident := self._residents[hardware.index])
        return resident


# Gives the code that serves some arguments. A Python kernel's depends on their types.
Resolver = Callable[[Sequence[Any]], tuple[Loader, Entry, Sequence[Parameter]]]


class Configured:
    """A kernel with its grid and block. Call it with the kernel's arguments."""

    def __init__(self, name: str, resolve: Resolver, grid: Dims, block: Dims) -> None:
        self._name, self._resolve, self._grid, self._block = name, resolve, grid, block
        self._fast: tuple[object, FastLaunch] | None = None

    def __repr__(self) -> str:
        return f"<{self._name}[{self._grid!r}, {self._block!r}]: call it with the kernel's arguments>"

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
        setting = shared, cluster, cooperative, stamp()
        last = self._fast
        if last is not None and last[0] == setting and last[1](arguments, stream):
            return
        loader, entry, parameters = self._resolve(arguments)
        shape = checked_shape(entry, loader.build.arch, self._grid, self._block, *setting[:3])
        binding = bind(entry.name, parameters, arguments)
        fast = _launch(loader, entry, shape, binding, stream)
        if any(each.written and each.view.library.tracks_writes for each in binding.references):
            for each in stored_to(loader.build, entry, binding):
                each.view.library.mark_written(each.view)
        if fast and not isinstance(cluster, list):
            self._fast = setting, fast


def _launch(loader: Loader, entry: Entry, shape: Shape, binding: Binding, stream: Any) -> FastLaunch | None:
    for reference in binding.references:
        _require_usable(reference)
    if stream is not None:
        streams.stream_handle(stream)
    on_device = [reference for reference in binding.references if reference.view.device is not None]
    options = _on_device_of(at_launch(loader.build.request.options), on_device)
    hardware = runnable_on(options, loader.build.arch).hardware
    here = hardware is not None and options.isolate != "always" and bool(on_device or binding.raw_pointers)
    if hardware and here and len(on_device) == len(binding.references) and not options.check_out_of_bound:
        return loader.resident(hardware).launch(entry, shape, binding, stream, options.cuda_stack_limit)
    if binding.raw_pointers and not here:
        raise LaunchError(binding.raw_pointers[0])
    _launch_as_job(loader, entry, options, shape, binding, stream, here)
    return None


def stored_to(build: Build, entry: Entry, binding: Binding) -> list[Reference]:
    """The arrays that a kernel can write, by its PTX: inputs are often not declared const."""
    if (options := build.request.options).debug:  # Unoptimised code takes its pointers through the stack.
        with contextlib.suppress(CompileError):
            build = compiler.build(dataclasses.replace(build.request, options=options.replace({"debug": False})))
    written = stores.written(build.ptx, entry.symbol, tuple((each.slot, each.at) for each in binding.references))
    return [each for each in binding.references if each.written and (each.slot, each.at) in written]


def _require_usable(reference: Reference) -> None:
    if isinstance(reference.view.owner, Blank):
        raise LaunchError(f"{reference.label}: wb.out(...) belongs in a Case. Pass an array to hold the result.")
    if reference.written and reference.view.readonly:
        raise LaunchError(
            f"{reference.label}: the array is read-only, and the kernel may write to it. "
            f"Declare the parameter const, or pass {reference.name}.copy()."
        )


def _on_device_of(options: Options, on_device: Sequence[Reference]) -> Options:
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


def _launch_as_job(
    loader: Loader, entry: Entry, options: Options, shape: Shape, binding: Binding, stream: Any, here: bool
) -> None:
    """Copies in what must travel, waits for the kernel, and copies back. A failure leaves those arrays alone."""
    views, backend = [reference.view for reference in binding.references], backend_for(options)
    devices = [view.device for view in views if view.device is not None]
    if devices or here:  # A raw address is on the device too.
        handle, others = streams.choose_stream(stream, views)
        streams.wait(backend.hardware.index if backend.hardware else devices[0], {handle, *others})
    staging = Staging(((r.view, r.written) for r in binding.references), in_place=here)
    options = options.replace({"isolate": "never"}) if here else options
    backend.announce(options)
    # Variables travel with the job and back, so another thread's launch in between would lose its changes.
    with loader.globals.held(), progress_line() as show:
        step = staging.step(loader.globals.program(), entry, shape, binding)
        job = backend.prepare(Job(options, staging.buffers(), (step,)))
        outcome = run_on_device(options, execute, job, on_event=show, subject=entry.name)
        staging.write_back(outcome.buffers)
        loader.globals.update(outcome.variables)
    loader.note_load(outcome.report.loads.get(loader.build.key))
    sys.stdout.write(outcome.report.output)
    warn_once(loader.build.key, outcome.report.unchecked)
