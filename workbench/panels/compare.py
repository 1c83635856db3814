"""The panel of `%fwt_compare`: a library operation's rival paths, with their code, speed and error."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench import __version__, measure, runtime, worker
from workbench.errors import OptionError, UnsupportedError, WorkbenchError
from workbench.lru import Lru
from workbench.measure.records import Bench
from workbench.ops import compare, replay
from workbench.ops.compare import PathCode
from workbench.ops.comparison import L2, MEMORY, OPERATIONS, PLACES, Comparison, read_sizes
from workbench.options import Options
from workbench.panels import controls, machine, points, units
from workbench.panels.base import Panel, download
from workbench.panels.charts import comparisons
from workbench.panels.charts.comparisons import Figures
from workbench.panels.inspection import Inspection
from workbench.panels.payload import Action, Control, Fact, KernelView, Pane, Payload, Results, Status
from workbench.panels.recorded import recorder
from workbench.panels.recorded.identity import Identity, Settings, option_settings
from workbench.panels.recorded.replay import Moves, Recordable, Replayed
from workbench.panels.recorded.stored import Measured
from workbench.panels.running import Run
from workbench.panels.state import describe

_KEPT = 24
_OTHER_SIZES = "as typed"
_DATA_HELP = "memory: a large array and a cold cache. L2: an array that stays in the cache, so that arithmetic shows."


@dataclass(frozen=True)
class _Wanted:
    """What the widgets describe. `size` is the one whose kernels are on show."""

    asked: Comparison
    size: int
    options: Options


@dataclass
class _Code:
    """The kernels of every path at one size: a path and a build for each launch."""

    wanted: _Wanted
    builds: list[tuple[str, Inspection, PathCode]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(eq=False)
class _Run(Figures):
    options: Options = field(kw_only=True)
    problem: str = ""
    done: bool = False
    on_record: bool = False  # The cell's recording holds this setting.

    @property
    def settings(self) -> Settings:
        return {name: str(value) for name, value in vars(self.asked).items()} | option_settings(self.options)

    def replay(self, recorded: Replayed) -> None:
        self.bench, self.in_notebook, self.on_record = recorded.measured.bench, True, True

    @property
    def measurements(self) -> Bench | None:
        """The times, or where there are none the simulated errors."""
        return next((bench for bench in (self.bench, self.simulated) if bench and bench.points), None)


def sizes_text(sizes: tuple[int, ...]) -> str:
    """As `--sizes` would take them."""
    doubled = next((n for n, size in enumerate(sizes) if size != sizes[0] << n), 0)
    if doubled > 3:
        return f"{sizes_text(sizes[:doubled])},{sizes_text(sizes[doubled:])}"
    steps = {after - before for before, after in itertools.pairwise(sizes)}
    if len(sizes) > 2 and sizes == tuple(sizes[0] << step for step in range(len(sizes))):
        ends = (f"2**{end.bit_length() - 1}" if end.bit_count() == 1 else str(end) for end in (sizes[0], sizes[-1]))
        return "..".join(ends)
    if len(sizes) > 2 and len(steps) == 1 and min(steps) > 0:
        return f"{sizes[0]}..{sizes[-1]}:{min(steps)}"
    return ",".join(map(str, sizes))


def whole_number(name: str, text: Any) -> int | None:
    """`1024` or `2**10`; None for `auto`."""
    if str(text).strip().lower() in ("", "auto"):
        return None
    try:
        (number,) = measure.parse_sizes(str(text))
    except ValueError:
        number = None
    if not isinstance(number, int):
        raise OptionError(f"{name} cannot be {text!r}. Give one whole number, or auto.")
    return number


def _middle(asked: Comparison) -> int:
    sizes: list[int] = sorted(asked.sizes)
    return sizes[len(sizes) * 2 // 3]


def _load_fact(shown: PathCode, options: Options) -> Fact:
    origin = shown.load_origin
    if shown.load_seconds is None or origin is None:
        return Fact("load", "–", "not loaded here" if machine.can_time(options) else "not recorded")
    details = [f"recorded on {origin.card}" if origin.recorded else f"on {origin.card}"]
    details += [f"all {len(shown.launches)} passes"] * (len(shown.launches) > 1)
    details.append(f"median of {shown.load_samples}" if shown.load_samples > 1 else "one sample")
    return Fact("load", units.milliseconds(shown.load_seconds), ", ".join(details))


def _results(run: _Run, pin: _Run | None) -> Results:
    results = comparisons.results(run, pin)
    notes, asked = results.notes, run.asked
    recorded = replay.sizes(asked) if run.recorded else ()
    if recorded and not set(asked.sizes) & set(recorded):
        notes = (*notes, f"The recorded sizes are {sizes_text(recorded)}.")
    return dataclasses.replace(results, notes=notes, problems=tuple(filter(None, (run.problem, *results.problems))))


def _recorded_knob(asked: Comparison, record: str) -> list[str]:
    """The values that `--record` names."""
    axes, knob = controls.axes_in(record, points.FLAG), asked.kind.knob
    if (other := next((name for name in axes if name != knob), None)) or (axes and not asked.knob_value):
        takes = f"only {knob}" if asked.knob_value else f"nothing in {asked.dtype}"
        raise OptionError(f"{points.FLAG}: {asked.operation} can vary {takes}; got {other or knob}.")
    values = asked.kind.knob_values(asked.dtype)
    return list(dict.fromkeys(str(controls.chosen(knob, values, word)) for word in axes.get(knob, ())))


class ComparePanel(Panel, Recordable):
    """A notebook records it only at the values in `record`. The shipped recording serves for the rest."""

    def __init__(self, asked: Comparison, options: Options, size: int | None = None, record: str = "") -> None:
        self._recorded_knob = _recorded_knob(asked, record)
        super().__init__()
        self._first = self._wanted = _Wanted(asked, size or _middle(asked), options)
        self._code: _Code | None = None
        self._runs: Lru[_Run] = Lru(_KEPT)
        self._simulations: Lru[Bench] = Lru(_KEPT)  # Runs that differ in their batch or data share one.
        self._run = self._new_run(asked, options)  # The one that the widgets describe.
        self._pin: _Run | None = None
        self._in_cell: _Run | None = None  # The one that `_begin` is measuring.
        self._results = Results()
        self._failure = ""
        self._builds = self._queue("build", grace=3.0)
        self._measuring = self._queue("measure", grace=1.5)

    def _new_run(self, asked: Comparison, options: Options) -> _Run:
        run = _Run(asked, options=options)
        found, why_not = self._replayed(run.settings)
        run.on_record = found is not None
        if not machine.can_time(options):  # Recorded times are at hand, and are shown while the simulator works.
            if found:
                run.replay(found)
            else:
                with contextlib.suppress(WorkbenchError):  # Measuring will report it.
                    run.bench = compare.measure(asked, options)
                # At a mere other setting, the shipped recording's own notes say enough.
                run.remark = "" if self.recording else why_not
        return self._runs.put((asked, options), run)

    def identity(self) -> Identity:
        return Identity({"library": __version__})

    def points(self) -> list[Moves]:
        return [{"compare:knob": value} for value in self._recorded_knob]

    def take(self, card: str, date: str) -> Replayed | None:
        run = self._run
        if run.problem or not (run.bench and self._code and self._code.builds) or run.recorded:
            return None
        build = self._code.builds[0][1].build
        run.replay(taken := recorder.taken(card, date, run.settings, build.arch, build.compiler, Measured(run.bench)))
        return taken

    def offer(self, recordings: Sequence[Any], *, own_cell: bool) -> None:
        super().offer(recordings, own_cell=own_cell)
        if recordings:
            self._run = self._new_run(self._wanted.asked, self._wanted.options)
            self._publish()

    def _move(self, control: str, value: Any) -> None:
        self._request(self._moved(control, value))

    def _press(self, action: str, argument: str) -> Mapping[str, str] | None:
        if action == "reset":
            self._request(self._first)
        elif action == "rerun":
            self._request(self._wanted)
        elif action == "save_bench":
            return download(self._run.measurements, "csv")
        else:
            self._pin = self._run if action == "pin" else None
        return None

    def _moved(self, control: str, value: Any) -> _Wanted:
        wanted, asked = self._wanted, self._wanted.asked
        group, _, name = control.partition(":")
        if group == "option":
            options = wanted.options.replace({name: controls.option_value(name, value)}, "The panel")
            return dataclasses.replace(wanted, options=options)
        if name == "size":
            return dataclasses.replace(wanted, size=controls.chosen("size", self._code_sizes(), value))
        if name == "preset" and value == _OTHER_SIZES:
            return wanted
        if name == "operation":
            data = asked.data if Comparison(str(value)).kind.recorded_in_l2 else MEMORY
            asked = Comparison(str(value), total_bytes=asked.total_bytes if data == asked.data else None, data=data)
            return _Wanted(asked, _middle(asked), wanted.options)
        if name == "dtype":
            asked = dataclasses.replace(asked, dtype=str(value), knob=None)
        elif name == "data":
            moved = dataclasses.replace(asked, data=str(value))
            own = self._first.asked.total_bytes if moved.data == self._first.asked.data else None
            asked = dataclasses.replace(moved, total_bytes=own)  # A size given for one place does not suit the other.
        elif name in ("sizes", "preset"):
            listed = read_sizes(asked.operation, str(value)) if str(value).strip() else None
            asked = dataclasses.replace(asked, sizes=listed)
        elif name == "batch":
            asked = dataclasses.replace(asked, batch=whole_number(name, value))
        elif name == "knob":
            asked = dataclasses.replace(asked, knob=whole_number(name, value))
        else:
            raise OptionError(f"The panel has no widget {control!r}.")
        return _Wanted(asked, wanted.size if wanted.size in asked.sizes else _middle(asked), wanted.options)

    def _request(self, wanted: _Wanted) -> None:
        old, self._wanted, self._failure = self._wanted, wanted, ""
        if (key := (wanted.asked, wanted.options)) != (old.asked, old.options) or self._run.problem:
            run = self._runs.get(key)
            self._run = run if run and run.done and not run.problem else self._new_run(*key)
            if old.asked.operation != wanted.asked.operation:  # Its curves would stand under another's title.
                self._pin, self._results = None, Results()

    @property
    def _building(self) -> bool:
        return not self._failure and (self._code is None or self._code.wanted != self._wanted)

    def _reconcile(self) -> None:
        builds = [build for _, build, _ in self._code.builds] if self._code else []
        if self._building:
            self._builds.submit(functools.partial(self._build, self._wanted), self._wanted)
        elif build := next((build for build in builds if build.sass is None), None):
            self._builds.submit(functools.partial(build.disassemble, self._publish), build)
        if self._run.done or self._run is self._in_cell:
            self._measuring.drop()
        else:
            self._measuring.submit(functools.partial(self._measure, self._run), self._run)

    def _stop(self) -> None:
        self._measuring.drop(at_once=True)
        if self._building:
            self._builds.drop(at_once=True)
            self._failure = "The build was stopped."
        if not self._run.done:
            self._run.problem, self._run.done = "Stopped before every size had run.", True

    def _begin(self) -> None:
        with self._lock:
            if self._measuring.working:
                return
            self._in_cell = run = self._run
        try:
            self._publish()
            self._measure(run)
        except KeyboardInterrupt:
            run.problem, run.done = "Interrupted before every size had run.", True
            raise
        finally:
            self._in_cell = None

    def _build(self, wanted: _Wanted) -> None:
        code = _Code(wanted)
        try:
            for path, shown in compare.shown(wanted.asked, wanted.size, wanted.options).items():
                code.notes += [f"{path}: {shown.reason}"] if shown.reason else []
                for launch in shown.launches:
                    build = Inspection(launch.kernel.module, (launch.kernel.name,))
                    build.run = Run(wanted.options, {launch.kernel.name: (launch.block, launch.shared)})
                    code.builds.append((path, build, shown))
        except Exception as error:
            with self._lock:
                self._failure = describe(error) if wanted == self._wanted else self._failure
            return
        with self._lock:
            self._code = code if wanted == self._wanted else self._code

    def _measure(self, run: _Run) -> None:
        def store(name: str, so_far: Bench) -> None:
            worker.check_cancelled()
            setattr(run, name, so_far)
            self._publish()

        if run.done:
            return
        try:
            try:
                if not (run.bench and run.bench.origin.recorded):
                    store("bench", compare.measure(run.asked, run.options, functools.partial(store, "bench")))
            except UnsupportedError as reason:
                run.remark = describe(reason)
            if run.asked.kind.simulated and runtime.backend_for(run.options).hardware is None:
                key, progress = (compare.simulated_part(run.asked), run.options), functools.partial(store, "simulated")
                progress(self._simulations.get(key) or self._simulations.put(key, compare.simulate(*key, progress)))
        except Exception as error:
            run.problem = describe(error)
        run.done = True

    def _code_sizes(self) -> list[int]:
        return sorted({*self._wanted.asked.sizes, self._wanted.size})

    def _actions(self) -> tuple[Action, ...]:
        run = self._run
        offered: dict[Action, bool] = {
            "pin": run.done and not run.problem and run is not self._pin,
            "unpin": self._pin is not None,
            "cancel": self._active and not self._crash and (self._building or not (run.done or run is self._in_cell)),
            "rerun": bool(self._crash or self._failure or run.problem),
            "save_bench": run.done and run.measurements is not None,
            "reset": self._wanted != self._first,
            "export": True,
        }
        return tuple(action for action, on in offered.items() if on)

    def _options(self) -> Options:
        return self._wanted.options

    def _controls(self) -> tuple[Control, ...]:
        asked, options = self._wanted.asked, self._wanted.options
        kind, batch = asked.kind, str(asked.batch or "auto")
        fills = (
            f"fills {asked.total_bytes:,} bytes"
            if asked.total_bytes
            else "fills 1 GiB, or with data in L2 what stays there"
        )
        rows = f"Rows at each size. auto {'makes the matrices square' if kind.square else fills}."
        widgets = [
            controls.choice_control("compare:operation", "operation", list(OPERATIONS), asked.operation),
            controls.choice_control("compare:dtype", "dtype", kind.dtypes, asked.dtype),
        ]
        if kind.recorded_in_l2:
            widgets.append(Control("compare:data", "data in", "select", asked.data, PLACES, help=_DATA_HELP))
        if named := kind.named_sizes:
            preset = next((name for name, sizes in named.items() if sizes == asked.sizes), _OTHER_SIZES)
            widgets.append(
                controls.choice_control("compare:preset", "lengths", list(dict.fromkeys([*named, preset])), preset)
            )
        widgets += [
            Control(
                "compare:sizes",
                "sizes",
                "text",
                sizes_text(asked.sizes),
                help="a..b doubles; a..b:step adds; a,b,c lists.",
            ),
            Control("compare:batch", "batch", "number", batch, help=rows),
        ]
        if values := kind.knob_values(asked.dtype):
            widgets.append(controls.choice_control("compare:knob", kind.knob, values, asked.knob_value))
        widgets.append(controls.choice_control("compare:size", "code at", self._code_sizes(), self._wanted.size))
        moved = [name for name, given in options.given.items() if given != self._first.options.given.get(name)]
        return (*widgets, *controls.option_controls(options, moved))

    def _status(self) -> Status:
        run, code = self._run, self._code
        error = self._refusal or self._failure
        stale: Any = "" if code is None or code.wanted == self._wanted else "all"
        if not run.done:
            latest = run.simulated or run.bench
            done = len({point.size for point in latest.points}) if latest and not latest.origin.recorded else 0
            stale = stale or ("results" if self._keeps_last_results else "")
            return Status("Measuring", done / len(run.asked.sizes), stale, error)
        if self._building:
            return Status("Building", None, stale, error)
        awaited = code is not None and not stale and any(build.sass is None for _, build, _ in code.builds)
        return Status("Disassembling" if awaited else "", None, stale, error)

    @property
    def _keeps_last_results(self) -> bool:
        """While a GPU measures, the last run's plots stay, dimmed."""
        return not self._run.done and bool(self._results.figures) and machine.can_time(self._run.options)

    def _current_results(self) -> Results:
        run = self._run
        if self._keeps_last_results:
            return self._results
        results = _results(run, None if self._pin is run else self._pin)
        if run.done:
            self._results = results
        return results

    def _pinned(self) -> str:
        if (pin := self._pin) is None:
            return ""
        old, new = pin.asked, self._wanted.asked
        settings = {
            "dtype": old.dtype,
            "data": old.data if L2 in (old.data, new.data) else None,
            "batch": old.batch or (new.batch and "auto"),
            old.kind.knob: old.knob_value,
        }
        words = [f"{name}={value}" for name, value in settings.items() if value is not None]
        return ", ".join([*words, *controls.differences(pin.options, self._wanted.options)])

    def _kernels(self) -> tuple[tuple[Pane, ...], tuple[KernelView, ...]]:
        builds = self._code.builds if self._code else []
        sources = list(dict.fromkeys(build.source for _, build, _ in builds))
        current = self._code is not None and self._code.wanted == self._wanted
        abreast = len({path for path, _, _ in builds}) > 1
        views, passes = [], Counter[str]()
        for path, build, shown in builds:
            (name,) = build.kernels
            passes[path] += 1
            step = f", pass {passes[path]} of {len(shown.launches)}" if len(shown.launches) > 1 else ""
            load = _load_fact(shown, self._wanted.options) if current else Fact("load", "–", "not built")
            view = build.view(name, source=sources.index(build.source))
            facts = tuple(load if fact.label == "load" else fact for fact in view.facts)
            views.append(dataclasses.replace(view, name=f"{path}{step}: {name}", facts=facts, column=path * abreast))
        return tuple(sources), tuple(views)

    def _compose(self) -> Payload:
        wanted = self._wanted
        sources, kernels = self._kernels()
        builds = [build.module.build for _, build, _ in self._code.builds] if self._code else []
        built = (builds[0].arch, machine.device_name(wanted.options), builds[0].compiler) if builds else ()
        return Payload(
            title=wanted.asked.kind.title,
            context=built or (machine.device_name(wanted.options),),
            controls=self._controls(),
            actions=self._actions(),
            status=self._status(),
            pinned=self._pinned(),
            sources=sources,
            kernels=kernels,
            stacked=True,
            results=self._current_results(),
            notes=tuple(self._code.notes) if self._code else (),
            recording=self._recording_id(self._run.on_record),
        )
