import gc
import importlib

import pytest


@pytest.fixture
def cp():
    """The stand-in for CuPy, with nothing queued.

    Collecting a module waits for its card, which would supply the ordering that a test means to find missing.
    """
    import cupy

    gc.disable()
    yield cupy
    gc.enable()
    for index in range(cupy.cuda.runtime.getDeviceCount()):
        cupy.cuda.Device(index).synchronize()


@pytest.fixture
def foreign(cp):
    return importlib.import_module("tests.support.mockgpu.foreign")
