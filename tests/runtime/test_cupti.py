"""The installed CUPTI's headers, and the counters that it knows. It needs a driver to say those, but any card's."""

import ctypes
import subprocess
from pathlib import Path

import pytest

from workbench.compiler.toolchain import toolkit
from workbench.runtime.backends.counters import CountersUnavailable
from workbench.runtime.backends.cuda.cupti import library, metrics, ranges, structs

HEADERS = "range_profiler", "profiler_host", "profiler_target", "target", "pcsampling", "sass_metrics"

RECORDS = {
    "CUpti_PCSamplingStallReason": structs.StallCount,
    "CUpti_PCSamplingPCData": structs.SampledPc,
    "CUpti_PCSamplingData": structs.Samples,
    "CUpti_PCSamplingConfigurationInfo": structs.SamplingSetting,
    "CUpti_SassMetrics_MetricDetails": structs.SassMetric,
    "CUpti_SassMetrics_Config": structs.SassConfig,
    "CUpti_SassMetrics_InstanceValue": structs.SassValue,
    "CUpti_SassMetrics_Data": structs.SassRecord,
}


def declared(name):
    """A function's structure and its size's macro. The headers have two habits."""
    if name.startswith("PCSampling"):
        struct = f"CUpti_{name.replace('SetConfigurationAttribute', 'ConfigurationInfo')}Params"
        return struct, f"{struct}Size"
    for family in ("ProfilerHost", "RangeProfiler", "Profiler", "Device"):
        if name.startswith(family):
            rest = name.removeprefix(family).replace("CounterDataImageI", "CounterDataImage_I")
            name = f"{family.replace('Host', '_Host')}_{rest}"
            break
    struct = f"CUpti_{name.replace('SassMetricsGetProperties', 'SassMetrics_GetProperties')}_Params"
    return struct, f"{struct}_STRUCT_SIZE"


@pytest.mark.needs("g++")
def test_every_field_lies_where_the_headers_put_it(tmp_path):
    lines = ["#include <cstddef>", "#include <cupti_result.h>", *(f"#include <cupti_{each}.h>" for each in HEADERS)]
    kinds = RECORDS | {declared(name)[0]: kind for name, kind in structs.PARAMETERS.items()}
    for struct, kind in kinds.items():
        for field, _ in kind._fields_:
            place = getattr(kind, field)
            lines += [f"static_assert(offsetof({struct}, {field}) == {place.offset});"]
            lines += [f"static_assert(sizeof({struct}::{field}) == {place.size});"]
    lines += [f"static_assert(sizeof({name}) == {ctypes.sizeof(kind)});" for name, kind in RECORDS.items()]
    lines += [f"static_assert({declared(name)[1]} >= {structs.declared_size(name)});" for name in structs.PARAMETERS]
    (tmp_path / "layout.cpp").write_text("\n".join(lines))
    folders = [Path(library._library()._name).parents[1] / "include", *toolkit.installed().include_dirs]
    command = ["g++", "-std=c++17", "-fsyntax-only", *(f"-I{each}" for each in folders), tmp_path / "layout.cpp"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("chip", [b"TU104", b"GA100", b"GA102", b"AD102", b"GH100", b"GB100", b"GB202"])
def test_each_generation_has_every_counter(chip):
    names = ranges.schedule(chip).names
    assert metrics.LAUNCH.keys() <= names.keys()
    assert any(name.startswith("tensor_peak.fp16") for name in names)
    for name in metrics.INSTRUCTION.values():
        assert library.call("SassMetricsGetProperties", pChipName=chip, pMetricName=name.encode()).metric.metricId


def test_an_error_names_the_call():
    with pytest.raises(CountersUnavailable, match="cuptiProfilerHostInitialize failed with"):
        ranges.schedule(b"no such chip")
