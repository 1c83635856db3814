"""The GPU's bounds check. Without a GPU, the simulator runs the very PTX that the guards were written into."""

import warnings

import numpy as np
import pytest

import workbench as wb
from tests.support.bounds import cases
from tests.support.bounds.cases import BUGS, LEGAL, ones, ramp
from tests.support.bounds.simulated import guarded

builds = pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
pytestmark = pytest.mark.filterwarnings("error::workbench.errors.WorkbenchWarning")


@pytest.fixture
def launch(device):
    with guarded(device):
        yield lambda kernel, grid, block, *arguments, **shape: kernel[grid, block](*arguments, **shape)


@pytest.fixture
def checking():
    wb.init(check_out_of_bound=True)


@builds
@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.kernel)
def test_a_planted_bug_is_found_and_placed(launch, bug, debug):
    kernel = cases.module("planted", debug)[bug.kernel]
    with pytest.raises(wb.OutOfBoundsError) as caught:
        launch(kernel, bug.grid, bug.threads, *bug.arguments(), shared=bug.shared)
    error, (verb, *what) = caught.value, bug.found
    assert (error.kernel, error.block, error.thread) == (bug.kernel, bug.block, bug.thread)
    assert [error.argument, error.index, error.extent] == what
    assert f" {verb} " in str(error)
    assert error.line == cases.line_of(bug.kernel)


@builds
@pytest.mark.parametrize("legal", LEGAL, ids=lambda legal: legal.kernel)
def test_legal_code_raises_no_alarm_and_computes_the_same(launch, legal, debug):
    arguments = legal.arguments()
    launch(cases.module("legal", debug)[legal.kernel], 1, legal.threads, *arguments)
    got = legal.output(*arguments) if callable(legal.output) else arguments[legal.output]
    np.testing.assert_array_equal(got, legal.expected)


def test_eight_threads_write_four_elements(launch):
    k = wb.compile("__global__ void k(float* o) {\n    o[threadIdx.x] = 1;\n}")["k"]
    with pytest.raises(wb.OutOfBoundsError) as caught:
        launch(k, 1, 8, np.zeros(4, np.float32))
    assert str(caught.value) == (
        "k, line 2: thread (4, 0, 0) of block (0, 0, 0) writes o[4], and the argument o has 4 elements.\n"
        "    2 | o[threadIdx.x] = 1;"
    )
    launch(k, 1, 4, good := np.zeros(4, np.float32))
    assert good.tolist() == [1] * 4


def test_the_lowest_of_many_failing_threads_is_named_with_its_first_failure(launch):
    source = """__global__ void k(int* o, long long far) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= 1500) for (int turn = 0; turn < 3; ++turn) o[far - i - turn] = i;
    }"""
    with pytest.raises(wb.OutOfBoundsError) as caught:
        launch(wb.compile(source)["k"], 64, 128, ones(4, np.int32), 2**50)
    assert (caught.value.block, caught.value.thread, caught.value.index) == ((11, 0, 0), (92, 0, 0), 2**50 - 1500)


@builds
def test_an_access_inlined_from_a_header_is_put_down_to_the_calling_line(launch, debug, tmp_path):
    (tmp_path / "put.h").write_text("__device__ __forceinline__ void put(int* p) { *p = 1; }")
    source = '#include "put.h"\n__global__ void k(int* o) {\nput(o);\nput(o + 1 + threadIdx.x);\nput(o + 1);\n}'
    with pytest.raises(wb.OutOfBoundsError) as caught:
        launch(wb.compile(source, include_dirs=[tmp_path], debug=debug)["k"], 1, 2, ones(2, np.int32))
    assert (caught.value.line, caught.value.index) == (4, 2)


def test_an_empty_array_has_no_element(launch):
    with pytest.raises(wb.OutOfBoundsError, match=r"o\[0\], and the argument o has 0 elements"):
        launch(cases.module("planted")["write_past_end"], 1, 1, ones(0))


@pytest.mark.gpu
@pytest.mark.usefixtures("checking")
class TestOnTheGpu:
    def test_device_arrays_are_checked_in_place_and_the_context_lives(self):
        import cupy as cp

        whole = cp.zeros(8, cp.float32)
        with pytest.raises(wb.OutOfBoundsError, match=r"o\[4\]"):
            cases.module("planted")["write_past_end"][1, 8](whole[:4])
        assert whole.get().tolist() == [1] * 4 + [0] * 4

    def test_the_check_can_be_turned_on_for_a_module_in_use(self):
        import cupy as cp

        wb.init(check_out_of_bound=None)
        whole = cp.zeros(8, cp.float32)
        launch = wb.compile(cases.FOLDER / "planted.cu")["write_past_end"][1, 8]
        launch(whole[:4])
        with wb.using(check_out_of_bound=True), pytest.raises(wb.OutOfBoundsError):
            launch(whole[:4])

    def test_a_search_that_runs_off_its_array_is_stopped(self):
        import cupy as cp

        result = cp.full(1, -1, cp.int32)
        with pytest.raises(wb.OutOfBoundsError, match=r"x\[8\]"):
            cases.module("planted")["runaway_search"][1, 1](cp.ones(8, cp.int32), result, 2**19)
        assert result.get()[0] == -1

    @builds
    def test_malloc_is_let_through_with_one_warning(self, debug):
        heap, o = cases.module("system", debug)["heap"], ones(4, np.int32)
        with pytest.warns(wb.errors.WorkbenchWarning, match=r"In heap, .* let accesses through \(lines 7, 8\)"):
            heap[1, 4](o)
        heap[1, 4](o)
        assert o.tolist() == [3, 4, 5, 6]

    def test_a_table_of_pointers_may_lead_to_other_arrays(self):
        import cupy as cp

        rows, o = [cp.arange(2, dtype=cp.float32) + 10 * i for i in range(3)], cp.zeros(3, cp.float32)
        with pytest.warns(wb.errors.WorkbenchWarning, match="let accesses through"):
            cases.module("system")["pointer_table"][1, 3](cp.array([row.data.ptr for row in rows], cp.uint64), o)
        assert o.get().tolist() == [1, 11, 21]

    @builds
    def test_a_cooperative_grid_that_fills_the_card_still_fits(self, debug):
        from workbench.runtime.backends.cuda import session

        kernel, card = cases.module("system", debug)["whole_grid"], wb.runtime.backend_for(wb.init()).card
        plain = session.load(kernel.module.globals.program(), card)
        blocks = plain.blocks_per_multiprocessor(kernel.entry, 256, 0) * card.multiprocessors
        o = ones(blocks, np.int32)
        with warnings.catch_warnings():  # A debug build keeps the grid's barrier in memory.
            warnings.filterwarnings("ignore" if debug else "error", ".*let accesses through")
            kernel[blocks, 256](np.zeros(1, np.int32), o, cooperative=True)
        assert set(o) == {256 * blocks}

    @builds
    def test_the_systems_own_memory_raises_no_alarm(self, debug):
        module, o = cases.module("system", debug), ones(128, np.int32)
        with warnings.catch_warnings(action="ignore"):
            module["wide_tile"][1, 128](o)
            assert o.tolist() == [63] * 64 + [127] * 64
            module["grid_constant"][1, 4]({"of": [5, 6, 7, 8]}, o)
            assert o[:4].tolist() == [5, 6, 7, 8]

    def test_a_variable_may_point_into_another_whichever_build_set_it(self):
        module = wb.compile(cases.FOLDER / "system.cu")
        module["set_mark"][1, 1]()
        module["use_mark"][1, 1]()
        assert module.globals["store"].tolist() == [0, 0, 5, 0]

    @builds
    def test_another_blocks_shared_memory_is_checked_against_the_array(self, debug):
        module, o = cases.module("system", debug), ones(64, np.int32)
        if "neighbours" not in module:
            pytest.skip("needs sm_90")
        with warnings.catch_warnings(action="ignore"):
            module["neighbours"][2, 32](o, 0)
        assert o.tolist() == [*range(100, 132), *range(32)]
        with pytest.raises(wb.OutOfBoundsError, match=r"\(31, 0, 0\) of block \(0, 0, 0\) reads own\[32\]"):
            module["neighbours"][2, 32](o, 1)

    def test_a_skipped_bulk_copy_still_completes_its_barrier(self):
        import cupy as cp

        module, o = cases.module("system"), cp.zeros(32, cp.int32)
        if "bulk_copy" not in module:
            pytest.skip("needs sm_90")
        with pytest.warns(wb.errors.WorkbenchWarning, match="cannot guard mbarrier objects"):
            module["bulk_copy"][1, 32](cp.arange(32, dtype=cp.int32), o, 128)
        assert o.get().tolist() == list(range(32))
        with pytest.raises(wb.OutOfBoundsError, match=r"reads x\[28\]"):
            module["bulk_copy"][1, 32](cp.arange(28, dtype=cp.int32), o, 128)
        assert not (o == -1).all()

    def test_printf_comes_once(self, capsys):
        cases.module("legal")["prints"][1, 2](ramp(2, np.int32), ones(2, np.int32))
        assert sorted(capsys.readouterr().out.splitlines()) == ["got 0", "got 1"]

    def test_bench_checks_with_the_guards(self):
        def case(n):
            return wb.Case({"o": wb.out(n, np.float32)}, grid=1, block=8, expect={"o": ones(n)})

        short, exact = wb.bench(cases.module("planted")["write_past_end"], case, sizes=[4, 8]).points
        assert (short.status, exact.status) == ("fault", "ok")
        assert "o[4]" in short.message
        assert exact.timing is not None
