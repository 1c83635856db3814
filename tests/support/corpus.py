"""The simulator's corpus: kernels, their launches and their inputs.

The line above a kernel reads `//: x=KIND*N y=*N ...`: N inputs of that kind and N outputs a thread (`y=N`: in all).
It may add `grid`, `block` (64), `shared` and `cooperative`. Results must equal the GPU's bit for bit, unless it gives
a `relative` or an `absolute` bound; `modelled` says that the kernel uses an approximate instruction.
"""

import math
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

import workbench as wb
from workbench.simulator.device import Device, Launch, Program

FOLDER = Path(__file__).parent.parent / "simulator"
SOURCES = sorted((FOLDER / "corpus").glob("*.cu"))
RECORDING = FOLDER / "recorded" / "corpus.npz"
PROFILED = FOLDER / "profiled.cu"
PROFILE = FOLDER / "recorded" / "nsight.json"
PROFILED_SHAPE, PROFILED_ELEMENTS = ((4, 4), (32, 8)), 128 * 128

TYPES = {
    name: np.dtype(dtype)
    for name, dtype in {
        "signed char": "i1", "short": "i2", "int": "i4", "i64": "i8", "u32": "u4", "u64": "u8",
        "__half": "f2", "__nv_bfloat16": ml_dtypes.bfloat16, "float": "f4", "double": "f8",
    }.items()
}  # fmt: skip


@dataclass(frozen=True)
class Sample:
    source: Path
    name: str
    settings: dict
    given: np.dtype
    result: np.dtype

    def dims(self, key, default):
        return tuple(int(size) for size in self.settings.get(key, default).split(","))

    @property
    def shape(self):
        return self.dims("grid", "1"), self.dims("block", "64")

    @property
    def shared(self):
        return int(self.settings.get("shared", 0))

    @property
    def oldest(self):
        """The first architecture that has the kernel, going by the `#if` around it."""
        before = self.source.read_text().partition(f" {self.name}(")[0].rpartition("#endif")[2]
        return int([750, *re.findall(r"__CUDA_ARCH__ >= (\d+)", before)][-1]) // 10

    def count(self, argument):
        _, each, number = self.settings[argument].rpartition("*")
        return int(number) * (math.prod(sum(self.shape, ())) if each else 1)

    def inputs(self):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return KINDS[self.settings["x"].partition("*")[0]](rng, self.count("x"), self.given).astype(self.given)


def samples(source):
    found = re.findall(r"^//: (.*)\n.*? (\w+)\(const (.+?)\* x, (.+?)\* y\)", source.read_text(), re.MULTILINE)
    return [
        Sample(source, name, dict(word.partition("=")[::2] for word in line.split()), TYPES[given], TYPES[result])
        for line, name, given, result in found
    ]


def build(source, **options):
    """Without contraction, since the assembler may fuse a multiply and an add that the PTX keeps apart."""
    return wb.compile(source, **{"device": "sim", "arch": "sm_90", "fmad": False, **options})


def simulate(module, sample, x):
    """Gives y and the device. It skips `kernel[...]`, whose look at the parameters costs CUB a second build."""
    device, entry = Device(), module[sample.name].entry
    y = np.zeros(sample.count("y"), sample.result)
    pointers = tuple(device.attach(array.view(np.uint8)).to_bytes(8, "little") for array in (x.copy(), y))
    launch = Launch(
        sample.name,
        entry.symbol,
        *((*dims, 1, 1)[:3] for dims in sample.shape),
        pointers,
        dynamic_shared=sample.shared,
        cluster=entry.cluster,
        cooperative="cooperative" in sample.settings,
    )
    device.launch(Program(module.build.ptx, module.build.request.source), launch)
    return y, device


def random_bits(rng, count, dtype):
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)


def edges(rng, count, dtype):
    """A third each of special values, ordinary ones, and any bits at all."""
    if dtype.kind in "iu":
        top = np.iinfo(dtype).max
        special = np.array([0, 1, 2, top, top - 1, top // 2, top // 2 + 1], dtype)
        special, ordinary = np.concatenate([special, ~special]), rng.integers(-300, 300, count).astype(dtype)
    else:
        info = ml_dtypes.finfo(dtype)
        limits = [float(value) for value in (info.tiny, info.smallest_subnormal, info.max, info.eps)]
        with np.errstate(over="ignore"):
            special = np.array([0, 0, 1, 0.5, 1.5, 2.5, 2.0**31, 2.0**63, limits[0] / 3, np.inf, *limits]).astype(dtype)
        special = np.concatenate([special, -special, np.full(2, np.nan, dtype)])
        ordinary = (rng.normal(size=count) * 2.0 ** rng.integers(-8, 12, count)).astype(dtype)
    choices = np.stack([rng.choice(special, count), ordinary, random_bits(rng, count, dtype)])
    return choices[rng.integers(0, 3, count), np.arange(count)]


KINDS = {
    "bits": random_bits,
    "edges": edges,
    "normal": lambda rng, count, _: rng.normal(size=count),
    "positive": lambda rng, count, _: rng.uniform(0.1, 4, count),
    "small": lambda rng, count, _: rng.integers(-7, 8, count),
    "ramp": lambda rng, count, _: np.arange(count),
}
