"""The state of a kernel's panel: the preview that its widgets describe, the build on show, and the pin."""

from __future__ import annotations

import dataclasses
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench import compiler, measure, worker
from workbench.compiler import Knob
from workbench.errors import CompileError, OptionError, UnsupportedError
from workbench.measure.records import Bench
from workbench.measure.sizes import size_list
from workbench.options import OPTIONS, Options
from workbench.panels import controls, machine, plots
from workbench.panels.base import Panel, describe
from workbench.panels.inspection import Inspection
from workbench.panels.payload import Action, Control, Payload, Results, Status
from workbench.runtime import Kernel, Module

_KEPT_BUILDS = 24


@dataclass(frozen=True)
class CellLink:
    """What Keep in cell needs. `rewrite` gives `line` with the knobs and options that moved."""

    line: str
    rewrite: Callable[[Mapping[str, Knob], Mapping[str, Any]], str]
    bind: Callable[[Module], None]


@dataclass(frozen=True)
class Preview:
    """How the widgets differ from the build that the panel was given."""

    knobs: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    counts: bool = False

    @property
    def key(self) -> str:
        return repr((sorted(self.knobs.items()), sorted(self.options.items()), self.counts))


class KernelPanel(Panel):
    """Widgets are a preview: they never change the module that the panel was given."""

    def __init__(
        self,
        target: Module | Kernel,
        case: Any = None,
        sizes: Iterable[Any] | None = None,
        *,
        where: Any = None,
        cell: CellLink | None = None,
    ) -> None:
        super().__init__()
        self._base = target.module if isinstance(target, Kernel) else target
        self._only = target.name if isinstance(target, Kernel) else None
        self._case, self._where, self._cell = case, where, cell
        self._sizes = None if sizes is None else size_list(sizes)
        self._line = cell.line if cell else ""

        self._wanted = self._shown_for = self._kept = Preview()
        self._shown = self._inspect(self._base)
        self._seen = OrderedDict({self._wanted.key: self._shown})
        self._pin: Inspection | None = None
        self._previous: Inspection | None = None
        self._results = Results()
        self._failure: BaseException | None = None
        self._refusal = ""
        self._progress: float | None = None

        self._builds = self._lane("build", grace=1.0)
        self._disassembly = self._lane("disassemble", grace=60.0)
        self._measuring = self._lane("measure", grace=1.5)

    @property
    def module(self) -> Module:
        """The build on show."""
        return self._shown.module

    def set(self, control: str, value: Any) -> None:
        with self._lock:
            try:
                self._request(self._moved(control, value))
            except OptionError as error:
                self._refusal = describe(error)
                self._publish()

    def act(self, action: str, argument: str = "") -> Mapping[str, str]:
        with self._lock:
            if action not in self._actions():
                return super().act(action, argument)
            if action == "keep":
                return self._keep()
            if action == "reset":
                self._request(self._kept)
            else:
                self._pin = {"pin": self._shown, "pin_previous": self._previous, "unpin": None}[action]
                self._follow_up()
        return {}

    def succeed(self, earlier: Panel) -> None:
        if isinstance(earlier, KernelPanel):
            unchanged = earlier.module.build.key == self.module.build.key
            with self._lock:
                self._previous = earlier._previous if unchanged else earlier._shown
                self._pin = earlier._pin
                self._publish()

    # What the widgets ask for

    def _moved(self, control: str, value: Any) -> Preview:
        kind, _, name = control.partition(":")
        wanted = self._wanted
        if kind == "knob" and name in self._base.knob_space:
            knob = self._base.knob_space[name]
            knobs = {**wanted.knobs, name: controls.chosen(name, knob.values, value)}
            if repr(knobs[name]) == repr(knob.current):
                del knobs[name]
            return dataclasses.replace(wanted, knobs=knobs)
        if kind == "option":
            parsed = controls.option_value(name, value)
            others = {other: given for other, given in wanted.options.items() if other != name}
            # Compared with what the other widgets imply, so that ftz can be switched off under fast_math.
            if parsed != getattr(self._base.options.replace(others), name):
                others[name] = parsed
            return dataclasses.replace(wanted, options=others)
        if control == "measure:counts":
            return dataclasses.replace(wanted, counts=controls.chosen("counts", (False, True), value))
        raise OptionError(f"The panel has no widget {control!r}.")

    def _request(self, preview: Preview) -> None:
        self._wanted, self._failure, self._refusal = preview, None, ""
        if preview.key in self._seen:
            self._builds.drop()
            self._show(preview)
        else:
            self._measuring.drop()
            self._builds.submit(functools.partial(self._build, preview))
            self._publish()

    def _keep(self) -> Mapping[str, str]:
        assert self._cell is not None
        knobs = {name: self.module.knob_space[name] for name in self._wanted.knobs}
        options = {
            name: OPTIONS[name].default if value is None else value for name, value in self._wanted.options.items()
        }
        old, self._line = self._line, self._cell.rewrite(knobs, options)
        self._cell.bind(self.module)
        self._kept = self._wanted
        self._publish()
        return {"old": old, "line": self._line}

    # The work, on the lanes

    def _inspect(self, module: Module) -> Inspection:
        if self._only is None:
            return Inspection(module)
        family = self._only.partition("<")[0]
        names = [name for name in module.kernels if name == self._only]
        return Inspection(module, tuple(names or (n for n in module.kernels if n.partition("<")[0] == family)))

    def _build(self, preview: Preview) -> None:
        try:
            built = self._inspect(self._base.rebuild(preview.knobs, **preview.options))
        except Exception as error:
            with self._lock:
                if preview == self._wanted:
                    self._failure = error
                    self._follow_up()
            return
        with self._lock:
            self._seen[preview.key] = built
            if preview == self._wanted:
                self._show(preview)
            while len(self._seen) > _KEPT_BUILDS:
                self._seen.popitem(last=False)

    def _show(self, preview: Preview) -> None:
        self._seen.move_to_end(preview.key)
        self._shown, self._shown_for = self._seen[preview.key], preview
        self._follow_up()

    def _follow_up(self) -> None:
        """Publishes what is known, and sends for what the build on show and the pin still lack."""
        self._publish()
        builds = [build for build in (self._shown, self._pin) if build]
        if any(build.sass is None for build in builds):
            self._disassembly.submit(self._disassemble)
        if not self._shown.measured:
            self._measuring.submit(functools.partial(self._measure, self._shown, self._shown_for.counts))

    def _begin(self) -> None:
        # The case runs in its own cell: Interrupt reaches it, and no later cell has rebound its names yet.
        self._disassembly.submit(self._disassemble)
        if self._case is None and machine.gpu(self._base.options):
            self._measuring.submit(functools.partial(self._measure, self._shown, False))
        elif (error := self._measure(self._shown, False)) and not isinstance(error, UnsupportedError):
            raise error

    def _disassemble(self) -> None:
        for build in (self._shown, self._pin):
            if build and build.sass is None:
                build.disassemble()
                self._publish()

    def _measure(self, build: Inspection, counts: bool) -> Any:
        """Loads and benches a build, and gives back the error, if any, that the panel now shows."""
        if build.measured:
            return None
        failure: BaseException | None = None
        try:
            build.module.load()
            if self._case is not None:
                self._bench(build, counts)
        except KeyboardInterrupt as interrupt:
            build.problem, failure = "Interrupted before every size had run.", interrupt
        except Exception as error:
            build.problem, failure = describe(error), error
        with self._lock:
            build.measured, self._progress = True, None
            self._publish()
        return failure

    def _bench(self, build: Inspection, counts: bool) -> None:
        module = build.module
        target = module if self._only is None else next(iter(build.kernels.values()), module)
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
        wanted, kept = self._wanted, self._kept
        widgets = [
            controls.choice_control(
                f"knob:{name}",
                name,
                knob.values,
                wanted.knobs.get(name, knob.current),
                changed=wanted.knobs.get(name) != kept.knobs.get(name),
            )
            for name, knob in self._base.knob_space.items()
        ]
        moved = [name for name in OPTIONS if wanted.options.get(name, ...) != kept.options.get(name, ...)]
        widgets += controls.option_controls(self._options(), moved, machine.gpu_count())
        if self._case is not None and machine.gpu(self._options()):
            help = "Also run the case in the simulator, to count sectors, bank conflicts and divergence."
            widgets.append(Control("measure:counts", "counts", "switch", "on" if wanted.counts else "off", help=help))
        return tuple(widgets)

    def _status(self) -> Status:
        if (error := self._failure) is not None:
            line = error.line if isinstance(error, CompileError) else None
            return Status(stale="all", error=self._refusal or describe(error), error_line=line)
        if self._wanted != self._shown_for:
            return Status("Building", stale="all", error=self._refusal)
        if not self._shown.measured and self._case is not None:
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
        if shown.problem:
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
        shown, build = self._shown, self.module.build
        names = list(shown.kernels)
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
            notes=build.notes,
            log=(build.log if self.module.options.ptxas_verbose else compiler.warnings_of(build)).strip(),
        )
