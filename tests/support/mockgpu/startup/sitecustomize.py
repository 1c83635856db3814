"""Installs the stand-in driver in each Python process that a test starts, except the compiler's workers."""

import sys

from tests.support.mockgpu import install

# A worker's arguments name the modules that it preloads. A compiler worker needs CuPy's own transpiler and headers.
if not any(argument.startswith("workbench.compiler.") for argument in sys.orig_argv):
    install.in_this_process()
