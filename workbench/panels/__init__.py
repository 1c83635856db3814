"""Panels: their state, which needs no browser, and apart from it their views (`views/`).

A panel turns what it holds into a `Payload`. Every view, live or saved, draws a payload and nothing else.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from workbench.errors import OptionError
from workbench.panels.base import Panel
from workbench.panels.init import InitPanel
from workbench.panels.kernel import CellLink, KernelPanel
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
    return cell_panel(m, case=case, sizes=sizes)


def cell_panel(
    m: Module | Kernel,
    *,
    case: Any = None,
    sizes: Iterable[Any] | None = None,
    where: Any = None,
    cell: CellLink | None = None,
) -> KernelPanel:
    """`panel`, with what a magic adds: a constraint for Tune, and the cell that Keep in cell rewrites."""
    if not isinstance(m, Module | Kernel):
        raise OptionError(f"A panel shows a module from wb.compile or one of its kernels, not {m!r:.80}.")
    if sizes is not None and case is None:
        raise OptionError("sizes were given with no case to run at those sizes. Pass case= as well.")
    return KernelPanel(m, case, sizes, where=where, cell=cell)


def init_panel() -> InitPanel:
    """The init options as widgets; a move is a call of `wb.init`."""
    return InitPanel()
