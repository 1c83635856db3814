"""Runs a panel's case on one build, and keeps what has come of that so far."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench import measure, worker
from workbench.compiler.model import Build
from workbench.errors import UnsupportedError, WorkbenchError
from workbench.measure.case import CaseSource
from workbench.measure.records import Bench, Size
from workbench.measure.runs import SIMULATOR_BUDGET_SECONDS, BenchRun
from workbench.options import Options, at_launch
from workbench.panels.charts import plots, replays
from workbench.panels.payload import Results
from workbench.panels.profiling import Profiling, Subject
from workbench.panels.recorded.replay import Replayed
from workbench.panels.recorded.stored import Measured
from workbench.panels.state import describe
from workbench.runtime import Kernel, Module
from workbench.runtime.backends import counting
from workbench.runtime.progress import Position, position_of


@dataclass(eq=False)
class Run:
    """`options` are those that it ran under. `remark` says why the device cannot run it, which is no failure.

    With no GPU, `recorded` stands in for the card's measurements, or else `unrecorded` may say why none does.
    `on_record` says that the cell's recording holds this setting, on a GPU too.
    """

    options: Options
    shapes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    bench: Bench | None = None
    position: Position | None = None
    problem: str = ""
    remark: str = ""
    line: int | None = None
    subject: Subject | None = None
    profiling: Profiling = field(default_factory=Profiling)
    done: bool = False
    recorded: Replayed | None = None
    unrecorded: str = ""
    on_record: bool = False

    @property
    def measurements(self) -> Bench | None:
        """The recorded ones, if there are any."""
        return (self.recorded and self.recorded.measured.bench) or self.bench

    def replay(self, recorded: Replayed) -> None:
        self.recorded, self.unrecorded, self.on_record = recorded, "", True
        if profiles := recorded.measured.profiles:
            self.profiling = Profiling(profiles, recorded.measured.notes, done=True)

    def on_card(self, load: float | None) -> Measured:
        """Without what the simulator gave, which a reader's own simulator will give again."""
        rivals, notes = self.profiling.rivals, (*self.profiling.notes, *self.profiling.problems)
        counted = {name: each for name, each in rivals.items() if not each.origin.simulated}
        bench = self.measurements
        return Measured(
            bench if bench and not bench.origin.simulated else None, load, counted, notes if counted else ()
        )

    def simulated(self, size: Size) -> Bench | None:
        """The simulator's counts at one size, or None if it fails or is not soon done."""
        assert self.subject is not None
        options = counting(self.options).replace({"launch_timeout": SIMULATOR_BUDGET_SECONDS})
        try:
            bench = BenchRun(options, "cold", False, lambda _: None).over([size], *self.subject, lambda _: None)
        except (WorkbenchError, MemoryError):
            return None
        return bench if all(point.status in ("ok", "wrong") for point in bench.points) else None

    @property
    def sizes_done(self) -> int:
        return len({point.size for point in self.bench.points}) if self.bench else 0

    @property
    def error_line(self) -> int | None:
        points = self.bench.points if self.bench else ()
        return next(filter(None, (self.line, *(point.line for point in points))), None)

    def stop(self, verb: str, module: Module) -> None:
        position = self.position
        self.problem = f"{verb} before every size had run" + (
            position.where(f": {position.kernel} was") if position else "."
        )
        self.line = position.line if position and position.source == module.build.request.source else None
        self.done = True

    def fill(
        self,
        target: Module | Kernel,
        case: CaseSource | None,
        sizes: Sequence[Size],
        stands_for: Module,
        counts: bool,
        changed: Callable[[], None],
        wanted: Callable[[], bool],
        echo: bool = False,
    ) -> BaseException | None:
        """Loads and benches the target, and gives back the error that a cell should raise, if any.

        Once it is no longer `wanted` it ends between two sizes, which spares the device worker. With `echo`, what host
        code prints goes to the cell's output, and a program that cannot run is an error.
        """
        module = measure.module_of(target)
        failure: BaseException | None = None

        def moved(event: Any) -> None:
            if isinstance(event, Position):
                self.position = event
                changed()

        def grown(so_far: Bench) -> None:
            worker.check_cancelled()
            self.bench, self.position = so_far, None
            if self.sizes_done < len(sizes):
                changed()
                if not wanted():
                    raise worker.Cancelled

        try:
            module.load()
            if case is not None:
                self.subject = Subject(target, case, stands_for)
                self.shapes = measure.launch_shape(target, case, sizes[0], stands_for=stands_for)
                changed()
                if reason := module.why_not_runnable:
                    raise UnsupportedError(reason)
                run = BenchRun(at_launch(module.options), "cold", counts, moved)
                run.echo = echo
                self.bench = run.over(sizes, target, case, stands_for, grown)
                self.shapes = {name: (each.threads, each.shared) for name, each in run.shapes.items()} | {**self.shapes}
                failure = run.errors[0] if len(run.errors) == len(run.points) else None
        except UnsupportedError as reason:
            self.remark, failure = describe(reason), reason if echo else None
        except worker.Cancelled:
            if not self.done:  # Set aside, and not stopped: if its build comes back, it starts over.
                self.bench = self.position = None
            raise
        except KeyboardInterrupt as interrupt:
            self.position, failure = position_of(interrupt), interrupt
            self.stop("Interrupted", module)
        except (Exception, SystemExit) as error:
            self.problem, failure = describe(error), error
        self.done = True
        return failure

    def results(self, sizes: Sequence[Size], build: Build, pinned: Bench | None, old: Run | None) -> Results:
        """While it runs, the axes already span every size. `pinned` is the bench of `old`, at the present lines."""
        if self.recorded and (timed := self.recorded.measured.bench):
            results = replays.results(timed, self.bench, old.measurements if old else None, pinned)
            remarks = self.recorded.note(build.arch, build.compiler), self.remark
        else:
            results = plots.results(self.bench, pinned, () if self.done else sizes) if self.bench else Results()
            remarks = self.unrecorded, self.remark
        notes, problems = (*remarks, *results.notes), (self.problem, *results.problems)
        return dataclasses.replace(results, notes=tuple(filter(None, notes)), problems=tuple(filter(None, problems)))
