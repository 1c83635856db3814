"""The private names that the adapters lean on: each must be where it was, and no other file may use one."""

import inspect
import pkgutil
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import workbench as wb
from tests.support.triplets import DIALECTS, written_in
from workbench.compiler.frontends.python import versions
from workbench.compiler.frontends.python.cupy import CUPY, cupy_adapter
from workbench.compiler.frontends.python.numba import NUMBA, numba_adapter
from workbench.compiler.frontends.python.signature import parse

ROOT = Path(wb.__file__).parents[1]

# Each name, with the parameters that the adapter counts on.
PRIVATE = {
    "cupyx.jit._compile:transpile": "func attributes mode in_types ret_type",
    "cupyx.jit._compile:_parse_function_object": "func",
    "cupyx.jit._compile:_transpile_function": "func name attributes mode consts in_types ret_type generated source",
    "cupyx.jit._compile:_transpile_function_internal": "func name attributes mode consts in_types ret_type generated",
    "cupyx.jit._compile:_transpile_stmt": "node",
    "cupyx.jit._compile:_JitCompileError": "e node",
    "cupyx.jit._compile:Result": "func_name code return_type enable_cooperative_groups backend options",
    "cupyx.jit._cuda_types:CArray": "dtype ndim is_c_contiguous index_32_bits",
    "cupyx.jit._cuda_types:Scalar": "dtype",
    "cupyx.jit._cuda_types:Ptr": "child_type",
    "cupyx.jit._cuda_types:Tuple": "types",
    "cupyx.jit._cuda_types:void": "",
    "cupyx.jit._builtin_funcs:device.get_compute_capability": "",
    "numba.cuda.compiler:_compile_pyfunc_with_fixup": (
        "pyfunc sig debug lineinfo device fastmath cc opt abi abi_info forceinline launch_bounds lto"
    ),
    "numba.cuda.dispatcher:get_current_device": "",
    "numba.cuda.dispatcher:CUDADispatcher.compile_device": "self args return_type",
    "numba.cuda.dispatcher:CUDADispatcher.disable_compile": "self",
    "numba.cuda.core.typeinfer:register_dispatcher": "disp",
    "numba.cuda.cudadrv.nvvm:compile_ir": "llvmir options",
    "numba.cuda.nvvmutils:declare_cudaCGSynchronize": "lmod",
    "numba.cuda.codegen:CUDACodeLibrary.llvm_strs": "",
    "numba.cuda.codegen:CUDACodeLibrary.modules": "",
    "numba.cuda.extending:register_jitable": "",
    "numba.cuda.descriptor:cuda_target": "",
    "numba.cuda._internal.cuda_fp16:_KeyedStringIO": "",
}


@pytest.mark.parametrize("name", PRIVATE)
def test_a_private_name_has_not_moved(name):
    found, wanted = pkgutil.resolve_name(name), PRIVATE[name].split()
    if wanted:
        assert list(inspect.signature(found).parameters)[: len(wanted)] == wanted


def test_cupy_lays_out_an_array_as_we_pack_it():
    headers = Path(cupy_adapter.include_directory())
    assert all((headers / name).is_file() for name in cupy_adapter.HEADERS)
    fields = r"T\* data_;\s+ptrdiff_t size_;\s+ptrdiff_t shape_\[ndim\];\s+ptrdiff_t strides_\[ndim\];"
    friends = r"(\s+template <[^>]*>\s+friend [^;]*;)*"
    assert re.search(rf"private:\s+{fields}{friends}\s+public:", (headers / "cupy/carray.cuh").read_text())


def test_what_the_decorators_were_told_can_be_read():
    from numba import cuda, njit

    helper = cupy_adapter.read_kernel(CUPY, written_in("cupy").square)
    assert (helper.function.__name__, helper.device, helper.settings) == ("square", True, {"mode": "cuda"})
    kernel = numba_adapter.read_dispatcher(NUMBA, cuda.jit(fastmath=True)(helper.function))
    assert (kernel.function, kernel.device, kernel.settings["fastmath"]) == (helper.function, False, True)
    assert numba_adapter.read_dispatcher(NUMBA, njit(helper.function)).device
    declared = numba_adapter.read_declaration(cuda.declare_device("f", "int32(int32)", link="f.cu"))
    assert (declared.arguments[0], declared.links) == ("f", ["f.cu"])


@pytest.mark.gpu
def test_a_signature_in_numbas_own_decorator_can_be_read():
    """Outside a cell the decorator compiles at once, which takes a GPU. It takes NumPy 2.4 too."""
    script = """
import numpy, workbench as wb
vars(numpy).setdefault("row_stack", numpy.vstack)
from numba import cuda
from tests.support.triplets import in_numba
kernel = wb.compile(cuda.jit("void(float32[:], int32)")(in_numba.fill.py_func))["fill"]
print(*(each.spelling for each in kernel.parameters), sep=", ")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.strip() == "x: float32[:], value: int32", done.stderr


@pytest.mark.parametrize("adapter", [cupy_adapter, numba_adapter])
def test_the_range_is_the_one_that_the_package_asks_for(adapter):
    name, low, high = adapter.PACKAGE.distributions[0], adapter.PACKAGE.oldest, adapter.PACKAGE.newest
    asked = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (line,) = (each for each in asked if re.match(rf"{name}\b[>\[]", each))
    bounds = [(*map(int, each.split(".")), 0)[:2] for each in re.findall(r"[=<]([\d.]+)", line)]
    assert bounds == [low, high]


def test_another_version_is_refused_with_the_fix(monkeypatch):
    monkeypatch.setattr(versions, "installed", lambda *_: "0.99.0")
    with pytest.raises(wb.UnsupportedError, match=r"0\.99\.0 is installed\. Fix: pip install 'numba-cuda>=0\.22"):
        wb.compile(written_in("numba").fill, sig="int8[:], int8")


def test_numbas_own_simulator_is_refused_with_the_fix(monkeypatch):
    kernel = written_in("numba").fill
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    with pytest.raises(wb.UnsupportedError, match="device='sim'"):
        wb.compile(kernel, sig="int8[:], int8", check_undefined=False)


def test_no_other_file_imports_what_is_private():
    private = re.compile(
        r"(cupy|cupyx[\w.]*)(\._[a-z]| import _)|from numba\.(cuda\.\w|core)|numba\.cuda import (?!types)"
    )
    users = {path.name for path in (ROOT / "workbench").rglob("*.py") if private.search(path.read_text())}
    assert users == {"cupy_adapter.py", "numba_adapter.py"}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_nothing_is_patched_in_this_process(dialect):
    kernels = written_in(dialect)

    def snapshot():
        loaded = [(name, module) for name, module in sys.modules.items() if re.match(r"numpy|numba|cupy", name)]
        # A submodule that is imported meanwhile is no patch.
        return {(name, k): id(v) for name, module in loaded for k, v in vars(module).items() if not inspect.ismodule(v)}

    wb.compile(kernels.total)
    before = snapshot()
    wb.compile(kernels.total, sig=parse("float32[:], float32[:]"), offline_cache=False)
    modules = {name for name, _ in before}
    assert {key: value for key, value in snapshot().items() if key[0] in modules} == before
