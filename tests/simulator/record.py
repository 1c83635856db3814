"""Records what a GPU makes of the corpus and of `hopper/`, and Nsight Compute of `profiled.cu`.

    PYTHONPATH=. python tests/simulator/record.py corpus|hopper|nsight [FOLDER]

The corpus's launches go straight through CuPy, so that its recording owes nothing to the code that it tests.
"""

import csv
import json
import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cupy
import numpy as np

METRICS = {
    "global_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_{}.sum",
    "global_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum",
    "shared_requests": "smsp__inst_executed_op_shared_{}.sum",
    "shared_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{}.sum",
    "bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{}.sum",
}


def origin():
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    return {"schema": 1, "card": card, "driver": cupy.cuda.runtime.driverGetVersion()}


def load(cubin):
    module = cupy.cuda.Module()
    module.load(cubin)
    return module


def record_source(source):
    from tests.support import corpus
    from workbench import worker

    built, arrays = corpus.build(source), {}
    module = load(built.build.cubin)
    for sample in corpus.samples(source):
        x = sample.inputs().view(np.uint8)
        y = cupy.zeros(sample.count("y") * sample.result.itemsize, np.uint8)
        launch, cooperative = module.get_function(sample.name), "cooperative" in sample.settings
        try:
            with worker.captured() as text:
                launch(*sample.shape, (cupy.asarray(x), y), sample.shared, enable_cooperative_groups=cooperative)
                cupy.cuda.Device().synchronize()
        except RuntimeError as error:
            print(f"{sample.name} failed, and ends {source.name}: {error}", file=sys.stderr)
            break
        arrays |= {f"{sample.name}.x": x, f"{sample.name}.y": y.get()}
        if text.getvalue():
            arrays[f"{sample.name}.printed"] = np.array(text.getvalue())
    return arrays, built.build.compiler


def record_corpus(folder):
    from tests.support import corpus

    arrays, compiler = {}, None
    with ProcessPoolExecutor(len(corpus.SOURCES), multiprocessing.get_context("spawn")) as pool:
        for future in [pool.submit(record_source, source) for source in corpus.SOURCES]:
            if future.exception():
                print(future.exception(), file=sys.stderr)
            else:
                arrays, compiler = arrays | future.result()[0], future.result()[1]
    about = json.dumps({**origin(), "compiler": compiler})
    np.savez_compressed(folder / corpus.RECORDING.name, about=np.array(about), **arrays)
    print(f"Recorded {sum(name.endswith('.y') for name in arrays)} kernels: {about}")


def run_hopper(name):
    from tests.support import hopper

    return hopper.RUNS[name](0)


def record_hopper(folder):
    from tests.support import hopper

    with ProcessPoolExecutor(8, multiprocessing.get_context("spawn")) as pool:
        results = dict(zip(hopper.RUNS, pool.map(run_hopper, hopper.RUNS), strict=True))
    arrays = {name: results.pop(name) for name in hopper.BOUNDS}
    digests = np.array([(name, hopper.digest(result)) for name, result in results.items()])
    np.savez_compressed(folder / hopper.RECORDING.name, about=np.array(json.dumps(origin())), digests=digests, **arrays)
    print(f"Recorded {len(hopper.RUNS)} runs.")


def launch_profiled(cubin, setting):
    """What Nsight Compute runs."""
    module, (names, shape, elements) = load(Path(cubin).read_bytes()), json.loads(setting)
    x, y = (cupy.empty(elements, np.float32) for _ in range(2))
    for name in names:
        module.get_function(name)(*map(tuple, shape), (x, y))
    cupy.cuda.Device().synchronize()


def record_nsight(folder):
    from tests.support import corpus

    built = corpus.build(corpus.PROFILED)
    metrics = [metric.format(kind) for metric in METRICS.values() for kind in ("ld", "st")]
    setting = json.dumps([list(built.kernels), corpus.PROFILED_SHAPE, corpus.PROFILED_ELEMENTS])
    with tempfile.NamedTemporaryFile() as cubin:
        Path(cubin.name).write_bytes(built.build.cubin)
        command = ["ncu", "--clock-control", "none", "--csv", "--page", "raw", "--print-units", "base"]
        command += ["--metrics", ",".join(metrics), sys.executable, __file__, "launch", cubin.name, setting]
        report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    print(report)
    rows = csv.DictReader(line for line in report.splitlines() if line.startswith('"'))
    kernels = {
        row["Kernel Name"]: {metric: round(float(row[metric].replace(",", ""))) for metric in metrics}
        for row in rows
        if row["Kernel Name"] in built.kernels
    }
    if not kernels:
        sys.exit("Nsight Compute read no counters.")
    version = subprocess.check_output(["ncu", "--version"], text=True).splitlines()[-1]
    recording = {**origin(), "compiler": built.build.compiler, "ncu": version, "kernels": kernels}
    (folder / corpus.PROFILE.name).write_text(json.dumps(recording, indent=1) + "\n")


if __name__ == "__main__":
    what, *rest = sys.argv[1:]
    if what == "launch":
        launch_profiled(*rest)
    else:
        destination = Path(rest[0]) if rest else Path(__file__).parent / "recorded"
        {"corpus": record_corpus, "hopper": record_hopper, "nsight": record_nsight}[what](destination)
