"""Init options: the table, and the order in which their sources apply."""

from workbench.options.layers import adopting, at_launch, init, resolve, set_initial, stamp, using
from workbench.options.table import OPTIONS, Option, Options
