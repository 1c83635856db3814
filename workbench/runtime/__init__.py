"""Binds arguments, and loads and launches builds on a GPU (here or in a worker) or in the simulator."""

from workbench.runtime.api import compile, compile_all, link
from workbench.runtime.backends.cuda.cards import Card, card, targeted
from workbench.runtime.dispatch import run_on_device, warm_up
from workbench.runtime.interop.arrays import ArrayView, view_array
from workbench.runtime.limits import Occupancy
from workbench.runtime.module import Kernel, Module

__all__ = [
    "ArrayView",
    "Card",
    "Kernel",
    "Module",
    "Occupancy",
    "card",
    "compile",
    "compile_all",
    "link",
    "run_on_device",
    "targeted",
    "view_array",
    "warm_up",
]
