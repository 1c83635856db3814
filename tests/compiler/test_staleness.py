"""Each kind of input to a build, edited alone, gives the new code; and with no edit the build is a cache hit."""

import importlib
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support.builds import needs_nvcc
from workbench.errors import WorkbenchWarning

STORE = "\n__global__ void k(long long* y) { *y = VALUE; }"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lib").mkdir()


def result(module):
    (kernel,) = module.kernels.values()
    y = np.zeros(1, np.int64)
    kernel[1, 1](y)
    return y[0]


def follows(edit, build):
    for value in (1, 2):
        edit(value)
        assert result(build()) == value
    assert build().timings.cache_hit


def defining(path):
    def edit(value):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(f"#define VALUE {value}\n")
        os.utime(path, (0, 0))

    return edit


def test_the_source_a_macro_a_knob_and_a_flag():
    for value in (1, 2):
        assert result(wb.compile(STORE.replace("VALUE", str(value)))) == value
        assert result(wb.compile(STORE, defines={"VALUE": value})) == value
        assert result(wb.compile(STORE, knobs={"VALUE": value})) == value
        assert result(wb.compile(STORE, compiler_flags=f"-DVALUE={value}")) == value


def test_a_linked_file_and_its_header():
    Path("other.cu").write_text('#include "v.h"\n__device__ int other() { return VALUE; }')
    source = "__device__ int other();" + STORE.replace("VALUE", "other()")
    follows(defining("v.h"), lambda: wb.compile(source, link="other.cu"))


@needs_nvcc
@pytest.mark.parametrize(
    ("flags", "variable"),
    [
        ("-Xcompiler=-I{lib}", None),
        ("-Xcompiler -idirafter,{lib}", None),
        ("--options-file {lib}/flags.txt", None),
        ("", ("CPATH", "{lib}")),
        ("", ("NVCC_APPEND_FLAGS", "-I{lib}")),
    ],
)
def test_a_nested_header_that_only_nvcc_finds(flags, variable, tmp_path, monkeypatch):
    lib = tmp_path / "lib"
    (lib / "outer.h").write_text('#include "inner.h"')
    (lib / "flags.txt").write_text(f"-I{lib}")
    if variable:
        monkeypatch.setenv(variable[0], variable[1].format(lib=lib))
    keywords = {"compiler": "nvcc", "compiler_flags": flags.format(lib=lib)}
    follows(defining("lib/inner.h"), lambda: wb.compile("#include <outer.h>" + STORE, **keywords))


@needs_nvcc
def test_a_parameters_type_in_a_header_that_only_nvcc_finds(tmp_path, monkeypatch):
    monkeypatch.setenv("CPATH", str(tmp_path / "lib"))
    Path("lib/outer.h").write_text('#include "inner.h"')
    for spelled, dtype in (("float", np.float32), ("int", np.int32)):
        Path("lib/inner.h").write_text(f"using Element = {spelled};")
        kernel = wb.compile("#include <outer.h>\n__global__ void k(Element* y) { *y = 1; }", compiler="nvcc")["k"]
        assert kernel.parameters[0].dtype == dtype


@needs_nvcc
def test_a_header_that_appears_earlier_on_nvccs_own_path(tmp_path, monkeypatch):
    monkeypatch.setenv("CPATH", f"{tmp_path}/first:{tmp_path}/lib")
    Path("first").mkdir()
    follows(
        lambda value: defining(["lib/v.h", "first/v.h"][value - 1])(value),
        lambda: wb.compile("#include <v.h>" + STORE, compiler="nvcc"),
    )


@needs_nvcc
def test_an_options_file_that_another_one_names():
    Path("outer.txt").write_text("--options-file inner.txt")
    follows(
        lambda value: Path("inner.txt").write_text(f"-DVALUE={value}"),
        lambda: wb.compile(STORE, compiler="nvcc", compiler_flags="-optf=outer.txt"),
    )


@needs_nvcc
def test_nvccs_environment(monkeypatch):
    follows(
        lambda value: monkeypatch.setenv("NVCC_PREPEND_FLAGS", f"-DVALUE={value}"),
        lambda: wb.compile(STORE, compiler="nvcc"),
    )


@pytest.mark.parametrize("directive", ["#inc\\\nlude", "%:include"])
def test_a_header_that_is_included_in_another_spelling(directive):
    follows(defining("odd.h"), lambda: wb.compile(f'{directive} "odd.h"' + STORE))


def test_a_header_that_a_flag_puts_ahead_of_a_precompiled_one(tmp_path):
    Path("outer.h").write_text('#include "inner.h"')
    flags = f"--pre-include={tmp_path}/outer.h"
    follows(defining("inner.h"), lambda: wb.compile("#include <cooperative_groups.h>" + STORE, compiler_flags=flags))


def test_a_header_of_the_users_that_a_librarys_header_includes():
    """`<cfloat>` includes `<float.h>`, which the source itself never names."""
    follows(defining("lib/float.h"), lambda: wb.compile("#include <cfloat>" + STORE, include_dirs=["lib"]))


SETTINGS = """
import collections, dataclasses, enum, functools, os, pathlib, threading
import numpy as np
from numba import cuda
pathlib.Path(f"imported by {{os.getpid()}}").touch()
VALUE, LOCK = {0}, threading.Lock()
class Mode(enum.IntEnum):
    FAST = {0}
class Base:
    VALUE = {0}
class Config(Base):
    pass
@dataclasses.dataclass
class Record:
    other: int = 0
    VALUE = {0}
    def save(self):
        return LOCK
    @functools.cached_property
    def lazy(self):
        return self.VALUE
RECORD, TABLE, PAIR = Record(), np.array([{0}]), collections.namedtuple("Pair", "first")({0})
@cuda.jit(device=True)
def helper():
    return {0}
"""
KERNELS = {"numba": "from numba import cuda\n@cuda.jit", "cupy": "from cupyx import jit\n@jit.rawkernel()"}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("dialect", "reads"),
    [
        *(("numba", each) for each in ("VALUE", "Mode.FAST.value", "TABLE[0]", "PAIR.first", "helper()")),
        *(("cupy", each) for each in ("VALUE", "Config.VALUE", "RECORD.VALUE", "RECORD.lazy")),
    ],
)
def test_what_a_python_kernel_reads_from_another_module(dialect, reads, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    settings, kernel = (f"module_{uuid.uuid4().hex}" for _ in range(2))
    Path(f"{kernel}.py").write_text(
        f"import {settings}\n{KERNELS[dialect]}\ndef k(y):\n    y[0] = {settings}.{reads}\n"
    )

    def build():
        importlib.invalidate_caches()
        for name in (settings, kernel):
            importlib.reload(importlib.import_module(name))
        return wb.compile(sys.modules[kernel].k, sig="int64[::1]")

    follows(lambda value: Path(f"{settings}.py").write_text(SETTINGS.format(value)), build)
    assert [file.name for file in Path().glob("imported by *")] == [f"imported by {os.getpid()}"]


class Limits:
    most = 0


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_class_attribute_that_is_assigned_in_this_process(monkeypatch):
    from cupyx import jit

    @jit.rawkernel()
    def k(y):
        y[0] = Limits.most

    follows(lambda value: monkeypatch.setattr(Limits, "most", value), lambda: wb.compile(k, sig="int64[::1]"))


def test_the_workbenchs_own_build_code(tmp_path):
    shutil.copytree(Path(wb.__file__).parent, "workbench")
    script = f"import workbench as wb; m = wb.compile({STORE!r}); print(m.timings.cache_hit, m['k'].ptx)"
    flags = Path("workbench/compiler/toolchain/flags.py")
    original = flags.read_text()

    def built(value):
        flags.write_text(original.replace("*_arithmetic(options)]", f"*_arithmetic(options), '-DVALUE={value}']"))
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)

    assert ", 77;" in built(77)
    assert ", 888;" in built(888)
    assert built(888).startswith("True")


@pytest.mark.parametrize(
    ("flags", "arch"),
    [
        ("-arch=sm_75", "sm_75"),
        ("--gpu-architecture compute_80", "sm_80"),
        ("-gencode arch=compute_80,code=sm_86", "sm_86"),
        ("-gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_90a,code=sm_90a", "sm_90a"),
        ("-arch=native", "sm_90"),
        ("-Xptxas -arch=sm_90", "sm_90"),
    ],
)
def test_a_target_in_the_flags_sets_arch(flags, arch):
    module = wb.compile(STORE, defines={"VALUE": 3}, compiler_flags=flags, device="sim")
    assert module.options.arch == arch
    assert f".target {arch}\n" in module["k"].ptx
    assert module["k"].occupancy(32).max_warps == {"sm_75": 32, "sm_86": 48}.get(arch, 64)
    assert module.rebuild(compiler_flags="").options.arch == "sm_90"


def test_a_target_in_the_flags_that_contradicts_arch_wins_with_a_warning():
    with pytest.warns(WorkbenchWarning, match=r"ask for sm_75, so arch=sm_80 .* is ignored"):
        assert wb.compile("", compiler_flags="-arch=sm_75", arch="sm_80").options.arch == "sm_75"
    assert wb.compile("", compiler_flags="-arch=sm_90a", arch="sm_90").options.arch == "sm_90a"


@pytest.mark.parametrize(
    ("head", "keywords"),
    [
        ('#define NAME "lib/v.h"\n#include NAME', {}),
        ("#include NAME", {"defines": {"NAME": '"lib/v.h"'}}),
        ("#include NAME", {"compiler_flags": ["-DNAME=<v.h>"], "include_dirs": "lib"}),
        (
            "#if 0\n#define IN(x) <old/x.h>\n#else\n#define IN(x) <lib/x.h>\n#endif\n#include IN(v)",
            {"include_dirs": "."},
        ),
    ],
)
def test_a_header_that_a_macro_names(head, keywords):
    follows(defining("lib/v.h"), lambda: wb.compile(head + STORE, **keywords))


@pytest.mark.parametrize("head", ["#define S(x) #x\n#include S(v.h)", "#define w v\n#define H <w.h>\n#include H"])
def test_a_macro_that_cannot_be_followed_is_not_cached(head):
    for value in (1, 2):
        defining("v.h")(value)
        assert result(module := wb.compile(head + STORE, include_dirs=".")) == value
    assert "not cached" in module.build.notes[0]


def test_a_large_header_is_read_from_the_cache_with_all_that_it_holds():
    def edit(value):
        Path("large.h").write_text(f'#define NAME "v{value}.h"\n#include NAME\n' + "// padding\n" * 2000)
        defining(f"v{value}.h")(value)

    follows(edit, lambda: wb.compile('#include "large.h"' + STORE))
    defining("v2.h")(3)
    assert result(wb.compile('#include "large.h"' + STORE)) == 3
