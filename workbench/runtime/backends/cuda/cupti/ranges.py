"""CUPTI's range profiler: the counters of whole launches. It takes several passes, since few can be read at once."""

from __future__ import annotations

import ctypes
import functools
import math
from dataclasses import dataclass

from workbench.runtime.backends.counters import CountersUnavailable
from workbench.runtime.backends.cuda.cupti import metrics
from workbench.runtime.backends.cuda.cupti.library import call, chip_of, finishing_with, texts
from workbench.runtime.backends.cuda.cupti.replay import Replay

_RANGE_PROFILER, _METRIC_TYPES = 0, (0, 1, 2)  # Counters, ratios and throughputs.
_RANGE_FOR_EACH_KERNEL, _USER_REPLAY = 1, 3


@dataclass(frozen=True)
class Schedule:
    """Which counters are read in which pass. `host` turns them into metrics, and `names` has NVIDIA's by ours."""

    host: int
    image: ctypes.Array[ctypes.c_char]
    passes: int
    names: dict[str, str]


def _names(host: int) -> dict[str, str]:
    known = set()
    for kind in _METRIC_TYPES:
        listed = call("ProfilerHostGetBaseMetrics", pHostObject=host, metricType=kind)
        known |= {name.decode() for name in listed.ppMetricNames[: listed.numMetrics]}
    names = {}
    for ours, spellings in metrics.LAUNCH.items():
        if found := next((name for name in spellings if name.partition(".")[0] in known), None):
            names[ours] = found
    for name in sorted(known):
        operands = name.removeprefix(metrics.TENSOR_OPERATIONS)
        if operands != name and not any(part in operands for part in ("sparsity", "realtime", "int1", "int4")):
            names[f"tensor_operations.{operands}"] = f"{name}.sum"
            names[f"tensor_peak.{operands}"] = f"{name}.sum.peak_sustained"
    return names


def schedule(chip: bytes, available: ctypes.Array[ctypes.c_char] | None = None) -> Schedule:
    """It needs no GPU. `available` says which counters a context may read, if not all."""
    host = call(
        "ProfilerHostInitialize", profilerType=_RANGE_PROFILER, pChipName=chip, pCounterAvailabilityImage=available
    ).pHostObject
    names = _names(host)
    call(
        "ProfilerHostConfigAddMetrics", pHostObject=host, ppMetricNames=texts([*names.values()]), numMetrics=len(names)
    )
    image = ctypes.create_string_buffer(call("ProfilerHostGetConfigImageSize", pHostObject=host).configImageSize)
    call("ProfilerHostGetConfigImage", pHostObject=host, configImageSize=len(image), pConfigImage=image)
    passes = call("ProfilerHostGetNumOfPasses", configImageSize=len(image), pConfigImage=image).numOfPasses
    return Schedule(host, image, passes, names)


@functools.cache
def _schedule_for(device: int, context: int) -> Schedule:
    chip = chip_of(device)
    size = call("ProfilerGetCounterAvailability", ctx=context).counterAvailabilityImageSize
    available = ctypes.create_string_buffer(size)
    call(
        "ProfilerGetCounterAvailability",
        ctx=context,
        counterAvailabilityImageSize=size,
        pCounterAvailabilityImage=available,
    )
    return schedule(chip, available)


def collect(replay: Replay) -> list[dict[str, float]]:
    """For each launch. Percentages become shares of 1."""
    plan, count = _schedule_for(replay.device, replay.context), len(replay.launches)
    names = texts([*plan.names.values()])
    own = {"pRangeProfilerObject": call("RangeProfilerEnable", ctx=replay.context).pRangeProfilerObject}
    with finishing_with("RangeProfilerDisable", **own):
        wanted = {"pMetricNames": names, "numMetrics": len(names), "maxNumOfRanges": count}
        size = call("RangeProfilerGetCounterDataSize", **own, **wanted, maxNumRangeTreeNodes=count).counterDataSize
        data = ctypes.create_string_buffer(size)
        call("RangeProfilerCounterDataImageInitialize", **own, counterDataSize=size, pCounterData=data)
        image = {"pCounterDataImage": data, "counterDataImageSize": size}
        call(
            "RangeProfilerSetConfig",
            **own,
            **image,
            configSize=len(plan.image),
            pConfig=plan.image,
            range=_RANGE_FOR_EACH_KERNEL,
            replayMode=_USER_REPLAY,
            maxRangesPerPass=count,
            numNestingLevels=1,
            minNestingLevel=1,
            targetNestingLevel=1,
        )
        for _ in range(plan.passes):
            replay.rewind()
            call("RangeProfilerStart", **own)
            with finishing_with("RangeProfilerStop", **own):
                for launch in replay.launches:
                    launch()
        call("RangeProfilerDecodeData", **own)
    if (found := call("RangeProfilerGetCounterDataInfo", **image).numTotalRanges) != count:
        raise CountersUnavailable(f"CUPTI saw {found} of {count} launches. Another profiler may hold the counters.")

    def evaluate(index: int) -> dict[str, float]:
        values = (ctypes.c_double * len(names))()
        call(
            "ProfilerHostEvaluateToGpuValues",
            pHostObject=plan.host,
            **image,
            rangeIndex=index,
            ppMetricNames=names,
            numMetrics=len(names),
            pMetricValues=values,
        )
        pairs = zip(plan.names.items(), values, strict=True)
        return {ours: value / 100 if ".pct" in name else value for (ours, name), value in pairs if math.isfinite(value)}

    return [evaluate(index) for index in range(count)]
