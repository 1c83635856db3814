"""Case, check, bench and tune. Each gives plain records that serialise to JSON."""

from workbench.measure.case import Call, Case, Launch, out
from workbench.measure.plan import give_types, launch_shape, module_of
from workbench.measure.runs import bench, check
from workbench.measure.sizes import parse_sizes
from workbench.measure.tuning.sweep import Sweep, Trial, load_sweep
from workbench.measure.tuning.tuner import tune
