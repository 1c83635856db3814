import collections
import threading
import uuid

import pytest

import workbench as wb
from workbench import compiler
from workbench.panels import activity, ahead

PATIENCE = 120


@pytest.fixture
def built(monkeypatch):
    """The knobs of each build that was made ahead."""
    seen, build = [], compiler.build

    def noted(request):
        if "ahead" in threading.current_thread().name:
            seen.append(tuple(request.knobs.values()))
        return build(request)

    monkeypatch.setattr(compiler, "build", noted)
    monkeypatch.setattr(ahead, "_recent", collections.deque(maxlen=ahead.MOST_PANELS))
    yield seen
    assert ahead.queue.wait(PATIENCE)


def watched(knobs, head="", **options):
    body = " + ".join(knobs)
    panel = wb.panel(
        wb.compile(f"{head}\n__global__ void k(int* y) {{ *y = {body}; }} // {uuid.uuid4()}", knobs=knobs, **options)
    )
    panel.subscribe(lambda _: None)
    return panel


def rested(panel):
    panel.wait()
    assert ahead.queue.wait(PATIENCE)


def test_a_move_to_a_neighbour_needs_no_compiler_and_no_disassembler(built):
    panel = watched({"A": [30, 10, 20, 40, 50], "B": [1, 2]})
    rested(panel)
    assert built == [(40, 1), (20, 1), (30, 2)]
    first = []
    panel.subscribe(lambda payload: payload.status.stale or first.append(payload.kernels[0]))
    panel.set("knob:B", 2)
    rested(panel)
    assert "0x20" in first[0].panes[-1].rows
    assert [fact.detail for fact in first[0].facts if fact.label == "compile"] == ["built ahead"]
    assert built[3:] == [(40, 2), (20, 2)]


def test_it_is_capped_and_starts_with_the_knob_that_moved_last(built, monkeypatch):
    monkeypatch.setattr(ahead, "MOST_NEIGHBOURS", 2)
    panel = watched({"A": [1, 2], "B": [1, 2], "C": [1, 2, 3]})
    panel.set("knob:C", 2)
    rested(panel)
    assert built == [(1, 1, 3)]  # The other of its two is the cell's own build.


@pytest.mark.parametrize("off", ["build_ahead", "offline_cache"])
def test_an_option_turns_it_off(built, off):
    rested(watched({"A": [1, 2]}, **{off: False}))
    assert built == []


def test_a_panel_that_nobody_watches_builds_nothing_ahead(built):
    rested(wb.panel(wb.compile("__global__ void k(int* y) { *y = A; }", knobs={"A": [1, 2]})))
    assert built == []


def test_it_waits_for_the_users_cell(built):
    panel = watched({"A": [1, 2]})
    activity._cell_began()
    try:
        rested(panel)
        assert built == []
    finally:
        activity._cell_ended(None)
    rested(panel)
    assert built == [(2,)]


def test_it_prints_and_writes_nothing_and_a_header_that_changes_afterwards_counts(built, tmp_path, capsys):
    (header := tmp_path / "h.h").write_text("__global__ void other(int* y) { *y = 100 + A; }")
    panel = watched({"A": [1, 2]}, f'#include "{header}"', dump_ptx=True, dump_dir=tmp_path, ptxas_verbose=True)
    capsys.readouterr()
    rested(panel)
    assert (built, capsys.readouterr().out, len(list(tmp_path.glob("*.ptx")))) == ([(2,)], "", 1)
    header.write_text("__global__ void other(int* y) { *y = 7000 + A; }")
    panel.set("knob:A", 2)
    assert "7002" in panel.wait().kernels[0].panes[0].rows
