"""CUPTI's SASS metrics: exact counts for each instruction, from a copy of the kernel that is patched to keep them."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools

from workbench.runtime.backends.counters import CountersUnavailable, Place
from workbench.runtime.backends.cuda.cupti import metrics, structs
from workbench.runtime.backends.cuda.cupti.library import call, chip_of, finishing_with
from workbench.runtime.backends.cuda.cupti.replay import Replay

_WHOLE_GPU = 0


@functools.cache
def _configured(device: int) -> dict[int, str]:
    """Our names, by CUPTI's number, of those that the chip has.

    The configuration is never unset: CUPTI 13.0 answers a process's second one with "out of memory".
    """
    chip, names = chip_of(device), {}
    for ours, name in metrics.INSTRUCTION.items():
        with contextlib.suppress(CountersUnavailable):
            names[call("SassMetricsGetProperties", pChipName=chip, pMetricName=name.encode()).metric.metricId] = ours
    wanted = (structs.SassConfig * len(names))(*((number, _WHOLE_GPU) for number in names))
    call("SassMetricsSetConfig", numOfMetricConfig=len(wanted), pConfigs=wanted, deviceIndex=device)
    return names


def _flush(context: int, names: dict[int, str]) -> dict[Place, dict[str, int]]:
    sizes = call("SassMetricsGetDataProperties", ctx=context)
    if not (count := sizes.numOfPatchedInstructionRecords):
        return {}
    records, values = (structs.SassRecord * count)(), (structs.SassValue * sizes.numOfInstances * count)()
    for record, own in zip(records, values, strict=True):
        record.structSize, record.pInstanceValues = structs.declared_size("SassMetricsFlushData"), ctypes.addressof(own)
    call(
        "SassMetricsFlushData",
        ctx=context,
        numOfPatchedInstructionRecords=count,
        numOfInstances=sizes.numOfInstances,
        pMetricsData=records,
    )
    counts: dict[Place, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for record, own in zip(records, values, strict=True):
        for each in own:
            if each.value:
                counts[ctypes.string_at(record.functionName).decode(), record.pcOffset][names[each.metricId]] += (
                    each.value
                )
    return {place: dict(each) for place, each in counts.items()}


def collect(replay: Replay) -> list[dict[Place, dict[str, int]]]:
    """For each launch. A count of zero is left out."""
    context, names, found = replay.context, _configured(replay.device), []
    replay.rewind()  # Before patching starts, since the flush of L2 is a kernel too.
    call("SassMetricsEnable", ctx=context, enableLazyPatching=1)
    with finishing_with("SassMetricsDisable", ctx=context):
        for launch in replay.launches:
            launch()
            found.append(_flush(context, names))
    return found
