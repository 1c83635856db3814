"""Puts the stand-in where the product looks for the driver and CuPy. Each part loads when it is first imported."""

import contextlib
import ctypes
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types
from pathlib import Path

_HERE = Path(__file__).parent


def in_child_processes():
    """Python imports `sitecustomize` as it starts. A real card is hidden, so that nothing reaches it by mistake."""
    paths = [str(_HERE / "startup"), str(_HERE.parents[2]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def in_this_process():
    if _FINDER in sys.meta_path:
        return
    if early := {"cupy", "cuda.bindings.driver"} & sys.modules.keys():
        raise RuntimeError(f"The stand-in driver must be installed before {' and '.join(early)} is imported.")
    sys.meta_path.insert(0, _FINDER)
    ctypes.CDLL = _Library


class _Library(ctypes.CDLL):
    def __new__(cls, name, *others, **keywords):
        # NVIDIA's own packages pass a mode too, and they need a library that is really there.
        if name == "libcuda.so.1" and not others and not keywords:
            return types.SimpleNamespace(cuInit=lambda flags: 0)
        return super().__new__(cls)


@contextlib.contextmanager
def _with_our_functions(module):
    yield
    sys.modules["cuda.bindings"].driver = module
    vars(module).update(importlib.import_module("tests.support.mockgpu.bindings").FUNCTIONS)


@contextlib.contextmanager
def _with_the_real_cupy(module):
    """`cupyx.jit` only marks functions for the compiler, so it stays the real one, and imports the real CuPy."""
    importlib.import_module("cupy")
    ours = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "cupy"}
    sys.meta_path.remove(_FINDER)
    try:
        yield
        importlib.import_module("cupyx.jit")
    finally:
        sys.meta_path.insert(0, _FINDER)
        sys.modules.update(ours)


_AROUND = {"cuda.bindings.driver": _with_our_functions, "cupyx": _with_the_real_cupy}


class _Finder:
    def find_spec(self, name, path, target=None):
        if name == "cupy":
            return importlib.util.spec_from_file_location(name, _HERE / "cupy" / "__init__.py")
        if name not in _AROUND or not (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            return None

        def execute_within(module):
            del spec.loader.exec_module
            with _AROUND[name](module):
                spec.loader.exec_module(module)

        spec.loader.exec_module = execute_within
        return spec


_FINDER = _Finder()
