"""A small real recording, for tests that must not depend on the one that ships.

On a GPU, `python -m tests.support.recorded` makes it again.
"""

import functools
from pathlib import Path

from workbench.cli.record import report
from workbench.ops import record, recording
from workbench.options import resolve

FILE = Path(__file__).with_name("recording.json")
LENGTHS = (256, 3072, 5120, 2**15)
QUBITS = (12, 16)


@functools.cache
def sample():
    return recording.read(FILE)


def point(series, rival, size):
    (found,) = (each for each in series.points if (each.rival, each.size) == (rival, size))
    return found


def iqp_series(batch, slices):
    wanted = "iqp", "memory", batch, slices
    (found,) = (each for each in sample().series if (each.operation, each.data, each.batch, each.knob) == wanted)
    return found


if __name__ == "__main__":
    chosen = record.comparisons(["fwt"], ["bfloat16", "float64"], LENGTHS)
    chosen += [asked for asked in record.comparisons(["iqp"], ["complex128"], QUBITS) if asked.knob in (None, 4)]
    FILE.write_text(recording.dumps(record.record(chosen, resolve(), report)))
