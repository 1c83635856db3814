"""Profiles a panel's case on one build, and keeps what has come of that so far."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench import measure, worker
from workbench.errors import UnsupportedError
from workbench.measure.case import CaseSource, make_case
from workbench.measure.failures import FAILURES
from workbench.measure.plan import Plan
from workbench.measure.profile import simulated
from workbench.measure.profile.records import Profile
from workbench.measure.profile.run import first_of, profile_rival
from workbench.measure.records import Bench, Point
from workbench.options import Options
from workbench.panels.state import describe
from workbench.runtime import Kernel, Module


class Subject(NamedTuple):
    """What a run ran. A pinned build keeps its own, since its cell may have been given another case."""

    target: Module | Kernel
    case: CaseSource
    stands_for: Module


@dataclass(eq=False)
class Profiling:
    """`notes` say why a rival has no profile."""

    rivals: dict[str, Profile] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    done: bool = False

    @property
    def profile(self) -> Profile | None:
        """As `wb.profile` gives it."""
        return first_of(self.rivals) if self.rivals else None

    def stop(self, verb: str) -> None:
        self.problems, self.done = (*self.problems, f"{verb} before the profile was finished."), True

    def fill(self, subject: Subject | None, bench: Bench | None, options: Options, changed: Callable[[], None]) -> None:
        """Profiles the rivals that ran, at the last size at which any did. A wrong result can be slow too."""
        ran = [each for each in (bench.points if bench else ()) if each.status in ("ok", "wrong") and not each.baseline]
        self.rivals, self.notes, self.problems = {}, (), ()
        try:
            if not ran or subject is None:
                self.notes = ("There is no profile, since no kernel ran.",)
            else:
                size, (target, case, stands_for) = ran[-1].size, subject
                plan = Plan(target, make_case(case, size, measure.module_of(target).knobs), stands_for, aside=True)
                self._profile(plan, [each for each in ran if each.size == size], options, changed)
        except KeyboardInterrupt:
            self.stop("Interrupted")
            raise
        except (Exception, SystemExit) as error:  # The case function is the user's.
            self.problems += (describe(error),)
        self.done = True

    def _profile(self, plan: Plan, points: list[Point], options: Options, changed: Callable[[], None]) -> None:
        names = [each.rival for each in points]
        self.notes = tuple(f"{name} did not run, and has no profile." for name in plan.launches if name not in names)
        for point in points:
            worker.check_cancelled()
            try:
                self.rivals = self.rivals | {point.rival: profile_rival(plan, point.rival, point.size, options, None)}
            except (*FAILURES, UnsupportedError) as error:
                self.problems += (f"{point.rival} could not be profiled. {describe(error)}",)
            changed()
        # Counters hold no addresses. Those for the picture of a warp come last, so as not to delay the findings.
        for name, profile in self.rivals.items():
            if not profile.origin.simulated:
                worker.check_cancelled()
                self.rivals = self.rivals | {name: simulated.with_accesses(profile, plan, options)}
