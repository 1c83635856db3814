import pytest

import workbench as wb
from workbench.options import config, resolve

SCHEMA_1 = '{"schema": 1, "options": {"fast_math": true, "arch": "sm_80", "include_dirs": ["/café"]}}'


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    config.path().parent.mkdir()
    return config.path()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_1_file_is_read(file, encoding):
    file.write_text(SCHEMA_1, encoding=encoding)
    options = resolve()
    assert (options.fast_math, options.arch, options.include_dirs) == (True, "sm_80", ("/café",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "cannot be read"),
        ("[]", "must hold"),
        ('{"schema": 2, "options": {}}', "has schema 2"),
        ('{"schema": 1, "options": {"lto": "maybe"}}', "lto cannot be 'maybe'"),
    ],
)
def test_a_bad_file_is_named(file, text, message):
    file.write_text(text)
    with pytest.raises(wb.OptionError, match=f"config.json.*{message}"):
        resolve()


def test_writing_keeps_a_link_a_link(file, tmp_path):
    file.symlink_to(tmp_path / "dotfiles.json")
    config.write({"debug": True})
    assert file.is_symlink()
    assert resolve().debug
