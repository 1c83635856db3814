"""Init options: the table, and the order in which their sources apply."""

from workbench.options.layers import (
    adopting,
    at_launch,
    if_initialised,
    init,
    resolve,
    set_initial,
    stamp,
    using,
    watch,
)
from workbench.options.table import FROM_CARD, OPTIONS, WITHOUT_CARD, Option, Options
