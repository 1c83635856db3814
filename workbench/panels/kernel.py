"""The state of a kernel's panel: the preview that its widgets describe, the build on show, and the pin."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench import compiler, measure
from workbench.compiler import Knob, frontends
from workbench.errors import CompileError, OptionError, WorkbenchError
from workbench.lru import Lru
from workbench.measure.profile.records import Profile
from workbench.measure.records import Bench, Size
from workbench.measure.reuse import KeptCases
from workbench.measure.sizes import size_list
from workbench.options import OPTIONS, Options, at_launch
from workbench.panels import ahead, controls, machine, pin, points
from workbench.panels.base import Panel, download
from workbench.panels.inspection import Inspection, family
from workbench.panels.payload import Action, Control, KernelView, Payload, Results, Status
from workbench.panels.preview import Preview, in_force
from workbench.panels.profiler import Profiler
from workbench.panels.profiling import Profiling
from workbench.panels.recorded import identity, recorder
from workbench.panels.recorded.replay import Moves, Recordable, Replayed
from workbench.panels.running import Run
from workbench.panels.state import describe
from workbench.panels.tuning import Tuning
from workbench.runtime import Kernel, Module

_KEPT_BUILDS = 24

# Two nvdisasm or a bench would take the cores just as the browser needs them to draw the code.
_HEAD_START = 0.05

WHOLE_PROGRAM = measure.Case((), run=measure.Call("main"))  # The case of `--run` with no GPU.


@dataclass(frozen=True)
class CellLink:
    """What Keep in cell needs. `rewrite` gives `line` with the knobs and options that moved."""

    line: str
    rewrite: Callable[[Mapping[str, Knob], Mapping[str, Any]], str]
    bind: Callable[[Module], None]


class KernelPanel(Panel, Recordable):
    """Widgets are a preview: they never change the module that the panel was given.

    A magic adds `where`, a constraint for Tune, the `cell` that Keep in cell rewrites, `profile`, and the
    values to `record`.
    """

    def __init__(
        self,
        target: Module | Kernel,
        case: Any = None,
        sizes: Iterable[Any] | None = None,
        *,
        where: Any = None,
        cell: CellLink | None = None,
        profile: bool = False,
        record: str = "",
    ) -> None:
        if not isinstance(target, Module | Kernel):
            raise OptionError(f"A panel shows a module from wb.compile or one of its kernels, not {target!r:.80}.")
        self._base = target.module if isinstance(target, Kernel) else target
        self._recorded_axes, self._where = points.named_axes(self._base, record), where
        if sizes is not None and case is None:
            raise OptionError("sizes were given with no case to run at those sizes. Pass case= as well.")
        super().__init__()
        self._only = target.name if isinstance(target, Kernel) else None
        self._case, self._cases, self._cell = case, KeptCases(case), cell
        self._sizes: list[Size] = [None] if sizes is None else size_list(sizes)
        self._line = cell.line if cell else ""

        self._wanted = self._shown_for = self._kept = Preview()
        self._last_moved = ""
        self._ahead = ahead.BuildAhead(self._base, functools.partial(_inspection, self._only))
        self._seen: Lru[Inspection] = Lru(_KEPT_BUILDS)
        self._shown = self._seen.put(self._wanted.key, self._inspect(self._base))
        self._pin: Inspection | None = None
        self._previous: Inspection | None = None
        self._in_cell: Module | None = None  # The one that `_begin` is measuring.
        self._last_results = Results()
        self._profiler = Profiler(profile)
        self._failure: BaseException | None = None
        self._counts_quickly = True

        self._builds = self._queue("build", grace=1.0)
        self._disassembly = self._queue("disassemble", grace=600.0, delay=_HEAD_START)
        self._measuring = self._queue("measure", grace=1.5, delay=_HEAD_START)
        tuned_sizes = () if sizes is None else self._sizes
        self._tuning = Tuning(self._base, case, tuned_sizes, where, self._queue("tune", grace=0), self._publish)
        self._base.watch(self._retyped)
        self.follows_launches = bool(frontends.generics(self._base.build.request))

    @property
    def module(self) -> Module:
        """The build on show. After a move it is the earlier one until the new one is built: see `wait`."""
        return self._shown.module

    @property
    def bench(self) -> Bench | None:
        """The measurements at the widgets' values, after a `wait`. None with no case, or if nothing could be run.

        With no GPU they are the recorded ones, if the panel shows any. `.origin.recorded` then has their date.
        """
        self.wait()
        with self._lock:
            return self._shown.run.measurements if self._current and self._shown.run else None

    @property
    def profile(self) -> Profile | None:
        """The profile at the widgets' values, after a `wait`. None unless *profile* is ticked and a kernel ran."""
        self.wait()
        with self._lock:
            run = self._shown.run
            return run.profiling.profile if self._profiler.on and self._current and run else None

    def knob_values(self) -> Mapping[str, Sequence[Any]]:
        return {name: knob.values for name, knob in self._base.knob_space.items()}

    def succeed(self, earlier: Panel) -> None:
        if isinstance(earlier, KernelPanel):
            unchanged = earlier._shown.build.key == self._shown.build.key
            with self._lock:
                self._previous = earlier._previous if unchanged else earlier._shown
                self._pin = earlier._pin
                self._publish()

    # Recording

    def identity(self) -> identity.Identity:
        case = None if self._case is WHOLE_PROGRAM else self._case  # On a GPU, `main` runs outside the panel.
        return identity.identify(self._base, self._only, case, self._sizes)

    def points(self) -> list[Moves]:
        waits_for_launch = self._shown.waiting and not self._shown.kernels
        return [] if waits_for_launch else points.moves(self._base, self._recorded_axes, self._where)

    def ways_to_show(self) -> Mapping[str, Sequence[str]]:
        return {} if self._case is None else {Profiler.CONTROL: ("on", "off")}

    def take(self, card: str, date: str) -> Replayed | None:
        build = self._shown
        if not self._current or (run := build.run) is None:
            return None
        measured, settings = run.on_card(build.module.timings.load), identity.settings_of(build.module)
        taken = recorder.taken(card, date, settings, build.build.arch, build.build.compiler, measured)
        if measured.bench:  # With no kernel, a reader has no simulator either.
            run.bench = run.simulated(self._sizes[0]) if self._counts_quickly else None
            self._counts_quickly = run.bench is not None
        run.replay(taken)
        return taken

    def _look_up(self, build: Inspection, run: Run) -> None:
        found, why_not = self._replayed(identity.settings_of(build.module))
        run.on_record = found is not None
        if machine.can_time(run.options):
            return
        if found:
            run.replay(found)
        else:
            run.unrecorded = why_not

    def offer(self, recordings: Sequence[Any], *, own_cell: bool) -> None:
        super().offer(recordings, own_cell=own_cell)
        if run := self._shown.run:  # It has run before it is shown.
            self._look_up(self._shown, run)
            self._publish()

    # What the widgets ask for

    def _move(self, control: str, value: Any) -> None:
        if control.startswith("tune:"):
            self._tuning.set(control.removeprefix("tune:"), value)
        elif control == Profiler.CONTROL and self._case is not None:
            self._profiler.tick(value)
        else:
            self._request(self._wanted.moved(self._base, control, value))
            self._last_moved = control

    def _press(self, action: str, argument: str) -> Mapping[str, str] | None:
        if action == "keep":
            return self._keep()
        if action == "save_bench":
            return download(self._shown.run.measurements if self._shown.run else None, "csv")
        if action == "save_profile":
            return download(self._shown.run.profiling.profile if self._shown.run else None, "csv")
        if action.startswith("save_"):
            return self._tuning.download(action.removeprefix("save_"))
        if action == "load":
            preview, rival = self._tuning.trial(argument)
            self._request(dataclasses.replace(preview, counts=self._wanted.counts))
            return {"kernel": rival}
        if action == "reset":
            self._request(self._kept)
        elif action == "rerun":
            self._cases.forget()
            self._shown.run = None
            self._request(self._wanted)
        elif action == "tune":
            self._tune()
        else:
            self._pin = {"pin": self._shown, "pin_previous": self._previous, "unpin": None}[action]
        return None

    def _request(self, preview: Preview) -> None:
        self._wanted, self._failure = preview, None
        if seen := self._seen.get(preview.key):
            # It was stopped, or the case may have been mended since, or wb.init has changed how it would run.
            if (run := seen.run) and (run.problem or run.options != at_launch(seen.module.options)):
                seen.run = None
            elif run and run.profiling.problems:
                run.profiling = Profiling()
            self._shown, self._shown_for = seen, preview

    def _stop(self) -> None:
        self._tuning.cancel()
        if self._building:
            self._failure = WorkbenchError("The build was stopped.")
        for build in self._unmeasured():
            build.run = build.run or Run(build.module.options)
            build.run.stop("Stopped", build.module)
        for build in self._unprofiled():
            assert build.run is not None
            build.run.profiling.stop("Stopped")
        for queue in (self._builds, self._measuring):  # Last, since a cancelled run forgets where it was.
            queue.drop(at_once=True)

    def _rest(self) -> None:
        self._tuning.cancel()
        self._ahead.plan([], self._base.options)
        self._cases.forget()
        super()._rest()

    def _tune(self) -> None:
        """Uses the preview's options but not its knobs, so that a stopped sweep resumes after a knob has moved."""
        options = self._wanted.options

        def target() -> Module | Kernel:
            return self._target(self._inspect(self._base.rebuild(**options) if options else self._base))

        self._tuning.start(target, Preview(options=options), on_gpu=machine.can_time(self._options()))

    def _keep(self) -> Mapping[str, str]:
        assert self._cell is not None
        knobs = {name: self.module.knob_space[name] for name in self._wanted.knobs}
        options = {
            name: OPTIONS[name].default if value is None else value for name, value in self._wanted.options.items()
        }
        old, self._line = self._line, self._cell.rewrite(knobs, options)
        self._cell.bind(self.module)
        self.module.watch(self._retyped)
        self._kept = self._wanted
        return {"old": old, "line": self._line}

    # The work, on the queues

    @property
    def _current(self) -> bool:
        """Whether the build on show is the one that the widgets describe."""
        return self._seen.get(self._wanted.key) is self._shown

    @property
    def _building(self) -> bool:
        return not self._current and self._failure is None

    @property
    def _compared(self) -> Inspection | None:
        """The pin, unless it is the build on show."""
        return None if self._pin is self._shown else self._pin

    def _in_sight(self) -> list[Inspection]:
        return list(dict.fromkeys(filter(None, (self._shown, self._pin))))

    def _runnable(self) -> list[Inspection]:
        """A build that is only dimmed, behind the next one or its error, is not worth running."""
        wanted = (build for build in self._in_sight() if self._current or build is not self._shown)
        return [build for build in wanted if build.module is not self._in_cell]

    def _unmeasured(self) -> list[Inspection]:
        return [build for build in self._runnable() if not build.measured]

    def _unprofiled(self) -> list[Inspection]:
        return [build for build in self._runnable() if self._profiler.awaits(build.run)]

    def _reconcile(self) -> None:
        if self._building:
            self._builds.submit(functools.partial(self._build, self._wanted), self._wanted.key)
        else:
            self._builds.drop()
        if build := next((build for build in self._in_sight() if build.sass is None), None):
            self._disassembly.submit(functools.partial(build.disassemble, self._publish), build)
        if not self._building and (build := next(iter(self._unmeasured()), None)):
            self._measuring.submit(functools.partial(self._measure, build), build.module)
        elif not self._building and self._in_cell is None and (build := next(iter(self._unprofiled()), None)):
            self._measuring.submit(functools.partial(self._profile, build), build.run)
        else:
            self._measuring.drop()
        if self._listeners and not self.working and self._in_cell is None:
            near = itertools.islice(ahead.neighbours(self._base, self._wanted, self._last_moved), ahead.MOST_NEIGHBOURS)
            seen = {key for key, _ in self._seen.items()}
            self._ahead.plan([each for each in near if each.key not in seen], self._options())

    def _inspect(self, module: Module) -> Inspection:
        if self._case is not None and module.typed is not module:
            measure.give_types(module, self._cases.source(), self._sizes[0], stands_for=self._base)
        return _inspection(self._only, module, self._ahead.ready(module))

    def _retyped(self) -> None:
        """A launch or the case has given a kernel new types. Previews that were built without them are forgotten."""
        with self._lock:
            if moved := {key: seen for key, seen in self._seen.items() if seen.build.key != seen.module.build.key}:
                self._seen.clear()
                for key, seen in moved.items():
                    self._seen.put(key, _inspection(self._only, seen.module)).run = seen.run
                self._request(self._wanted)
                self._publish()

    def _target(self, build: Inspection) -> Module | Kernel:
        return build.module if self._only is None else next(iter(build.kernels.values()), build.module)

    def _build(self, preview: Preview) -> None:
        try:
            built = self._inspect(self._base.rebuild(preview.knobs, **preview.options))
        except Exception as error:
            with self._lock:
                self._failure = error if preview == self._wanted else self._failure
            return
        with self._lock:
            self._seen.put(preview.key, built)
            if preview.key == self._wanted.key:
                self._request(preview)

    def _begin(self) -> None:
        # The case runs in its own cell: Interrupt reaches it, and no later cell has rebound its names yet.
        if self._case is None and machine.can_time(self._base.options):
            return
        with self._lock:
            if self._shown not in self._unmeasured() or self._measuring.working:
                return
            build, self._in_cell = self._shown, self._shown.module
        try:
            self._publish()
            if error := self._measure(build):
                raise error
            self._profile(build)
        finally:
            self._in_cell = None

    def _measure(self, build: Inspection) -> BaseException | None:
        with self._lock:
            if build.measured:
                return None
            build.run = run = Run(at_launch(build.module.options))
            counts = build is self._shown and self._shown_for.counts

        def wanted() -> bool:
            awaited = (each.run for each in self._unmeasured())
            return build.module is self._in_cell or (not self._building and run in awaited)

        self._look_up(build, run)
        case, echo = self._cases.source(), self._case is WHOLE_PROGRAM and build.module is self._in_cell
        return run.fill(self._target(build), case, self._sizes, self._base, counts, self._publish, wanted, echo)

    def _profile(self, build: Inspection) -> None:
        if (run := build.run) and self._profiler.awaits(run):
            self._publish()
            run.profiling.fill(run.subject, run.bench, run.options, self._publish)

    # The payload

    def _actions(self) -> tuple[Action, ...]:
        run, runs = self._shown.run, self._case is not None
        working = self._building or (runs and bool(self._unmeasured() or self._unprofiled())) or self._tuning.running
        offered: dict[Action, bool] = {
            "pin_previous": self._previous is not None and self._previous is not self._pin,
            "pin": self._current and bool(self._shown.kernels) and self._pin is not self._shown,
            "unpin": self._pin is not None,
            "tune": runs and not self._tuning.running,
            "cancel": working and self._active and not self._crash,
            "rerun": bool(self._crash or self._failure or (runs and self._current and self._shown.measured)),
            "save_bench": bool(run and run.done and run.measurements and self._current),
            "save_profile": bool(self._profiler.on and run and run.profiling.rivals and self._current),
            "load": self._tuning.downloadable,
            "save_csv": self._tuning.downloadable,
            "save_json": self._tuning.downloadable,
            "reset": self._wanted != self._kept,
            "keep": self._cell is not None and self._current and self._wanted != self._kept,
            "export": True,
        }
        return tuple(action for action, on in offered.items() if on)

    def _knobs(self) -> dict[str, Any]:
        return {name: self._wanted.knobs.get(name, knob.current) for name, knob in self._base.knob_space.items()}

    def _options(self) -> Options:
        return at_launch(self.module.options) if self._current else in_force(self._base, self._wanted.options)

    def _controls(self) -> tuple[Control, ...]:
        runs = self._case is not None
        widgets = self._wanted.widgets(self._base, self._options(), self._kept, runs=runs)
        return (*widgets, self._profiler.control(), *self._tuning.controls()) if runs else widgets

    def _status(self) -> Status:
        if (error := self._failure) is not None:
            line = error.line if isinstance(error, CompileError) else None
            tuning = "Tuning" * self._tuning.running
            return Status(tuning, stale="all", error=self._refusal or describe(error), error_line=line)
        if self._building:
            return Status("Building", stale="all", error=self._refusal)
        run = self._shown.run
        status = Status(error=self._refusal, error_line=run.error_line if run else None)
        if self._case is not None and (build := next((b for b in self._in_sight() if not b.measured), None)):
            run = build.run
            activity = str(run.position) if run and run.position else "Running the case"
            progress = run.sizes_done / len(self._sizes) if run and run.bench else None
            stale: Any = "results" if self._awaiting_results else ""
            return dataclasses.replace(status, activity=activity, progress=progress, stale=stale)
        if any(self._profiler.awaits(build.run) for build in self._in_sight()):
            return dataclasses.replace(status, activity="Profiling")
        if self._tuning.running:
            return dataclasses.replace(status, activity="Tuning", progress=self._tuning.progress)
        if any(build.sass is None for build in self._in_sight()):
            return dataclasses.replace(status, activity="Disassembling")
        return dataclasses.replace(status, activity="" if self._shown.measured else "Loading")

    @property
    def _awaiting_results(self) -> bool:
        """Until the first size has run, the last build's plots stay, dimmed."""
        run = self._shown.run
        return bool(self._last_results.figures) and not (run and (run.done or run.measurements))

    def _results(self) -> Results:
        if not self._awaiting_results:
            run, build, old, pinned = self._shown.run, self._shown.build, self._compared, None
            if old and old.run and old.run.bench:
                pinned = pin.on_present_lines(old.run.bench, old.build.request.source, build.request.source)
            self._last_results = run.results(self._sizes, build, pinned, old.run if old else None) if run else Results()
        return self._last_results

    def _outdated(self) -> Iterator[str]:
        """`wb.init` moves the widgets of how a kernel runs, and must not start every panel's case again."""
        run = self._shown.run
        if run and run.bench and self._current and (old := controls.differences(run.options, self._options())):
            yield f"The case ran with {', '.join(old)}, which wb.init has since changed. Press Run again."

    def _kernels(self) -> Iterator[KernelView]:
        shown, pinned = self._shown, self._compared
        others = pin.counterparts(shown, pinned) if pinned else {}
        for name in shown.kernels:
            view = shown.view(name, pinned, others.get(name))
            yield dataclasses.replace(view, note=pin.note(name, others.get(name))) if pinned else view
        yield from map(shown.view, shown.waiting)

    def _compose(self) -> Payload:
        shown, build = self._shown, self._shown.build
        names = [*shown.kernels, *shown.waiting]
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        return Payload(
            title=", ".join(names[:3]) + more or "No kernels",
            context=(
                build.arch,
                machine.device_name(shown.run.options if shown.run else self._options()),
                build.compiler,
            ),
            controls=self._controls(),
            actions=self._actions(),
            status=self._status(),
            pinned=pin.description(shown, self._pin) if self._pin else "",
            sources=(shown.source,),
            kernels=tuple(self._kernels()),
            results=self._results(),
            sweep=self._tuning.results,
            profiles=self._profiler.view(shown.run, self._compared.run if self._compared else None, shown.sass),
            loaded=self._tuning.keys_at(self._wanted),
            notes=(*self._outdated(), *(note for note in build.notes if note not in shown.waiting.values())),
            log=(build.log if self.module.options.ptxas_verbose else compiler.warnings_of(build)).strip(),
            recording=self._recording_id(self._current and shown.run is not None and shown.run.on_record),
        )


def _inspection(only: str | None, module: Module, ready: Inspection | None = None) -> Inspection:
    """Of all the module's kernels, or of the one called `only`, whose template's arguments a knob may have changed."""
    if only is None:
        return Inspection(module, None, ready)
    names = [*module.typed.kernels, *module.waiting]
    chosen = [only] if only in names else [name for name in names if family(name) == family(only)]
    return Inspection(module, tuple(chosen), ready)
