"""The panel of `%fwt_compare`: a library operation's rival paths, with their code, speed and error."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench import measure, runtime, worker
from workbench.errors import OptionError, UnsupportedError
from workbench.lru import Lru
from workbench.measure.records import Bench
from workbench.ops import compare
from workbench.ops.compare import OPERATIONS, Comparison, PathCode
from workbench.options import Options
from workbench.panels import controls, machine, units
from workbench.panels.base import Panel, download
from workbench.panels.charts import plots
from workbench.panels.inspection import Inspection
from workbench.panels.payload import Action, Control, Fact, KernelView, Pane, Payload, Results, Status, Table
from workbench.panels.running import Run
from workbench.panels.state import describe

_KEPT = 24


@dataclass(frozen=True)
class _Wanted:
    """What the widgets describe. `size` is the one whose kernels are on show."""

    asked: Comparison
    size: int
    options: Options


@dataclass
class _Code:
    """The kernels of every path at one size: a title and a build for each launch."""

    wanted: _Wanted
    builds: list[tuple[str, Inspection, PathCode]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(eq=False)
class _Run:
    asked: Comparison
    options: Options
    bench: Bench | None = None
    simulated: Bench | None = None  # With no GPU, the errors are computed here and only the times are recorded.
    remark: str = ""
    problem: str = ""
    done: bool = False

    def errors(self) -> Bench | None:
        """The errors to plot: simulated ones, then recorded ones (so labelled) for sizes too large to simulate."""
        if not self.simulated or not self.simulated.points:
            return self.bench
        recorded = (
            point for point in (self.bench.points if self.bench else ()) if point.size in self.simulated.skipped
        )
        rest = (dataclasses.replace(point, rival=f"{point.rival} (recorded)", baseline=True) for point in recorded)
        return dataclasses.replace(self.simulated, points=(*self.simulated.points, *rest))


def sizes_text(sizes: tuple[int, ...]) -> str:
    """As `--sizes` would take them."""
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


def _load_fact(shown: PathCode) -> Fact:
    origin = shown.load_origin
    if shown.load_seconds is None or origin is None:
        return Fact("load", "–", "not loaded here")
    where = f"recorded on {origin.card}" if origin.recorded else f"on {origin.card}"
    passes = f", all {len(shown.launches)} passes" if len(shown.launches) > 1 else ""
    return Fact("load", units.milliseconds(shown.load_seconds), where + passes)


def _table(asked: Comparison, bench: Bench) -> Table:
    kind = OPERATIONS[asked.operation]
    paths = list(dict.fromkeys([*kind.paths, *(point.rival for point in bench.points)]))
    failures = {(point.size, point.rival): plots.failure(point) for point in bench.points}
    rows = []
    for row in compare.table(bench):
        times = (f"{row.ms[path]:#.3g}".rstrip(".") if path in row.ms else "–" for path in paths)
        errors = (
            f"{units.error(row.error[path]) if path in row.error else '–'} {failures.get((row.size, path), '')}".strip()
            for path in paths
        )
        rows.append((units.size(row.size), *times, f"{row.speedup:.2f}×" if row.speedup else "–", *errors))
    names = [path.upper() if len(path) < 4 else path for path in paths]
    columns = (kind.size_label, *(f"{n} ms" for n in names), f"{names[1]} speed-up", *(f"{n} error" for n in names))
    return Table(f"By {kind.size_label}, {plots.provenance(bench.origin)}", columns, tuple(rows), open=True)


def _for_dtype(bench: Bench, dtype: str) -> Bench:
    """Without the FMA ceilings of other types."""
    if bench.ceilings is None:
        return bench
    flops = {name: peak for name, peak in bench.ceilings.flops.items() if name == dtype}
    return dataclasses.replace(bench, ceilings=dataclasses.replace(bench.ceilings, flops=flops))


def _results(run: _Run, pin: _Run | None) -> Results:
    kind = OPERATIONS[run.asked.operation]
    label, checked = kind.size_label, run.errors()
    benches = [bench for bench in (run.bench, run.simulated) if bench]
    figures = (
        run.bench and plots.speed_figure(_for_dtype(run.bench, run.asked.dtype), pin.bench if pin else None, label),
        checked and plots.error_figure(checked, pin.errors() if pin else None, label),
    )
    notes = [run.remark, *(note for bench in benches for note in bench.notes)]
    if run.bench and run.bench.origin.recorded:
        recorded = "times" if kind.simulated else "times and errors"
        notes.insert(0, f"No GPU is in use here, so nothing was timed: the {recorded} are the shipped recording's.")
        if not run.bench.points:
            notes.append(f"The recorded sizes are {sizes_text(kind.recorded_sizes)}.")
    return Results(
        figures=tuple(figure for figure in figures if figure),
        tables=tuple(_table(run.asked, bench) for bench in benches if bench.points)[:1],
        notes=tuple(filter(None, dict.fromkeys(notes))),
        problems=tuple(filter(None, (run.problem, *(text for bench in benches for text in plots.problems(bench))))),
    )


class ComparePanel(Panel):
    def __init__(self, asked: Comparison, options: Options, size: int | None = None) -> None:
        super().__init__()
        self._first = self._wanted = _Wanted(asked, size or _middle(asked), options)
        self._code: _Code | None = None
        self._runs: Lru[_Run] = Lru(_KEPT)
        self._run = self._runs.put((asked, options), _Run(asked, options))  # The one that the widgets describe.
        self._pin: _Run | None = None
        self._in_cell: _Run | None = None  # The one that `_begin` is measuring.
        self._results = Results()
        self._failure = ""
        self._builds = self._queue("build", grace=3.0)
        self._measuring = self._queue("measure", grace=1.5)

    def _move(self, control: str, value: Any) -> None:
        self._request(self._moved(control, value))

    def _press(self, action: str, argument: str) -> Mapping[str, str] | None:
        if action == "reset":
            self._request(self._first)
        elif action == "rerun":
            self._request(self._wanted)
        elif action == "save_bench":
            return download(self._run.bench or self._run.simulated, "csv")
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
        if name == "operation":
            asked = Comparison(str(value), total_bytes=asked.total_bytes)
            return _Wanted(asked, _middle(asked), wanted.options)
        if name == "dtype":
            asked = dataclasses.replace(asked, dtype=str(value), knob=None)
        elif name == "sizes":
            listed = measure.parse_sizes(str(value)) if str(value).strip() else None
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
            self._run = run if run and run.done and not run.problem else self._runs.put(key, _Run(*key))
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
                for number, launch in enumerate(shown.launches, 1):
                    build = Inspection(launch.kernel.module, (launch.kernel.name,))
                    build.run = Run(wanted.options, {launch.kernel.name: (launch.block, launch.shared)})
                    step = f", pass {number} of {len(shown.launches)}" if len(shown.launches) > 1 else ""
                    code.builds.append((f"{path}{step}: {launch.kernel.name}", build, shown))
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
                store("bench", compare.measure(run.asked, run.options, functools.partial(store, "bench")))
            except UnsupportedError as reason:
                run.remark = describe(reason)
            if OPERATIONS[run.asked.operation].simulated and runtime.backend_for(run.options).hardware is None:
                store("simulated", compare.simulate(run.asked, run.options, functools.partial(store, "simulated")))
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
            "save_bench": run.done and bool(run.bench or run.simulated),
            "reset": self._wanted != self._first,
            "export": True,
        }
        return tuple(action for action, on in offered.items() if on)

    def _options(self) -> Options:
        return self._wanted.options

    def _controls(self) -> tuple[Control, ...]:
        asked, options = self._wanted.asked, self._wanted.options
        kind = OPERATIONS[asked.operation]
        batch = str(asked.batch or "auto")
        rows = f"Rows at each size. auto {'makes the matrices square' if kind.square else 'fills 1 GiB'}."
        widgets = [
            controls.choice_control("compare:operation", "operation", list(OPERATIONS), asked.operation),
            controls.choice_control("compare:dtype", "dtype", kind.dtypes, asked.dtype),
            Control("compare:sizes", "sizes", "text", sizes_text(asked.sizes), help="a..b doubles; a..b:step adds."),
            Control("compare:batch", "batch", "number", batch, help=rows),
        ]
        if values := kind.knob_values(asked.dtype):
            widgets.append(controls.choice_control("compare:knob", kind.knob, values, asked.knob or values[-1]))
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
            stale = stale or ("results" if self._results.figures else "")
            return Status("Measuring", done / len(run.asked.sizes), stale, error)
        if self._building:
            return Status("Building", None, stale, error)
        awaited = code is not None and not stale and any(build.sass is None for _, build, _ in code.builds)
        return Status("Disassembling" if awaited else "", None, stale, error)

    def _current_results(self) -> Results:
        run = self._run
        if not run.done and self._results.figures:
            return self._results
        results = _results(run, None if self._pin is run else self._pin)
        if run.done:
            self._results = results
        return results

    def _pinned(self) -> str:
        if (pin := self._pin) is None:
            return ""
        knob = OPERATIONS[pin.asked.operation].knob
        settings = {"dtype": pin.asked.dtype, "batch": pin.asked.batch, knob: pin.asked.knob}
        words = [f"{name}={value}" for name, value in settings.items() if value is not None]
        return ", ".join([*words, *controls.differences(pin.options, self._wanted.options)])

    def _kernels(self) -> tuple[tuple[Pane, ...], tuple[KernelView, ...]]:
        builds = self._code.builds if self._code else []
        sources = list(dict.fromkeys(build.source for _, build, _ in builds))
        views = []
        for title, build, shown in builds:
            view = build.view(next(iter(build.kernels)), source=sources.index(build.source))
            facts = tuple(_load_fact(shown) if fact.label == "load" else fact for fact in view.facts)
            views.append(dataclasses.replace(view, name=title, facts=facts))
        return tuple(sources), tuple(views)

    def _compose(self) -> Payload:
        wanted = self._wanted
        sources, kernels = self._kernels()
        builds = [build.module.build for _, build, _ in self._code.builds] if self._code else []
        built = (builds[0].arch, machine.device_name(wanted.options), builds[0].compiler) if builds else ()
        return Payload(
            title=OPERATIONS[wanted.asked.operation].title,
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
        )
