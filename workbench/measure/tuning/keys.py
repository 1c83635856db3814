"""All that decides a trial, and whether a stored trial still stands."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from workbench.compiler import cache
from workbench.errors import MachineError, WorkbenchError
from workbench.measure.case import Call, Case, Launch
from workbench.measure.plan import Plan
from workbench.measure.tuning.fingerprint import Fingerprints, digest
from workbench.measure.tuning.sweep import CaseKey
from workbench.options import Options
from workbench.runtime import ArrayView, view_array
from workbench.runtime.binding.staging import Staging

_JUDGING_LAYERS = ("measure", "runtime", "simulator")


def own_code() -> str:
    """Of the workbench: what builds a kernel, and what runs and judges it."""
    return cache.digest(cache.own_code(*_JUDGING_LAYERS))[:16]


def run_options(options: Options) -> tuple[Any, ...]:
    """Those that can change a verdict or a time, and that no build's key holds."""
    return options.check_out_of_bound, options.cuda_stack_limit, options.isolate == "never", options.sim_checks


def kernels(plan: Plan) -> Iterator[Any]:
    """The code and the variables of each launch, whichever module it is from."""
    for rival, launches in plan.launches.items():
        for launch in launches:
            try:
                if isinstance(launch, Call):
                    name, module, key = (function := plan.function(launch)).name, plan.module_for(launch), function.key
                else:
                    name, module = (kernel := plan.specialised(launch)).name, kernel.module
                    key = module.build.key
            except MachineError:
                raise
            except WorkbenchError as error:  # The trial will end with it.
                yield rival, str(error)
            else:
                yield rival, name, key, sorted(module.globals.program().values.items())


def case_key(function: str, case: Case, referenced: Any) -> CaseKey:
    """A part for each argument, reference and other field, so that those drawn at random can be told from the rest.

    `function` is the case function's fingerprint, and `referenced` is what the case's `reference` gave.
    """
    parts: dict[Any, Any] = {}
    for field, value in (vars(case) | {"referenced": referenced}).items():
        if isinstance(value, Mapping | tuple | list):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            parts |= {(field, name): item for name, item in items}
        elif value is not None:
            parts[field] = value
    prints = Fingerprints()
    layout = digest(list(parts), _layout([*parts.values()]))
    return CaseKey(function, layout, tuple(map(prints.of, parts.values())))


def _layout(values: list[Any]) -> list[Any]:
    """Each array's shape and type, and which of them share memory."""
    for value in values:  # Grows, to take in the arrays that only a launch names.
        if isinstance(value, Launch | Call) and value.args:
            values += value.args.values() if isinstance(value.args, Mapping) else value.args
        elif isinstance(value, list | tuple):
            values += [each for each in value if isinstance(each, Launch | Call)]
    views: list[ArrayView] = []
    for value in values:
        with contextlib.suppress(WorkbenchError):  # An array that no launch can take.
            views += filter(None, [view_array(value)])
    windows = list(map(Staging((view, False) for view in views).window, views))
    buffers = [window.buffer for window in windows]
    return [(each.shape, str(each.dtype), buffers.index(each.buffer), each.offset) for each in windows]


def same_case(stored: CaseKey, now: CaseKey, redraw: Callable[[], CaseKey]) -> bool:
    """A part may differ only if the case function is unedited, and gives another value for it on every call."""
    if (stored.layout, stored.parts) == (now.layout, now.parts):
        return True
    if (stored.layout, stored.function) != (now.layout, now.function) or redraw().layout != now.layout:
        return False
    draws = zip(stored.parts, now.parts, redraw().parts, strict=True)
    return all(old == first or first != second for old, first, second in draws)
