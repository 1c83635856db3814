import dataclasses
import errno
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from tests.support.builds import constants, kernel
from workbench.compiler import cache
from workbench.compiler.toolchain import toolkit
from workbench.errors import WorkbenchWarning
from workbench.options import resolve

SOURCE = kernel("o[0] = 3;")


@pytest.fixture(autouse=True)
def directory(tmp_path):
    wb.init(cache_dir=tmp_path / "cache")
    return tmp_path / "cache"


def files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def from_disk(source=SOURCE, **options):
    cache.forget()
    return wb.compile(source, **options)


def test_a_build_outlasts_the_memory(directory):
    first = wb.compile(SOURCE)
    again = from_disk()
    assert len(files(directory)) == 1
    assert again.timings.cache_hit
    assert dataclasses.replace(again.build, timings=first.timings) == first.build


def test_offline_cache_off_neither_reads_nor_writes(directory):
    wb.compile(SOURCE, offline_cache=False)
    assert not directory.exists()
    wb.compile(SOURCE)
    assert not wb.compile(SOURCE, offline_cache=False).timings.cache_hit


def test_another_compiler_version_misses(monkeypatch):
    wb.compile(SOURCE)
    upgraded = dataclasses.replace(toolkit.installed(), identity="upgraded")
    monkeypatch.setattr(toolkit, "installed", lambda: upgraded)
    assert not wb.compile(SOURCE).timings.cache_hit


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "another entry"])
def test_a_damaged_entry_is_rebuilt(damage, directory):
    good = wb.compile(SOURCE).build
    (path,) = files(directory)
    wb.compile(kernel("o[0] = 4;"))
    (other,) = set(files(directory)) - {path}
    data = path.read_bytes()
    flipped = data[:100] + bytes([data[100] ^ 1]) + data[101:]
    path.write_bytes({"empty": b"", "cut": data[:-9], "flipped": flipped}.get(damage, other.read_bytes()))
    rebuilt = from_disk()
    assert (rebuilt.timings.cache_hit, rebuilt.build.ptx) == (False, good.ptx)
    assert from_disk().timings.cache_hit


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_refuses_gives_one_warning(code, directory, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.warns(WorkbenchWarning, match=os.strerror(code)) as caught:
        assert constants(["5"]) + constants(["6"]) == [5, 6]
    assert len(caught) == 1
    assert files(directory) == []


def test_a_cache_dir_that_is_a_file_gives_a_warning(directory):
    directory.touch()
    with pytest.warns(WorkbenchWarning, match="Set cache_dir"):
        wb.compile(SOURCE)
    assert wb.compile(SOURCE).timings.cache_hit


def test_the_size_is_bounded_and_what_is_in_use_stays(directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 64 * 5000)
    options, generator = resolve(), random.Random(0)
    favourite = cache.digest("favourite")
    cache.store(options, favourite, "kept")
    for number in range(1000):
        cache.store(options, cache.digest(number), generator.randbytes(1000).hex())
        cache.forget()
        assert cache.load(options, favourite, str) == "kept"
    assert cache.MAX_BYTES / 2 < sum(path.stat().st_size for path in files(directory)) <= cache.MAX_BYTES


def test_clearing_spares_other_files(directory):
    wb.compile(SOURCE)
    mine = files(directory)[0].with_name("notes.txt")
    mine.write_text("mine")
    assert cache.clear(str(directory)).entries == 1
    assert files(directory) == [mine]
    assert not wb.compile(SOURCE).timings.cache_hit


def test_eight_processes_share_a_cache_while_some_are_killed_mid_write(directory):
    racers = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.support.cache_racer", str(seed), str(seed % 2)],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "WB_CACHE_DIR": str(directory), "WB_ARCH": "sm_90", "TMPDIR": str(directory.parent)},
            stdout=subprocess.PIPE,
            text=True,
        )
        for seed in range(8)
    ]
    answers = [line.split() for racer in racers for line in racer.communicate()[0].splitlines()]
    assert [racer.returncode for racer in racers] == [0, -signal.SIGKILL] * 4
    assert len(answers) >= 4 * 12
    assert all(asked == got for asked, got in answers)
    assert sum(path.suffix == ".partial" for path in files(directory)) == 4
    for value in (1, 2, 3, *range(100, 108), *range(200, 208)):
        assert constants([value], arch="sm_90") == [value]
