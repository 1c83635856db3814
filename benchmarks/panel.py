"""The panel in Chromium against a real JupyterLab: a knob's move, a long listing, and the saved file.

    python -m benchmarks.panel

A move is timed in the page, from the slider's event to the first frame after its registers and PTX are there.
The bare compile is NVRTC alone, on the same kernel, taken between the moves so that both meet the same load.
"""

import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import nbformat
from cuda.bindings import nvrtc

from tests.support import lab
from tests.support.panels import EXP, EXP_CASE

BLOCKS = list(range(33, 57, 2))
PAUSE = 0.6  # Between moves, as a reader would: the last move's plots are drawn and saved in it.

# The compiler will not unroll so far, so macros write it out: 20,000 dependent FMAs.
LONG = """\
%%cuda_kernel
#define TEN(x) x x x x x x x x x x
__global__ void long_chain(float* x) {
    float a = x[0], b = x[1];
    TEN(TEN(TEN(TEN(a = a * b + a; b = b * a + b;))))
    x[0] = a + b;
}"""

MOVE = """async (panel, [index, block]) => {
    const slider = panel.querySelector('[aria-label="BLOCK"]');
    const ptx = panel.querySelector('[data-pane="PTX"]');
    const began = performance.now();
    await new Promise((done) => {
        const watcher = new MutationObserver(() => {
            if (ptx.textContent.includes(`, ${block}, %r`)) done(watcher.disconnect());
        });
        watcher.observe(ptx, { childList: true, subtree: true });
        slider.value = index;
        slider.dispatchEvent(new Event("input"));
    });
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() - began;
}"""

SCROLL = """async (scroller, step) => {
    const frames = [];
    let last = await new Promise(requestAnimationFrame);
    for (let frame = 0; frame < 200; frame++) {
        scroller.scrollTop += step;
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - last);
        last = now;
    }
    scroller.scrollTop = 0;
    return frames;
}"""


def bare_compile(block):
    began = time.perf_counter()
    _, program = nvrtc.nvrtcCreateProgram(f"constexpr int BLOCK = {block};\n{EXP}".encode(), b"bare.cu", 0, [], [])
    flags = [b"--gpu-architecture=sm_90", b"--std=c++20", b"-lineinfo"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS
    return 1e3 * (time.perf_counter() - began)


def report(name, times):
    ninetieth = statistics.quantiles(times, n=10, method="inclusive")[-1]
    print(f"{name:<46}{statistics.median(times):7.1f} ms median {ninetieth:7.1f} ms at the 90th percentile")


def moves(tab):
    bare_compile(0)
    panel, bare, new, seen = tab.panel(1), [], [], []
    for index, block in itertools.islice(enumerate(BLOCKS), 1, None):
        bare.append(bare_compile(block))
        new.append(panel.evaluate(MOVE, [index, block]))
        tab.panel(1)
        time.sleep(PAUSE)
    for index, block in enumerate(BLOCKS[:-1]):
        seen.append(panel.evaluate(MOVE, [index, block]))
        tab.panel(1)
        time.sleep(PAUSE)
    report("bare NVRTC compile", bare)
    report("move to a new value", new)
    report("  less the bare compile (aim: 200 ms)", [move - alone for move, alone in zip(new, bare, strict=True)])
    report("move to a value seen before (aim: 150 ms)", seen)


def scrolling(tab):
    tab.run(2)
    sass = lab.pane(tab.panel(2), "SASS")
    sass.scroll_into_view_if_needed()
    print(f"SASS of {sass.locator('.wb-pane-summary').inner_text()}; 60 frames a second is 16.7 ms a frame")
    for name, step in (("at rest", 0), ("by the wheel, 6 rows a frame", 108), ("by the bar, 100 rows a frame", 1800)):
        report(f"  {name}", sass.locator(".wb-scroller").evaluate(SCROLL, step))


def main():
    sizes = "2**10..2**16"
    cell = f"%%cuda_kernel --knob BLOCK={','.join(map(str, BLOCKS))} --case exp_case --sizes {sizes}\n{EXP}"
    with tempfile.TemporaryDirectory() as home, lab.chromium() as browser:
        os.environ["WB_CACHE_DIR"] = f"{home}/cache"
        server = lab.Server(Path(home))
        try:
            tab = lab.Tab(browser, server, server.write([f"%load_ext workbench\n{EXP_CASE}", cell, LONG]))
            before = len(nbformat.writes(tab.save()).encode())
            tab.run(0, 1)
            print(f"Chromium {browser.version}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
            moves(tab)
            added = len(nbformat.writes(tab.save()).encode()) - before
            print(f"The panel, with its two plots, adds {added / 1e3:.0f} kB to the saved notebook (aim: 200 kB)")
            scrolling(tab)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
