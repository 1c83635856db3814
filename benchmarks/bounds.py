"""The bounds check against compute-sanitizer on planted bugs, and what the check costs. Needs a GPU.

Run it from the repository's root: python -m benchmarks.bounds [--logs DIRECTORY]
"""

import argparse
import pickle
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import workbench as wb
from tests.support.bounds import cases
from workbench.measure.timing import time_work
from workbench.runtime import backend_for
from workbench.runtime.backends.cuda import bounds, session
from workbench.runtime.backends.cuda.guarded_launch import run_guarded
from workbench.runtime.backends.cuda.loaded import ParameterTable
from workbench.runtime.binding.arguments import bind
from workbench.runtime.binding.staging import Staging
from workbench.runtime.job import Job, Program
from workbench.runtime.shape import checked_shape

# The assembler turns some atomics into a load and a compare-and-swap, and memcheck meets the load first.
VERBS = {"read": "reads|updates", "write": "writes", "atomic": "updates"}
REPORT = re.compile(
    r"Invalid (?:__\w+__ )?(\w+) of size (\d+).*?by thread \(([\d,]+)\) in block \(([\d,]+)\).*?(0x[0-9a-f]+)", re.S
)


def job_of(kernel, grid, block, arguments, shared=0) -> Job:
    binding = bind(kernel.name, kernel.parameters, arguments)
    staging = Staging((reference.view, reference.written) for reference in binding.references)
    shape = checked_shape(kernel.entry, kernel.module.build.arch, grid, block, shared)
    step = staging.step(kernel.module.globals.program(), kernel.entry, shape, binding)
    return Job(kernel.options, staging.buffers(), (step,))


def sanitize(bug: cases.Bug, directory: Path) -> str:
    """What memcheck says of the plain build."""
    arguments = bug.arguments()
    job = job_of(cases.module("planted")[bug.kernel], bug.grid, bug.threads, arguments, bug.shared)
    (step,) = job.steps
    launch = (
        step.program.build.cubin,
        step.entry.symbol,
        (*step.shape.grid, *step.shape.block, step.shape.shared),
        [buffer.data.tobytes() for buffer in job.buffers],
        step.slots,
        [(each.name, each.slot, each.at, each.window.buffer, each.window.offset) for each in step.patches],
    )
    (path := directory / f"{bug.kernel}.pickle").write_bytes(pickle.dumps(launch))
    tool = ["compute-sanitizer", "--padding=4096", "--show-backtrace=device", "--print-limit=0"]
    command = [*tool, sys.executable, str(Path(__file__).with_name("bare_launch.py")), str(path)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
    path.unlink()
    (directory / f"{bug.kernel}.log").write_text(done.stdout)
    return done.stdout


def verdict(error: wb.OutOfBoundsError, itemsize: int | None, log: str) -> str:
    """They agree if memcheck reports our thread, on our line, with our verb, touching our element."""
    if "ERROR SUMMARY" not in log or "not supported" in log:
        return "memcheck did not run"
    records = [(found, text) for text in re.split(r"=+ *\n", log) if (found := REPORT.search(text))]
    if not records:
        return "memcheck sees nothing" if "SUMMARY: 0 errors" in log else "memcheck reports another error"
    start = re.search(rf"^{re.escape(error.argument or '?')} is at (\w+)", log, re.M)
    for found, text in records:
        kind, width, thread, block, address = found.groups()
        same = (
            (thread, block) == tuple(",".join(map(str, each)) for each in (error.thread, error.block))
            and re.search(rf" ({VERBS.get(kind)}) ", str(error))
            and re.search(rf"planted\.cu:{error.line}\b", text)
        )
        if same and not start:
            return "agree"
        if same and 0 <= int(start[1], 16) + error.index * itemsize - int(address, 16) < int(width):
            return "agree, to the element"
    first, text = records[0]
    line = re.search(r"planted\.cu:(\d+)", text)
    return f"memcheck has a {first[1]} by thread ({first[3]}) on line {line and line[1]}"


def compare(directory: Path) -> None:
    module = cases.module("planted")
    with ThreadPoolExecutor(8) as pool:
        logs = list(pool.map(lambda bug: sanitize(bug, directory), cases.BUGS))
    agreed = 0
    for bug, log in zip(cases.BUGS, logs, strict=True):
        kernel, arguments = module[bug.kernel], bug.arguments()
        references = bind(kernel.name, kernel.parameters, arguments).references
        try:
            with wb.using(check_out_of_bound=True, isolate="auto"):
                kernel[bug.grid, bug.threads](*arguments, shared=bug.shared)
            outcome = "MISSED by check_out_of_bound"
        except wb.DeviceFault:
            outcome = "FAULTED under check_out_of_bound"
        except wb.OutOfBoundsError as error:
            itemsize = next((each.view.dtype.itemsize for each in references if each.name == error.argument), None)
            outcome = f"line {error.line:<4}{f'{error.argument}[{error.index}]':20}{verdict(error, itemsize, log)}"
        agreed += "agree" in outcome
        print(f"{bug.kernel:24}{outcome}")
    print(f"The two agree on {agreed} of {len(cases.BUGS)} planted bugs.")


def cost(kernel, grid, block, *arguments) -> None:
    """Kernel time alone, guarded over plain, and the time to make the guarded build."""
    job, gpu = job_of(kernel, grid, block, arguments), backend_for(wb.init())
    device = gpu.card
    (step,) = job.steps
    start = time.perf_counter()
    (guard,) = bounds.guards_for(job.steps).values()
    seconds = time.perf_counter() - start
    entry = next(entry for entry in guard.build.entries if entry.symbol == step.entry.symbol)
    with session.open_session(job, device) as opened:
        checked = session.load(Program(guard.build), device)
        run_guarded(guard, checked, session.load(step.program, device), step, opened.addresses)  # Fills in the tables.
        launch, table = checked.launcher(entry, step.shape), ParameterTable.holding(step.parameters(opened.addresses))
        plain, guarded = (time_work(gpu, work).median for work in (opened.enqueue, lambda: launch(0, table.address)))
    print(
        f"{kernel.name:10}{plain * 1e6:9.1f} µs plain, {guarded / plain:5.2f} times that guarded; "
        f"{step.entry.resources.registers} -> {entry.resources.registers} registers"
        + (f"; {seconds * 1e3:.0f} ms to guard the module" if kernel.name == "saxpy" else "")
    )


def costs() -> None:
    module, n, side = wb.compile(Path(__file__).with_suffix(".cu"), offline_cache=False), 1 << 24, 2048
    rng = np.random.default_rng(0)
    x, y = rng.random((2, n), np.float32)
    cost(module["saxpy"], n // 256, 256, 2.0, x, y, n)
    cost(module["histogram"], 1024, 256, rng.integers(0, 256, n, np.int32), np.zeros(256, np.int32), n)
    cost(module["matmul"], (side // 32, side // 32), (32, 32), *rng.random((3, side, side), np.float32), side)
    cost(module["untraced"], n // 256, 256, {"of": [x, y]}, 1, n)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, help="keep compute-sanitizer's output here")
    parser.add_argument("--only", choices=["cost", "sanitizer"])
    options = parser.parse_args()
    wb.init(isolate="never")
    print(backend_for(wb.init()).name)
    if options.only != "cost":
        with tempfile.TemporaryDirectory() as scratch:
            compare(options.logs or Path(scratch))
    if options.only != "sanitizer":
        costs()


if __name__ == "__main__":
    main()
