"""Binds arguments, and loads and launches builds on a GPU (here or in a worker) or in the simulator."""

from workbench.runtime.api import compile, compile_all, link
from workbench.runtime.backends import backend_for, targeted
from workbench.runtime.dispatch import run_on_device, warm_up
from workbench.runtime.host import HostFunction
from workbench.runtime.interop import ArrayView, strided, view_array
from workbench.runtime.limits import Occupancy
from workbench.runtime.module import Kernel, Module
from workbench.runtime.operators import torch_op
from workbench.runtime.relocations.tensor_map import tensor_map
from workbench.runtime.relocations.texture import texture
from workbench.runtime.shape import cdiv
from workbench.runtime.specialisation import make_module
