"""A guarded build loaded beside its plain one. The plain one keeps the variables, and is the one that is timed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from workbench.compiler.bounds.assemble import Guarded
from workbench.runtime.backends.cuda.bounds import BoundsCheck
from workbench.runtime.backends.cuda.loaded import Loaded, ParameterTable, set_stack_limit
from workbench.runtime.interop import streams
from workbench.runtime.job import Step

# Guards make stack frames larger, and where there is recursion the driver cannot allow for that.
_EXTRA_STACK = 4096
_MOST_STACK = 512 * 1024


def run_guarded(
    guard: Guarded, guarded: Loaded, plain: Loaded, step: Step, addresses: Sequence[int], stack: int = 0
) -> list[str]:
    """Launches on the default stream and waits. Raises `OutOfBoundsError`, or says what went unchecked.

    `stack` is the limit that was asked for the plain kernel.
    """
    device, check = guarded.card.index, BoundsCheck(guard, step, addresses)
    places = {symbol: (guarded.locate(symbol) or 0, size) for symbol, size in guard.tables.sizes.items()}
    values = _moved(plain.changed_variables(), plain, guarded)
    guarded.set_variables(values)
    for symbol, data in check.before(values).items():
        streams.upload(device, [], places[symbol][0], np.frombuffer(data, np.uint8))
    entry = next(entry for entry in guard.build.entries if entry.symbol == step.entry.symbol)
    parameters = ParameterTable.holding(step.parameters(addresses))
    if "cannot be statically determined" in guard.build.log:
        set_stack_limit(stack + min(max(stack, _EXTRA_STACK), _MOST_STACK - stack), exact=False)
    guarded.launcher(entry, step.shape)(0, parameters.address)
    streams.wait(device, [0])
    unchecked = check.after(lambda symbol: streams.download(device, [], *places[symbol]).tobytes())
    plain.set_variables(_moved(guarded.changed_variables(), guarded, plain))
    return unchecked


def _moved(values: Mapping[str, bytes], source: Loaded, target: Loaded) -> dict[str, bytes]:
    """A variable that points into another must point into the target module's copy of it."""
    moved = {}
    for symbol, data in values.items():
        memory = bytearray(data)
        before, after = (np.frombuffer(each, np.uint64, len(data) // 8) for each in (data, memory))
        for other, (start, size) in source.places.items():
            if other in target.places:
                inside = (before >= start) & (before < start + size)
                after[inside] = before[inside] - np.uint64(start) + np.uint64(target.places[other][0])
        moved[symbol] = bytes(memory)
    return moved
