"""What profiles make of hardware counters: recorded ones anywhere, and on a GPU its own."""

import dataclasses
import math
import re

import pytest

import workbench as wb
from benchmarks import profile_kernels as kernels
from tests.support import counters
from workbench.measure.profile import counted


@pytest.fixture(params=["recorded", pytest.param("live", marks=[pytest.mark.gpu, pytest.mark.counters])])
def profile(request):
    def live(name):
        found = wb.profile(*counters.subject(name))
        assert not found.notes
        return found

    return counters.profile if request.param == "recorded" else live


@pytest.mark.parametrize("name", kernels.PLANTED)
def test_a_planted_fault_is_found_first_at_its_line_and_its_mended_form_gets_none(profile, name):
    planted, before, after = kernels.PLANTED[name], profile(name), profile(f"{name}, mended")
    first = before.findings[0]
    assert (first.kind, first.line) == (planted.kind, planted.line)
    assert not before.done
    assert after.findings == ()


@pytest.mark.parametrize("name", kernels.PLANTED)
def test_the_estimate_is_near_what_mending_saved(name):
    before, after = counters.profile(name), counters.profile(f"{name}, mended")
    assert before.findings[0].cost == pytest.approx(1 - after.seconds / before.seconds, abs=0.2)


def test_every_kind_is_planted():
    kinds = "uncoalesced bank_conflicts spills fp64 divergence atomics reread occupancy small_grid barrier"
    assert {each.kind for each in kernels.PLANTED.values()} == set(kinds.split())


@pytest.mark.parametrize("name", ["copy 12", "copy 22", "copy 26", "tensor cores", *counters.TRANSFORMS])
def test_a_copy_and_the_librarys_kernels_get_none(profile, name):
    assert profile(name).findings == ()


def test_a_transpose_reaches_the_ceiling_by_its_findings(profile):
    *slow, best = rungs = [profile(name) for name in kernels.TRANSPOSES]
    assert [each.findings[0].kind for each in slow] == ["uncoalesced", "bank_conflicts", "barrier"]
    for rung, step in zip(slow, ["tile through __shared__", "tile[32][33]", "several elements"], strict=True):
        assert step in rung.findings[0].message
    assert [each.done for each in rungs] == [False, False, False, True]
    assert "it is done" in best.summary


def test_the_counts_are_those_of_the_source(profile):
    """Each of 8192 x 8192 elements is loaded with 7 neighbours to a sector, and stored alone in one."""
    naive, tiled, elements = profile("transpose_naive"), profile("transpose_tiled"), 8192**2
    line = naive.lines[kernels.blamed_line("transpose_naive", "uncoalesced")]
    assert (line.sectors, line.ideal_sectors) == (elements // 8 + elements, elements // 4)
    assert "32 sectors of 32 bytes, where 4" in naive.findings[0].message
    assert tiled.metrics["dram_bytes_read"] == pytest.approx(4 * elements, rel=0.03)
    assert tiled.metrics["wavefronts"] - tiled.metrics["ideal_wavefronts"] == 31 * elements // 32


def test_stalls_are_at_their_line_under_their_reason(profile):
    found = profile("one warp prepares")
    samples = sum(line.samples for line in found.lines.values())
    waiting = sum(line.stalls.get("barrier", 0) for line in found.lines.values())
    assert samples > 20_000
    assert waiting > 0.7 * samples
    assert max(found.lines.values(), key=lambda line: line.samples).line == kernels.blamed_line("weigh", "barrier")


@pytest.mark.parametrize(
    ("name", "bound"),
    [("eight blocks, mended", "memory"), ("odd and even threads", "compute"), ("idle shared memory", "latency")],
)
def test_the_bound(profile, name, bound):
    assert profile(name).bound == bound


def test_the_roofline_counts_the_flops_of_a_product(profile):
    side = math.isqrt(kernels.PLANTED["no tiles"].large)
    assert profile("no tiles").roofline.flops == {"float32": 2 * side**3}
    product = profile("tensor cores")
    assert product.roofline.flops["tensor"] == counters.MMA_BLOCKS * 8 * counters.MMA_STEPS * 2 * 16**3
    assert 0.3 < product.roofline.rate / product.roofline.ceilings["tensor"] <= 1
    assert product.metrics["tensor_use"] > 0.5


def test_the_recorded_tensor_ceiling_is_hoppers_dense_rate():
    """Its whitepaper gives 4,096 float16 flops a cycle for each multiprocessor."""
    found = counters.collected("copy 26")
    hertz = found.launches[0].counters["cycles"] / found.launches[0].counters["nanoseconds"] * 1e9
    assert counters.profile("copy 26").roofline.ceilings["tensor"] == pytest.approx(4096 * 132 * hertz)


def test_a_short_kernel_is_told_so_and_a_plain_copy_how_to_go_further():
    assert "larger size" in counters.profile("copy 12").summary
    assert "more bytes in flight" in counters.profile("copy 26").summary


def sequence(*names):
    parts = [counters.collected(name) for name in names]
    launches = tuple(launch for part in parts for launch in part.launches)
    return counted.profile_of(dataclasses.replace(parts[0], launches=launches), "all", None)


def test_costs_in_a_sequence_are_shares_of_its_whole_time():
    names = "transpose_naive", "a column of a tile", "transpose_naive"
    whole, (naive, column, _) = sequence(*names), map(counters.profile, names)
    assert whole.seconds == pytest.approx(2 * naive.seconds + column.seconds)
    assert [(each.kernel, each.kind) for each in whole.findings] == [
        ("transpose_naive", "uncoalesced"),
        ("gram", "bank_conflicts"),
    ]
    assert whole.findings[1].cost == pytest.approx(column.findings[0].cost * column.seconds / whole.seconds)
    assert whole.metrics["sectors"] == 2 * naive.metrics["sectors"] + column.metrics["sectors"]


def test_a_fault_in_a_small_part_of_a_sequence_is_no_finding():
    assert [each.kind for each in sequence("one global sum", "transpose_naive").findings] == ["atomics"]


def test_with_only_whole_launch_counters_nothing_is_called_done_or_faultless():
    found = counters.collected("two passes over a row")
    (launch,) = found.launches
    bare = dataclasses.replace(found, launches=(dataclasses.replace(launch, instructions=()),), notes=("No SASS.",))
    result = counted.profile_of(bare, "normalise", None)
    assert (result.done, result.findings, result.bound) == (False, (), "memory")
    assert "No fault" not in result.summary
    assert "sectors" not in result.metrics


def test_lost_stall_samples_do_not_take_done_away():
    found = dataclasses.replace(counters.collected("transpose_coarse"), notes=("The stall samples are left out.",))
    assert counted.profile_of(found, "transpose", None).done


def test_a_sequence_is_summed_up_by_the_kernel_that_takes_its_time():
    whole = sequence(*["eight blocks, mended"] * 20, "copy 26")
    assert whole.done
    assert re.match(r"twice takes 9\d% of the time\. It runs at 9\d% of the copy ceiling", whole.summary)


def test_a_fault_in_each_of_many_kernels_keeps_its_whole_cost():
    found = counters.collected("strided loads")
    launches = tuple(dataclasses.replace(found.launches[0], kernel=f"k{n}") for n in range(12))
    (finding,) = counted.profile_of(dataclasses.replace(found, launches=launches), "all", None).findings
    assert finding.cost == pytest.approx(counters.profile("strided loads").findings[0].cost)
    assert "11 other places" in finding.evidence


def test_a_short_launch_is_allowed_its_start_and_end():
    """The same share of a copy's speed, as the last rung has at a quarter of the size, over 33 µs and over 330."""
    found = counters.collected("transpose_coarse")
    (launch,) = found.launches

    def done(nanoseconds):
        each_way = 0.78 / 2 * found.ceilings.copy * nanoseconds / 1e9
        changed = {"nanoseconds": nanoseconds, "dram_bytes_read": each_way, "dram_bytes_written": each_way}
        scaled = dataclasses.replace(launch, counters=launch.counters | changed)
        return counted.profile_of(dataclasses.replace(found, launches=(scaled,)), "transpose", None).done

    assert (done(33_000), done(330_000)) == (True, False)
