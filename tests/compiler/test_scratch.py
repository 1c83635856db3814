import os
import shutil
import tempfile
from pathlib import Path

from tests.support.builds import constants, needs_nvcc
from workbench.compiler import scratch


def test_only_the_directories_of_ended_processes_are_deleted():
    live = scratch.directory()
    abandoned, young = (tempfile.mkdtemp(prefix="workbench-compiler-") for _ in range(2))
    Path(abandoned, "cell.pch").touch()
    for old in (live, abandoned):
        os.utime(old, (0, 0))
    scratch.delete_abandoned()
    assert [os.path.exists(each) for each in (live, abandoned, young)] == [True, False, True]
    os.rmdir(young)


@needs_nvcc
def test_builds_go_on_after_the_directory_is_deleted():
    head = "#include <cuda/std/version>"
    assert constants(["81"], head) == [81]
    shutil.rmtree(scratch.directory())
    assert constants(["82"], head, compiler="nvrtc") + constants(["83"], compiler="nvcc") == [82, 83]
