import pytest

from workbench import cli


@pytest.fixture
def workbench(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty directory with its own config, and gives (status, output, errors)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    def run(*words):
        try:
            status = cli.main([str(word) for word in words])
        except SystemExit as leaving:
            status = leaving.code
        return status, *capsys.readouterr()

    return run
