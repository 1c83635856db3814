"""What a panel's own work costs, with no browser: many kernels, a long one, and the README's example on a GPU.

python -m benchmarks.panel_work
"""

import json
import statistics
import tempfile
import time
import uuid

import numpy as np

import workbench as wb
from tests.support.panels import EXP
from workbench.panels.views import display

REPEATS = 3


def many(count):
    return "".join(f"__global__ void k{number}(float* y) {{ y[0] = {number}; }}\n" for number in range(count))


def long(lines):
    steps = "".join(f"    a = a * b + {number}; b = b * a + b;\n" for number in range(lines))
    return f"__global__ void chain(float* x) {{\n    float a = x[0], b = x[1];\n{steps}    x[0] = a + b;\n}}"


def cost(source):
    """The CPU seconds, in this process, from a module to all that a notebook saves; and the bytes of that."""
    module = wb.compile(f"{source}// {uuid.uuid4()}", device="sim")
    began = time.process_time()
    saved = json.dumps(display.bundle(wb.panel(module).wait()), indent=1)
    return time.process_time() - began, len(saved)


def growth(name, make, small):
    few, lots = (
        [statistics.median(each) for each in zip(*(cost(make(n)) for _ in range(REPEATS)), strict=True)]
        for n in (small, 10 * small)
    )
    print(
        f"{name}, {small} and {10 * small}: {few[0]:.3f} and {lots[0]:.3f} s, {lots[0] / few[0]:.1f}×; "
        f"{few[1] / 1e3:.0f} and {lots[1] / 1e3:.0f} kB, {lots[1] / few[1]:.1f}× (aim: 12×)"
    )


def exp_case(n, BLOCK):
    x = np.random.default_rng(0).uniform(-20, 20, n).astype(np.float32)
    return wb.Case(
        (x, wb.out(n, np.float32), n), grid=wb.cdiv(n, BLOCK), block=BLOCK, expect={"y": np.exp(x.astype(np.float64))}
    )


def readme_example():
    """From a move to a value that was never measured, until the last size is in the plots."""
    module = wb.compile(f"{EXP}// {uuid.uuid4()}", knobs={"BLOCK": [256, *range(288, 513, 32)]})
    panel = wb.panel(module, exp_case, sizes="2**12..2**24")
    panel.subscribe(lambda _: None)  # Only a panel that is on show builds ahead.
    panel.wait()
    moves = [*(("knob:BLOCK", block) for block in range(288, 513, 32)), ("option:fast_math", True)]
    times = []
    for control, value in moves:
        time.sleep(2)
        began = time.perf_counter()
        panel.set(control, value)
        speed = panel.wait().results.figures[0]
        times.append(time.perf_counter() - began)
        assert (len(speed.series[0].marks), panel.payload.results.problems) == (13, ())
    *knob, option = times
    print(f"The README's example on {module.device}, to its last plot (aim: 0.8 s)")
    print(f"  BLOCK: {statistics.median(knob):.2f} s, at most {max(knob):.2f}; fast_math: {option:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as cache:
        wb.init(cache_dir=cache)
        cost(many(2))
        growth("Kernels", many, 10)
        growth("Lines of one kernel", long, 400)
        if wb.compile(many(1)).device != "simulator":
            readme_example()


if __name__ == "__main__":
    main()
