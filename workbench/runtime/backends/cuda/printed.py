"""What kernels print. The driver writes it to this process's C streams when a launch is waited for."""

from __future__ import annotations

from workbench.compiler.model import Build


def may_print(build: Build) -> bool:
    return b"vprintf" in build.cubin or b"__assertfail" in build.cubin
