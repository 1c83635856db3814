"""CUPTI's PC sampling: where the warps were, and what they were waiting for."""

from __future__ import annotations

import collections
import ctypes
import math
from typing import Any

from workbench.runtime.backends.counters import Place
from workbench.runtime.backends.cuda.cupti import structs
from workbench.runtime.backends.cuda.cupti.library import call, finishing_with
from workbench.runtime.backends.cuda.cupti.replay import Replay

_WANTED_SAMPLES = 50_000
_PERIODS = 7, 31  # A multiprocessor takes a sample every 2^period cycles. Any faster, and many are dropped.
_PLACES_AT_ONCE = 2048
_NAME_BYTES = 128
_PREFIX = "smsp__pcsamp_warps_issue_stalled_"

# CUpti_PCSamplingConfigurationAttributeType
_PERIOD, _REASONS, _HARDWARE_BYTES, _MODE, _START_AND_STOP, _BUFFER, _SLEEP_MILLISECONDS = 1, 2, 4, 5, 6, 8, 9
_KERNEL_SERIALIZED = 2


def _reasons(context: int) -> dict[int, str]:
    """By index. Each has a second form, which counts only the cycles in which no warp ran."""
    count = ctypes.c_size_t()
    call("PCSamplingGetNumStallReasons", ctx=context, numStallReasons=count)
    indices = (ctypes.c_uint32 * count.value)()
    names = [ctypes.create_string_buffer(_NAME_BYTES) for _ in indices]
    pointers = (ctypes.c_void_p * len(names))(*map(ctypes.addressof, names))
    call(
        "PCSamplingGetStallReasons",
        ctx=context,
        numStallReasons=len(names),
        stallReasonIndex=indices,
        stallReasons=pointers,
    )
    named = zip(indices, (name.value.decode() for name in names), strict=True)
    return {i: name.removeprefix(_PREFIX) for i, name in named if _PREFIX in name and not name.endswith("_not_issued")}


class _Buffer:
    def __init__(self, reasons: int) -> None:
        self.places = (structs.SampledPc * _PLACES_AT_ONCE)()
        self.counts = (structs.StallCount * reasons * _PLACES_AT_ONCE)()
        for place, counts in zip(self.places, self.counts, strict=True):
            place.size, place.stallReason = ctypes.sizeof(place), ctypes.addressof(counts)
        self.header = structs.Samples(ctypes.sizeof(structs.Samples), _PLACES_AT_ONCE)
        self.header.pPcData = ctypes.addressof(self.places)


def _configure(context: int, settings: dict[int, tuple[int, ...]]) -> None:
    listed: Any = (structs.SamplingSetting * len(settings))(*((key, 0, value) for key, value in settings.items()))
    call(
        "PCSamplingSetConfigurationAttribute",
        ctx=context,
        numAttributes=len(listed),
        pPCSamplingConfigurationInfo=listed,
    )


def _drain(context: int, taken: _Buffer, reasons: dict[int, str]) -> dict[Place, dict[str, int]]:
    """CUPTI fills the configured buffer as it decodes. Asking empties that one, so `taken` must be another."""
    stalls: dict[Place, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    while True:
        call("PCSamplingGetData", ctx=context, pcSamplingData=taken.header)
        for place, counts in zip(taken.places[: taken.header.totalNumPcs], taken.counts, strict=False):
            here = stalls[ctypes.string_at(place.functionName).decode(), place.pcOffset]
            for count in counts[: place.stallReasonCount]:
                here[reasons[count.pcSamplingStallReasonIndex]] += count.samples
        if lost := taken.header.nonUsrKernelsTotalSamples:
            stalls["", 0]["lost"] += lost
        if not taken.header.totalNumPcs:
            return {place: dict(counts.most_common()) for place, counts in stalls.items()}


def collect(replay: Replay, active_cycles: float) -> list[dict[Place, dict[str, int]]]:
    """For each launch. `active_cycles` are summed over the multiprocessors and the launches."""
    context, (shortest, longest) = replay.context, _PERIODS
    period = min(max(int(math.log2(max(active_cycles / _WANTED_SAMPLES, 1))), shortest), longest)
    call("PCSamplingEnable", ctx=context)
    with finishing_with("PCSamplingDisable", ctx=context):
        reasons = _reasons(context)
        indices = (ctypes.c_uint32 * len(reasons))(*reasons)
        held, taken = _Buffer(len(reasons)), _Buffer(len(reasons))
        settings = {
            _PERIOD: (period,),
            _REASONS: (len(indices), ctypes.addressof(indices)),
            _HARDWARE_BYTES: (16 << 20,),
            _MODE: (_KERNEL_SERIALIZED,),
            _START_AND_STOP: (1,),
            _BUFFER: (ctypes.addressof(held.header),),
            _SLEEP_MILLISECONDS: (2,),
        }
        _configure(context, settings)
        replay.rewind()
        found = []
        for launch in replay.for_sampler():
            call("PCSamplingStart", ctx=context)
            with finishing_with("PCSamplingStop", ctx=context):
                launch()
            found.append(_drain(context, taken, reasons))
    return found
