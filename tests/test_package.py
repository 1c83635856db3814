import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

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
        return {line for line in lines if line and not line.startswith(("#", "cuda-", "cupy", "nvidia-", "numba"))}

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert others((ROOT / "requirements-cuda12.txt").read_text().splitlines()) == others(project["dependencies"])
