"""Says when what is measured is an earlier build than its cell's. `magics/stale.py` notes that on the module."""

from __future__ import annotations

import warnings
from typing import cast

from workbench.compiler import symbols
from workbench.errors import WorkbenchWarning
from workbench.measure.case import Launch
from workbench.measure.plan import Plan, Target
from workbench.runtime import HostFunction, Kernel, Module


def _reason(held: Target | HostFunction, dropped: bool) -> str:
    if isinstance(held, Module):
        return held.staleness.module and f"The module is out of date: {held.staleness.module}"
    stale = cast(Module, held.module).staleness
    reasons = stale.dropped | stale.kernels if dropped else stale.kernels
    reason = reasons.get(symbols.bare_name(held.name)) if isinstance(held, Kernel) else stale.module
    return f"{held.name} is out of date: {reason}" if reason else ""


def staleness(plan: Plan, rival: str, *, dropped: bool = False) -> str:
    """Why the target, or a kernel or function that the case itself holds, is out of date.

    Its cell has failed since or, with `dropped`, no longer defines it.
    """
    steps = plan.launches.get(rival, ()) if plan.case.run is not None else ()
    named = (step.kernel if isinstance(step, Launch) else step.function for step in steps)
    held = [plan.target, *(each for each in named if not isinstance(each, str))]
    return next(filter(None, (_reason(each, dropped) for each in held)), "")


def warn_if_stale(target: Target) -> None:
    """Its figures are true of the build, so they are still given."""
    if stale := _reason(target, dropped=True):
        warnings.warn(stale, WorkbenchWarning, stacklevel=3)
