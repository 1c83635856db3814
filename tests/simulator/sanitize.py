"""Runs the kernels of `bugs/` on a GPU under each of compute-sanitizer's tools, and counts those that it reports.

    PYTHONPATH=. python tests/simulator/sanitize.py

Broken kernels that could hang the card are not run. A report belongs to the kernel that was launched last.
"""

import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.support import bugs

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
SAMPLES = [sample for sample in bugs.SAMPLES if not (sample.broken and "hangs" in sample.settings)]
SHARDS = 4
REPORT = re.compile(
    r"^========= (?!COMPUTE-SANITIZER|ERROR SUMMARY|RACECHECK SUMMARY|Program hit|Target|Error: process)\w.*",
    re.MULTILINE,
)


def launch(numbers):
    """What the sanitizer runs. A fault ends it, since the context is lost."""
    import cupy

    cupy.cuda.set_allocator(None)  # A pool would hide fresh memory from initcheck.
    for number in numbers:
        sample = SAMPLES[number]
        kernel = sample.kernel(device=0)
        x, y, *scratch = map(cupy.asarray, sample.arrays())
        print(f"## {number}", flush=True)
        sample.launch(kernel, x, cupy.empty_like(y) if "unwritten" in sample.settings else y, *scratch)
        cupy.cuda.Device().synchronize()


def sanitize(tool, numbers):
    """By sample, the first line of its first report."""
    found = {}
    while numbers:
        command = ["compute-sanitizer", "--tool", tool, "--target-processes", "application-only", "--print-limit", "0"]
        command += ["--show-backtrace", "no", sys.executable, __file__, *map(str, numbers)]
        output = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        ).stdout
        _, *parts = re.split(r"^## (\d+)$", output, flags=re.MULTILINE)
        if not parts:
            sys.exit(output)
        for number, text in zip(map(int, parts[::2]), parts[1::2], strict=True):
            if report := REPORT.search(text):
                found[number] = report[0].removeprefix("========= ")
        numbers = numbers[len(parts) // 2 :]
    return found


def main():
    work = [(tool, list(range(len(SAMPLES)))[shard::SHARDS]) for tool in TOOLS for shard in range(SHARDS)]
    reported = defaultdict(dict)
    with ThreadPoolExecutor(len(work)) as pool:
        for (tool, _), found in zip(work, pool.map(lambda job: sanitize(*job), work), strict=True):
            for number, report in found.items():
                reported[number][tool] = report
    for number, reports in sorted(reported.items()):
        print(SAMPLES[number], "broken" if SAMPLES[number].broken else "RIGHT", reports)
    kinds = defaultdict(list)
    for number, sample in enumerate(SAMPLES):
        kinds[sample.source.stem, sample.broken].append(number in reported)
    for (source, broken), verdicts in kinds.items():
        print(f"{source}: reported {sum(verdicts)} of {len(verdicts)} {'broken' if broken else 'right'}")
    print(f"Not run: {', '.join(str(each) for each in bugs.BROKEN if each not in SAMPLES)}")


if __name__ == "__main__":
    launch(list(map(int, sys.argv[1:]))) if sys.argv[1:] else main()
