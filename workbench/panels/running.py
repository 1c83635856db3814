"""Runs a panel's case on one build, and keeps what has come of that so far."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench import measure, worker
from workbench.errors import UnsupportedError
from workbench.measure.case import CaseSource
from workbench.measure.records import Bench, Size
from workbench.measure.runs import BenchRun
from workbench.options import Options, at_launch
from workbench.panels.charts import plots
from workbench.panels.payload import Results
from workbench.panels.profiling import Profiling, Subject
from workbench.panels.state import describe
from workbench.runtime import Kernel, Module
from workbench.runtime.progress import Position, position_of


@dataclass(eq=False)
class Run:
    """`options` are those that it ran under. `remark` says why the device cannot run it, which is no failure."""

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

    def results(self, sizes: Sequence[Size], pinned: Bench | None) -> Results:
        """While it runs, the axes already span every size."""
        results = plots.results(self.bench, pinned, () if self.done else sizes) if self.bench else Results()
        notes, problems = (self.remark, *results.notes), (self.problem, *results.problems)
        return dataclasses.replace(results, notes=tuple(filter(None, notes)), problems=tuple(filter(None, problems)))
