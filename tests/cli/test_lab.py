import os
from pathlib import Path

import pytest

from workbench.cli import lab


@pytest.fixture
def launched(workbench, tmp_path, monkeypatch):
    """The command line that replaces the process."""
    source = tmp_path / "package"
    (source / ".ipynb_checkpoints").mkdir(parents=True)
    for name in ("02_second.ipynb", "01_first.ipynb", ".ipynb_checkpoints/old.ipynb"):
        (source / name).write_text("original")
        (source / name).chmod(0o444)
    words = []
    monkeypatch.setattr(lab, "tutorials", lambda: source)
    monkeypatch.setattr(os, "execve", lambda program, arguments, environment: words.extend(arguments) or 0)
    return words


def test_the_tutorials_are_copied_writable_and_edits_are_kept(workbench, launched):
    copy = Path("my notebooks").absolute()
    workbench("lab", "--directory", copy, "--no-browser", "--port", "8890")
    assert sorted(path.name for path in copy.iterdir()) == ["01_first.ipynb", "02_second.ipynb"]
    assert (copy / "01_first.ipynb").stat().st_mode & 0o200
    assert f"--ServerApp.root_dir={copy}" in launched
    assert "--LabApp.default_url=/lab/tree/01_first.ipynb" in launched
    assert launched[-3:] == ["--no-browser", "--port", "8890"]

    (copy / "01_first.ipynb").write_text("edited")
    (copy / "02_second.ipynb").unlink()
    workbench("lab", "--directory", copy)
    assert [path.read_text() for path in sorted(copy.iterdir())] == ["edited", "original"]


def test_a_place_that_cannot_be_written_names_the_flag(workbench, launched):
    Path("file").touch()
    status, _, errors = workbench("lab", "--directory", "file/in")
    assert (status, launched) == (1, [])
    assert "--directory" in errors
