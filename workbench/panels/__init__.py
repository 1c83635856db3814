"""Panels: their state, which needs no browser, and apart from it their views (`views/`).

A panel turns what it holds into a `Payload`. Every view, live or saved, draws a payload and nothing else.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from workbench.panels.base import Panel
from workbench.panels.init import InitPanel
from workbench.panels.kernel import WHOLE_PROGRAM, CellLink, KernelPanel
from workbench.runtime import Kernel, Module


def panel(m: Module | Kernel, case: Any = None, sizes: Iterable[Any] | None = None) -> KernelPanel:
    """The panel of a module or kernel: its code and resources and, given a case, its speed and accuracy.

    Args:
        m: A module from `wb.compile`, or one of its kernels.
        case: A `wb.Case`, or a function of the size and any knobs that returns one.
        sizes: The sizes for a case function: a list, or text such as "2**10..2**20".
    Returns:
        The panel. In a notebook it is live. Elsewhere, `print` gives a summary and `.export(path)` writes a page.
    Raises:
        OptionError: `m` is neither, or there are sizes and no case.
    Example:
        >>> wb.panel(wb.compile("__global__ void idle() {}"))
        <Panel idle>
    """
    return KernelPanel(m, case, sizes)
