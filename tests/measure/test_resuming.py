"""A saved trial is resumed if, and only if, nothing that decides it was edited."""

import os
import shutil
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support.released import GPU_SWEEP
from workbench.compiler import cache
from workbench.measure.tuning import keys

SCALE = "__global__ void k(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x] + 0 * A; }"
X = np.arange(1, 5, dtype=np.float32)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def m():
    return wb.compile(SCALE, knobs={"A": [0, 1]})


def doubling(x=X, **fields):
    return wb.Case(**{"args": (x, wb.out(4, np.float32)), "grid": 1, "block": 4, "expect": {"y": 2 * x}} | fields)


def tune(target, case, **keywords):
    """The statuses, and how many points ran."""
    ran = []
    sweep = wb.tune(target, case, save="sweep.json", on_progress=ran.append, **keywords)
    return [trial.status for trial in sweep.trials], len(ran)


OK, WRONG, RESUMED = (["ok", "ok"], 2), (["wrong", "wrong"], 2), (["ok", "ok"], 0)


def test_an_edit_to_a_header_for_one_knob_value_is_seen():
    Path("gain.h").write_text("#if A\n#define GAIN 2\n#else\n#define GAIN 2\n#endif\n")
    m = wb.compile('#include "gain.h"\n' + SCALE.replace("2 *", "GAIN *"), knobs={"A": [0, 1]})
    assert [tune(m, doubling()), tune(m, doubling())] == [OK, RESUMED]
    Path("gain.h").write_text("#if A\n#define GAIN 3\n#else\n#define GAIN 2\n#endif\n")
    assert tune(m, doubling())[0] == ["ok", "wrong"]


def test_a_point_that_did_not_build_is_built_again():
    Path("limit.h").write_text('static_assert(A == 0, "no");')
    m = wb.compile('#include "limit.h"\n' + SCALE, knobs={"A": [0, 1]})
    assert [tune(m, doubling()), tune(m, doubling())] == [(["ok", "compile_error"], 2), (["ok", "compile_error"], 0)]
    Path("limit.h").write_text("")
    assert tune(m, doubling())[0] == ["ok", "ok"]


def test_an_edit_to_a_python_kernel_for_one_knob_value_is_seen():
    def kernel(fast):
        text = f"@cuda.jit\ndef k(x, y):\n    i = cuda.grid(1)\n    y[i] = {fast} if A else 2 * x[i]\n"
        Path("kernel.py").write_text(text := "from numba import cuda\nA = 0\n" + text)
        exec(compile(text, os.path.abspath("kernel.py"), "exec"), namespace := {"__name__": "kernel"})
        m = wb.compile(namespace["k"], knobs={"A": [0, 1]})
        return m, doubling(grid=None, block=None, run=wb.Launch(m["k"], 1, 4))

    first = kernel("x[i] + x[i]")
    assert [tune(*first), tune(*first)] == [OK, RESUMED]
    assert tune(*kernel("x[i] * x[i]"))[0] == ["ok", "wrong"]


def test_an_assigned_variable_is_seen():
    m = wb.compile("__constant__ float gain;\n" + SCALE.replace("2 *", "gain *"), knobs={"A": [0, 1]})
    m.globals["gain"] = 2
    assert [tune(m, doubling()), tune(m, doubling())] == [OK, RESUMED]
    m.globals["gain"] = 3
    assert tune(m, doubling()) == WRONG


def test_a_kernel_of_another_module_is_seen(m):
    def case(offset):
        other = wb.compile(f"__global__ void add(const float* x, float* y) {{ y[threadIdx.x] += {offset}; }}")
        return doubling(grid=None, block=None, run=[wb.Launch("k", 1, 4), wb.Launch(other["add"], 1, 4)])

    assert [tune(m, case(0)), tune(m, case(0)), tune(m, case(1))] == [OK, RESUMED, WRONG]


@pytest.mark.parametrize(("option", "value"), [("cuda_stack_limit", 4096), ("check_out_of_bound", True)])
def test_an_option_that_affects_running_is_seen(m, option, value):
    assert tune(m, doubling()) == OK
    with wb.using(print_load_time=True, num_compile_threads=1):
        assert tune(m, doubling()) == RESUMED
    with wb.using(**{option: value}):
        assert tune(m, doubling()) == OK


def test_only_a_trial_that_timed_out_is_tried_again_with_more_time():
    spin = "__global__ void k(const volatile float* x, float* y) { while (A && x[0] > 0); y[threadIdx.x] = 2; }"
    m, case = wb.compile(spin, knobs={"A": [0, 1]}), doubling(expect={"y": 2})
    results = []
    for seconds in (1, 1, 1.1):
        with wb.using(launch_timeout=seconds):
            results.append(tune(m, case))
    assert results == [(["ok", "timeout"], ran) for ran in (2, 0, 1)]


@pytest.mark.parametrize(
    ("edit", "result"),
    [
        ({"args": (X + 1, wb.out(4, np.float32))}, WRONG),
        ({"args": (X, wb.out(4, np.float64))}, (["invalid", "invalid"], 2)),
        ({"expect": {"y": 3 * X}}, WRONG),
        ({"expect": {"x": 2 * X}}, WRONG),
        ({"block": 3}, WRONG),
        ({"shared": 1 << 20}, (["invalid", "invalid"], 2)),
        ({"rtol": 0.5}, OK),
        ({"atol": 0.5}, OK),
        ({"flops": 8}, OK),
        ({"baselines": {"twice": lambda x, y: x + x}}, OK),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_an_edit_to_the_case_at_one_point_is_seen(m, edit, result):
    edits = {0: {}, 1: {}}

    def case(A):
        return doubling(**edits[A])

    assert tune(m, case) == OK
    edits[1] = edit
    assert tune(m, case) == (["ok", result[0][1]], 1)


def test_arrays_that_come_to_share_memory_are_seen(m):
    x, expect = X.copy(), {"x": X}
    assert tune(m, doubling(args=(x, x.copy()), expect=expect)) == OK
    assert tune(m, doubling(args=(x, x), expect=expect)) == WRONG


def test_another_build_size_l2_or_device_is_refused(m):
    def case(n):
        return doubling()

    tune(m, case, size=1)
    saved = Path("sweep.json").read_bytes()
    for name, target, keywords in [
        ("build", m.rebuild(compiler_flags="-DOTHER"), {"size": 1}),
        ("build", wb.compile(SCALE.replace("2 *", "3 *"), knobs={"A": [0, 1]}), {"size": 1}),
        ("size", m, {"size": 2}),
        ("l2", m, {"size": 1, "l2": "warm"}),
    ]:
        with pytest.raises(wb.WorkbenchError, match=f"holds a sweep with another {name}"):
            tune(target, case, **keywords)
    assert Path("sweep.json").read_bytes() == saved
    Path("sweep.json").write_text(saved.decode().replace(f'"device": "{m.device}"', '"device": "another card"'))
    with pytest.raises(wb.WorkbenchError, match="holds a sweep with another device"):
        tune(m, case, size=1)


@pytest.mark.parametrize("layer", ["compiler", "measure", "runtime", "simulator"])
def test_an_edit_to_the_workbench_changes_its_digest(tmp_path, monkeypatch, layer):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "compiler/cache.py"))
    monkeypatch.setattr(cache, "own_code", cache.own_code.__wrapped__)
    before = keys.own_code()
    (tmp_path / layer).mkdir()
    (tmp_path / layer / "rule.py").write_text("edited")
    assert keys.own_code() != before


def test_another_versions_trials_are_kept_and_not_resumed(m, monkeypatch):
    assert tune(m, doubling()) == OK
    before = wb.load_sweep("sweep.json")
    monkeypatch.setattr(keys, "own_code", lambda: "the next version")
    assert [tune(m, doubling()), tune(m, doubling())] == [OK, RESUMED]
    assert wb.load_sweep("sweep.json").superseded == (before,)


def test_a_released_file_is_kept_whole_and_not_resumed():
    shutil.copyfile(GPU_SWEEP, "sweep.json")
    m = wb.compile(SCALE.replace("* A", "* MODE"), knobs={"MODE": [1, 2]})
    assert [tune(m, doubling()), tune(m, doubling())] == [OK, RESUMED]
    assert [each.to_json() for each in wb.load_sweep("sweep.json").superseded] == [wb.load_sweep(GPU_SWEEP).to_json()]


def test_stale_trials_outside_the_space_cannot_win_and_are_not_lost(m):
    tune(m, doubling(), knobs={"A": [0, 1, 2]})
    before = wb.load_sweep("sweep.json").trials
    sweep = wb.tune(m, doubling(expect={"y": X}), knobs={"A": [0]}, save="sweep.json")
    assert "3 saved points were not resumed" in sweep.notes[0]
    saved = wb.load_sweep("sweep.json")
    assert [(trial.knobs, trial.status) for trial in saved.trials] == [({"A": 0}, "wrong")]
    assert [each.trials for each in saved.superseded] == [each.trials for each in sweep.superseded] == [before]


def test_an_executors_workers_verify_their_own_trials(m):
    with ThreadPoolExecutor(2) as pool:
        results = [tune(m, case, executor=pool) for case in (doubling(), doubling(), doubling(expect={"y": X}))]
    assert results == [OK, RESUMED, WRONG]


# Each makes `gain()` give GAIN, by another way.
READS = {
    "constant": "def gain(): return GAIN",
    "default": "def gain(value=GAIN): return value",
    "dict": "config = {'gain': [GAIN]}\ndef gain(): return config['gain'][0]",
    "set": "config = {GAIN, 7, 'a', 'b'}\ndef gain(): return min(config - {'a', 'b'})",
    "array": "table = np.full(3, GAIN)\ndef gain(): return float(table[1])",
    "closure": "gain = (lambda value: lambda: value)(GAIN)",
    "partial": "gain = functools.partial(max, GAIN, 0)",
    "memoised": "@functools.cache\ndef gain(): return GAIN",
    "recursive": "def gain(depth=1): return gain(0) if depth else GAIN",
    "class": "class A:\n    @property\n    def value(self): return GAIN\nclass B(A): pass\ngain = lambda: B().value",
    "instance": "@dataclasses.dataclass\nclass C:\n    value: int\n    def get(self): return self.value\n"
    "gain = C(GAIN).get",
    "enum": "class E(enum.Enum):\n    ONLY = GAIN\ndef gain(): return E.ONLY.value",
    "module": "mine.value = GAIN\ndef gain(): return getattr(mine, 'val' + 'ue')",
    "local import": "mine.value = GAIN\ndef gain():\n    from mine import value\n    return value",
    "file": "if GAIN == 3 or not pathlib.Path('gain.txt').exists(): np.savetxt('gain.txt', [GAIN])\n"
    "def gain(): return float(np.loadtxt('gain.txt'))",
}
RANDOM = """
import dataclasses, enum, functools, pathlib, numpy as np, workbench as wb
rng = np.random.default_rng()
{}
def case():
    x = 1 + rng.random(4, np.float32)
    return wb.Case((x, wb.out(4, np.float32)), grid=1, block=4, expect=dict(y=gain() * x))
"""


@pytest.mark.parametrize("way", READS)
def test_a_case_that_draws_new_data_is_known_by_all_that_it_reads(m, monkeypatch, way):
    def case(gain, heading=""):
        monkeypatch.setitem(sys.modules, "mine", mine := types.ModuleType("mine"))
        text = heading + RANDOM.format(READS[way].replace("GAIN", str(gain)))
        exec(text, namespace := {"__name__": "__main__", "mine": mine, "unrelated": heading})
        return namespace["case"]

    assert [tune(m, case(2)), tune(m, case(2, "# A comment.\n")), tune(m, case(3))] == [OK, RESUMED, WRONG]


def test_a_fixed_part_of_a_random_case_counts_wherever_it_came_from(m, monkeypatch):
    def case():
        return doubling(np.random.default_rng().random(4, np.float32), block=int(os.environ["THREADS"]))

    monkeypatch.setenv("THREADS", "4")
    assert [tune(m, case), tune(m, case)] == [OK, RESUMED]
    monkeypatch.setenv("THREADS", "3")
    assert tune(m, case) == WRONG


def test_a_random_case_that_reads_what_cannot_be_inspected_is_never_resumed(m):
    draws = (np.random.default_rng().random(4, np.float32) for _ in range(99))
    assert [tune(m, lambda: doubling(next(draws))) for _ in range(2)] == [OK, OK]


def test_fixed_data_resumes_whatever_else_its_function_touches(m):
    calls = []
    assert [tune(m, lambda: calls.append(1) or doubling()) for _ in range(2)] == [OK, RESUMED]


def script(text):
    """Starts another process, with its own hash seed, in which `m` is as here."""
    text = f"import workbench as wb\nm = wb.compile({SCALE!r}, knobs={{'A': [0, 1]}})\n{text}"
    path = os.pathsep.join([str(Path(wb.__file__).parents[1]), *sys.path])
    environment = {**os.environ, "PYTHONPATH": path, "PYTHONHASHSEED": "random"}
    return subprocess.Popen(
        [sys.executable, "-c", text], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    )


def test_a_random_case_resumes_in_another_process():
    text = RANDOM.format(READS["set"].replace("GAIN", "2")) + "print(wb.tune(m, case, save='sweep.json').notes)"
    assert [b"Resumed: 2 points" in script(text).communicate()[0] for _ in range(2)] == [False, True]


def test_what_a_reference_gives_is_seen_wherever_it_came_from(m, monkeypatch):
    case = doubling(expect=None, reference=lambda x: float(os.getenv("GAIN")) * x)
    monkeypatch.setenv("GAIN", "2")
    assert [tune(m, case), tune(m, case)] == [OK, RESUMED]
    monkeypatch.setenv("GAIN", "3")
    assert tune(m, case) == WRONG
