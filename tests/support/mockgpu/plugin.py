"""`pytest --mockgpu`: runs the tests of the GPU backend on the stand-in driver, and no others."""

import os

import pytest

from tests.support.mockgpu import install

# The `gpu` tests that the stand-in cannot run, by part of their ids.
BEYOND = {
    "needs another library's own GPU code": (
        "test_arrays_of_two_libraries_are_ordered_both_ways",
        "test_tensors_on_either_side",
        "test_torch_tensors_on_either_side",
        "TestTensorVersions",
        "test_cuda_tensors.py",
        "test_tensor_cases.py",
        "test_torch_op.py",
        "TestJax",
        "TestTritonOnTensors",
        "test_numbas_arrays_and_streams",
        "test_a_signature_in_numbas_own_decorator",
        "panels/test_compare.py",
    ),
    "needs a real card's speed or memory": (
        "test_a_launch_is_queued_on_the_callers_stream",
        "test_a_search_that_runs_off_its_array",
        "test_an_array_past_two_gibibytes",
        "test_at_a_realistic_size",
        "_on_gpu.py",
        "test_findings.py",
        "test_recording.py",
        "test_docs.py",
        "test_notebooks.py",
    ),
    "takes the real driver as its reference": ("test_occupancy_equals_the_drivers", "test_cupti.py"),
    "is refused by the simulator": (
        "test_a_skipped_bulk_copy",
        "ozaki",
        "computes_the_same[gpu-cub]",
        "test_triton_kernels.py",
        "test_printing_and_asserting",
    ),
    "runs machine code": (
        "test_compiled_files_run",
        "test_cupy_loads_the_cubin",
        "test_run_prints_the_programs_output",
        "tests/host/",
        "test_the_launches_of_a_host_call",
    ),
}


def pytest_addoption(parser):
    parser.addoption("--mockgpu", action="store_true", help="run the GPU tests on the stand-in CUDA driver")


def pytest_configure(config):
    config.addinivalue_line("markers", "mockgpu: needs the stand-in CUDA driver; selected only by --mockgpu")
    if config.getoption("mockgpu"):
        os.environ.pop("WB_DEVICE", None)
        install.in_this_process()
        install.in_child_processes()


def _wanted(item, mocked):
    if item.get_closest_marker("mockgpu"):
        return mocked
    beyond = any(part in item.nodeid for parts in BEYOND.values() for part in parts)
    return not mocked or (item.get_closest_marker("gpu") is not None and not beyond)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    mocked = config.getoption("mockgpu")
    config.hook.pytest_deselected(items=[item for item in items if not _wanted(item, mocked)])
    items[:] = [item for item in items if _wanted(item, mocked)]
