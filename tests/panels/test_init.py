import pytest

import workbench as wb
from workbench import panels


def test_a_move_sets_the_option_and_an_emptied_box_forgets_it():
    panel = panels.InitPanel()
    panel.set("option:gpu_max_reg", "40")
    assert wb.init().gpu_max_reg == 40
    assert "gpu_max_reg=40" in str(panel)
    panel.set("option:gpu_max_reg", "2")
    assert "from 16 to 255" in panel.payload.status.error
    assert wb.init().gpu_max_reg == 40
    panel.set("option:gpu_max_reg", "")
    assert (wb.init().gpu_max_reg, panel.payload.status.error) == (0, "")


def values(panel):
    return {control.label: control.value for control in panel.payload.controls}


def test_the_widgets_follow_wb_init_and_another_panel():
    first, second = panels.InitPanel(), panels.InitPanel()
    kernel = wb.panel(wb.compile("__global__ void k() {}"))
    assert values(first)["fast_math"] == values(second)["fast_math"] == values(kernel)["check_out_of_bound"] == "off"
    wb.init(fast_math=True, check_out_of_bound=True)
    second.set("option:cpp_standard", "17")
    assert (values(first)["fast_math"], values(first)["cpp_standard"]) == ("on", "17")
    # A build keeps its own options, but for those that only decide how it runs.
    assert (values(kernel)["fast_math"], values(kernel)["check_out_of_bound"]) == ("off", "on")


def test_wb_init_clears_a_refusal():
    panel = panels.InitPanel()
    panel.set("option:gpu_max_reg", "2")
    wb.init(gpu_max_reg=48)
    assert panel.payload.status.error == ""


def test_results_from_before_wb_init_say_so_until_they_are_renewed():
    panel = wb.panel(wb.compile("__global__ void k() {}"), wb.Case((), grid=1, block=1))
    assert panel.wait().notes == ()
    wb.init(launch_timeout=5)
    assert [note.partition(",")[0] for note in panel.wait().notes] == ["The case ran with launch_timeout=60"]
    panel.act("rerun")
    assert panel.wait().notes == ()


@pytest.mark.parametrize("moves", ["ftz=on ftz=off", "fast_math=on ftz=off fast_math=off"])
@pytest.mark.parametrize("kind", ["init", "kernel"])
def test_a_box_that_is_back_where_it_began_leaves_no_hidden_setting(kind, moves):
    panel = panels.InitPanel() if kind == "init" else wb.panel(wb.compile("__global__ void k() {}"))
    for move in [*moves.split(), "fast_math=on"]:
        panel.set(*f"option:{move}".split("="))
    panel.wait()
    assert values(panel)["ftz"] == "on"


def test_a_box_can_override_the_environment(monkeypatch):
    monkeypatch.setenv("WB_FTZ", "on")
    panels.InitPanel().set("option:ftz", "off")
    assert not wb.init().ftz
