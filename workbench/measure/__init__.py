"""Case, check, bench and tune. Each gives plain records that serialise to JSON."""

from workbench.measure import serial
from workbench.measure.case import Case, Launch, cdiv, out
from workbench.measure.plan import launch_shape
from workbench.measure.runs import bench, check
from workbench.measure.sizes import parse_sizes

__all__ = ["Case", "Launch", "bench", "cdiv", "check", "launch_shape", "out", "parse_sizes", "serial"]
