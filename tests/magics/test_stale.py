"""A check does not pass an earlier build for a cell that no longer gives it."""

import numpy as np
import pytest

import workbench as wb

CUDA = "%%cuda_kernel --quiet\n__global__ void __launch_bounds__(32) fill(int* y) { y[0] = 7; }"
NUMBA = "%%py_kernel --quiet --sig 'int32[::1]'\nfrom numba import cuda\n@cuda.jit\ndef fill(y):\n    y[0] = 7\n"
CASE = wb.Case((wb.out(1, np.int32),), grid=1, block=1, expect={0: 7})

with_and_without_ids = pytest.mark.parametrize("cell_id", ["exercise", None])


@pytest.fixture
def run(shell):
    def run(text, cell_id=None, *, fails=False):
        result = shell.run_cell(text, cell_id=cell_id)
        assert result.success is not fails, result

    return run


@pytest.fixture
def verdict(shell):
    return lambda held="fill", case=CASE: repr(wb.check(eval(held, shell.user_ns), case))


@with_and_without_ids
@pytest.mark.parametrize(
    ("good", "old", "new", "what"),
    [
        (CUDA, "7;", "7", "failed to compile"),
        (CUDA, "fill(int", "fill int", "failed to compile"),
        (CUDA, "__global__", "__global_", "failed to compile"),
        (CUDA, "--quiet", "--quite", "failed before it compiled"),
        (CUDA, "--quiet", "--case undefined", "failed before it compiled"),
        (CUDA, "cuda_kernel", "cuda_kernal", "failed before it compiled"),
        (CUDA, "%%", "# My answer\n%%", "failed to compile"),
        (NUMBA, "= 7", "= = 7", "failed to compile"),
        (NUMBA, "= 7", "= undefined", "failed to compile"),
        (NUMBA, "from numba", "from nowhere", "failed before it compiled"),
        (NUMBA, "--quiet", "--quite", "failed before it compiled"),
    ],
)
def test_a_failed_cell_fails_the_check_until_it_runs_again(shell, run, verdict, cell_id, good, old, new, what):
    run(good, cell_id)
    earlier = shell.user_ns["earlier"] = shell.user_ns["fill"]
    run(good.replace(old, new), cell_id, fails=True)
    assert verdict().startswith(f"WRONG: fill is out of date: its cell {what}, so this is an earlier build.")
    assert shell.user_ns["fill"] is earlier
    earlier[1, 1](y := np.zeros(1, np.int32))
    assert y[0] == 7
    run(good, cell_id)
    assert verdict().startswith("ok")
    assert verdict("earlier").startswith("ok")


@with_and_without_ids
@pytest.mark.parametrize("flag", ["", "--name m"])
def test_every_way_to_the_earlier_build_is_out_of_date(shell, run, verdict, cell_id, flag):
    good = CUDA.replace("--quiet", f"--quiet --knob N=1,2 {flag}")
    run(good, cell_id)
    run(good + "}", cell_id, fails=True)
    for held in ("fill.module", "fill.module['fill']", "fill.module.rebuild(fast_math=True)"):
        assert "is out of date" in verdict(held)
    launching = wb.Case(CASE.args, run=wb.Launch(shell.user_ns["fill"], 1, 1), expect=CASE.expect)
    assert "fill is out of date" in repr(wb.check(wb.compile("__global__ void other() {}"), launching))
    for measure in (wb.bench, wb.tune, wb.profile):
        with pytest.warns(UserWarning, match="fill is out of date"):
            measure(shell.user_ns["fill"], CASE)


@pytest.mark.parametrize("ids", [("exercise", "other"), (None, None)])
@pytest.mark.parametrize(
    "other",
    [
        "%%cuda_kernel\n// Unlike __global__ void fill()\n__device__ void fill();\n__global__ void k(int fill) { ! }",
        "%%py_kernel\nfill[1, 1](",
        "%%cuda_kernel --no-such-flag\n__global__ void fill_more() {}",
        "import workbench as wb\nwb.compile('__global__ void fill() { ! }')",
        "def fill(:",
    ],
)
def test_an_unrelated_failure_taints_nothing(run, verdict, ids, other):
    run(CUDA, ids[0])
    run(other, ids[1], fails=True)
    assert verdict().startswith("ok")
    assert verdict("fill.module").startswith("ok")


def test_another_cell_taints_only_the_names_that_it_would_have_bound(run, verdict):
    run(CUDA.replace("--quiet", "--quiet --name m") + "\n__global__ void other(int* y) { *y = 7; }", "first")
    run(CUDA + "}", "second", fails=True)
    assert "out of date" in verdict()
    assert verdict("other").startswith("ok")
    assert verdict("m").startswith("fill: ok")


def test_a_cell_is_known_by_its_id_when_its_kernel_is_renamed(run, verdict):
    run(CUDA, "exercise")
    run(CUDA.replace("fill", "mine") + "}", "exercise", fails=True)
    assert "its cell failed to compile" in verdict()
    run(CUDA.replace("fill", "mine"), "exercise")
    passed, warning = verdict().splitlines()  # It may be kept on purpose, to compare with the new one.
    assert passed.startswith("ok")
    assert warning.endswith("its cell no longer defines fill, so this is an earlier build. It now has mine.")
    assert verdict("mine").startswith("ok")


def test_a_cell_that_lost_its_magic_line_is_known_by_its_id(run, verdict):
    run(CUDA, "exercise")
    run("print(1 +)", "exercise", fails=True)  # It is no kernel cell now.
    assert verdict().startswith("ok")
    run(CUDA.partition("\n")[2], "exercise", fails=True)
    assert "its cell failed to compile" in verdict()


def test_a_python_cell_that_fails_after_its_definition_leaves_nothing_to_check(run, verdict):
    run(NUMBA)
    run(NUMBA + "undefined", fails=True)
    with pytest.raises(wb.LaunchError, match="fill is not built, since its cell has failed"):
        verdict()


def test_one_run_of_a_cell_may_build_several_modules(run, verdict):
    line, body = CUDA.removeprefix("%%cuda_kernel ").split("\n")
    loop = f"for n in 'ab': get_ipython().run_cell_magic('cuda_kernel', {line!r}, {body!r}.replace('fill', n))"
    run(loop, "loop")
    run(loop, "loop")
    assert [verdict(name)[:2] for name in "ab"] == ["ok", "ok"]


def test_a_failure_after_the_build_leaves_the_new_build_in_good_standing(run, verdict):
    run(CUDA, "exercise")
    run(CUDA.replace("--quiet", "--where 'UNKNOWN > 1'"), "exercise", fails=True)
    assert verdict().startswith("ok")
