"""Replays the corpus in the simulator, against what a GPU made of the same inputs. `record.py` made the recording."""

import functools
import json

import numpy as np
import pytest

from tests.support import corpus
from tests.support.builds import needs_nvcc

RECORDED = np.load(corpus.RECORDING)
SAMPLES = [sample for source in corpus.SOURCES for sample in corpus.samples(source)]

# Other builds of the same sources must give the same results. The libraries take seconds to compile, so not all do.
PLAIN = ("control", "floats", "integers", "memory")
BUILDS = {
    "sm_90": ({}, [source.stem for source in corpus.SOURCES]),
    "debug": ({"debug": True}, (*PLAIN, "halves")),
    "sm_75": ({"arch": "sm_75"}, ("halves", "integers", "memory", "tensor")),
    "sm_120": ({"arch": "sm_120"}, (*PLAIN, "halves")),
    "nvcc": ({"compiler": "nvcc", "arch": "sm_80"}, ("control",)),
}


@functools.cache
def built(source, build):
    """Only the PTX is run, so the assembler need not try hard."""
    return corpus.build(source, cuda_jit_opt_level=0, **BUILDS[build][0])


def test_every_kernel_is_recorded():
    assert json.loads(str(RECORDED["about"]))["schema"] == 1
    assert {name.partition(".")[0] for name in RECORDED} == {"about", *(sample.name for sample in SAMPLES)}
    assert len(SAMPLES) >= 60


def cases():
    for build, (options, stems) in BUILDS.items():
        for sample in SAMPLES:
            if sample.source.stem in stems and sample.oldest <= int(options.get("arch", "sm_90")[3:]):
                marks = needs_nvcc if build == "nvcc" else ()
                yield pytest.param(sample, build, id=f"{build}-{sample.name}", marks=marks)


@pytest.mark.parametrize(("sample", "build"), list(cases()))
def test_replay(sample, build):
    expected = RECORDED[f"{sample.name}.y"].view(sample.result)
    got, device = corpus.simulate(built(sample.source, build), sample, RECORDED[f"{sample.name}.x"].view(sample.given))
    assert device.output == str(RECORDED.get(f"{sample.name}.printed", ""))
    bounds = [float(sample.settings.get(kind, 0)) for kind in ("relative", "absolute")]
    if any(bounds):
        assert device.modelled
        np.testing.assert_allclose(got.astype(float), expected.astype(float), *bounds)
    else:
        assert "modelled" in sample.settings or not device.modelled
        with np.errstate(invalid="ignore"):
            compared = (got == got) | (expected == expected)  # Any NaN stands for any other.
        bits = f"u{got.itemsize}"
        np.testing.assert_array_equal(got.view(bits)[compared], expected.view(bits)[compared])
