"""`wb.profile`: each rival of a case, under the card's counters where they are open and in the simulator elsewhere."""

from __future__ import annotations

import dataclasses
from typing import Any

from workbench.errors import LaunchError
from workbench.measure.case import CaseSource, make_case
from workbench.measure.plan import Plan, Target, module_of
from workbench.measure.profile import counted, hardware, simulated
from workbench.measure.profile.records import Profile
from workbench.measure.records import Size
from workbench.measure.sizes import one_size
from workbench.measure.staleness import warn_if_stale
from workbench.options import Options, at_launch
from workbench.runtime import backend_for
from workbench.runtime.backends.counters import CountersUnavailable
from workbench.runtime.progress import progress_line


def profile(target: Target, case: CaseSource, *, size: Any = None) -> Profile:
    """Says why each rival is slow, at its line. With no hardware counters, the simulator and the SASS stand in.

    Args:
        target, case, size: As for `wb.check`. Results are not checked, and baselines are left out.
    Returns:
        A `Profile` of the first rival, with all of them in `.rivals`. `.findings` has the most costly first.
    Raises:
        LaunchError: The case does not fit the kernel. DeviceFault, OutOfBoundsError: The kernel failed as it ran.
    Example:
        >>> m = wb.compile("__global__ void spread(float* y) { y[8 * threadIdx.x] = 1; }")
        >>> wb.profile(m, wb.Case((wb.out(256, np.float32),), grid=1, block=32)).lines[1].sectors
        32
    """
    module, size = module_of(target), one_size(size)
    options = at_launch(module.options)
    warn_if_stale(target)
    plan = Plan(target, make_case(case, size, module.knobs))
    if not plan.launches:
        raise LaunchError("The case has only baselines, and a profile is of kernels. Give it a run=.")
    backend_for(options).announce(options)
    with progress_line() as show:
        rivals = {rival: profile_rival(plan, rival, size, options, show) for rival in plan.launches}
    return first_of(rivals)


def first_of(rivals: dict[str, Profile]) -> Profile:
    """The first rival's profile, with all of them in its `rivals`."""
    return dataclasses.replace(next(iter(rivals.values())), rivals=rivals)


def profile_rival(plan: Plan, rival: str, size: Size, options: Options, on_event: simulated.Listener) -> Profile:
    if backend_for(options).hardware is None:
        return simulated.profile_rival(plan, rival, size, options, on_event)
    try:
        return counted.profile_of(hardware.collect(plan, rival, options), rival, size)
    except CountersUnavailable as reason:
        found = simulated.profile_rival(plan, rival, size, options, on_event)
        return dataclasses.replace(found, notes=(str(reason), *found.notes))
