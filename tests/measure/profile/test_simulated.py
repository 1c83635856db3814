"""Profiles with no hardware counters."""

import csv
import io
import json

import numpy as np
import pytest

import workbench as wb
from benchmarks import profile_kernels as kernels
from tests.support import counters
from tests.support.kernels import SAXPY, k
from workbench.measure import runs

# Only a GPU can say how long warps wait for each other, or how fast it can start small blocks.
BEYOND = ("one warp prepares", "blocks of one warp")


@pytest.fixture(autouse=True)
def simulator():
    wb.init(device="sim", arch="sm_90")


@pytest.mark.parametrize("name", [name for name in kernels.PLANTED if name not in BEYOND])
def test_a_planted_fault_is_found_first_at_its_line_and_its_mended_form_gets_none(name):
    planted = kernels.PLANTED[name]
    before, after = (wb.profile(kernels.module(mended), planted.case, size=planted.small) for mended in (False, True))
    assert (before.findings[0].kind, before.findings[0].line) == (planted.kind, planted.line)
    assert after.findings == ()


def test_nothing_is_invented_and_each_finding_names_its_origin():
    found = wb.profile(kernels.module(), kernels.transpose_case, size=64)
    assert list(found.rivals) == list(kernels.TRANSPOSES)
    assert [[each.kind for each in rival.findings] for rival in found.rivals.values()] == [
        ["uncoalesced"],
        ["bank_conflicts"],
        [],
        [],
    ]
    for rival in found.rivals.values():
        assert (rival.bound, rival.seconds, rival.metrics, rival.roofline, rival.done) == (None, None, {}, None, False)
        assert not any(line.stalls for line in rival.lines.values())
        assert rival.origin.simulated
    assert found.findings[0].cost is None
    assert "(from the simulator's counts)" in str(found.findings[0])
    assert found.figures() == {}


@pytest.mark.parametrize("name", ["transpose_naive", "transpose_tiled", "transpose_padded"])
def test_sectors_and_wavefronts_are_the_gpus(name):
    ours = wb.profile(kernels.module(), kernels.transpose_case, size=64).rivals[name]
    for count in ("sectors", "ideal_sectors", "wavefronts", "ideal_wavefronts"):
        simulated = sum(getattr(line, count) or 0 for line in ours.lines.values())
        assert simulated * (8192 // 64) ** 2 == counters.profile(name).metrics[count]


def test_the_addresses_of_a_warp():
    found = wb.profile(k("o[3 * threadIdx.x + 1] = 0;"), wb.Case((wb.out(96, "f4"),), grid=1, block=20))
    (access,) = found.launches[0].accesses
    assert access.offsets == (*range(4, 240, 12), *[None] * 12)
    assert (access.array, access.moved, access.ideal) == ("o", 8, 3)


def test_a_large_grid_is_cut_short_and_says_so(monkeypatch):
    monkeypatch.setattr(runs, "SIMULATOR_BUDGET_SECONDS", 0.3)
    found = wb.profile(k("o[8 * threadIdx.x] = blockIdx.x;"), wb.Case((wb.out(2048, "f4"),), grid=10**8, block=256))
    assert found.findings[0].kind == "uncoalesced"
    assert "of its 100,000,000 blocks" in found.notes[0]


def test_a_kernels_own_failure_is_raised_and_the_reference_is_not_called():
    with pytest.raises(wb.OutOfBoundsError):
        wb.profile(k("o[64] = 0;"), wb.Case((wb.out(4, "f4"),), grid=1, block=1))
    case = wb.Case((wb.out(4, "f4"),), grid=1, block=4, reference=lambda: pytest.fail("called"))
    assert wb.profile(k("o[threadIdx.x] = 0;"), case).lines[1].sectors == 1


def test_an_empty_case_and_one_of_baselines_alone():
    module, empty = wb.compile(SAXPY), np.zeros(0, "f4")
    assert wb.profile(module, wb.Case((1, empty, empty, 0), grid=0, block=32)).summary == "Nothing was launched."
    with pytest.raises(wb.LaunchError, match="only baselines"):
        wb.profile(module, wb.Case((empty,), run={}, baselines={"numpy": np.abs}))


def test_a_numba_kernel_gets_advice_in_numbas_terms():
    from numba import cuda

    @cuda.jit
    def halve(x):
        value = x[cuda.grid(1)]
        for _ in range(20):
            value = value * 0.5 + 0.1
        x[cuda.grid(1)] = value

    (finding,) = wb.profile(wb.compile(halve), wb.Case((np.ones(64, "f4"),), grid=1, block=64)).findings
    assert finding.kind == "fp64"
    assert "float32(0.5)" in finding.message


def test_exports_hold_each_line_and_keep_text_as_text():
    ladder = kernels.transpose_case(64)
    found = wb.profile(kernels.module(), wb.Case(ladder.args, run={"=1+1": ladder.run["transpose_naive"]}))
    line = kernels.blamed_line("transpose_naive", "uncoalesced")
    (row,) = (row for row in csv.DictReader(io.StringIO(found.to_csv())) if row["findings"])
    assert (row["rival"], row["line"], row["findings"], row["samples"]) == ("'=1+1", str(line), "uncoalesced", "")
    stored = json.loads(found.to_json())
    assert (stored["schema"], stored["kind"], stored["findings"][0]["line"]) == (1, "profile", line)
    table = list(csv.DictReader(io.StringIO(counters.profile("one warp prepares").to_csv())))
    assert sum(int(row["stall_barrier"]) for row in table) > 0.7 * sum(int(row["samples"]) for row in table)


@pytest.mark.parametrize(("lines", "found"), [(3, 3), (16, 1)])
def test_a_fault_that_is_spread_over_many_lines_is_one_finding(lines, found):
    body = "\n".join(f"o[threadIdx.x * 32 + {2 * j}] = {j};" for j in range(lines))
    findings = wb.profile(k(body), wb.Case((wb.out(1024, "f4"),), grid=1, block=32)).findings
    assert [each.kind for each in findings] == ["uncoalesced"] * found
    assert ("15 other places" in findings[0].message) == (lines == 16)


@pytest.mark.parametrize(
    ("before", "parameter", "start", "stray"),
    [("", "float a", "a", True), ("", "double a", "a", False), ("__device__ double b = 1;", "float a", "b", False)],
)
def test_float64_that_is_declared_is_meant(before, parameter, start, stray):
    body = f"double v = {start} + threadIdx.x; for (int i = 0; i < 64; ++i) v = v * v + 0.1; y[threadIdx.x] = v > 2;"
    module = wb.compile(f"{before} __global__ void k(int* y, {parameter}) {{ {body} }}")
    findings = wb.profile(module, wb.Case((wb.out(32, "i4"), 0.5), grid=1, block=32)).findings
    assert [each.kind for each in findings] == ["fp64"] * stray
