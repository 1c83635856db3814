import pytest

import workbench as wb
from tests.support.builds import PROGRAM, needs_nvcc
from workbench import panels

BODY = "__global__ void fill(int* o) { o[0] = BLOCK; }"


def run(shell, text):
    shell.run_cell(text).raise_error()


@pytest.fixture
def shown(monkeypatch):
    """What the cells hand to the panel."""
    calls = []

    class Panel:
        def __init__(self, module, **keywords):
            self.module = module
            vars(self).update(keywords)

        def show(self):
            calls.append(self)

    monkeypatch.setattr(panels, "KernelPanel", Panel)
    return calls


def test_a_cell_binds_its_kernels_and_prints_its_panel(shell, capsys):
    run(shell, f"%%cuda_kernel --knob BLOCK=64,[128] --fast-math --name m\n{BODY}")
    fill, module = shell.user_ns["fill"], shell.user_ns["m"]
    assert fill is module["fill"]
    assert (fill.knobs, module.knob_space["BLOCK"].values) == ({"BLOCK": 128}, (64, 128))
    assert (fill.options.fast_math, fill.options.origin("fast_math")) == (True, "%%cuda_kernel")
    assert "registers" in capsys.readouterr().out


def test_a_quiet_cell_can_still_bind_its_panel(shell, shown):
    run(shell, f"%%cuda_kernel --knob BLOCK=1,2 --name m --panel p --quiet\n{BODY}")
    assert (shell.user_ns["p"].module, shown) == (shell.user_ns["m"], [])


def test_case_sizes_and_where_reach_the_panel(shell, shown):
    shell.user_ns["my_case"] = case = lambda n: None
    run(shell, f"%%cuda_kernel --knob BLOCK=1 --case my_case --sizes 2**2..2**4 --where 'BLOCK > 0'\n{BODY}")
    assert (shown[0].case, shown[0].sizes, shown[0].where) == (case, [4, 8, 16], "BLOCK > 0")


def test_keep_in_cell_gives_a_line_that_builds_the_preview(shell, shown):
    run(shell, f"%%cuda_kernel --knob BLOCK=64,128 --name m\n{BODY}")
    (panel,) = shown
    preview = panel.module.rebuild(knobs={"BLOCK": 128}, fast_math=True)
    line = panel.cell.rewrite(dict(preview.knob_space), {"fast_math": True})
    assert line == "%%cuda_kernel --knob BLOCK=64,[128] --name m --fast-math"
    panel.cell.bind(preview)
    assert shell.user_ns["m"] is preview
    run(shell, f"{line}\n{BODY}")
    assert shell.user_ns["fill"].module.build.key == preview.build.key


def test_namespaces_overloads_templates_and_keywords_get_python_names(shell, shown):
    run(
        shell,
        """%%cuda_kernel --quiet --instantiate one<float> --instantiate 'two<int, 1>' --instantiate 'two<int, 2>'
        namespace ns { __global__ void inner() {} }
        __global__ void pass() {}
        __global__ void over(int*) {}
        __global__ void over(float*) {}
        template <class T> __global__ void one(T*) {}
        template <class T, int N> __global__ void two(T*) {}""",
    )
    names = shell.user_ns
    assert [names[name].name for name in ("inner", "pass_", "one")] == ["ns::inner", "pass", "one<float>"]
    assert [names["two"]["int, 2"].name, names["over"]["float*"].name] == ["two<int, 2>", "over(float*)"]
    with pytest.raises(wb.LaunchError, match=r"several kernels\. Pick one"):
        names["two"][1, 1]
    assert shown == []


@pytest.mark.parametrize("above", ["", "\n\n"])
def test_an_error_counts_lines_as_the_editor_does_and_keeps_the_last_good_kernel(shell, above):
    run(shell, f"%%cuda_kernel --quiet -DBLOCK\n{BODY}")
    good = shell.user_ns["fill"]
    error = shell.run_cell(f"{above}%%cuda_kernel\n\n{BODY}").error_in_exec
    assert (type(error), error.line) == (wb.CompileError, 3 + len(above))
    assert shell.user_ns["fill"] is good


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--case nope", "nope is not defined"),
        ("--case number", "number is a int, not a wb.Case"),
        ("--sizes 1,2", "--sizes needs --case"),
        ("--name 1x", "not a Python name"),
        ("--panel for", "--panel: 'for' is not a Python name"),
        ("--knob B=1,2 --where 'B >'", "is not a Python expression"),
        ("--knob B=1,2 --where 'all(b > 1 for b in [B, C])'", "names C, which is no knob or init option"),
        ("--run", "this source has none"),
    ],
)
def test_bad_flags(shell, line, message):
    shell.user_ns["number"] = 3
    with pytest.raises(wb.OptionError, match=message):
        shell.run_cell_magic("cuda_kernel", f"-DBLOCK --quiet {line}", BODY)


def test_cuda_file_serves_include_and_link_and_counts_its_cells_lines(shell):
    run(shell, "%%cuda_file magic_decl.cuh\n__device__ int magic();")
    run(shell, '%%cuda_file magic_impl.cu\n#include "magic_decl.cuh"\n__device__ int magic() { return 4321; }')
    cell = '%%cuda_kernel --quiet --link magic_impl.cu\n#include "magic_decl.cuh"\n'
    cell += "__global__ void k(int* o) { *o = magic(); }"
    run(shell, cell)
    assert "4321" in shell.user_ns["k"].ptx
    run(shell, "%%cuda_file magic_impl.cu\n\nnonsense")
    assert "magic_impl.cu, line 3" in str(shell.run_cell(cell).error_in_exec)
    assert "takes one word" in str(shell.run_cell("%%cuda_file\nint x;").error_in_exec)


def test_kernel_init(shell):
    run(shell, "%kernel_init --quiet --fast-math --arch sm_80")
    assert (wb.init().fast_math, wb.init().origin("arch")) == (True, "%kernel_init")
    run(shell, f"%%cuda_kernel --quiet -DBLOCK --arch sm_75\n{BODY}")
    assert (shell.user_ns["fill"].options.fast_math, shell.user_ns["fill"].options.arch) == (True, "sm_75")
    run(shell, "%kernel_init --reset --debug")
    assert (wb.init().fast_math, wb.init().debug) == (False, True)


@needs_nvcc
def test_one_line_says_that_main_was_not_run(shell, capsys):
    run(shell, f"%%cuda_kernel --quiet{PROGRAM}")
    assert shell.user_ns["answer"].resources.registers
    assert capsys.readouterr().out == "main() was not run: --run runs it.\n"


@needs_nvcc
def test_with_no_gpu_the_program_runs_once_and_the_panel_has_its_counts(shell, capsys):
    run(shell, f"%%cuda_kernel --run --device sim --profile --panel p{PROGRAM}")
    assert capsys.readouterr().out.count("from the device\nthe answer is 42\n") == 1
    (point,) = shell.user_ns["p"].bench.points
    assert (point.rival, point.status, point.block) == ("main", "ok", 1)
    assert point.counts
    assert [launch.kernel for launch in shell.user_ns["p"].profile.launches] == ["answer"]


@needs_nvcc
def test_a_program_that_the_simulator_cannot_run_is_the_cells_error(shell):
    with pytest.raises(wb.UnsupportedError, match="line 2: the simulator lacks cudaGraphDestroy"):
        shell.run_cell_magic("cuda_kernel", "--run --device sim", "int main() { cudaGraphDestroy(nullptr); }")


@needs_nvcc
def test_run_prints_the_programs_output(shell, device, capsys):
    run(shell, f"%%cuda_kernel --quiet --run{PROGRAM}")
    assert capsys.readouterr().out == "from the device\nthe answer is 42\n"
