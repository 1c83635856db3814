"""`wb.profile`: each rival of a case, under the card's counters where they are open and in the simulator elsewhere."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from workbench import worker
from workbench.measure.case import CaseSource, make_case
from workbench.measure.plan import Plan, Target, module_of
from workbench.measure.profile import simulated
from workbench.measure.profile.records import Profile
from workbench.measure.sizes import one_size
from workbench.options import at_launch
from workbench.runtime import Module, backend_for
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
    options = at_launch(module_of(target).options)
    backend_for(options).announce(options)
    with progress_line() as show:
        return profile_case(target, case, size=size, on_event=show)


def profile_case(
    target: Target,
    case: CaseSource,
    *,
    size: Any = None,
    stands_for: Module | None = None,
    on_event: Callable[[Any], None] | None = None,
) -> Profile:
    """`wb.profile` without its printing. `stands_for` is as for `wb.bench`."""
    module, size = module_of(target), one_size(size)
    options = at_launch(module.options)
    plan = Plan(target, make_case(case, size, module.knobs), stands_for)
    rivals = {}
    for rival in plan.launches:
        worker.check_cancelled()
        rivals[rival] = simulated.profile_rival(plan, rival, size, options, on_event)
    return dataclasses.replace(next(iter(rivals.values())), rivals=rivals)
