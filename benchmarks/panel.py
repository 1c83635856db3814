"""The panel in Chromium against a real JupyterLab: a knob's move, a long listing, and the saved file.

    python -m benchmarks.panel

A move is timed in the page, from the slider's event to the first frame after its code is there.
The bare compile is NVRTC alone, on the same kernel, taken between the moves so that both meet the same load.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import nbformat
from cuda.bindings import nvrtc

from tests.support import lab
from tests.support.panels import EXP, EXP_CASE

BLOCKS = list(range(33, 105, 2))
PAUSE = 1.5  # Between moves, as a reader would: in it the plots are drawn and saved, and the next value is built.

# The compiler will not unroll so far, so macros write it out: 20,000 dependent FMAs.
LONG = """\
%%cuda_kernel
#define TEN(x) x x x x x x x x x x
__global__ void long_chain(float* x) {
    float a = x[0], b = x[1];
    TEN(TEN(TEN(TEN(a = a * b + a; b = b * a + b;))))
    x[0] = a + b;
}"""

MOVE = """async (panel, [index, title, text]) => {
    const slider = panel.querySelector('[aria-label="BLOCK"]');
    const pane = panel.querySelector(`[data-pane="${title}"]`);
    const began = performance.now();
    await new Promise((done) => {
        const watcher = new MutationObserver(() => {
            if (pane.textContent.includes(text)) done(watcher.disconnect());
        });
        watcher.observe(pane, { childList: true, subtree: true });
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
    panel, bare = tab.panel(1), []

    def move(index, title):
        time.sleep(PAUSE)
        bare.append(bare_compile(block := BLOCKS[index]))
        taken = panel.evaluate(MOVE, [index, title, f", {block}, %r" if title == "PTX" else f", {block:#x}, R"])
        tab.panel(1)
        return taken

    time.sleep(PAUSE)
    neighbour = [move(index, "SASS") for index in range(1, 12)]
    seen = [move(index, "SASS") for index in range(11)]
    far = [move(index, "PTX") for index in range(14, len(BLOCKS), 2)]
    report("bare NVRTC compile", bare)
    report("to a neighbour, until its SASS (aim: 150 ms)", neighbour)
    report("to a value seen before, until its SASS", seen)
    report("to any other value, until its PTX", far)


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
