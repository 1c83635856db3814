"""The kernels of tests/simulator/bugs/, for the tests and for the comparison with compute-sanitizer.

Each file is built twice. With BUG=0 every kernel is right. With BUG=1, those that name a mistake are broken.
A kernel takes an input, an output and up to two scratch arrays, all int32 and all but the first zero. Its comments:

    //= EXPRESSION   The right output, in NumPy. `x` is the input, and `rows` is the input with a row for each block.
    //!              A line that the report must name.
    //: SETTINGS     grid (1), block (64), cluster, shared, cooperative: the launch.
                     inputs: their number (one a thread). data=equal: they are all the same.
                     tensor_map: the input is passed as one, with rows of 16 and a box of 4 rows.
                     unwritten: the output starts uninitialised.
                     optimised: a debug build hides the mistake.
                     hangs: the broken kernel could deadlock on a GPU.
                     race, early (an access before its wait), undefined or divergent: the mistake, with the variable
                     that the report must name.
"""

import functools
import math
import re
import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import workbench as wb

FOLDER = Path(__file__).parent.parent / "simulator" / "bugs"
MISTAKES = ("race", "early", "undefined", "divergent")
SCRATCH_WORDS = 256
KERNEL = re.compile(
    r"^(?:(?://|# ): (?P<settings>.*)\n)?(?://|# )= (?P<reference>.*)\n"
    r"(?:__global__ void|@.*\ndef) (?P<name>\w+)\((?P<parameters>.*)\).*\n(?:[ #].*\n)*",
    re.MULTILINE,
)


@functools.cache
def _module(source, python_name, bug, **options):
    if python_name:
        return wb.compile(runpy.run_path(str(source))[python_name], knobs={"BUG": bug}, **options)
    return wb.compile(source, defines={"BUG": bug}, arch="sm_90a", **options)


@dataclass(frozen=True)
class Sample:
    source: Path
    name: str
    broken: bool
    settings: dict
    reference: str
    parameters: int
    marked_lines: frozenset

    def __str__(self):
        return self.name

    @property
    def mistake(self):
        return next((mistake for mistake in MISTAKES if mistake in self.settings), None)

    def _dims(self, key, default):
        return tuple(int(size) for size in self.settings.get(key, default).split(","))

    @property
    def x(self):
        count = int(self.settings.get("inputs", math.prod(self._dims("grid", "1") + self._dims("block", "64"))))
        if self.settings.get("data") == "equal":
            return np.full(count, 7, np.int32)
        return np.random.default_rng(0).integers(1, 100, count, np.int32)

    @property
    def expected(self):
        names = {"np": np, "x": self.x, "rows": self.x.reshape(-1, 1)}
        if "inputs" not in self.settings:
            names["rows"] = self.x.reshape(self._dims("grid", "1")[0], -1)
        return np.ravel(eval(self.reference, names)).astype(np.int32)

    def kernel(self, **options):
        python_name = self.name if self.source.suffix == ".py" else None
        return _module(self.source, python_name, int(self.broken), **options)[self.name]

    def arrays(self):
        scratch = [np.zeros(SCRATCH_WORDS, np.int32) for _ in range(self.parameters - 2)]
        return [self.x, np.zeros_like(self.expected), *scratch]

    def launch(self, kernel, x, *others):
        if "tensor_map" in self.settings:
            x = wb.tensor_map(x.reshape(-1, 16), (4, 16))
        kernel[self._dims("grid", "1"), self._dims("block", "64")](
            x,
            *others,
            shared=int(self.settings.get("shared", 0)),
            cluster=self._dims("cluster", "") if "cluster" in self.settings else None,
            cooperative="cooperative" in self.settings,
        )

    def gives_its_output(self, **options):
        kernel, (x, y, *scratch) = self.kernel(**options), self.arrays()
        if "unwritten" in self.settings:
            shape = {"grid": self._dims("grid", "1"), "block": self._dims("block", "64")}
            return wb.check(kernel, wb.Case((x, wb.out(y.shape, y.dtype)), expect={1: self.expected}, **shape)).ok
        self.launch(kernel, x, y, *scratch)
        return np.array_equal(y, self.expected)


def _samples(source):
    text = source.read_text()
    for found in KERNEL.finditer(text):
        settings = dict(setting.split("=") for setting in (found["settings"] or "").split())
        lines = enumerate(found[0].splitlines(), text.count("\n", 0, found.start()) + 1)
        marked = frozenset(number for number, line in lines if line.endswith(("//!", "# !")))
        for broken in (False, True) if marked else (False,):
            parameters = found["parameters"].count(",") + 1
            yield Sample(source, found["name"], broken, settings, found["reference"], parameters, marked)


SAMPLES = [sample for source in sorted([*FOLDER.glob("*.cu"), *FOLDER.glob("*.py")]) for sample in _samples(source)]
RIGHT = [sample for sample in SAMPLES if not sample.broken]
BROKEN = [sample for sample in SAMPLES if sample.broken]
