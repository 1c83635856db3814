import pytest

import workbench as wb
from tests.support.builds import HUNGRY, kernel

SOURCE = kernel("o[0] = o[1] + 17;")


@pytest.fixture(autouse=True)
def cached():
    """Everything here must happen on a cache hit too."""
    wb.compile(SOURCE)


def test_nothing_is_printed_or_written_unasked(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert wb.compile(SOURCE).timings.cache_hit
    assert capsys.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def test_ptxas_verbose(capsys):
    registers = wb.compile(SOURCE, ptxas_verbose=True)["k"].resources.registers
    assert f"Used {registers} registers" in capsys.readouterr().out


def test_print_compiler_command(capsys):
    wb.compile(SOURCE, print_compiler_command=True, fast_math=True, arch="sm_80")
    printed = capsys.readouterr().out
    assert printed.startswith("NVRTC ")
    assert "--gpu-architecture=sm_80 --std=c++20 --use_fast_math --generate-line-info" in printed


def test_jit_debug_turns_on_exactly_three(capsys):
    plain, loud = wb.compile(SOURCE).options, wb.compile(SOURCE, jit_debug=True).options
    changed = {name for name, value in vars(loud).items() if value != vars(plain)[name]} - {"given", "jit_debug"}
    assert changed == {"ptxas_verbose", "print_compiler_command", "print_load_time"}
    printed = capsys.readouterr().out
    assert "(from the cache): nvrtc" in printed
    assert "registers" in printed


@pytest.mark.parametrize(
    ("option", "suffixes"), [("dump_ptx", {".ptx"}), ("dump_sass", {".sass"}), ("dump_asm", {".ptx", ".sass"})]
)
def test_dumps(option, suffixes, tmp_path):
    module = wb.compile(SOURCE, dump_dir=tmp_path / "new", **{option: True})
    written = {path.suffix: path.read_text() for path in (tmp_path / "new").glob("k.sm_*")}
    assert module.timings.cache_hit
    assert set(written) == suffixes
    assert written.get(".ptx", module["k"].ptx) == module["k"].ptx
    assert ".sass" not in written or "FADD" in written[".sass"]


def test_a_dump_that_cannot_be_written_names_the_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(wb.OptionError, match=r"dump_dir .*file/in cannot be written"):
        wb.compile(SOURCE, dump_ptx=True, dump_dir=tmp_path / "file/in")


def test_ptxas_check_names_stack_and_spills_apart():
    wb.compile(SOURCE, ptxas_check=True)
    with pytest.raises(wb.CompileError, match=r"k: 4[08] bytes of stack, 0 bytes of spill stores"):
        wb.compile("__global__ void k(double* o) { o[0] = sin(o[1]); }", ptxas_check=True, arch="sm_90")
    used = wb.compile(HUNGRY, gpu_max_reg=32)["k"].resources
    with pytest.raises(wb.CompileError, match=f"{used.spill_stores} bytes of spill stores, {used.spill_loads} bytes"):
        wb.compile(HUNGRY, gpu_max_reg=32, ptxas_check=True)
