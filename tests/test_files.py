import os
import stat

import pytest

import workbench as wb
from tests.support.processes import file_size_limit
from workbench import files


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "page.html").write_text("old")
    with pytest.raises(OSError, match=r"too large: '.*/page\.html'"), file_size_limit(1000):
        files.write(path, "new" * 1000)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("page.html", "old")]


def test_an_export_that_fails_leaves_the_old_page(tmp_path):
    panel = wb.panel(wb.compile("__global__ void k() {}"))
    page = panel.export(tmp_path / "page.html").read_bytes()
    with pytest.raises(OSError, match="too large"), file_size_limit(len(page) // 2):
        panel.export(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_bytes() == page


def test_a_reader_of_the_old_file_reads_it_to_the_end(tmp_path):
    (path := tmp_path / ("n" * 255)).write_text("old")
    with path.open() as reader:
        files.write(path, "é\r\n")
        assert (reader.read(), path.read_bytes()) == ("old", "é\r\n".encode())


def test_a_link_stays_a_link(tmp_path):
    (link := tmp_path / "link").symlink_to("real")
    for content in (b"first", b"second"):
        files.write(link, content)
        assert (link.is_symlink(), (tmp_path / "real").read_bytes()) == (True, content)


def test_a_new_file_follows_umask_and_an_old_one_keeps_its_mode(tmp_path):
    path, before = tmp_path / "file", os.umask(0o027)
    try:
        files.write(path, "new")
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
        path.chmod(0o664)
        files.write(path, "newer")
        assert stat.S_IMODE(path.stat().st_mode) == 0o664
    finally:
        os.umask(before)


def test_a_pipe_is_written_through():
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as reader, open(writing, "wb"):
        files.write(f"/dev/fd/{writing}", "text")
        assert reader.read(10) == b"text"


def test_errors_name_the_path_as_it_was_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("folder")
    os.symlink("loop", "loop")
    for name in ("missing/file", "folder", "loop"):
        with pytest.raises(OSError, match=f": '{name}'$"):
            files.write(name, "text")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_the_permission_that_counts_is_the_files_own(tmp_path):
    (path := tmp_path / "file").write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        files.write(path, "new")
    path.chmod(0o644)
    tmp_path.chmod(0o555)
    files.write(path, "new")
    assert path.read_text() == "new"
