"""CUPTI's structures, under its headers' names. A test holds each against those headers.

Every function that we call takes one structure, which starts with its own size and a reserved pointer. Later releases
add fields at the end and read only as far as that size, so these are the oldest forms: CUDA 12.6's.
"""

from __future__ import annotations

import ctypes
from ctypes import c_char_p as text
from ctypes import c_int as enum
from ctypes import c_size_t as size
from ctypes import c_uint8 as u8
from ctypes import c_uint16 as u16
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from ctypes import c_void_p as pointer
from typing import Any


def _struct(**fields: Any) -> Any:
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


def _profiler(**fields: Any) -> Any:
    return _struct(structSize=size, pPriv=pointer, **fields)


def _sampler(**fields: Any) -> Any:
    return _struct(size=size, pPriv=pointer, ctx=pointer, **fields)


def declared_size(name: str) -> int:
    """Of a function's parameters, as its header's macro has it. CUPTI refuses `sizeof`, which includes padding."""
    struct = PARAMETERS[name]
    last = getattr(struct, "numOfInstances" if name == "SassMetricsFlushData" else struct._fields_[-1][0])
    return int(last.offset + last.size)


StallCount = _struct(pcSamplingStallReasonIndex=u32, samples=u32)
SampledPc = _struct(
    size=size,
    cubinCrc=u64,
    pcOffset=u64,
    functionIndex=u32,
    pad=u32,
    functionName=pointer,
    stallReasonCount=size,
    stallReason=pointer,
    correlationId=u32,
)
Samples = _struct(
    size=size,
    collectNumPcs=size,
    totalSamples=u64,
    droppedSamples=u64,
    totalNumPcs=size,
    remainingNumPcs=size,
    rangeId=u64,
    pPcData=pointer,
    nonUsrKernelsTotalSamples=u64,
    hardwareBufferFull=u8,
)
SamplingSetting = _struct(attributeType=enum, attributeStatus=enum, attributeData=u64 * 3)
SassMetric = _struct(metricId=u64, pMetricName=text, pMetricDescription=text)
SassConfig = _struct(metricId=u64, outputGranularity=u8)
SassValue = _struct(metricId=u64, value=u64)
SassRecord = _profiler(cubinCrc=u32, functionIndex=u32, functionName=pointer, pcOffset=u32, pInstanceValues=pointer)

# By function, without its "cupti".
PARAMETERS = {
    "ProfilerInitialize": _profiler(),
    "DeviceGetChipName": _profiler(deviceIndex=size, pChipName=text),
    "ProfilerGetCounterAvailability": _profiler(
        ctx=pointer, counterAvailabilityImageSize=size, pCounterAvailabilityImage=pointer
    ),
    "ProfilerHostInitialize": _profiler(
        profilerType=enum, pChipName=text, pCounterAvailabilityImage=pointer, pHostObject=pointer
    ),
    "ProfilerHostGetBaseMetrics": _profiler(
        pHostObject=pointer, metricType=enum, ppMetricNames=ctypes.POINTER(text), numMetrics=size
    ),
    "ProfilerHostConfigAddMetrics": _profiler(pHostObject=pointer, ppMetricNames=pointer, numMetrics=size),
    "ProfilerHostGetConfigImageSize": _profiler(pHostObject=pointer, configImageSize=size),
    "ProfilerHostGetConfigImage": _profiler(pHostObject=pointer, configImageSize=size, pConfigImage=pointer),
    "ProfilerHostGetNumOfPasses": _profiler(configImageSize=size, pConfigImage=pointer, numOfPasses=size),
    "ProfilerHostEvaluateToGpuValues": _profiler(
        pHostObject=pointer,
        pCounterDataImage=pointer,
        counterDataImageSize=size,
        rangeIndex=size,
        ppMetricNames=pointer,
        numMetrics=size,
        pMetricValues=pointer,
    ),
    "RangeProfilerEnable": _profiler(ctx=pointer, pRangeProfilerObject=pointer),
    "RangeProfilerDisable": _profiler(pRangeProfilerObject=pointer),
    "RangeProfilerGetCounterDataSize": _profiler(
        pRangeProfilerObject=pointer,
        pMetricNames=pointer,
        numMetrics=size,
        maxNumOfRanges=size,
        maxNumRangeTreeNodes=u32,
        counterDataSize=size,
    ),
    "RangeProfilerCounterDataImageInitialize": _profiler(
        pRangeProfilerObject=pointer, counterDataSize=size, pCounterData=pointer
    ),
    "RangeProfilerSetConfig": _profiler(
        pRangeProfilerObject=pointer,
        configSize=size,
        pConfig=pointer,
        counterDataImageSize=size,
        pCounterDataImage=pointer,
        range=enum,
        replayMode=enum,
        maxRangesPerPass=size,
        numNestingLevels=u16,
        minNestingLevel=u16,
        passIndex=size,
        targetNestingLevel=u16,
    ),
    "RangeProfilerStart": _profiler(pRangeProfilerObject=pointer),
    "RangeProfilerStop": _profiler(
        pRangeProfilerObject=pointer, passIndex=size, targetNestingLevel=size, isAllPassSubmitted=u8
    ),
    "RangeProfilerDecodeData": _profiler(pRangeProfilerObject=pointer, numOfRangeDropped=size),
    "RangeProfilerGetCounterDataInfo": _profiler(
        pCounterDataImage=pointer, counterDataImageSize=size, numTotalRanges=size
    ),
    "PCSamplingEnable": _sampler(),
    "PCSamplingDisable": _sampler(),
    "PCSamplingStart": _sampler(),
    "PCSamplingStop": _sampler(),
    "PCSamplingGetNumStallReasons": _sampler(numStallReasons=pointer),
    "PCSamplingGetStallReasons": _sampler(numStallReasons=size, stallReasonIndex=pointer, stallReasons=pointer),
    "PCSamplingSetConfigurationAttribute": _sampler(numAttributes=size, pPCSamplingConfigurationInfo=pointer),
    "PCSamplingGetData": _sampler(pcSamplingData=pointer),
    "SassMetricsGetProperties": _profiler(pChipName=text, pMetricName=text, metric=SassMetric),
    "SassMetricsSetConfig": _profiler(numOfMetricConfig=size, pConfigs=pointer, deviceIndex=u32),
    "SassMetricsEnable": _profiler(ctx=pointer, enableLazyPatching=u8),
    "SassMetricsDisable": _profiler(ctx=pointer, numOfDroppedRecords=size),
    "SassMetricsGetDataProperties": _profiler(ctx=pointer, numOfPatchedInstructionRecords=size, numOfInstances=size),
    "SassMetricsFlushData": _profiler(
        ctx=pointer, numOfPatchedInstructionRecords=size, numOfInstances=size, pMetricsData=pointer
    ),
}
