"""The state of a kernel's panel: the preview that its widgets describe, the build on show, and the pin."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from workbench import compiler, measure, worker
from workbench.compiler import Knob, frontends
from workbench.errors import CompileError, OptionError, UnsupportedError
from workbench.lru import Lru
from workbench.measure.records import Bench
from workbench.measure.sizes import size_list
from workbench.options import OPTIONS, Options
from workbench.panels import controls, machine
from workbench.panels.base import Panel
from workbench.panels.charts import plots
from workbench.panels.inspection import Inspection
from workbench.panels.payload import Action, Control, Payload, Results, Status
from workbench.panels.preview import Preview
from workbench.panels.state import describe
from workbench.panels.tuning import Tuning
from workbench.runtime import Kernel, Module

_KEPT_BUILDS = 24

# Two nvdisasm and a bench would take the cores just as the browser needs them to draw the registers and PTX.
_HEAD_START = 0.1


@dataclass(frozen=True)
class CellLink:
    """What Keep in cell needs. `rewrite` gives `line` with the knobs and options that moved."""

    line: str
    rewrite: Callable[[Mapping[str, Knob], Mapping[str, Any]], str]
    bind: Callable[[Module], None]


class KernelPanel(Panel):
    """Widgets are a preview: they never change the module that the panel was given.

    A magic adds `where`, a constraint for Tune, and the `cell` that Keep in cell rewrites.
    """

    def __init__(
        self,
        target: Module | Kernel,
        case: Any = None,
        sizes: Iterable[Any] | None = None,
        *,
        where: Any = None,
        cell: CellLink | None = None,
    ) -> None:
        if not isinstance(target, Module | Kernel):
            raise OptionError(f"A panel shows a module from wb.compile or one of its kernels, not {target!r:.80}.")
        if sizes is not None and case is None:
            raise OptionError("sizes were given with no case to run at those sizes. Pass case= as well.")
        super().__init__()
        self._base = target.module if isinstance(target, Kernel) else target
        self._only = target.name if isinstance(target, Kernel) else None
        self._case, self._cell = case, cell
        self._sizes = None if sizes is None else size_list(sizes)
        self._line = cell.line if cell else ""

        self._wanted = self._shown_for = self._kept = Preview()
        self._seen: Lru[Inspection] = Lru(_KEPT_BUILDS)
        self._shown = self._seen.put(self._wanted.key, self._inspect(self._base))
        self._pin: Inspection | None = None
        self._previous: Inspection | None = None
        self._results = Results()
        self._failure: BaseException | None = None
        self._progress: float | None = None

        self._builds = self._queue("build", grace=1.0)
        self._disassembly = self._queue("disassemble", grace=60.0, delay=_HEAD_START)
        self._measuring = self._queue("measure", grace=1.5, delay=_HEAD_START)
        self._queued: list[Inspection] = []
        self._tuning = Tuning(self._base, case, self._sizes or (), where, self._queue("tune", grace=0), self._publish)
        self._base.watch(self._retyped)
        self.follows_launches = bool(frontends.generics(self._base.build.request))

    @property
    def module(self) -> Module:
        """The build on show."""
        return self._shown.module

    def succeed(self, earlier: Panel) -> None:
        if isinstance(earlier, KernelPanel):
            unchanged = earlier._shown.build.key == self._shown.build.key
            with self._lock:
                self._previous = earlier._previous if unchanged else earlier._shown
                self._pin = earlier._pin
                self._publish()

    # What the widgets ask for

    def _move(self, control: str, value: Any) -> None:
        if control.startswith("tune:"):
            self._tuning.set(control.removeprefix("tune:"), value)
        else:
            self._request(self._wanted.moved(self._base, control, value))

    def _press(self, action: str, argument: str) -> Mapping[str, str] | None:
        if action == "keep":
            return self._keep()
        if action.startswith("save_"):
            return self._tuning.download(action.removeprefix("save_"))
        if action == "reset":
            self._request(self._kept)
        elif action == "load":
            self._request(self._wanted.at(self._base, self._tuning.trial(argument).knobs))
        elif action == "tune":
            self._tune()
        elif action == "cancel":
            self._tuning.cancel()
        else:
            self._pin = {"pin": self._shown, "pin_previous": self._previous, "unpin": None}[action]
            self._follow_up()
        return None

    def _request(self, preview: Preview) -> None:
        self._wanted, self._failure, self._refusal = preview, None, ""
        if seen := self._seen.get(preview.key):
            self._builds.drop()
            if seen.problem:  # Interrupted, or the case has been mended since.
                seen.problem, seen.measured, self._queued = "", False, []
            self._show(preview, seen)
        else:
            self._measuring.drop()
            self._queued = []
            self._builds.submit(functools.partial(self._build, preview))

    def _tune(self) -> None:
        """Uses the preview's options but not its knobs, so that a stopped sweep resumes after a knob has moved."""
        options = self._wanted.options

        def target() -> Module | Kernel:
            return self._target(self._inspect(self._base.rebuild(**options) if options else self._base))

        self._tuning.start(target, on_gpu=machine.can_time(self._options()))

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

    def _inspect(self, module: Module) -> Inspection:
        if self._case is not None:
            measure.give_types(module, self._case, self._sizes[0] if self._sizes else None, stands_for=self._base)
        if self._only is None:
            return Inspection(module)
        family = self._only.partition("<")[0]
        names = [name for name in module.kernels if name == self._only]
        return Inspection(module, tuple(names or (n for n in module.kernels if n.partition("<")[0] == family)))

    def _retyped(self) -> None:
        """A launch has given a Python kernel new types. Previews that were built without them are forgotten."""
        with self._lock:
            if moved := {key: seen for key, seen in self._seen.items() if seen.build.key != seen.module.build.key}:
                self._seen.clear()
                for key, seen in moved.items():
                    self._seen.put(key, self._inspect(seen.module))
                self._request(self._wanted)
                self._publish()

    def _target(self, build: Inspection) -> Module | Kernel:
        return build.module if self._only is None else next(iter(build.kernels.values()), build.module)

    def _build(self, preview: Preview) -> None:
        try:
            built = self._seen.get(preview.key) or self._inspect(self._base.rebuild(preview.knobs, **preview.options))
        except Exception as error:
            with self._lock:
                if preview == self._wanted:
                    self._failure = error
                    self._publish()
                    self._follow_up()
            return
        with self._lock:
            self._seen.put(preview.key, built)
            if preview == self._wanted:
                self._show(preview, built)
                self._publish()

    def _show(self, preview: Preview, build: Inspection) -> None:
        self._shown, self._shown_for = build, preview
        self._follow_up()

    def _follow_up(self) -> None:
        """Queues the disassembly and the measuring that the build on show and the pin still lack."""
        builds = [build for build in (self._shown, self._pin) if build]
        if any(build.sass is None for build in builds):
            self._disassembly.submit(self._disassemble)
        lacking = [build for build in builds if not build.measured]
        if any(build not in self._queued for build in lacking):
            self._queued = lacking
            self._measuring.submit(functools.partial(self._measure_all, lacking, self._shown_for.counts))

    def _begin(self) -> None:
        # The case runs in its own cell: Interrupt reaches it, and no later cell has rebound its names yet.
        self._disassembly.submit(self._disassemble)
        only_loading = self._case is None and machine.can_time(self._base.options)
        error = None if only_loading else self._measure(self._shown, False)
        with self._lock:
            self._follow_up()
        if error:
            raise error

    def _disassemble(self) -> None:
        for build in (self._shown, self._pin):
            if build and build.sass is None:
                build.disassemble(self._publish)

    def _measure_all(self, builds: Iterable[Inspection], counts: bool) -> None:
        for build in builds:
            self._measure(build, counts)

    def _measure(self, build: Inspection, counts: bool) -> BaseException | None:
        """Loads and benches a build, and gives back the error, if any, that the panel now shows."""
        if build.measured:
            return None
        failure: BaseException | None = None
        try:
            build.module.load()
            if self._case is not None:
                self._bench(build, counts)
        except UnsupportedError as reason:
            build.remark = describe(reason)
        except KeyboardInterrupt as interrupt:
            build.problem, failure = "Interrupted before every size had run.", interrupt
        except Exception as error:
            build.problem, failure = describe(error), error
        with self._lock:
            build.measured, self._progress = True, None
            self._publish()
        return failure

    def _bench(self, build: Inspection, counts: bool) -> None:
        module, target = build.module, self._target(build)
        first = self._sizes[0] if self._sizes else None
        build.shapes = measure.launch_shape(target, self._case, first, stands_for=self._base)
        self._publish()
        if reason := module.why_not_runnable:
            raise UnsupportedError(reason)

        def progress(so_far: Bench) -> None:
            worker.check_cancelled()
            with self._lock:
                build.bench = so_far
                if build is self._shown:
                    self._progress = len({point.size for point in so_far.points}) / len(self._sizes or [None])
                    self._publish()

        build.bench = measure.bench(
            target, self._case, sizes=self._sizes, counts=counts, on_progress=progress, stands_for=self._base
        )

    # The payload

    def _actions(self) -> tuple[Action, ...]:
        current = self._wanted == self._shown_for
        offered: dict[Action, bool] = {
            "pin_previous": self._previous is not None and self._previous is not self._pin,
            "pin": current and bool(self._shown.kernels) and self._pin is not self._shown,
            "unpin": self._pin is not None,
            "tune": self._case is not None and not self._tuning.running,
            "cancel": self._tuning.running,
            "load": self._tuning.downloadable,
            "save_csv": self._tuning.downloadable,
            "save_json": self._tuning.downloadable,
            "reset": self._wanted != self._kept,
            "keep": self._cell is not None and current and self._wanted != self._kept,
            "export": True,
        }
        return tuple(action for action, on in offered.items() if on)

    def _options(self) -> Options:
        if self._wanted == self._shown_for:
            return self.module.options
        return self._base.options.replace(self._wanted.options)

    def _controls(self) -> tuple[Control, ...]:
        runs = self._case is not None
        widgets = self._wanted.widgets(self._base, self._options(), self._kept, runs=runs)
        return (*widgets, *self._tuning.controls()) if runs else widgets

    def _status(self) -> Status:
        if (error := self._failure) is not None:
            line = error.line if isinstance(error, CompileError) else None
            return Status(stale="all", error=self._refusal or describe(error), error_line=line)
        if self._wanted != self._shown_for or self._seen.get(self._wanted.key) is None:
            return Status("Building", stale="all", error=self._refusal)
        if self._tuning.running:
            return Status("Tuning", self._tuning.progress, error=self._refusal)
        if not all(build.measured for build in (self._shown, self._pin) if build) and self._case is not None:
            stale: Any = "results" if self._results.figures else ""
            return Status("Running the case", self._progress, stale, self._refusal)
        if any(build and build.sass is None for build in (self._shown, self._pin)):
            return Status("Disassembling", error=self._refusal)
        return Status("" if self._shown.measured else "Loading", error=self._refusal)

    def _current_results(self) -> Results:
        """While a new build runs, the last complete plots stay, dimmed; a first run's fill in as they come."""
        shown, pin = self._shown, self._pin
        if not shown.measured and self._results.figures:
            return self._results
        pinned = pin.bench if pin and pin is not shown else None
        results = plots.results(shown.bench, pinned) if shown.bench else Results()
        if shown.remark:
            results = dataclasses.replace(results, notes=(shown.remark, *results.notes))
        if shown.problem and not any(shown.problem in each for each in results.problems):
            results = dataclasses.replace(results, problems=(shown.problem, *results.problems))
        if shown.measured:
            self._results = results
        return results

    def _pinned(self) -> str:
        """The pinned build, by how it differs from the one on show."""
        if self._pin is None:
            return ""
        old, new = self._pin.module, self.module
        words = [f"{name}={controls.spell(v)}" for name, v in old.knobs.items() if new.knobs.get(name) != v]
        words += controls.differences(old.options, new.options)
        if old.build.request.source.text != new.build.request.source.text:
            words.insert(0, "the earlier source")
        return ", ".join(words) or "this build"

    def _compose(self) -> Payload:
        shown, build = self._shown, self._shown.build
        names = [*shown.kernels, *shown.waiting]
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        return Payload(
            title=", ".join(names[:3]) + more or "No kernels",
            context=(build.arch, machine.device_name(self.module.options), build.compiler),
            controls=self._controls(),
            actions=self._actions(),
            status=self._status(),
            pinned=self._pinned(),
            sources=(shown.source,),
            kernels=tuple(shown.view(name, self._pin) for name in names),
            results=self._current_results(),
            sweep=self._tuning.results,
            notes=tuple(note for note in build.notes if note not in shown.waiting.values()),
            log=(build.log if self.module.options.ptxas_verbose else compiler.warnings_of(build)).strip(),
        )
