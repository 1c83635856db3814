import os

import pytest

import workbench as wb
from tests.support.builds import constants, needs_nvcc
from workbench import compiler


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lib").mkdir()


@pytest.mark.parametrize(
    ("include", "keywords"),
    [
        ('"lib/outer.h"', {}),
        ("<outer.h>", {"include_dirs": ["lib"]}),
        ("<outer.h>", {"compiler_flags": "-I lib"}),
        ("HEADER", {"defines": {"HEADER": '"lib/outer.h"'}}),
    ],
)
def test_an_edit_to_a_nested_header_gives_the_new_value(include, keywords, tmp_path):
    (tmp_path / "lib/outer.h").write_text('#pragma once\n#include "inner.h"\n#include "outer.h"\n')
    inner = tmp_path / "lib/inner.h"
    for value in (1, 2, 1):
        inner.write_text(f"constexpr int VALUE = {value};")
        os.utime(inner, (0, 0))  # The same size and time: only the contents differ.
        assert constants(["VALUE"], f"#include {include}", **keywords) == [value]


def test_a_header_that_appears_earlier_in_the_search_wins(tmp_path):
    (tmp_path / "lib/v.h").write_text("#define V 1")
    assert constants(["V"], '#include "v.h"', include_dirs=["lib"]) == [1]
    (tmp_path / "v.h").write_text("#define V 2")
    assert constants(["V"], '#include "v.h"', include_dirs=["lib"]) == [2]


def test_has_include_notices_a_new_file(tmp_path):
    head = '#if __has_include("extra.h")\n#define V 1\n#else\n#define V 0\n#endif'
    assert constants(["V"], head) == [0]
    (tmp_path / "extra.h").touch()
    assert constants(["V"], head) == [1]


def test_a_file_finds_the_header_beside_it_not_the_one_in_the_current_directory(tmp_path):
    (tmp_path / "v.h").write_text("#error the wrong header")
    (tmp_path / "lib/v.h").write_text("__global__ void beside() {}")
    (tmp_path / "lib/k.cu").write_text('#include "v.h"')
    assert list(wb.compile(tmp_path / "lib/k.cu").kernels) == ["beside"]


@pytest.mark.parametrize("tool", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)])
def test_kept_files_come_before_the_disk_and_include_each_other(tool, tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/a.cuh").write_text("#error the file on disk")
    compiler.keep_file("kept/a.cuh", '#include "b.cuh"')
    for value in (5, 6):
        compiler.keep_file("kept/b.cuh", f"constexpr int KEPT = {value};")
        assert constants(["KEPT"], '#include "kept/a.cuh"', compiler=tool) == [value]


def test_a_file_that_is_not_included_does_not_cost_a_rebuild():
    wb.compile("__global__ void lone() {}")
    compiler.keep_file("unrelated.cuh", "int x;")
    assert wb.compile("__global__ void lone() {}").timings.cache_hit
