"""What a panel says about the machine. An unusable card is reported here, never raised: the code still shows."""

from __future__ import annotations

from workbench import runtime
from workbench.errors import WorkbenchError
from workbench.options import Options
from workbench.runtime.backends.cuda.cards import cards


def gpu_count() -> int:
    try:
        return len(cards())
    except WorkbenchError:
        return 0


def gpu(options: Options) -> runtime.Card | None:
    try:
        return runtime.card(options)
    except WorkbenchError:
        return None


def device_name(options: Options) -> str:
    try:
        card = runtime.card(options)
    except WorkbenchError:
        return "no usable GPU"
    if card:
        return card.name
    return "simulator" if options.device == "sim" else "simulator (no GPU found)"
