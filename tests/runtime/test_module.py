import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.support.kernels import k
from workbench.options import at_launch

SOURCE = """
__constant__ float COEFF[3] = {1, 2, 3};
__device__ int launches = 10;
__global__ void f(float* o) { o[threadIdx.x] = COEFF[threadIdx.x] * GAIN; if (!threadIdx.x) ++launches; }
"""


@pytest.fixture
def m():
    return wb.compile(SOURCE, knobs={"GAIN": [1, 2]})


def run(module, xp=np):
    o = xp.zeros(3, np.float32)
    module["f"][1, 3](o)
    return o.tolist()


def test_rebuild_changes_what_it_is_given_and_leaves_the_module(m):
    other = m.rebuild(knobs={"GAIN": 2}, fast_math=True)
    assert (other.knobs, other.options.ftz, other.knob_space["GAIN"].values) == ({"GAIN": 2}, True, (1, 2))
    assert (m.knobs, m.options.ftz) == ({"GAIN": 1}, False)
    assert not other.rebuild(fast_math=False).options.ftz
    with pytest.raises(wb.OptionError, match=r"no knob 'GIAN'\. It has GAIN"):
        m.rebuild(knobs={"GIAN": 2})


def test_an_unknown_name_lists_the_kernels(m):
    assert "f" in m
    assert "g" not in m
    with pytest.raises(wb.WorkbenchError, match="The kernels are: f"):
        m["g"]


def test_run_time_options_follow_init_and_using_but_not_over_a_keyword():
    plain, pinned = k("").options, k("", launch_timeout=5).options
    wb.init(launch_timeout=7, fast_math=True)
    with wb.using(launch_timeout=9):
        scoped = k("").options
        assert (at_launch(plain).launch_timeout, at_launch(pinned).launch_timeout) == (9, 5)
    assert (at_launch(plain).launch_timeout, at_launch(scoped).launch_timeout) == (7, 9)
    assert not at_launch(plain).fast_math


def test_globals_start_as_written_and_persist_between_launches(device, m):
    assert m.globals["COEFF"].tolist() == [1, 2, 3]
    assert run(m) == [1, 2, 3]
    m.globals["COEFF"] = [4, 5]
    assert run(m) == [4, 5, 0]
    assert m.globals["launches"] == 12


def test_modules_of_one_build_do_not_share_globals(device, m):
    m.globals["COEFF"] = np.full(3, 9, np.float32)
    run(m)
    twin = wb.compile(SOURCE, knobs={"GAIN": 1})
    assert run(twin) == [1, 2, 3]
    assert twin.globals["launches"] == 11


def test_assigned_globals_survive_a_rebuild_and_pickling(device, m):
    m.globals["COEFF"] = [3, 2, 1]
    assert run(m.rebuild(knobs={"GAIN": 2})) == [6, 4, 2]
    assert run(pickle.loads(pickle.dumps(m))) == [3, 2, 1]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("COEF", 1, "It has .*COEFF"), ("COEFF", np.ones(3), "got an array of float64"), ("COEFF", [1] * 4, "16 bytes"),
     ("launches", 0.5, "not a whole number")],
)  # fmt: skip
def test_globals_are_checked(m, name, value, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        m.globals[name] = value


@pytest.mark.gpu
def test_globals_are_one_state_here_and_in_the_worker(m):
    import cupy

    run(m), run(m, cupy), run(m, cupy), run(m)
    m.globals["COEFF"] = [7, 8, 9]
    assert run(m, cupy) == [7, 8, 9]
    assert m.globals["launches"] == 15


def test_nothing_is_loaded_in_the_simulator():
    module = k("o[0] = 1;", device="sim").module
    assert module.load() is None
    assert module.timings.load is None


@pytest.mark.gpu
def test_load_time_is_measured_and_printed_once(capsys):
    module = k("o[0] = 17;", print_load_time=True).module
    assert module.timings.load is None
    assert module.load() == module.load() == module.timings.load > 0
    assert capsys.readouterr().out.count("Loaded k on NVIDIA") == 1


@pytest.mark.gpu
def test_the_stack_limit_lets_deep_recursion_run():
    source = """
    __device__ __noinline__ int deep(int n) { volatile int pad[64]; pad[n & 63] = n; return n ? deep(n - 1) + pad[n & 63] : 0; }
    __global__ void f(int* o, int n) { *o = deep(n); }"""  # noqa: E501
    o = np.zeros(1, np.int32)
    wb.compile(source, cuda_stack_limit=32 * 1024)["f"][1, 1](o, 60)
    assert o[0] == 60 * 61 // 2
    with pytest.raises(wb.DeviceFault):
        wb.compile(source)["f"][1, 1](o, 6000)


TABLE = "__constant__ T TABLE[N];\n__global__ void last(double* o) { o[0] = TABLE[1]; }"


@pytest.mark.parametrize("knobs", [{"T": "int"}, {"T": "double"}, {"N": 8}, {"N": 2}, {"T": "double", "N": 2}])
def test_assigned_globals_keep_their_values_when_a_knob_changes_their_type(device, knobs):
    m = wb.compile(TABLE, knobs={"T": "float", "N": 4})
    m.globals["TABLE"] = [1, 2]
    o = np.zeros(1)
    m.rebuild(knobs)["last"][1, 1](o)
    assert o[0] == 2


@pytest.mark.parametrize("knobs", [{"T": "int"}, {"N": 2}])
def test_an_assigned_global_that_no_longer_fits_is_left_with_a_warning(knobs):
    m = wb.compile(TABLE, knobs={"T": "float", "N": 4}, device="sim")
    m.globals["TABLE"] = [1, 2.5, 3]
    with pytest.warns(UserWarning, match="does not fit the new build.*TABLE"):
        assert not m.rebuild(knobs).globals["TABLE"].any()


def test_a_knob_given_as_a_keyword_is_told_where_it_belongs(m):
    with pytest.raises(wb.OptionError, match=r"Write knobs=\{'GAIN': 2\}"):
        m.rebuild(GAIN=2)


def test_an_argument_given_by_name_is_refused(m):
    kernel = next(iter(m.kernels.values()))
    with pytest.raises(wb.LaunchError, match=r"takes no n=.*by position"):
        kernel[1, 1](n=4)


def test_launches_from_several_threads_lose_no_change_to_a_variable(device):
    m = wb.compile("__device__ int count;\n__global__ void tick() { atomicAdd(&count, 1); }")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: m["tick"][1, 1](), range(20)))
    assert m.globals["count"] == 20
