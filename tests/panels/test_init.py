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
