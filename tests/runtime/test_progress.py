import sys

import pytest

from workbench.runtime import progress


@pytest.mark.parametrize(("terminal", "shown"), [(True, "\rhalf\r    \r"), (False, "")])
def test_progress_is_wiped_from_a_terminal_and_kept_out_of_a_log(capsys, monkeypatch, terminal, shown):
    monkeypatch.setattr(progress, "_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with progress.progress_line() as show:
        show("half")
    assert capsys.readouterr().err == shown
