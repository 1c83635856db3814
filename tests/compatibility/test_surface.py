"""The release's names, arguments, attributes, flags and options. New ones may come, and none may go."""

import inspect
import json
import os
import re

import numpy as np
import pytest

import workbench as wb
from tests.support.examples import ipython
from tests.support.released import GPU_SWEEP, sample
from workbench import cli
from workbench.ops import ozaki

SURFACE, CONFIG = sample("surface"), sample("config")["options"]

# As the manual lists them. The simulator gives no times, so those come from a sweep that was measured on a GPU.
ATTRIBUTES = {
    "module": "kernels knobs options globals log device waiting build.notes "
    "timings.compile timings.link timings.load timings.cache_hit",
    "kernel": "name module knobs options ptx sass resources.registers resources.spill_stores resources.spill_loads "
    "resources.stack_bytes resources.shared_bytes",
    "occupancy": "blocks warps fraction limiter",
    "code": "kind code",
    "check": "ok max_abs rel_l2 max_ulp rivals modelled "
    "mismatch.argument mismatch.index mismatch.got mismatch.expected mismatch.count",
    "bench": "points skipped ceilings origin.card origin.arch origin.driver origin.method",
    "point": "rival size status message timing check counts bytes_per_second flops_per_second",
    "counts": "line instructions global_requests global_sectors global_bytes shared_requests bank_conflicts "
    "branches divergent_branches flops",
    "sweep": "trials best cards baselines",
    "trial": "knobs status message timing check resources occupancy counts origin module",
    "timing": "median low high samples",
    "choice": "moduli exact reason",
    "compile_error": "log line",
    "out_of_bounds": "kernel line block thread argument index extent",
    "fault": "timed_out",
}
SOURCE = "__global__ void k(float* y, int n) { if (n < 0) __trap(); y[threadIdx.x] = N; }"


def raised(kind, function, *arguments):
    with pytest.raises(kind) as caught:
        function(*arguments)
    return caught.value


@pytest.fixture(scope="module")
def objects():
    """What the release's names are looked up in."""
    module = wb.compile(SOURCE, knobs={"N": [1, 2]}, device="sim")
    kernel, y = module["k"], np.zeros(32, np.float32)
    case = wb.Case((wb.out(32, np.float32), 32), grid=1, block=32, expect={"y": 2})
    with wb.using(device="sim"):
        bench, sweep = wb.bench(module, case), wb.tune(module, case)
        return {
            "np": np,
            "wb": wb,
            "ozaki": ozaki,
            "module": module,
            "kernel": kernel,
            "occupancy": kernel.occupancy(32),
            "code": wb.compile_all(SOURCE, knobs={"N": 1})[0],
            "check": wb.check(module, case),
            "bench": bench,
            "point": bench.points[0],
            "counts": bench.points[0].counts[0],
            "sweep": sweep,
            "trial": sweep.trials[0],
            "timing": wb.load_sweep(GPU_SWEEP).best.timing,
            "panel": wb.panel(module),
            "choice": ozaki.choose_moduli(np.eye(2), np.eye(2)),
            "compile_error": raised(wb.CompileError, wb.compile, "__global__ void k() { unknown; }"),
            "out_of_bounds": raised(wb.OutOfBoundsError, kernel[1, 64], y, 32),
            "fault": raised(wb.DeviceFault, kernel[1, 32], y, -1),
        }


def test_each_name_is_still_exported():
    names = {name[3:] for name in SURFACE["signatures"] | SURFACE["errors"] if name.startswith("wb.")}
    assert names <= set(wb.__all__)


@pytest.mark.parametrize("name", SURFACE["signatures"])
def test_a_function_takes_the_arguments_that_it_took(name, objects):
    released = inspect.signature(eval(f"lambda {SURFACE['signatures'][name][1:-1]}: None", dict(objects))).parameters
    current = inspect.signature(eval(name, dict(objects)))
    named = {name: each for name, each in released.items() if each.kind is not each.VAR_KEYWORD}
    in_order = [name for name, each in named.items() if each.kind is each.POSITIONAL_OR_KEYWORD]

    assert current.bind_partial(*in_order).arguments == {name: name for name in in_order}
    assert current.bind(**dict.fromkeys(named)).arguments.keys() == named.keys()
    defaults = {name: each.default for name, each in named.items() if each.default is not each.empty}
    assert {name: current.parameters[name].default for name in defaults} == defaults
    if named != released:
        assert any(each.kind is each.VAR_KEYWORD for each in current.parameters.values())


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_an_object_has_the_attributes_that_the_manual_listed(name, objects):
    def has(path):
        owner, _, last = f"value.{path}".rpartition(".")
        return hasattr(eval(owner, {"value": objects[name]}), last)

    assert [path for path in ATTRIBUTES[name].split() if not has(path)] == []


def test_a_launch_takes_its_keywords(objects):
    y = np.zeros(32, np.float32)
    objects["kernel"][1, 32](y, 32, shared=0, stream=None, cluster=None, cooperative=False)
    assert (y == 1).all()


@pytest.mark.parametrize("name", SURFACE["errors"])
def test_an_error_is_caught_by_what_caught_it(name):
    error, *bases = (eval(each, {"wb": wb, "ozaki": ozaki}) for each in [name, *SURFACE["errors"][name]])
    assert [base for base in bases if not issubclass(error, base)] == []


def command(capsys, *words):
    try:
        cli.main(words)
    except SystemExit as leaving:
        assert leaving.code == 0  # noqa: PT017
    return "".join(capsys.readouterr())


def every_flag(name):
    """A line's flags are read in order, so one that is refused only for its last word had all the others accepted."""
    words = [word for flag in SURFACE["flags"][name].split() for word in flag.replace("=", " value").split()]
    return [*words, "--never-a-flag"]


@pytest.mark.parametrize("magic", [name for name in SURFACE["flags"] if name.startswith("%")])
def test_a_magic_takes_its_flags(magic, tmp_path, monkeypatch):
    with ipython(tmp_path, monkeypatch) as shell:
        result = shell.run_cell(" ".join([magic, *every_flag(magic)]) + "\nbody" * magic.startswith("%%"))
    assert "there is no flag --never-a-flag" in str(result.error_in_exec)


def test_workbench_compile_takes_its_flags(capsys):
    assert "there is no flag --never-a-flag" in command(capsys, "compile", "a.cu", *every_flag("workbench compile"))


@pytest.mark.parametrize("name", SURFACE["commands"])
def test_a_command_has_its_flags_and_choices(name, capsys):
    listed = re.search(r"^(positional arguments|options):.*", command(capsys, *name.split(), "--help"), re.M | re.S)
    assert set(SURFACE["commands"][name].split()) <= set(re.findall(r"[\w-]+", listed[0]))


@pytest.fixture
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("WB_")]:
        monkeypatch.delenv(name)


def in_force(name, **keywords):
    return json.loads(json.dumps(getattr(wb.init(reset=True, **keywords), name)))


@pytest.mark.usefixtures("no_variables")
@pytest.mark.parametrize("name", SURFACE["options"])
def test_an_option_has_its_default_its_keyword_and_its_variable(name, monkeypatch):
    """The saved config holds the value that the release made of each option's text."""
    option = SURFACE["options"][name]
    if "default" in option:  # Others depend on the machine.
        assert in_force(name) == option["default"]
    assert in_force(name, **{name: CONFIG[name]}) == CONFIG[name]
    monkeypatch.setenv(f"WB_{name.upper()}", option["text"])
    assert in_force(name) == CONFIG[name]
