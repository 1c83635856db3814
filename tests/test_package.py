import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import workbench as wb

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", wb.__all__)
def test_each_public_name_is_there_and_in_the_manual(name):
    assert callable(getattr(wb, name))
    assert any(re.search(rf"`(wb\.)?{name}\b", page.read_text()) for page in (ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize("use", ["workbench.compile", "workbench.cli.main(['doctor'])"])
def test_a_platform_without_nvidias_tools_is_told_so(use):
    program = f"import platform, workbench.cli; platform.machine = lambda: 'riscv64'; {use}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 1
    assert "this is linux on riscv64. Use a Linux container" in done.stderr


def test_the_cuda_12_list_differs_only_in_nvidias_packages():
    def others(lines):
        return {
            line.partition(" #")[0]
            for line in lines
            if line and not line.startswith(("#", "cuda-", "cupy", "nvidia-", "numba"))
        }

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert others((ROOT / "requirements-cuda12.txt").read_text().splitlines()) == others(project["dependencies"])


def test_each_lower_bound_is_the_oldest_version_that_ci_installs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (line for file in (ROOT / ".ci/colab").glob("*.txt") for line in file.read_text().splitlines())
    pins = [line.split("==") for line in lines if not line.startswith("#")]
    for_cuda_12 = (line.partition(" #")[0] for line in (ROOT / "requirements-cuda12.txt").read_text().splitlines())
    asked = [*project["dependencies"], *project["optional-dependencies"]["dask"], *for_cuda_12]
    for wanted in (Requirement(line) for line in asked if line and not line.startswith("#")):
        (bound,) = (Version(each.version).release for each in wanted.specifier if each.operator != "<")
        versions = [
            Version(version) for name, version in pins if canonicalize_name(name) == canonicalize_name(wanted.name)
        ]
        assert min(wanted.specifier.filter(versions)).release[: len(bound)] == bound, wanted
        # Only CUDA's own packages have a range for each of Colab's images.
        assert wanted.name in ("cuda-bindings", "cuda-toolkit") or min(versions) in wanted.specifier, wanted
