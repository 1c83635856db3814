"""`%kernel_init`."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any

from workbench.magics import flags
from workbench.magics.flags import Flag
from workbench.options import set_initial

FLAGS = (
    Flag("--reset", None, "First forgets what wb.init and %kernel_init have set."),
    Flag("--quiet", None, "Shows no widgets."),
    *flags.OPTION_FLAGS,
)


def kernel_init(line: str, namespace: MutableMapping[str, Any]) -> None:
    """Sets init options for everything built from now on, as wb.init does, and shows them as widgets.

    %kernel_init --fast-math --arch sm_80
    """
    parsed = flags.parse(line, FLAGS, "%kernel_init", namespace)
    set_initial(parsed.options, parsed.origin, reset=parsed.has("--reset"))
    if not parsed.has("--quiet"):
        from workbench import panels

        panels.InitPanel().show()
